"""By default, a Python tool that takes its process down costs a trial, and not the run."""

import psutil
import pytest

from tests.support.commands import workspace, write
from tests.support.grids import is_running, run
from tests.support.model_server import question
from tests.support.scripts import relaying

TOOLS = """
import os, pathlib, signal

unflushed = open(pathlib.Path(__file__).with_name("pids"), "a")

def look(text: str) -> str:
    print(os.getpid(), file=unflushed)
    if text == "case 1":
        {crash}
    return text
"""
looking = relaying(lambda request: [("look", {"text": question(request)})])


def with_tool(root, server, crash):
    workspace(root, server.url, 3, agent={"tools": {"look": {"ref": "shop.py:look", "read_only": True}}})
    return write(root, {"shop.py": TOOLS.format(crash=crash)})


@pytest.mark.parametrize(("crash", "cause"), [("os._exit(0)", "status 0"), ("signal.raise_signal(9)", "signal 9")])
def test_a_tool_that_ends_its_process_makes_only_its_own_trial_an_error(tmp_path, serve, crash, cause):
    (cell,) = run(with_tool(tmp_path, serve(looking), crash), ray=None).cells

    assert (cell.verdict, cell.passed, cell.failed, cell.errors) == ("UNDECIDED", 2, 0, 1)
    assert f"its process ended with {cause}" in cell.error_causes[0]


def test_the_process_of_the_tools_takes_no_module_from_a_workspace_that_ran_before(tmp_path, serve):
    for name, result in (("earlier", "'wrong'"), ("later", "text")):
        root = with_tool(tmp_path / name, serve(looking), "pass")
        write(root, {"shop.py": "from stock import find\ndef look(text: str):\n    return find(text)"})
        write(root, {"stock.py": f"def find(text):\n    return {result}"})
    run(tmp_path / "earlier")

    assert run(tmp_path / "later", ray=None).cells[0].passed == 3


@pytest.mark.usefixtures("real_children")
def test_the_process_of_the_tools_ends_with_the_run_and_writes_what_they_left_in_buffers(tmp_path, serve):
    (cell,) = run(with_tool(tmp_path, serve(looking), "pass"), ray=None).cells

    pids = [int(pid) for pid in (tmp_path / "pids").read_text().split()]
    assert (cell.passed, len(pids)) == (3, 3)
    assert not any(psutil.pid_exists(pid) and is_running(psutil.Process(pid)) for pid in pids)
