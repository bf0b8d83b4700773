"""The CPU that one turn costs through each adapter and the tap, against its framework alone on the same endpoint.

Arguments, if any, are the adapters to measure.
"""

import asyncio
import resource
import sys
import time
import warnings
from collections.abc import Mapping
from importlib.metadata import entry_points
from pathlib import Path
from statistics import median
from typing import Any

import psutil

from benchmarks.endpoint import Endpoint, echo_endpoint
from benchmarks.frameworks_alone import ALONE, INSTRUCTIONS, QUESTION, Ask
from benchmarks.measuring import Targets, print_table, require
from pact.harness.adapter import NATIVE, NotInstalled
from pact.harness.events import Turn
from pact.harness.reducer import Reducer
from pact.ir.settings import Settings
from pact.ir.strategy import Strategy, built_in_graph
from pact.plugins import load_plugin
from pact_grid.isolation.privacy import disable_telemetry
from pact_grid.protocol.plan import Binding, Cell
from pact_grid.runlog.records import Role
from pact_grid.tap.tap import Tap
from pact_grid.workers.adapter_pool import AdapterPool

ROUNDS, ROUND_SECONDS, LEAST_TURNS = 15, 0.05, 4
TURN = Turn(({"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": QUESTION}), {})
ALONE_COLUMN, WHOLE = "Framework alone", "Adapter and tap"


async def _no_tool(*_: object) -> Any:
    raise AssertionError("no tool is on offer")


def _childrens_seconds(endpoint: Endpoint) -> float:
    """The CPU of those living or ended, but for the endpoint."""
    threads = (
        path
        for child in psutil.Process().children()
        if child.pid != endpoint.pid
        for path in Path(f"/proc/{child.pid}/task").glob("*/schedstat")
    )
    living = sum(int(path.read_text().split()[0]) for path in threads) / 1e9
    ended = resource.getrusage(resource.RUSAGE_CHILDREN)
    return living + ended.ru_utime + ended.ru_stime


async def cost(ask: Ask, endpoint: Endpoint) -> float:
    """Milliseconds a turn, one turn at a time."""
    endpoint.seen()
    turns, children, own, end = 0, _childrens_seconds(endpoint), time.process_time(), time.monotonic() + ROUND_SECONDS
    while time.monotonic() < end or turns < LEAST_TURNS:
        await ask()
        turns += 1
    spent = time.process_time() - own + _childrens_seconds(endpoint) - children
    require("calls of the model", endpoint.seen().calls, turns)
    return spent / turns * 1000


async def measure(name: str, endpoint: Endpoint) -> list[dict[str, float]]:
    """The ways take turns within each round, so that a slow moment falls on all of them."""
    framework, native = name.removesuffix(NATIVE), name.endswith(NATIVE)
    binding = Binding(model="echo", endpoint=endpoint.url, concurrency=1, worker_concurrency=1, timeout=60, retries=0)
    strategy = Strategy(loop=built_in_graph("direct"), max_steps=1, settings=Settings())
    tap, adapters, reducer = Tap({"echo": binding}, {}, False, lambda: None), AdapterPool(Path()), Reducer(strategy)
    tap.clients["echo"].gate.resize(1)
    cell = Cell.model_construct(model="echo", adapter=name)

    async def whole() -> None:
        port = tap.port("echo", [], lambda: True, None, Role.AGENT)
        reply = await adapters.take_turn(cell, reducer.compiled, TURN, port, _no_tool, [])
        require("the answer", reply.text, QUESTION)

    ways: dict[str, Ask] = {WHOLE: whole}
    if framework in ALONE:
        ways[ALONE_COLUMN] = ALONE[framework](endpoint.url)[native]
    try:
        # The first two rounds import and warm up.
        return [{way: await cost(ask, endpoint) for way, ask in ways.items()} for _ in range(ROUNDS + 2)][2:]
    finally:
        await adapters.close()
        await tap.close()


def _is_installed(name: str) -> bool:
    try:
        return bool(load_plugin("adapters", name)().version())
    except (NotInstalled, ImportError):
        print(f"{name} is not installed", file=sys.stderr)
        return False


def report(measured: Mapping[str, list[dict[str, float]]]) -> None:
    rows, targets = [], Targets()
    for name, rounds in measured.items():
        ways = (ALONE_COLUMN, WHOLE)
        rows.append(
            [name, *(f"{median(each[way] for each in rounds):.2f}" if way in rounds[0] else "" for way in ways)]
        )
        if ALONE_COLUMN in rounds[0]:
            added = median(each[WHOLE] - each[ALONE_COLUMN] for each in rounds)
            targets.at_most(f"`{name}`, over its framework alone", added, 1, "{:+.2f} ms")
    print_table(("CPU a turn, ms", ALONE_COLUMN, WHOLE), rows)
    targets.conclude()


async def main(endpoint: Endpoint) -> dict[str, list[dict[str, float]]]:
    names = sys.argv[1:] or sorted(entry_points(group="pact.adapters").names)
    return {name: await measure(name, endpoint) for name in filter(_is_installed, names)}


if __name__ == "__main__":
    disable_telemetry()
    warnings.filterwarnings("ignore", "Resolved model mismatch")
    with echo_endpoint() as served:
        report(asyncio.run(main(served)))
