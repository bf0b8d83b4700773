import json

import pytest

from pact.ir.json_schema import schema_fault
from pact_grid.report.terminal import show_report
from tests.support.commands import workspace, write
from tests.support.grids import run
from tests.support.loading import BASE, CASES, faults, loaded
from tests.support.model_server import question
from tests.support.scripts import answers, calling, tool_results
from tests.support.stand_in_engine import requests_to

PERSON = {"name": "string", "age": "integer"}


def with_io(root, model, io, cases, suite=None, **agent):
    cases = [{"input": text, "expected": expected} for text, expected in cases.items()]
    return workspace(root, {"m": model}, cases, {"contract": {"evals": ["main"], "io": io}} | agent, suite)


def written(io):
    return BASE | CASES | {"agents/bot/agent.yaml": f"model: smollm2-135m\ncontract:\n  evals: [main]\n  io: {io}\n"}


@pytest.mark.parametrize("form", ["{}", "{{output: {}}}"])
@pytest.mark.parametrize("listed", ["[yes, no]", "[1, 2]", "[true, false]", "[007, 1.10]"])
def test_allowed_answers_stay_as_they_were_typed(tmp_path, form, listed):
    io = loaded(tmp_path, written(form.format(listed))).workspace.agents["bot"].contract.io

    assert io.output == tuple(listed.strip("[]").split(", "))


def test_a_schema_file_joins_an_inline_contract_and_is_read_by_its_own_draft(tmp_path):
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "type": "object", "dependencies": {"a": ["b"]}}
    files = BASE | CASES | {"agents/bot/contract/io/output.json": json.dumps(schema)}

    contract = loaded(tmp_path, files).workspace.agents["bot"].contract

    assert contract.evals == ("main",)
    assert [bool(schema_fault(contract.io.output, value)) for value in ({"a": 1}, {"a": 1, "b": 2})] == [True, False]


@pytest.mark.parametrize("name", ["io/output.json", "io.yaml", "slo.yaml"])
def test_an_empty_file_does_not_drop_a_part_of_the_contract(tmp_path, name):
    (fault,) = faults(tmp_path, BASE | CASES | {f"agents/bot/contract/{name}": ""})

    assert (fault.rule, fault.place.file) == ("empty-value", f"agents/bot/contract/{name}")


def test_io_may_be_a_folder(tmp_path):
    files = {"agents/bot/agent.yaml": "model: smollm2-135m", "agents/bot/contract/io/output.yaml": "[a, b]"}

    assert loaded(tmp_path, BASE | CASES | files).workspace.agents["bot"].contract.io.output == ("a", "b")


@pytest.mark.parametrize(
    ("io", "words"),
    [
        ("[a, A]", "twice"),
        ("[]", "`io` cannot be empty"),
        ("{output: []}", "`output` cannot be empty"),
        ("{output: {city: text}}", "allow anything"),
        ("{output: {type: object, requried: [a]}}", "`required`"),
        ("{output: {type: object, properties: {a: {type: string, maxlength: 3}}}}", "`maxLength`"),
        ("{output: {$ref: 'other.json'}}", "outside"),
        ("{output: {$ref: '#/$defs/gone'}}", "at nothing"),
        ("{output: {properties: {a: {type: String}}}}", "`properties.a.type`"),
        ("{output: {type: array, items: string}}", "`{type: string}`"),
        ("{output: {type: object, properties: {a: integer}}}", "`{type: integer}`"),
        ("{input: {type: string, items: array}}", "does not keep `input`"),
        ("{output: {type: array, item: string}}", "`items`"),
        ("{output: {type: array, items: {name: string}}}", "`properties: {name: {type: string}}`"),
        ("{output: {type: array, items: {title: string}}}", "would check nothing"),
        ("{output: {type: object, city: string}}", "would check nothing"),
        ("{input: {type: string, description: string, maxLength: 2}}", "too long"),
        ("{output: }", "`output` is empty"),
        ("{input: {city: string}}", "does not keep `input`"),
        ("{input: {type: string, maxLength: 2}}", "too long"),
    ],
)
def test_a_contract_that_could_not_do_its_job_is_refused(tmp_path, io, words):
    (fault,) = faults(tmp_path, written(io))

    assert words in str(fault) and fault.place.line == 4


@pytest.mark.parametrize("io", [["Yes", "No"], {"output": {"enum": ["Yes", "No"]}}])
def test_without_constraints_an_answer_is_validated_and_retried(tmp_path, serve, io):
    def model(request):
        first = request["messages"][1]["content"]
        return " yes\n" if first == "at once" or (first == "second" and len(request["messages"]) > 2) else "Yes, sure"

    server, cases = serve(model), dict.fromkeys(["at once", "second", "never"], "yes")

    report = run(with_io(tmp_path, server.url, io, cases, {"checks": ["contains"]}))

    (cell,) = report.cells
    assert (cell.passed, cell.failed, cell.flags, len(server.requests)) == (2, 1, {"invalid-output": 1}, 1 + 2 + 3)
    assert answers(tmp_path) == ["Yes", "Yes", "Yes, sure"]
    assert cell.emulated == ("structured_output",) and "validated, not constrained" in show_report(report).plain
    assert server.requests[0]["messages"][0]["content"].endswith("exactly one of: Yes, No")
    assert not any("response_format" in request for request in server.requests)


def test_an_endpoint_that_enforces_a_schema_gets_it_and_is_still_checked(tmp_path, serve):
    server, right = serve(lambda request: request["messages"][1]["content"]), '{"name": "A", "age": 3}'
    model = {"endpoint": server.url, "capabilities": {"structured_output": True}}
    cases = {right: right, f"```json\n{right}\n```": right, '{"name": "A"}': '{"name": "A"}'}

    (cell,) = run(with_io(tmp_path, model, {"output": PERSON}, cases)).cells

    assert (cell.passed, cell.flags, cell.emulated) == (2, {"invalid-output": 1}, ())
    assert server.requests[0]["response_format"]["json_schema"]["schema"]["required"] == ["name", "age"]


def test_an_engine_is_constrained_to_choices_and_objects_but_not_to_bare_text(tmp_path, weights):
    model = weights()
    shapes = {"choice": ["a", "b"], "object": PERSON, "text": {"type": "string", "maxLength": 1}}
    with_io(tmp_path, model, ["a"], {"a": "a"})
    for name, output in shapes.items():
        agent = {"instructions": name, "contract": {"evals": ["main"], "io": {"output": output}}}
        write(tmp_path, {f"agents/{name}.yaml": agent})

    emulated = {cell.agent: cell.emulated for cell in run(tmp_path).cells}

    sent = {request["messages"][0]["content"].split()[0]: request for request in requests_to(model)}
    assert sent["choice"]["structured_outputs"] == {"choice": ["a", "b"]}
    assert [name for name in shapes if "response_format" in sent[name]] == ["object"]
    assert [emulated[name] for name in shapes] == [(), (), ("structured_output",)]


def test_with_tools_only_a_correction_is_constrained(tmp_path, serve):
    def model(request):
        if "response_format" in request:
            return '{"name": "A", "age": 3}'
        return "A is 3" if tool_results(request) else calling(("look", {}))

    server = serve(model)
    entry = {"endpoint": server.url, "capabilities": {"structured_output": True}}
    suite, tools = {"checks": [{"metric": "json_field", "path": "age"}]}, {"look": {"canned": "3"}}

    (cell,) = run(with_io(tmp_path, entry, {"output": PERSON}, {"who": "3"}, suite, tools=tools)).cells

    assert cell.passed == 1
    assert '"age"' in server.requests[0]["messages"][0]["content"]
    assert ["tools" in request for request in server.requests] == [True, True, False]
    assert "not allowed" in question(server.requests[2])
