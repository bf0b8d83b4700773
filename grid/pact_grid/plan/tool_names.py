"""Refuses a tool or argument that a suite, policy, guardrail or hook names, and that no agent or case has."""

from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from pact.errors import PactError, Place, refusal, suggestion
from pact.evals.cases import CASE_TOOLS, CaseSet
from pact.evals.check import NEGATION, Check, build_check
from pact.evals.tool_checks import ToolCheck
from pact.harness.memory import memory_tools
from pact.harness.prompt import READ_SKILL
from pact.ir.agent import BASE
from pact.ir.strategy import Strategy
from pact.ir.strategy_builder import StrategyBuilder, variant_of
from pact.ir.suite import CheckUse
from pact.ir.tool import Function
from pact.loader import LoadedWorkspace
from pact_grid.plan.matrix import strategies_of
from pact_grid.plan.tools import ToolPlanner, arguments_of, takes


class _Named(NamedTuple):
    """A tool that a suite names, alone or with an argument."""

    tool: str
    argument: str = ""
    is_expected: bool = False
    """Whether a case fails unless it is called."""


class ToolNameValidator:
    """Holds the names of tools against those that the workspace's agents have."""

    def __init__(self, loaded: LoadedWorkspace, tools: ToolPlanner) -> None:
        self._loaded = loaded
        self._tools = tools
        self._named: dict[str, set[_Named]] = {}

    def require_known(
        self, agent: str, strategy: Strategy, suite: str, checks: Collection[CheckUse], cases: CaseSet
    ) -> None:
        """Raises `PactError` at the first unknown name. `strategy` has its functions filled in."""
        offered = {name: function for _, each in strategy.walk() for name, function in each.functions.items()}
        self._require_named(suite, checks, cases, offered)
        self._require_watched(agent, strategy)
        if cases.own_tools & cases.canned_tools and not (strategy.reaches_tools or strategy.members):
            self._require_chosen_loop(agent, suite)
        self._require_gates(suite, cases, agent)

    def _require_named(
        self, suite: str, checks: Collection[CheckUse], cases: CaseSet, offered: Mapping[str, Function]
    ) -> None:
        """A misspelt tool or argument is never called, so `not_tool_called` would pass whatever the model did."""
        place = self._loaded.tree.place_of(("evals", suite))
        if suite not in self._named:
            self._named[suite] = set(_named_by(suite, checks, cases, place))
        for name, argument, is_expected in sorted(self._named[suite]):
            if name == READ_SKILL or (name in offered and takes(offered[name], argument)):
                continue
            # One variant may lack a tool that another has.
            known = [*offered.items(), *self._tools.every_function()]
            if not (namesakes := [function for each, function in known if each == name]):
                cause = f"`{suite}` names the tool `{name}`, which no agent has"
                cause += ", and nor has the case that names it" if cases.own_tools else ""
                raise refusal(place, cause, "unknown-tool", suggestion(name, dict(known)))
            if is_expected and name not in offered and not self._is_offered(name, suite):
                cause = f"`{suite}` expects a call of `{name}`, which neither its agent nor the case offers"
                raise refusal(place, cause, "unknown-tool", "add it to the agent's `tools`, or to the case's")
            if not any(takes(function, argument) for function in namesakes):
                raise _unknown_argument(suite, name, argument, namesakes[0], place)

    def _is_offered(self, name: str, suite: str) -> bool:
        """Whether some variant of an agent that is graded by the suite may offer the tool."""
        workspace = self._loaded.workspace
        agents = [agent for agent, each in workspace.agents.items() if suite in each.contract.evals]
        for agent, variant in ((a, v) for a in agents for v in (BASE, *workspace.agents[a].variants)):
            built = StrategyBuilder(workspace, agent, variant_of(workspace, agent, variant), self._loaded.profile)
            entries = (entry for toolset in built.toolsets.values() for entry in toolset.offered.items())
            if any(entry == name or tool.mcp or tool.is_unbound for entry, tool in entries):
                return True
            if any(each.environment or name in memory_tools(each.memory) for _, each in built.strategy.walk()):
                return True
        return not agents

    def _require_chosen_loop(self, agent: str, suite: str) -> None:
        """An agent with no tools makes one call by default, and so would never be shown the cases' results."""
        written = self._loaded.workspace.agents[agent]
        if not any(each.loop for each in (written, *written.variants.values())):
            cause = f"the cases of `{suite}` have results for their own tools, and the loop of `{agent}` runs no tool"
            fix = "give the agent `loop: react`; or `loop: direct`, to grade only its first reply"
            raise refusal(self._loaded.tree.place_of(("agents", agent)), cause, "no-tool-loop", fix)

    def _require_watched(self, agent: str, strategy: Strategy) -> None:
        """A policy, guardrail or hook that names a misspelt tool or argument would let every call through."""
        for _, each in strategy.walk():
            for name, tools, arguments in _watched_by(each):
                known = list(self._tools.every_function()) if tools or arguments else []
                known += [(own, Function()) for cases in self._loaded.cases.values() for own in tools & cases.own_tools]
                place = self._loaded.tree.place_of(("agents", agent))
                for tool in sorted(tools - dict(known).keys()):
                    cause = f"`{name}` names the tool `{tool}`, which no agent has"
                    raise refusal(place, cause, "unknown-tool", suggestion(tool, dict(known)))
                meant = [function for tool, function in known if tool in tools or not tools]
                for argument in sorted(each for each in arguments if not any(takes(f, each) for f in meant)):
                    fix = suggestion(argument, [each for function in meant for each in arguments_of(function)])
                    raise refusal(place, f"`{name}` reads `{argument}`, which no tool takes", "unknown-argument", fix)

    def _require_gates(self, suite: str, cases: CaseSet, agent: str) -> None:
        """An approval under a misspelt name would be taken for a no."""
        if not cases.approved:
            return
        nodes = (strategy.loop.nodes for strategy in strategies_of(self._loaded, agent))
        known = {*dict(self._tools.every_function()), *(name for each in nodes for name in each if each[name].approval)}
        for name in sorted(cases.approved - known):
            cause = f"`{suite}` has approvals for `{name}`, which is no tool and no approval node"
            raise refusal(self._loaded.tree.place_of(("evals", suite)), cause, "unknown-tool", suggestion(name, known))


def _watched_by(strategy: Strategy) -> Iterator[tuple[str, set[str], set[str]]]:
    """The name of each thing that watches calls, with the tools and the arguments that it names."""
    for name, watcher in (*strategy.guardrails.items(), *strategy.hooks.items()):
        reads = [expression.reads for expression in watcher.expressions()]
        tools = {text for read in reads for said, text in read.compared if said == "tool"} - {READ_SKILL}
        yield name, tools, {field for read in reads for said, field in read.fields if said == "arguments"}
    for policy in strategy.policies:
        yield "allow_tools", set(policy.allow_tools or ()), set()
        yield "deny_tools", set(policy.deny_tools), set()
        yield from ((f"arguments.{tool}", {tool}, set(bounds)) for tool, bounds in policy.arguments.items())
        yield from ((f"never_send.{name}", set(each.except_to), set()) for name, each in policy.never_send.items())


def reads_tool_calls(checks: Collection[CheckUse]) -> list[Check]:
    return [check for check in map(build_check, checks) if check.reads_tool_calls()]


def _named_by(suite: str, checks: Collection[CheckUse], cases: CaseSet, place: Place) -> Iterator[_Named]:
    """Each tool that a suite names and an agent must have. Raises `PactError` where a case's own does not fit."""
    built = reads_tool_calls(checks)
    yield from (_Named(name) for check in built for name in check.named_tools() if name not in cases.own_tools)
    yield from (_Named(name) for name in cases.canned_tools - cases.own_tools)
    reading = [check for check in built if isinstance(check, ToolCheck)]
    varies = cases.own_tools or not all(check.own() for check in reading)
    for case in islice(cases.scored_cases(), None if varies and reading else 1):
        own = {tool["name"]: tool for tool in case.fields.get(CASE_TOOLS, ())}
        calls = [(call, not check.metric.startswith(NEGATION)) for check in reading for call in check.wanted(case)]
        for call, is_expected in calls:
            if call.name in own:
                function = Function.model_construct(parameters=own[call.name].get("parameters"))
                for argument in (each for each in call.arguments if not takes(function, each)):
                    raise _unknown_argument(suite, call.name, argument, function, place)
            elif is_expected or call.name not in cases.own_tools:
                yield from (_Named(call.name, argument, is_expected) for argument in ("", *call.arguments))


def _unknown_argument(suite: str, name: str, argument: str, function: Function, place: Place) -> PactError:
    cause = f"`{suite}` expects the argument `{argument}`, which the tool `{name}` does not take"
    return refusal(place, cause, "unknown-argument", suggestion(argument, arguments_of(function)))
