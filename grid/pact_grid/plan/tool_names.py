"""Refuses a tool or argument that a suite, policy, guardrail or hook names, and that no agent has."""

from collections.abc import Collection, Iterator, Mapping
from itertools import chain

from pact.errors import refusal, suggestion
from pact.evals.cases import CaseSet, case_from
from pact.evals.check import Check, build_check
from pact.evals.tool_checks import ToolCheck, expected_tools
from pact.harness.prompt import READ_SKILL
from pact.ir.strategy import Strategy
from pact.ir.suite import CheckUse
from pact.ir.tool import Function
from pact.loader import LoadedWorkspace
from pact_grid.plan.matrix import strategies_of
from pact_grid.plan.tools import ToolPlanner, arguments_of, takes


class ToolNameValidator:
    """Holds the names of tools against those that the workspace's agents have."""

    def __init__(self, loaded: LoadedWorkspace, tools: ToolPlanner) -> None:
        self._loaded = loaded
        self._tools = tools
        self._named: dict[str, set[tuple[str, str]]] = {}

    def require_known(
        self, agent: str, strategy: Strategy, suite: str, checks: Collection[CheckUse], cases: CaseSet
    ) -> None:
        """Raises `PactError` at the first unknown name. `strategy` has its functions filled in."""
        offered = {name: function for _, each in strategy.walk() for name, function in each.functions.items()}
        self._require_named(suite, checks, cases, offered)
        self._require_watched(agent, strategy)
        self._require_gates(suite, cases, agent)

    def _require_named(
        self, suite: str, checks: Collection[CheckUse], cases: CaseSet, offered: Mapping[str, Function]
    ) -> None:
        """A misspelt tool or argument is never called, so `not_tool_called` would pass whatever the model did."""
        if suite not in self._named:
            self._named[suite] = set(_named_by(checks, cases))
        for name, argument in sorted(self._named[suite]):
            if name == READ_SKILL or (name in offered and takes(offered[name], argument)):
                continue
            # One variant may lack a tool that another has.
            known = [*offered.items(), *self._tools.every_function()]
            place = self._loaded.tree.place_of(("evals", suite))
            if not (namesakes := [function for each, function in known if each == name]):
                cause = f"`{suite}` names the tool `{name}`, which no agent has"
                raise refusal(place, cause, "unknown-tool", suggestion(name, dict(known)))
            if not any(takes(function, argument) for function in namesakes):
                cause = f"`{suite}` expects the argument `{argument}`, which the tool `{name}` does not take"
                raise refusal(place, cause, "unknown-argument", suggestion(argument, arguments_of(namesakes[0])))

    def _require_watched(self, agent: str, strategy: Strategy) -> None:
        """A policy, guardrail or hook that names a misspelt tool or argument would let every call through."""
        for _, each in strategy.walk():
            for name, tools, arguments in _watched_by(each):
                known = list(self._tools.every_function()) if tools or arguments else []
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


def _named_by(checks: Collection[CheckUse], cases: CaseSet) -> Iterator[tuple[str, str]]:
    """Each tool that a suite names, alone and with each argument that it expects."""
    built = reads_tool_calls(checks)
    yield from ((name, "") for check in built for name in check.named_tools())
    reading = [check for check in built if isinstance(check, ToolCheck)]
    calls = [call for check in reading for call in check.own()]
    scored = range(len(cases) if not all(check.own() for check in reading) else 0)
    for call in chain(calls, (call for at in scored for call in expected_tools(case_from(cases[at])))):
        yield from ((call.name, argument) for argument in ("", *call.arguments))
    yield from ((name, "") for name in cases.canned_tools)
