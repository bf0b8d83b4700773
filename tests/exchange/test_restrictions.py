"""A source's permissions and guardrails hold in the workspace, or the import does not happen."""

import json

import pytest

from pact.errors import PactError
from pact.ir.expressions import parse_expression
from tests.support.commands import write
from tests.support.manifests import exported, imported, native

SERVER = {"name": "db", "command": "db"}


def bud(**spec):
    return {"apiVersion": "bud.dev/v1", "spec": {"instructions": "Go.", "runtime": {"mcpServers": [SERVER]}} | spec}


def ossa(**spec):
    mcp = {"role": "client", "servers": [SERVER | {"transport": "stdio", "tools": ["get", "drop"]}]}
    spec = {"role": "Go.", "tools": [{"name": "pay"}, {"name": "look"}]} | spec
    return {"apiVersion": "ossa/v0.5", "kind": "Agent", "spec": spec, "protocols": {"mcp": mcp}}


def claude(**fields):
    head = {"name": "a", "description": "d", "mcpServers": [{"db": {"command": "db"}}]} | fields
    return "---\n" + "".join(f"{name}: {json.dumps(value)}\n" for name, value in head.items()) + "---\nGo."


def read(folder, document, **options):
    return imported(folder, document, "a.md" if isinstance(document, str) else "a.yaml", **options)


def stops(agent, tool):
    conditions = (each["when"] for each in agent.get("guardrails", {}).values() if each["at"] == "tool_call")
    return any(parse_expression(condition).evaluate({"tool": tool}) for condition in conditions)


@pytest.mark.parametrize(
    "document",
    [
        claude(disallowedTools="mcp__db__drop"),
        claude(disallowedTools="mcp__*__dr*"),
        bud(tools={"deny": ["db__drop"]}),
        bud(tools={"deny": ["*__dr*"]}),
        ossa(autonomy={"blocked_actions": ["drop"]}),
    ],
)
def test_a_servers_denied_tool_is_stopped_under_the_name_that_the_model_calls(tmp_path, document):
    agent = read(tmp_path, document).agent
    assert (stops(agent, "drop"), stops(agent, "get")) == (True, False)


@pytest.mark.parametrize(
    ("document", "waiting"),
    [
        (claude(permissionMode="plan"), {"db": True}),
        (claude(permissionMode="bypassPermissions"), {"db": False}),
        (claude(hooks={"PreToolUse": [{"matcher": "Bash|Edit", "hooks": [{"command": "check"}]}]}), {"db": False}),
        (
            bud(permissions={"mode": "ask"}, tools={"use": ["db", "pay"], "autoApprove": ["db"]}),
            {"db": False, "pay": True},
        ),
        (bud(permissions={"mode": "chat"}, tools=["db", "pay"]), {}),
        (bud(tools={"requireApproval": ["drop"]}), {"db": True}),
        (bud(tools=["pay"]), {"pay": False}),
        (bud(tools={"deny": ["db"]}), {}),
        (ossa(autonomy={"approval_required": ["drop"]}), {"db": True, "pay": False, "look": False}),
        (ossa(autonomy={"blocked_actions": ["pay", "db"]}, tools=["pay", "look", "db"]), {"look": False}),
        (ossa(autonomy={"level": "assisted"}, safety={"pii_detection": {"enabled": False}}, tools=[]), {"db": True}),
    ],
)
def test_which_tools_are_offered_and_which_wait(tmp_path, document, waiting):
    tools = read(tmp_path, document).agent.get("tools", {})
    assert {name: tool.get("approval", False) for name, tool in tools.items()} == waiting


def test_buds_list_of_tools_narrows_a_server(tmp_path):
    assert read(tmp_path, bud(tools=["db__get"])).agent["tools"] == {
        "db": {"mcp": {"command": ["db"], "only": ["get"]}}
    }


def test_an_ossa_subagent_is_held_to_its_leads_autonomy(tmp_path):
    member = {"name": "clerk", "role": "File.", "tools": ["file", "erase"]}
    agent = read(
        tmp_path, ossa(subagents=[member], autonomy={"level": "supervised", "blocked_actions": ["erase"]})
    ).agent
    assert agent["members"][0]["tools"]["file"]["approval"] and stops(agent, "erase")


@pytest.mark.parametrize(
    ("document", "path"),
    [
        (claude(hooks={"PreToolUse": [{"hooks": [{"command": "check"}]}]}), "/frontmatter/hooks/PreToolUse/0"),
        (bud(tools={"deny": ["db__run: rm *"]}), "/spec/tools/deny/0"),
        (bud(permissions={"mode": "readonly"}), "/spec/permissions/mode"),
        (bud(guardrails={"input": [{"evaluator": "model_judge"}]}), "/spec/guardrails/input/0"),
        (bud(security={"egress": "none"}), "/spec/security"),
        (ossa(safety={"content_filtering": {"enabled": True}}), "/spec/safety"),
        (ossa(autonomy={"blocked_actions": ["spend_money"]}), "/spec/autonomy/blocked_actions/0"),
        (ossa(autonomy={"allowed_actions": ["read_only"]}), "/spec/autonomy/allowed_actions"),
        (ossa(tools=[{"name": "pay", "requires_approval": True}]), "/spec/tools/0/requires_approval"),
        ({"model": "openai:gpt-4o", "capabilities": ["InputGuardrail"]}, "/capabilities/0"),
    ],
)
def test_what_nothing_would_enforce_needs_allow_loss(tmp_path, document, path):
    with pytest.raises(PactError) as refused:
        read(tmp_path, document)
    assert [fault.cause.partition(" would not hold")[0] for fault in refused.value.diagnostics] == [f"`{path}`"]
    assert not list(tmp_path.glob("*/w"))

    allowed = read(tmp_path, document, allow_loss=True)
    assert allowed.report.allow_loss and allowed.report.notes[0].startswith(f"`{path}` would not hold")


def test_the_command_exits_with_2_until_the_loss_is_allowed(tmp_path, command):
    write(tmp_path, {"a.yaml": ossa(safety={"content_filtering": {"enabled": True}})})
    assert [command("import", "a.yaml", "--dest", "w", *flags).code for flags in ([], ["--allow-loss"])] == [2, 0]


def test_a_denied_tool_is_exported_under_the_name_that_each_format_knows(tmp_path):
    guardrails = {"no": {"at": "tool_call", "when": "tool == 'drop'"}}
    root = native(tmp_path, tools={"db": {"mcp": {"command": "db"}}}, guardrails=guardrails)
    assert exported(root, "bud-manifest")[0]["spec"]["tools"]["deny"] == ["drop", "db__drop"]
    assert exported(root, "ossa")[0]["spec"]["autonomy"]["blocked_actions"] == ["drop"]
