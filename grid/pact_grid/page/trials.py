"""What the page holds of a run's trials: as many in full as there is room for."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import duckdb
import orjson
import pyarrow as pa

from pact.evals.check import NEGATION
from pact.harness.events import Passage
from pact.verdicts.tally import Outcome
from pact_grid.protocol.plan import Plan, SuitePlan
from pact_grid.protocol.text import clipped
from pact_grid.results.report import CheckScore, Report
from pact_grid.runlog.chain import attempt_in
from pact_grid.runlog.mark_rows import MarkRows
from pact_grid.runlog.records import AttemptRecord

MOST_TRIALS = 20_000
MOST_CHARACTERS = 4000
MOST_STEPS = 60
_FIRST_OF_A_KIND = 3

# A trial's `kinds` are its flags, and last how it ended. One that rests on a broken tool has marks, but is an error.
# One that failed only checks of what was retrieved gave no wrong answer.
_COUNTED = """
CREATE TEMP TABLE counted AS
SELECT cell, suite, position, trial, status, log_offset, marks,
    CASE WHEN status = 'error' THEN ['error'] ELSE list_append(flags, CASE WHEN status = 'passed' THEN 'passed'
        ELSE trim('failed ' || coalesce(array_to_string(failed_checks, ', '), '')) END) END AS kinds,
    coalesce(status = 'failed' AND len(failed_checks) > 0 AND list_has_all(searches::TEXT[], failed_checks), false)
        AS only_search_failed,
    lower(trim(left(output, 200), e' \\t\\r\\n')) AS said
FROM (
    SELECT * REPLACE (if(is_error, 'error', status) AS status) FROM (
        SELECT *, position * repeats + repeat_index AS trial FROM _trials JOIN shapes USING (cell)
    ) LEFT JOIN (SELECT *, true AS is_error FROM errors) USING (cell, trial)
) WHERE trial < counted
"""
# Each cell's first trials of every kind come first. Then come whole cases, so that cells can be read side by side:
# the kinds of failure take turns, in the suite's seeded order, and the cases that all cells passed are last.
_SAMPLES = f"""
WITH turns AS (
    SELECT *, row_number() OVER (PARTITION BY cell, kinds ORDER BY trial) AS turn FROM counted
), cases AS (
    SELECT suite, position, min(turn) FILTER (status != 'passed') AS case_turn FROM turns GROUP BY ALL
), chosen AS (
    SELECT *, least(turn, {_FIRST_OF_A_KIND + 1}) * 2 + (status = 'passed' AND turn <= {_FIRST_OF_A_KIND})::INT AS tier
    FROM turns JOIN cases USING (suite, position)
    ORDER BY tier, case_turn NULLS LAST, position, cell, trial LIMIT {MOST_TRIALS}
)
SELECT cell, suite, position, trial, status, kinds, marks, only_search_failed, log_offset, case_id, input, expected
FROM chosen JOIN _cases USING (suite, position) ORDER BY tier, case_turn NULLS LAST, position, cell, trial
"""


def embedded(value: Any) -> bytes:
    """JSON that cannot end the `script` element that holds it."""
    return orjson.dumps(value).replace(b"<", b"\\u003c")


class TrialReader:
    """Adds the table `counted` to a run's tables, reads the page's samples, and notes what has no room."""

    def __init__(self, tables: duckdb.DuckDBPyConnection, plan: Plan, report: Report, log: Path) -> None:
        self._tables, self._report, self._log = tables, report, log
        self._rows = {name: MarkRows(suite) for name, suite in plan.suites.items()}
        self._cut = False
        self.left_out: list[str] = []
        searches = {name: _search_ids(suite) for name, suite in plan.suites.items()}
        shapes = [
            {"cell": number, "suite": cell.suite, "repeats": plan.suites[cell.suite].repeats}
            | {"counted": cell.trials + cell.pending, "searches": searches[cell.suite]}
            for number, cell in enumerate(report.cells)
        ]
        tables.register("shapes", pa.Table.from_pylist(shapes))
        errors = [
            {"cell": number, "trial": trial}
            for number, outcomes in tables.sql("SELECT cell, outcomes FROM _cells WHERE errors > 0").fetchall()
            for trial, outcome in enumerate(outcomes)
            if outcome == Outcome.ERROR
        ]
        tables.register("errors", pa.Table.from_pylist(errors, pa.schema({"cell": pa.int64(), "trial": pa.int64()})))
        tables.execute(_COUNTED)

    def samples(self, room: int) -> dict[str, Any]:
        """Trials by cell and number, and their cases by suite and position, in about `room` bytes at most."""
        trials: dict[str, dict[str, Any]] = defaultdict(dict)
        cases: dict[str, dict[str, Any]] = defaultdict(dict)
        with self._log.open("rb") as log:
            for row in self._tables.sql(_SAMPLES).fetchall():
                cell, suite, position, trial, status, kinds, marks, only_search_failed, offset, *case = row
                log.seek(offset)
                told = _detail(attempt_in(log.readline()), self._rows[suite], self._report.cells[cell].checks)
                detail = self._shortened(told) | {"status": status, "kinds": kinds, "marks": marks}
                detail |= {"only_search_failed": True} if only_search_failed else {}
                new_case = None if str(position) in cases[suite] else self._shortened(case)
                if (room := room - len(embedded([detail, new_case])) - 30) < 0:
                    break
                trials[str(cell)][str(trial)] = detail
                cases[suite].setdefault(str(position), new_case)
        if (shown := sum(map(len, trials.values()))) < (total := sum(cell.trials for cell in self._report.cells)):
            self.left_out.append(f"Of {total:,} trials, {shown:,} can be opened. Counts cover all.")
        if self._cut:
            self.left_out.append(f"Texts are cut at {MOST_CHARACTERS:,} characters, and trials at {MOST_STEPS} steps.")
        return {"trials": trials, "cases": cases}

    def _shortened(self, value: Any) -> Any:
        match value:
            case str():
                self._cut |= len(value) > MOST_CHARACTERS
                return clipped(value, MOST_CHARACTERS)
            case dict():
                return {name: self._shortened(each) for name, each in value.items()}
            case list() | tuple():
                self._cut |= len(value) > MOST_STEPS
                return [self._shortened(each) for each in value[:MOST_STEPS]]
        return value


def _search_ids(suite: SuitePlan) -> list[str]:
    checks = zip(suite.checks, suite.all_marks(), strict=False)
    return [mark.id for use, mark in checks if use.metric.removeprefix(NEGATION) == "retrieved"]


def _detail(record: AttemptRecord, rows: MarkRows, planned: Sequence[CheckScore]) -> dict[str, Any]:
    body, results = record.body, record.check_results()
    steps = [step for event in body.events for step in _steps(event)]
    checks = [
        (planned[place].id if place is not None and planned else check.metric, check.passed, check.reason)
        for place, check in zip(rows.places(record), results, strict=False)
    ]
    return {
        "output": body.output,
        "error": body.error,
        "checks": checks,
        "causes": [tuple(cause) for check in results for cause in check.causes],
        "steps": [] if steps == [("model", body.output or "")] else steps,
    }


def _change(path: Sequence[str | int], *new: Any) -> str:
    return f"{'.'.join(map(str, path))}: {orjson.dumps(new[0]).decode() if new else 'removed'}"


def _steps(event: dict[str, Any]) -> list[tuple[str, str]]:
    """What an event adds to a transcript: who spoke, and what."""
    if event["event"] == "tool":
        return [(f"tool {'failed' if event['failed'] else 'result'}", event["text"])]
    if event["event"] == "code":
        return [] if event["call"] else [(f"code {'failed' if event['failed'] else 'result'}", event["text"])]
    if event["event"] == "user":
        return [("user", event["text"])]
    if event["event"] == "state":
        return [("state at the end", "\n".join(_change(*each) for each in event["changes"]) or "unchanged")]
    if event["event"] == "found":
        return [("passage found", Passage(*each).shown()) for each in event["passages"]]
    if event["event"] == "decided":
        return [("approval", "yes" if event["approved"] else "no")]
    if event["event"] in ("cancelled", "refused"):
        return [("ended", event["reason"])]
    steps = []
    for use in event.get("uses", ()):
        steps.append(("tool call", f"{use['name']} {orjson.dumps(use['arguments']).decode()}"))
        steps.append((f"tool {'failed' if use['failed'] else 'result'}", use["result"]))
    steps += [("reasoning", event.get("reasoning", "")), ("model", event["text"])]
    steps += [("tool call", f"{call['name']} {call['arguments']}") for call in event.get("tool_calls", ())]
    return [step for step in steps if step[1]]
