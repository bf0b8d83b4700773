import asyncio

from tests.support.commands import workspace, write
from tests.support.grids import run
from tests.support.model_server import echo, question
from tests.support.stand_in_engine import requests_to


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


def test_cells_that_share_an_engine_take_turns_whatever_else_they_call(tmp_path, weights, serve):
    """Otherwise each pushes the other's prompts out of the engine's cache."""
    model, judge = weights() | {"limits": {"concurrency": 2}}, serve(lambda _: '{"reason": "So.", "meets": true}')
    workspace(tmp_path, {"m": model}, 30, agent={"contract": {"evals": ["main", "judged"]}})
    rubric = {"metric": "rubric", "criteria": "It repeats the message.", "judge": "judge"}
    cases = [{"input": f"other {number}"} for number in range(30)]
    write(tmp_path, {"evals/judged.yaml": {"checks": [rubric], "cases": cases}})
    write(tmp_path, {"models/catalog/judge.yaml": {"endpoint": judge.url}})

    assert run(tmp_path).finished

    is_other = ["other" in question(request) for request in requests_to(model)]
    assert len(is_other) == 60 and len(set(is_other[:25])) == 1
