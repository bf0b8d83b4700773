"""A campaign that is killed. A copy of its folder at some moment is what `kill -9` would leave at that moment."""

import asyncio
import os
import shutil

import pytest

from pact.edits import editing
from pact_grid import api
from pact_grid.workspaces import open_workspace
from tests.support.campaigns import campaign, colour_cases, colours, learns_from_examples
from tests.support.files import write
from tests.support.model_server import failure
from tests.support.scripts import calling, tool_results

SLOTS = 4
AGENT = {"tools": {"look": {"description": "Looks.", "canned": "No."}}, "max_steps": 50, "settings": {"max_tokens": 2}}
CENT_A_CALL = {"input": 0, "output": 5000}
CASES = colour_cases(15, 12)


def killed_in_its_calls(tmp_path, serve, script, answered, **request):
    """The folder as it is once so many requests are answered and every slot waits for another, and the server."""

    async def holding(asked):
        if len(server.requests) <= answered:
            return script(asked)
        if len(server.requests) == answered + SLOTS:
            await asyncio.sleep(0.4)  # For the last results to be recorded.
            shutil.copytree(tmp_path / "first", killed)
        while not killed.exists():
            await asyncio.sleep(0.01)
        return failure(401)

    server, killed = serve(holding), tmp_path / "killed"
    model = {"endpoint": server.url, "limits": {"concurrency": SLOTS}, "cost": CENT_A_CALL}
    campaign(colours(tmp_path / "first", {"m": model}, CASES, AGENT), optimizer="examples", **request)
    del server.requests[answered + SLOTS :]
    server.script = script
    return killed, server


def test_a_kill_costs_the_calls_that_were_sent_and_not_all_that_its_trials_could_make(tmp_path, serve):
    def looks_first(request):
        return learns_from_examples(request) if tool_results(request) else calling(("look", {}))

    killed, server = killed_in_its_calls(tmp_path, serve, looks_first, 3, budget=250)

    result = campaign(killed, optimizer="examples", budget=250)

    lost = len(server.requests) - result.model_calls
    assert result.accepted and SLOTS <= lost <= SLOTS + 3
    assert f"up to {lost} unrecorded calls" in result.warnings[-1]


@pytest.mark.parametrize("limit", [{"budget": 250}, {"budget": 5000, "max_cost": 2.5}])
def test_the_calls_that_a_kill_left_unrecorded_count_against_the_limit(tmp_path, serve, limit):
    def looks_for_ever(request):
        return calling(("look", {"step": len(tool_results(request))}))

    killed, server = killed_in_its_calls(tmp_path, serve, looks_for_ever, 100, **limit)

    campaign(killed, optimizer="examples", **limit)

    # The search stops where only the calls that are set aside for the test are left.
    assert 150 < len(server.requests) <= 250 - 2 * 12 * (limit["budget"] == 250)


@pytest.fixture
def copies_at_each_move(tmp_path, monkeypatch):
    """Starts to copy `root` before each file is moved, for as long as `when` holds of the move's target."""

    def start(root, when):
        def copying(move):
            def moved(source, target):
                if when(os.fspath(target)):
                    copies.append(shutil.copytree(root, tmp_path / f"copy{len(copies)}"))
                move(source, target)

            return moved

        copies = []
        for name in ("rename", "replace"):
            monkeypatch.setattr(os, name, copying(getattr(os, name)))
        return copies

    return start


def test_a_kill_while_it_writes_leaves_no_half_variant_and_the_same_command_writes_the_rest(
    tmp_path, serve, copies_at_each_move
):
    server = serve(learns_from_examples)
    root = colours(tmp_path / "whole", {"a": server.url, "b": server.url}, CASES)
    request = {"optimizer": "examples", "models": ("a", "b"), "budget": 300}
    copies = copies_at_each_move(
        root, lambda path: path.startswith(str(root)) and ("/variants/" in path or "/campaigns/" in path)
    )
    whole, sent = campaign(root, **request), len(server.requests)

    seen = []
    for number, killed in enumerate(copies[1:]):
        workspace = open_workspace(killed).workspace
        seen.append((len(workspace.campaigns), len(workspace.agents["bot"].variants)))
        result = api.resume_target(api.Project(killed)) if number % 2 else campaign(killed, **request)
        assert (result.campaign, result.files) == (whole.campaign, whole.files)
        assert open_workspace(killed).digest == open_workspace(root).digest
    assert seen == [(0, 0), (0, 0), (1, 0), (1, 1), (1, 2)] and len(server.requests) == sent


def test_a_file_that_is_replaced_is_never_missing_and_an_error_brings_it_back(tmp_path, copies_at_each_move):
    root = write(tmp_path / "root", {"splits.csv": "old"})
    copies = copies_at_each_move(root, bool)

    with pytest.raises(KeyboardInterrupt), editing() as edit:
        edit.replace(root / "splits.csv", "new")
        raise KeyboardInterrupt

    assert {(each / "splits.csv").read_text() for each in copies} == {"old", "new"}
    assert {path.name: path.read_text() for path in root.iterdir()} == {"splits.csv": "old"}
