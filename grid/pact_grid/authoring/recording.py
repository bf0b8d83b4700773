"""`pact record`: saves a run's live tool results in the workspace, where evals take them in place of the system."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import orjson

from pact.edits import editing, require_file_name
from pact.errors import refusal, suggestion
from pact.harness.events import ToolUse
from pact.ir.tool import Function
from pact.loader import LoadedWorkspace
from pact.loader.yaml_text import as_yaml
from pact_grid.authoring.case_files import reread
from pact_grid.authoring.redaction import Redactor
from pact_grid.authoring.tool_calls import as_canned, outside_uses
from pact_grid.plan.matrix import Selection
from pact_grid.report.trials import PastRun
from pact_grid.store.store import Store
from pact_grid.workspaces import require_folder


@dataclass(frozen=True)
class SavedRecording:
    """The file that holds one tool's recorded results."""

    tool: str
    file: str
    results: int
    varied: int
    """Calls that got more than one result. One that did not fail is kept."""
    written: bool
    """False where the file said the same already."""


@dataclass(frozen=True)
class Recordings:
    """The result of `pact record`."""

    run: str
    tools: list[SavedRecording]
    redacted: dict[str, int]


def record(
    loaded: LoadedWorkspace,
    store: Store,
    run: str | None = None,
    selection: Selection = Selection(),
    tools: Collection[str] = (),
    replace: bool = False,
) -> Recordings:
    """Saves a run's live tool results, in one file for each entry of `tools` that it could call live."""
    require_folder(loaded)
    past = PastRun(store, run, selection)
    offered = _live_functions(past)
    if (unknown := next((name for name in tools if name not in offered), None)) is not None:
        cause = f"the run had no live tool `{unknown}`"
        raise refusal("--tool", cause, "unknown-tool", suggestion(unknown, offered))
    redactor = Redactor(loaded.workspace.policies.redact)
    calls, varied = _calls(past, tools or offered, redactor)
    if not calls:
        fix = "set `read_only: true` on the tool, or run with `--allow-tool NAME`, which also passes over a recording"
        raise refusal(f"run {past.run}", "it called no tool live", "nothing-to-record", fix)
    # A model copies values from its case into its calls. Those stand in the workspace anyway, and must still match.
    strategies = (strategy.model_dump(mode="json") for strategy in past.plan.strategies.values())
    for text in dict.fromkeys(_texts([list(strategies), map(orjson.loads, past.case_lines())])):
        redactor.spare(text)
    results = redactor.thoroughly(lambda: {key: _redacted(redactor, calls[key]) for key in sorted(calls)})
    saved = []
    with editing() as edit:
        for entry in sorted(set(tools or offered)):
            require_file_name(entry, "tools")
            uses = [(key[1], canned) for key, canned in results.items() if key[0] == entry]
            functions = {
                name: function.data() | {"results": [canned for called, canned in uses if called == name]}
                for name, function in offered[entry].items()
            }
            file, text = f"recordings/{entry}.yaml", as_yaml({"run": past.run, "functions": functions})
            path = loaded.root / file
            written = not (path.is_file() and path.read_bytes() == text.encode())
            if entry not in loaded.workspace.recordings:
                edit.create(path, text)
            elif written:
                _require_replaceable(loaded, entry, file, replace)
                edit.replace(path, text)
            saved.append(SavedRecording(entry, file, len(uses), sum(key[0] == entry for key in varied), written))
        reread(loaded, store)
    return Recordings(past.run, saved, dict(redactor.replaced))


def _live_functions(past: PastRun) -> dict[str, dict[str, Function]]:
    offered: dict[str, dict[str, Function]] = defaultdict(dict)
    live = set()
    for cell in past.cells.values():
        cast = dict(past.plan.strategies[cell.strategy].walk())
        for key, bound in past.plan.toolsets.get(cell.toolset or "", {}).items():
            path, _, name = key.rpartition("/")
            # A `ref` is shown to no model, so the plan does not describe it.
            offered[bound.entry][name] = cast[path].functions.get(name) or offered[bound.entry].get(name, Function())
            live |= {bound.entry} if bound.live else set()
    return {entry: offered[entry] for entry in live}


_Call = tuple[str, str, str]
"""A tool's entry, the function, and its arguments."""


def _calls(past: PastRun, entries: Collection[str], redactor: Redactor) -> tuple[dict[_Call, ToolUse], set[_Call]]:
    calls: dict[_Call, tuple[tuple[bool, tuple[int, int]], ToolUse]] = {}
    varied, copied = set(), dict[str, None]()
    for trial in past.trials():
        for use, live in outside_uses(trial):
            if live and (entry := live.entry) in entries:
                key, rank = (entry, use.name, json.dumps(use.arguments, sort_keys=True)), (use.failed, trial.order)
                copied |= dict.fromkeys(text for text in _texts(use.arguments) if text in trial.case.input)
                best, kept = calls.setdefault(key, (rank, use))
                varied |= {key} if kept.result != use.result else set()
                calls[key] = (rank, use) if rank < best else (best, kept)
    for text in copied:
        redactor.spare(text, whole=True)
    return {key: use for key, (_, use) in calls.items()}, varied


def _redacted(redactor: Redactor, use: ToolUse) -> dict[str, Any]:
    return as_canned(use._replace(arguments=redactor(use.arguments), result=redactor(use.result)))


def _require_replaceable(loaded: LoadedWorkspace, entry: str, file: str, replace: bool) -> None:
    place = loaded.tree.place_of(("recordings", entry))
    if place.file != file or not replace:
        fix = "pass `--replace`" if place.file == file else "remove it"
        raise refusal(place, f"`{entry}` has another recording already", "exists", fix)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list | map):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
    else:
        yield str(value)
