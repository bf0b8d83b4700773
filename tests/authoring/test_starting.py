import json
import re

import jsonschema
import pytest
import yaml

from tests.support.commands import pact, workspace, write
from tests.support.guides import STARTER
from tests.support.model_server import question


def contents(root):
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}


def test_a_new_workspace_runs(tmp_path, serve, command, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "opensesame")
    server = serve(lambda request: "payment" if re.search("card|pay|charge|refund", question(request)) else "?")

    made = command("init", "my: shop", "--model", "llama3:8b", "--endpoint", server.url, "--api-key-env", "SHOP_KEY")
    report = command("grid", "run", "my: shop", "--json").json

    assert (made.code, "cd 'my: shop'" in made.out, report["workspace"]) == (0, True, "my: shop")
    assert [(cell["variant"], cell["passed"], cell["trials"]) for cell in report["cells"]] == [
        ("base", 11, 60),
        ("few-shot", 11, 60),
    ]
    assert [cell["independent_cases"] for cell in report["cells"]] == [None, None]
    assert {each["model"] for each in command("resolve", "my: shop", "--json").json["agents"][0]["hearings"]} == {
        "llama3:8b"
    }
    assert (server.requests[0]["model"], server.headers[0]["Authorization"]) == ("llama3:8b", "Bearer opensesame")


@pytest.mark.parametrize(("wrong", "said"), [(6, "PASS with 90.0%, proven"), (10, "more cases in the suite `queues`")])
def test_the_starter_proves_a_model_that_is_mostly_right_and_says_what_a_closer_one_needs(serve, command, wrong, said):
    known = dict(list(STARTER.items())[wrong:])
    server = serve(lambda request: known.get(question(request), "?") if len(request["messages"]) > 2 else "?")
    command("init", "--model", "mine", "--endpoint", server.url)

    assert said in command("resolve").out


def test_each_yaml_file_names_a_local_schema_that_it_keeps(tmp_path, command):
    command("init")

    documents = list(tmp_path.rglob("*.yaml"))
    assert len(documents) == 4
    for path in documents:
        named = re.match(r"# yaml-language-server: \$schema=(\S+)\n", path.read_text())[1]
        schema, document = json.loads((path.parent / named).read_text()), yaml.safe_load(path.read_text())
        jsonschema.validate(document, schema)
        assert not jsonschema.validators.validator_for(schema)(schema).is_valid(document | {"misspelt": 1})
    assert command("check", "--json").json["strays"] == []


@pytest.mark.parametrize("there", ["workspace.yml", "evals/queues/cases.csv", "tools/build.sh", "agents"])
def test_init_overwrites_nothing_and_leaves_nothing_half_written(tmp_path, command, there):
    before = contents(write(tmp_path, {there: "mine"}))

    assert command("init").code == 2
    assert contents(tmp_path) == before


def test_schemas_alone_are_brought_up_to_date(tmp_path, command):
    command("init")
    current = (tmp_path / ".schemas/agent.schema.json").read_text()
    write(tmp_path, {".schemas/agent.schema.json": "{}"})

    assert command("init", "--schemas", "--json").json["files"] == [".schemas/agent.schema.json"]
    assert (tmp_path / ".schemas/agent.schema.json").read_text() == current


OTHER_PACKAGE = {
    "absent_adapter.py": """
from pact.harness.adapter import NotInstalled

class Absent:
    def version(self):
        raise NotInstalled("frame", "pip install frame")
""",
    "other-1.dist-info/METADATA": "Name: other\nVersion: 1\n",
    "other-1.dist-info/entry_points.txt": "[pact.adapters]\nabsent = absent_adapter:Absent\ntorn = no_such_module:X\n",
}


def findings(result):
    return {each["name"]: each for each in result.json["findings"]}


def test_doctor_gives_a_line_for_a_plug_in_that_is_missing_or_broken(tmp_path, tmp_path_factory):
    env = {"PYTHONPATH": str(write(tmp_path_factory.mktemp("site"), OTHER_PACKAGE))}

    found, shown = findings(pact(tmp_path, "doctor", "--json", env=env)), pact(tmp_path, "doctor", env=env)

    statuses = [found[name]["status"] for name in ("reference", "absent", "torn", "vllm", "deepeval", "files")]
    assert statuses == ["ok", "missing", "broken", "missing", "ok", "missing"]
    assert "no_such_module" in found["torn"]["detail"]
    assert (shown.code, "pip install frame" in shown.out, "pact init" in shown.out) == (0, True, True)


def test_doctors_gate_fails_on_needed_weights_that_cannot_be_looked_at(tmp_path, command, monkeypatch, weights):
    def unreadable(*_):
        raise PermissionError

    workspace(tmp_path, {"here": weights()})
    monkeypatch.setattr("pact_grid.authoring.doctor.size_on_disk", unreadable)

    result = command("doctor", "--gate", "--json")

    assert (result.code, findings(result)["here"]["status"]) == (1, "broken")


def test_doctor_names_a_workspaces_variables_and_never_their_values(tmp_path, command, monkeypatch, weights):
    monkeypatch.setenv("FIRST", "the-secret-value")
    monkeypatch.delenv("SECOND", raising=False)
    hosted = {name: {"endpoint": "http://127.0.0.1:9/v1", "api_key_env": name.upper()} for name in ("first", "second")}
    tools = {"shop": {"mcp": {"command": "no-such-program"}}}
    workspace(tmp_path, hosted | {"here": weights(), "gone": {"weights": "./gone"}}, agent={"tools": tools})

    result, shown = command("doctor", "--json"), command("doctor", "--gate")

    lacking = {name for name, each in findings(result).items() if each["needed"] and each["status"] != "ok"}
    assert lacking == {"SECOND", "gone", "no-such-program"}
    assert [findings(result)[name]["status"] for name in ("FIRST", "here", "vllm")] == ["ok"] * 3
    assert (result.code, shown.code, "export SECOND=" in shown.out) == (0, 1, True)
    assert "the-secret-value" not in result.out + shown.out
