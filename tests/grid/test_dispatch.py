import asyncio

from pact_grid.cluster.executor import ProcessLost
from pact_grid.workers.worker import Worker
from tests.support.commands import workspace
from tests.support.grids import records, run


def test_many_workers_lost_at_once_do_not_mark_the_model_as_down(tmp_path, serve, monkeypatch):
    exchange, doomed, together = Worker.exchange, [], asyncio.Barrier(12)

    async def on_a_node_that_dies(worker, order):
        if len(doomed) < 12:
            doomed.append(worker)
            await together.wait()
            raise ProcessLost("a worker or its node died")
        return await exchange(worker, order)

    monkeypatch.setattr(Worker, "exchange", on_a_node_that_dies)

    report = run(workspace(tmp_path, serve().url, cases=100), workers=12)

    assert (len(records(tmp_path, "lost")), report.cells[0].passed) == (12, 100)


def test_workers_that_never_live_end_the_run(tmp_path, serve, monkeypatch):
    async def dies(*_):
        raise ProcessLost("a worker or its node died")

    monkeypatch.setattr(Worker, "open", dies)

    cell = run(workspace(tmp_path, serve().url), workers=3).cells[0]

    assert (cell.errors, cell.error_causes) == (10, ("a worker or its node died",))
