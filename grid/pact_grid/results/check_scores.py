"""A cell's score on each of its checks and fields."""

from collections.abc import Iterator

from pact.verdicts.tally import Outcome, Tally
from pact.verdicts.verdict import Verdict, interval_of, judge, score_of
from pact_grid.protocol.plan import SuitePlan
from pact_grid.results.report import CheckScore


def check_scores(suite: SuitePlan, tally: Tally, rows: bytearray) -> Iterator[CheckScore]:
    """`rows` has a row of marks for each of the tally's trials. Only the trials that count are scored."""
    marks, end = suite.all_marks(), len(tally.counted())
    bars: dict[int, Verdict] = {
        bar.place: "UNDECIDED" if suite.part_of else judge(part).verdict for bar, part in tally.bars_alone()
    }
    for place, mark in enumerate(marks):
        outcomes = rows[place :: len(marks)]
        score, cases = score_of(outcomes[:end], tally.repeats)
        yield CheckScore(
            id=mark.id,
            kind="check" if mark.field_of is None else "field",
            score=score,
            interval=None if score is None else interval_of(tally.of_one_mark(outcomes, mark.judged)),
            cases=cases,
            failed=outcomes.count(Outcome.FAILED, 0, end),
            min_score=mark.min_score,
            verdict=bars.get(place),
        )
