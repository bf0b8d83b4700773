"""A stand-in host discovers agents, binds what it owns, and runs them."""

import io
import json
import os
import re
import zipfile

import pytest

from pact.ir.agent import BASE
from pact.loader import Host, scanning
from pact_grid.asking import ask, one_candidate
from pact_grid.coordinator.execution import Options
from pact_grid.discovery import discover
from pact_grid.optimize.edits import Edit, variant_for
from pact_grid.plan.matrix import Selection
from pact_grid.resolve.fingerprints import running_digests
from pact_grid.runner.runs import run_grid
from pact_grid.submit.bundle import host_flags, make_bundle, root_in_bundle
from pact_grid.workspaces import open_workspace, with_agent
from tests.hosts.orders import find_order
from tests.support import light_mcp
from tests.support.commands import ROOT, write
from tests.support.grids import log_of, store_of
from tests.support.loading import refusal_of
from tests.support.scripts import relaying

SKILL = "---\ndescription: Use it for returns.\n---\nReturns are free for 30 days.\n"
CODE = 'def find_order(number: int) -> str:\n    """Finds an order."""\n    return f"order {number} is late"\n'
HOSTED = {"host": True}


def shop(root, tool=HOSTED, skills=True, model=HOSTED):
    agent = {"model": "fast", "tools": {"orders": tool}, "contract": {"evals": ["main"]}}
    files = {"workspace.yaml": {"models": {"catalog": {"fast": model}}}, "skills/returns.yaml": "host: true\n"}
    files["agents/support.yaml"] = agent | ({"skills": ["returns"]} if skills else {})
    return write(root, files | {"evals/main/cases.csv": "input,expected\nWhere?,order 7 is late\n"})


def runtime(root, url, **tool):
    owned = {"tools": {"orders": {"ref": "shop.py:find_order", "read_only": True} | tool}}
    owned |= {"skills": {"returns": "./library/returns"}, "models": {"fast": {"endpoint": url, "name": "theirs"}}}
    return write(root, {"host.yaml": owned, "shop.py": CODE, "library/returns/SKILL.md": SKILL}) / "host.yaml"


def evaluate(root, host=None, **selection):
    return run_grid(open_workspace(root, host=host), store_of(root), Selection(**selection), Options("off"))


@pytest.fixture
def model(serve):
    return serve(relaying(lambda _: [("orders", {"number": 7})]))


def test_a_host_discovers_binds_and_runs(tmp_path, model):
    shop(tmp_path / "teams-of-ours/shop")
    (listed,) = discover(tmp_path).agents
    assert [(need.kind, need.name) for need in listed.unmet] == [
        ("model", "fast"),
        ("skill", "returns"),
        ("tool", "orders"),
    ]
    assert listed.capabilities == ("tools", "skills")

    host = Host.of({"orders": find_order}, {"returns": SKILL}, {"fast": {"endpoint": model.url}})
    (ready,) = discover(tmp_path, host).agents
    assert not ready.unmet and ready.digest == listed.digest
    assert ask(open_workspace(tmp_path / ready.path, host=host), ready.name, "Where?").output == "order 7 is here"
    assert "returns: Use it for returns." in model.requests[0]["messages"][0]["content"]


def test_the_flag_and_the_variable_bind_a_hosts_file(tmp_path, model, command, monkeypatch):
    root, host = shop(tmp_path / "shop"), runtime(tmp_path / "runtime", model.url)
    assert command("grid", "run", root, "--host", host, "--json").cell["verdict"] == "PASS"
    assert model.requests[0]["model"] == "theirs"
    assert str(tmp_path) not in log_of(root).read_text()
    assert command("--host", host, "-C", root, "run", "support", "Where?").out.strip() == "order 7 is late"
    unbound = command("grid", "run", root)
    assert unbound.code == 2 and "[unbound]" in unbound.err
    monkeypatch.setenv("PACT_HOST", str(host))
    assert command("discover", "--json").json["agents"][0]["ready"]


@pytest.mark.parametrize("lacking", ["tools", "skills", "models"])
def test_nothing_runs_without_what_it_needs(tmp_path, model, lacking):
    owned = {"tools": {"orders": {"ref": find_order, "read_only": True}}, "skills": {"returns": SKILL}}
    host = Host.of(**owned | {"models": {"fast": {"endpoint": model.url}}, lacking: {}})
    root = shop(tmp_path)
    for fault in (refusal_of(evaluate, root, host), refusal_of(ask, open_workspace(root, host=host), "support", "Hi")):
        assert fault.rule == "unbound" and f"the {lacking[:-1]} " in fault.cause
    assert not model.requests


def test_canned_results_stand_in_for_a_tool_in_evals_alone(tmp_path, model):
    root = shop(tmp_path, HOSTED | {"canned": "order 7 is late"}, False, {"endpoint": model.url})
    assert evaluate(root).cells[0].verdict == "PASS"
    assert "canned results stand in" in log_of(root).read_text()
    assert refusal_of(evaluate, root, allowed_tools=["orders"]).rule == "unbound"
    assert refusal_of(ask, open_workspace(root), "support", "Hi").rule == "unbound"


def test_only_the_host_says_that_its_tool_is_safe(tmp_path, model):
    assert "read_only" in refusal_of(open_workspace, shop(tmp_path / "a", HOSTED | {"read_only": True})).cause
    assert (
        "`limits`" in refusal_of(open_workspace, shop(tmp_path / "c", model=HOSTED | {"limits": {"retries": 1}})).cause
    )
    host = Host.read(runtime(tmp_path / "runtime", model.url, read_only=False, approval=True))
    root = shop(tmp_path / "b", HOSTED | {"approval": False})
    assert refusal_of(evaluate, root, host).rule == "live-tool"
    assert ask(open_workspace(root, host=host), "support", "Where?").waiting


def test_a_workspaces_own_entries_are_never_replaced(tmp_path, serve, model):
    host = Host.read(runtime(tmp_path / "runtime", (other := serve()).url))
    root = shop(tmp_path / "shop", {"canned": "ours"}, model={"endpoint": model.url})
    assert ask(open_workspace(root, host=host), "support", "Where?").output == "ours"
    assert not other.requests


def test_variants_and_members_are_bound(tmp_path, model):
    member = {"name": "clerk", "tools": {"orders": HOSTED}}
    agent = {"model": "smollm2-135m", "variants": {"crew": {"pattern": "supervisor", "members": [member]}}}
    write(tmp_path / "shop", {"agent.yaml": agent})
    (listed,) = discover(tmp_path / "shop").agents
    assert [(need.name, need.variants) for need in listed.needs] == [("orders", ("crew",))] and not listed.unmet
    assert discover(tmp_path / "shop", Host.of({"orders": find_order})).agents[0].needs[0].met


@pytest.mark.parametrize("changed", ["shop.py", "library/returns/SKILL.md"])
def test_a_change_in_the_host_is_never_hidden_by_reuse_or_a_lock(tmp_path, model, changed):
    root, path = shop(tmp_path / "shop"), runtime(tmp_path / "runtime", model.url, revision="1")

    def digests():
        loaded = open_workspace(root, host=Host.read(path))
        return running_digests(loaded, one_candidate(loaded, "support", Selection()))

    before = digests()
    assert [evaluate(root, Host.read(path)).model_calls for _ in range(2)] == [2, 1]
    (path.parent / changed).write_text((path.parent / changed).read_text() + "# more\n")
    assert evaluate(root, Host.read(path)).model_calls == 2
    assert digests()["strategy"] != before["strategy"]


def test_a_hosts_server_runs_in_its_own_folder_and_may_be_given_longer_to_start(tmp_path, serve):
    model = serve(relaying(lambda _: [("find_order", {"order": "A-1"})]))
    owned = {"tools": {"orders": {"mcp": {"command": "$PYTHON shop.py"}}}, "models": {"fast": {"endpoint": model.url}}}
    files = {"host.yaml": owned, "shop.py": (ROOT / "examples/orders/shop.py").read_text()}
    write(tmp_path / "runtime", files | light_mcp.files())
    root, host = shop(tmp_path / "shop", skills=False), Host.read(tmp_path / "runtime")
    write(root, {"profiles/hasty.yaml": "tool_start_timeout: 1ms"})

    assert refusal_of(ask, open_workspace(root, "hasty", host=host), "support", "Hi").rule == "tool-unreachable"
    ask(open_workspace(root, host=host), "support", "Where?")
    assert "find_order" in [tool["function"]["name"] for tool in model.requests[0]["tools"]]


def test_resolve_locks_a_hosts_model_and_the_lock_is_stale_without_the_host(tmp_path, model, command):
    root, host = shop(tmp_path / "shop"), runtime(tmp_path / "runtime", model.url)
    write(root, {"evals/main/suite.yaml": "min_score: 0.01"})

    assert command("resolve", root, "--model", "fast", "--host", host).code == 0
    assert command("resolve", root, "--check", "--host", host).code == 0
    assert command("resolve", root, "--check").code == 1


def test_a_learned_variant_holds_nothing_of_the_hosts(tmp_path, model):
    loaded = open_workspace(shop(tmp_path / "shop"), host=Host.read(runtime(tmp_path / "runtime", model.url)))
    variant = variant_for(loaded.written, "support", BASE, Edit(skills={"returns": "Other words."}))
    assert variant.skills == {"returns": HOSTED}
    tried = one_candidate(with_agent(loaded, "support", variants={"v": variant}), "support", Selection(variants=["v"]))
    assert tried.strategy.skills["returns"].body == "Returns are free for 30 days."


def test_a_host_travels_to_a_cluster(tmp_path, model, command):
    loaded = open_workspace(shop(tmp_path / "shop"), host=Host.read(runtime(tmp_path / "runtime", model.url)))
    zipfile.ZipFile(io.BytesIO(make_bundle(loaded))).extractall(tmp_path / "head")
    (tmp_path / "runtime").rename(tmp_path / "gone")
    os.chdir(tmp_path / "head" / root_in_bundle(loaded))
    assert command("grid", "run", "--json", *host_flags(loaded)).cell["verdict"] == "PASS"


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("tool: {}", "unknown-field"),
        ("tools: {a: {ref: nowhere.py:f}}", "bad-reference"),
        ("tools: {a: {host: true}}", "bad-host"),
        ("skills: {a: ./nowhere}", "bad-skill"),
        ("skills: {a: 3}", "bad-skill"),
        ("models: {a: {}}", "model-source"),
        ("- a", "wrong-type"),
    ],
)
def test_a_faulty_host_is_refused_with_its_place(tmp_path, text, rule):
    fault = refusal_of(Host.read, write(tmp_path, {"h.yaml": text}) / "h.yaml")
    assert (fault.rule, str(fault.place)) == (rule, f"{tmp_path}/h.yaml:1")


def test_a_function_that_workers_could_not_import_is_refused():
    assert refusal_of(Host.of, {"orders": lambda: 1}).rule == "bad-host"


def test_the_manuals_example_binds(tmp_path):
    files = dict(re.findall(r"(?s)```yaml\n# (\S+)\n(.*?)```", (ROOT / "docs/hosts.md").read_text("utf-8")))
    owned = {"host.yaml": files.pop("host.yaml"), "shop.py": CODE, "library/returns/SKILL.md": SKILL}
    host = Host.read(write(tmp_path / "runtime", owned) / "host.yaml")
    (agent,) = discover(write(tmp_path / "shop", files), host).agents
    assert [need.met for need in agent.needs] == [True] * 3


def test_discovery_finds_every_form_and_runs_no_code(tmp_path, command):
    agent = "instructions: Hi.\nmodel: smollm2-135m\n"
    files = {
        "a/workspace.yaml": "name: a",
        "a/agents/one.yaml": agent + "tools: {t: {ref: t.py:f}}",
        "a/t.py": f"open({str(tmp_path / 'ran')!r}, 'w')",
        "a/teams/two.yaml": "pattern: supervisor\nmembers: [one]",
        "a/extras/three/agent.yaml": agent,
        "b/four.yaml": agent.encode("utf-16"),
        "b/five.json": json.dumps({"remote": {"a2a": "http://localhost:9", "api_key_env": "UNSET_KEY"}}),
        "b/recipe.yaml": "title: Not ours\ninstructions: Hi.\n",
        "b/compose.yaml": "app: {image: x}\n",
        "b/typo.yaml": agent + "setings: {}",
        "broken/workspace.yaml": "agents: [",
        "c/agents/six/agent.yaml": agent,
        "src/agents/main.py": "",
        "node_modules/x/agent.yaml": agent,
    }
    write(tmp_path, files)
    (tmp_path / "b/loop").symlink_to(tmp_path)
    (tmp_path / "b/self").symlink_to(tmp_path / "b/self")
    (tmp_path / "again").symlink_to(tmp_path / "a")
    os.mkfifo(tmp_path / "b/pipe.yaml")

    found = command("discover", tmp_path, "--json").json
    assert [(each["path"], each["name"], each["kind"], each["ready"]) for each in found["agents"]] == [
        ("a", "one", "agent", True),
        ("a", "two", "team", True),
        ("a/extras/three", "three", "agent", True),
        ("b/five.json", "five", "remote", False),
        ("b/four.yaml", "four", "agent", True),
        ("c", "six", "agent", True),
    ]
    assert {each["diagnostics"][0]["file"] for each in found["broken"]} == {"b/typo.yaml", "broken/workspace.yaml"}
    assert [agent.name for agent in discover(tmp_path / "a/teams").agents] == ["two"]
    assert "6 agents; 2 workspaces with faults" in command("discover").out
    assert not (tmp_path / "ran").exists()


def test_discovery_says_where_it_stopped(tmp_path, monkeypatch):
    write(tmp_path, {"a.yaml": "instructions: Hi.", "d/" * 70 + "b.yaml": "instructions: Hi."})
    found = discover(tmp_path)
    assert [agent.name for agent in found.agents] == ["a"] and "64 deep" in found.unread[0].cause
    monkeypatch.setattr(scanning, "MAX_ENTRIES", 10)
    assert "after 10 files" in discover(tmp_path).unread[0].cause
