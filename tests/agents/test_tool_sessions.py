"""What a trial's tools keep is that trial's alone, and no mark outlives the files that it rests on."""

import pytest

from tests.support import light_mcp
from tests.support.commands import workspace, write
from tests.support.grids import resume, run
from tests.support.model_server import failure, question
from tests.support.scripts import calling, tool_results

ADD = "def add(item: str):\n    "
BASKET = {"basket.py": f"ITEMS = []\n{ADD}ITEMS.append(item)\n    return len(ITEMS)\n"}


def adding_twice(request):
    results = tool_results(request)
    return results[-1] if results[1:] else calling(("add", {"item": question(request)}))


@pytest.fixture
def shop(tmp_path, serve):
    def make(files, script=adding_twice, checks=("equals",), fields=None, **tool):
        tool = ({} if "mcp" in tool else {"ref": "basket.py:add"}) | tool
        cases = [{"input": name, "expected": "2"} for name in ("pears", "plums", "figs")]
        agent, suite = {"tools": {"add": tool}}, {"checks": list(checks)}
        return write(workspace(tmp_path, serve(script).url, cases, agent, suite, **fields or {}), files)

    return make


def graded(command, *flags):
    cell = command("grid", "run", "--allow-tool", "add", "--json", *flags).cell
    return cell["passed"], cell["failed"], cell["errors"], cell["reused"]


COUNTING = "ITEMS.append(item)\n    return len(ITEMS)\n"
KEEPERS = {
    "a list": BASKET,
    "a global": {"basket.py": f"n = 0\n{ADD}global n\n    n += 1\n    return n\n"},
    "a default": {"basket.py": f"def keep(item, ITEMS=[]):\n    {COUNTING}{ADD}return keep(item)\n"},
    "a dataclass": {
        "basket.py": "from __future__ import annotations\nfrom dataclasses import dataclass\n@dataclass\n"
        f"class Basket:\n    n: int = 0\n    def put(self):\n        self.n += 1\nONE = Basket()\n{ADD}ONE.put()\n"
        "    return ONE.n\n"
    },
    "another module": {"basket.py": f"{ADD}from store import ITEMS\n    {COUNTING}", "store.py": "ITEMS = []"},
    "a package": {
        "basket.py": f"from store import ITEMS\n{ADD}{COUNTING}",
        "store/__init__.py": "from . import rows\nfrom .rows import ITEMS",
        "store/rows.py": "ITEMS = []",
    },
    "a folder on the path": {
        "basket.py": "import importlib, os, sys\nsys.path.insert(0, os.path.dirname(__file__) + '/lib')\n"
        f"{ADD}ITEMS = importlib.import_module('shelf').ITEMS\n    {COUNTING}",
        "lib/shelf.py": "ITEMS = []",
    },
    "a database in memory": {
        "basket.py": "import sqlite3\nDB = sqlite3.connect(':memory:', check_same_thread=False)\n"
        f"DB.execute('create table t (item)')\n{ADD}return DB.execute('insert into t values (?)', [item]).lastrowid\n"
    },
}


@pytest.mark.parametrize("keeper", KEEPERS)
def test_each_trial_finds_a_tool_as_it_was_before_any_call(shop, command, keeper):
    shop(KEEPERS[keeper])

    assert graded(command) == (3, 0, 0, 0)


def test_so_it_does_where_the_workspace_is_a_project_that_is_installed(tmp_path, shop, command, monkeypatch):
    shop({"src/grocer/__init__.py": "", "src/grocer/basket.py": BASKET["basket.py"]}, ref="grocer.basket:add")
    monkeypatch.syspath_prepend(tmp_path / "src")

    assert graded(command) == (3, 0, 0, 0)


def test_so_it_does_where_the_tool_is_called_read_only(shop):
    assert run(shop(BASKET, read_only=True)).cells[0].passed == 3


def test_a_read_only_tool_loads_its_data_once_for_all_trials(tmp_path, shop):
    code = f"""
import os
INDEX = None

def load():
    print("loaded", file=open(os.path.dirname(__file__) + "/lo" + "ads", "a"), flush=True)
    return {{"pears": 2}}

{ADD}global INDEX
    if INDEX is None:
        INDEX = ROWS
    found = []
    found.append(INDEX["pears"])
    return found[0]

ROWS = load()
"""
    assert run(shop({"basket.py": code}, read_only=True)).cells[0].passed == 3
    assert (tmp_path / "loads").read_text() == "loaded\n"


def test_each_trial_has_a_server_of_its_own(shop, command):
    code = f"from light_mcp import MCPServer\nserver, ITEMS = MCPServer('s'), []\n@server.tool()\n{ADD}{COUNTING}"
    shop({"server.py": code + "server.run()"} | light_mcp.MODULE, mcp={"command": "$PYTHON server.py"})

    assert graded(command) == (3, 0, 0, 0)


PYTHON = [{"metric": "python", "ref": "checks.py:holds"}]
HOLDS = "def holds(case, answer):\n    "


def test_a_check_sees_what_its_own_trial_did_also_after_it_has_been_edited(tmp_path, shop, command):
    check = f"import basket\n{HOLDS}return basket.ITEMS == [case.input] * 2\n"
    shop(BASKET | {"checks.py": check}, checks=PYTHON, revision="1")
    assert graded(command) == (3, 0, 0, 0)

    write(tmp_path, {"checks.py": f"{HOLDS}from basket import ITEMS\n    return ITEMS == ['figs'] * 2\n"})

    assert graded(command) == (1, 2, 0, 0)


def breaking_off(down):
    return lambda request: failure(400) if down and tool_results(request) else adding_twice(request)


def test_a_trial_that_broke_off_starts_again_as_its_state_is_gone(shop):
    root = shop(BASKET, breaking_off(down := [True]), read_only=True)
    assert run(root).cells[0].errors == 3
    down.clear()

    assert resume(root).cells[0].passed == 3


def test_it_does_not_repeat_a_call_with_effects_until_the_user_says_so(shop, command):
    shop(BASKET, breaking_off(down := [True]))
    graded(command)
    down.clear()

    waiting = command("grid", "resume", "--json").cell

    assert waiting["errors"] == 3 and "--repeat-tool add" in waiting["error_causes"][0]
    assert command("grid", "resume", "--repeat-tool", "add", "--json").cell["passed"] == 3


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        ("'fruit' / 'sold.txt'", {}),
        ("f'{\"fruit\"}/sold.txt'", {}),
        ("'tiurf'[::-1] / 'sold.txt'", {"include": ["fruit"]}),
    ],
)
def test_answers_are_graded_anew_when_a_file_that_the_check_reads_changes(tmp_path, shop, command, path, fields):
    check = (
        f"import pathlib\nSOLD = (pathlib.Path(__file__).parent / {path}).read_text()\n{HOLDS}return case.input in SOLD"
    )
    shop(BASKET | {"checks.py": check, "fruit/sold.txt": "pears plums figs"}, question, PYTHON, fields)
    write(tmp_path, {"basket.py": f"{ADD}return 2"})
    assert graded(command) == (3, 0, 0, 0)

    write(tmp_path, {"fruit/sold.txt": "figs"})

    assert graded(command) == (1, 2, 0, 3)


@pytest.mark.parametrize("edit", [{"count.txt": "3"}, {"add.sh": "echo 3"}])
def test_a_revision_does_not_outlive_a_tools_code_or_an_included_file(tmp_path, shop, command, edit):
    files, fields = {"add.sh": "cat count.txt", "count.txt": "2"}, {"include": ["count.txt"]}
    shop(files, fields=fields, ref=None, command="sh add.sh", parameters={"item": "string"}, revision="1")
    assert [graded(command), graded(command)] == [(3, 0, 0, 0), (3, 0, 0, 3)]

    write(tmp_path, edit)

    assert graded(command) == (0, 3, 0, 0)


def test_a_revision_does_not_outlive_a_file_that_the_tools_source_names(tmp_path, shop, command):
    reads = f"{ADD}return open(__file__.replace('basket.py', 'count.txt')).read()"
    shop({"basket.py": reads, "count.txt": "2"}, revision="1")
    assert [graded(command), graded(command)] == [(3, 0, 0, 0), (3, 0, 0, 3)]

    write(tmp_path, {"count.txt": "3"})

    assert graded(command) == (0, 3, 0, 0)
