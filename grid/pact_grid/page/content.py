"""The page: its script and style, and all that it shows as JSON of a bounded size."""

import shlex
from base64 import b64encode
from collections.abc import Iterator
from hashlib import sha256
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import orjson

from pact.ir.contract import HARDWARE_CLASSES
from pact_grid.conformance.matrix import conformance_sections
from pact_grid.conformance.result import Conformance
from pact_grid.measure.records import measurements, subject_of
from pact_grid.page.slices import SliceReader
from pact_grid.page.summaries import add_summaries
from pact_grid.page.trials import TrialReader, embedded
from pact_grid.protocol.axes import CELL_AXES
from pact_grid.protocol.plan import CellKind, Plan
from pact_grid.protocol.text import clipped, counted, escape_controls, first_few
from pact_grid.report.terminal import FLAGS, closing_lines, notes
from pact_grid.results.history import History
from pact_grid.results.recommendations import contenders
from pact_grid.results.report import Report
from pact_grid.store.sql import connected
from pact_grid.store.store import Store

MOST_BYTES = 18_000_000
_PROMPT_CHARACTERS = 500_000
_SCRIPTS = (
    *("parts.js", "address.js", "tables.js", "pairs.js", "plots.js"),
    *("transcripts.js", "cell.js", "matrix.js", "slices.js", "page.js"),
)
_SHOWN = {
    *(*CELL_AXES, "verdict", "score", "interval", "proven", "min_score"),
    *("confidence", "measures", "cases", "trials", "passed", "failed", "errors", "pass_at_k", "pass_hat_k", "flaky"),
    *("cost_per_trial_usd", "engine", "engine_version", "engine_settings", "quantization", "wire"),
    *("peak_rss_bytes", "peak_gpu_bytes", "hardware_class", "weighted_score", "trials_per_second"),
    *("tokens_per_second", "controls", "user", "worse_than", "part_of", "escalates_to", "escalated"),
}


def report_page(store: Store, report: Report) -> str:
    def read(name: str) -> str:
        return files(__package__).joinpath(name).read_text("utf-8")

    script, style = "\n".join(['"use strict";', *map(read, _SCRIPTS)]), read("page.css")
    return Template(read("page.html")).substitute(
        title=escape(escape_controls(report.workspace or "workspace")),
        policy=f"default-src 'none'; img-src data:; script-src {_pinned(script)}; style-src {_pinned(style)}",
        style=style,
        script=script,
        data=_content(store, report).decode(),
    )


def _pinned(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"


def _content(store: Store, report: Report) -> bytes:
    plan = History(store.log(report.run)).plan
    cells = [
        found.model_dump(mode="json", include=_SHOWN, exclude_none=True)
        | {"notes": list(notes(found)), "strategy": cell.strategy, "repeats": plan.suites[cell.suite].repeats}
        | {"served_precision": found.served_precision}
        | ({} if found.weighted_score is None else {"dimensions": found.dimensions})
        for found, cell in zip(report.cells, plan.cells, strict=True)
    ]
    for number, measured in _measured(store, report.run, plan):
        cells[number]["measured"] = measured
    content: dict[str, Any] = report.model_dump(mode="json", exclude={"cells"}) | {
        "cells": cells,
        "remarks": list(closing_lines(report)),
        "contenders": [*map(first_few, contenders(plan, report.cells, report.recommendations))],
        "prompts": _prompts(plan),
        "command": _command(plan),
        "classes": HARDWARE_CLASSES,
        "flags": FLAGS,
        **_attached(store, report.run),
    }
    with connected(store, [report.run]) as tables:
        reader = TrialReader(tables, plan, report, store.log(report.run))
        left_out, slices = add_summaries(cells, tables, report), SliceReader(store, tables, report)
        content["slices"] = slices.columns
        content |= reader.samples(MOST_BYTES - len(embedded(content)))
    slices.add_cases(content["cases"])
    return embedded(content | {"left_out": [*left_out, *slices.left_out, *reader.left_out]})


def _measured(store: Store, run: str, plan: Plan) -> Iterator[tuple[int, dict[str, Any]]]:
    """The latest that `pact measure` found of each cell, here or on a device."""
    latest = {each.subject: each for each in measurements(Path(store.local(run).get("root", store.path)), store)}
    shown = {"evidence", "peak_bytes", "platform", "context", "concurrency", "ceiling_bytes", "fits", "load_seconds"}
    for number, cell in enumerate(plan.cells if latest else ()):
        if found := latest.get(subject_of(plan, cell)):
            yield number, found.model_dump(include=shown | {"tokens_per_second", "notes"})


def _prompts(plan: Plan) -> dict[str, str]:
    most = max(_PROMPT_CHARACTERS // (len(plan.strategies) or 1), 20)
    prompts = {}
    for key, strategy in plan.strategies.items():
        examples = (f"user: {each.input}\nassistant: {each.output}" for each in strategy.examples)
        shown = [f"Then {counted(len(strategy.examples), 'example')}:", *examples] if strategy.examples else []
        if picking := strategy.picking:
            count = picking.nearest if picking.answer else picking.shown
            nearest = f"the {counted(count, 'example')} of `{picking.source}` nearest to each input"
            shown = [f"The answer is taken from {nearest}." if picking.answer else f"Then {nearest}."]
        prompts[key] = clipped("\n\n".join([strategy.instructions, *shown]), most)
    return prompts


def _command(plan: Plan) -> str:
    unnamed = {"model": (CellKind.REMOTE,), "adapter": (CellKind.APP, CellKind.GIVEN, CellKind.REMOTE)}
    # A cell whose examples answer has the embedder for its model, which `--model` does not take.
    embedders = {f"--model={binding.model}" for binding in plan.bindings.values() if binding.embeds}
    words = [
        f"--{axis}={name}"
        for axis in ("agent", "variant", "model", "adapter", "suite")
        for name in dict.fromkeys(getattr(cell, axis) for cell in plan.cells if cell.kind not in unnamed.get(axis, ()))
    ]
    return shlex.join(
        ["pact", "grid", "run", "--fresh", *(each for each in words if each not in embedders), *plan.flags]
    )


def _attached(store: Store, run: str) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if conformance := store.attached(run, "conformance"):
        sections = conformance_sections(Conformance.model_validate_json(conformance))
        found["conformance"] = {"summary": sections.summary, "tables": sections.filled()}
    if campaign := store.attached(run, "campaign"):
        found["campaign"] = orjson.loads(campaign) | {"files": None}
    return found
