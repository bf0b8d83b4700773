"""DuckDB over every run's tables."""

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import duckdb

from pact.errors import refusal
from pact_grid.protocol.axes import CELL_AXES
from pact_grid.store.store import TABLES, Store

_CELL = ", ".join(f'"{axis}"' for axis in CELL_AXES)
_CASE = f"run, {_CELL}, case_id"
_NAMES = f"{_CASE}, repeat_index"
_JOINS = "JOIN _cells USING (run, cell) JOIN _cases USING (run, suite, position)"
# A trial's attempt without an error is its last, since none follows it.
_TRIALS = """
    FROM _attempts WHERE status != 'error' UNION ALL (
        FROM _attempts
        ANTI JOIN (FROM _attempts WHERE status != 'error') USING (run, cell, position, repeat_index)
        WHERE status = 'error'
        QUALIFY row_number() OVER (PARTITION BY run, cell, position, repeat_index ORDER BY log_offset DESC) = 1
    )"""
# Of the runs that hold an answer, the latest has today's grade.
_LATEST_TRIALS = f"""
    FROM _trials_of_runs SEMI JOIN (
        SELECT run, cell, position, repeat_index FROM _trials_of_runs {_JOINS}
        QUALIFY run = max(run) OVER (PARTITION BY {_CELL}, case_id, repeat_index, coalesce(reused_from, run))
    ) USING (run, cell, position, repeat_index)"""
_BY_RUN = {"_trials_of_runs": _TRIALS, "_trials": "FROM _trials_of_runs", "_counted_calls": "FROM _calls"}
_ONCE = _BY_RUN | {"_trials": _LATEST_TRIALS, "_counted_calls": "FROM _calls WHERE NOT reused"}
_COLUMN_OF_RUNS = re.compile(rb'("?)(run|reused|reused_from)\b\1', re.IGNORECASE)
_VIEWS = {
    "runs": "FROM _runs",
    "cells": "SELECT * EXCLUDE (cell, outcomes, spare, repeats) FROM _cells",
    "trials": f"""
        SELECT {_NAMES}, status, input, expected, output, reason, failed_checks, flags, error, reused_from, caveat,
            fields
        FROM _trials {_JOINS}""",
    "marks": f"""
        SELECT {_NAMES}, id, kind, marks[place + 1] = '1' AS passed,
            coalesce(scores[place + 1], (marks[place + 1] = '1')::DOUBLE) AS score
        FROM _trials {_JOINS} JOIN _checks USING (run, cell) WHERE marks[place + 1] != '-'""",
    "calls": f"SELECT {_NAMES}, own.* EXCLUDE (run, cell, position, repeat_index) FROM _counted_calls own {_JOINS}",
    "flaky": f"""
        SELECT {_CASE}, input, expected,
            count_if(status = 'passed')::BIGINT AS passed, count_if(status = 'failed')::BIGINT AS failed
        FROM trials GROUP BY ALL HAVING passed > 0 AND failed > 0""",
}


@contextmanager
def connected(
    store: Store,
    runs: Sequence[str] | None = None,
    only: Sequence[str] = (),
    positions: range | None = None,
    once: bool = False,
) -> Iterator[duckdb.DuckDBPyConnection]:
    """The views over `runs`, by default all; or `only` some tables. DuckDB reads files, and fetches no extension.

    With `positions`, they have only the cases at those places of their suites. With `once`, a trial or call that
    later runs have reused has one row, and not one for each run. The table `attempts` brings `_trials` with it.
    """
    store.find(None, readable := store.readable() if runs is None else store.with_tables(runs))
    config: dict[str, Any] = {"autoinstall_known_extensions": False, "allow_community_extensions": False}
    with duckdb.connect(config=config) as connection:
        for table in only or TABLES:
            # DuckDB takes a path as a glob, in which a bracketed sign stands for itself.
            paths = [glob.escape(str(store.derived(run) / f"{table}.parquet")) for run in readable]
            rows = connection.read_parquet(paths, hive_partitioning=False)
            if positions and "position" in rows.columns:
                rows = rows.filter(f"position >= {positions.start} AND position < {positions.stop}")
            rows.create_view(f"_{table}")
        views = {} if only else (_ONCE if once else _BY_RUN) | _VIEWS
        for name, definition in ({"_trials": _TRIALS} if "attempts" in only else views).items():
            connection.execute(f"CREATE VIEW {name} AS {definition}")
        yield connection


def _asks_about_runs(sql: str) -> bool:
    """Whether it names a column that tells one run's copy of a trial from another's. A comment or text does not."""
    text = sql.encode(errors="replace")
    return any(_COLUMN_OF_RUNS.match(text, start) for start, _ in duckdb.tokenize(text.decode()))


def query(store: Store, sql: str, runs: Sequence[str] | None = None) -> Any:
    """Runs SQL over the views of `runs`, by default all, and gives an Arrow table.

    Over several runs, a reused trial or call counts once, unless the query names `run`, `reused` or `reused_from`.
    """
    import pyarrow as pa

    is_across_runs = len(store.runs() if runs is None else runs) > 1 and not _asks_about_runs(sql)
    with connected(store, runs, once=is_across_runs) as connection:
        try:
            sql.encode()  # Bytes of an argument that are not UTF-8 would fail in DuckDB with no cause.
            if connection.extract_statements(sql):
                # A statement such as COPY has no rows to give.
                return pa.table({}) if (result := connection.sql(sql)) is None else result.to_arrow_table()
            cause = "the query is empty"
        except (duckdb.Error, UnicodeError) as error:
            cause = " ".join(str(error).split("\n\nLINE")[0].split())
    fix = f"the views are {', '.join(f'`{name}`' for name in _VIEWS)}; `DESCRIBE trials` lists one's columns"
    raise refusal("QUERY", cause, "bad-query", fix)
