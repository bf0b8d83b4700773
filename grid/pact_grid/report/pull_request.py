"""The report as Markdown, short enough for a comment on a pull request."""

from itertools import accumulate

from pact_grid.protocol.text import counted
from pact_grid.report.sections import Sections
from pact_grid.report.terminal import REPORT_TITLE, closing_lines, suite_tables
from pact_grid.results.report import Report

MOST_CHARACTERS = 60_000
"""GitHub takes 65,536."""


def report_markdown(report: Report) -> str:
    advice = [["agent", "recommendation"], *([each.agent, each.sentence] for each in report.recommendations)]
    tables = {title: _without_empty_columns(rows) for title, rows in suite_tables(report)}
    remarks = [["remark"], *([line] for line in closing_lines(report))]
    summary = f"{REPORT_TITLE}: {report.workspace or 'workspace'}, run {report.run}"
    lines = Sections(summary, {"What to ship": advice, "The run": remarks, **tables}).markdown().splitlines()
    kept = sum(end <= MOST_CHARACTERS for end in accumulate(len(line) + 1 for line in lines))
    if left_out := len(lines) - kept:
        lines[kept:] = ["", f"{counted(left_out, 'more line')} left out; `--format html` has every cell."]
    return "\n".join(lines) + "\n"


def _without_empty_columns(rows: list[list[str]]) -> list[list[str]]:
    return list(map(list, zip(*filter(any, zip(*rows, strict=True)), strict=True)))
