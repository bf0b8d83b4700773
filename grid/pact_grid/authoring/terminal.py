"""What the commands that help to write a workspace did, as text for a terminal."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from rich.text import Text

from pact_grid.protocol.text import clipped, counted, dollars, span
from pact_grid.report.terminal import stacked, styled, table, warning

if TYPE_CHECKING:
    from pact_grid.authoring.calibration import Calibration
    from pact_grid.authoring.diagnosis import Diagnosis
    from pact_grid.authoring.labelling import Labelled
    from pact_grid.authoring.promotion import Promoted
    from pact_grid.authoring.recording import Recordings

_MOST_LISTED = 10
_HOW_TO_REVIEW = "Correct `expected`, and write `yes` under `reviewed`. Until then, reports say agreement."


def redacted_line(counts: Mapping[str, int]) -> Iterator[str]:
    if counts:
        yield f"Redacted: {', '.join(f'{count:,} {kind}' for kind, count in sorted(counts.items()))}."


def show_findings(findings: Sequence["Diagnosis"]) -> Text:
    """What `diagnose` found, as a table, and then the fixes."""
    rows = [[each.area, each.name, each.status, each.detail] for each in findings]
    lines = table([["", "name", "status", ""], *rows])
    for line, each in zip(lines[1:], findings, strict=True):
        line.stylize("" if each.status == "ok" else "bold red" if each.needed else "dim")
    for title, needed in (("The workspace needs:", True), ("To add the rest:", False)):
        fixes: dict[str, list[str]] = {}
        for each in findings:
            if each.status != "ok" and each.needed == needed and each.fix:
                fixes.setdefault(each.fix, []).append(each.name)
        if fixes:
            lines += [Text(), Text(title, "bold")]
        lines += [styled(f"  {', '.join(names)}: {fix}") for fix, names in fixes.items()]
    return stacked(lines)


def show_labelled(result: "Labelled") -> Text:
    """What `label` wrote for each suite, and what it cost."""
    lines: list[str | Text] = []
    for each in result.suites:
        where = f", in {', '.join(each.files)}" if each.files else ""
        if each.disagreements:
            first = f", now first{where}" if where else "; `pact label` with no `--from` puts them first"
            lines.append(f"{each.suite}: {counted(len(each.disagreements), 'disagreement')}{first}")
            for row in each.disagreements[:_MOST_LISTED]:
                answers = "; ".join(f"{model}: {clipped(text, 40)}" for model, text in row.answers.items())
                lines.append(f"  {clipped(row.input, 60)} | labelled {clipped(row.label, 40)} | {answers}")
            continue
        labelled = f"{counted(each.labelled, 'row')} labelled by {result.model}{where}"
        lines.append(f"{each.suite}: {labelled}; {each.kept:,} kept")
        left = sorted(each.left.items(), key=lambda pair: -pair[1])[:_MOST_LISTED]
        lines += [warning(f"{counted(count, 'row')} left empty: {why}") for why, count in left]
    lines += [f"The file as it was: {path}" for path in result.originals]
    if result.run is None:
        return stacked([*lines, "No row needs an `expected`." if result.model else _HOW_TO_REVIEW])
    cost = f", {dollars(result.spent_usd)}" if result.spent_usd else ""
    lines.append(f"{counted(result.model_calls, 'model call')}{cost}.")
    if any(each.labelled for each in result.suites):
        lines.append(_HOW_TO_REVIEW)
    if not result.finished:
        lines.append(Text("Not finished. The answers so far are kept.", "yellow"))
    return stacked(lines)


def show_promoted(result: "Promoted") -> Text:
    """The cases that a promotion added to each suite, and what it passed over."""
    lines: list[str | Text] = []
    for each in result.suites:
        where = f", in {', '.join(each.files)}" if each.files else ""
        lines.append(f"{each.suite}: {counted(each.added, 'case')} added{where}; {each.known:,} there already")
        if each.waiting:
            fix = f"fill it in, or run `pact label --from MODEL --suite {each.suite}`"
            lines.append(
                f"  {each.waiting:,} will be scored once given what the checks need, such as `expected`: {fix}"
            )
        lines += [f"  `{agent}` now has it under `contract.evals`" for agent in each.joined]
        if each.unused:
            lines.append("  To have it run, name it under an agent's `contract.evals`.")
    lines += [f"{count:,} passed over: {why}" for why, count in result.skipped.items()]
    return stacked([*lines, *redacted_line(result.redacted)] or ["No trial failed, so there is nothing to promote."])


def show_recordings(result: "Recordings") -> Text:
    """The results that `record` saved for each tool."""
    lines: list[str | Text] = []
    for each in result.tools:
        where = "in" if each.written else "already in"
        lines.append(f"{each.tool}: {counted(each.results, 'result')} {where} {each.file}")
        if each.varied:
            lines.append(warning(f"{counted(each.varied, 'call')} got differing results, and one is kept for each"))
    ending = f"Evals now use these results of the run {result.run}. `--allow-tool NAME` calls a tool live again."
    return stacked([*lines, *redacted_line(result.redacted), ending])


def show_calibration(result: "Calibration") -> Text:
    """How often each judge agrees with the labels, and where it does not."""
    rows = [["suite", "judge", "agreement", "95% interval", "cases", "wrong passes", "wrong fails", "not judged"]]
    notes: list[str | Text] = []
    for each in result.judges:
        # Rounded down, so that a share under the bar never looks like the bar.
        share = "–" if each.agreement is None else f"{int(each.agreement * 1000 + 1e-6) / 10}%"
        interval = span(each.interval) if each.interval else "–"
        counts = (f"{count:,}" for count in (each.cases, each.wrong_passes, each.wrong_fails, each.unjudged))
        rows.append([each.suite, judge := " + ".join(each.judges), share, interval, *counts])
        notes += [
            f"{d.place}: labelled {d.label}; {judge}: {d.reason[:200]}" for d in each.disagreements[:_MOST_LISTED]
        ]
        notes += [warning(f"{judge} on {each.suite}: {text}") for text in each.warnings]
    ending = f"{counted(result.model_calls, 'model call')}, in the run {result.run}."
    return stacked([*table(rows, right=(2, 4, 5, 6, 7)), "", *notes, ending])
