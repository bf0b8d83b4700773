"""Throughput on a loaded vLLM: `pact grid run` against a bare client at each of several concurrencies."""

import asyncio
import json
from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from benchmarks.measuring import BARE_CLIENT, PACT, Targets, print_table, require, timed
from benchmarks.task import scratch
from pact.harness.events import CallModel, Started
from pact.harness.reducer import Reducer, State
from pact_grid.engines.host import EngineHost
from pact_grid.results.history import History

ROUNDS = 3
"""The clients take turns, since one pass can differ from the next by a fifth."""


def pact_figures(history: History) -> dict[str, Any]:
    """From its first request to its last graded answer. The engine has served nothing before."""
    attempts = list(history.attempts())
    first = min(attempt.at - attempt.calls[0].seconds for attempt in attempts)
    return {
        "seconds": max(attempt.at for attempt in attempts) - first,
        "passed": sum(attempt.status == "passed" for attempt in attempts),
        "input_tokens": sum(cell.input_tokens for cell in history.cells),
        "output_tokens": sum(cell.output_tokens for cell in history.cells),
    }


def requests_of(history: History, model: str) -> Iterator[str]:
    """Those of the run, in its order, as the bare client reads them."""
    for cell in history.plan.cells:
        reducer, cases = Reducer(history.plan.strategies[cell.strategy]), history.cases(cell.suite)
        for case in cases.scored_cases():
            _, (call,) = reducer.reduce(State(), Started(case.input))
            assert isinstance(call, CallModel)
            yield json.dumps([{"model": model, "messages": call.turn.messages, **call.turn.settings}, case.expected])


async def bare_figures(history: History, folder: Path, concurrencies: Sequence[int]) -> dict[int, dict[str, Any]]:
    """Each pass has an engine of its own, started as the run's was: one that has served before is faster."""
    (binding,) = history.plan.bindings.values()
    assert binding.launch and binding.weights
    figures = {}
    for at_once in concurrencies:
        engine = EngineHost(binding.launch, binding.weights)
        try:
            address = await engine.start()
            (requests := folder / "requests.jsonl").write_text("\n".join(requests_of(history, address.name)))
            figures[at_once] = timed(*BARE_CLIENT, address.url, at_once, requests).json
        finally:
            await engine.stop()
    return figures


def _median(passes: list[dict[str, Any]]) -> dict[str, Any]:
    passes = sorted(passes, key=lambda each: each["seconds"])
    return passes[len(passes) // 2] | {"range": f"{passes[0]['seconds']:.1f}–{passes[-1]['seconds']:.1f} s"}


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("workspace", help="whose agents make one call a trial, with no repeats")
    parser.add_argument("--model", default="smollm2-135m")
    parser.add_argument("--at-once", type=int, nargs="+", default=[64, 128, 256])
    options, ours_by_round, bare_by_round = parser.parse_args(), [], []
    command: tuple[object, ...] = PACT, "grid", "run", options.workspace, "--model", options.model, "--engine", "vllm"
    command += "--precision", "f32", "--ray", "local"
    for _ in range(ROUNDS):
        with scratch() as folder:
            timed(*command, "--store", folder)
            (log,) = folder.glob("runs/*/run.jsonl")
            ours_by_round.append(pact_figures(history := History(log)))
            bare_by_round.append(asyncio.run(bare_figures(history, folder, options.at_once)))
    ours = _median(ours_by_round)
    bare = {at_once: _median([each[at_once] for each in bare_by_round]) for at_once in options.at_once}
    require("the bare client's input tokens", {run["input_tokens"] for run in bare.values()}, {ours["input_tokens"]})
    (binding,) = history.plan.bindings.values()
    runs = [("PACT", binding.worker_concurrency, ours), *(("bare client", *each) for each in bare.items())]
    print_table(
        ("Client", "At once", "Time", "Range", "Trials a second", "Output tokens", "Passed"),
        (
            (
                name,
                at_once,
                f"{run['seconds']:.1f} s",
                run["range"],
                f"{history.model_calls / run['seconds']:.2f}",
                run["output_tokens"],
                run["passed"],
            )
            for name, at_once, run in runs
        ),
    )
    targets, best = Targets(), min(run["seconds"] for run in bare.values())
    targets.at_least("Throughput, against the bare client's best", best / ours["seconds"], 0.9, "{:.0%}")
    targets.conclude()


if __name__ == "__main__":
    main()
