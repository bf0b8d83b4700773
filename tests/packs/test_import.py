import errno
from pathlib import Path

import pytest

from pact_grid.workspaces import open_workspace
from tests.support.commands import write
from tests.support.loading import refusal_of
from tests.support.packs import imported, packed, small, snapshot

CASES = "evals/main/cases.csv"


@pytest.fixture(scope="module")
def pack(tmp_path_factory):
    root = small(tmp_path_factory.mktemp("packs") / "w", {"workspace.yaml": "include: [data]", "data/a.txt": "a"})
    (root / "data/link").symlink_to("a.txt")
    return packed(root)


def test_a_dry_run_shows_writes_and_collisions_and_makes_none(tmp_path, pack):
    before = snapshot(write(tmp_path, {f"dest/{CASES}": "mine"}))

    plan = imported(pack, tmp_path / "dest", dry_run=True)
    fresh = imported(pack, tmp_path / "new", dry_run=True)

    assert [step.path for step in plan.collisions] == [CASES] and snapshot(tmp_path) == before
    assert [step.action for step in fresh.steps] == ["create"] * 6


def test_nothing_is_overwritten_without_force(tmp_path, pack):
    imported(pack, tmp_path)
    pristine = snapshot(tmp_path)
    changed = snapshot(write(tmp_path, {CASES: "input,expected\nmine,own\n"}))

    assert refusal_of(imported, pack, tmp_path).rule == "exists" and snapshot(tmp_path) == changed
    imported(pack, tmp_path, force=True)
    assert snapshot(tmp_path) == pristine


def test_force_keeps_variants_that_were_added_since(tmp_path, pack):
    imported(pack, tmp_path)

    imported(pack, write(tmp_path, {"agents/bot/variants/mine.yaml": "instructions: So."}), force=True)

    assert "mine" in open_workspace(tmp_path).workspace.agents["bot"].variants


@pytest.mark.parametrize("make", [Path.symlink_to, Path.hardlink_to])
def test_force_replaces_a_link_and_never_what_it_leads_to(tmp_path, pack, make):
    write(tmp_path, {"outside.txt": "precious", "dest/data/other.txt": ""})
    make(tmp_path / "dest/data/a.txt", tmp_path / "outside.txt")

    imported(pack, tmp_path / "dest", force=True)

    assert [(tmp_path / name).read_text() for name in ("outside.txt", "dest/data/a.txt")] == ["precious", "a"]


@pytest.mark.parametrize("obstacle", ["linked folder", "dest/data", "dest/data/a.txt/inner", "dest/data/A.TXT"])
def test_force_writes_through_no_link_and_over_no_folder_or_look_alike(tmp_path, pack, obstacle):
    write(tmp_path, {"outside/keep": "", "dest/keep": "", obstacle: ""})
    if obstacle == "linked folder":
        (tmp_path / "dest/data").symlink_to("../outside")
    before = snapshot(tmp_path)

    assert refusal_of(imported, pack, tmp_path / "dest", force=True).rule == "exists"
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("dest", ["workspace.yaml", "workspace.yaml/below", "evals", "evals/imported"])
def test_a_file_or_a_workspaces_field_is_no_destination(tmp_path, pack, dest):
    before = snapshot(small(tmp_path))

    refusal_of(imported, pack, tmp_path / dest)

    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt("stop")])
@pytest.mark.parametrize(("over", "moves"), [(False, 6), (True, 12)])
def test_a_failure_at_any_write_leaves_everything_as_it_was(tmp_path, pack, monkeypatch, failure, over, moves):
    dest, rename = tmp_path / "new" / "dest", Path.rename
    if over:
        imported(pack, dest)
        write(dest, {CASES: "input,expected\nmine,own\n"})
    before = snapshot(tmp_path)

    def failing(path, to):
        if path.is_relative_to(tmp_path) and next(countdown, 1) == 0:
            raise failure
        return rename(path, to)

    monkeypatch.setattr(Path, "rename", failing)
    for move in range(moves):
        countdown = iter(range(move, -1, -1))
        with pytest.raises(BaseException, match=r"No space|^stop"):
            imported(pack, dest, force=True)
        assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    "there",
    [{"evals/main/cases.jsonl": '{"input": "a", "expected": "b"}'}, {"evals/main/repeats.yaml": "3"}],
    ids=["spoils it", "adds to it"],
)
def test_files_that_would_change_a_suite_undo_the_import(tmp_path, pack, there):
    before = snapshot(write(tmp_path, there))

    refusal_of(imported, pack, tmp_path)

    assert snapshot(tmp_path) == before
