"""The cases that each cell failed when it last ran them."""

from typing import NamedTuple

from pact_grid.store.store import Store, has_purpose

_FAILED = """
WITH outcomes AS (
    SELECT agent, variant, model, "precision", adapter, suite, case_id, started, bool_or(status != 'passed') AS failed
    FROM trials JOIN runs USING (run) GROUP BY ALL
), latest AS (
    SELECT * EXCLUDE (started, failed), arg_max(failed, started) AS failed FROM outcomes GROUP BY ALL
)
SELECT * EXCLUDE (case_id, failed), list(case_id) FILTER (failed) FROM latest GROUP BY ALL
"""


class CellNames(NamedTuple):
    """What a cell is called in every run, however its agent has been edited between them."""

    agent: str
    variant: str
    model: str
    precision: str | None
    adapter: str
    suite: str


def latest_failures(store: Store) -> dict[CellNames, list[str]]:
    """For each cell that has run, the ids of the cases with a failed trial or an error in their latest run."""
    from pact_grid.store.sql import connected

    if not (runs := [run for run in store.readable() if not has_purpose(run)]):
        return {}
    with connected(store, runs) as tables:
        return {CellNames(*names): ids or [] for *names, ids in tables.sql(_FAILED).fetchall()}
