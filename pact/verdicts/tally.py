"""A cell's outcomes, one byte a trial, and the rule that stops it early."""

import math
from collections.abc import Collection, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from enum import IntEnum
from fractions import Fraction
from typing import Literal, NamedTuple

from pact.verdicts.intervals import ALPHA, log_evidence
from pact.verdicts.sample import ProofSettings


class Outcome(IntEnum):
    """What has become of one trial."""

    PENDING = 0
    ERROR = 1
    FAILED = 2
    PASSED = 3


class Bar(NamedTuple):
    """The share of cases that must pass one check or field."""

    place: int
    """Where its outcome is in a trial's row of marks."""
    id: str
    min_score: float
    judged: bool = False


@dataclass(slots=True)
class _Count:
    """What the stopping rule has read: cases, and their trials that passed or were in error."""

    cases: int = 0
    passed: int = 0
    errors: int = 0


class Tally:
    """A cell's outcomes. Trials are numbered `position * repeats + repeat`, by the suite's shared order of cases."""

    def __init__(
        self,
        cases: int,
        repeats: int,
        min_score: float,
        confidence: float | None = None,
        may_pass_early: bool = True,
        settings: ProofSettings = ProofSettings(),
        stops_by: ProofSettings | None = None,
        bars: Sequence[Bar] = (),
    ) -> None:
        """The cell stops early by `stops_by`, where that is not what its proof is judged by.

        It passes only if it reaches its checks' `bars` as well as `min_score`.
        """
        self.cases = cases
        self.settings = replace(settings, bars=1 + len(bars)) if bars else settings
        self._stops_by = replace(stops_by or settings, bars=self.settings.bars)
        self.repeats = repeats
        self.min_score = min_score
        self.confidence = confidence
        self.may_pass_early = may_pass_early
        self.outcomes = bytearray(cases * repeats)
        self.prefix = 0
        """With `confidence`: how many cases, from the first, the rule has read."""
        self.settled: Literal["PASS", "FAIL"] | None = None
        """What the rule found at the end of `prefix`. Later cases then no longer count."""
        self._found: Literal["PASS", "FAIL"] | None = None
        """What it found there of `min_score` alone."""
        self._all, self._independent = _Count(), _Count()
        self._bars: dict[Bar, Tally] = {}
        for bar in bars:
            own = self.settings.of_one_mark(bar.judged)
            self._bars[bar] = Tally(cases, repeats, bar.min_score, confidence, may_pass_early, own)

    @property
    def stops_on_marks(self) -> bool:
        """Whether `settled` depends on the `marks` that `record` is given."""
        return bool(self._bars and self.confidence)

    def record(self, trial: int, outcome: Outcome, marks: Sequence[int] = ()) -> bool:
        """Records an outcome. False, with nothing changed, if the trial already has an attempt without an error.

        `marks` has an outcome for each check and field. Without it, the trial stays open for the checks' bars.
        """
        before = self.outcomes[trial]
        if before > Outcome.ERROR:
            return False
        self.outcomes[trial] = outcome
        for bar, part in self._bars.items():
            part.outcomes[trial] = marks[bar.place] if marks and outcome > Outcome.ERROR else Outcome.ERROR
        if self.confidence is not None:
            if before == Outcome.ERROR and trial < self.prefix * self.repeats and not self.settled:
                self._reread()
            self._read_on(self.confidence)
        return True

    def marks_of(self, trial: int) -> bytearray:
        """What the bars hold of a trial, in the form that `record` takes."""
        row = bytearray(max((bar.place + 1 for bar in self._bars), default=0))
        for bar, part in self._bars.items():
            row[bar.place] = part.outcomes[trial]
        return row

    def reopen_errors(self) -> None:
        """Marks the trials in error as still to run, as a resumed run begins."""
        if Outcome.ERROR in self.counted():
            self.outcomes = self.outcomes.replace(bytes([Outcome.ERROR]), bytes([Outcome.PENDING]))
            self._reread()

    def held_to(self, min_score: float) -> "Tally":
        """A copy with a higher bar, which the plain score must reach as well. `confidence` is about the lower one."""
        other = copy(self)
        other.min_score = min_score
        most = Fraction(len(self.outcomes) - self.outcomes.count(Outcome.FAILED), len(self.outcomes))
        if self.settled == "PASS" or (not self.settled and most < Fraction(str(min_score))):
            other.confidence = other.settled = other._found = None
        return other

    def without(self, trials: Collection[int]) -> "Tally":
        """A copy in which these trials are in error."""
        other = copy(self)
        other.outcomes = self.outcomes.copy()
        other._bars = {bar: part.without(trials) for bar, part in self._bars.items()}
        for trial in trials:
            other.outcomes[trial] = Outcome.ERROR
        other._reread()
        return other

    def of_one_mark(self, outcomes: bytearray, judged: bool) -> "Tally":
        """A copy with the outcomes of one check or field, for its interval."""
        other = copy(self)
        other.outcomes, other.settings, other._bars = outcomes, self.settings.of_one_mark(judged), {}
        return other

    def score_alone(self) -> "Tally":
        """A copy that is held to `min_score`, and to no check's bar."""
        return self._alone(self) if self._bars else self

    def bars_alone(self) -> Iterator[tuple[Bar, "Tally"]]:
        """Each check's bar, with a tally that is held to nothing else."""
        return ((bar, self._alone(part)) for bar, part in self._bars.items())

    def _alone(self, part: "Tally") -> "Tally":
        other = copy(part)
        other._bars, other.outcomes = {}, part.outcomes[: len(self.counted())]
        other.settled = part._found if self.settled or self.prefix == self.cases else None
        return other

    def counted(self) -> bytearray:
        return self.outcomes[: self.prefix * self.repeats] if self.settled else self.outcomes

    @property
    def independent_cases(self) -> int:
        """How many cases neither repeat an input nor are shown to the model."""
        spare = self.settings.sample.spare
        return spare.count(0) if spare else self.cases

    def readings(self, cases: int | None = None) -> list[bytearray]:
        """The outcomes of the first `cases`; and if some of those add no evidence, the outcomes without them.

        Rows may repeat as real inputs do, or by accident. What is proven must hold either way.
        """
        outcomes = self.outcomes if cases is None else self.outcomes[: cases * self.repeats]
        independent = self.settings.sample.independent(outcomes, self.repeats)
        return [outcomes] if len(independent) == len(outcomes) else [outcomes, independent]

    def _reread(self) -> None:
        for part in (self, *self._bars.values()):
            part.prefix, part._all, part._independent = 0, _Count(), _Count()
            part.settled = part._found = None
        if self.confidence is not None:
            self._read_on(self.confidence)

    def _read_on(self, confidence: float) -> None:
        """Reads only the completed prefix: fast answers arrive first, and may be the right ones."""
        while not self.settled and self.prefix < self.cases:
            if Outcome.PENDING in self._next_case():
                return
            found = {part._read_case(1 - confidence) for part in (self, *self._bars.values())}
            self.settled = "FAIL" if "FAIL" in found else "PASS" if found == {"PASS"} else None

    def _next_case(self) -> bytearray:
        return self.outcomes[self.prefix * self.repeats : (self.prefix + 1) * self.repeats]

    def _read_case(self, risk: float) -> str | None:
        case, is_spare = self._next_case(), self._stops_by.sample.is_spare(self.prefix)
        for count in [self._all] if is_spare else [self._all, self._independent]:
            count.cases += 1
            count.passed += case.count(Outcome.PASSED)
            count.errors += case.count(Outcome.ERROR)
        self.prefix += 1
        if self._all.passed / self.repeats > self.min_score * self._all.cases:
            self._found = "PASS" if self._passes(risk) else None
        else:
            self._found = "FAIL" if self._fails(risk) else None
        return self._found

    def _passes(self, risk: float) -> bool:
        """Whether to stop on a PASS. Before the last case, it must be proven among rivals and against a constant."""
        settings = self._stops_by
        if self.prefix < self.cases:
            if not self.may_pass_early or 0 < self.min_score <= settings.sample.constant_score:
                return False
            risk *= settings.level / ALPHA
        bar, spent = settings.to_pass(self.min_score)
        totals = ((count.passed / self.repeats, count.cases) for count in (self._all, self._independent))
        limit = -math.log(risk * (1 - spent / settings.level))
        return all(total > bar * cases and log_evidence(total, cases, bar) >= limit for total, cases in totals)

    def _fails(self, risk: float) -> bool:
        """Whether to stop on a FAIL. An error is taken as a pass, which speaks against stopping."""
        bar, spent = self._stops_by.to_fail(self.min_score)
        totals = (((each.passed + each.errors) / self.repeats, each.cases) for each in (self._all, self._independent))
        limit = -math.log(risk / self._stops_by.bars * (1 - spent / self._stops_by.fail_level))
        return all(total < bar * cases and log_evidence(total, cases, bar) >= limit for total, cases in totals)
