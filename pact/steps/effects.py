"""Finds the requests whose new answers change what a program prints, by running it on chosen answers.

A difference counts if it shows in every run on the new answers and in none on the captured ones. The two kinds of run
take turns, so a clock cannot pass for one. Further runs on some of the new answers then tell whose it is.
"""

from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Collection, Hashable, Mapping, Sequence
from itertools import accumulate, combinations, count, pairwise
from math import comb
from typing import NamedTuple, TypeVar

from pact.evals.check import quoted
from pact.steps.printed import NUMBER, Line, OutputReader, Printed, Rewording, Words

_FEWEST_RUNS, _MOST_RUNS = 3, 6
"""On each kind of answers, before a difference is believed."""
_MOST_ROUNDS = 3
"""Of the search for the requests that cause a difference."""

T = TypeVar("T")
Replay = Callable[[Collection[int]], Awaitable[str]]
"""What the program prints with these requests' new answers, and the captured ones for all others."""
_Run = Callable[[Collection[int]], Awaitable[Printed]]
_Column = tuple[Words, int]
"""A place in all the lines that are the same but for their numbers."""


class Effects(NamedTuple):
    """What the new answers do to the program's output."""

    changes: dict[int, str]
    """For each request that changes it, how."""
    excerpts: dict[Rewording, Rewording]
    """For each answer that is printed in part, those parts."""


class _Feature(NamedTuple):
    """Something that an output has some number of times: a word, or a line anywhere, after another or at some place."""

    words: Words
    kind: str
    where: Hashable = None


class _Noise:
    """What has been seen to differ between runs on the same answers."""

    def __init__(self) -> None:
        self._columns = set[_Column]()
        self.is_shuffled = False

    def note(self, runs: Sequence[Printed]) -> None:
        """Takes runs that had the same answers."""
        self._columns |= {column for column, _ in _unequal([*map(_numbers_in, runs)])}
        outputs = [[*map(self.removed, each.lines)] for each in runs]
        unsteady = _unequal([*map(Counter, outputs)])
        self.is_shuffled |= len({tuple(line for line in lines if line not in unsteady) for lines in outputs}) > 1

    def removed(self, line: Line) -> Words:
        form = _form_of(line)
        return tuple(NUMBER if (form, at) in self._columns else word for at, word in enumerate(line.words))


class _Comparison:
    """The features that tell the runs on the captured answers from those on the new ones."""

    def __init__(self, before: Sequence[Printed], now: Sequence[Printed], noise: _Noise) -> None:
        noise.note(before)
        noise.note(now)
        self._steady = noise.removed
        self._has_places = not noise.is_shuffled and len({len(each.lines) for each in (*before, *now)}) == 1
        self._texts = [{self._steady(line): line.text for line in runs[0].lines} for runs in (before, now)]
        counts = [Counter(map(self._steady, runs[0].lines)) for runs in (before, now)]
        self._coming_and_going = set[Words]() if noise.is_shuffled else _unequal(counts)
        olds, news = ([*map(self._features, runs)] for runs in (before, now))
        self._before, self._now = olds[0], news[0]
        self.differences = _unequal([self._before, self._now]) - _unequal(olds) - _unequal(news)
        # An order that is left to chance may still tell whose line is new, but is no difference by itself.
        if noise.is_shuffled and all(each.kind == "after" for each in self.differences):
            self.differences.clear()

    def shown_by(self, printed: Printed) -> dict[_Feature, bool]:
        """The differences that a run has, each with whether it is just as with all the new answers."""
        own = self._features(printed)
        return {each: own[each] == self._now[each] for each in self.differences if own[each] != self._before[each]}

    def describe(self, features: Collection[_Feature]) -> str:
        lines = [each for each in features if each.kind in ("line", "below")]
        lines = lines or [each for each in features if each.kind != "word"]
        if len({each.words for each in lines}) == 1 and not sum(self._now[f] - self._before[f] for f in lines):
            return f"the program printed {quoted(self._texts[1][lines[0].words])} in another place"
        lost, gained = (
            min((texts.get(f.words, f.words[0]) for f in lines or features if more[f] > less[f]), default="")
            for texts, more, less in zip(self._texts, (self._before, self._now), (self._now, self._before), strict=True)
        )
        if lost and gained:
            return f"the program printed {quoted(gained)}, and not {quoted(lost)}"
        return f"the program also printed {quoted(gained)}" if gained else f"the program did not print {quoted(lost)}"

    def _features(self, printed: Printed) -> Counter[_Feature]:
        lines = [*map(self._steady, printed.lines)]
        features = Counter(_Feature((word,), "word") for line in lines for word in line)
        features.update(_Feature(line, "line") for line in lines)
        features.update(_Feature(line, "after", earlier) for earlier, line in pairwise(lines))
        features.update(_Feature(line, "at", (at, len(lines))) for at, line in enumerate(lines) if self._has_places)
        # Lines that many requests print alike are told apart by how many of the constant lines stand above them.
        above = zip(lines, accumulate(line not in self._coming_and_going for line in lines), strict=True)
        features.update(_Feature(line, "below", at) for line, at in above if line in self._coming_and_going)
        return features


async def effects_of(
    rewordings: Mapping[int, Collection[Rewording]], output: str, failed: Collection[int], replay: Replay
) -> Effects:
    """`output` is what the program printed with these new answers, and those of the requests that have `failed`."""
    every = [each for own in rewordings.values() for each in own]
    reader = OutputReader(every)

    async def run(requests: Collection[int]) -> Printed:
        return reader.read(await replay(requests))

    suspects, changes, noise, now = [*rewordings], dict[int, str](), _Noise(), reader.read(output)
    if failed:
        # Only the first run has waited for a model, so it shows best which numbers are timings.
        noise.note([now, await run({*suspects, *failed})])
        now = await run(suspects)
    excerpts = reader.excerpts(every, before := await run(()), now)
    for number in range(1, _MOST_ROUNDS + 2):
        if not (comparison := await _confirmed([before], [now], suspects, run, noise)):
            return Effects(changes, excerpts)
        if len(suspects) == 1 or number > _MOST_ROUNDS:
            break
        causes, harmless = await _sorted_out(suspects, comparison, run)
        changes |= causes
        if not (causes or harmless) and number > 1:
            break
        if not (suspects := [each for each in suspects if each not in causes and each not in harmless]):
            return Effects(changes, excerpts)
        now = await run(suspects)
    assert comparison
    # A total may have many causes, and no run shows one alone.
    shared = f"with the answers to this and {len(suspects) - 1:,} other requests, " if len(suspects) > 1 else ""
    return Effects(changes | dict.fromkeys(suspects, shared + comparison.describe(comparison.differences)), excerpts)


async def _confirmed(
    before: list[Printed], now: list[Printed], requests: Sequence[int], run: _Run, noise: _Noise
) -> _Comparison | None:
    """What still differs once there are more runs on the captured answers, and on these requests' new ones."""
    sizes = list[int]()
    while (comparison := _Comparison(before, now, noise)).differences:
        sizes.append(len(comparison.differences))
        if len(before) == _MOST_RUNS or (len(before) >= _FEWEST_RUNS and sizes[-1] == sizes[-3]):
            return comparison
        if len(now) > len(before):
            before.append(await run(()))
        else:
            now.append(await run(requests))
    return None


async def _sorted_out(suspects: Sequence[int], comparison: _Comparison, run: _Run) -> tuple[dict[int, str], set[int]]:
    """The requests that are shown to change the output, with how, and those that are shown not to.

    Each has its new answers in another half of the runs, so a line that it alone changes differs in just those.
    """
    runs = next(runs for runs in count(2) if comb(runs, runs // 2) >= len(suspects))
    codes = dict(zip(combinations(range(runs), runs // 2), suspects, strict=False))
    shown = [comparison.shown_by(await run({codes[code] for code in codes if at in code})) for at in range(runs)]
    own = defaultdict[int, list[_Feature]](list)
    for feature in comparison.differences:
        code = tuple(at for at in range(runs) if feature in shown[at])
        if code in codes and all(shown[at][feature] for at in code):
            own[codes[code]].append(feature)
    if own:
        return {request: comparison.describe(features) for request, features in own.items()}, set()
    # Changes may cancel out in one run, so those that seem harmless must also be so together.
    harmless = {codes[code] for code in codes if not all(shown[at] for at in code)}
    is_shown = 0 < len(harmless) < len(suspects) and not comparison.shown_by(await run(harmless))
    return {}, harmless if is_shown else set()


def _form_of(line: Line) -> Words:
    return tuple(NUMBER if _may_be_volatile(word) else word for word in line.words)


def _may_be_volatile(word: str) -> bool:
    """Whether it may be a time, a count or an id. One in hexadecimal need not have a digit."""
    return any(map(str.isdigit, word)) or not word.strip("abcdef")


def _numbers_in(printed: Printed) -> Counter[tuple[_Column, str]]:
    forms = ((_form_of(line), line.words) for line in printed.lines)
    return Counter(((form, at), word) for form, words in forms for at, word in enumerate(words) if form[at] != word)


def _unequal(counts: Sequence[Counter[T]]) -> set[T]:
    return {key for other in counts[1:] for key, _ in counts[0].items() ^ other.items()}
