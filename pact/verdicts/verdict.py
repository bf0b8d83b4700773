"""The verdict on one cell."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from pact.verdicts.intervals import Interval, anytime, cases_to_settle, wilson
from pact.verdicts.tally import Outcome, Tally

Verdict = Literal["PASS", "FAIL", "UNDECIDED", "UNSUPPORTED"]


@dataclass(frozen=True)
class Requirement:
    """A part of the contract besides the score."""

    met: bool | None
    """None where its figure was not measured."""
    reason: str


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    score: float | None
    interval: Interval | None
    proven: bool
    cases_to_prove: int | None
    """About how many more cases would prove the verdict, if the score held."""
    cases: int
    """Those with at least one graded repeat."""
    passed: int
    failed: int
    errors: int
    pending: int
    reasons: tuple[str, ...]


def judge(tally: Tally, requirements: Sequence[Requirement] = ()) -> Judgement:
    outcomes = tally.counted()
    passed, failed, errors, pending = (
        outcomes.count(outcome) for outcome in (Outcome.PASSED, Outcome.FAILED, Outcome.ERROR, Outcome.PENDING)
    )
    score, cases = score_of(outcomes, tally.repeats)
    interval = None
    if score is not None:
        interval = _prefix_interval(tally, tally.confidence) if tally.confidence else wilson(score, cases)
    verdict, proven, reasons = _on_score(tally, passed, errors, pending, len(outcomes))
    if interval and not tally.confidence:
        proven &= interval[0] >= tally.min_score if verdict == "PASS" else interval[1] < tally.min_score
    needed = None
    if score is not None and verdict != "UNDECIDED" and not proven and not errors + pending:
        settling = cases_to_settle(score, tally.min_score)
        needed = settling and max(settling - cases, 1)
    if broken := [requirement.reason for requirement in requirements if requirement.met is False]:
        verdict, proven, needed, reasons = "FAIL", True, None, broken
    elif verdict == "PASS" and (unknown := [need.reason for need in requirements if need.met is None]):
        verdict, proven, needed, reasons = "UNDECIDED", False, None, unknown
    return Judgement(verdict, score, interval, proven, needed, cases, passed, failed, errors, pending, tuple(reasons))


def _prefix_interval(tally: Tally, confidence: float) -> Interval:
    """In a run that was cut short, the answers beyond the prefix are the fast ones, and no fair sample."""
    score, cases = score_of(tally.outcomes[: tally.prefix * tally.repeats], tally.repeats)
    return (0.0, 1.0) if score is None else anytime(score, cases, confidence)


def _on_score(tally: Tally, passed: int, errors: int, pending: int, trials: int) -> tuple[Verdict, bool, list[str]]:
    """Holds whatever the trials without an outcome would have given."""
    open_trials = " and ".join(f"{n:,} {what}" for n, what in ((errors, "in error"), (pending, "not run")) if n)
    could_flip = f"the trials that are open ({open_trials}) could decide it either way"
    if tally.confidence:
        if tally.settled:
            return tally.settled, True, []
        straddles = f"at {tally.confidence * 100:g}% confidence the interval straddles the bar"
        return "UNDECIDED", False, [could_flip if open_trials else straddles]
    bar = Fraction(str(tally.min_score))
    least, most = Fraction(passed, trials), Fraction(passed + errors + pending, trials)
    if least >= bar and (passed or not open_trials):
        return "PASS", wilson(float(least), tally.cases)[0] >= bar, []
    if most < bar:
        return "FAIL", wilson(float(most), tally.cases)[1] < bar, []
    return "UNDECIDED", False, [could_flip]


def score_of(outcomes: bytearray, repeats: int) -> tuple[float | None, int]:
    """The mean over graded cases of each case's graded repeats, and how many cases that is."""
    passed, failed = outcomes.count(Outcome.PASSED), outcomes.count(Outcome.FAILED)
    if not passed + failed:
        return None, 0
    if repeats == 1 or passed + failed == len(outcomes):
        return passed / (passed + failed), (passed + failed) // repeats
    shares = []
    for start in range(0, len(outcomes), repeats):
        right = outcomes.count(Outcome.PASSED, start, start + repeats)
        if graded := right + outcomes.count(Outcome.FAILED, start, start + repeats):
            shares.append(right / graded)
    return sum(shares) / len(shares), len(shares)
