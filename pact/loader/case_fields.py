"""A case's further parts: its turns, its tools' results, media, approvals, and the columns that checks read."""

import os
import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import orjson
from pydantic import TypeAdapter, ValidationError

from pact.errors import Place, refusal
from pact.evals.cases import (
    APPROVALS,
    CASE_TOOLS,
    FIRST_STATE,
    LABELLED_BY,
    MEDIA,
    PROMOTED_FROM,
    RIGHT_ANSWERS,
    TOOL_RESULTS,
    TOOLS,
    TURNS,
    USER_SCRIPT,
    VARIABLES,
)
from pact.evals.check import Check, ColumnKind
from pact.ir.functions import as_list, as_text
from pact.ir.media import data_url
from pact.ir.tool import CannedResults
from pact.loader.case_tools import tools_in
from pact.loader.cells import CellFault, cell_text, looks_printed, structure_in, unprinted
from pact.loader.chat_rows import in_openai_form
from pact.loader.files import MAX_DOCUMENT_BYTES, read_text, require_size
from pact.loader.task_columns import NO_TASKS, STATE, TaskColumns
from pact.loader.turns import read_turns
from pact.loader.yaml_nodes import read_json, read_yaml

REVIEWED = "reviewed"
_OURS: dict[str, ColumnKind] = {TURNS: "json", TOOL_RESULTS: "json", LABELLED_BY: "text", REVIEWED: "text"}
_OURS |= {PROMOTED_FROM: "text", MEDIA: "list", APPROVALS: "list", RIGHT_ANSWERS: "list"}
_JSON = ('["', "[{", "[]", "[\n", '{"')
_YES = ("yes", "y", "x", "true", "1", "ok", "✓", "✔")
_NO = ("no", "n", "false", "0", "")


class FieldReader:
    """Converts the cells of a row into a case's `fields`."""

    def __init__(
        self,
        checks: Sequence[Check],
        root: Path,
        more: Iterable[str] = (),
        variables: Sequence[str] = (),
        tasks: TaskColumns = NO_TASKS,
    ) -> None:
        self.kinds: dict[str, ColumnKind] = dict.fromkeys(more, "text")
        read = [column for check in checks for column in check.columns().items()]
        # A check that needs a list gets one, whatever other check also reads the column.
        self.kinds |= dict(sorted(read, key=lambda column: column[1] != "text")) | _OURS
        self._plain = sorted(self.kinds)
        self._tasks = tasks
        self._documents: dict[str, Any] = {}
        self.kinds = tasks.kinds() | self.kinds
        self.kinds.setdefault(TOOLS, "json")
        self.variables = variables
        for name in variables:
            self.kinds.setdefault(name, "text")
        self.files: list[str] = []
        """Those that cells name, relative to the workspace's folder."""
        self.checks = checks
        self._root = root

    def read(self, cells: dict[str, Any], place: Place) -> dict[str, Any]:
        """The fields of a row, whose values `cells` has by part. An empty cell gives no field."""
        try:
            return self._fields(cells, place)
        except CellFault as fault:
            raise fault.at(place) from None

    def _fields(self, cells: dict[str, Any], place: Place) -> dict[str, Any]:
        fields = {
            name: self._value(name, value, place)
            for name in self._plain
            if (value := cells.get(name)) is not None and (not isinstance(value, str) or value.strip())
        }
        reviewed = fields.pop(REVIEWED, "").strip().casefold()
        if LABELLED_BY in fields and reviewed not in (*_YES, *_NO):
            raise refusal(place, f"`{REVIEWED}` is `{reviewed}`", "invalid-value", "write `yes`, or leave it empty")
        if reviewed in _YES:
            fields.pop(LABELLED_BY, None)
        if values := {name: text for name in self.variables if (text := as_text(cells.get(name))).strip()}:
            fields[VARIABLES] = values
        if TOOLS in cells and (tools := self._tools(cells[TOOLS])):
            fields[CASE_TOOLS] = tools
        if script := self._tasks.script_in(cells):
            fields[USER_SCRIPT] = script
        if self._tasks.state and (state := cells.get(STATE)) is not None and as_text(state).strip():
            fields[FIRST_STATE] = self._data(STATE, state, place)
        if MEDIA in fields:
            names = (name.strip() for entry in fields[MEDIA] for name in re.split(r"[;\r\n]", as_text(entry)))
            fields[MEDIA] = [self._data_url(name, place) for name in names if name]
        if APPROVALS in fields:
            fields[APPROVALS] = _approvals(fields[APPROVALS], place)
        if TURNS in fields:
            fields[TURNS] = read_turns(in_openai_form(fields[TURNS]), place)
        if TOOL_RESULTS in fields:
            fields[TOOL_RESULTS] = _tool_results(fields[TOOL_RESULTS], place)
        return fields

    def _tools(self, cell: Any) -> list[dict[str, Any]]:
        """The case's own tools. A column that the instructions show has none, nor other data that a check reads."""
        try:
            return [] if TOOLS in self.variables else tools_in(cell)
        except CellFault:
            if TOOLS not in self._plain:
                raise
            return []

    def _value(self, name: str, value: Any, place: Place) -> Any:
        kind = self.kinds[name]
        if kind == "text":
            return as_text(value)
        if kind == "file":
            return self._data_url(as_text(value).strip(), place)
        if kind == "data":
            return self._data(name, value, place)
        if name == RIGHT_ANSWERS:
            return [text for text in map(cell_text, as_list(unprinted(value, name))) if text.strip()]
        if isinstance(value, str) and (kind == "json" or value.lstrip().startswith(_JSON) or looks_printed(value)):
            try:
                value = orjson.loads(value)
            except orjson.JSONDecodeError:
                value = structure_in(value, name)
        value = [value] if kind != "json" and not isinstance(value, list) else value
        return [self._with_file(entry, place) for entry in value] if kind == "files" else value

    def _with_file(self, entry: Any, place: Place) -> Any:
        if isinstance(entry, dict) and "file" in entry:
            return entry | {"file": self._data_url(as_text(entry["file"]).strip(), place)}
        return entry

    def _data(self, column: str, value: Any, place: Place) -> Any:
        """A value as it is written, as the JSON that a text spells, or as the file that a text names."""
        if not isinstance(value, str):
            return value
        if (name := value.strip()).startswith(("{", "[")):
            try:
                return orjson.loads(name)
            except orjson.JSONDecodeError:
                return structure_in(name, column)
        if name not in self._documents:
            path = self._file(name, place)
            read = read_json if path.suffix.lower() == ".json" else read_yaml
            self._documents[name] = read(read_text(path, name), name).plain(long_integers=True)
        if not isinstance(self._documents[name], dict | list):
            raise refusal(place, f"the file `{name}` holds no map or list", "wrong-type", "write it as JSON or YAML")
        return self._documents[name]

    def _data_url(self, name: str, place: Place) -> str:
        path = self._file(name, place)
        try:
            return data_url(path)
        except OSError as error:
            raise refusal(place, f"cannot read `{name}`: {error.strerror}", "unreadable", "check its owner") from None

    def _file(self, name: str, place: Place) -> Path:
        """The workspace's file that a cell names. It joins `files`."""
        # A cell may hold anything, such as an image in base64, and `os.path.isfile` never raises.
        is_there = os.path.isfile(self._root / name)  # noqa: PTH113
        if not is_there or not (path := (self._root / name).resolve()).is_relative_to(self._root):
            fix = "give its path from the workspace's folder, which it must lie in"
            raise refusal(place, f"there is no file `{name[:200]}` in the workspace", "unreadable", fix)
        if not path.stat().st_size:
            raise refusal(place, f"the file `{name}` is empty", "unreadable", "save it again")
        require_size(path.stat().st_size, name, MAX_DOCUMENT_BYTES)
        # Where it is named through a link, a copy of the workspace needs that name too.
        for each in dict.fromkeys((path, Path(os.path.normpath(self._root / name)))):
            if each.is_relative_to(self._root) and each.is_file():
                self.files.append(each.relative_to(self._root).as_posix())
        return path


def _approvals(written: list[Any], place: Place) -> Any:
    def decisions(value: Any) -> bool | list[bool]:
        entries = value if isinstance(value, list) else [value]
        words = [word.casefold() for entry in entries for word in re.split(r"[,;\s]+", as_text(entry)) if word]
        if not words or any(word not in (*_YES, *_NO, "approve", "deny") for word in words):
            fix = 'write `yes` or `no`, several in order, or JSON by name, like `{"refund": "yes"}`'
            raise refusal(place, f"cannot read `{APPROVALS}`: {as_text(value)[:80]}", "invalid-value", fix)
        given = [word in (*_YES, "approve") for word in words]
        return given if len(given) > 1 else given[0]

    if len(written) == 1 and isinstance(written[0], dict):
        return {str(name): decisions(value) for name, value in sorted(written[0].items())}
    return decisions(written)


def _tool_results(written: Any, place: Place) -> dict[str, list[dict[str, Any]]]:
    try:
        results = _results_type().validate_python(written)
    except ValidationError as error:
        fix = "map each tool's name to its result, or to a list of `{arguments, result}`"
        raise refusal(place, f"`{TOOL_RESULTS}`: {error.errors()[0]['msg']}", "invalid-value", fix) from None
    return {name: [canned.data() for canned in listed] for name, listed in sorted(results.items())}


@cache
def _results_type() -> TypeAdapter[dict[str, CannedResults]]:
    return TypeAdapter(dict[str, CannedResults])
