"""`pact loops`: the built-in loops and team patterns."""

from dataclasses import dataclass

from pact.errors import refusal, suggestion
from pact.ir.graph import Graph
from pact.ir.strategy import built_in_graph, built_in_names, built_in_text


@dataclass(frozen=True)
class BuiltInLoop:
    """A built-in graph, with the YAML that a user can copy and edit."""

    name: str
    kind: str
    """`loop` or `pattern`."""
    graph: Graph
    text: str


def built_in_loops(name: str | None = None) -> list[BuiltInLoop]:
    """Lists every built-in loop and team pattern, or only the one called `name`."""
    kinds = dict.fromkeys(built_in_names("loops"), "loop") | dict.fromkeys(built_in_names("patterns"), "pattern")
    if name is not None and name not in kinds:
        raise refusal("NAME", f"there is no loop or pattern `{name}`", "unknown-loop", suggestion(name, kinds))
    names = [name] if name else kinds
    return [BuiltInLoop(each, kinds[each], built_in_graph(each), built_in_text(each)) for each in names]
