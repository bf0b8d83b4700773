"""Which of a suite's cases are in the files that a cell's models were trained on."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from pact.errors import Place, refusal
from pact.evals.cases import CaseSet, case_from
from pact.evals.steps_check import CALLS
from pact.evals.training_overlap import CaseFinder
from pact.ir.functions import as_list
from pact.loader import LoadedWorkspace
from pact.loader.files import format_of
from pact.loader.tables import READERS, Table

_TOKEN_COLUMNS = {"input_ids", "attention_mask", "token_type_ids", "labels", "completion_mask", "assistant_masks"}
_found: dict[tuple[object, ...], frozenset[int]] = {}
"""By the cases' digest and the file's state, since each of a model's cells asks."""


def trained_cases(loaded: LoadedWorkspace, models: Iterable[str], suite: str, cases: CaseSet) -> str | None:
    """In hex, a byte for each case: 1 where a model was trained on it. None if none was, or `suite` is a search's."""
    found = set[int]()
    for name in models if suite in loaded.cases else ():
        if file := training_file(loaded, name):
            place = loaded.tree.place_of(("models", "catalog", name, "trained_on"))
            find = partial(_found_in, file, loaded.catalog[name].trained_on or "", place=place)
            found |= find(cases) | _by_their_steps(loaded, cases, find)
    return bytes(position in found for position in range(len(cases))).hex() if found else None


def _by_their_steps(loaded: LoadedWorkspace, cases: CaseSet, find: Callable[[CaseSet], frozenset[int]]) -> set[int]:
    """The requests to a program for which a step's case is found. A later step may not see the request's input."""
    calls = enumerate(as_list(case.fields.get(CALLS)) for case in cases.scored_cases())
    keys = [(position, call.get("key")) for position, own in calls for call in own if isinstance(call, dict)]
    ids = {case_from(each[position]).id for each in loaded.cases.values() if keys for position in find(each)}
    return {position for position, key in keys if key in ids}


def training_file(loaded: LoadedWorkspace, name: str) -> Path | None:
    model = loaded.catalog.get(name)
    return loaded.root / Path(model.trained_on).expanduser() if model and model.trained_on else None


def _found_in(file: Path, name: str, cases: CaseSet, place: Place) -> frozenset[int]:
    if not file.is_file() or format_of(file) not in READERS:
        cause = f"`{name}` is not a file of rows on this machine, so nothing shows that the test was held out"
        raise refusal(place, cause, "no-training-file", f"name the file that the trainer read: {', '.join(READERS)}")
    stat = file.stat()
    if (key := (cases.digest, file, stat.st_size, stat.st_ctime_ns)) not in _found:
        finder = CaseFinder(cases.scored_cases())
        found, has_text = set[int](), False
        for _, row in Table(file, name):
            found |= finder.found_in(row)
            has_text = has_text or not row.keys() <= _TOKEN_COLUMNS
        if not has_text:
            fix = "name the file that the trainer read, as it was before tokenising"
            raise refusal(place, f"`{name}` has no row of text", "no-training-file", fix)
        _found[key] = frozenset(found)
    return _found[key]
