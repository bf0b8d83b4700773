"""Our own parsers on spliced and garbled input: each gives a value, or its own error."""

import os
import random
from contextlib import suppress

import pytest

from pact.errors import PactError
from pact.evals import ecma
from pact.evals.json_search import AmbiguousJson, objects_in
from pact.evals.stated_result import possible_results
from pact.evidence.trust import read_trust
from pact.harness.replies import arguments_in, conform, without_reasoning
from pact.ir.expressions import ExpressionError, parse_expression, parse_template
from pact.ir.predicates import PredicateError, parse_predicate
from pact.loader.yaml_nodes import read_json, read_yaml
from pact_grid.evidence.sealed_files import opened_bundle
from pact_grid.evidence.verifying import verify
from pact_grid.resolve.lock import read_lock
from pact_grid.tap.emulation import _read_tool_calls
from pact_grid.workspaces import open_workspace
from tests.support.commands import ROOT, write
from tests.support.loading import BASE, CASES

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


def tool_calls_in(text):
    _read_tool_calls({"message": {"content": text}}, {"look"})


TEXTS = {
    "expression": (
        lambda text: parse_expression(text).evaluate(SCOPE),
        ExpressionError,
        "[number(x) / n for x in take(items, 2) if x != null][0] + len(range(3)) * 2 >= 1 && match(text, '\\d') || !n",
    ),
    "template": (
        lambda text: parse_template(text).evaluate(SCOPE),
        ExpressionError,
        "a {{ vote(items) }} {{ text.b }}",
    ),
    "predicate": (parse_predicate, PredicateError, "reasoning >= strong && (MMLU > 80 || !vision) && context >= 128k"),
    "yaml": (
        lambda text: read_yaml(text, "a").plain(),
        PactError,
        "a: &b {c: [1, 'd'], e: 1.5}\nf:\n  <<: *b\ng: |\n  h\n",
    ),
    "json": (lambda text: read_json(text, "a").plain(), PactError, '{"a": [1, "\\ud83d\\ude00\\n", {"b": null}]}'),
    "number": (
        lambda text: possible_results(text, text),
        (),
        "Answer: **-$1,200.50** (9:30). Wait, so 2 + 1 = minus 1.2e3 million",
    ),
    "pattern": (lambda text: ecma.compiled(text).search("ab 1"), ValueError, r"^(?<n>a|[^\d\s-])+\b\u0041{1,2}(?=\W)$"),
    "objects": (lambda text: [*objects_in(text)], AmbiguousJson, """See {"a": {"b": [1]}} and {c: 'd', e: 2"""),
    "arguments": (arguments_in, (), '{"a": [1, {"b": "c"}]}'),
    "answer": (
        lambda text: conform(without_reasoning(text), {"type": "object"}),
        (),
        '<think>a</think>```json\n{"a": 1}\n```',
    ),
    "tool calls": (tool_calls_in, (), '<tool_call>{"name": "look", "arguments": {"a": 1}}</tool_call>'),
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
def test_garbled_text(kind):
    (parse, refusal, sample), chance = TEXTS[kind], random.Random(kind)
    parse(sample)
    for _ in range(ROUNDS * 3):
        with suppress(refusal):
            parse(garbled(sample, chance))


@pytest.mark.parametrize("name", FILES)
def test_a_garbled_file_of_a_workspace(tmp_path, name):
    chance = random.Random(name)
    open_workspace(write(tmp_path, BASE | ({} if "cases." in name else CASES) | {name: FILES[name]}))
    for _ in range(ROUNDS):
        with suppress(PactError):
            open_workspace(write(tmp_path, {name: garbled(FILES[name], chance)}))


def test_a_garbled_lock_or_bundle(tmp_path):
    chance, trust = random.Random(0), read_trust(STORED / "key.pub")
    lock, bundle = ((STORED / name).read_bytes() for name in ("workspace/pact.lock", "lock.zip"))
    for _ in range(ROUNDS):
        write(tmp_path, {"pact.lock": garbled(lock, chance), "lock.zip": garbled(bundle, chance)})
        with suppress(PactError):
            read_lock(tmp_path)
        with suppress(PactError), opened_bundle(tmp_path / "lock.zip") as exhibit:
            verify(exhibit, trust)
