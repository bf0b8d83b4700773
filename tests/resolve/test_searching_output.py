"""What `pact resolve --optimize` tells its user of the searches that it made."""

from tests.support.campaigns import colour_cases, colours, learns_from_examples
from tests.support.commands import workspace


def test_it_says_what_each_search_found_what_it_wrote_and_why_nothing_is_locked(tmp_path, serve, command):
    models = {"deaf": serve(lambda _: "unsure").url, "m": serve(learns_from_examples).url}
    colours(tmp_path, models, colour_cases(15, 40))

    done = command("resolve", "--optimize", "--budget", 200)

    path = "agents/bot/variants/auto-m.yaml"
    assert f"bot on m: wrote {path}, which scores 100.0% on the test, where `base` scores 0.0%." in done.out
    assert "bot on deaf: found none; no candidate beat the baseline" in done.out
    assert "Not locked yet: auto-m on m is a PASS with 100.0%, proven." in done.out and (tmp_path / path).exists()
    assert done.out.count("Commit evals/main/splits.csv") == 1 and "warning" not in done.out
    assert done.err.index("searching for a better variant on deaf") < done.err.index("better variant on m")


def test_a_suite_is_not_split_where_its_test_could_then_prove_nothing(tmp_path, serve, command):
    workspace(tmp_path, (server := serve(lambda _: "no")).url, cases=20)

    said = command("resolve", "--optimize").out

    # Ten passes in ten come one time in nine at a true 80%.
    assert "would leave 10 of the 20 cases of `main` to test, too few to prove 80%" in said
    assert not list(tmp_path.rglob("splits.csv")) and len(server.requests) == 20
    command("resolve", "--optimize", "--allow-unproven")
    assert (tmp_path / "evals/main/splits.csv").exists()
