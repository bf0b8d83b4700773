"""Adds cases and suites to a workspace. New cases get files of their own, so no table of the user's is rewritten."""

import base64
import json
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml

from pact.edits import FileTransaction
from pact.errors import refusal
from pact.evals.cases import (
    CASE_TOOLS,
    GIVEN_OUTPUT,
    LABELLED_BY,
    PROMOTED_FROM,
    RIGHT_ANSWERS,
    TOOLS,
    TURNS,
    VARIABLES,
)
from pact.ir.suite import Columns
from pact.loader import LoadedWorkspace
from pact.loader.columns import columns_in
from pact.loader.expansion import key_of
from pact.loader.files import open_text
from pact.loader.headers import folded
from pact.loader.yaml_text import as_yaml
from pact_grid.authoring.case_files import give_cases_a_file, parts_of, require_own_file

_CHARACTERS_PER_FILE = 4 * 2**20
DATA_URL = re.compile(r"data:[\w/.+-]+;base64,([\w+/=]*)")


def add_suite(
    loaded: LoadedWorkspace,
    suite: str,
    checks: Sequence[Mapping[str, Any]],
    cases: Sequence[Mapping[str, Any]],
    edit: FileTransaction,
) -> list[Path]:
    folder = loaded.root / "evals" / suite
    written = [check["metric"] if len(check) == 1 else check for check in checks]
    edit.create(folder / "suite.yaml", as_yaml({"min_score": 1} | ({"checks": written} if written else {})))
    return _add_files(folder / "cases", [_row(loaded, case, Columns(), Columns().parts()) for case in cases], edit)


def add_rows(
    loaded: LoadedWorkspace, suite: str, cases: Sequence[Mapping[str, Any]], edit: FileTransaction
) -> list[Path]:
    """Adds cases to a suite, in `test` if it has splits. A lone `cases.csv` becomes `cases/01-cases.csv`."""
    require_own_file(loaded, suite, "name a new suite with `--to`")
    columns, parts = loaded.workspace.evals[suite].columns, parts_of(loaded, suite)
    split = {"split": "test"} if loaded.cases[suite].has_splits else {}
    rows = [_row(loaded, {**case, **split}, columns, parts) for case in cases]
    path = give_cases_a_file(loaded, suite, edit)
    folder = path.with_name(key_of(path))
    if path.is_file():
        edit.move(path, folder / f"01-{path.name}")
    return _add_files(folder, rows, edit)


def add_to_contract(loaded: LoadedWorkspace, agent: str, suite: str, edit: FileTransaction) -> bool:
    """Adds one name to the text of `contract.evals`, so that comments stay. False where that cannot be found."""
    place = (node := loaded.tree.at(("agents", agent, "contract", "evals"))).place
    path, names = loaded.root / place.file, loaded.workspace.agents[agent].contract.evals
    if not names or not path.is_file():
        return False
    with open_text(path, place.file) as file:
        text = file.read()
    line = (node.value[-1] if isinstance(node.value, list) else node).place.line
    tokens = list(yaml.scan(text.replace("\t", " ")))
    found = [
        (before, token)
        for before, token in pairwise(tokens)
        if isinstance(token, yaml.ScalarToken) and token.value == names[-1] and token.start_mark.line + 1 == line
    ]
    if len(found) != 1:
        return False
    ((before, last),) = found
    start, end = last.start_mark.index, last.end_mark.index
    name = suite if re.fullmatch(r"[a-z]\w*(-\w+)+", suite) and path.suffix != ".json" else json.dumps(suite)
    if isinstance(before, yaml.BlockEntryToken):
        end = (text + "\n").index("\n", end)
        both = f"{text[start:end]}\n{' ' * before.start_mark.column}- {name}"
    else:
        both = f"{text[start:end]}, {name}" if isinstance(node.value, list) else f"[{text[start:end]}, {name}]"
    edit.replace(path, text[:start] + both + text[end:])
    return True


def _add_files(folder: Path, rows: Sequence[Mapping[str, Any]], edit: FileTransaction) -> list[Path]:
    """Writes rows to new numbered files, each well under the limit on a YAML file."""
    numbers = (int(match[0]) for path in folder.glob("*") if (match := re.match(r"\d+", path.name)))
    last, texts = max(numbers, default=0), [""]
    for row in rows:
        if len(texts[-1]) > _CHARACTERS_PER_FILE:
            texts.append("")
        texts[-1] += as_yaml([row])
    paths = [folder / f"{last + number:02}-promoted.yaml" for number in range(1, len(texts) + 1)]
    for path, text in zip(paths, texts, strict=True):
        edit.create(path, text)
    return paths


def _row(
    loaded: LoadedWorkspace, case: Mapping[str, Any], columns: Columns, parts: Mapping[str, str]
) -> dict[str, Any]:
    """The case under the suite's own names for columns."""
    values = {part: value for part, value in case.items() if value or value == [] or part == "expected"}
    values = values.pop(VARIABLES, {}) | values
    if CASE_TOOLS in values:
        values[TOOLS] = values.pop(CASE_TOOLS)
    if RIGHT_ANSWERS in columns.model_fields_set and parts.get("expected") in (None, parts.get(RIGHT_ANSWERS)):
        values[RIGHT_ANSWERS] = [values.pop("expected", ""), *values.get(RIGHT_ANSWERS, ())]
    if "input" in values and columns_in(parts["input"]) != [parts["input"]]:
        # No values can be worked back from a template's text. One turn says the same.
        values = {TURNS: [{"role": "user", "content": values.pop("input")}]} | values
    if TURNS in values:
        values[TURNS] = [{turn["role"]: turn["content"]} if len(turn) == 2 else turn for turn in values[TURNS]]
    names = columns.parts(values.keys() - parts.keys() - Columns.model_fields.keys()) | dict(parts)
    read = {folded(name) for part in parts.keys() - {GIVEN_OUTPUT} for name in columns_in(parts[part])}
    row = {}
    for part, value in values.items():
        name = names.get(part)
        if name and columns_in(name) == [name] and (part in parts or folded(name) not in read):
            row[name] = _with_files(loaded, value)
        elif value and part in ("expected", "split", TURNS, LABELLED_BY, PROMOTED_FROM):
            cause = f"the suite reads `{part}` from no single column, so it cannot be written"
            raise refusal("--to", cause, "unwritable", "name another suite, or a new one")
    needed = (parts[part] for part in parts if part in columns.model_fields_set or part == "input")
    blank = {name: "" for wanted in needed for name in columns_in(wanted) if name != "input" or TURNS not in row}
    return row | {name: "" for name in blank if name not in row}


def _with_files(loaded: LoadedWorkspace, value: Any) -> Any:
    """The value with each file's content, which a run's case holds, replaced by the file's name."""
    if isinstance(value, dict):
        return {key: _with_files(loaded, each) for key, each in value.items()}
    if isinstance(value, list):
        return [_with_files(loaded, each) for each in value]
    if isinstance(value, str) and (match := DATA_URL.fullmatch(value)):
        encoded = ((name, base64.b64encode((loaded.root / name).read_bytes()).decode()) for name in loaded.files)
        return next((name for name, content in encoded if content == match[1]), value)
    return value
