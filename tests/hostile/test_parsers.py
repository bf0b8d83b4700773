"""Our own parsers on spliced and garbled input: each gives a sound value, or its own error."""

import json
import os
import random
import re
import zipfile
from contextlib import suppress
from copy import deepcopy
from functools import partial

import pytest

from pact.errors import PactError
from pact.evals import ecma
from pact.evals.json_search import AmbiguousJson, objects_in
from pact.evals.stated_result import possible_results
from pact.evidence.trust import read_trust
from pact.harness.reasoning import answer_in
from pact.harness.replies import arguments_in, conform
from pact.ir.expressions import ExpressionError, parse_expression, parse_template
from pact.ir.predicates import PredicateError, parse_predicate
from pact.loader.yaml_nodes import read_json, read_yaml
from pact_grid.evidence.sealed_files import opened_bundle
from pact_grid.evidence.verifying import verify
from pact_grid.protocol.plan import Binding
from pact_grid.resolve.lock import read_lock
from pact_grid.tap.emulation import lift
from pact_grid.workspaces import open_workspace
from tests.support.commands import ROOT, write
from tests.support.loading import BASE, CASES, cases_of

ROUNDS = int(os.environ.get("PACT_MUTATIONS", 300))
STORED = ROOT / "tests/stored/v1"
PIECES = [
    *"{}[]()\"'\\,:;|&!*<>=.-#\n\t\0",
    "{{",
    "}}",
    "9" * 400,
    "1e999",
    "(" * 150,
    "[" * 150,
    "é",
    "\u2028",
    "null",
]
SCOPE = {"text": "a 1", "items": [1, "b", None], "n": 0}


def garbled(sample, chance):
    """Text or bytes, with up to three cuts, copies or insertions."""
    for _ in range(chance.randint(1, 3)):
        start, piece = chance.randrange(len(sample) + 1), chance.choice(PIECES)
        end = start + chance.choice([0, 0, 1, 1, 4, 30])
        piece = piece if isinstance(sample, str) else chance.choice([piece.encode(), chance.randbytes(2)])
        sample = sample[:start] + chance.choice([piece, piece[:0], sample[start:end] * 2]) + sample[end:]
    return sample


def outcome(read, refusal):
    """The value, or the refusal, which must say what is wrong. Any other error is the test's failure."""
    try:
        return read()
    except refusal as error:
        assert isinstance(error, AmbiguousJson) or str(error)
        for found in getattr(error, "diagnostics", ()):
            assert found.place.file and found.cause and found.rule and found.fix
        return error


def as_json(text):
    """What Python's own parser reads, or None."""
    with suppress(ValueError):
        return json.loads(text)


def is_plain(value):
    return json.loads(json.dumps(value, allow_nan=False)) == value


def evaluates(parse):
    def check(text):
        scope = deepcopy(SCOPE)
        assert is_plain(parse(text).evaluate(scope)) and scope == SCOPE

    return check


def check_predicate(text):
    parse_predicate(text)
    unquoted = re.sub(r"'.*?'|\".*?\"", "", text)
    assert unquoted.count("(") == unquoted.count(")")


def check_yaml(text):
    assert is_plain(read_yaml(text, "a").plain())


def check_json(text):
    """A number that JSON could not carry exactly stays text."""
    value = read_json(text, "a").plain()
    assert is_plain(value)
    if as_json(text) is not None and "999" not in text:
        assert value == as_json(text)


def check_number(text):
    found = possible_results(text, text)
    assert all(each.value.is_finite() and 0 <= each.start < each.end <= len(text) for each in found)


def check_pattern(text):
    """Where JavaScript and Python spell a pattern alike, they match alike."""
    found = ecma.compiled(text).search("ab 1-")
    if not set(text) & set("{&") and "[[" not in text and "--" not in text and "||" not in text:
        with suppress(re.error):
            assert bool(found) == bool(re.search(text.replace("(?<n>", "(?P<n>"), "ab 1-", re.ASCII))


def check_objects(text):
    found = [*objects_in(text)]
    assert all(isinstance(each, dict) for each in found) and bool(found) == ("{" in text)


def check_arguments(text):
    theirs = as_json(text.strip() or "{}")
    is_object = isinstance(theirs, dict) and not re.search(r"[\[ ,:]-?[\d.]*(9{400}|1e999)", text)
    assert arguments_in(text) == (theirs if is_object else None)


def check_answer(text):
    answer, fault = conform(answer_in(text), {"type": "object"})
    assert (fault is None) == isinstance(as_json(answer), dict)


def check_tool_calls(text):
    """The text is left as it is, or becomes calls that any client can read."""
    choice, binding = {"message": {"content": text}}, Binding.model_construct(emulated=("tools",))
    lift({"tools": [{"function": {"name": "look"}}]}, {"choices": [choice]}, binding)
    if calls := choice["message"].get("tool_calls"):
        assert choice["finish_reason"] == "tool_calls" and len({call["id"] for call in calls}) == len(calls)
        assert all(isinstance(call["function"][key], str) for call in calls for key in ("name", "arguments"))
    else:
        assert choice == {"message": {"content": text}}


TEXTS = {
    "expression": (
        evaluates(parse_expression),
        ExpressionError,
        "[number(x) / n for x in take(items, 2) if x != null][0] + len(range(3)) * 2 >= 1 && match(text, '\\d') || !n",
    ),
    "template": (evaluates(parse_template), ExpressionError, "a {{ vote(items) }} {{ text.b }}"),
    "predicate": (check_predicate, PredicateError, "reasoning >= strong && (MMLU > 80 || !vision) && context >= 128k"),
    "yaml": (check_yaml, PactError, "a: &b {c: [1, 'd'], e: 1.5}\nf:\n  <<: *b\ng: |\n  h\n"),
    "json": (check_json, PactError, '{"a": [1, "\\ud83d\\ude00\\n", {"b": null}]}'),
    "number": (check_number, (), "Answer: **-$1,200.50** (9:30). Wait, so 2 + 1 = minus 1.2e3 million"),
    "pattern": (check_pattern, ValueError, r"^(?<n>a|[^\d\s-])+\b\u0041{1,2}(?=\W)$"),
    "matching pattern": (check_pattern, ValueError, r"^(?<n>a|[^\d\s-])+\b\u0020\d(?=\W)"),
    "objects": (check_objects, AmbiguousJson, """See {"a": {"b": [1]}} and {c: 'd', e: 2"""),
    "arguments": (check_arguments, (), '{"a": [1, {"b": "c"}]}'),
    "answer": (check_answer, (), '<think>a</think>```json\n{"a": 1}\n```'),
    "tool calls": (check_tool_calls, (), '<tool_call>{"name": "look", "arguments": {"a": 1}}</tool_call>'),
}
FILES = {
    "evals/main/cases.csv": b'input,expected,turns\n"a, b",c,\nd,"e ""f""","[""user: g""]"\n',
    "evals/main/cases.jsonl": b'{"input": "a", "expected": 1, "tool_results": {"t": 2}}\n'
    b'{"input": "b", "expected": "c", "tool_results": {"t": 123456789012345678901234}}\n',
    "evals/main/cases.json": b'[{"input": "a", "expected": 1},\n {"input": "b", "expected": "c"}]',
    "evals/main/suite.yaml": b"min_score: 50%\nchecks: [{metric: regex, pattern: a}]\n"
    b"columns: {input: '{{ input }}'}\n",
    "agents/bot/agent.yaml": b"model: smollm2-135m\n"
    b"contract: {hardware: 6GiB, slo: {e2e: {p95: 2s}}, io: {output: {a: string}}}\n",
    "skills/a/SKILL.md": b"---\ndescription: b\n---\nc\n",
}


@pytest.mark.parametrize("kind", TEXTS)
def test_garbled_text_is_read_soundly_or_refused(kind):
    (check, refusal, sample), chance = TEXTS[kind], random.Random(kind)
    check(sample)

    refused = [outcome(partial(check, garbled(sample, chance)), refusal) is not None for _ in range(ROUNDS * 3)]

    assert not all(refused) and any(refused) == bool(refusal)


@pytest.mark.parametrize("name", FILES)
def test_a_garbled_file_of_a_workspace_is_read_whole_or_refused_at_a_place_that_exists(tmp_path, name):
    chance, refused = random.Random(name), 0
    open_workspace(write(tmp_path, BASE | ({} if "cases." in name else CASES) | {name: FILES[name]}))
    for _ in range(ROUNDS):
        write(tmp_path, {name: garbled(FILES[name], chance)})
        found = outcome(partial(open_workspace, tmp_path), PactError)
        if isinstance(found, PactError):
            refused += 1
            for place in (each.place for each in found.diagnostics):
                path = tmp_path / place.file
                text = "" if path.is_dir() else path.read_bytes().decode(errors="replace")
                assert 1 <= (place.line or 1) <= len(text.splitlines()) + 1, found
        else:
            assert name in found.files and cases_of(found)
    assert 0 < refused < ROUNDS


def test_a_garbled_lock_is_read_as_it_is_written_or_refused(tmp_path):
    chance, lock, refused = random.Random(0), (STORED / "workspace/pact.lock").read_bytes(), 0
    for _ in range(ROUNDS):
        write(tmp_path, {"pact.lock": (written := garbled(lock, chance))})
        found = outcome(partial(read_lock, tmp_path), PactError)
        if isinstance(found, PactError):
            refused += 1
            assert [(each.place.file, each.rule) for each in found.diagnostics] == [("pact.lock", "bad-lock")]
        else:
            bound = [(each["agent"], each["model"]) for each in json.loads(written)["bindings"]]
            assert [(each.agent, each.model) for each in found.bindings] == bound
    assert 0 < refused < ROUNDS


def test_a_garbled_bundle_is_whole_only_if_it_holds_what_was_sealed(tmp_path):
    def is_whole(path):
        with opened_bundle(path) as sealed:
            return verify(sealed, trust).integrity == "ok"

    def members(path):
        with zipfile.ZipFile(path) as archive:
            return {name: archive.read(name) for name in archive.namelist()}

    chance, trust, sound = random.Random(0), read_trust(STORED / "key.pub"), STORED / "lock.zip"
    assert is_whole(sound)
    for _ in range(ROUNDS):
        path = write(tmp_path, {"lock.zip": garbled(sound.read_bytes(), chance)}) / "lock.zip"
        if outcome(partial(is_whole, path), PactError) is True:
            assert members(path) == members(sound)
