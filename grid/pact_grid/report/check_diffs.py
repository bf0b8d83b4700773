"""Two runs, check by check and field by field: what got worse behind an unchanged score."""

from collections import defaultdict
from collections.abc import Sequence

import duckdb

from pact.verdicts.paired import DiffVerdict, PairedComparison, verdict_on
from pact_grid.protocol.plan import FrozenModel
from pact_grid.report.uncompared import CellPair

CASES_KEPT = 10

# As for the score, the copies of one input are one case. Each repeat is paired with its like.
_GAINS = f"""
WITH sides AS (
    SELECT pair, side, case_id, content, repeat_index, marks
    FROM _trials JOIN pairs USING (run, cell) JOIN _cases USING (run, suite, position)
    ANTI JOIN lost USING (pair, side, position)
    WHERE repeat_index < repeats AND position < counted AND status != 'error' AND length(marks) > 1
), marked AS (
    SELECT pair, content, case_id, unnest(range(length(a.marks))) AS place,
        unnest(string_split(a.marks, '')) AS before, unnest(string_split(b.marks, '')) AS after
    FROM (FROM sides WHERE side = 0) a JOIN (FROM sides WHERE side = 1) b USING (pair, case_id, content, repeat_index)
), gains AS (
    SELECT pair, place, avg((after = '1')::INT - (before = '1')::INT) AS gain,
        min(case_id) FILTER (after < before) AS case_id
    FROM marked WHERE before != '-' AND after != '-' GROUP BY pair, place, content
)
SELECT pair, place, count(*), count_if(gain > 0), count_if(gain < 0), avg(gain),
    min(case_id, {CASES_KEPT}) FILTER (gain < 0)
FROM gains GROUP BY pair, place HAVING count_if(gain != 0) > 0 ORDER BY pair, place
"""


class CheckDiff(FrozenModel):
    """A check or field on which some case flipped, with the paired test on the cases that it marked in both runs."""

    id: str
    before: float | None
    after: float | None
    cases: int
    better: int
    worse: int
    difference: float
    p_value: float
    adjusted_p: float
    """By Bonferroni's method, over all such checks and fields of all the cells."""
    change: DiffVerdict
    worse_cases: tuple[str, ...]
    """The ids of the first cases that got worse."""


def check_diffs(tables: duckdb.DuckDBPyConnection, pairs: Sequence[CellPair]) -> dict[int, list[CheckDiff]]:
    """For each pair whose suite has several marks, those that moved. `tables` has the views `pairs` and `lost`.

    The tests are two-sided, so a false regression among them has a chance of at most 2.5%. The cells' own tests take
    the other half of the 5%. A mark with no flip cannot raise an alarm, and so does not count among the tests.
    """
    found: dict[int, list[CheckDiff]] = defaultdict(list)
    rows = tables.sql(_GAINS).fetchall()
    for number, place, *figures, cases in rows:
        pair, sums = pairs[number], PairedComparison(*figures)
        before, after = (side.result.checks[place] for side in (pair.before, pair.after))
        adjusted = min((chance := pair.p_value(sums)) * len(rows), 1.0)
        test = {"p_value": chance, "adjusted_p": adjusted, "change": verdict_on(sums, adjusted)}
        scores = {"id": after.id, "before": before.score, "after": after.score, "worse_cases": cases or ()}
        found[number].append(CheckDiff.model_validate(scores | vars(sums) | test))
    return found
