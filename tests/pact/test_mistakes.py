import pytest

from pact.errors import PactError
from pact.loader import load
from tests.support.loading import AGENT, BASE, CASES, cases_of, faults, loaded

VALID = BASE | CASES
BOT, SUITE, TABLE = "agents/bot/agent.yaml", "evals/main/suite.yaml", "evals/main/cases.csv"


def inline(cases, more=""):
    return {TABLE: None, SUITE: f"cases:\n{cases}\n{more}"}


def test_a_diagnostic_has_file_line_rule_and_fix(tmp_path):
    (fault,) = faults(tmp_path, VALID | {SUITE: "min_scor: 0.6"})

    assert str(fault) == (
        "evals/main/suite.yaml:1: unknown field `min_scor` [unknown-field]\n  fix: did you mean `min_score`?"
    )


def test_faults_of_every_stage_are_shown_at_once_and_none_follows_from_another(tmp_path):
    files = {
        BOT: "model: smolm2-135m\nsettings: {temperature: hot}\ncontract: {evals: [main, broken]}\ncolour: red",
        "agents/bot/variants/own.yaml": "model: mine",
        "models/catalog.yaml": "mine: {context: 1k}",
        "evals/broken/suite.yaml": "checks: [equals",
        SUITE: "repeats: 0\nchecks: [equal]",
        TABLE: "question,expected\na,b\n",
    }

    found = [(str(fault.place), fault.rule) for fault in faults(tmp_path, VALID | files)]

    assert found == [
        (f"{BOT}:1", "unknown-model"),
        (f"{BOT}:2", "wrong-type"),
        (f"{BOT}:4", "unknown-field"),
        ("evals/broken/suite.yaml:2", "syntax"),
        (f"{TABLE}:2", "missing-column"),
        (f"{SUITE}:1", "invalid-value"),
        (f"{SUITE}:2", "unknown-check"),
        ("models/catalog.yaml:1", "model-source"),
    ]


BOMB = "x-0: &a0 [1, 1]\n" + "".join(f"x-{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
MISTAKES = {
    "a colon in text": ({BOT: "instructions: Say: yes"}, f"{BOT}:1", "quotes"),
    "a path for text": ({BOT: "instructions: ./prompts/bot.md"}, f"{BOT}:1", "as `instructions.md`"),
    "a tab": ({BOT: AGENT + "settings:\n\tseed: 1"}, f"{BOT}:5", "not tabs"),
    "a list for an agent": ({BOT: "- a"}, f"{BOT}:1", "a map"),
    "a number sign in text": ({BOT: "instructions: Où est order #12 today"}, f"{BOT}:1", "`#12` would start"),
    "a setting at the top": ({BOT: AGENT + "temperature: 1"}, f"{BOT}:4", "under `settings`"),
    "evals at the top": ({BOT: "evals: [main]"}, f"{BOT}:1", "under `contract`"),
    "a contract in a variant": ({"agents/bot/variants/v.yaml": "contract: {}"}, "v.yaml:1", "unknown field"),
    "a variant called base": ({"agents/bot/variants/base.yaml": ""}, "variants", "reserved-name"),
    "a misspelt field of an agent": ({BOT: AGENT + "setings: {}"}, f"{BOT}:4", "did you mean `settings`"),
    "a misspelt field of a workspace": ({"workspace.yaml": "nmae: a"}, "workspace.yaml:1", "did you mean `name`"),
    "a misspelt model": ({BOT: "model: smollm-360m"}, f"{BOT}:1", "did you mean `smollm2-360m`"),
    "a misspelt suite": ({BOT: "contract: {evals: mian}"}, f"{BOT}:1", "did you mean `main`"),
    "a misspelt file": ({"agents/bot/exmples.csv": "a"}, "exmples.csv", "did you mean `examples`"),
    "a misspelt evals folder": ({"eval/more/suite.yaml": ""}, "eval", "did you mean `evals`"),
    "a misspelt profiles folder": ({"profile/default.yaml": ""}, "profile", "did you mean `profiles`"),
    "a misspelt matrix file": ({"matrx.yaml": ""}, "matrx.yaml", "did you mean `matrix`"),
    "unindented instructions": ({BOT: "instructions:\nmodel: smollm2-135m"}, f"{BOT}:1", "is empty"),
    "a boolean temperature": ({BOT: AGENT + "settings: {temperature: true}"}, f"{BOT}:4", "write a number"),
    "boolean repeats": ({SUITE: "repeats: true"}, f"{SUITE}:1", "write a number"),
    "a boolean tolerance": ({SUITE: "checks: [{metric: number, tolerance: true}]"}, f"{SUITE}:1", "write a number"),
    "a bar of 80": ({SUITE: "min_score: 80"}, f"{SUITE}:1", "`80%`"),
    "a decimal comma": ({SUITE: "min_score: 0,8"}, f"{SUITE}:1", "`0.9`"),
    "an empty bar": ({SUITE: "min_score:"}, f"{SUITE}:1", "is empty"),
    "a null bar": ({SUITE: "min_score: null"}, f"{SUITE}:1", "is empty"),
    "checks commented out": ({SUITE: "checks:\n# - number"}, f"{SUITE}:1", "is empty"),
    "null checks": ({SUITE: "checks: null"}, f"{SUITE}:1", "is empty"),
    "no checks": ({SUITE: "checks: []"}, f"{SUITE}:1", "at least one"),
    "a check as a key": ({SUITE: "checks:\n- contains: hi"}, f"{SUITE}:2", "`metric: …`"),
    "a misspelt parameter": ({SUITE: "checks:\n- metric: equals\n  ignorecase: no"}, f"{SUITE}:3", "`ignore_case`"),
    "a bad pattern": ({SUITE: "checks: [{metric: regex, pattern: (}]"}, f"{SUITE}:1", "not a regular expression"),
    "a path for cases": ({SUITE: "cases: data.csv", TABLE: None}, f"{SUITE}:1", "`cases.csv`"),
    "no cases": ({TABLE: None}, f"{SUITE}:1", "`cases` is missing"),
    "only a header": ({TABLE: "input,expected\n"}, TABLE, "no cases"),
    "an old workbook": ({TABLE: None, "evals/main/cases.xls": "x"}, "cases.xls", "save it as one of"),
    "a table under its own name": ({"evals/main/test.jsonl": ""}, "test.jsonl", "call it `cases.jsonl`"),
    "suites elsewhere": ({SUITE: None, TABLE: None, "tests/main/suite.yaml": ""}, f"{BOT}:3", "not read: `tests/`"),
    "a further column": ({"agents/bot/examples.csv": "input,output,n\n" + "a,b,c\n" * 9}, "csv:2", "also on line 3"),
    "a pasted fence": ({BOT: f"```yaml\n{AGENT}```"}, f"{BOT}:1", "remove the ```"),
    "a no-break space": ({BOT: AGENT.replace("model: ", "model:\xa0")}, BOT, "no-break one on line 2"),
    "a comment in JSON": ({TABLE: None, "evals/main/cases.json": '// ours\n[{"a": 1}]'}, "json", "remove comments"),
    "a titled table": ({TABLE: "Ours\nq;a\n1;2\n"}, f"{TABLE}:3", "only `q`, `a`"),
    "a misspelt expected": ({TABLE: "input,expcted\na,b\n"}, f"{TABLE}:2", "misspelt `expected`"),
    "another name for expected": ({TABLE: "input,label\n" + "a,b\n" * 99}, f"{TABLE}:2", "columns: {expected: NAME}"),
    "a misspelt split": ({TABLE: "input,expected,spilt\na,b,train\n"}, f"{TABLE}:2", "misspelt `split`"),
    "an unknown split": ({TABLE: "input,expected,split\na,b,tset\n"}, f"{TABLE}:2", "did you mean `test`"),
    "half the splits": ({TABLE: "input,expected,split\na,b,test\nc,d,\n"}, f"{TABLE}:3", "has no split"),
    "an id twice": ({TABLE: "id,input,expected\n1,a,b\n1,c,d\n"}, f"{TABLE}:3", "used above"),
    "a null expected": (inline("- {input: a, expected: null}"), f"{SUITE}:2", "needs an `expected`"),
    "a list for expected": (inline("- {input: a, expected: [b, c]}"), f"{SUITE}:2", "one answer"),
    "a comma in braces": (inline("- {input: hello, you, expected: b}"), f"{SUITE}:2", "holds a comma"),
    "a bare case": (inline("- hello\n- {input: a, expected: b}"), f"{SUITE}:2", "must be a map"),
    "deep nesting": ({BOT: "x-a: " + "[" * 100 + "]" * 100}, f"{BOT}:1", "more than 64 deep"),
    "an alias bomb": ({BOT: BOMB}, BOT, "aliases repeat"),
    "aliases of a long text": ({BOT: f"x-a: [&a {'x' * 10**6}{', *a' * 99}]"}, f"{BOT}:1", "MiB of text"),
    "a Python tag": ({BOT: "instructions: !!python/name:os.getcwd"}, f"{BOT}:1", "is not read"),
    "two stars in a name": ({"workspace.yaml": "include: ['**.py']", "a.py": ""}, "workspace.yaml:1", "`lib/**/*.py`"),
    "a dot for everything": ({"workspace.yaml": "include: [.]"}, "workspace.yaml:1", "matches no file"),
    "an image in a cell": ({TABLE: f"input,expected,media\na,b,{'A' * 5000}\n"}, f"{TABLE}:2", "there is no file"),
    "a size past any number": ({BOT: "contract: {hardware: 99999999TB}"}, f"{BOT}:1", "less than"),
    "cores past any number": ({"profiles/a.yaml": "serving: {cpus: 1e17}"}, "a.yaml:1", "less than"),
    "a context past any number": ({BOT: f"contract: {{capabilities: context > {'9' * 400}}}"}, f"{BOT}:1", "too large"),
    "no for false": ({"models/catalog.yaml": "m: {provider: a/b, capabilities: {vision: no}}"}, ":1", "write `false`"),
    "a deep expression": (
        {"loops/a.yaml": f"start: a\nnodes: {{a: {{each: '{'[' * 249}{']' * 249}'}}}}"},
        ":2",
        "deep",
    ),
    "a misspelt judge in a profile": (
        {"profiles/a.yaml": "suite: {checks: [{metric: rubric, criteria: Good., judge: smolm2-135m}]}"},
        "a.yaml:1",
        "did you mean `smollm2-135m`",
    ),
    "an unknown tool in a profile's loop": (
        {"profiles/default.yaml": "loop: a", "loops/a.yaml": "start: a\nnodes: {a: {ref: search}}"},
        BOT,
        "unknown tool `search`",
    ),
    "a code page": ({BOT: b"owner: x\ninstructions: caf\xe9 "}, f"{BOT}:2", "save it as UTF-8"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_common_mistake_gives_one_message_that_says_where_and_what_to_do(tmp_path, mistake):
    files, place, advice = MISTAKES[mistake]

    found = [fault for fault in faults(tmp_path, VALID | files) if fault.rule != "missing-field" or "xls" not in place]

    assert len(found) == 1, found
    assert place in str(found[0].place)
    assert advice in str(found[0])


@pytest.mark.parametrize("text", ["true", "No", "007", "1.10", "1e3", "12:30", "2024-01-02", "0x1F", "TRUE"])
def test_an_expected_in_yaml_stays_as_it_was_typed(tmp_path, text):
    (case,) = cases_of(loaded(tmp_path, VALID | inline(f"- input: a\n  expected: {text}")))

    assert case.expected == text


def test_a_text_parameter_of_a_check_stays_as_it_was_typed(tmp_path):
    found = loaded(tmp_path, VALID | {SUITE: "checks: [{metric: contains, value: 1.10}]"})

    assert found.workspace.evals["main"].checks[0].data() == {"metric": "contains", "value": "1.10"}


def test_a_misspelt_profile_is_refused_for_a_built_workspace_too(tmp_path):
    found = loaded(tmp_path / "source", VALID)
    (built := tmp_path / "canonical.json").write_bytes(found.canonical)

    with pytest.raises(PactError, match="did you mean `hosted`"):
        load(built, found.catalog, profile="hostd")


def test_a_count_past_any_number_is_refused(tmp_path):
    (fault,) = faults(tmp_path, BASE | CASES | {"agents/bot/max_steps.yaml": "9" * 400})

    assert "too large" in fault.cause


def test_null_leaves_a_setting_to_the_server(tmp_path):
    found = loaded(tmp_path, VALID | {BOT: AGENT + "settings: {temperature: null}"})

    assert found.workspace.agents["bot"].settings.written() == {"temperature": None}


def test_a_setting_left_to_the_server_is_part_of_the_digest(tmp_path):
    left = loaded(tmp_path / "left", VALID | {BOT: AGENT + "settings: {seed: 1, temperature: null}"})

    assert left.digest != loaded(tmp_path / "default", VALID | {BOT: AGENT + "settings: {seed: 1}"}).digest


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("agents/bot/variants/a.yaml", "settings: {temperature: null}"),
        ("agents/bot/variants/a.yaml", "instructions: null"),
        ("profiles/a.yaml", "judge_settings: {max_tokens: null}"),
        ("profiles/a.yaml", "suite: {confidence: null}"),
    ],
)
def test_a_null_that_overrides_a_default_is_in_the_canonical_form(tmp_path, name, text):
    found = loaded(tmp_path, VALID | {name: text})

    assert f'"{text.split()[-2].strip("{:")}":null'.encode() in found.canonical


def test_a_null_of_a_teams_member_is_in_the_canonical_form(tmp_path):
    members = "members: [{name: a, instructions: Go., settings: {temperature: null}}, {name: b, instructions: Go.}]"
    found = loaded(tmp_path, VALID | {"teams/desk.yaml": f"pattern: pipeline\nmodel: smollm2-135m\n{members}"})

    assert found.canonical.count(b'"temperature":null') == 1
