"""The report as JUnit XML: a test for each cell, which passes only if the cell does, and one for each bar of a check.

It is green just where `--gate` is, so a run that is not finished has one more test, in error.
"""

from collections import Counter
from itertools import groupby
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from pact_grid.protocol.axes import with_precision
from pact_grid.protocol.text import escape_controls, percent, span
from pact_grid.report.breakdowns import is_itemised
from pact_grid.report.terminal import notes
from pact_grid.results.report import CellReport, CheckScore, Report

# UNSUPPORTED is no skip: as under `--gate`, a cell that cannot run must not look green.
_KINDS = {"FAIL": "failure", "UNDECIDED": "error", "UNSUPPORTED": "error"}


def report_junit(report: Report) -> str:
    root = Element(
        "testsuites", _counts(report.cells), name=escape_controls(f"{report.workspace or 'workspace'} {report.run}")
    )
    for name, group in groupby(sorted(report.cells, key=_suite_name), _suite_name):
        cells = tuple(group)
        suite = SubElement(root, "testsuite", _counts(cells), name=name, timestamp=f"{report.started:%Y-%m-%dT%X}")
        for cell in cells:
            model = with_precision(cell.model, cell.precision)
            title = escape_controls(f"{cell.variant} on {model} through {cell.adapter}")
            test = SubElement(suite, "testcase", classname=name, name=title)
            if kind := _KINDS.get(cell.verdict):
                SubElement(test, kind, type=cell.verdict, message=_outcome(cell))
            lines = [*cell.error_causes, *map(_mark, cell.checks if is_itemised(cell.checks) else ())]
            SubElement(test, "system-out").text = "\n".join([_outcome(cell), *map(escape_controls, lines)])
            for check in (each for each in cell.checks if each.verdict):
                test = SubElement(suite, "testcase", classname=name, name=escape_controls(f"{title}: {check.id}"))
                if kind := _KINDS.get(check.verdict or ""):
                    SubElement(test, kind, type=check.verdict or "", message=escape_controls(_mark(check)))
        if report.warnings:
            SubElement(suite, "system-err").text = "\n".join(
                escape_controls(f"warning: {text}") for text in report.warnings
            )
    if not report.finished:
        _add_unfinished(root, report)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _add_unfinished(root: Element, report: Report) -> None:
    suite = SubElement(root, "testsuite", name="run", tests="1", failures="0", errors="1")
    test = SubElement(suite, "testcase", classname="run", name="every trial is graded")
    SubElement(test, "error", type="unfinished", message=escape_controls(f"`pact grid resume {report.run}` goes on"))
    for count in ("tests", "errors"):
        root.set(count, str(int(root.attrib[count]) + 1))


def _suite_name(cell: CellReport) -> str:
    return escape_controls(f"{cell.agent}.{cell.suite}")


def _counts(cells: tuple[CellReport, ...]) -> dict[str, str]:
    verdicts = [cell.verdict for cell in cells] + [check.verdict for cell in cells for check in cell.checks]
    kinds = Counter(_KINDS.get(verdict) for verdict in verdicts if verdict)
    return {"tests": str(kinds.total()), "failures": str(kinds["failure"]), "errors": str(kinds["error"])}


def _mark(check: CheckScore) -> str:
    if check.score is None or not check.interval:
        return f"{check.id}: no marks"
    needs = f", needs {check.min_score * 100:g}%" if check.min_score else ""
    return f"{check.id}: {percent(check.score, check.min_score or 1)} ({span(check.interval)}){needs}"


def _outcome(cell: CellReport) -> str:
    parts: list[str] = [cell.verdict]
    if cell.score is not None and cell.interval:
        score = percent(cell.score, cell.min_score) + (" agreement" if cell.model_labelled else "")
        parts.append(f"{score} ({span(cell.interval)}), needs {cell.min_score * 100:g}%")
    return escape_controls("; ".join([*parts, *notes(cell)]))
