"""The graph IR. Loops and teams are data over it, and the one reducer walks it."""

import re
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from pact.errors import suggestion
from pact.ir.document import Document, Prose, invalid
from pact.ir.expressions import Expression, ExpressionError, parse_expression, parse_template
from pact.ir.functions import as_text
from pact.ir.json_schema import Schema
from pact.ir.quantities import Count
from pact.ir.settings import Settings

END = "end"
SELF = "self"
"""As a node's `agent`: this agent, with its tools and on its usual loop."""
GIVEN = ("input", "members", "tools")
"""What every expression may read, besides the nodes and `vars`."""
IN_A_BRANCH = ("item", "index")

Kind = Literal["model", "tools", "agent", "ref", "code", "approval", "set"]
_TAKES: dict[Kind, set[str]] = {
    "agent": {"agent", "prompt", "context", "settings", "answers", "tools", "each"},
    "ref": {"ref", "arguments", "each"},
    "code": {"code", "each"},
    "approval": {"approval"},
    "model": {"prompt", "context", "settings", "answers", "tools", "output", "choices", "each"},
    "tools": set(),
    "set": set(),
}
_LEAVES: dict[Kind, tuple[str, ...]] = {
    **dict.fromkeys(("agent", "ref", "code"), ("text", "value", "failed")),
    "model": ("text", "tool_calls"),
    "tools": ("text", "failed"),
    "approval": ("approved",),
    "set": (),
}


def _parsing(parse: Callable[[str], Expression], fix: str) -> AfterValidator:
    def check(source: str) -> str:
        try:
            parse(source)
        except ExpressionError as error:
            raise invalid(str(error), fix, "bad-expression") from None
        return source

    return AfterValidator(check)


def _edges(value: Any) -> Any:
    listed = [value] if isinstance(value, str | dict) else value
    return [{"to": each} if isinstance(each, str) else each for each in listed] if isinstance(listed, list) else value


def _choices(value: Any) -> Any:
    """A YAML list, as the expression for it."""
    if not isinstance(value, list):
        return value
    return "[" + ", ".join(f'"{text}"' if "'" in text else f"'{text}'" for text in map(as_text, value)) + "]"


Formula = Annotated[str, _parsing(parse_expression, 'write it like `review.text == "ok"`; text needs quotes')]
Template = Annotated[Prose, _parsing(parse_template, "write a placeholder like `{{ input }}`")]


class Edge(Document):
    """The node to go to next, and the condition for going there."""

    to: str
    """The name of a node, or `end`."""
    when: Formula | None = None
    """An expression that must hold for the edge to be taken. Without one it always is."""


class Node(Document):
    """One step of a loop or team: a model turn, a member, a tool, code or an approval."""

    kind: Kind | None = None
    """Write `tools` for a node that runs the calls of the model's last turn, or `set` for one that only sets vars.
    Otherwise a node is of the kind `agent`, `ref`, `code` or `approval` if it has that field, and else one turn of the
    model."""
    prompt: Template | None = None
    """What is said to the model or the member, as the user. `{{ expression }}` is filled in once."""
    context: Literal["thread", "case", "none"] | None = None
    """What comes before the prompt: the agent's whole `thread`, the user's messages and its answers (`case`), or
    `none`. A model gets the thread by default. A member gets the case, or none if the node has a prompt."""
    agent: Template | None = None
    """The member to ask. `self` is this agent on its usual loop, with its tools."""
    ref: str | None = None
    """A declared tool that the graph calls itself; for an MCP server, `SERVER/FUNCTION`. The model is not offered it
    unless the agent lists it too. A Python check finds such calls in `answer.escapes`."""
    arguments: dict[str, Formula] = {}
    """The arguments for `ref`, each an expression."""
    code: Template | None = None
    """Python to run in the sandbox, where the agent's tools are functions."""
    approval: Template | None = None
    """A question for a person. The node leaves `approved`."""
    each: Formula | None = None
    """An expression for a list. The node runs for every `item` and `index` at once, each with its own seed, and leaves
    `texts` and `values`. No branch sees another."""
    settings: Settings | None = None
    """Settings for this node only."""
    output: Schema | None = None
    """A schema that the reply must keep. The node leaves the parsed `value`, or `failed` after the retries."""
    choices: Annotated[Formula, BeforeValidator(_choices, json_schema_input_type=str | list[str])] | None = None
    """The replies that are allowed: a list, or an expression for one."""
    answers: bool | Formula = False
    """Whether the reply may become the agent's answer, and so is held to `contract.io`."""
    tools: bool = True
    """Whether the model is offered its tools at this node."""
    set: dict[str, Formula] = {}
    """New values for `vars`, worked out together after the node has run."""
    next: Annotated[tuple[Edge, ...], BeforeValidator(_edges, json_schema_input_type=str | list[str | Edge])] = ()
    """The edges that leave the node, each `{to, when}` or a bare name. The first whose condition holds is taken. If
    none does, the graph ends."""

    @property
    def does(self) -> Kind:
        named = (kind for kind in _TAKES if kind not in ("model", "tools", "set") and getattr(self, kind) is not None)
        return self.kind or next(named, "model")

    def leaves(self) -> tuple[str, ...]:
        """The fields that expressions may read of it."""
        typed = ("value", "failed") if self.output or self.choices else ()
        return "visits", *(("text", "texts", "values", "failed") if self.each else _LEAVES[self.does] + typed)

    def expressions(self) -> Iterator[tuple[Expression, bool]]:
        """Each of its expressions, and whether that is worked out in a branch."""
        answers = self.answers if isinstance(self.answers, str) else None
        for source in filter(None, (self.prompt, self.agent, self.code, self.approval)):
            yield parse_template(source), bool(self.each)
        for source in filter(None, (self.choices, answers, *self.arguments.values())):
            yield parse_expression(source), bool(self.each)
        for source in filter(None, (self.each, *self.set.values(), *(edge.when for edge in self.next))):
            yield parse_expression(source), False

    @model_validator(mode="after")
    def _fields_fit_the_kind(self) -> Self:
        kind = self.does
        if kind in _TAKES[kind] and not getattr(self, kind):
            raise invalid(f"a node of the kind `{kind}` needs `{kind}`", "add it")
        for name in sorted(self.written().keys() - _TAKES[kind] - {"kind", "set", "next"}):
            raise invalid(f"`{name}` means nothing on a node of the kind `{kind}`", "remove it, or add another node")
        if self.output and self.choices:
            raise invalid("a node has `output` or `choices`, not both", "remove one")
        return self


class Graph(Document):
    """A loop or a team pattern: its nodes, and the one to start at."""

    index_file = "loop"

    description: Prose | None = None
    """What the loop or pattern does."""
    vars: dict[str, Any] = {}
    """Names with their first values, from which each turn of a case starts. An agent's `vars` replace them, and a
    node's `set` changes them."""
    least_members: Annotated[int, Field(ge=0, lt=2**53)] = 0
    """The fewest members that a team needs for this graph."""
    max_steps: Count | None = None
    """The limit on steps where the agent sets none, in place of the profile's."""
    start: str
    """The name of the first node."""
    nodes: dict[str, Node]
    """The nodes by name. Each must be reachable, and have a path to the end."""
    output: Template | None = None
    """A template for the answer. By default, the last text of a model, a member, a `ref` or code."""

    def has(self, *kinds: Kind) -> bool:
        return any(node.does in kinds for node in self.nodes.values())

    def expressions(self) -> Iterator[Expression]:
        yield parse_template(self.output or "")
        yield from (expression for node in self.nodes.values() for expression, _ in node.expressions())

    @property
    def has_lead(self) -> bool:
        """Whether the agent's own model or tools have any part in it."""
        return self.has("model", "code") or any(node.agent == SELF for node in self.nodes.values())

    @property
    def has_members(self) -> bool:
        return any(node.agent not in (None, SELF) for node in self.nodes.values())

    @model_validator(mode="after")
    def _is_sound(self) -> Self:
        names = [END, *GIVEN, *IN_A_BRANCH, *self.nodes, *self.vars]
        if taken := [name for name in names if names.count(name) > 1]:
            raise invalid(f"the name `{taken[0]}` is taken", "rename the node or the var", "reserved-name")
        targets = {self.start, *(edge.to for node in self.nodes.values() for edge in node.next if edge.to != END)}
        read = set(parse_template(self.output or "").names)
        for node in self.nodes.values():
            for expression, in_a_branch in node.expressions():
                read |= expression.names.difference(IN_A_BRANCH if in_a_branch else ())
            for name in sorted(node.set.keys() - self.vars.keys()):
                raise invalid(f"`{name}` is set, and is not in `vars`", suggestion(name, self.vars), "unknown-node")
        for name in sorted((targets | read.difference(GIVEN, self.vars)) - set(self.nodes)):
            raise invalid(f"there is no node `{name}`", suggestion(name, [*self.nodes, *self.vars]), "unknown-node")
        for name, field in sorted(pair for each in self.expressions() for pair in each.reads.fields):
            if name in self.nodes and field not in (left := self.nodes[name].leaves()):
                raise invalid(f"the node `{name}` has no `{field}`", suggestion(field, left), "bad-expression")
        if (bare := re.fullmatch(r"([\w-]+)\.\w+", self.output or "")) and bare[1] in self.nodes:
            raise invalid(f"the answer would be the words `{bare[0]}`", f'write `"{{{{ {bare[0]} }}}}"`')
        if unreached := self.nodes.keys() - self._reached():
            raise invalid(f"no edge leads to `{min(unreached)}`", "add one, or remove it", "unreached-node")
        if trapped := self._trapped():
            fix = "give one of them an edge to `end`, or a condition on its last edge"
            raise invalid(f"no path leads from {', '.join(f'`{n}`' for n in trapped)} to the end", fix, "endless-loop")
        return self

    def _reached(self) -> set[str]:
        reached, last = set[str](), {self.start}
        while last:
            reached |= last
            last = {edge.to for name in last for edge in self.nodes[name].next} - reached - {END}
        return reached

    def _trapped(self) -> list[str]:
        ways = {name: {edge.to for edge in node.next} for name, node in self.nodes.items()}
        free = {END, *(name for name, node in self.nodes.items() if all(edge.when for edge in node.next))}
        while found := {name for name in ways.keys() - free if ways[name] & free}:
            free |= found
        return sorted(ways.keys() - free)
