"""The rules that hold whatever the source's format."""

import json

import pytest
import yaml

from pact.errors import PactError
from pact.ir.profile import built_in_tiers
from pact.loader.json_rows import json_tree
from pact.loader.yaml_nodes import read_json
from pact.secrets.keys import is_key, keys_among
from pact_grid.exchange.importing import import_source
from pact_grid.workspaces import open_workspace
from tests.support.agent_files import agent_in, exported, graded, imported, paths
from tests.support.commands import write


def goose(command, arguments, variables):
    server = {"type": "stdio", "name": "db", "cmd": command, "args": arguments, "envs": variables}
    return {"a.yaml": {"title": "a", "instructions": "Go.", "extensions": [server]}}


def claude(command, arguments, variables):
    servers = json.dumps([{"db": {"command": command, "args": arguments, "env": variables}}])
    return {"a.md": f"---\nname: a\ndescription: d\nmcpServers: {servers}\n---\nGo."}


def ossa(command, arguments, variables):
    server = {"name": "db", "transport": "stdio", "command": command, "args": arguments}
    mcp = {"role": "client", "servers": [server | ({"env": variables} if variables else {})]}
    return {"a.yaml": {"apiVersion": "ossa/v0.5", "kind": "Agent", "spec": {"role": "Go."}, "protocols": {"mcp": mcp}}}


def bud(command, arguments, variables):
    runtime = {"mcpServers": {"db": {"command": command, "args": arguments, "env": variables}}}
    return {"a.yaml": {"apiVersion": "bud.dev/v1", "spec": {"instructions": "Go.", "runtime": runtime}}}


def agent_spec(command, arguments, variables):
    transport = {"component_type": "StdioTransport", "command": command, "args": arguments, "env": variables}
    box = {"component_type": "MCPToolBox", "name": "db", "client_transport": transport}
    model = {"component_type": "OpenAiConfig", "model_id": "gpt-4o"}
    return {"a.yaml": {"component_type": "Agent", "system_prompt": "Go.", "llm_config": model, "toolboxes": [box]}}


FORMATS = pytest.mark.parametrize("form", [goose, claude, ossa, bud, agent_spec])


def written(folder):
    return "".join(path.read_text("utf-8") for path in (folder / "dest").rglob("*") if path.is_file())


@FORMATS
def test_a_server_with_a_key_in_its_command_is_left_out_with_a_note(tmp_path, form):
    report = imported(tmp_path, form("serve", ["postgresql://app:hush@localhost/shop"], {}))
    assert "hush" not in written(tmp_path) and report.lost and "is left out" in str(report.notes)
    assert "tools" not in agent_in(tmp_path / "dest", "a")


@FORMATS
def test_a_variables_value_that_could_be_a_key_is_lost(tmp_path, form):
    report = imported(tmp_path, form("serve", ["--port", "80"], {"DB_PASS": "hush", "SHOP": "hush4711"}))
    assert "hush" not in written(tmp_path) and len(report.lost) == 2


@pytest.mark.parametrize(
    ("command", "holds_one"),
    [
        (["--token", "abc"], True),
        (["--api-key=abc"], True),
        (["-e", "GITHUB_TOKEN=abc"], True),
        (["--header", "Authorization: Bearer abc"], True),
        (["https://example.com/mcp?api_key=abc"], True),
        (["redis://:abc@localhost"], True),
        (["-e", "GITHUB_TOKEN", "image:1.2"], False),
        (["--header", "Authorization: Bearer ${TOKEN}"], False),
        (["--max-tokens", "100", "-y", "@scope/server@1.2.3", "postgresql://app@localhost/shop"], False),
        (["--no-token", "--quiet"], False),
    ],
)
def test_which_commands_hold_a_key(command, holds_one):
    assert bool(keys_among(command)) == holds_one


@pytest.mark.parametrize("value", ["debug", "3000", "application/json", "${A1}", "Bearer {{ env.KEY }}"])
def test_a_plain_variable_or_header_is_no_key(value):
    assert not is_key(value, "LEVEL", "env")


def test_a_parameters_default_that_is_a_key_is_dropped(tmp_path):
    parameter = {"key": "api_token", "input_type": "string", "requirement": "optional", "default": "hush"}
    report = imported(tmp_path, {"a.yaml": {"title": "a", "prompt": "Use {{ api_token }}.", "parameters": [parameter]}})
    assert "hush" not in written(tmp_path) and list(paths(report.lost)) == ["/parameters/0/default"]


@pytest.mark.parametrize("format", ["a2a", "bud-record"])
def test_a_recipes_templates_are_not_published(tmp_path, format):
    imported(tmp_path, {"a.yaml": {"title": "a", "instructions": "Hush.", "prompt": "Hush too."}})
    assert "Hush" not in exported(tmp_path / "dest", format).text


KEY = f"ghp_{'a1' * 18}"
PROMPTFOO = {"prompts": ["{{q}}"], "providers": ["openai:gpt-4o"]}


@pytest.mark.parametrize(
    ("files", "place"),
    [
        ({"a.yaml": f"title: a\ninstructions: Log in with {KEY}."}, "a.yaml:2"),
        ({"a.yaml": PROMPTFOO | {"tests": "file://t.csv"}, "t.csv": f"q\nhello\n{KEY}"}, "t.csv:3"),
        ({"a.yaml": PROMPTFOO | {"tests": [{"vars": {"q": "file://.env"}}]}, ".env": "A_KEY=abc123def456gh"}, ".env:1"),
        ({"a.jsonl": json.dumps({"input": "postgres://app:hush@db/shop", "expected_output": "no"})}, "a.jsonl:1"),
        ({"SKILL.md": "---\ndescription: d\n---\nGo.", "notes.md": KEY}, "notes.md"),
    ],
)
def test_a_key_within_instructions_cases_or_a_skill_is_copied_only_on_request(tmp_path, files, place):
    with pytest.raises(PactError, match=f"{place}.*seems to hold a key") as refused:
        imported(tmp_path, files)
    assert KEY not in str(refused.value) and not (tmp_path / "dest").exists()
    assert imported(tmp_path, files, allow_keys=True).files


def asking(reference):
    return {"a.yaml": PROMPTFOO | {"tests": [{"vars": {"q": reference}}]}}


@pytest.mark.parametrize(
    "files",
    [
        *map(asking, ["file://../other/a.txt", "file://OTHER/a.txt", "file://../*/a.txt", "file://l*/../other/a.txt"]),
        *map(asking, ["file://link/a.txt", "file://l*/*.txt"]),
        {"a.yaml": PROMPTFOO | {"prompts": ["../other/a.txt"], "tests": [{}]}},
        {"a.yaml": {"title": "a", "instructions": "Go.", "sub_recipes": [{"name": "b", "path": "../other/b.yaml"}]}},
        {"a.md": "---\nname: a\ndescription: d\nskills: [knots]\n---\nGo."},
    ],
)
def test_a_file_outside_the_sources_folder_is_read_only_where_its_folder_is_allowed(tmp_path, files):
    others = {"a.txt": "private", "b.yaml": {"title": "b", "instructions": "private"}}
    other = write(tmp_path / "other", others | {"knots/SKILL.md": "---\ndescription: d\n---\nprivate"})
    (tmp_path / "source").mkdir()
    for link in ("link", "skills"):
        (tmp_path / "source" / link).symlink_to(other)
    files = json.loads(json.dumps(files).replace("OTHER", str(other)))

    with pytest.raises(PactError, match=r"(?s)outside the source's folder.*--allow-dir"):
        imported(tmp_path, files)
    assert not (tmp_path / "dest").exists()

    imported(tmp_path, files, allow_dirs=[tmp_path])
    assert "private" in written(tmp_path)


@pytest.mark.parametrize("format", ["goose-recipe", "ossa", "bud-manifest"])
def test_every_export_names_the_same_python(tmp_path, format):
    write(tmp_path, {"agents/a.yaml": {"instructions": "Go.", "tools": {"db": {"mcp": {"command": "$PYTHON -m db"}}}}})
    export = exported(tmp_path, format)
    assert ": python3\n" in export.text and "`python3` stands for `$PYTHON`" in str(export.report.notes)


@pytest.mark.parametrize("format", ["goose-recipe", "goose-agent", "pydantic-ai-spec", "ossa", "bud-manifest"])
def test_every_export_keeps_a_pinned_model_and_reports_a_policy_as_lost(tmp_path, format):
    agent = {"model": "exactly m", "tools": {"drop": {"canned": "Gone."}}, "contract": {"policy": {"allow_tools": []}}}
    files = {"agents/a.yaml": agent, "policies.yaml": {"deny_tools": ["drop"]}}
    write(tmp_path, files | {"models/catalog/m.yaml": {"provider": "openai/gpt-4o"}})
    lost = paths(exported(tmp_path, format).report.lost)
    assert "/agents/a/model" not in lost
    for path in ("/agents/a/contract/policy", "/policies/deny_tools"):
        assert any(path.startswith(each) for each in lost)


def test_a_provider_that_is_left_out_takes_no_key_along_and_the_report_names_no_folder(tmp_path):
    config = {"url": "https://example.com/chat?key=hush", "headers": {"X-Session": "hush4711"}}
    fields = {"prompts": ["{{q}}"], "providers": [{"id": "http", "config": config}], "tests": "file://own/t.csv"}
    report = imported(tmp_path, {"a.yaml": fields, "own/t.csv": "q,__expected\na,b\n"})
    assert "hush" not in written(tmp_path) and str(tmp_path) not in written(tmp_path)
    assert "own/t.csv/0/q" in paths(report.mapped) and "The provider at a.yaml:" in str(report.notes)


@pytest.mark.parametrize(
    "files",
    [
        {"a.yaml": {"title": "a", "instructions": "Go."}},
        {"a.md": "---\nname: a\ndescription: d\ncolor: red\n---\nGo."},
        {"a.yaml": {"model": "openai:gpt-4o", "instructions": "Go."}},
    ],
)
def test_settings_that_a_source_leaves_open_are_not_sent_and_no_export_loses_them(tmp_path, serve, files):
    imported(tmp_path, files)
    assert not [path for path in paths(exported(tmp_path / "dest", "goose-agent").report.lost) if "settings" in path]
    graded(tmp_path / "dest", "a", server := serve(), ["hi"])
    assert not server.requests[0].keys() & {"temperature", "max_tokens"}


@pytest.mark.parametrize("index", [{"workspace.yaml": {"name": "w"}}, {}])
def test_an_import_replaces_no_built_in_model_that_the_workspace_may_use(tmp_path, index):
    write(tmp_path / "dest", index | {"agents/old.yaml": {"model": "smollm2-360m"}})
    provider = {"OpenAICompatible": {"base_url": "http://127.0.0.1:1/v1"}}
    imported(
        tmp_path, {"a.yaml": {"instructions": "Go.", "model": {"name": "openai:smollm2-360m", "provider": provider}}}
    )
    loaded = open_workspace(tmp_path / "dest")
    assert loaded.catalog["smollm2-360m"].weights and loaded.catalog[loaded.workspace.agents["a"].model].endpoint


def test_a_folder_is_refused_as_one(tmp_path):
    with pytest.raises(PactError, match="is a folder"):
        import_source(str(tmp_path), tmp_path / "dest")


def test_a_name_that_is_taken_is_refused_with_the_flag_that_helps(tmp_path):
    imported(tmp_path, files := {"a.yaml": {"title": "a", "instructions": "Go."}})
    with pytest.raises(PactError, match="--name"):
        imported(tmp_path, files)


def test_a_long_json_list_is_read_as_a_short_one_is_and_a_fault_keeps_its_line():
    row = '{"a": [1.10, 7, true, null, 12345678901234567890], "b": {"c": "\\ud83d\\ude00 no"}}'
    text = "[\n" + ",\n".join([row] * 1500) + "\n]\n"
    fast, (slow,) = json_tree(text, "f").value[-1], read_json(f"[{row}]", "f").value
    assert (fast.plain(), fast.at(("a", 0)).as_text(), fast.place.line) == (slow.plain(), "1.10", 1501)
    with pytest.raises(PactError, match="f:1502: `a` is given twice"):
        json_tree(text.removesuffix("\n]\n") + ',\n{"a": 1, "a": 2}]', "f")


def test_what_is_preserved_of_a_long_table_loads_with_its_suite(tmp_path):
    write(tmp_path, {"d.jsonl": '{"input": "Q", "expected_output": "A", "actual_output": "B"}\n' * 1001})
    report = import_source(str(tmp_path / "d.jsonl"), tmp_path / "dest")
    write(tmp_path / "dest", {"agents/a.yaml": {"model": "smollm2-135m"}})
    kept = open_workspace(tmp_path / "dest").workspace.evals["d"].model_extra["x-deepeval"]
    assert "evals/d/x-deepeval.json" in report.files and kept["1000"] == {"actual_output": "B"}


def test_a_long_tables_report_has_an_entry_a_row_and_still_names_what_is_not_mapped(tmp_path):
    goldens = [{"input": f"Q{n}", "expected_output": "A", "name": None} for n in range(150)]
    goldens[7]["comments"] = "Odd."
    write(tmp_path, {"d.json": json.dumps(goldens)})
    report = import_source(str(tmp_path / "d.json"), tmp_path / "dest")
    assert [(each.path, each.to) for each in report.mapped] == [(f"/{n}", f"/evals/d/cases/{n}") for n in range(150)]
    assert list(paths(report.preserved)) == ["/7/comments"]
    assert json.loads((tmp_path / "dest/.imports/d.deepeval.json").read_text()) == report.data()


@pytest.mark.parametrize("folder", ["agents", "agents/new", "evals"])
def test_a_dest_within_a_workspace_is_refused_with_its_root(tmp_path, monkeypatch, folder):
    files = {"shop/workspace.yaml": {"name": "w"}, "shop/agents/old.yaml": {"model": "smollm2-360m"}}
    monkeypatch.chdir(write(tmp_path, files | {"a.yaml": {"title": "a", "instructions": "Go."}}))
    with pytest.raises(PactError, match=r"fix: pass `--dest shop`$"):
        import_source("a.yaml", tmp_path / "shop" / folder)


def test_a_lone_agents_folder_is_refused_as_a_dest(tmp_path):
    write(tmp_path / "dest", {"agent.yaml": {"model": "smollm2-360m"}})
    with pytest.raises(PactError, match="not-a-tree"):
        imported(tmp_path, {"a.yaml": {"title": "a", "instructions": "Go."}})


@pytest.mark.parametrize("name", ["default", *built_in_tiers()])
def test_an_import_writes_no_profile_that_other_agents_run_under(tmp_path, name):
    spec = {"model": "openai:gpt-4o", "instructions": "Go.", "retries": 0, "output_schema": {"type": "object"}}
    imported(tmp_path, {f"{name}.yaml": spec})
    assert list(open_workspace(tmp_path / "dest").workspace.profiles) == [f"{name}-2"]


def test_members_on_the_teams_model_follow_it_to_the_exported_one(tmp_path):
    members = ["named", {"name": "inline", "model": "m"}, {"name": "pinned", "model": "exactly  m"}]
    agents = {"bot": {"model": "m", "pattern": "supervisor", "members": members}, "named": {"model": "m"}}
    catalog = {"m": {"provider": "openai/large"}, "n": {"provider": "openai/small"}}
    write(tmp_path, {"workspace.yaml": {"agents": agents, "models": {"catalog": catalog}}})
    spec = yaml.safe_load(exported(tmp_path, "ossa", "bot", model="n").text)["spec"]
    assert [each["model"] for each in spec["subagents"]] == ["openai/small", "openai/small", "openai/large"]


def test_a_hosts_skill_is_refused_as_one(tmp_path):
    write(tmp_path, {"agent.yaml": {"model": "smollm2-360m", "skills": {"returns": {"host": True}}}})
    with pytest.raises(PactError, match="a host owns its skill `returns`"):
        exported(tmp_path, "goose-skill")
