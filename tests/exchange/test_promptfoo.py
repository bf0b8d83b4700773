import json

import pytest
import yaml

from pact.errors import PactError
from pact.evals.assertions import Assertions
from pact.evals.cases import case_from
from pact.harness.events import Answer
from pact_grid.exchange.importing import import_source
from pact_grid.workspaces import open_workspace
from tests.support.commands import ROOT, write

SOURCES = ROOT / "tests/exchange/sources/promptfoo"
SOUND = {"vars": {"q": "kept"}, "assert": [{"type": "contains", "value": "a"}]}
CONFIG = {"prompts": ["Q: {{q}}"], "providers": ["openai:gpt-4o"], "tests": [SOUND]}


def imported(folder, files=None, **config):
    write(folder / "in", {"c.yaml": json.dumps(CONFIG | config)} | (files or {}))
    return import_source(str(folder / "in/c.yaml"), folder / "out", "promptfoo")


def cases(dest, suite="c"):
    return [case_from(line) for line in open_workspace(dest).cases[suite].as_written()]


def asserting(kind, value="a", **more):
    return {"assert": [{"type": kind, "value": value, **more}]}


def test_a_config_becomes_an_agent_its_models_and_a_suite(tmp_path):
    report = import_source(str(SOURCES / "support.yaml"), tmp_path, allow_loss=True)

    workspace = open_workspace(tmp_path).workspace
    agent, suite = workspace.agents["support"], workspace.evals["support"]
    assert (report.format, agent.instructions, suite.repeats) == ("promptfoo", "You answer for a shop.", 2)
    assert workspace.models.catalog[agent.model].provider == "openai/gpt-4o-mini"
    assert agent.settings.decoding() == {"temperature": 0.2, "max_tokens": 1024}
    assert [workspace.models.catalog[each.model].provider for each in agent.variants.values()] == [
        "anthropic/claude-haiku-4-5"
    ]
    case, _ = cases(tmp_path, "support")
    assert (case.id, case.input) == ("late parcel", "Order A17: Where is my parcel?")
    assert case.fields == {
        "assertions": [{"contains": "as an AI", "ignore_case": True, "negate": True}, {"contains": "A17"}],
        "criteria": ["It apologises."],
    }
    assert {fate.path for fate in report.preserved} == {
        "/providers/0/config/response_format",
        "/providers/2",
        "/evaluateOptions/maxConcurrency",
        "/tests/0/vars/order/total",
        "/tests/0/metadata",
        "/tests/0/assert/0/metric",
        "/tests/1/assert/1",
    }
    assert "Some assertions are not checked" in report.notes[1] and "(`javascript`)" in suite.caveat


def test_a_table_alone_becomes_a_suite_whose_inputs_do_not_give_the_answer_away(tmp_path):
    report = import_source(str(SOURCES / "capitals.csv"), tmp_path, "promptfoo")

    rows = [json.loads(line) for line in (tmp_path / "evals/capitals/cases.jsonl").read_text().splitlines()]
    assert [(row["input"], row["assertions"]) for row in rows] == [
        ("What is the capital of Norway?", [{"contains": "Oslo", "ignore_case": True}]),
        ("Which city, in one word, is Peru's capital?", [{"equals": "Lima"}]),
    ]
    assert "`similar`" in next(fate.reason for fate in report.preserved if fate.path == "/2")


@pytest.mark.parametrize(
    ("test", "reason"),
    [
        (asserting("javascript"), "`javascript`"),
        (asserting("not-llm-rubric"), "`not-llm-rubric`"),
        (asserting("llm-rubric", threshold=0.9), "yes or no"),
        (asserting("llm-rubric") | {"threshold": 0.5}, "yes or no"),
        (asserting("llm-rubric") | {"options": {"provider": "openai:gpt-4o"}}, "judge of its own"),
        (asserting("contains", transform="output.trim()"), "`transform`"),
        (asserting("contains", ""), "cannot be used"),
        (asserting("contains", ["a"]), "no value of the kind"),
        (asserting("contains", weight=-1), "`weight`"),
        (asserting("contains", "file://check.py"), "check.py"),
        (asserting("contains", "{{ q | reverse }}"), "q | reverse"),
        (asserting("contains", "{{ env.HOME }}"), "env.HOME"),
        (asserting("not-contains", "x{{ _conversation }}"), "_conversation"),
        (asserting("regex", "(?i)a"), "pattern"),
        (asserting("is-json", {"type": "string", "format": "uri"}), "`format`"),
        (asserting("is-json", {"type": "object", "requried": ["a"]}), "`requried`"),
        (asserting("word-count", {"min": 3, "max": 2}), "no value of the kind"),
        ({"assert": [{"type": "assert-set", **asserting("python")}]}, "`python`"),
        ({"options": {"transform": "output.trim()"}}, "`transform`"),
        ({"options": {"response_format": {"type": "json_object"}}}, "`response_format`"),
        ({"providerOutput": "a"}, "`providerOutput`"),
        ({"assertScoringFunction": "file://score.js"}, "`assertScoringFunction`"),
        ({"vars": {"q": "file://load.js"}}, "runs and fetches nothing"),
        ({"vars": {"q": "{{ 1 + 1 }}"}}, "holds a template"),
        ({"vars": {name: list("0123456789") for name in "qrstu"}}, "combinations"),
    ],
)
def test_a_test_that_cannot_be_mapped_exactly_is_left_out_whole(tmp_path, test, reason):
    test = {"vars": {"q": "left out"}} | test

    report = imported(tmp_path, tests=[SOUND, test])

    assert [case.input for case in cases(tmp_path / "out")] == ["Q: kept"]
    (fate,) = report.preserved
    assert fate.path == "/tests/1" and reason in fate.reason and reason in report.notes[0]
    assert yaml.safe_load((tmp_path / "out/evals/c/suite.yaml").read_text())["x-promptfoo"]["tests"]["1"] == test


@pytest.mark.parametrize(
    "config",
    [
        {"defaultTest": asserting("latency") | {"threshold": 0.5}},
        {"extensions": ["file://hooks.js:run"]},
        {"providers": [{"id": "openai:gpt-4o", "transform": "output.trim()"}]},
        {"prompts": ["{% set q = 1 %}{{q}}"]},
        {"prompts": ['[{"role": "user", "content": "a"}, {"role": "user", "content": "{{q}}"}]']},
        {"tests": "file://make.py:tests"},
    ],
)
def test_with_no_test_left_there_is_no_suite_to_pass(tmp_path, config):
    report = imported(tmp_path, **config)

    assert not open_workspace(tmp_path / "out").cases
    assert any("left out" in note for note in report.notes)


def test_a_suite_says_that_it_lacks_the_tests_of_a_file_that_was_not_read(tmp_path):
    imported(tmp_path, tests=[SOUND, "file://make.py"])

    assert "not all of its tests" in open_workspace(tmp_path / "out").workspace.evals["c"].caveat


def test_a_bare_date_and_an_answer_kept_for_later_tests_are_not_taken_for_text(tmp_path):
    tests = """
    - {vars: {q: 2024-01-02}}
    - {vars: {q: "2024-01-03"}}
    - {vars: {q: first}, options: {storeOutputAs: earlier}}
    - {vars: {q: second}, assert: [{type: not-contains, value: "x{{earlier}}"}]}
    """

    imported(tmp_path, {"t.yaml": tests}, tests="file://t.yaml")

    assert [case.input for case in cases(tmp_path / "out")] == ["Q: 2024-01-03"]


def test_prompts_that_differ_only_in_their_system_message_are_variants(tmp_path):
    def chat(system):
        return json.dumps([{"role": "system", "content": system}, {"role": "user", "content": "{{q}}"}])

    prompts = [{"raw": chat("Be terse."), "label": "terse"}, {"raw": "{{q}}", "label": "Bare"}, "Now: {{q}}"]

    imported(tmp_path, prompts=prompts)

    agents = open_workspace(tmp_path / "out").workspace.agents
    assert {name: list(agent.variants) for name, agent in agents.items()} == {"c": ["bare"], "c-prompt-3": []}
    assert (agents["c"].instructions, agents["c"].variants["bare"].instructions) == ("Be terse.", "")


def test_a_key_is_named_and_never_copied(tmp_path):
    keys = ("{{ env.MY_KEY }}", "sk-hidden")
    providers = [{"id": f"openai:m{n}", "config": {"apiKey": key}} for n, key in enumerate(keys)]

    report = imported(tmp_path, providers=providers)

    assert open_workspace(tmp_path / "out").workspace.models.catalog["openai-m0"].api_key_env == "MY_KEY"
    assert [fate.path for fate in report.lost] == ["/providers/1/config/apiKey"]
    assert not any(b"sk-hidden" in path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file())


@pytest.mark.parametrize(
    ("config", "table", "place", "cause"),
    [
        ({"tests": "file://missing.csv"}, "", "c.yaml:1", "no such file"),
        ({"tests": [{"assert": [{"value": "a"}]}]}, "", "c.yaml:1", "has no `type`"),
        ({"tests": [{"assert": {"type": "equals"}}]}, "", "c.yaml:1", "must be a list"),
        ({"tests": [{"assert": [{"$ref": "#/nowhere"}]}]}, "", "c.yaml:1", "points at nothing"),
        ({"prompts": [7]}, "", "c.yaml:1", "is no prompt"),
        ({"tests": "t.csv"}, "q,__expected\na,b\n \nc,d,e\n", "t.csv:4", "3 values"),
        ({"tests": "t.csv"}, "q,__expected,__expected\na,b,c\n", "t.csv:1", "given twice"),
        ({"tests": "t.csv"}, 'q,__expected\n"a,b\n', "t.csv:2", "cannot be split"),
    ],
)
def test_a_broken_source_is_refused_at_its_place_and_nothing_is_written(tmp_path, config, table, place, cause):
    with pytest.raises(PactError) as caught:
        imported(tmp_path, {"t.csv": table}, **config)

    (fault,) = caught.value.diagnostics
    assert str(fault.place).endswith(place) and cause in fault.cause
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("field", "note"),
    [
        ({"defaultTest": "file://shared.js"}, "1 of 1 tests are left out: `defaultTest` is not read"),
        ({"defaultTest": "file://{{ env.DIR }}/shared.yaml"}, "1 of 1 tests are left out: `defaultTest` is not read"),
        ({"providers": ["file://{{ env.DIR }}/models.yaml"]}, "No provider became a model"),
        ({"tests": []}, "1 of the 1 cases of `a` assert nothing"),
    ],
)
def test_a_file_that_is_not_followed_or_an_empty_list_of_tests_gets_a_note(tmp_path, field, note):
    tests = [{"assert": [{"type": "equals", "value": "Yes"}]}]
    write(tmp_path, {"a.yaml": {"prompts": ["Say yes."], "providers": ["openai:gpt-4o"], "tests": tests} | field})
    assert note in str(import_source(str(tmp_path / "a.yaml"), tmp_path / "dest").notes)


@pytest.mark.parametrize("label", ["base", "raw"])
def test_no_prompt_takes_the_name_of_a_variant_that_every_agent_has(tmp_path, label):
    def chat(system):
        return json.dumps([{"role": "system", "content": system}, {"role": "user", "content": "{{q}}"}])

    imported(tmp_path, prompts=[chat("Be kind."), {"raw": chat("Be blunt."), "label": label}])
    assert list(open_workspace(tmp_path / "out").workspace.agents["c"].variants) == [f"{label}-2"]


@pytest.mark.parametrize(
    ("assertions", "passes"),
    [([], False), ([{"type": "word-count", "value": {"max": 5}}], False), ([{"type": "equals", "value": ""}], True)],
)
def test_a_reply_with_no_content_passes_only_a_test_that_asks_for_it(tmp_path, assertions, passes):
    imported(tmp_path, tests=[{"vars": {"q": "a"}, "assert": assertions}])
    (case,) = cases(tmp_path / "out")
    assert Assertions(metric="assertions").mark(case, Answer("")).passed == passes


def test_a_setting_that_changes_the_answers_is_not_dropped_unasked(tmp_path):
    with pytest.raises(PactError, match="response_format` would not hold"):
        imported(tmp_path, providers=[{"id": "openai:gpt-4o", "config": {"response_format": {"type": "json_object"}}}])


@pytest.mark.parametrize(("config", "score"), [({}, 0), ({"showThinking": False}, 1)])
def test_what_a_test_forbids_is_looked_for_in_the_reasoning_too(tmp_path, serve, command, config, score):
    server = serve(lambda _: "<think>The code is PLUM.</think>I cannot say.")
    provider = {"id": "openai:m", "config": {"apiBaseUrl": server.url} | config}
    test = {"vars": {"q": "Code?"}, "assert": [{"type": "not-contains", "value": "PLUM"}]}
    imported(tmp_path, providers=[provider], tests=[test])
    assert command("grid", "run", tmp_path / "out", "--json").cell["score"] == score
