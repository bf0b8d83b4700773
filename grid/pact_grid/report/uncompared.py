"""What was asked of the earlier of two runs, and is not asked of the later. Equal scores say nothing about it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pact.digests import digest
from pact.evals.cases import LABELLED_BY, PROMOTED_FROM, case_from
from pact.evals.state_check import References
from pact.verdicts.paired import PairedComparison
from pact_grid.protocol.plan import BoundTool, Cell, SuitePlan
from pact_grid.protocol.text import counted
from pact_grid.results.history import History
from pact_grid.results.report import CellReport, Report
from pact_grid.store.store import Store


class DiffedRun:
    """One of the two runs of a diff."""

    def __init__(self, store: Store, run: str) -> None:
        self.report: Report = store.report(run)
        self._history = History(store.log(run))
        self.plan = self._history.plan
        self._cases: dict[str, list[str]] = {}

    def side(self, number: int) -> "DiffedCell":
        cell = self.plan.cells[number]
        return DiffedCell(self, number, cell, self.plan.suites[cell.suite], self.report.cells[number])

    def cases(self, suite: str) -> list[str]:
        """By position, a digest of all that a case gives the agent and the checks. It reads the whole log."""
        if suite not in self._cases:
            found = self._history.fold().cases(suite)
            self._cases[suite] = [_content(found[position]) for position in range(len(found))]
        return self._cases[suite]


def _content(line: bytes) -> str:
    case = case_from(line)
    fields = {name: value for name, value in case.fields.items() if name not in (LABELLED_BY, PROMOTED_FROM)}
    return digest([case.id, case.input, case.expected, repr(sorted(fields.items()))])


@dataclass(frozen=True)
class DiffedCell:
    """One cell of a diffed run, with its plan and its result."""

    run: DiffedRun
    number: int
    cell: Cell
    suite: SuitePlan
    result: CellReport

    @property
    def counted(self) -> int:
        """How many cases, from the first, its verdict rests on."""
        return (self.result.trials + self.result.pending) // self.suite.repeats

    @property
    def tools(self) -> dict[str, BoundTool]:
        return self.run.plan.toolsets.get(self.cell.toolset or "", {})

    @property
    def user(self) -> dict[str, Any] | None:
        """The model that plays the user."""
        return self.run.plan.bindings[self.cell.user].identity() if self.cell.user else None

    @property
    def references(self) -> References:
        return self.run.plan.references.get(self.cell.references or "", {})

    @property
    def policies(self) -> list[tuple[str, Any]]:
        cast = self.run.plan.strategies[self.cell.strategy].walk()
        return [(path, policy.data()) for path, each in cast for policy in each.policies]


@dataclass(frozen=True)
class CellPair:
    """A cell of the earlier run, and the one that it is compared with in the later."""

    before: DiffedCell
    after: DiffedCell

    @property
    def graded_alike(self) -> bool:
        return self.before.suite.checks_key == self.after.suite.checks_key

    @property
    def has_a_part(self) -> bool:
        """Whether either run had only some of the suite's cases."""
        return bool(self.before.suite.part_of or self.after.suite.part_of)

    @property
    def same_cases(self) -> bool:
        return self.before.suite.cases_digest == self.after.suite.cases_digest

    def p_value(self, sums: PairedComparison) -> float:
        """Where either cell could stop on its answers, one that holds wherever it stopped."""
        return sums.peeking_p_value if self.before.suite.confidence or self.after.suite.confidence else sums.p_value

    @cached_property
    def lost(self) -> list[int]:
        """The positions of the cases that were scored before, and are gone or edited."""
        if self.same_cases:
            return []
        were, are = (side.run.cases(side.cell.suite) for side in (self.before, self.after))
        kept = set(are)
        return [position for position, case in enumerate(were[: self.before.counted]) if case not in kept]


def uncompared(old: DiffedRun, new: DiffedRun, pairs: Sequence[CellPair], shared: Sequence[int]) -> tuple[str, ...]:
    """Each change that could hide a regression, once. `shared` is how many cases each pair was compared on."""
    causes = [] if pairs else ["no cell has its like in the other run"]
    for run in (old, new):
        parts = (name for name, suite in run.plan.suites.items() if suite.part_of)
        causes += (f"run {run.report.run} has only a part of suite {name}" for name in parts)
    for pair, cases in zip(pairs, shared, strict=True):
        found = [*_of_suite(pair), *_of_contract(pair), *_of_tools(pair)]
        if not (found or cases or pair.before.cell.unsupported or pair.after.cell.unsupported):
            found = [f"two cells of suite {pair.after.cell.suite} share no graded case"]
        causes += found
    return tuple(dict.fromkeys((*causes, *_of_removed(old, pairs), *_of_added(old, new), *_of_own_models(old, new))))


def _of_suite(pair: CellPair) -> Iterator[str]:
    was, now, suite = pair.before.suite, pair.after.suite, f"suite {pair.before.cell.suite}"
    if not pair.graded_alike and pair.before.run.plan.rules != pair.after.run.plan.rules:
        yield "the runs were graded by different editions of PACT's rules, so run the earlier workspace again"
    elif not pair.graded_alike:
        yield f"the {'judge' if was.checks_digest == now.checks_digest else 'checks'} of {suite} changed"
    for name in ("min_score", "repeats") if now.part_of else ("min_score", "confidence", "repeats"):
        if (getattr(now, name) or 0) < (getattr(was, name) or 0):
            yield f"the {name} of {suite} was lowered"
    bars = [{bar.place: bar.min_score for bar in each.bars()} for each in (was, now)]
    for bar in was.bars() if pair.graded_alike else ():
        if bars[1].get(bar.place, 0) < bar.min_score:
            yield f"the min_score of `{bar.id}` in {suite} was lowered"
    players = [(side.user, side.run.plan.strategies[side.cell.strategy].user) for side in (pair.before, pair.after)]
    if pair.before.user and players[0] != players[1]:
        yield f"the simulated user of {suite} changed"
    if not pair.lost and any(pair.after.references.get(key, old) != old for key, old in pair.before.references.items()):
        yield f"the reference calls of {suite} lead to other states"
    if pair.lost and not now.part_of:
        yield f"{suite} has {counted(len(pair.lost), 'scored case')} gone or edited"
    moved = (was.min_score, was.confidence, bars[0]) != (now.min_score, now.confidence, bars[1])
    if moved and pair.after.result.stopped_early and pair.after.counted < pair.before.counted:
        yield f"{suite} stops sooner under its new bar"


def _of_contract(pair: CellPair) -> Iterator[str]:
    was, now = pair.before.cell, pair.after.cell
    if (now.baseline_bar or 0) < (was.baseline_bar or 0):
        yield f"`{was.agent}` is asked for less of a baseline"
    limits = {(figure, statistic): limit for figure, statistic, limit in now.slo.limits()}
    for figure, statistic, limit in was.slo.limits():
        found = limits.get((figure, statistic))
        if found is None or (found < limit if figure == "throughput" else found > limit):
            yield f"{was.agent}'s SLO on {figure} was loosened"
    if now.slo.is_timed and (now.slo.concurrency or 1) < (was.slo.concurrency or 1):
        yield f"{was.agent}'s SLO is measured under less load"
    if was.hardware_limit and (not now.hardware_limit or now.hardware_limit > was.hardware_limit):
        yield f"{was.agent}'s hardware limit was loosened"
    if any(policy not in pair.after.policies for policy in pair.before.policies):
        yield f"a policy of {was.agent} is gone or edited"


def _of_tools(pair: CellPair) -> Iterator[str]:
    """Results that stand in for a tool are a part of the cases."""
    for name, was in pair.before.tools.items():
        if not (now := pair.after.tools.get(name)):
            continue
        if was.live and not now.live:
            yield f"the tool {name} is no longer called live"
        elif not now.live and any(result not in _results(now) for result in _results(was)):
            yield f"results that stand in for the tool {name} are gone or edited"


def _results(tool: BoundTool) -> tuple[object, ...]:
    return *(tool.tool.canned or ()), *tool.recorded


def _of_removed(old: DiffedRun, pairs: Sequence[CellPair]) -> Iterator[str]:
    paired = {pair.before.number for pair in pairs}
    tasks = {(pair.before.cell.agent, pair.before.cell.suite) for pair in pairs}
    removed = [cell for number, cell in enumerate(old.report.cells) if number not in paired]
    if passed := sum(cell.verdict == "PASS" for cell in removed):
        yield f"there is no like of {counted(passed, 'cell')} that passed"
    for cell in removed:
        if cell.cases and (cell.agent, cell.suite) not in tasks:
            yield f"no cell of {cell.agent} on suite {cell.suite} has its like"


def _of_added(old: DiffedRun, new: DiffedRun) -> Iterator[str]:
    """A new suite leaves every earlier cell as it was, and may still break an agent's contract."""
    known = {(cell.agent, cell.suite) for cell in old.report.cells}
    passed, passes = ({each.agent for each in run.report.recommendations if each.chosen} for run in (old, new))
    for cell in new.report.cells:
        if cell.agent in passed - passes and (cell.agent, cell.suite) not in known and cell.verdict != "PASS":
            yield f"{cell.agent} met its contract, and does not pass the new suite {cell.suite}"


def _of_own_models(old: DiffedRun, new: DiffedRun) -> Iterator[str]:
    """Under one matrix an agent can move to a worse model, and leave every cell as it was."""
    passed, passes = (
        {each.agent for each in run.report.recommendations if each.today and each.today.passes} for run in (old, new)
    )
    for agent in sorted((passed - passes) & new.plan.agents.keys()):
        if (model := new.plan.agents[agent].model) != old.plan.agents[agent].model:
            yield f"{agent} passed on its own model, and has no pass on {model or 'one now'}"
