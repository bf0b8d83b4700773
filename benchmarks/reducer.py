"""What a step of the reducer costs, and how a trial's time and log grow with its steps."""

import time
from statistics import median
from typing import Any

import yaml

from benchmarks.endpoint import echo_endpoint
from benchmarks.measuring import PACT, Targets, print_table, require, timed
from benchmarks.task import scratch
from pact.harness.events import CallModel, Effect, Finish, Replied, Reply, Result, Started, ToolCall, ToolReturned
from pact.harness.reducer import Reducer, State
from pact.ir.graph import Graph
from pact.ir.settings import Settings
from pact.ir.strategy import Strategy, built_in_graph
from pact.ir.tool import Function
from pact_grid.runlog.chain import read_log
from pact_grid.runlog.records import AttemptRecord, StartRecord, StepsRecord

SIZES = (100, 1000, 10_000)
ROUNDS = 5


def counting(steps: int) -> dict[str, Any]:
    """Each step is a turn of the model on a prompt of its own."""
    node: dict[str, Any] = {"context": "none", "prompt": "{{ done }}", "set": {"done": "done + 1"}}
    node["next"] = [{"to": "count", "when": f"done < {steps}"}]
    return {"vars": {"done": 0}, "start": "count", "nodes": {"count": node}}


def strategies(steps: int) -> dict[str, Strategy]:
    def strategy(loop: Graph, **fields: Any) -> Strategy:
        return Strategy(loop=loop, max_steps=2 * steps, settings=Settings(), **fields)

    def team(pattern: str, size: int) -> Strategy:
        members = tuple(strategy(built_in_graph("direct"), name=f"m{n}") for n in range(size))
        return strategy(built_in_graph(pattern), members=members)

    return {
        "a counting loop": strategy(Graph.model_validate(counting(steps))),
        "react, on one growing thread": strategy(built_in_graph("react"), functions={"look": Function()}),
        "a pipeline of members": team("pipeline", steps),
        "a market, all bids at once": team("market", steps - 1),
    }


def _event(step: Effect, steps: int) -> Result:
    assert not isinstance(step, Finish)
    if not isinstance(step, CallModel):
        return ToolReturned(str(step.id), id=step.id)
    calls = (ToolCall("look", "{}"),) * bool(step.turn.tools and step.id < steps - 2)
    return Replied(Reply(str(step.id), tool_calls=calls), id=step.id)


def step_cost(reducer: Reducer, steps: int) -> float:
    """Milliseconds, with the making of each event."""
    started, taken = time.process_time(), 0
    state, effects = reducer.reduce(State(), Started("Go."))
    pending = list(effects)
    while not isinstance(step := pending.pop(), Finish):
        state, effects = reducer.reduce(state, _event(step, steps))
        pending += effects
        taken += 1
    spent = time.process_time() - started
    require("the ending and the steps", (step.answer.ended, steps - 1 <= taken <= steps), ("answered", True))
    return spent / taken * 1000


def whole_trial(url: str, steps: int) -> tuple[float, int]:
    """Under `pact grid run`: the seconds from its start to its answer, and the bytes that it added to the log."""
    agent = {"model": "echo", "loop": counting(steps), "max_steps": steps, "contract": {"evals": ["count"]}}
    suite = {"cases": [{"input": "Go.", "expected": str(steps - 1)}]}
    written = {"agents": {"bot": agent}, "evals": {"count": suite}, "models": {"catalog": {"echo": {"endpoint": url}}}}
    with scratch() as folder:
        (folder / "workspace.yaml").write_text(yaml.safe_dump(written))
        run = timed(PACT, "grid", "run", folder, "--json")
        require("calls and verdict", (run.json["model_calls"], run.json["cells"][0]["verdict"]), (steps, "PASS"))
        entries = list(read_log(next(folder.glob(".pact/runs/*/run.jsonl"))))
    times = {type(record): record.at for record, *_ in entries if isinstance(record, StartRecord | AttemptRecord)}
    own = (len(entry.line) for entry in entries if isinstance(entry.record, StepsRecord | AttemptRecord))
    return times[AttemptRecord] - times[StartRecord], sum(own)


def main() -> None:
    targets, costs = Targets(), dict[str, list[float]]()
    for steps in SIZES[:2]:
        for name, strategy in strategies(steps).items():
            reducer = Reducer(strategy)
            costs.setdefault(name, []).append(median(step_cost(reducer, steps) for _ in range(ROUNDS)))
    rows = ([name, *(f"{each:.3f} ms" for each in found)] for name, found in costs.items())
    print_table(["A step of", *(f"in {steps:,}" for steps in SIZES[:2])], rows)
    targets.at_most("The dearest step", max(map(max, costs.values())), 0.1, "{:.3f} ms")
    with echo_endpoint() as endpoint:
        found = {steps: min(whole_trial(endpoint.url, steps) for _ in range(3)) for steps in SIZES}
    each = {n: [total / n for total in found[n]] for n in SIZES}
    header = ["Steps", "The trial", "Its log", "Each step", "Its bytes"]
    print_table(
        header,
        (
            [f"{n:,}", f"{found[n][0]:.2f} s", f"{found[n][1]:,} B", f"{each[n][0] * 1000:.2f} ms", f"{each[n][1]:.0f}"]
            for n in SIZES
        ),
    )
    targets.at_most("A step's time in 10,000, against in 1,000", each[10_000][0] / each[1000][0], 1.25, "{:.2f}×")
    # A trial that runs for seconds is logged as it goes, and once more at its end.
    targets.at_most("A step's bytes in 10,000, against in 100", each[10_000][1] / each[100][1], 2.2, "{:.2f}×")
    targets.conclude()


if __name__ == "__main__":
    main()
