"""What each trial still needs, once the run's own log and earlier runs are taken into account."""

from collections.abc import Mapping, Sequence
from enum import IntEnum
from functools import cache

from pact.evals.cases import CaseSet, case_from
from pact.verdicts.tally import Outcome, Tally
from pact_grid.plan.reuse_check import ProbedServers, ReuseCheck
from pact_grid.protocol.plan import Cell, Plan
from pact_grid.runlog.attempts import grading_key
from pact_grid.runlog.chain import attempt_in
from pact_grid.runlog.mark_rows import MarkRows
from pact_grid.store.reuse import ReuseIndex


class TrialNeed(IntEnum):
    """The work that is left for one trial."""

    NOTHING = 0
    COPY = 1
    """Its answer and its grade are on record."""
    GRADE = 2
    ANSWER = 3


_FROM_OUTCOME = bytes([TrialNeed.ANSWER, TrialNeed.ANSWER]).ljust(256, bytes([TrialNeed.NOTHING]))


def called_for(plan: Plan, cell: Cell, need: TrialNeed) -> tuple[str, ...]:
    """The bindings that a trial with this need may call. The first sets its pace."""
    own = cell.answering if need == TrialNeed.ANSWER else ()
    return tuple(dict.fromkeys((*own, *plan.suites[cell.suite].judges.values()))) if need >= TrialNeed.GRADE else ()


def bindings_needed(plan: Plan, needs: Sequence[bytearray]) -> set[str]:
    """The bindings that any trial still has to call."""
    left = ((cell, need) for cell, row in zip(plan.cells, needs, strict=True) for need in TrialNeed if need in row)
    return {name for cell, need in left for name in called_for(plan, cell, need)}


def needs_of(
    plan: Plan,
    cases: Mapping[str, CaseSet],
    tallies: Sequence[Tally],
    index: ReuseIndex | None,
    check: ReuseCheck | None = None,
) -> list[bytearray]:
    """One `TrialNeed` for each trial of each cell. With no `check`, every hosted server counts as unchanged."""
    check = check or ReuseCheck(None, ProbedServers())
    cells = zip(plan.cells, tallies, plan.tallies([tally.settings.sample for tally in tallies]), strict=True)
    return [_needs(plan, cell, cases[cell.suite], tally, empty, index, check) for cell, tally, empty in cells]


def on_record(
    plan: Plan, cases: Mapping[str, CaseSet], index: ReuseIndex | None, check: ReuseCheck | None = None
) -> list[bool]:
    """For each cell of a plan that is yet to run, whether earlier runs hold all its answers and grades."""
    needs = needs_of(plan, cases, plan.tallies(plan.samples(cases)), index, check)
    return [max(row, default=0) <= TrialNeed.COPY for row in needs]


def _needs(
    plan: Plan, cell: Cell, cases: CaseSet, tally: Tally, foreseen: Tally, index: ReuseIndex | None, check: ReuseCheck
) -> bytearray:
    if tally.settled:
        return bytearray(len(tally.outcomes))
    needs = tally.outcomes.translate(_FROM_OUTCOME)
    if index is None or not needs or cell.slo.is_timed or not cell.reusable or not index.knows(cell.key):
        return needs
    suite = plan.suites[cell.suite]

    @cache
    def stand(run: str, bindings: tuple[str, ...]) -> bool:
        # An answer that went without a default temperature is none for the same temperature once the user writes it.
        if not index.left_out(run, cell.key) <= set(cell.default_temperatures):
            return False
        return all(check.stands(run, plan.bindings[name]) for name in bindings)

    def marks(case: str, repeat: int) -> Sequence[int]:
        return rows.row(attempt_in(index.fetch(cell.key, case, repeat)[1])) if tally.stops_on_marks else ()

    models, judges, rows = cell.answering, tuple(suite.judges.values()), MarkRows(suite)
    for trial, need in enumerate(needs):
        position, repeat = divmod(trial, suite.repeats)
        if need == TrialNeed.NOTHING:
            foreseen.record(trial, Outcome(tally.outcomes[trial]), tally.marks_of(trial))
        elif known := index.find(cell.key, (case := case_from(cases[position])).key, repeat):
            graded = known.outcome > Outcome.ERROR and known.grading == grading_key(suite, case)
            if stand(known.run, models):
                needs[trial] = TrialNeed.COPY if graded and stand(known.run, judges) else TrialNeed.GRADE
            if needs[trial] == TrialNeed.COPY:
                foreseen.record(trial, Outcome(known.outcome), marks(case.key, repeat))
        if foreseen.settled:
            needs[trial + 1 :] = bytes(len(needs) - trial - 1)
            break
    return needs
