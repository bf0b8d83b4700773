import asyncio

from tests.support.commands import workspace
from tests.support.grids import run
from tests.support.model_server import echo


def test_models_are_begun_by_degrees_until_all_slow_ones_are_called_at_once(tmp_path, serve):
    models, cases, arrived = 40, 20, asyncio.Event()

    async def once_all_have_asked(request):
        if len(server.requests) == models * cases:
            arrived.set()
        await asyncio.wait_for(arrived.wait(), 30)
        return echo(request)

    server = serve(once_all_have_asked)
    workspace(tmp_path, {f"m{number}": {"endpoint": server.url} for number in range(models)}, cases)

    assert [cell.passed for cell in run(tmp_path).cells] == [cases] * models
    assert len(server.requests) == models * cases
