"""What the page says of each cell beyond its row of the report: counts over all of its trials."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import duckdb

from pact.verdicts.sample import COPY
from pact.verdicts.tally import Outcome
from pact_grid.page.trials import embedded
from pact_grid.report.breakdowns import is_itemised
from pact_grid.results.report import Report
from pact_grid.runlog.records import Role

MOST_OUTCOMES = 3_000_000
MOST_RANKED = 50
PART_BYTES = 2_000_000
"""For each kind of summary, over all cells."""
_MOST_LABELS = 30

_AS_LETTERS = bytes.maketrans(bytes([Outcome.PENDING, Outcome.ERROR, Outcome.FAILED, Outcome.PASSED]), b" efp")
_AS_COPIES = bytes(ord("c" if code == COPY else " ") for code in range(256))

_OUTCOMES = "SELECT cell, outcomes, spare FROM _cells"
# As in a cell's notes, a flag counts whether or not its trial passed.
_KINDS = """
SELECT cell, kind, count(*) AS n FROM (SELECT cell, unnest(kinds) AS kind FROM counted)
GROUP BY cell, kind ORDER BY cell, kind = 'passed', n DESC, kind
"""
_SECONDS = f"""
SELECT cell, median(seconds) FROM (
    SELECT cell, sum(seconds) AS seconds FROM _calls
    WHERE error IS NULL AND role IN ('{Role.AGENT.value}', '{Role.EMBEDDER.value}')
    GROUP BY cell, position, repeat_index
) GROUP BY cell
"""
# A suite is about labels if its expected answers are all short, and some come twice.
_LABELS = """
CREATE TEMP TABLE wanted AS
SELECT suite, position, lower(trim(expected)) AS label, labels, cases FROM _cases JOIN (
    SELECT suite, count(DISTINCT lower(trim(expected))) AS labels, count(*) AS cases FROM _cases GROUP BY suite
    HAVING max(length(expected)) <= 200 AND min(length(expected)) > 0 AND labels BETWEEN 2 AND cases - 1
) USING (suite);
CREATE TEMP TABLE known AS SELECT DISTINCT suite, label AS said, label AS known FROM wanted
"""
_CONFUSIONS = f"""
SELECT cell, label, CASE WHEN status = 'passed' THEN label ELSE nullif(known, label) END AS got, count(*)
FROM counted JOIN wanted USING (suite, position) LEFT JOIN known USING (suite, said)
WHERE status != 'error' AND NOT only_search_failed AND labels <= least({_MOST_LABELS}, cases / 2)
GROUP BY ALL ORDER BY cell
"""
_PAIRS = f"""
SELECT cell, label, said, count(*) AS n FROM counted JOIN wanted USING (suite, position)
WHERE status = 'failed' AND NOT only_search_failed AND said != label GROUP BY cell, label, said
QUALIFY row_number() OVER (PARTITION BY cell ORDER BY n DESC, label, said) <= {MOST_RANKED}
ORDER BY cell, n DESC, label, said
"""
# Outside a suite of labels, an answer is of interest once it comes twice.
_WRONG_ANSWERS = f"""
SELECT cell, said, count(*) AS n, CASE WHEN suite IN (SELECT suite FROM known) THEN known IS NOT NULL END AS is_label
FROM counted LEFT JOIN known USING (suite, said) WHERE status = 'failed' AND NOT only_search_failed AND said IS NOT NULL
GROUP BY cell, suite, said, known HAVING n > 1 OR suite IN (SELECT suite FROM known)
QUALIFY row_number() OVER (PARTITION BY cell ORDER BY n DESC, said) <= {MOST_RANKED}
ORDER BY cell, n DESC, said
"""


def add_summaries(cells: list[dict[str, Any]], tables: duckdb.DuckDBPyConnection, report: Report) -> list[str]:
    """Adds to each cell what there is room for, and says what is left out. `tables` must hold `counted`."""
    left_out = list(_add_outcomes(cells, tables))
    for number, seconds in tables.sql(_SECONDS).fetchall():
        cells[number]["seconds"] = round(seconds, 4)
    tables.execute(_LABELS)
    checks = {
        number: [check.model_dump(exclude_none=True) for check in cell.checks]
        for number, cell in enumerate(report.cells)
        if is_itemised(cell.checks)
    }
    causes = {
        number: [(each.cause, each.tool, each.argument, each.trials) for each in cell.failure_causes[:MOST_RANKED]]
        for number, cell in enumerate(report.cells)
        if cell.failure_causes
    }
    parts: dict[tuple[str, str], Mapping[int, Any]] = {
        ("kinds", "list of trials"): _by_cell(tables, _KINDS),
        ("checks", "scores by check and field"): checks,
        ("causes", "faults in tool calls"): causes,
        ("pairs", "commonest confusions"): _by_cell(tables, _PAIRS),
        ("wrong_answers", "commonest wrong answers"): _by_cell(tables, _WRONG_ANSWERS),
        ("confusion", "confusion table"): _by_cell(tables, _CONFUSIONS),
    }
    for (key, name), found in parts.items():
        for number, value in (kept := as_many_as_fit(found, PART_BYTES)).items():
            cells[number][key] = value
        if len(kept) < len(found):
            left_out.append(f"The last {len(found) - len(kept):,} cells have no {name}.")
    return left_out


def as_many_as_fit(by_cell: Mapping[int, Any], room: int) -> dict[int, Any]:
    """The first entries, whose JSON takes at most `room` bytes."""
    return {number: value for number, value in by_cell.items() if (room := room - len(embedded(value))) >= 0}


def _add_outcomes(cells: list[dict[str, Any]], tables: duckdb.DuckDBPyConnection) -> Iterator[str]:
    """`outcomes` has a letter for each trial, and `copies` a `c` for each case that repeats an earlier input."""
    most, rows = MOST_OUTCOMES // len(cells), tables.sql(_OUTCOMES).fetchall()
    for number, outcomes, spare in rows:
        cells[number]["outcomes"] = outcomes[:most].translate(_AS_LETTERS).decode().rstrip()
        cells[number]["copies"] = spare[:most].translate(_AS_COPIES).decode().rstrip()
    if any(len(outcomes) > most for _, outcomes, _ in rows):
        yield f"Paired differences and flaky cases are from each cell's first {most:,} trials."


def _by_cell(tables: duckdb.DuckDBPyConnection, query: str) -> dict[int, list[Any]]:
    found = defaultdict(list)
    for number, *entry in tables.sql(query).fetchall():
        found[number].append(entry)
    return found
