import pytest
from jsonschema import validate

from pact.errors import PactError
from tests.support.commands import ROOT
from tests.support.manifests import exported, imported, native, reasons, source
from tests.support.teams import member

LABEL = {"pattern": "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"}
TEXT, LIST = {"type": "string"}, {"type": "array"}
PROVIDERS = "openai anthropic google azure ollama mistral cohere groq together fireworks deepseek custom"


def having(*required, closed=False, **properties):
    return {"type": "object", "required": [*required], "properties": properties, "additionalProperties": not closed}


def members(*further):
    named = {"name": {"pattern": "^[a-z][a-z0-9_-]*$"}, "maxTokenBudget": {"minimum": 1000}}
    texts = dict.fromkeys(("role", "model", "kind"), TEXT) | dict.fromkeys(("tools", *further), True)
    return {"items": having("name", "role", closed=True, **named, **texts)}


SERVER = having(
    "name",
    "transport",
    closed=True,
    transport={"enum": ["stdio", "streamable-http"]},
    **dict.fromkeys(("name", "url", "command"), TEXT),
    **dict.fromkeys(("args", "tools"), LIST),
)
VERSION = {"pattern": r"^\d+\.\d+\.\d+"}
RULES = having(
    "apiVersion",
    "kind",
    "metadata",
    metadata=having(
        "name",
        name=LABEL,
        namespace=LABEL,
        version=VERSION,
        description={"maxLength": 2000},
        identity=having("agent_id", closed=True, agent_id=LABEL, publisher=having("name")),
    ),
    spec=having(
        role={"minLength": 1},
        llm=having("provider", "model", provider={"enum": PROVIDERS.split()}),
        tools={"type": "array", "items": having("type")},
        subagents=members(),
        team=having("model", "members", members=members("skills")),
    ),
    protocols=having(
        mcp=having("version", closed=True, version=VERSION, role=True, servers={"items": SERVER}),
        a2a=having("version", closed=True, version=VERSION, endpoint=True),
    ),
)
"""What OSSA's schemas demand of the fields that we write: v0.5 of the whole, and v0.4 of `spec`."""


def ossa(root, *arguments, **choice):
    document, report = exported(root, "ossa", *arguments, **choice)
    validate(document, RULES)
    return document, {path.split("/", 3)[-1]: reason for path, reason in reasons(report.lost).items()}


def manifest(**spec):
    return {"apiVersion": "ossa/v0.4.6", "kind": "Agent", "metadata": {"name": "bot"}, "spec": {"role": "Help."} | spec}


def test_an_agent_keeps_its_tools_limits_and_subagents(tmp_path):
    result = imported(tmp_path, source("ossa/desk.ossa.yaml"), allow_loss=True)
    agent, tools = result.agent, result.agent["tools"]
    assert (agent["owner"], agent["version"], agent["namespace"]) == ("Harbour Library", "1.2.0", "harbour")
    assert result.workspace["models"]["catalog"][agent["model"]] == {"provider": "gemini/gemini-2.5-flash"}
    assert tools.keys() == {"waive_fine", "due_date", "shelves", "kiosks"}
    assert tools["waive_fine"]["approval"] and tools["waive_fine"]["host"] and "approval" not in tools["kiosks"]
    assert tools["due_date"]["http"] == {
        "url": "http://localhost:8080/loans",
        "method": "GET",
        "api_key_env": "LOANS_KEY",
    }
    assert tools["shelves"] == {"mcp": {"command": ["shelves-mcp", "--read-only"], "only": ["find_book"]}}
    assert (agent["budget"], agent["contract"]["slo"]) == ({"tokens": 4000, "time": 30}, {"e2e": {"worst": 10}})
    assert agent["members"][0]["tools"] == {"due_date": tools["due_date"], "calendar": {"host": True}}
    assert "no tool has this name" in reasons(result.report.preserved)["/spec/autonomy/approval_required/1"]


def test_a_manifest_comes_back_whole(tmp_path):
    original = source("ossa/desk.ossa.yaml")
    again, lost = ossa(imported(tmp_path, original, allow_loss=True).root)
    for each in (original, again):
        each["spec"]["tools"].sort(key=lambda tool: tool["name"])
        each["spec"]["subagents"][0]["tools"].sort()
    assert again == original and not lost


def test_an_edit_wins_over_a_preserved_variable(tmp_path):
    result = imported(tmp_path, manifest(llm={"provider": "openai", "model": "m", "temperature": "${HEAT:-0.5}"}))
    assert result.agent["settings"] == {"temperature": 0.5}
    result.edit("agents/bot/agent.yaml", lambda agent: agent["settings"].update(temperature=1))
    document, lost = ossa(result.root)
    assert document["spec"]["llm"]["temperature"] == 1 and [*lost] == ["x-ossa/spec/llm/temperature"]


@pytest.mark.parametrize("llm", [{"provider": "custom", "model": "ours"}, {"provider": "openai", "model": "${MODEL}"}])
def test_no_model_is_made_up(tmp_path, llm):
    result = imported(tmp_path, manifest(llm=llm | {"temperature": 1}))
    assert "model" not in result.agent and "pass `--model`" in result.notes
    assert ossa(result.root)[0]["spec"]["llm"] == llm | {"temperature": 1}


@pytest.mark.parametrize(
    ("autonomy", "gated"),
    [
        ({"approval_required": True}, {"a": True, "b": True}),
        ({"level": "supervised"}, {"a": True, "b": True}),
        ({"level": "supervised", "approval_required": False}, {"a": None, "b": None}),
        ({"approval_required": ["b"]}, {"a": None, "b": True}),
        ({"blocked_actions": ["a"]}, {"b": None}),
    ],
)
def test_autonomy_holds_there_and_back(tmp_path, autonomy, gated):
    first = imported(tmp_path, manifest(autonomy=autonomy, tools=[{"type": "function", "name": name} for name in "ab"]))
    for result in (first, imported(tmp_path, ossa(first.root)[0])):
        assert {name: tool.get("approval") for name, tool in result.agent["tools"].items()} == gated


def test_a_credential_that_names_no_variable_is_not_copied(tmp_path):
    tool = {
        "type": "http",
        "name": "t",
        "endpoint": "http://localhost/",
        "auth": {"type": "bearer", "credentials": "hush"},
    }
    result = imported(tmp_path, manifest(tools=[tool]))
    assert "hush" not in result.text and result.agent["tools"]["t"]["host"]


def test_a_led_team_is_run_and_one_of_peers_is_only_kept(tmp_path):
    listed = [{"name": "boss", "role": "Lead."}, {"name": "hand", "role": "Work."}]
    for model, expected in (("lead-teammate", ["hand"]), ("peer-to-peer", [])):
        team = {"model": model, "lead": "boss", "members": listed}
        result = imported(tmp_path, manifest(team=team))
        assert [each["name"] for each in result.agent.get("members", ())] == expected
        assert ossa(result.root)[0]["spec"]["team"] == team


def test_another_kind_is_refused(tmp_path):
    with pytest.raises(PactError, match="`/kind` is not `Agent`"):
        imported(tmp_path, manifest() | {"kind": "Task"})


def test_what_the_schema_would_refuse_is_lost_and_not_written(tmp_path):
    tools = {"shop": {"mcp": {"url": "http://localhost/mcp", "api_key_env": "KEY"}}, "clock": {"command": "date"}}
    team = {"pattern": "supervisor", "members": [member("2nd Line", budget={"tokens": 500})]}
    root = native(tmp_path, version="2", namespace="Our Shop", description="x" * 2001, owner="Us", tools=tools, **team)
    document, lost = ossa(root, url="https://shop.example.com/a2a")
    assert document["spec"]["llm"] == {"provider": "openai", "model": "gpt-4o", "temperature": 0}
    assert document["protocols"]["a2a"]["endpoint"] == "https://shop.example.com/a2a"
    assert lost.keys() == {
        *("version", "namespace", "description", "pattern", "tools/clock/command", "tools/shop/mcp/api_key_env"),
        *("members/0/description", "members/0/budget"),
    }


@pytest.mark.parametrize("variant", ["base", "market"])
def test_local_weights_are_no_providers_model(variant):
    document, lost = ossa(ROOT / "examples/support-team", variant=variant)
    assert document["spec"]["llm"]["provider"] == "custom" and "cannot say where" in lost["model"]


def test_a_remote_agent_has_no_definition(tmp_path):
    (tmp_path / "workspace.yaml").write_text("agents: {far: {remote: {a2a: 'http://localhost:9'}}}")
    with pytest.raises(PactError, match="has its own strategy"):
        ossa(tmp_path)
