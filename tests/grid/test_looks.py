"""Which runs count as a look at a locked test."""

from pact_grid.optimize.splits import lock_file, lock_for
from pact_grid.workspaces import open_workspace
from tests.support.commands import workspace, write
from tests.support.grids import run, store_of


def test_a_run_counts_only_if_it_shows_something_new(tmp_path, serve, command):
    def looks(*flags):
        (count,) = {cell["test_looks"] for cell in command("grid", "run", "--json", *flags).json["cells"]}
        return count

    models = {"a": serve().url, "b": serve().url}
    run(workspace(tmp_path, models, 6))
    (tmp_path / "evals/main/splits.csv").write_text(lock_file(lock_for(open_workspace(tmp_path).cases["main"])))

    # Answers from before the split are reused, but their score on the test alone is new.
    assert [looks("--model", "a"), looks("--model", "a"), looks("--model", "b"), looks()] == [1, 1, 2, 2]
    assert [looks("--fresh"), looks()] == [3, 3]
    write(tmp_path, {"evals/main/suite.yaml": {"checks": ["contains"]}})
    assert [looks(), looks()] == [4, 4]
    command("keygen", "-o", key := tmp_path.parent / f"{tmp_path.name}.key")
    assert command("seal", store_of(tmp_path).runs()[-1], "--key", key, "-o", "sent.zip").code == 0
    assert "Look 4 " in (verified := command("verify", "sent.zip", "--trust", f"{key}.pub")).out and verified.code == 0
