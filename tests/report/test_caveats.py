"""A suite's `caveat` stays beside its verdicts, and changes none of them."""

import csv
import io
import json

import pyarrow.parquet as pq

from pact_grid.coordinator.execution import Options
from pact_grid.coordinator.progress import Progress
from pact_grid.plan.matrix import Selection, crossings
from pact_grid.protocol.plan import Plan
from pact_grid.runner.runs import execute_run, planned_cells
from pact_grid.workspaces import open_workspace
from tests.support.commands import workspace
from tests.support.grids import records, run, store_of

CAVEAT = "No refund is tested."


def test_it_is_in_every_table_the_diff_and_the_lock(tmp_path, serve, command):
    workspace(tmp_path, serve().url, 40, suite={"caveat": CAVEAT})
    first, second = run(tmp_path).run, run(tmp_path).run

    for table in ("cells", "trials"):
        rows = csv.DictReader(io.StringIO(command("report", "--format", "csv", "--table", table).out))
        assert {row["caveat"] for row in rows} == {CAVEAT}
    command("report", "-o", "cells.parquet")
    assert pq.read_table(tmp_path / "cells.parquet")["caveat"].to_pylist() == [CAVEAT]
    assert command("diff", first, second, "--json").json["caveats"] == {"main": CAVEAT}
    assert all(CAVEAT in command("diff", first, second, "--format", form).out for form in ("terminal", "md"))
    assert command("resolve").code == 0
    assert json.loads((tmp_path / "pact.lock").read_text())["bindings"][0]["caveats"] == {"main": CAVEAT}


def test_writing_one_asks_nothing_again_and_puts_no_text_in_a_record(tmp_path, serve, command):
    url = serve().url
    before = run(workspace(tmp_path, url, 40)).run
    assert command("resolve").code == 0

    after = run(workspace(tmp_path, url, 40, suite={"caveat": CAVEAT}))

    assert (after.model_calls, command("resolve", "--check").code) == (1, 0)
    assert "refund" not in json.dumps(records(tmp_path, "plan"))
    found = command("diff", before, after.run, "--gate", "--json")
    assert (found.code, [(edit["path"], edit["after"]) for edit in found.json["changes"]]) == (0, [("caveat", CAVEAT)])


def test_a_log_that_has_it_only_as_a_warning_gives_it_too(tmp_path, serve, command):
    loaded, store = open_workspace(workspace(tmp_path, serve().url, suite={"caveat": CAVEAT})), store_of(tmp_path)
    suites, options = {"main": (loaded.suite_settings("main"), loaded.cases["main"])}, Options("off")
    with planned_cells(loaded, crossings(loaded, Selection()), suites, Selection(), options) as planned:
        plan = planned.plan.model_dump(mode="json", exclude_defaults=True, exclude={"suites": {"main": {"caveat"}}})
        store.create("old", Plan.model_validate(plan), planned.cases, {"root": str(tmp_path)})
    execute_run(store, "old", None, options, Progress())

    assert command("sql", "SELECT caveat FROM cells", "--json").json == [{"caveat": CAVEAT}]
