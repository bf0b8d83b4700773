"""What `pact resolve --optimize` tells its user of the searches that it made."""

from pact_grid.optimize.splits import lock_for
from pact_grid.workspaces import open_workspace
from tests.support.campaigns import colour_cases, colours, label, learns_from_examples
from tests.support.commands import workspace
from tests.support.model_server import question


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


def test_it_says_that_its_split_outdates_the_lock_and_why_another_model_is_no_candidate(tmp_path, serve, command):
    cases = [{"input": (text := f"message {number}"), "expected": label(text)} for number in range(40)]

    def mostly_right_with_examples(request):
        return learns_from_examples(request) if question(request) not in unknown else "unsure"

    unknown = []
    models = {"big": serve(lambda asked: label(question(asked))).url, "m": serve(mostly_right_with_examples).url}
    colours(tmp_path, models, cases)
    assert command("resolve", "--model", "big").code == 0
    lock = lock_for(open_workspace(tmp_path).cases["main"])
    every = open_workspace(tmp_path).cases["main"].every_case()
    unknown += [case.input for case in every if lock[case.content] == "test"][:3]

    done = command("resolve", "--model", "m", "--optimize", "--accept-learned", "--budget", 150)

    left_out, split = (
        "`--model` leaves `big` out of the candidates",
        "`main` has since been split by evals/main/splits.csv",
    )
    warned = done.err.index("will split `main`, which makes pact.lock stale for `bot` (base on big)")
    assert done.err.index(f"only for a recommendation, as {left_out}") < done.err.index("base on big: PASS") < warned
    assert warned < done.err.index("wrote evals/main/splits.csv") < done.err.index("for that suite is now stale")
    assert "Nothing is proven" in done.out and left_out in done.out
    assert f"pact.lock is stale for `bot`: {split}" in done.out and "`pact resolve --agent bot` renews it" in done.out
    assert split in command("resolve", "--check").out
    colours(tmp_path, models, cases[1:])
    assert command("resolve", "--check").out == "bot: stale: its cases changed\n"
