"""A part of a suite, as `--case`, `--limit` and `--failed` choose it, and the plan for only that part."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import islice

from pact.errors import Diagnostic, PactError, Place, refusal, suggestion
from pact.evals.cases import CaseSet, CaseSetBuilder, case_from
from pact_grid.plan.matrix import Candidate, Selection
from pact_grid.protocol.plan import Cell, Plan
from pact_grid.store.failures import latest_failures
from pact_grid.store.store import Store

Positions = Mapping[str, Sequence[int]]
"""By suite, the positions of the chosen cases in its shared order."""
_MOST_NAMED = 500


def chosen_positions(
    suites: Mapping[str, CaseSet], cells: Sequence[tuple[Candidate, str]], selection: Selection, store: Store
) -> Positions:
    """The cases that all of the selection's choices leave. A suite with none is left out.

    The shared order is a shuffle, so its first cases are a fair sample, and the same one each time.
    """
    if selection.limit is not None and selection.limit < 1:
        raise refusal("--limit", f"{selection.limit} is less than 1", "invalid-value", "ask for more, or leave it out")
    if named := set(selection.cases):
        _require_scored(selection.cases, suites.values())
    failed = _failed_ids(cells, store) if selection.failed else None
    chosen = {}
    for name, cases in suites.items():
        positions: Iterable[int] = range(len(cases))
        if failed is not None:
            positions = _with_ids(cases, positions, failed[name])
        if named:
            positions = _with_ids(cases, positions, named)
        # A suite that has no case at all is kept, for the planner to refuse.
        if (kept := list(islice(positions, min(selection.limit or len(cases), len(cases))))) or not len(cases):
            chosen[name] = kept
    if not chosen:
        cause = f"none of {'these' if named else 'the'} cases failed or was in error when it was last run"
        raise refusal("--failed", cause, "no-failed-cases", "leave the flag out; only a whole run gives a verdict")
    return chosen


def narrowed(
    plan: Plan, suites: Mapping[str, CaseSet], chosen: Positions, selection: Selection
) -> tuple[Plan, dict[str, CaseSet]]:
    """A plan of whole suites, cut down to the chosen cases. Every key stays, so that a whole run reuses its trials."""
    parts = {name: _part(suites[name], each) for name, each in chosen.items() if len(each) < len(suites[name])}
    plans, warnings = dict(plan.suites), list(plan.warnings)
    for name, cases in parts.items():
        whole = plans[name].cases
        sizes = {"cases": len(cases), "part_of": whole, "model_labelled": cases.model_labelled}
        # With no verdict to settle, nothing stops early.
        plans[name] = plans[name].model_copy(update=sizes | {"cases_digest": cases.digest, "confidence": None})
        warnings.append(f"this run has {len(cases):,} of the {whole:,} cases of `{name}`, and proves nothing about it")
    cells = tuple(_with_cases_at(cell, chosen[cell.suite]) for cell in plan.cells)
    flags = _flags(suites, chosen, selection)
    changes = {"suites": plans, "cells": cells, "warnings": tuple(warnings), "flags": (*plan.flags, *flags)}
    for name in parts.keys() & plan.requests.keys():
        kept = {case.key for case in parts[name].every_case()}
        requests = tuple((key if key in kept else "", calls) for key, calls in plan.requests[name])
        plan = plan.model_copy(update={"requests": plan.requests | {name: requests}})
    return plan.model_copy(update=changes), {**suites, **parts}


def _flags(suites: Mapping[str, CaseSet], chosen: Positions, selection: Selection) -> list[str]:
    """The flags that choose these cases again. What `--failed` takes changes with each run, so its cases are named."""
    if selection.failed and sum(map(len, chosen.values())) <= _MOST_NAMED:
        ids = {case_from(suites[name][position]).id for name, positions in chosen.items() for position in positions}
        return [f"--case={name}" for name in sorted(ids)]
    flags = [f"--case={name}" for name in selection.cases]
    flags += [f"--limit={selection.limit}"] if selection.limit else []
    return [*flags, "--failed"] if selection.failed else flags


def _with_ids(cases: CaseSet, positions: Iterable[int], ids: Collection[str]) -> Iterable[int]:
    return (position for position in positions if case_from(cases[position]).id in ids)


def _require_scored(ids: Sequence[str], suites: Collection[CaseSet]) -> None:
    scored = {case.id for cases in suites for case in cases.scored_cases()}
    if not (missing := [name for name in dict.fromkeys(ids) if name not in scored]):
        return
    splits = {case.id: case.split for cases in suites for case in cases.every_case()}
    faults = []
    for name in missing:
        if name in splits:
            cause, fix = f"the case `{name}` is in the `{splits[name]}` split", "name one of `test`, which a run scores"
        else:
            cause, fix = f"unknown case `{name}`", suggestion(name, scored)
        faults.append(Diagnostic(Place("--case"), cause, "unknown-case", fix))
    raise PactError(*faults)


def _failed_ids(cells: Sequence[tuple[Candidate, str]], store: Store) -> Mapping[str, set[str]]:
    """By suite, what any of these cells failed. If none of an agent's has run, its other cells' failures count."""
    known, ids = latest_failures(store), defaultdict[str, set[str]](set)
    by_task = defaultdict[tuple[str, str], list[Candidate]](list)
    for candidate, suite in cells:
        by_task[candidate.agent, suite].append(candidate)
    if not by_task.keys() & {(cell.agent, cell.suite) for cell in known}:
        raise refusal("--failed", "no run has had these agents and suites", "no-runs", "run them without the flag")
    for (agent, suite), candidates in by_task.items():
        ran = [cell for cell in known if (cell.agent, cell.suite) == (agent, suite)]
        own = [
            cell
            for cell in ran
            for each in candidates
            if (cell.variant, cell.model, cell.adapter) == (each.variant, each.model, each.adapter)
            and each.precision in (None, cell.precision)
        ]
        ids[suite].update(*(known[cell] for cell in own or ran))
    return ids


def _part(cases: CaseSet, positions: Sequence[int]) -> CaseSet:
    builder = CaseSetBuilder()
    for position in sorted(positions, key=cases.numbers.__getitem__):
        builder.restore(case_from(cases[position]))
    return builder.finish()


def _with_cases_at(cell: Cell, positions: Sequence[int]) -> Cell:
    marks = {name: bytes.fromhex(text) for name in ("passed_by_nothing", "trained") if (text := getattr(cell, name))}
    return cell.model_copy(update={name: bytes(map(each.__getitem__, positions)).hex() for name, each in marks.items()})
