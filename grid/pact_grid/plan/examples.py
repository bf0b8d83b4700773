"""Gives each strategy that picks its examples the pool to pick from."""

from typing import NamedTuple

from pact.errors import refusal
from pact.ir.learning import TRAIN
from pact.ir.strategy import Picking, Strategy
from pact.loader import LoadedWorkspace
from pact.loader.example_pools import ExamplePool, example_pool


class Pooled(NamedTuple):
    """A strategy in which each `Picking` names its pool, and those pools by their digests."""

    strategy: Strategy
    pools: dict[str, ExamplePool]


def with_pools(loaded: LoadedWorkspace, agent: str, strategy: Strategy) -> Pooled:
    """Raises `PactError` where there is nothing to pick from."""
    pools: dict[str, ExamplePool] = {}

    def filled(each: Strategy) -> Strategy:
        changes: dict[str, object] = {"members": tuple(map(filled, each.members))}
        if picking := each.picking:
            pool = _pool_of(loaded, agent, picking)
            pools[pool.digest] = pool
            labels = pool.labels if picking.shortlist and not pool.tools else ()
            listed = tuple(sorted(label for label in labels if label in each.instructions))
            facts = {"pool": pool.digest, "has_calls": bool(pool.tools), "listed": listed}
            facts["characters"] = pool.characters // len(pool.lines)
            changes["picking"] = picking.model_copy(update=facts)
        return each.model_copy(update=changes)

    return Pooled(filled(strategy) if strategy.picks else strategy, pools)


def _pool_of(loaded: LoadedWorkspace, agent: str, picking: Picking) -> ExamplePool:
    suites = dict.fromkeys((*picking.suites, *loaded.workspace.agents[agent].contract.evals))
    tests = [loaded.cases[name] for name in suites if name in loaded.cases]
    if picking.source == TRAIN:
        pool = example_pool([loaded.cases[name] for name in picking.suites if name in loaded.cases], tests)
        cause = f"`{agent}` picks its examples from `train`, and its suites have no training case that can be one"
        fix = "give some cases the `split` `train`, each with one message and its answer; or write `from: FILE`"
    else:
        pool = example_pool([loaded.example_files[picking.source]], tests, split="")
        cause = f"no row of `{picking.source}` can be an example for `{agent}`"
        fix = "give it rows that are no test cases, each with an `input` and an `output` or `tool_calls`"
    if not pool.lines:
        raise refusal(loaded.tree.place_of(("agents", agent)), cause, "no-examples", fix)
    return pool
