import shutil

import pytest

from pact.errors import PactError
from pact_grid import api
from pact_grid.runlog.chain import LogWriter
from tests.support.campaigns import campaign, colour_cases, colours, learns_from_examples
from tests.support.commands import workspace
from tests.support.grids import run, store_of


def fresh_runs(root, count):
    return [run(root, fresh=True).run for _ in range(count)]


def test_a_dry_run_names_what_a_prune_then_deletes(tmp_path, serve, command):
    workspace(tmp_path, serve().url, 3)
    first, second, third = fresh_runs(tmp_path, 3)

    foreseen = command("grid", "prune", "--keep", 1, "--dry-run", "--json").json
    assert store_of(tmp_path).runs() == [first, second, third]
    done = command("grid", "prune", "--keep", 1)

    assert (foreseen["deleted"], list(foreseen["kept"])) == ([second, first], [third])
    assert foreseen["freed_bytes"] > 0 and "Deleted 2 runs" in done.out
    assert [folder.name for folder in (tmp_path / ".pact/runs").iterdir()] == [third]
    assert run(tmp_path).cells[0].reused == 3


def test_a_run_stays_while_a_kept_one_reuses_its_answers(tmp_path, serve):
    workspace(tmp_path, serve().url, 3)
    outdated, origin = fresh_runs(tmp_path, 2)
    between, latest = run(tmp_path).run, run(tmp_path).run

    pruned = api.prune(api.Project(tmp_path), keep=1)

    assert pruned.deleted == [between, outdated]
    assert pruned.kept == {latest: "one of the latest", origin: f"{latest} reuses it"}


def test_a_lock_and_a_seal_still_verify_and_a_stale_lock_stays_stale(tmp_path, serve, command):
    workspace(tmp_path, (server := serve()).url, 30)
    sealed, spare = fresh_runs(tmp_path, 2)[0], fresh_runs(tmp_path, 1)[0]
    command("keygen", "-o", key := tmp_path.parent / f"{tmp_path.name}.key")
    assert command("seal", sealed, "--key", key).code == 0
    fresh_runs(tmp_path, 1)
    assert command("resolve").code == 0
    server.script = lambda _: "wrong"
    fresh_runs(tmp_path, 1)

    deleted = command("grid", "prune", "--keep", 0, "--json").json["deleted"]

    assert spare in deleted and sealed not in deleted
    assert command("seal", "pact.lock", "--key", key).code == 0
    assert "it has since failed" in (checked := command("resolve", "--check")).out + checked.err


def test_a_campaigns_test_and_its_count_of_looks_outlive_its_search(tmp_path, serve):
    colours(tmp_path, serve(learns_from_examples).url)
    (target,) = campaign(tmp_path, optimizer="random", budget=120).targets
    fresh_runs(tmp_path, 3)

    searched = len(store_of(tmp_path).searches().runs())

    *listed, total = api.prune(api.Project(tmp_path), keep=0).lines()

    assert len(listed) == 4 and total.startswith(f"Deleted 2 runs and {searched} search runs of finished campaigns (")
    assert target.test_run in store_of(tmp_path).runs() and len(store_of(tmp_path).runs()) == 2
    assert store_of(tmp_path).searches().runs() == []
    assert run(tmp_path, fresh=True).cells[0].test_looks == 5


def test_the_marks_of_controls_go_with_the_last_run_that_has_them(tmp_path, serve):
    url, controls = serve().url, tmp_path / ".pact/controls"
    run(colours(tmp_path, url, colour_cases(3, 4)))
    old = set(controls.iterdir())
    run(colours(tmp_path, url, colour_cases(3, 5)), fresh=True)
    new = set(controls.iterdir()) - old

    foreseen = api.prune(api.Project(tmp_path), keep=1, dry_run=True)
    assert old and new and set(controls.iterdir()) == old | new
    assert api.prune(api.Project(tmp_path), keep=1).freed_bytes == foreseen.freed_bytes

    assert set(controls.iterdir()) == new


def test_a_prune_that_is_killed_leaves_no_half_run_and_the_next_ends_it(tmp_path, serve, monkeypatch):
    workspace(tmp_path, serve().url, 3)
    *_, latest = fresh_runs(tmp_path, 3)

    def killed(folder):
        (folder / "local.json").unlink()
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shutil, "rmtree", killed)
        api.prune(api.Project(tmp_path), keep=1)

    assert [(each.run, each.state) for each in api.Project(tmp_path).all_runs()] == [(latest, "finished")]
    api.prune(api.Project(tmp_path), keep=1)
    assert [folder.name for folder in (tmp_path / ".pact/runs").iterdir()] == [latest]


def test_nothing_is_deleted_while_a_run_is_under_way(tmp_path, serve):
    workspace(tmp_path, serve().url, 3)
    runs = fresh_runs(tmp_path, 2)

    with LogWriter(store_of(tmp_path).log(runs[1])), pytest.raises(PactError, match="still running"):
        api.prune(api.Project(tmp_path), keep=0)

    assert store_of(tmp_path).runs() == runs
