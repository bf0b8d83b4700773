import pytest

from pact.errors import PactError
from pact.ir.expressions import parse_expression
from tests.support.commands import ROOT, write
from tests.support.manifests import exported, imported, native, reasons, source
from tests.support.model_server import question
from tests.support.teams import member, speaker

SPEC_FIELDS = {"instructions", "model", "tools", "skills", "capabilities", "handoffs", "output", "guardrails"}
SPEC_FIELDS |= {"budgets", "permissions", "runtime"}
RECORD_FIELDS = {"apiVersion", "kind", "id", "name", "description", "version", "revision", "status", "registryKind"}
RECORD_FIELDS |= {"runtimeBackend", "aliases", "skills", "capabilities", "invocation"}


def manifest(**spec):
    return {"apiVersion": "bud.dev/v1", "metadata": {"name": "bot"}, "spec": {"instructions": "Help."} | spec}


def test_names_are_the_hosts_and_limits_keep_their_size(tmp_path):
    result = imported(tmp_path, source("bud/desk.bud.yaml"), allow_loss=True)
    agent = result.agent
    assert agent["tools"]["catalogue"] == {"host": True}
    assert agent["tools"]["fines__waive"] == {"host": True, "approval": True}
    assert agent["tools"]["shelves"]["mcp"] == {"command": ["shelves-mcp", "--read-only"], "env": ["SHELVES_KEY"]}
    assert agent["skills"]["house-style"] == {"host": True}
    assert agent["skills"]["renewals"]["rules"] == {"limits.md": "Films renew once."}
    assert agent["guardrails"]["deny-fines__erase"] == {"at": "tool_call", "when": "tool == 'fines__erase'"}
    assert (agent["budget"], agent["max_steps"]) == ({"time": 30, "cost": 0.02, "tokens": 4000}, 7)
    assert agent["settings"] == {"temperature": 0.2, "max_tokens": 300, "top_p": 0.9}
    preserved = reasons(result.report.preserved)
    assert "a judge" in preserved["/spec/guardrails/input/1"] and "patterns" in preserved["/spec/tools/deny/1"]


def test_a_manifest_comes_back_whole_with_its_extension_where_bud_allows_one(tmp_path):
    original = source("bud/desk.bud.yaml")
    again, report = exported(imported(tmp_path, original, allow_loss=True).root, "bud-manifest")
    original["spec"]["runtime"]["x-review"] = original.pop("x-review")
    original["spec"]["tools"]["requireApproval"].append("shelves")  # In the mode `ask`, it waited already.
    assert again == original and not report.lost
    assert exported(imported(tmp_path, again, allow_loss=True).root, "bud-manifest")[0] == original


def test_shorthands_and_other_spellings_come_back_as_one_field_each(tmp_path):
    tools = {"allow": ["shell"], "require_approval": ["shell__run"], "hide": ["a", "shell: *"]}
    model = {"provider": "google", "model": "flash", "flavour": "new"}
    judged = {"name": "j", "evaluator": "model_judge"}
    short = {"name": "Front Desk", "instructions": "Help.", "tools": tools, "model": model, "skills": ["s"]}
    short |= {"inputGuardrails": ["pin", judged], "budget": {"turns": 1, "toolCalls": 2}, "spec": {"x-mine": 1}}
    result = imported(tmp_path, short, "desk.bud.yaml", allow_loss=True)
    assert result.agent["tools"]["shell"]["approval"]
    assert result.workspace["models"]["catalog"] == {"gemini-flash": {"provider": "gemini/flash"}}
    again, report = exported(result.root, "bud-manifest")
    assert again["metadata"] == {"name": "front-desk", "displayName": "Front Desk"}
    assert again["model"] == {"provider": "google", "name": "flash", "flavour": "new"}
    assert again["tools"] == {
        "available": ["shell"],
        "require_approval": ["shell__run", "shell"],
        "hide": tools["hide"],
    }
    assert (again["inputGuardrails"], again["budget"]) == ([judged], short["budget"])
    assert again["spec"].keys() == {"instructions", "skills", "guardrails", "runtime"}
    assert again["spec"]["runtime"]["x-mine"] == 1 and not report.lost


@pytest.mark.parametrize(
    ("guardrail", "stopped", "allowed"),
    [
        ("PIN", "my pin is", "my p in"),
        ({"contains": "PIN", "caseSensitive": True}, "PIN", "pin"),
        ({"pattern": "don't (ever)"}, "DON'T (EVER)", "don't ever"),
        ({"pattern": " id "}, "an id ", "idle"),
        ({"pattern": r"C:\new"}, r"c:\new", "c:\new"),
        ({"regex": r"^it\'s \d{4}(x)?"}, "It's 1234", "so it's 1234"),
    ],
)
def test_a_guardrail_stops_the_same_texts_there_and_back(tmp_path, guardrail, stopped, allowed):
    first = imported(tmp_path, manifest(guardrails={"output": [guardrail]}))
    for result in (first, imported(tmp_path, exported(first.root, "bud-manifest")[0])):
        (found,) = result.agent["guardrails"].values()
        holds = parse_expression(found["when"]).evaluate
        assert (holds({"text": stopped}), holds({"text": allowed})) == (True, False)


@pytest.mark.parametrize("fields", [{"regex": r"\p{Greek}"}, {"regex": "[[:alpha:]]"}, {"action": "replace"}])
def test_a_guardrail_that_would_act_otherwise_stops_the_import(tmp_path, fields):
    guardrail = fields if "regex" in fields else fields | {"pattern": "x"}
    with pytest.raises(PactError, match="`/spec/guardrails/input/0` would not hold"):
        imported(tmp_path, manifest(guardrails={"input": [guardrail]}))


def test_block_at_a_tool_does_not_come_back_milder(tmp_path):
    result = imported(tmp_path, manifest(guardrails={"toolInput": ["rm"]}))
    assert exported(result.root, "bud-manifest")[0]["spec"]["guardrails"]["toolInput"][0]["action"] == "block"


def test_a_managed_team_runs_and_comes_back(tmp_path, serve, command):
    result = imported(tmp_path, source("bud/team.bud.yaml"))
    again, report = exported(result.root, "bud-manifest", "desk")
    loans = again["spec"]["members"][1]
    assert (again["kind"], again["spec"]["strategy"], again["spec"]["manager"]) == ("Team", "supervisor", "bud:front")
    assert (loans["id"], loans["role"], report.lost) == ("second", "specialist", ())
    proxy, archive = loans["inlineAgent"]["spec"]["runtime"]["subagents"]
    assert "budAgentToolProxy" in proxy and archive["package"] == {"path": "subagents/archive"}

    def script(request):
        if speaker(request) == "archive" or "reported" in question(request):
            return "Shelf 9."
        return {"front": "ASK loans: where?", "loans": "ASK archive: where?"}[speaker(request)]

    server = serve(script)
    write(result.root, {"models/catalog/openai-gpt-4o-mini.yaml": {"endpoint": server.url}})
    assert command("run", "desk", "A map?", "--json", "-C", result.root).json["output"] == "Shelf 9."
    assert [*map(speaker, server.requests)] == ["front", "loans", "archive", "loans", "front"]


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (manifest() | {"kind": "Workflow"}, "neither `Agent` nor `Team`"),
        (manifest(instructions=None), "`/spec/instructions` is missing"),
        (manifest(budgets={"wallClockMs": "soon"}), "must be a number"),
        (manifest(strategy="consensus", members=["a"]) | {"kind": "Team"}, "PACT can run alike"),
        (manifest(members=["bud:absent"]) | {"kind": "Team"}, "unknown agent `absent`"),
        (
            manifest(
                skills={
                    "define": [
                        {"name": "s", "description": "d", "instructions": "i", "supportingFiles": [{"path": "../x"}]}
                    ]
                }
            ),
            "has the part `..`",
        ),
    ],
)
def test_refusals(tmp_path, document, cause):
    with pytest.raises(PactError, match=cause):
        imported(tmp_path, document)


def test_our_own_agent_has_only_buds_fields_and_reports_the_rest(tmp_path):
    root = native(
        tmp_path,
        choices=["yes", "no"],
        version="2",
        examples=[{"input": "a", "output": "yes"}],
        tools={"clock": {"command": "date"}},
        skills={"s": "---\ndescription: d\nallowed-tools: clock\n---\nBody."},
        guardrails={"long": {"at": "input", "when": "len(text) > 9"}},
    )
    document, report = exported(root, "bud-manifest")
    assert document.keys() == {"apiVersion", "kind", "metadata", "spec"} and document["spec"].keys() <= SPEC_FIELDS
    assert document["spec"]["model"] == {"provider": "openai", "name": "gpt-4o", "temperature": 0}
    assert document["spec"]["output"] == {"schema": {"type": "string", "enum": ["yes", "no"]}}
    lost = {path.removeprefix("/agents/bot/") for path in reasons(report.lost)}
    assert lost == {"version", "examples", "tools/clock", "skills/s", "guardrails/long"}


def test_members_are_given_the_model_and_settings_that_they_inherit(tmp_path):
    root = native(tmp_path, pattern="pipeline", members=[member("a"), member("b")], settings={"temperature": 0.7})
    document, report = exported(root, "bud-manifest")
    assert document["spec"]["strategy"] == "sequential"
    assert [*reasons(report.lost)] == ["/agents/bot/instructions"]
    assert document["spec"]["members"][1]["inlineAgent"]["spec"]["model"]["temperature"] == 0.7
    assert imported(tmp_path, document).workspace["agents"]["bot"]["members"] == ["a", "b"]


def test_a_supervisor_has_subagents_and_loses_its_pattern():
    document, report = exported(ROOT / "examples/support-team", "bud-manifest")
    names = [each["manifest"]["metadata"]["name"] for each in document["spec"]["runtime"]["subagents"]]
    assert names == ["billing", "delivery"]
    assert any(path.endswith("/pattern") for path in reasons(report.lost))


def test_a_record_says_how_to_find_and_call_the_agent(tmp_path):
    result = imported(tmp_path, source("bud/desk.bud.yaml"), allow_loss=True)
    record, report = exported(result.root, "bud-record", url="https://desk.example.com/a2a")
    assert record.keys() == RECORD_FIELDS | {"x-review"}
    assert (record["aliases"], record["capabilities"]) == (["desk"], ["lending"])
    assert record["skills"] == ["house-style", "renewals"]
    selector = {"id": "a2a:library-desk", "version": "0.0.0", "revision": record["revision"]}
    assert record["invocation"] == {"protocol": "a2a", "url": "https://desk.example.com/a2a", "selector": selector}
    assert "/agents/library-desk/instructions" in reasons(report.lost)
    assert exported(result.root, "bud-record")[0]["revision"] == record["revision"]
    result.edit("agents/library-desk/agent.yaml", lambda agent: agent.update(instructions="Other."))
    assert exported(result.root, "bud-record")[0]["revision"] != record["revision"]
