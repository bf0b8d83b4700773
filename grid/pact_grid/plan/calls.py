"""The model calls that one trial makes, by who makes them: how many as a rule, and how many at most."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter

from pact.ir.expressions import parse_expression
from pact.ir.functions import as_list
from pact.ir.graph import SELF, Graph, Node
from pact.ir.profile import overlay
from pact.ir.settings import Settings
from pact.ir.strategy import Strategy, built_in_graph

_USUAL_BRANCHES = 3


@dataclass(frozen=True)
class NodeCalls:
    """The model calls of one node, of an agent or of a member."""

    strategy: Strategy
    max_tokens: int | None
    usual: float
    most: int


def calls_of(strategy: Strategy, above: Settings | None = None) -> Iterator[NodeCalls]:
    """The calls of each node of a strategy. `above` are the settings of the node that calls it as a member."""
    if not strategy.model_stages():
        return
    graph, named = strategy.loop, {member.name: member for member in strategy.members}
    goes_round, chosen = _has_cycle(graph), []
    for node in graph.nodes.values():
        known = _branches(strategy, node)
        usual, most = known or _USUAL_BRANCHES, strategy.max_steps if goes_round or not known else known
        passed = overlay(Settings(), above, node.settings)
        if node.does == "model" or node.agent == SELF:
            caps = [overlay(strategy.settings, *layers).max_tokens for layers in ((passed,), (node.settings, above))]
            cap = None if None in caps else max(filter(None, caps))
            # How much a cascade hands on is known only as it runs, so each stage is taken to be asked.
            for stage in strategy.model_stages():
                asked = strategy.model_copy(update={"model": stage.model}) if strategy.escalate else strategy
                yield NodeCalls(asked, cap, usual, most * (1 + strategy.output_retries))
        elif node.agent in named:
            yield from _times(calls_of(named[node.agent or ""], passed), usual, most)
        elif node.agent:
            chosen.append((passed, usual, most))
    if not chosen:
        return
    # Which member a template names is known only as it runs, so each is taken to have a turn.
    turns = max(len(named), sum(usual for _, usual, _ in chosen))
    in_line = graph.nodes == built_in_graph("pipeline").nodes
    for passed, _, most in chosen[:1] if in_line else chosen:
        for member in strategy.members:
            share = turns / len(named) / (1 if in_line else len(chosen))
            yield from _times(calls_of(member, passed), share, 1 if in_line else most)


def _times(calls: Iterator[NodeCalls], usual: float, most: int) -> Iterator[NodeCalls]:
    return (replace(each, usual=each.usual * usual, most=each.most * most) for each in calls)


def _branches(strategy: Strategy, node: Node) -> int | None:
    """How many branches a node has, or None where that depends on the case or on a reply."""
    if not node.each:
        return 1
    changed = {name for each in strategy.loop.nodes.values() for name in each.set}
    fixed = {name: value for name, value in strategy.loop.vars.items() if name not in changed}
    scope, expression = fixed | {"members": [*strategy.members]}, parse_expression(node.each)
    return len(as_list(expression.evaluate(scope))) if expression.names <= scope.keys() else None


def _has_cycle(graph: Graph) -> bool:
    try:
        TopologicalSorter({name: [edge.to for edge in node.next] for name, node in graph.nodes.items()}).prepare()
    except CycleError:
        return True
    return False
