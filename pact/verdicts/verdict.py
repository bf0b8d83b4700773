"""The verdict on one cell."""

import math
from collections.abc import Iterator, Mapping, Sequence, Set
from copy import copy
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal

from pact.verdicts.intervals import ALPHA, Interval, anytime, cases_to_settle, wilson
from pact.verdicts.p_values import more_cases_to_prove
from pact.verdicts.proof import score_p, shortfall_p
from pact.verdicts.sample import COPY, SHOWN, TRAINED, Sample
from pact.verdicts.tally import Bar, Outcome, Tally

Verdict = Literal["PASS", "FAIL", "UNDECIDED", "UNSUPPORTED"]
Doubt = Literal["repeated", "shown", "trained", "judge", "selection", "chance", "constant", "bar"]
"""What keeps a verdict from being proven, where its plain interval alone would prove it."""


@dataclass(frozen=True)
class Requirement:
    """A part of the contract besides the score."""

    met: bool | None
    """None where its figure was not measured."""
    reason: str


@dataclass(frozen=True)
class Judgement:
    """A cell's verdict, with the figures behind it."""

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
    independent_cases: int | None
    """The suite's cases that neither repeat an input nor are shown to the model. None if that is all of them."""
    doubts: dict[Doubt, str]


def judge(tally: Tally, requirements: Sequence[Requirement] = ()) -> Judgement:
    """The verdict that holds whatever the open trials would give, and whether it is proven."""
    found = _on_one_bar(tally.score_alone())
    if bars := {bar: _on_one_bar(part) for bar, part in tally.bars_alone()}:
        found = _on_all_bars(found, bars)
    if broken := tuple(requirement.reason for requirement in requirements if requirement.met is False):
        missed = found.reasons if found.verdict == "FAIL" else ()
        return replace(found, verdict="FAIL", proven=True, cases_to_prove=None, reasons=broken + missed, doubts={})
    if found.verdict == "PASS" and (unknown := tuple(need.reason for need in requirements if need.met is None)):
        return replace(found, verdict="UNDECIDED", proven=False, cases_to_prove=None, reasons=unknown, doubts={})
    return found


def _on_all_bars(own: Judgement, bars: Mapping[Bar, Judgement]) -> Judgement:
    """A PASS needs every bar, and is proven only if each is. One missed bar is a FAIL."""
    verdicts = {own.verdict, *(each.verdict for each in bars.values())}
    verdict: Verdict = "FAIL" if "FAIL" in verdicts else "PASS" if verdicts == {"PASS"} else "UNDECIDED"
    deciding = {bar: each for bar, each in bars.items() if each.verdict == verdict}
    parts = [*deciding.values(), *([own] if own.verdict == verdict else [])]
    if verdict == "UNDECIDED":
        open_bars = tuple(f"for {_named(bar)}, {each.reasons[0]}" for bar, each in deciding.items())
        reasons = own.reasons or open_bars
        return replace(own, verdict=verdict, proven=False, cases_to_prove=None, reasons=reasons, doubts={})
    unproven = [each for each in parts if not each.proven]
    proven = not unproven if verdict == "PASS" else len(unproven) < len(parts)
    doubts = {} if proven else {kind: text for each in unproven for kind, text in each.doubts.items()}
    needed = [each.cases_to_prove for each in unproven if each.cases_to_prove and not proven]
    if verdict == "FAIL":
        reasons = tuple(_missed(bar, each.score or 0) for bar, each in deciding.items())
        more = min(needed, default=None)
    else:
        reasons, more = (), max(needed) if needed and len(needed) == len(unproven) else None
        if doubtful := [_named(bar) for bar, each in deciding.items() if not each.proven]:
            doubts["bar"] = f"{', '.join(doubtful)} could still be missed"
    return replace(own, verdict=verdict, proven=proven, cases_to_prove=more, reasons=reasons, doubts=doubts)


def _named(bar: Bar) -> str:
    return f"the bar of {bar.min_score * 100:g}% on `{bar.id}`"


def _missed(bar: Bar, score: float) -> str:
    # Rounded down, so that it never reads as the bar.
    return f"`{bar.id}` scores {math.floor(score * 1000 + 1e-9) / 10:.1f}%, and needs {bar.min_score * 100:g}%"


def _on_one_bar(tally: Tally) -> Judgement:
    outcomes = tally.counted()
    passed, failed, errors, pending = (
        outcomes.count(outcome) for outcome in (Outcome.PASSED, Outcome.FAILED, Outcome.ERROR, Outcome.PENDING)
    )
    score, cases = score_of(outcomes, tally.repeats)
    interval = None if score is None else interval_of(tally)
    verdict, reasons = _on_score(tally, errors, pending)
    proven = _is_proven(tally, verdict)
    doubts = {} if proven or verdict == "UNDECIDED" else dict(_doubts(tally, verdict))
    independent = tally.independent_cases if tally.settings.sample.spare else None
    needed = None
    if score is not None and verdict != "UNDECIDED" and not (proven or errors + pending):
        needed = _cases_needed(tally, verdict, score, cases if independent is None else independent, doubts.keys())
    counts = cases, passed, failed, errors, pending
    return Judgement(verdict, score, interval, proven, needed, *counts, tuple(reasons), independent, doubts)


def _cases_needed(tally: Tally, verdict: Verdict, score: float, cases: int, doubts: Set[Doubt]) -> int | None:
    """How many more would prove the verdict, where nothing else is lacking."""
    settings = tally.settings
    if verdict == "PASS" and settings.candidates and not (tally.confidence or settings.judge_error):
        if score <= tally.min_score or doubts - {"repeated", "selection", "chance"}:
            return None
        level = settings.level / (math.e if tally.repeats > 1 else 1)
        return more_cases_to_prove(score, cases, tally.min_score, level)
    settling = None if doubts - {"repeated"} else cases_to_settle(score, tally.min_score)
    return settling and max(settling - cases, 1)


def interval_of(tally: Tally) -> Interval:
    """The score's interval, which covers every reading of the cases, and the judge's errors.

    With `confidence` it is of the prefix: in a run that was cut short, the later answers are the fast ones.
    """
    intervals = []
    for outcomes in tally.readings(tally.prefix if tally.confidence else None):
        score, cases = score_of(outcomes, tally.repeats)
        if score is None:
            return 0.0, 1.0
        intervals.append(anytime(score, cases, tally.confidence) if tally.confidence else wilson(score, cases))
    whole = min(low for low, _ in intervals), max(high for _, high in intervals)
    return error.widened(whole) if (error := tally.settings.judge_error) else whole


def _on_score(tally: Tally, errors: int, pending: int) -> tuple[Verdict, list[str]]:
    """The verdict on the score alone, with the reason if it is UNDECIDED."""
    open_trials = " and ".join(f"{n:,} {what}" for n, what in ((errors, "in error"), (pending, "not run")) if n)
    could_flip = f"the trials that are open ({open_trials}) could decide it either way"
    if tally.confidence:
        straddles = f"at {tally.confidence * 100:g}% confidence the interval straddles the bar"
        if tally.settled:
            return tally.settled, []
        if open_trials:
            return "UNDECIDED", [could_flip]
        judging = [str(tally.settings.judge_error)] if tally.settings.judge_error else []
        return "UNDECIDED", [straddles, *(text for _, text in _spare_cases(tally.settings.sample)), *judging]
    bar, (outcomes, *independent) = Fraction(str(tally.min_score)), tally.readings()
    if (verdict := _side(outcomes, bar)) == "UNDECIDED":
        return verdict, [could_flip]
    if independent and _side(independent[0], bar) != verdict and (verdict == "PASS" or independent[0]):
        why = " and ".join(text for _, text in _spare_cases(tally.settings.sample))
        return "UNDECIDED", [f"{why}, and without those it is no {verdict}; add cases in other words"]
    error, score = tally.settings.judge_error, _range(outcomes)[verdict == "FAIL"]
    if error and error.explains(float(score), tally.min_score):
        return "UNDECIDED", [f"{error}, which is enough to explain a {verdict}"]
    return verdict, []


def _range(outcomes: bytearray) -> tuple[Fraction, Fraction]:
    """The score if every open trial fails, and if every one passes."""
    trials = len(outcomes)
    return Fraction(outcomes.count(Outcome.PASSED), trials), Fraction(trials - outcomes.count(Outcome.FAILED), trials)


def _side(outcomes: bytearray, bar: Fraction) -> Verdict:
    if not outcomes:
        return "UNDECIDED"
    least, most = _range(outcomes)
    return "PASS" if least >= bar and (least or least == most) else "FAIL" if most < bar else "UNDECIDED"


def _is_proven(tally: Tally, verdict: Verdict) -> bool:
    if verdict == "PASS":
        return _is_clear(tally, verdict) and score_p(tally) <= tally.settings.level
    return verdict == "FAIL" and _is_clear(tally, verdict) and shortfall_p(tally) <= tally.settings.fail_level


def _is_clear(tally: Tally, verdict: Verdict) -> bool:
    """Whether the whole interval is on the verdict's side of the bar, however the open trials go."""
    if tally.confidence:
        return True
    against = Outcome.FAILED if verdict == "PASS" else Outcome.PASSED
    closed = copy(tally)
    closed.outcomes = tally.outcomes.translate(bytes([against, against, *range(2, 256)]))
    intervals = interval_of(tally), interval_of(closed)
    return all(low >= tally.min_score if verdict == "PASS" else high < tally.min_score for low, high in intervals)


def _doubts(tally: Tally, verdict: Verdict) -> Iterator[tuple[Doubt, str]]:
    """Takes the marks at face value, and then allows for one thing after another until the proof is gone."""
    settings, plain = tally.settings, copy(tally)
    if verdict == "PASS" and TRAINED in settings.sample.spare:
        yield from _spare_cases(settings.sample)
        return
    level = settings.level if settings.candidates == 1 else ALPHA
    plain.settings = replace(settings, sample=Sample(), level=level, judge_error=None, bars=1)
    if not _is_clear(plain, verdict):
        return
    if not _is_proven(plain, verdict):
        yield "chance", "by the exact test it could still be chance"
        return
    plain.settings = replace(plain.settings, sample=settings.sample)
    if not _is_proven(plain, verdict):
        yield from _spare_cases(settings.sample)
        return
    plain.settings = replace(plain.settings, judge_error=settings.judge_error)
    if _is_proven(plain, verdict):
        so_far = f" ({settings.candidates:,} on these cases so far)" if settings.candidates else ""
        rivals = f"candidates{so_far}" if verdict == "PASS" else "bars"
        yield "selection", f"as one of several {rivals} it could be luck"
    else:
        yield "judge", f"{settings.judge_error}, so its errors could explain it"


def _spare_cases(sample: Sample) -> Iterator[tuple[Doubt, str]]:
    if copies := sample.spare.count(COPY):
        yield "repeated", f"{copies:,} of its {len(sample.spare):,} cases repeat an earlier input"
    if shown := sample.spare.count(SHOWN):
        yield "shown", f"its examples or instructions hold {shown:,} of the cases"
    if trained := sample.spare.count(TRAINED):
        yield "trained", f"its model was trained on {trained:,} of the test's cases (`trained_on`)"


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
