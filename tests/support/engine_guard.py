"""Starts a workspace's real engine, and knocks at it as another user of the machine would."""

import asyncio

import aiohttp

from pact_grid.coordinator.execution import Options
from pact_grid.engines.host import EngineHost
from pact_grid.plan.matrix import Selection, crossings
from pact_grid.runner.runs import planned_cells
from pact_grid.workspaces import open_workspace


def while_serving(root, engine, use):
    """What `use` gives for the address of the workspace's one model."""
    loaded, selection = open_workspace(root), Selection(engine=engine)
    suites = {"main": (loaded.suite_settings("main"), loaded.cases["main"])}
    with planned_cells(loaded, crossings(loaded, selection), suites, selection, Options()) as planned:
        (binding,), (wanted,) = planned.plan.bindings.values(), planned.wanted.values()

    async def serve():
        host = EngineHost(binding.launch, wanted.weights)
        try:
            return await asyncio.to_thread(use, await host.start())
        finally:
            await host.stop()

    return asyncio.run(serve())


def statuses(root, engine, routes):
    """What each route answers a request with no key, and then what a completion with the key gets."""

    async def knock(address):
        body = {"model": address.name, "messages": [{"role": "user", "content": "Hello."}], "max_tokens": 2}
        asked = [(route, {}) for route in routes]
        found = []
        for route, headers in (*asked, ("/v1/chat/completions", {"Authorization": f"Bearer {address.key}"})):
            url = address.url.removesuffix("/v1") + route
            async with aiohttp.request("POST", url, json=body, headers=headers) as response:
                found.append(response.status)
        return found

    return while_serving(root, engine, lambda address: asyncio.run(knock(address)))
