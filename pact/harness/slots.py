"""Slot filling: finds, in a user's message, the values that examples copy from theirs.

A message is taken as a row of plain words and slots. The examples' counts say how likely each is to follow the two
before it, and what each slot's value looks like. A beam search finds the likeliest way to read the message so.
"""

import json
import math
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from heapq import nlargest
from itertools import islice
from typing import Any, NamedTuple

from pact.ir.writing_systems import MARKS, UNSPACED

MOST_WORDS = 500
"""In a message that is read. Each mark of punctuation counts as a word."""
_WORD = re.compile(rf"(?:\d+|(?<![\w.])(?=\.))(?:[.,]\d+)+|(?:[^\W{UNSPACED}]|[{MARKS}])+|\S")
"""A number keeps its separators. In scripts that put no space between words, each character stands alone."""
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?")
"""As JSON writes it. What `1,200` means depends on the language."""
_BEAM = 8
_UNSEEN_WORD = 1e-3
"""The chance of a word that no example has, among those of its shape."""
_UNSEEN_SIGN = 0.1
"""Likewise of a shape or a mark of punctuation, of which there are few."""
_DIGITS = 9
_EDGE = ""
"""Stands before a row of words, and after it."""


class Slot(NamedTuple):
    """A field of a JSON answer, or an argument of the `call` with that number."""

    name: str
    tool: str = ""
    call: int = 0


Symbol = str | Slot


class Reading(NamedTuple):
    """The values that a message holds."""

    values: dict[Slot, Any]
    margin: float
    """This reading's share of the likelihood of all that were found, less the next one's. It is 0 where something
    stands in a number's place and cannot be read as one, and that value is left out."""


class _Path(NamedTuple):
    """A way to read a message up to some word."""

    log_chance: float
    last: tuple[Symbol, Symbol]
    values: dict[Slot, str]


class _Counts:
    """How often each item followed each context."""

    def __init__(self) -> None:
        self._after = defaultdict[Hashable, Counter[Hashable]](Counter)
        self._totals = Counter[Hashable]()

    def add(self, item: Hashable, *contexts: Hashable) -> None:
        for context in contexts:
            self._after[context][item] += 1
            self._totals[context] += 1

    def chance(self, item: Hashable, otherwise: float, *contexts: Hashable) -> float:
        """Smoothed as by Witten and Bell, through `contexts` from the widest to the narrowest."""
        for context in contexts:
            if seen := self._after.get(context):
                otherwise = (seen.get(item, 0) + len(seen) * otherwise) / (self._totals[context] + len(seen))
        return otherwise


def is_copied(value: Any, message: str) -> bool:
    """Whether a value is a text or a number that stands in the message as whole words."""
    return any(_places_of(value, _WORD.findall(message)))


class SlotFiller:
    """Reads messages as some examples read theirs. Each example is a message with the values that it gave."""

    def __init__(self, examples: Iterable[tuple[str, Mapping[Slot, Any]]]) -> None:
        self._symbols, self._values, self._shapes, self._words = _Counts(), _Counts(), _Counts(), _Counts()
        self._is_text: dict[Slot, bool] = {}
        self._longest = 0
        for message, values in examples:
            self._count(_WORD.findall(message), values)

    def read(self, message: str) -> Reading | None:
        """None if the message has more than `MOST_WORDS`."""
        found = list(islice(_WORD.finditer(message), MOST_WORDS + 1))
        if len(found) > MOST_WORDS:
            return None
        reached = defaultdict[int, list[_Path]](list, {0: [_Path(0, (_EDGE, _EDGE), {})]})
        for start, word in enumerate(found):
            paths = nlargest(_BEAM, reached.pop(start), key=lambda path: path.log_chance)
            reached[start + 1] += (self._then(path, word[0].casefold(), self._plain(word[0])) for path in paths)
            for slot in self._is_text:
                opened = [self._then(path, slot, 0) for path in paths if slot not in path.values]
                following = found[start : start + 2 * self._longest] if opened else []
                for length, value, of_value in self._fillings(slot, message, following):
                    reached[start + length] += (
                        _Path(log_chance + of_value, last, values | {slot: value})
                        for log_chance, last, values in opened
                    )
        ends = (self._then(path, _EDGE, 1) for path in reached[len(found)])
        best, *others = nlargest(_BEAM, ends, key=lambda path: path.log_chance)
        odds = [math.exp(path.log_chance - best.log_chance) for path in others]
        margin = round((1 - max(odds, default=0)) / (1 + sum(odds)), _DIGITS)
        values = {
            slot: text if self._is_text[slot] else json.loads(text)
            for slot, text in best.values.items()
            if self._is_text[slot] or _NUMBER.fullmatch(text)
        }
        return Reading(values, margin if len(values) == len(best.values) else 0)

    def _count(self, words: Sequence[str], values: Mapping[Slot, Any]) -> None:
        symbols: list[Symbol | None] = [word.casefold() for word in words]
        # The longest first, since a short value may also stand within a long one.
        for slot, value in sorted(values.items(), key=lambda each: -len(str(each[1]))):
            free = (place for place in _places_of(value, words) if all(isinstance(symbols[at], str) for at in place))
            if place := next(free, None):
                symbols[place.start : place.stop] = [slot, *[None] * (len(place) - 1)]
                self._count_value(slot, words[place.start : place.stop])
                self._is_text[slot] = isinstance(value, str) or self._is_text.get(slot, False)
        for word, symbol in zip(words, symbols, strict=True):
            if isinstance(symbol, str):
                self._shapes.add(_shape(word), None)
        row = [_EDGE, _EDGE, *filter(None, symbols), _EDGE]
        for earlier, before, symbol in zip(row, row[1:], row[2:], strict=False):
            self._symbols.add(symbol, (), (before,), (earlier, before))

    def _count_value(self, slot: Slot, words: Sequence[str]) -> None:
        self._longest = max(self._longest, len(words))
        self._values.add(tuple(word.casefold() for word in words), slot)
        for before, word in zip((_EDGE, *words), (*words, _EDGE), strict=True):
            self._shapes.add(_shape(word), slot, (slot, _shape(before)))
            self._words.add(word.casefold(), (slot, _shape(word)), (slot, "after", before.casefold()))

    def _plain(self, word: str) -> float:
        """The chance of a word outside the slots, if no example has it there."""
        return self._shapes.chance(_shape(word), _UNSEEN_SIGN, None) * _UNSEEN_WORD

    def _then(self, path: _Path, symbol: Symbol, unseen: float) -> _Path:
        earlier, before = path.last
        chance = self._symbols.chance(symbol, unseen, (), (before,), (earlier, before))
        return _Path(path.log_chance + _log(chance), (before, symbol), path.values)

    def _fillings(self, slot: Slot, message: str, found: Sequence[re.Match[str]]) -> Iterator[tuple[int, str, float]]:
        """Each value that begins with the first word found: its length in words, itself, and the log of its chance."""
        before, words, chance = _EDGE, tuple[str, ...](), 1.0
        for length, word in enumerate(found, 1):
            chance *= self._within(slot, before, word[0])
            before, words = word[0], (*words, word[0].casefold())
            if whole := self._values.chance(words, chance * self._within(slot, before, _EDGE), slot):
                yield length, message[found[0].start() : word.end()], _log(whole)

    def _within(self, slot: Slot, before: str, word: str) -> float:
        """The chance that a word follows another in a slot's value."""
        shape, folded = _shape(word), word.casefold()
        of_shape = self._shapes.chance(shape, _UNSEEN_SIGN, slot, (slot, _shape(before)))
        of_word = (
            self._words.chance(folded, _UNSEEN_SIGN if shape == "." else _UNSEEN_WORD, (slot, shape)) if word else 1
        )
        return self._words.chance(folded, of_shape * of_word, (slot, "after", before.casefold()))


def _log(chance: float) -> float:
    """Rounded, since the last digits differ between machines, and a replay must decide alike."""
    return round(math.log(chance), _DIGITS)


@lru_cache(4096)
def _shape(word: str) -> str:
    """What a word looks like, whatever it says."""
    if word.isdigit():
        return "9" * min(len(word), 4)
    if word[1:] and not word.isalnum() and word[-1].isdigit():
        return "9.9"
    if not word[:1].isalnum():
        return word and "."
    return "AA" if word.isupper() and word[1:] else "Aa" if word[0].isupper() else "a"


def _places_of(value: Any, words: Sequence[str]) -> Iterator[range]:
    if type(value) in (str, int, float) and (sought := _WORD.findall(str(value))):
        starts = (at for at in range(len(words)) if words[at : at + len(sought)] == sought)
        yield from (range(at, at + len(sought)) for at in starts)
