"""What is worked out once for a strategy, and shared by all its trials."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from pact.harness.events import Message, ToolReturned, TrialError
from pact.harness.neighbours import with_lists_cut
from pact.harness.prompt import READ_SKILL, offered_tools, opening, skill_text
from pact.harness.retrieval import PassageIndex
from pact.harness.tool_results import call_fault
from pact.ir.expressions import parse_template
from pact.ir.graph import SELF
from pact.ir.json_schema import choices_of
from pact.ir.learning import Example
from pact.ir.resources import TrialBudget
from pact.ir.strategy import Strategy, below, built_in_graph


class CompiledStrategy:
    """A strategy with its prompt, tools, members and indexes prepared for the interpreter."""

    def __init__(self, strategy: Strategy, path: str = "") -> None:
        graph = strategy.loop
        self.strategy, self.path = strategy, path
        self.settings = strategy.decoding()
        self.kinds = {name: node.does for name, node in graph.nodes.items()}
        self.tools = offered_tools(strategy)
        self.offer = tuple(self.tools.values())
        self.turns_have_tools = graph.has("tools") or not strategy.reaches_tools
        """Not where the graph leaves the tools to `self` or to code."""
        self.first_answers = len(graph.nodes) == 1 and not graph.output
        self.is_tool_loop = not graph.output and sorted(self.kinds.values()) == ["model", "tools"]
        """Whether a reply without calls is the answer, as in `react`."""
        self.handled = {name for name, field in parse_template(graph.output or "").reads.fields if field == "failed"}
        """The nodes whose failure the graph's `output` allows for. No other's error may become the answer."""
        self.members = {member.name: CompiledStrategy(member, below(path, member.name)) for member in strategy.members}
        self.all_tools: dict[str, dict[str, Any]] = self.tools | {
            name: tool for member in self.members.values() for name, tool in member.all_tools.items()
        }
        """Its own and its members'."""
        self.has_environment = bool(strategy.environments())
        self.searches = any(each.retrievers for _, each in strategy.walk())
        described = [{"name": member.name, "description": member.description} for member in strategy.members]
        self.scope: dict[str, Any] = {**graph.vars, "members": described, "tools": self.offer}
        self._opening = opening(strategy, strategy.output)

    def with_tools(self, tools: Sequence[Mapping[str, Any]]) -> "CompiledStrategy":
        """The strategy as it meets a case that has tools of its own."""
        return CompiledStrategy(self.strategy.with_tools(tools), self.path) if tools else self

    def member(self, name: str) -> "CompiledStrategy | None":
        return self._alone if name == SELF else self.members.get(name)

    def opening(
        self,
        output: dict[str, Any] | None,
        passages: Sequence[str] = (),
        system: Sequence[str] = (),
        values: Mapping[str, str] | None = None,
        examples: Sequence[Example] = (),
    ) -> tuple[Message, ...]:
        """What comes before one case, which has its own `system` messages and the `values` of the variables.

        `examples` are those that were picked for it, the nearest first.
        """
        strategy = self.strategy
        if strategy.picking:
            told = strategy.instructions
            if strategy.picking.shortlists_labels and output and (kept := choices_of(output)):
                told = with_lists_cut(told, strategy.picking.listed, kept)
            strategy = strategy.model_copy(update={"examples": tuple(reversed(examples)), "instructions": told})
        elif output is strategy.output and not (passages or system or strategy.variables):
            return self._opening
        values = values or {}
        if lacking := [name for name in strategy.variables if name not in values]:
            raise TrialError("request", f"the case has no value for the variable `{lacking[0]}`")
        found = "\n\n".join(["These passages may help:", *passages] if passages else [])
        return opening(strategy, output, found, system, {name: values[name] for name in strategy.variables})

    def own_result(self, name: str, arguments: dict[str, Any] | None) -> ToolReturned | None:
        """The result of a call that reaches no tool: it reads a skill, or is malformed and the model is told how."""
        if fault := call_fault(self.tools, name, arguments):
            return ToolReturned(fault, True, "canned")
        if name == READ_SKILL and self.strategy.skills and arguments is not None:
            return ToolReturned(skill_text(self.strategy, arguments), False, "canned")
        return None

    @cached_property
    def indexes(self) -> dict[str, PassageIndex]:
        """Of its retrievers that rank by words."""
        return {
            name: PassageIndex(each) for name, each in self.strategy.retrievers.items() if each.rank_by != "embedder"
        }

    @cached_property
    def _alone(self) -> "CompiledStrategy":
        """The strategy of `self`. It has no guardrails, hooks or budget, since the agent's hold for it as a member."""
        strategy = self.strategy
        loop = built_in_graph("react" if strategy.functions or strategy.memory else "direct")
        plain = {"members": (), "guardrails": {}, "hooks": {}, "budget": TrialBudget(repeats=strategy.budget.repeats)}
        return CompiledStrategy(strategy.model_copy(update={"loop": loop, "output": None, **plain}), self.path)
