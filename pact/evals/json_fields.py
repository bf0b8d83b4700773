"""`json_fields`: a mark for each field of `expected`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from pact.evals.cases import Case
from pact.evals.check import Check, Mark, Objection
from pact.evals.json_checks import NOT_JSON, exact_json_in, shown_value
from pact.evals.matching import ANY_OF, OPTIONAL, paired, same
from pact.harness.events import Answer
from pact.ir.document import Names
from pact.ir.json_schema import json_in, unfenced

Keys = tuple[str, ...]

WHOLE = "$"
MOST_FIELDS = 200
"""An object with more keys than this is a map of data, and counts as one field."""
_REASONS_GIVEN = 10
_KEY = re.compile(r"\.((?:\\.|[^.])*)", re.DOTALL)
_MISSHAPEN = object()
"""What lies below a value that is no object, where one was expected."""


def keys_of(path: str) -> Keys:
    """The keys of a path like `address.city`. A backslash keeps a dot within a key."""
    if path == WHOLE:
        return ()
    return tuple(re.sub(r"\\(.)", r"\1", key) for key in _KEY.findall("." + path.removeprefix("$.")))


def path_of(keys: Keys) -> str:
    return ".".join(re.sub(r"[.\\]|^\$\Z", r"\\\g<0>", key) for key in keys) if keys else WHOLE


class JsonFields(Check):
    """The answer is JSON, and has each field of `expected`. Its score is the share of the fields that are right.

    A field that is absent, from the answer or from a case's `expected`, is null.
    """

    version = 2

    fields: Names = ()
    """The paths to mark, like `to.city` or `items.0.sku`, with a backslash before a dot within a key. By default, every
    field that any case of the suite expects. A list is one field, and so is an object with over 200 different keys."""
    unordered: Names = ()
    """The paths of lists whose order does not count. For a list within a list's entries, write it like `items.tags`."""
    exact: bool = False
    """For an answer that code reads. Text then counts to the letter, and every field is wrong if a key of `expected` is
    absent, if the answer has a value under a key that `expected` lacks, or if only one of the two is in a Markdown
    fence."""

    def marked_fields(self) -> Sequence[str]:
        return self.fields

    def objection(self, case: Case) -> Objection | None:
        if word := next((word for word in (ANY_OF, OPTIONAL) if f'"{word}"' in case.expected), None):
            fix = "write one value there; the check's `fields` can leave that field unmarked"
            return Objection(f"`{word}` is read in a tool's arguments, and not by `json_fields`", fix)
        with suppress(ValueError):
            if isinstance(json_in(case.expected), dict | list):
                return None
        return Objection("`json_fields` needs a JSON object or list in `expected`", 'write it like `{"total": 12}`')

    def mark(self, case: Case, answer: Answer) -> Mark:
        try:
            got = exact_json_in(answer.text)
        except ValueError:
            return Mark(0, NOT_JSON, moot=True, fields=(False,) * len(self.fields))
        wanted = exact_json_in(case.expected)
        if not (isinstance(got, dict | list) and isinstance(got, dict) == isinstance(wanted, dict)):
            reason = f"the answer is not a JSON {'object' if isinstance(wanted, dict) else 'list'}"
            return Mark(0, reason, moot=True, fields=(False,) * len(self.fields))
        if self.exact and (reason := _unlike_in_form(case.expected, answer.text) or _odd_key(wanted, got)):
            return Mark(0, reason, moot=True, fields=(False,) * len(self.fields))
        fields = self._keys or [keys_of(path) for path in ExpectedFields([case.expected]).paths()]
        faults = [self._fault(keys, *_values_at(wanted, got, keys)) for keys in fields]
        wrong = [fault for fault in faults if fault]
        more = [f"and {len(wrong) - _REASONS_GIVEN} more"] if len(wrong) > _REASONS_GIVEN else []
        marks = tuple(not fault for fault in faults) if self.fields else ()
        return Mark(faults.count("") / len(faults), "; ".join(wrong[:_REASONS_GIVEN] + more), fields=marks)

    @cached_property
    def _keys(self) -> list[Keys]:
        return [keys_of(path) for path in self.fields]

    @cached_property
    def _unordered(self) -> set[Keys]:
        return {keys_of(path) for path in self.unordered}

    def _fault(self, keys: Keys, wanted: Any, got: Any) -> str:
        if self._matches(wanted, got, keys):
            return ""
        name = f"`{path_of(keys)}`"
        if got is _MISSHAPEN:
            return f"{name} is missing, as what should hold it has another shape"
        if isinstance(wanted, list) and isinstance(got, list):
            return f"{name} {self._fault_of_list(wanted, got, keys)}"
        return f"{name} is {shown_value(got)}, not {shown_value(None if wanted is _MISSHAPEN else wanted)}"

    def _fault_of_list(self, wanted: list[Any], got: list[Any], keys: Keys) -> str:
        """Names the first entry that differs, since a whole list may be too long to show."""
        pairs = self._pairs(wanted, got, keys)
        lacking = [entry for number, entry in enumerate(wanted) if number not in pairs.values()]
        surplus = [entry for number, entry in enumerate(got) if number not in pairs]
        faults = [f"lacks {shown_value(entry)}" for entry in lacking[:1]]
        faults += [f"should not have {shown_value(entry)}" for entry in surplus[:1]]
        return ", and ".join(faults) or "is in another order than expected"

    def _pairs(self, wanted: list[Any], got: list[Any], keys: Keys) -> dict[int, int]:
        return paired(len(wanted), len(got), lambda one, other: self._matches(wanted[one], got[other], keys))

    def _matches(self, wanted: Any, got: Any, keys: Keys) -> bool:
        if isinstance(wanted, dict) and isinstance(got, dict):
            return all(self._matches(wanted.get(key), got.get(key), (*keys, key)) for key in wanted | got)
        if isinstance(wanted, list) and isinstance(got, list):
            if len(wanted) != len(got):
                return False
            in_order = all(self._matches(one, other, keys) for one, other in zip(wanted, got, strict=True))
            return in_order or (self._is_unordered(keys) and len(self._pairs(wanted, got, keys)) == len(wanted))
        return wanted == got if self.exact and isinstance(wanted, str) else same(wanted, got)

    def _is_unordered(self, keys: Keys) -> bool:
        return keys in self._unordered or tuple(key for key in keys if not key.isdecimal()) in self._unordered


def is_fenced(text: str) -> bool:
    return unfenced(text) != text.strip()


def _unlike_in_form(wanted: str, got: str) -> str:
    if is_fenced(wanted) == is_fenced(got):
        return ""
    return "the answer is in a Markdown fence" if is_fenced(got) else "the answer lacks its Markdown fence"


def _odd_key(wanted: Any, got: Any) -> str:
    if not (isinstance(wanted, dict) and isinstance(got, dict)):
        return ""
    faults = [_odd_key(wanted[key], got[key]) if key in got else f"the key `{key}` is absent" for key in wanted]
    faults += [f"the key `{key}` is not expected" for key in got if key not in wanted and got[key] is not None]
    return next(filter(None, faults), "")


def _values_at(wanted: Any, got: Any, keys: Keys) -> tuple[Any, Any]:
    """What each has at `keys`. A key like `0` fits an object and a list, and one does not stand for the other."""
    for key in keys:
        is_other_shape = {type(wanted), type(got)} == {dict, list}
        wanted, got = _below(wanted, key), _MISSHAPEN if is_other_shape else _below(got, key)
    return wanted, got


def _below(value: Any, key: str) -> Any:
    if isinstance(value, dict):
        return value.get(key)
    if isinstance(value, list) and key.isdecimal():
        return value[int(key)] if int(key) < len(value) else None
    return None if value is None else _MISSHAPEN


class ExpectedFields:
    """The shape of all that a suite's cases expect, as a tree of keys."""

    def __init__(self, expected: Iterable[str] = ()) -> None:
        self._below: dict[str, ExpectedFields] = {}
        self._is_value = False
        """Whether some case has something here that is neither an object nor null."""
        self._longest: int | None = None
        """The most entries of a list here. Their keys are in `_below`."""
        for text in expected:
            with suppress(ValueError, RecursionError):
                if isinstance(value := json_in(text), dict | list):
                    self._add(value)

    def _add(self, value: Any) -> None:
        if isinstance(value, dict):
            for key, each in value.items():
                if key not in self._below:
                    self._below[key] = ExpectedFields()
                self._below[key]._add(each)
        elif value is not None:
            self._is_value = True
            if isinstance(value, list):
                self._longest = max(len(value), self._longest or 0)
                for each in value:
                    self._add(each)

    def paths(self) -> tuple[str, ...]:
        """The fields, sorted. An object is opened into its own fields, and a list is one."""
        return tuple(map(path_of, self._leaves(())))

    def _leaves(self, keys: Keys) -> list[Keys]:
        if self._is_value or not 0 < len(self._below) <= MOST_FIELDS:
            return [keys]
        names = sorted(self._below)
        leaves = [leaf for name in names for leaf in self._below[name]._leaves((*keys, name))]
        return leaves if len(leaves) <= MOST_FIELDS else [(*keys, name) for name in names]

    def has(self, path: str) -> bool:
        """Whether it is the path of something that some case expects. It reaches into a list by a position."""
        shape, is_entry = self, False
        for key in keys_of(path):
            if key.isdecimal() and int(key) < (shape._longest or 0):
                is_entry = True
            elif key in shape._below and (is_entry or shape._longest is None):
                shape, is_entry = shape._below[key], False
            else:
                return False
        return True

    def lists(self, keys: Keys = ()) -> Iterator[str]:
        """The paths at which some case has a list."""
        if self._longest is not None:
            yield path_of(keys)
        for name, shape in self._below.items():
            yield from shape.lists((*keys, name))
