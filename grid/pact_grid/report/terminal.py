"""The report and a plan's estimate, as text for a terminal."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import groupby

from rich.cells import cell_len
from rich.text import Text

from pact.harness.adaptations import ADAPTATIONS
from pact.ir.agent import RAW
from pact.ir.quantities import show_peak
from pact_grid.plan.estimate import Estimate
from pact_grid.protocol.axes import CELL_AXES, with_precision
from pact_grid.protocol.plan import REFERENCE, CellKind
from pact_grid.protocol.text import counted, dollars, escape_controls, percent, rough_dollars, span
from pact_grid.report.breakdowns import breakdown_tables
from pact_grid.report.controls import control_lines, gain_note
from pact_grid.report.failure_causes import cause_lines
from pact_grid.results.report import CellReport, Report

_COLOURS = {"PASS": "bold green", "FAIL": "bold red", "UNDECIDED": "bold yellow", "UNSUPPORTED": "dim"}
_FIGURES = ("score", "agreement", "trials/s", "cases", "needs")
_SPANS = {"day": 86400, "hour": 3600, "minute": 60, "second": 1}
_EMULATED = {"tools": "tools by prompt (emulated)", "structured_output": "output validated, not constrained (emulated)"}
_CEILING_ASSUMES = "every byte were a token and every step and retry were used"
REPORT_TITLE = "Portability Report"
FLAGS = {
    "cut-off": "cut off at a token limit",
    "empty": "empty",
    "filtered": "stopped by a content filter",
    "content-filtered": "not given, as a content filter refused the request",
    "context-exceeded": "not given, as the prompt is too long for the model's context",
    "invalid-output": "outside contract.io",
    "no-canned-result": "with a tool call that had no canned result",
    "max-steps": "not reached within max_steps",
    "max-turns": "given to a user who had not finished within user_turns",
    "token-budget": "over budget.tokens",
    "time-budget": "over budget.time",
    "cost-budget": "over budget.cost",
    "cycle": "not reached, as the loop stood still",
    "node-failed": "not reached, as the last node failed",
    "blocked": "with something stopped by a guardrail",
    "policy-violation": "ended by a policy",
    "near-copy": "given with a near copy of the case among the examples",
    "no-approval": "with an approval that the case did not answer",
}


def styled(text: str, style: str = "") -> Text:
    """One line in a style. Users' text in it cannot drive the terminal."""
    return Text(escape_controls(text), style)


def warning(text: str) -> Text:
    return styled(f"warning: {text}", "yellow")


def stacked(lines: Iterable[str | Text]) -> Text:
    """Lines as one text. A string is a line without a style."""
    return Text("\n").join(styled(line) if isinstance(line, str) else line for line in lines)


def table(rows: Iterable[Sequence[str]], right: Collection[int] = ()) -> list[Text]:
    """Aligned columns, never wrapped or cut. The first row is the header."""
    cells = [[escape_controls(value) for value in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    lines = []
    for number, row in enumerate(cells):
        line = Text(style="bold" if number == 0 else "")
        for column, (value, width) in enumerate(zip(row, widths, strict=True)):
            if width:
                gap = " " * (width - cell_len(value))
                line.append(gap + value if column in right else value + gap, _COLOURS.get(value)).append("  ")
        line.rstrip()
        lines.append(line)
    return lines


def show_report(report: Report) -> Text:
    """A report as text, with a table for each agent and suite."""
    lines = [styled(f"{REPORT_TITLE}: {report.workspace or 'workspace'}, run {report.run}", "bold")]
    for title, rows in suite_tables(report):
        lines += [Text(), styled(title, "bold underline"), *table(rows, right=_figures(rows[0]))]
    if causes := [*cause_lines(report.cells)]:
        lines += [Text(), styled("Faults in tool calls", "bold underline"), *map(styled, causes)]
    remarks = (styled(line, "" if line == _totals(report) else "yellow") for line in closing_lines(report))
    return stacked([*lines, Text(), *remarks])


def _figures(header: Sequence[str]) -> list[int]:
    return [number for number, name in enumerate(header) if name in _FIGURES]


def suite_tables(report: Report) -> Iterator[tuple[str, list[list[str]]]]:
    """For each agent and suite, a title and the cells, the best first, and then their breakdowns.

    A column that says nothing is empty.
    """
    many_adapters = any(cell.adapter != REFERENCE for cell in report.cells)
    ranked = sorted(report.cells, key=lambda c: (c.agent, c.suite, list(_COLOURS).index(c.verdict), -(c.score or 0)))
    for (agent, suite), group in groupby(ranked, key=lambda cell: (cell.agent, cell.suite)):
        cells = list(group)
        labelled = cells[0].model_labelled
        score, basis = ("agreement", f" ({counted(labelled, 'case')} model-labelled)") if labelled else ("score", "")
        level = f"{(cells[0].confidence or 0.95) * 100:g}% interval"
        memory = "peak memory" if any(cell.peak_rss_bytes for cell in cells) else ""
        cost = "cost" if any(cell.cost_usd for cell in cells) else ""
        adapter = "adapter" if many_adapters else ""
        served = ["precision", "engine"] if any(cell.engine for cell in cells) else ["", ""]
        speed = "trials/s" if any(cell.trials_per_second for cell in cells) else ""
        header = ["variant", "model", *served, adapter, "verdict", score, level, memory, speed, cost, ""]
        title = f"{agent} × {suite}, needs {cells[0].min_score * 100:g}%{basis}"
        yield title, [header, *(_row(cell, many_adapters, bool(cost)) for cell in cells)]
        yield from breakdown_tables(cells, report.by)


def closing_lines(report: Report) -> Iterator[str]:
    errors = ((with_precision(c.model, c.precision), cause) for c in report.cells for cause in c.error_causes)
    yield from dict.fromkeys(f"error on {model}: {cause}" for model, cause in errors)
    yield from (f"warning: {text}" for text in report.warnings)
    yield from control_lines(report.cells)
    yield from look_lines((cell.suite, cell.test_looks) for cell in report.cells)
    yield _totals(report)
    if not report.finished:
        why = f" ({report.stopped})" if report.stopped else ""
        yield f"Not finished{why}. The run can be resumed."
        if any(cell.errors for cell in report.cells):
            yield "If you edit a model's entry, a tool or a check, start a new run: a resume cannot use the edit."


def look_lines(looks: Iterable[tuple[str, int]]) -> Iterator[str]:
    """A line for each suite whose test is locked, with the highest of its counts."""
    why = "each run that shows something new counts, since the best of many looks tends to score too high"
    for suite, count in dict(sorted(looks)).items():
        if count:
            yield f"Look {count:,} at the locked test of `{suite}`: {why}."


def _row(cell: CellReport, with_adapter: bool, with_cost: bool) -> list[str]:
    return [
        cell.variant,
        cell.model,
        cell.served_precision or "",
        cell.engine or "",
        cell.adapter if with_adapter else "",
        cell.verdict,
        "–" if cell.score is None else percent(cell.score, cell.min_score),
        span(cell.interval) if cell.interval else "–",
        f"{show_peak(cell.peak_bytes)}  {cell.hardware_class or ''}".rstrip() if cell.peak_bytes else "",
        f"{cell.trials_per_second:,.2f}" if cell.trials_per_second else "",
        dollars(cell.cost_usd) if with_cost else "",
        "; ".join(notes(cell)),
    ]


def notes(cell: CellReport) -> Iterable[str]:
    yield from cell.reasons
    for name, said in (cell.failing_tools or {}).items():
        yield f"every call of the tool `{name}` failed" + (f": {said}" if said else "")
    if cell.errors and cell.verdict != "UNDECIDED":
        yield f"{cell.errors:,} in error"
    if cell.verdict in ("PASS", "FAIL") and not cell.proven:
        more = [f"about {counted(_roughly(cell.cases_to_prove), 'more case')}"] if cell.cases_to_prove else []
        yield f"not proven: {', '.join(why)}" if (why := [*cell.doubts.values(), *more]) else "not proven"
    elif cell.proven and cell.judges and not cell.judge_error:
        yield "by the word of a judge that `pact check --judge` has not measured"
    if cell.independent_cases is not None and not cell.doubts and cell.verdict != "UNDECIDED":
        yield counted(cell.independent_cases, "independent case")
    yield from (str(result) for result in cell.slo if result.met)
    for other in cell.worse_than:
        yield f"{-other.difference * 100:.0f} points worse than {'the raw model' if other.name == RAW else other.name}"
    if cell.escalated is not None:
        yield f"hands {cell.escalated:.1%} on to {', then '.join(cell.escalates_to)}"
    if members := [model for model in cell.other_models if model not in cell.escalates_to]:
        yield f"{'steps' if cell.adapter == CellKind.APP.value else 'members'} on {', '.join(members)}"
    yield from filter(None, [gain_note(cell)])
    if "nothing" in cell.controls:
        yield f"doing nothing scores {percent(cell.controls['nothing'], cell.min_score)}"
    if cell.user:
        yield f"user played by {cell.user}"
    if cell.stopped_early:
        yield f"settled after {cell.cases:,} cases"
    if tries := max(cell.pass_at_k, default=0):
        yield f"pass@{tries} {cell.pass_at_k[tries]:.1%}, pass^{tries} {cell.pass_hat_k[tries]:.1%}"
    if cell.flaky:
        yield counted(cell.flaky, "flaky case")
    if cell.weighted_score is not None:
        measured = [f"{name} {score:.0%}" for name, score in cell.dimensions.items() if score is not None]
        rest = [f"{others} not measured"] if (others := len(cell.dimensions) - len(measured)) else []
        yield f"weighted {cell.weighted_score:.2f} ({', '.join(measured + rest)})"
    for flag, count in (each for each in cell.flags.items() if each[0] != "policy-violation"):
        share = "most answers" if count * 2 > cell.passed + cell.failed else counted(count, "answer")
        yield f"{share} {FLAGS.get(flag, flag)}"
    yield from (_EMULATED.get(feature, f"{feature} emulated") for feature in cell.emulated)
    yield from _degraded(cell.degraded)
    for model, quirks in cell.adapted.items():
        yield from (("" if model == cell.model else f"{model}: ") + ADAPTATIONS[quirk].note for quirk in quirks)


def _degraded(features: tuple[str, ...]) -> list[str]:
    return [f"{feature} degraded" for feature in features]


def _roughly(count: int) -> int:
    return round(count, 2 - len(str(count))) if count > 100 else count


def _totals(report: Report) -> str:
    parts = [counted(sum(cell.trials for cell in report.cells), "trial"), counted(report.model_calls, "model call")]
    if report.spent_usd:
        parts.append(f"{dollars(report.spent_usd)} spent")
    if oldest := min((cell.oldest_reused for cell in report.cells if cell.oldest_reused), default=None):
        parts.append(f"{counted(sum(cell.reused for cell in report.cells), 'answer')} reused, up to {_age(oldest)} old")
    return ", ".join(parts) + "."


def _age(moment: datetime) -> str:
    seconds = max((datetime.now(UTC) - moment).total_seconds(), 1)
    unit = next(unit for unit, length in _SPANS.items() if seconds >= length)
    return counted(round(seconds / _SPANS[unit]), unit)


def show_estimate(estimate: Estimate) -> Text:
    """A plan's estimate as text, with a row for each cell."""
    names = [name for name in CELL_AXES if name != "precision" or any(cell.precision for cell in estimate.cells)]
    rows = [[*names, "engine", "trials", "reused", "to run", "tokens in", "tokens out", "cost, about", ""]]
    for cell in estimate.cells:
        counts = (cell.trials, cell.reused, cell.to_run, cell.input_tokens, cell.output_tokens)
        figures = [f"{count:,}" for count in counts]
        cost = "self-hosted" if cell.engine and cell.cost_usd is None else rough_dollars(cell.cost_usd)
        why = f"UNSUPPORTED: {'; '.join(cell.unsupported)}" if cell.unsupported else "; ".join(_degraded(cell.degraded))
        rows.append([*(getattr(cell, name) or "" for name in names), cell.engine or "", *figures, cost, why])
    return stacked(
        [
            *table(rows, right=range(len(names) + 1, len(names) + 7)),
            "",
            estimate_line(estimate),
            *map(warning, estimate.warnings),
        ]
    )


def estimate_line(estimate: Estimate) -> str:
    """A plan's trials, tokens and cost, in one line."""
    line = f"{counted(len(estimate.cells), 'cell')}, {counted(estimate.trials, 'trial')}: "
    if rest := estimate.trials - estimate.reused - estimate.to_run:
        line += f"{rest:,} done or not needed, "
    line += f"{estimate.reused:,} reused, {estimate.to_run:,} to run"
    if estimate.to_run:
        line += f", about {estimate.input_tokens:,} tokens in"
    if estimate.cost_usd:
        line += f", about {rough_dollars(estimate.cost_usd)}"
        if most := estimate.max_cost_usd:
            line += f" and at most {rough_dollars(most, is_ceiling=True)}, if {_CEILING_ASSUMES}"
        line += f" (no price for {', '.join(estimate.unpriced_models)})" if estimate.unpriced_models else ""
    return escape_controls(line + ".")
