"""The store's memory of each candidate's level, by which the 5% chance of a wrong proof holds across commands.

It is a file of its own, so that it outlasts the runs. A plan holds its cells' levels, so nothing else reads this file.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from typing import NamedTuple

import msgspec
from filelock import FileLock

from pact.edits import atomic_file
from pact.errors import PactError, refusal
from pact.evals.cases import Case, CaseSet
from pact.verdicts.intervals import ALPHA
from pact.verdicts.levels import Levels
from pact_grid.protocol.axes import CandidateKey
from pact_grid.protocol.plan import Cell, CellKind, Plan
from pact_grid.results.history import History
from pact_grid.runlog.records import CasesRecord
from pact_grid.store.store import Store, has_purpose

HAS_LEVELS = "has_levels"
"""In a run's `local` facts: this store gave it its levels."""
_FILE = "levels.json"
_CASES_COMPARED = 32
"""The shared order is a shuffle by digest, so two suites that share many cases share some of their first ones."""


class Entrant(NamedTuple):
    """A candidate that asks for a level."""

    agent: str
    tests: Sequence[tuple[str, CaseSet]]
    """For each of its suites, a key that changes with all that can change its answers, and the cases."""
    workspace_agents: Collection[str]
    weight: float = 1

    @classmethod
    def of(cls, plan: Plan, cells: Sequence[Cell], cases: Mapping[str, CaseSet], weight: float = 1) -> "Entrant":
        return cls(cells[0].agent, [(cell.key, cases[cell.suite]) for cell in cells], plan.agents.keys(), weight)


class Share(NamedTuple):
    """A candidate's level, and how many candidates its agent has had on those cases."""

    level: float
    candidates: int


@dataclass(eq=False)
class _Sample:
    """Some of the cases that an agent's candidates were tried on, with their levels."""

    cases: set[str] = field(default_factory=set)
    levels: Levels = field(default_factory=Levels)
    later_names: set[str] = field(default_factory=set)
    """Those that the agent has had since, and those of its copies."""


@dataclass
class _Ledger:
    """The contents of the file."""

    agents: dict[str, list[_Sample]] = field(default_factory=dict)
    runs: set[str] = field(default_factory=set)
    """Those whose candidates it has."""

    def shares(self, entrants: Sequence[Entrant]) -> list[Share]:
        """A candidate that has several suites gets the lowest of their levels, since it may fall short on any."""
        samples: dict[tuple[str, str], list[_Sample]] = {}
        first_cases, tests = cache(_first_cases), []
        asking, keys = defaultdict[_Sample, list[tuple[str, float]]](list), defaultdict[str, set[str]](set)
        for entrant in entrants:
            keys[entrant.agent].update(key for key, _ in entrant.tests)
        for entrant in entrants:
            own, agent = set(), entrant.agent
            for key, cases in entrant.tests:
                if (agent, cases.digest) not in samples:
                    found = self._samples_with(entrant, keys[agent], first_cases(cases))
                    samples[agent, cases.digest] = _with_cases(found, cases, first_cases(cases))
                own |= {(sample, key) for sample in samples[agent, cases.digest]}
            for sample, key in own:
                asking[sample].append((key, entrant.weight))
            tests.append([(sample.levels, key) for sample, key in own])
        for sample, candidates in asking.items():
            sample.levels.admit(candidates)
        return [min(Share(levels.given[key], levels.candidates) for levels, key in own) for own in tests]

    def _samples_with(self, entrant: Entrant, keys: set[str], first: set[str]) -> list[_Sample]:
        """The agent's samples that these cases overlap, so that an edit to a suite resets nothing. Else a new one.

        Under a new name it is known by the `keys` of its candidates, or else takes the place of an agent that is gone.
        """
        names = {
            sample: {name, *sample.later_names}
            for name, samples in self.agents.items()
            for sample in samples
            if first & sample.cases
        }
        if own := [sample for sample in names if entrant.agent in names[sample]]:
            return own
        found = [sample for sample in names if not keys.isdisjoint(sample.levels.given)]
        found = found or [sample for sample in names if names[sample].isdisjoint(entrant.workspace_agents)]
        for sample in found:
            sample.later_names.add(entrant.agent)
        if not found:
            self.agents.setdefault(entrant.agent, []).extend(found := [_Sample()])
        return found


def _with_cases(samples: list[_Sample], cases: CaseSet, first: set[str]) -> list[_Sample]:
    """Brings the samples' cases up to date."""
    unscored = (case for case in cases.every_case() if case.split not in ("", "test")) if cases.has_splits else ()
    known = set().union(*(sample.cases for sample in samples)) - first
    split_off = known.intersection(map(_short_digest, unscored)) if known else set()
    for sample in samples:
        if sample.cases & split_off:
            # What a split leaves is a second test with a luck of its own, so each candidate needs a second level.
            sample.levels.given.clear()
        sample.cases = (sample.cases | first) - split_off
    return samples


def _first_cases(cases: CaseSet) -> set[str]:
    return set(map(_short_digest, islice(cases.scored_cases(), _CASES_COMPARED)))


def _short_digest(case: Case) -> str:
    return case.content[:12]


def shares_for(store: Store, entrants: Sequence[Entrant]) -> list[Share]:
    """Each candidate's share: the one that it was first given on these cases, or else a new one, which is kept."""
    with _edited(store) as ledger:
        return ledger.shares(entrants)


def next_level(store: Store, agent: str, cases: CaseSet, candidates: int, agents: Collection[str]) -> float:
    """The level that each of so many new candidates would get, in a workspace of these `agents`. Nothing is kept."""
    entrants = [Entrant(agent, [(str(number), cases)], agents) for number in range(candidates)]
    return _read(store).shares(entrants)[0].level


def with_levels(plan: Plan, cases: Mapping[str, CaseSet], store: Store, run: str | None) -> Plan:
    """The plan with a level for each candidate that has none. With no `run` they are foreseen, and not kept."""
    options = [cells for cells in _options(plan, run or "") if cells[0].level is None]
    if not options or store.is_of_searches:
        return plan
    entrants = [Entrant.of(plan, cells, cases) for cells in options]
    shares = shares_for(store, entrants) if run else _read(store).shares(entrants)
    share_of = {id(cell): share._asdict() for cells, share in zip(options, shares, strict=True) for cell in cells}
    return plan.model_copy(update={"cells": tuple(c.model_copy(update=share_of.get(id(c))) for c in plan.cells)})


def keep_levels(store: Store) -> None:
    """Takes in every run's candidates, so that the runs may be deleted."""
    if store.runs():
        shares_for(store, [])


def _options(plan: Plan, run: str) -> list[list[Cell]]:
    """The cells of each candidate whose score the run shows. A part of a suite counts, since one may choose by it."""
    options = defaultdict[tuple[str, CandidateKey], list[Cell]](list)
    for cell in plan.cells:
        is_graded = plan.suites[cell.suite].checks and not (cell.unsupported or plan.attended)
        is_candidate = cell.kind not in (CellKind.GIVEN, CellKind.VECTORS) and not has_purpose(run)
        if is_graded and (is_candidate or cell.is_baseline):
            options[cell.agent, CandidateKey.of(cell)].append(cell)
    return list(options.values())


@contextmanager
def _edited(store: Store) -> Iterator[_Ledger]:
    with store.writing(), FileLock(store.path / "levels.lock"):
        yield (ledger := _read(store))
        with atomic_file(store.path / _FILE) as file:
            file.write(msgspec.json.encode(ledger))


def _read(store: Store) -> _Ledger:
    """The ledger, with the candidates of the runs that a cluster or an earlier release made, as one command's."""
    path = store.path / _FILE
    try:
        ledger = msgspec.json.decode(path.read_bytes(), type=_Ledger) if (is_kept := path.exists()) else _Ledger()
    except (OSError, msgspec.DecodeError) as error:
        cause = f"the candidates' levels cannot be read: {getattr(error, 'strerror', None) or error}"
        raise refusal(str(path), cause, "damaged-levels", "delete it, and it is rebuilt from the runs") from None
    runs, cases = store.runs(), dict[str, CaseSet]()
    unknown = (run for run in runs if run not in ledger.runs and not (is_kept and store.local(run).get(HAS_LEVELS)))
    entrants = {}
    for run in unknown:
        with suppress(PactError):
            for each in _entrants_of(History(store.log(run)), cases):
                entrants[each.agent, *((key, suite.digest) for key, suite in each.tests)] = each
    ledger.shares(list(entrants.values()))
    ledger.runs = set(runs)
    return ledger


def _entrants_of(history: History, known: dict[str, CaseSet]) -> list[Entrant]:
    """`known` has the cases that have been read so far, by their digest, and gets this run's."""
    suites = history.plan.suites
    if not (options := _options(history.plan, history.run)):
        return []
    if any(suite.cases_digest not in known for suite in suites.values()):
        next((entry for entry in history.entries() if not isinstance(entry.record, CasesRecord)), None)
        known |= {suite.cases_digest: history.cases(name) for name, suite in suites.items()}
    cases = {name: known[suite.cases_digest] for name, suite in suites.items()}
    return [Entrant.of(history.plan, cells, cases, cells[0].level or ALPHA) for cells in options]
