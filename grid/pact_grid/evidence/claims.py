"""Holds what a sealed report, lock or campaign says against what its runs' logs give today."""

from collections.abc import Callable, Iterator, Mapping
from copy import copy
from dataclasses import asdict, is_dataclass, replace
from importlib.resources.abc import Traversable
from math import isclose
from typing import Any, NamedTuple

from pydantic import BaseModel

from pact.ir.agent import BASE, Variant, split_pin
from pact.ir.learning import NearestExamples
from pact.ir.strategy import Strategy
from pact.loader.validation import validate
from pact.loader.yaml_nodes import read_yaml
from pact.verdicts.intervals import ALPHA
from pact.verdicts.paired import compare
from pact.verdicts.proof import retention, score_p
from pact_grid.evidence.certificate import Certificate
from pact_grid.evidence.corrections import of_baseline, of_cells
from pact_grid.evidence.findings import SealFinding, disagreement
from pact_grid.evidence.sealed_files import CAMPAIGN_RESULT, CAMPAIGNS
from pact_grid.optimize.acceptance import rejection_reason
from pact_grid.optimize.result import Campaign, HoldoutScore, TargetOutcome
from pact_grid.protocol.axes import CandidateKey
from pact_grid.protocol.text import clipped
from pact_grid.resolve.evaluation import credited_score
from pact_grid.resolve.fingerprints import cases_digest
from pact_grid.resolve.lock import FILE as LOCK
from pact_grid.resolve.lock import Lock, LockEntry
from pact_grid.resolve.result import bound_steps
from pact_grid.results.history import History
from pact_grid.results.report import Comparison, Report
from pact_grid.results.report_builder import cells_as_written
from pact_hardware.classes import hardware_class

_NAMED_FIRST = ("verdict", "score", "proven")
"""A cell's own figures say more than what follows from them."""


class ReplayedRun(NamedTuple):
    """A run's log, and the report that it gives today."""

    history: History
    report: Report

    def corrections(self) -> list[str]:
        """Why what was concluded from the run at the time may differ from that."""
        return of_cells(self.report.cells, self.history.plan.rules)


def check_claims(
    certificate: Certificate, artifact: Callable[[str], Traversable], runs: Mapping[str, ReplayedRun]
) -> Iterator[SealFinding]:
    """Findings for what a lock or a campaign says and its replayed `runs` do not bear out."""

    def read(path: str) -> bytes:
        if path not in certificate.artifacts:
            raise LookupError(f"{path} was not sealed")
        return artifact(path).read_bytes()

    if certificate.kind == "run" and [*runs] != [certificate.subject]:
        yield SealFinding(certificate.subject, "the certificate does not hold this run alone")
    elif certificate.kind == "lock":
        bindings = Lock.model_validate_json(read(f"workspace/{LOCK}")).bindings
        yield from [] if bindings else [SealFinding(LOCK, "it binds no agent", "unverifiable")]
        for each in bindings:
            if each.verdict is None:
                yield SealFinding(LOCK, f"`{each.agent}` is locked with no verdict", "unverifiable")
            else:
                excuses = runs[each.run or ""].corrections()
                excuses += of_baseline(runs[each.baseline.run].history) if each.baseline else []
                yield from (
                    disagreement(LOCK, f"`{each.agent}`: {why}", excuses) for why in _faults_of_binding(each, runs)
                )
    elif certificate.kind == "campaign" and not runs:
        cause = "no candidate sat the test, so there is no run to replay"
        yield SealFinding(certificate.subject, cause, "unverifiable")
    elif certificate.kind == "campaign":
        kept = next((path for path in certificate.artifacts if path.endswith(f"/{CAMPAIGN_RESULT}")), CAMPAIGN_RESULT)
        result = Campaign.model_validate_json(read(kept))
        first = max(result.targets, key=lambda target: target.accepted)
        if any(getattr(result, name) != getattr(first, name) for name in ("accepted", "variant", "before", "after")):
            yield SealFinding(kept, "its summary is not its target's")
        for name in {*result.files, f"{CAMPAIGNS}/{certificate.subject}.yaml"}:
            if read(f"workspace/{name}").decode() != result.files.get(name):
                yield SealFinding(name, "it is not what the campaign wrote")
        for target in (each for each in result.targets if each.test_run or each.accepted or each.after):
            causes, excuses = _faults_of_target(result, target, runs), runs[target.test_run or ""].corrections()
            yield from (disagreement(kept, f"`{target.model}`: {cause}", excuses) for cause in causes)


def _faults_of_binding(binding: LockEntry, runs: Mapping[str, ReplayedRun]) -> Iterator[str]:
    cells = cells_as_written(history := runs[binding.run or ""].history)
    names = ("agent", *CandidateKey._fields)
    if binding.digests.get("cell") != history.plan.cells[0].key or any(
        getattr(cell, name) != getattr(binding, name) for cell in cells for name in names
    ):
        yield "its run is of another binding"
    if {cell.suite for cell in cells} != set(history.plan.agents[binding.agent].suites):
        yield "its run does not have every suite of the contract"
    ran = (history.plan.suites[name].cases_digest for name in history.plan.agents[binding.agent].suites)
    if binding.digests.get("cases") != cases_digest(ran):
        yield "its run was on other cases than those that it names"
    for stated, cell, past in zip(binding.suites, cells, history.cells, strict=True):
        figures = {"suite", "verdict", "score", "interval", "min_score", "model_labelled", "cases", "errors"}
        yield from _misstated(stated, cell.model_dump(include=figures))
        if stated.p_value < score_p(past.tally) * (1 - 1e-9):
            yield f"it has `p_value` as {stated.p_value}, and its run gives at least {score_p(past.tally)}"
        level, kept = min(binding.level or 0, ALPHA), None
        if base := binding.baseline:
            theirs = zip(runs[base.run].report.cells, runs[base.run].history.cells, strict=True)
            other, marks = next(each for each in theirs if each[0].suite == cell.suite)
            ours = copy(past.tally)
            ours.settings = replace(ours.settings, level=level)
            kept = retention(ours, marks.tally, base.retain, marks.cut_short())
            is_same = (base.model, base.precision, base.variant) == (other.model, other.precision, other.variant)
            if not is_same or not isclose(base.scores.get(cell.suite, -1), credited_score(marks)):
                yield f"its baseline on `{cell.suite}` is not the one that was run"
            yield from _misstated(stated.retained, asdict(kept))
        elif stated.retained:
            yield "it states a share of a baseline, and has none"
        if cell.verdict != "PASS" or (kept and not kept.met):
            yield f"it is no PASS on `{cell.suite}`"
        if binding.proven and not (cell.proven and max(score_p(past.tally), kept.p_value if kept else 0) <= level):
            yield f"it is not proven on `{cell.suite}`"
    score = sum(cell.passed / (cell.trials + cell.pending) for cell in cells) / len(cells)
    first = cells[0].model_dump(include={"engine", "engine_version", "weights_revision"})
    yield from _misstated(binding, first | {"score": score})
    if sorted(binding.other_models) != sorted(cells[0].other_models):
        yield "its members ran on other models"
    if binding.steps != bound_steps(history.plan.strategies[history.plan.cells[0].strategy]):
        yield "its steps were bound otherwise"
    # A measurement is of another machine, and is no part of the seal.
    if binding.peak_bytes and not binding.measurement:
        yield from _misstated(binding, {"peak_bytes": max(cell.peak_bytes for cell in cells)})
    fitting_class = hardware_class(binding.peak_bytes) if binding.peak_bytes else None
    yield from _misstated(binding, {"hardware_class": fitting_class})


def _misstated(stated: object, found: Mapping[str, Any]) -> Iterator[str]:
    for name, value in found.items():
        if not _agrees(said := getattr(stated, name, None), value):
            yield f"it has `{name}` as {said}, and its run gives {value}"


def _agrees(stated: object, found: object) -> bool:
    return isclose(stated, found) if isinstance(stated, float) and isinstance(found, float) else stated == found


def _faults_of_target(result: Campaign, target: TargetOutcome, runs: Mapping[str, ReplayedRun]) -> Iterator[str]:
    history, report = runs[target.test_run or ""]
    before, after = report.cells
    pair = compare(history.cells[1].tally, history.cells[0].tally)
    scores = HoldoutScore.of(before), HoldoutScore.of(after)
    if (target.before, target.after, target.comparison) != (*scores, Comparison.of(before.variant, pair)):
        yield "its scores are not those of its test"
    tested = history.plan.strategies[history.plan.cells[1].strategy]
    # Where the examples answer, the embedder has taken the target's place.
    model, precision = (after.model, after.precision) if tested.needs_model else (target.model, target.precision)
    if (after.agent, after.suite, model) != (result.agent, result.suite, target.model):
        yield "its test is of another agent, suite or model"
    if target.precision not in (None, precision):
        yield "its test is at another precision"
    if not target.accepted:
        return
    hardware, is_fitted = history.plan.cells[1].hardware_limit, bool(target.fit and tested.escalate)
    if against := rejection_reason(pair, before, after, 0, ALPHA, hardware, is_fitted):
        yield f"it was accepted, but {against}"
    path = f"agents/{result.agent}/variants/{target.variant}.yaml"
    variant = validate(read_yaml(result.files[path], path), Variant, [])
    assert variant and variant.learned
    # What a variant leaves out is the agent's own, which the run shows only if that was the baseline.
    inherited = history.plan.strategies[history.plan.cells[0].strategy] if before.variant == BASE else tested
    for name in ("instructions", "examples", "escalate"):
        written = getattr(variant, name)
        if (_as_written(inherited, name) if written is None else written) != _as_written(tested, name):
            yield f"`{target.variant}` is not the variant that sat the test, in its `{name}`"
    if split_pin(variant.model or model)[0] != model or variant.learned.model != model:
        yield f"`{target.variant}` names another model than the one that sat the test"
    if (variant.learned.score_before, variant.learned.score_after) != tuple(round(s.score or 0, 4) for s in scores):
        yield f"`{target.variant}` misstates its scores"


def _as_written(strategy: Strategy, field: str) -> object:
    if field == "examples" and strategy.picking:
        return NearestExamples.model_validate(strategy.picking.model_dump(include=set(NearestExamples.model_fields)))
    return getattr(strategy, field)


def check_report(path: str, stated: Report, found: Report) -> Iterator[SealFinding]:
    """Findings for where a sealed report differs from `found`. A field that it lacks claims nothing: formats grow."""
    if len(stated.cells) != len(found.cells):
        yield SealFinding(path, f"it has {len(stated.cells):,} cells, and the log gives {len(found.cells):,}")
        return
    parts = [(*pair, f"/cells/{n}", pair[1:]) for n, pair in enumerate(zip(stated.cells, found.cells, strict=True))]
    rest = stated.model_copy(update={"cells": (), "rules": found.rules}), found.model_copy(update={"cells": ()})
    for theirs, ours, at, cells in [*parts, (*rest, "", found.cells)]:
        if difference := next(_differences(theirs, ours, at), None):
            yield disagreement(path, difference, of_cells(cells, stated.rules))


def _differences(stated: object, found: object, at: str) -> Iterator[str]:
    if isinstance(stated, BaseModel) and isinstance(found, BaseModel):
        names = sorted(stated.model_fields_set, key=lambda name: (name not in _NAMED_FIRST, name != "verdict", name))
        for name in names:
            yield from _differences(getattr(stated, name), getattr(found, name), f"{at}/{name}")
    elif is_dataclass(stated) and is_dataclass(found):
        for name, value in vars(stated).items():
            yield from _differences(value, getattr(found, name), f"{at}/{name}")
    elif isinstance(stated, tuple) and isinstance(found, tuple) and len(stated) == len(found):
        for number, pair in enumerate(zip(stated, found, strict=True)):
            yield from _differences(*pair, f"{at}/{number}")
    elif not _agrees(stated, found):
        yield f"it has `{at}` as {clipped(repr(stated), 120)}, and the log gives {clipped(repr(found), 120)}"
