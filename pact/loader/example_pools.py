"""The examples that a strategy picks from: its suites' training cases or a file's rows, and never a test case."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import orjson

from pact.digests import digest_bytes
from pact.errors import Diagnostic, PactError, Place, refusal
from pact.evals.cases import MEDIA, TOOL_RESULTS, Case, CaseSet, only_question
from pact.evals.check import Check, Objection, build_check
from pact.evals.matching import example_of, includes
from pact.evals.overlap import copy_key
from pact.evals.tool_checks import EXPECTED_TOOLS, expected_tools
from pact.ir.functions import as_text
from pact.ir.learning import TRAIN, NearestExamples
from pact.ir.suite import CheckUse, Columns, Row, Suite
from pact.ir.workspace import Workspace
from pact.loader.case_fields import FieldReader
from pact.loader.files import format_of
from pact.loader.headers import TableHints, folded
from pact.loader.nodes import SourceNode
from pact.loader.suites import read_cases
from pact.loader.tables import READERS, Table
from pact.loader.validation import FieldPath

_POOLS_KEPT = 8
_pools: dict[tuple[object, ...], "ExamplePool"] = {}
"""By the digests of their cases, since a search plans many runs on one pool."""


@dataclass(frozen=True)
class ExamplePool:
    """Examples in an order that does not depend on their file's."""

    lines: tuple[str, ...]
    """Each `Example`, as JSON."""
    digest: str
    labels: frozenset[str]
    tools: frozenset[str]
    """Those that its examples call."""
    tested: tuple[str, ...]
    """The inputs of the rows that were left out because a test case has them too."""

    @cached_property
    def characters(self) -> int:
        return sum(map(len, self.lines))


def example_pool(sources: Sequence[CaseSet], tests: Sequence[CaseSet], split: str = TRAIN) -> ExamplePool:
    """The examples in the `split` of `sources`, less any whose input is, or ever was, a test case's of `tests`."""
    key = split, *(tuple((each.digest, len(each.lock)) for each in sets) for sets in (sources, tests))
    if key not in _pools:
        if len(_pools) >= _POOLS_KEPT:
            _pools.clear()
        cases = (case for each in sources for case in each.every_case() if case.split == split)
        _pools[key] = _pool(
            filter(None, map(example_in, cases)), {text for each in tests for text in test_inputs(each)}
        )
    return _pools[key]


def _pool(examples: Iterable[dict[str, Any]], tested: set[str]) -> ExamplePool:
    lines, labels, tools, left_out = set(), set(), set[str](), []
    for example in examples:
        if copy_key(example["input"]) in tested:
            left_out.append(example["input"])
            continue
        lines.add(_line(example))
        labels.add(example.get("output", "").strip())
        tools.update(call["name"] for call in example.get("tool_calls", ()))
    ordered = tuple(sorted(lines))
    return ExamplePool(ordered, pool_digest(ordered), frozenset(labels - {""}), frozenset(tools), tuple(left_out))


def _line(example: Mapping[str, Any]) -> str:
    return orjson.dumps(example, float).decode()


def pool_digest(lines: Sequence[str]) -> str:
    return digest_bytes("\n".join(lines).encode())


def row_in(lines: Sequence[str], example: Mapping[str, Any]) -> int | None:
    row = bisect_left(lines, line := _line(example))
    return row if line in lines[row : row + 1] else None


def are_examples_of(lines: Sequence[str], examples: Sequence[Mapping[str, Any]], most: int) -> bool:
    """Whether so many examples could have been picked from a pool's lines."""
    return len(examples) <= most and all(row_in(lines, each) is not None for each in examples)


def test_inputs(cases: CaseSet) -> Iterator[str]:
    """What each test case asks, as its `copy_key`. A case that was locked as one stays one."""
    were_tests = {content for content, split in cases.lock.items() if split == "test"}
    for case in cases.every_case():
        if case.split in ("", "test") or case.content in were_tests:
            yield copy_key(only_question(case) or case.input)


def example_in(case: Case) -> dict[str, Any] | None:
    """A case as the fields of an `Example`. None unless it is one message of text with an answer or calls."""
    if not (asked := only_question(case)) or MEDIA in case.fields:
        return None
    try:
        calls = [_call(case, call.name, example_of(call.arguments)) for call in expected_tools(case)]
    except ValueError:
        return None
    if not (calls or case.expected.strip()):
        return None
    said = {"input": asked.rstrip("\n"), "output": case.expected.rstrip("\n"), "tool_calls": calls}
    return {name: value for name, value in said.items() if value}


def _call(case: Case, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
    canned = case.fields.get(TOOL_RESULTS, {}).get(name, ())
    results = [as_text(each["result"]) for each in canned if includes(each.get("arguments", {}), arguments)]
    return {"name": name, "arguments": arguments} | ({"result": results[0].rstrip("\n")} if results else {})


def example_files(
    workspace: Workspace, root: Path, tree: SourceNode, diagnostics: list[Diagnostic]
) -> dict[str, CaseSet]:
    """The rows of each file that `examples.from` names, by that name. Faults join `diagnostics`."""
    files: dict[str, CaseSet] = {}
    for at, source in _sources(workspace):
        try:
            if source != TRAIN and source not in files:
                files[source] = _read(root, source, tree.place_of(at))
        except PactError as error:
            diagnostics += error.diagnostics
    return files


def _sources(workspace: Workspace) -> Iterator[tuple[FieldPath, str]]:
    for name, agent in workspace.agents.items():
        variants: Mapping[FieldPath, Any] = {("agents", name): agent} | {
            ("agents", name, "variants", key): each for key, each in agent.variants.items()
        }
        for at, variant in variants.items():
            members = (((*at, "members", number), each) for number, each in enumerate(variant.members or ()))
            for path, each in ((at, variant), *members):
                if isinstance(examples := getattr(each, "examples", None), NearestExamples):
                    yield (*path, "examples", "from"), examples.source


def _read(root: Path, name: str, place: Place) -> CaseSet:
    """Reads a table as a suite's cases are read. Its columns may also have the names of an example's fields."""
    path = root / name
    if format_of(path) not in READERS or not path.is_file():
        fix = f"write `{TRAIN}`, or the path from the folder `{root.name}` to a table: {', '.join(READERS)}"
        raise refusal(place, f"there is no table of examples at `{name}`", "bad-reference", fix)
    if Path(name).is_absolute() or any(part.startswith(".") for part in Path(name).parts):
        cause = f"`{name}` is hidden or outside the workspace, and would not travel with it"
        raise refusal(
            place, cause, "bad-reference", f"put it in the folder `{root.name}`, and give its path from there"
        )
    table = _ExampleTable(path, name)
    suite = Suite.model_construct(cases=table, columns=Columns(id=None, split=None))
    reader = FieldReader([build_check(CheckUse(metric="tool_called"))], root)
    try:
        return read_cases(
            suite, [_IsExample.model_validate({"metric": "example"})], SourceNode(table, Place(name)), reader, {}
        )
    except PactError as error:
        # A file of examples has no suite, in which its columns or its encoding could be named.
        fix = "save it as UTF-8, with the columns `input` and `output` or `tool_calls`"
        raise PactError(*(replace(d, fix=fix) if "`columns" in d.fix else d for d in error.diagnostics)) from None


class _ExampleTable(Table):
    """A table whose columns may have the names of an example's fields, or those of a case's."""

    def read(self, reading: TableHints) -> Iterator[Row]:
        renamed = {folded("output"): "expected", folded("tool_calls"): EXPECTED_TOOLS}
        layouts: dict[tuple[str, ...], list[str]] = {}
        for place, row in super().read(replace(reading, columns=reading.columns | renamed.keys())):
            if (names := tuple(row)) not in layouts:
                free = {old: new for old, new in renamed.items() if folded(new) not in map(folded, names)}
                layouts[names] = [free.get(folded(each), each) for each in names]
            yield place, dict(zip(layouts[names], row.values(), strict=True))


class _IsExample(Check):
    """Objects to a row that would otherwise be left out unseen."""

    def objection(self, case: Case) -> Objection | None:
        fix = "give it one message of text as its `input`, and an `output` or `tool_calls`; or drop the row"
        return None if example_in(case) else Objection("the row cannot be an example", fix)
