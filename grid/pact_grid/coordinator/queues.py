"""Trials that wait, as cursors over each cell's needs: nothing is held for a trial until it is handed out."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from pact.verdicts.tally import Tally
from pact_grid.plan.needs import TrialNeed, called_for
from pact_grid.protocol.plan import Cell, Plan

TrialId = tuple[int, int]
"""A cell's number, and the trial's number in it."""

_LOOKAHEAD = 32
"""With early stopping, how many cases past the completed prefix may be under way, at least."""
_SUSPECT_GROUPS = 8


class TrialQueue:
    """The trials with one need, of cells that differ only in their adapter. A case's adapters go out together."""

    def __init__(self, cells: list[int], need: TrialNeed, needs: Sequence[bytearray], tallies: Sequence[Tally]) -> None:
        # An unsupported cell has no trials, and would hold the others at its horizon of 0.
        self._cells = [(cell, needs[cell], tallies[cell]) for cell in cells if needs[cell]]
        self._need = need
        self._cursor = 0

    def next_trial(self) -> int | None:
        found = (needs.find(self._need, self._cursor) for _, needs, tally in self._cells if not tally.settled)
        if (trial := min((trial for trial in found if trial >= 0), default=None)) is not None:
            self._cursor = trial
        return trial

    def take(self, most: int, paced: bool) -> list[TrialId]:
        taken: list[TrialId] = []
        cells = [(cell, needs, tally) for cell, needs, tally in self._cells if not tally.settled]
        # Regrading is not paced: the prefix may wait for answers from a queue that has stopped.
        end = min((_horizon(tally, paced and self._need == TrialNeed.ANSWER) for _, _, tally in cells), default=0)
        while len(taken) < most and (start := self.next_trial()) is not None and start < end:
            self._cursor = min(start + -((len(taken) - most) // len(cells)), end)
            trials = range(start, self._cursor)
            taken += [(cell, trial) for trial in trials for cell, needs, _ in cells if needs[trial] == self._need]
        return taken


def _horizon(tally: Tally, paced: bool) -> int:
    if tally.confidence is None or not paced:
        return len(tally.outcomes)
    return min(tally.prefix + max(_LOOKAHEAD, tally.prefix // 4), tally.cases) * tally.repeats


@dataclass(eq=False)
class ModelQueue:
    """The queues that call the same models, in order: a cell's shared prefix then stays in the engine's cache."""

    bindings: tuple[str, ...]
    """The first sets the pace."""
    queues: deque[TrialQueue] = field(default_factory=deque)
    trials: int = 0

    def has_work(self) -> bool:
        while self.queues and self.queues[0].next_trial() is None:
            self.queues.popleft()
        return bool(self.queues)

    def take(self, most: int, paced: bool = True) -> list[TrialId]:
        taken: list[TrialId] = []
        for queue in self.queues if self.has_work() else ():
            if len(taken) >= most:
                break
            taken += queue.take(most - len(taken), paced)
        return taken


@dataclass(eq=False)
class TrialGroup:
    """The trials that need the same engines, which are reserved together. Those that need none are one group."""

    served: tuple[str, ...]
    model_queues: list[ModelQueue] = field(default_factory=list)
    suspects: deque[dict[TrialId, ModelQueue]] = field(default_factory=deque)
    """Trials that were under way when a worker or engine died. Each batch is retried with nothing beside it."""
    timed_at: int | None = None
    """For cells with a latency SLO: the concurrency to hold, with one worker, and no other cell's calls beside."""
    under_way: int = 0
    deaths: int = 0
    """Deaths since the last result."""

    @property
    def bindings(self) -> list[str]:
        return list(dict.fromkeys(name for queue in self.model_queues for name in queue.bindings))

    @property
    def trials(self) -> int:
        return sum(queue.trials for queue in self.model_queues)

    def has_work(self) -> bool:
        return bool(self.suspects) or any(queue.has_work() for queue in self.model_queues)

    def suspect(self, lost: dict[TrialId, ModelQueue]) -> None:
        """Queues lost trials again, in smaller batches each time, until one that kills its worker stands alone."""
        trials = list(lost.items())
        size = -(-len(trials) // _SUSPECT_GROUPS) or 1
        self.suspects += (dict(trials[start : start + size]) for start in range(0, len(trials), size))


def _is_slowed_by_batches(plan: Plan, cell: Cell) -> bool:
    """Whether its trials have a budget of time, of which other requests to an engine on CPUs would take a part."""
    launches = (plan.bindings[name].launch for name in cell.bindings)
    on_cpus = any(launch and not launch.gpus for launch in launches)
    return on_cpus and any(each.budget.time for _, each in plan.strategies[cell.strategy].walk())


def trial_groups(
    plan: Plan, needs: Sequence[bytearray], tallies: Sequence[Tally]
) -> tuple[TrialGroup, list[TrialGroup]]:
    """The group of trials that call no model, and the groups of the rest."""
    by_model: dict[tuple[tuple[str, ...], int | None, int | None], ModelQueue] = {((), None, None): ModelQueue(())}
    for cells in plan.siblings():
        for need in (TrialNeed.COPY, TrialNeed.GRADE, TrialNeed.ANSWER):
            if trials := sum(needs[cell].count(need) for cell in cells):
                bindings, slo = called_for(plan, plan.cells[cells[0]], need), plan.cells[cells[0]].slo
                timed_at, alone = (slo.concurrency, cells[0]) if slo.is_timed else (None, None)
                if not slo.is_timed and need == TrialNeed.ANSWER and _is_slowed_by_batches(plan, plan.cells[cells[0]]):
                    timed_at = 1
                elif not timed_at and need == TrialNeed.ANSWER and plan.cells[cells[0]].suite in plan.requests:
                    # One worker must have all the trials of a batch, since it runs the program for them.
                    timed_at = plan.bindings[bindings[0]].worker_concurrency
                queue = by_model.setdefault((bindings, timed_at, alone), ModelQueue(bindings))
                queue.queues.append(TrialQueue(cells, need, needs, tallies))
                queue.trials += trials
    recorded = TrialGroup((), [by_model.pop(((), None, None))])
    groups: dict[tuple[tuple[str, ...], int | None], TrialGroup] = {}
    for (_, timed_at, _), queue in by_model.items():
        served = tuple(sorted(name for name in queue.bindings if plan.bindings[name].launch))
        groups.setdefault((served, timed_at), TrialGroup(served, timed_at=timed_at)).model_queues.append(queue)
    return recorded, list(groups.values())
