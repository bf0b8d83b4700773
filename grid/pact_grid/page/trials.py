"""What the page holds of a run's trials: counts over all of them, and as many in full as there is room for."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import duckdb
import orjson
import pyarrow as pa

from pact_grid.protocol.plan import Plan
from pact_grid.protocol.text import clipped
from pact_grid.results.report import Report
from pact_grid.runlog.chain import attempt_in
from pact_grid.runlog.records import AttemptRecord

MOST_OUTCOMES = 3_000_000
MOST_TRIALS = 20_000
MOST_CHARACTERS = 4000
MOST_STEPS = 60
_MOST_LABELS = 30
_CONFUSION_BYTES = 3_000_000

_COUNTED = """
CREATE TEMP TABLE counted AS
SELECT cell, suite, position, position * repeats + repeat_index AS trial, status, log_offset,
    CASE WHEN status = 'error' THEN 'error' WHEN status = 'passed' THEN 'passed'
        WHEN len(flags) > 0 THEN flags[1] ELSE 'failed ' || array_to_string(failed_checks, ', ') END AS kind,
    lower(trim(left(output, 200), e' \\t\\r\\n')) AS said
FROM _trials JOIN shapes USING (cell) WHERE position * repeats + repeat_index < counted
"""
_OUTCOMES = "SELECT cell, list(trial), string_agg(status[1], '') FROM counted WHERE trial < ? GROUP BY cell"
# For each position, the first that has the same input. Only suites that repeat an input are listed.
_FIRST_COPIES = """
SELECT suite, list(first_copy ORDER BY position) FROM (
    SELECT suite, position, min(position) OVER (PARTITION BY suite, content) AS first_copy
    FROM _cases WHERE position < ?
) GROUP BY suite HAVING bool_or(first_copy != position)
"""
_KINDS = "SELECT cell, kind, count(*) AS n FROM counted WHERE status != 'passed' GROUP BY ALL ORDER BY n DESC, kind"
_SECONDS = """
SELECT cell, median(seconds) FROM (
    SELECT cell, sum(seconds) AS seconds FROM _calls WHERE error IS NULL AND NOT judge
    GROUP BY cell, position, repeat_index
) GROUP BY cell
"""
# A suite is about labels if it has few answers, all short, and each comes twice on average.
_CONFUSIONS = f"""
WITH wanted AS (SELECT suite, position, lower(trim(expected)) AS label FROM _cases WHERE suite IN (
    SELECT suite FROM _cases GROUP BY suite
    HAVING max(length(expected)) <= 60 AND min(length(expected)) > 0
        AND count(DISTINCT lower(trim(expected))) BETWEEN 2 AND least({_MOST_LABELS}, count(*) / 2)
)), labels AS (SELECT DISTINCT suite, label AS said, label AS known FROM wanted)
SELECT cell, label, CASE WHEN status = 'passed' THEN label ELSE nullif(known, label) END AS got, count(*)
FROM counted JOIN wanted USING (suite, position) LEFT JOIN labels USING (suite, said)
WHERE status != 'error' GROUP BY ALL ORDER BY cell
"""
# Every cell's every kind of failure takes turns, in the suite's seeded order, so that a sample is a fair one.
# A trial that passed is of interest where another at the same case did not.
_SAMPLES = f"""
WITH chosen AS (
    SELECT *, row_number() OVER (PARTITION BY cell, kind ORDER BY trial) AS turn FROM counted
    SEMI JOIN (SELECT suite, position FROM counted WHERE status != 'passed') USING (suite, position)
    ORDER BY turn, status = 'passed', cell LIMIT {MOST_TRIALS}
)
SELECT cell, suite, position, trial, status, kind, log_offset, case_id, input, expected
FROM chosen JOIN _cases USING (suite, position) ORDER BY turn, status = 'passed', cell
"""


def embedded(value: Any) -> bytes:
    """JSON that cannot end the `script` element that holds it."""
    return orjson.dumps(value).replace(b"<", b"\\u003c")


class TrialReader:
    """Reads the page's summaries and samples from a run's tables, and notes what has no room."""

    def __init__(self, tables: duckdb.DuckDBPyConnection, plan: Plan, report: Report, log: Path) -> None:
        self._tables, self._report, self._log = tables, report, log
        self._cut = False
        self.left_out: list[str] = []
        shapes = [
            {"cell": number, "suite": cell.suite, "repeats": plan.suites[cell.suite].repeats}
            | {"counted": cell.trials + cell.pending}
            for number, cell in enumerate(report.cells)
        ]
        tables.register("shapes", pa.Table.from_pylist(shapes))
        tables.execute(_COUNTED)

    def add_summaries(self, cells: list[dict[str, Any]]) -> None:
        """`outcomes` has a letter for each trial: `p`assed, `f`ailed, `e`rror, or a space."""
        most = MOST_OUTCOMES // len(cells)
        for number, trials, letters in self._tables.execute(_OUTCOMES, [most]).fetchall():
            outcomes = [" "] * (max(trials) + 1)
            for trial, letter in zip(trials, letters, strict=True):
                outcomes[trial] = letter
            cells[number]["outcomes"] = "".join(outcomes)
        if any(cell.trials + cell.pending > most for cell in self._report.cells):
            self.left_out.append(f"Paired differences and flaky cases are from each cell's first {most:,} trials.")
        for number, kind, count in self._tables.sql(_KINDS).fetchall():
            cells[number].setdefault("kinds", []).append((kind, count))
        for number, seconds in self._tables.sql(_SECONDS).fetchall():
            cells[number]["seconds"] = round(seconds, 4)
        confusions, room = defaultdict(list), _CONFUSION_BYTES
        for number, *entry in self._tables.sql(_CONFUSIONS).fetchall():
            confusions[number].append(entry)
        for done, (number, entries) in enumerate(confusions.items()):
            if (room := room - len(embedded(entries))) < 0:
                self.left_out.append(f"The last {len(confusions) - done:,} cells have no confusion table.")
                break
            cells[number]["confusion"] = entries

    def first_copies(self) -> dict[str, list[int]]:
        """By suite and position, the first case with the same input, so that a paired test counts that once."""
        cells = len(self._report.cells)
        return dict(self._tables.execute(_FIRST_COPIES, [MOST_OUTCOMES // cells]).fetchall()) if cells > 1 else {}

    def samples(self, room: int) -> dict[str, Any]:
        """Trials by cell and number, and their cases by suite and position, in about `room` bytes at most."""
        trials: dict[str, dict[str, Any]] = defaultdict(dict)
        cases: dict[str, dict[str, Any]] = defaultdict(dict)
        shown = 0
        with self._log.open("rb") as log:
            for cell, suite, position, trial, status, kind, offset, *case in self._tables.sql(_SAMPLES).fetchall():
                log.seek(offset)
                detail = self._shortened({"status": status, "kind": kind, **_detail(attempt_in(log.readline()))})
                new_case = None if str(position) in cases[suite] else self._shortened(case)
                if (room := room - len(embedded([detail, new_case])) - 30) < 0:
                    break
                trials[str(cell)][str(trial)] = detail
                cases[suite].setdefault(str(position), new_case)
                shown += status != "passed"
        if shown < (short := sum(cell.failed + cell.errors for cell in self._report.cells)):
            self.left_out.append(f"Of {short:,} trials that did not pass, {shown:,} can be opened. Counts cover all.")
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


def _detail(record: AttemptRecord) -> dict[str, Any]:
    body = record.body
    steps = [step for event in body.events for step in _steps(event)]
    return {
        "output": body.output,
        "error": body.error,
        "checks": [(check.metric, check.passed, check.reason) for check in record.check_results()],
        "steps": [] if steps == [("model", body.output or "")] else steps,
    }


def _steps(event: dict[str, Any]) -> list[tuple[str, str]]:
    """What an event adds to a transcript: who spoke, and what."""
    if event["event"] == "tool":
        return [(f"tool {'failed' if event['failed'] else 'result'}", event["text"])]
    if event["event"] == "code":
        return [] if event["call"] else [(f"code {'failed' if event['failed'] else 'result'}", event["text"])]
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
