import json

import pytest

from tests.support import light_mcp
from tests.support.commands import workspace, write
from tests.support.grids import run
from tests.support.model_server import question
from tests.support.scripts import calling, relaying, tool_results

SHOP = """
def customer(email: str):
    "Finds a customer."
    return {"email": email, "manager": "boss-of-" + email, "card": 4111111111111111}

def desk(email: str):
    if "boss" not in email:
        raise ValueError("no manager")
    return "desk " + str(len(email))
"""
SERVER = """
from light_mcp import MCPServer
import shop

server = MCPServer("shop")
server.tool()(shop.desk)
server.run()
"""
PYTHON = {name: {"ref": f"shop.py:{name}", "read_only": True} for name in ("customer", "desk")}
CASES = [{"input": "a@example.org", "expected": "desk 21"}, {"input": "bb@example.org", "expected": "desk 22"}]


def chaining(request):
    """It passes a value from one result on to the next call."""
    match tool_results(request):
        case []:
            return calling(("customer", {"email": question(request)}))
        case [found]:
            return calling(("desk", {"email": json.loads(found)["manager"]}))
    return tool_results(request)[-1]


def shop(root, server, tools=PYTHON, cases=CASES):
    return write(workspace(root, server.url, cases, agent={"tools": tools}), {"shop.py": SHOP, "server.py": SERVER})


def test_an_eval_gives_the_same_from_a_redacted_recording_with_the_system_gone(tmp_path, serve, command):
    tools = {"customer": PYTHON["customer"], "office": {"mcp": {"command": "$PYTHON server.py"}, "read_only": True}}
    live = run(write(shop(tmp_path, serve(chaining), tools), light_mcp.MODULE))

    recorded = command("record", "--json").json
    write(tmp_path, {"server.py": "raise SystemExit(1)", "shop.py": "def customer(email: str):\n    raise OSError"})
    (cell,) = run(tmp_path, fresh=True).cells

    text = "".join(path.read_text() for path in (tmp_path / "recordings").iterdir())
    assert (live.cells[0].passed, cell.passed, cell.flags) == (2, 2, {})
    assert ("boss-of" in text, "4111" in text, recorded["redacted"]) == (False, False, {"email": 2, "card": 1})


@pytest.mark.parametrize("adapter", ["reference", "pydantic-ai:native"])
def test_failures_are_recorded_and_a_cases_own_results_are_not(tmp_path, serve, command, adapter):
    cases = [{"input": text, "expected": "x", "tool_results": own} for text, own in (("a", ""), ("b", '{"desk": "9"}'))]
    server = serve(relaying(lambda request: [("desk", {"email": question(request)})]))
    command("grid", "run", shop(tmp_path, server, cases=cases), "--adapter", adapter)

    (saved,) = command("record", "--tool", "desk", "--json").json["tools"]
    server.requests.clear()
    run(tmp_path)

    assert saved["results"] == 1
    assert sorted(text[:6] + text[-10:] for r in server.requests for text in tool_results(r)) == [
        "99",
        "Error:no manager",
    ]


def test_a_recording_is_replaced_only_when_asked(tmp_path, serve, command):
    run(shop(tmp_path, serve(chaining)))
    codes = [command("record").code, command("record").code]
    command("grid", "run", "--allow-tool", "desk", "--allow-tool", "customer")

    assert [*codes, command("record").code, command("record", "--replace").code] == [0, 0, 2, 0]


@pytest.mark.parametrize(("flags", "rule"), [([], "nothing-to-record"), (["--tool", "dsk"], "unknown-tool")])
def test_a_run_with_nothing_to_record_is_refused(tmp_path, serve, command, flags, rule):
    run(shop(tmp_path, serve()))

    assert f"[{rule}]" in command("record", *flags).err
    assert not (tmp_path / "recordings").exists()
