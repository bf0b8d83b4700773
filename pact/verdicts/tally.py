"""A cell's outcomes, one byte a trial, and the rule that stops it early."""

import math
from copy import copy
from enum import IntEnum
from fractions import Fraction
from typing import Literal

from pact.verdicts.intervals import log_evidence


class Outcome(IntEnum):
    PENDING = 0
    ERROR = 1
    FAILED = 2
    PASSED = 3


class Tally:
    """Trials are numbered `position * repeats + repeat`, by the suite's shared order of cases."""

    def __init__(
        self, cases: int, repeats: int, min_score: float, confidence: float | None = None, may_pass_early: bool = True
    ) -> None:
        self.cases = cases
        self.repeats = repeats
        self.min_score = min_score
        self.confidence = confidence
        self.may_pass_early = may_pass_early
        self.outcomes = bytearray(cases * repeats)
        self.prefix = 0
        """With `confidence`: how many cases, from the first, the rule has read."""
        self.settled: Literal["PASS", "FAIL"] | None = None
        """What the rule found at the end of `prefix`. Later cases then no longer count."""
        self._passed = 0
        self._errors = 0

    def record(self, trial: int, outcome: Outcome) -> bool:
        """False, with nothing changed, if the trial already has an attempt without an error."""
        before = self.outcomes[trial]
        if before > Outcome.ERROR:
            return False
        self.outcomes[trial] = outcome
        if self.confidence is not None:
            if before == Outcome.ERROR and trial < self.prefix * self.repeats and not self.settled:
                self._reread()
            self._read_on(self.confidence)
        return True

    def reopen_errors(self) -> None:
        """Marks the trials in error as still to run, as a resumed run begins."""
        if Outcome.ERROR in self.counted():
            self.outcomes = self.outcomes.replace(bytes([Outcome.ERROR]), bytes([Outcome.PENDING]))
            self._reread()
            if self.confidence is not None:
                self._read_on(self.confidence)

    def held_to(self, min_score: float) -> "Tally":
        """Against a higher bar as well, which the plain score must reach. `confidence` is about the lower one."""
        other = copy(self)
        other.min_score = min_score
        most = Fraction(len(self.outcomes) - self.outcomes.count(Outcome.FAILED), len(self.outcomes))
        if self.settled == "PASS" or (not self.settled and most < Fraction(str(min_score))):
            other.confidence = other.settled = None
        return other

    def counted(self) -> bytearray:
        return self.outcomes[: self.prefix * self.repeats] if self.settled else self.outcomes

    def _reread(self) -> None:
        self.prefix = self._passed = self._errors = 0
        self.settled = None

    def _read_on(self, confidence: float) -> None:
        """Reads only the completed prefix: fast answers arrive first, and may be the right ones."""
        limit = -math.log(1 - confidence)
        while not self.settled and self.prefix < self.cases:
            case = self.outcomes[self.prefix * self.repeats : (self.prefix + 1) * self.repeats]
            if Outcome.PENDING in case:
                return
            self.prefix += 1
            self._passed += case.count(Outcome.PASSED)
            self._errors += case.count(Outcome.ERROR)
            # An error is taken as whichever outcome speaks against stopping.
            least, most = self._passed / self.repeats, (self._passed + self._errors) / self.repeats
            bar = self.min_score * self.prefix
            may_pass = self.may_pass_early or self.prefix == self.cases
            if may_pass and least > bar and log_evidence(least, self.prefix, self.min_score) >= limit:
                self.settled = "PASS"
            elif most < bar and log_evidence(most, self.prefix, self.min_score) >= limit:
                self.settled = "FAIL"
