"""Multiple choice in a file: a row's choices, and which of them its answer means."""

import hashlib
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from string import ascii_uppercase
from typing import Any

from pact.errors import PactError, Place, refusal
from pact.evals.cases import CHOICES, LABELLED_BY, PROMOTED_FROM, RIGHT_ANSWERS
from pact.evals.check import quoted
from pact.evals.choices import with_text
from pact.ir.suite import AnswerForm, Columns, Row
from pact.loader.cell_paths import Picker
from pact.loader.cells import CellFault, cell_text, unprinted
from pact.loader.headers import folded

_MOST_UNDECIDED = 10_000
_USUAL_LISTS = (CHOICES, "options", "endings")
_USUAL_COLUMNS = ("A", "B", "C", "D")
_INDEX = re.compile(r"(\d{1,9})(?:\.0*)?(?:[eE]\+?0+)?")
_LABEL = re.compile(r"[(（]?(.+?)[.)）]?", re.DOTALL)
_LETTERED = re.compile(r"\s*[(（]?([A-Za-z])\s?[.:)）．、]\s*(.*)", re.DOTALL)
_INDEXES: dict[AnswerForm, int] = {"index_from_0": 0, "index_from_1": 1}
_FIX = "list the texts, or `{label, text}` for each; or set `columns: {choices: null}`, if it means something else"

_Readings = dict[AnswerForm, list[str]]
"""The letters that a row's answers mean, by each form that they could be in."""


@dataclass(frozen=True)
class Choices:
    """A row's choices, in their order. A blank one keeps its place and is not shown."""

    texts: Sequence[str]
    labels: Sequence[str] = ()
    """What the file calls them."""
    best: Sequence[int] = ()
    """The places of the right ones, where the choices come with scores."""

    @property
    def letters(self) -> list[str]:
        """What the model sees them as: the file's own letters, or else A to Z and then AA."""
        own = [label.upper() for label in self.labels]
        if len(set(own).intersection(ascii_uppercase)) == len(self.texts):
            return own
        return [_letter(at) for at in range(len(self.texts))]

    def by_letter(self) -> dict[str, str]:
        return {letter: text for letter, text in zip(self.letters, self.texts, strict=True) if text}

    def __str__(self) -> str:
        return "\n".join(f"{letter}. {text}" for letter, text in self.by_letter().items())

    def meanings(self, answer: str) -> dict[AnswerForm, str]:
        """The letter that an answer means in each form that it could be in."""
        letters, shown, answer = self.letters, self.by_letter(), answer.strip()
        found: dict[AnswerForm, str] = {}
        label, lettered = _LABEL.fullmatch(answer), _LETTERED.fullmatch(answer)
        own = dict(zip(map(folded, self.labels), letters, strict=False))
        if label and (letter := own.get(folded(label[1]), label[1].upper())) in shown:
            found["label"] = letter
        elif index := _INDEX.fullmatch(answer):
            places = {form: int(index[1]) - first for form, first in _INDEXES.items()}
            found |= {form: letters[at] for form, at in places.items() if 0 <= at < len(letters) and self.texts[at]}
        if same := with_text(shown, answer):
            found["text"] = same[0]
        elif lettered and shown.get(lettered[1].upper()) == lettered[2]:
            found["text"] = lettered[1].upper()
        return found


def _letter(at: int) -> str:
    return (_letter(at // 26 - 1) if at >= 26 else "") + ascii_uppercase[at % 26]


def choices_of_columns(cells: dict[str, Any]) -> Choices | None:
    """The choices of a row that has a column for each."""
    return _choices(cells.values(), cells)


def choices_in(cell: Any, is_named: bool) -> Choices | None:
    """The choices that one cell lists. Plain text is a fault only where the suite names the column."""
    match written := unprinted(cell, CHOICES):
        case {"text": list(texts), "label": list(labels)} if len(texts) == len(labels):
            return _choices(texts, labels)
        case {"choices": list(texts), "labels": list(scores)} if len(texts) == len(scores):
            return _scored(texts, scores)
        case dict():
            is_lettered = [key.upper() for key in written] == list(ascii_uppercase[: len(written)])
            is_scored = not is_lettered and all(isinstance(value, int | float) for value in written.values())
            return _scored(list(written), list(written.values())) if is_scored else _choices(written.values(), written)
        case list() if all(isinstance(entry, dict) and "text" in entry for entry in written):
            labels = [entry["label"] for entry in written if "label" in entry]
            return _choices((entry["text"] for entry in written), labels if len(labels) == len(written) else ())
        case list():
            return _choices(written)
    if is_named and cell_text(written).strip():
        raise CellFault(f"`{CHOICES}` is no list: {quoted(cell_text(written), 60)}", "wrong-type", _FIX)
    return None


def _choices(values: Iterable[Any], labels: Iterable[Any] = (), best: Sequence[int] = ()) -> Choices | None:
    values = list(values)
    if any(isinstance(value, dict | list) for value in values):
        raise CellFault(f"cannot read `{CHOICES}`: {cell_text(values)[:80]}", "wrong-type", _FIX)
    texts, names = [cell_text(value).strip() for value in values], [cell_text(label).strip() for label in labels]
    if len(set(names)) < len(names):
        raise CellFault("two choices have the same label", "duplicate-key", "rename one of them")
    lettered = [match for match in map(_LETTERED.fullmatch, texts) if match]
    is_lettered = [match[1].upper() for match in lettered] == [_letter(at) for at in range(len(texts))]
    if is_lettered and any(match[2] for match in lettered):
        texts = [match[2] for match in lettered]
    return Choices(texts, names, best) if any(texts) else None


def _scored(values: list[Any], scores: list[Any]) -> Choices | None:
    """Choices with scores. Files list the right one first, so they get an order that rests on their texts alone."""
    if not all(isinstance(score, int | float) for score in scores):
        raise CellFault(f"the scores of `{CHOICES}` are not all numbers", "wrong-type", _FIX)
    whole = "\0".join(sorted(map(cell_text, values)))
    ranks = [hashlib.sha256(f"{whole}{cell_text(value)}".encode(errors="replace")).digest() for value in values]
    order = sorted(range(len(values)), key=ranks.__getitem__)
    best = [at for at, was in enumerate(order) if min(scores) < scores[was] == max(scores)]
    return _choices((values[was] for was in order), best=best)


def refusing_places(expected: Picker, names: Sequence[str]) -> Picker:
    """Picks `expected` where the suite reads no choices. Refuses one that looks like a place among the row's own."""
    listing = next((name for name in names if folded(name) in _USUAL_LISTS), None)
    if not listing and not set(names).issuperset(_USUAL_COLUMNS):
        return expected
    named = listing or f"[{', '.join(_USUAL_COLUMNS)}]"

    def pick(row: dict[str, Any]) -> Any:
        if not (index := _INDEX.fullmatch(answer := cell_text(value := expected(row)).strip())):
            return value
        listed = unprinted(row[listing], listing) if listing else [row[name] for name in _USUAL_COLUMNS]
        if isinstance(listed, list) and 0 < len(listed) >= int(index[1]) and answer not in map(cell_text, listed):
            cause = f"the answer {answer} looks like a place in `{named}`, and would be compared as text"
            fix = f"set `columns: {{choices: {named}}}` for multiple choice, or else `columns: {{choices: null}}`"
            raise CellFault(cause, "ambiguous-choice", fix)
        return value

    return pick


def with_letters(rows: Iterable[Row], columns: Columns, further: Collection[str]) -> Iterator[Row]:
    """The rows' parts, with the answers to multiple choice as letters. Raises `PactError`.

    Without `answer_as`, a file's own answers tell their form: a 0 rules out counting from 1. Rows wait until that is
    settled. `further` are the columns that checks and agents read as they are.
    """
    for row in (rows := iter(rows)):
        if CHOICES in row[1] and CHOICES not in further:
            yield from _resolved(chain([row], rows), columns.answer_as, CHOICES in columns.model_fields_set)
        else:
            yield row


def _resolved(rows: Iterable[Row], form: AnswerForm | None, is_named: bool) -> Iterator[Row]:
    for _, of_file in groupby(rows, lambda row: row[0].file):
        forms: set[AnswerForm] | None = {form} if form else None
        waiting: deque[tuple[Place, dict[str, Any], _Readings]] = deque()
        for place, parts in of_file:
            if not parts.get(CHOICES):
                if is_named and not parts.get(PROMOTED_FROM):
                    raise refusal(place, "the row has no choices", "empty-value", "fill them in, or drop the row")
                if not waiting:
                    yield place, parts
                    continue
            try:
                readings, forms = _narrowed(parts, forms, is_fixed=bool(form))
            except CellFault as fault:
                raise fault.at(place) from None
            waiting.append((place, parts, readings))
            while waiting and (letters := _agreed(waiting[0][2], forms)) is not None:
                first, its_parts, _ = waiting.popleft()
                yield first, its_parts | ({"expected": letters[0], RIGHT_ANSWERS: letters[1:]} if letters else {})
            if len(waiting) > _MOST_UNDECIDED:
                break
        if waiting:
            raise _undecided(*waiting[0], forms or set())


def _narrowed(
    parts: dict[str, Any], forms: set[AnswerForm] | None, is_fixed: bool
) -> tuple[_Readings, set[AnswerForm] | None]:
    """A row's readings, and the forms that its file may still be in."""
    if not (choices := parts.get(CHOICES)):
        return {}, forms
    if not (answers := _answers(parts)):
        return {"label": [choices.letters[at] for at in choices.best]}, forms
    meanings = [choices.meanings(answer) for answer in answers]
    readings = {form: [one[form] for one in meanings] for form in meanings[0] if all(form in one for one in meanings)}
    # Our own commands write letters, whatever the rest of the file does.
    if "label" in readings and (parts.get(PROMOTED_FROM) or parts.get(LABELLED_BY)):
        return {"label": readings["label"]}, forms
    if fitting := readings.keys() & (forms or readings.keys()):
        return readings, fitting
    # People mix letters and texts. A number is taken for a place only in a file that has nothing else.
    worded = {form: letters for form, letters in readings.items() if form not in _INDEXES}
    if worded and forms and not is_fixed and not forms <= _INDEXES.keys():
        return worded, forms - _INDEXES.keys()
    named = " or ".join(f"`{each}`" for each in sorted(forms or ()))
    way = f" as {named}, the form of this file's answers" if readings else ""
    cause = f"the answer {quoted(', '.join(answers), 60)} names none of the {len(choices.by_letter())} choices{way}"
    raise CellFault(
        cause, "unknown-choice", "mend it, or say how answers are written with `columns: {answer_as: FORM}`"
    )


def _answers(parts: dict[str, Any]) -> list[str]:
    """A row's right answers, as written. A text that looks like a list may be a choice's own."""
    expected, others = parts.get("expected"), unprinted(parts.get(RIGHT_ANSWERS), RIGHT_ANSWERS)
    if isinstance(expected, list) and len(expected) > 1:
        fix = f"if any of them is right, name the column with `columns: {{{RIGHT_ANSWERS}: NAME}}`"
        raise CellFault("`expected` names several choices, and a model picks one", "wrong-type", fix)
    listed = (entry for value in (expected, others) for entry in (value if isinstance(value, list) else [value]))
    return [text for text in map(cell_text, listed) if text.strip()]


def _agreed(readings: _Readings, forms: set[AnswerForm] | None) -> list[str] | None:
    """The letters that a row means in every form that is left. None where the forms differ."""
    left = [letters for form, letters in readings.items() if form in (forms or ())] or [*readings.values()] or [[]]
    return left[0] if all(letters == left[0] for letters in left) else None


def _undecided(place: Place, parts: dict[str, Any], readings: _Readings, forms: set[AnswerForm]) -> PactError:
    meant = " or ".join(f"{letters[0]} (`{form}`)" for form, letters in readings.items() if form in forms)
    cause = f"the answer {quoted(_answers(parts)[0], 60)} could mean the choice {meant}, and no other row settles it"
    return refusal(place, cause, "ambiguous-choice", "say which in the suite, with `columns: {answer_as: FORM}`")
