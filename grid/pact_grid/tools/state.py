"""Which tools can keep state in memory, so that each trial needs them to itself. No code is run to find out."""

import ast
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from pact.ir.suite import CheckUse
from pact.local_imports import syntax_of
from pact.references import source_files
from pact_grid.protocol.plan import BoundTool

_CHANGING = re.compile(
    r"add|append(left)?|clear|discard|extend(left)?|insert|pop(item|left)?|put|remove|reverse|setdefault|sort|update"
)
_UNCHANGING = re.compile(
    r"(\w+\.)*(Path|getLogger|compile|getenv|environ\.get|TypeVar|Field|frozenset|Decimal|int|float|str)"
    r"|(\w+\.)*Path\(.*\)(\.parent)*\.(resolve|with_name|joinpath|read_text)"
)
"""Calls whose value no later call can change."""
_PLAIN_DECORATORS = re.compile(r"(\w+\.)?(dataclass(\(.*\))?|staticmethod|classmethod|property|contextmanager)")
_HIDDEN_IMPORTS = re.compile(rb"sys\.path|import_module|__import__")

_Function = ast.FunctionDef | ast.AsyncFunctionDef


@dataclass(frozen=True)
class TrialState:
    """What each trial of a cell has a copy of."""

    tools: frozenset[str] = frozenset()
    """Keys of the cell's toolset."""
    checks: frozenset[str] = frozenset()
    """The `ref` of each Python check that can see the modules of those tools."""
    environment: BoundTool | None = None
    """Any one of its methods."""


NO_STATE = TrialState()


def trial_state(
    tools: Mapping[str, BoundTool], checks: Collection[CheckUse], root: Path, host_root: Path | None
) -> TrialState:
    """The live tools that can keep state, and every other tool and check that shares a module with one."""
    live = {name: bound.tool for name, bound in tools.items() if bound.live and not bound.is_method}
    servers = {name for name, tool in live.items() if tool.mcp and tool.mcp.command and not tool.read_only}
    homes = {name: (host_root or root) if tool.host else root for name, tool in live.items()}
    code = {name: _Code(homes[name], tool.ref) for name, tool in live.items() if tool.ref}
    stateful = [each for name, each in code.items() if each.keeps_state(live[name].read_only)]
    refs = {str(use.data().get("ref")) for use in checks if use.metric in ("python", "not_python")} if stateful else ()
    return TrialState(
        frozenset(servers | {name for name, each in code.items() if each.meets(stateful)}),
        frozenset(ref for ref in refs if _Code(root, ref).meets(stateful)),
        next((bound for bound in tools.values() if bound.is_method), None),
    )


class _Code:
    """The workspace's files that one `ref` runs."""

    def __init__(self, root: Path, ref: str) -> None:
        self._files = {path for name in source_files(root, ref) if (path := root / name).is_file()}
        self._hides_imports = any(_HIDDEN_IMPORTS.search(path.read_bytes()) for path in self._files)

    def meets(self, others: Collection["_Code"]) -> bool:
        return any(self._files & each._files or self._hides_imports or each._hides_imports for each in others)

    def keeps_state(self, read_only: bool) -> bool:
        """Whether it can keep state. `read_only` is believed unless the code shows otherwise: it may load an index."""
        modules = [syntax_of(path) for path in self._files]
        if any(_changes_state(node) for each in modules for node in ast.walk(each) if isinstance(node, _Function)):
            return True
        return not read_only and (self._hides_imports or any(map(_holds_state, modules)))


def _holds_state(node: ast.AST) -> bool:
    """Whether running a module's statements makes anything that could be changed later."""
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            defaults = (*node.args.defaults, *filter(None, node.args.kw_defaults))
            assigns = any(isinstance(each, ast.Global) for each in ast.walk(node))
            return assigns or _is_wrapped(node) or not all(map(_is_constant, defaults))
        case ast.ClassDef() if _is_wrapped(node):
            return True
        case ast.Assign() | ast.AnnAssign() | ast.AugAssign() | ast.NamedExpr():
            return node.value is not None and not _is_constant(node.value)
        case ast.For() | ast.withitem():
            return True
    return any(map(_holds_state, ast.iter_child_nodes(node)))


def _is_wrapped(node: _Function | ast.ClassDef) -> bool:
    return not all(_PLAIN_DECORATORS.fullmatch(ast.unparse(each)) for each in node.decorator_list)


def _is_constant(value: ast.AST) -> bool:
    if isinstance(value, ast.Call):
        return bool(_UNCHANGING.fullmatch(ast.unparse(value.func)))
    containers = ast.List | ast.Dict | ast.Set | ast.ListComp | ast.DictComp | ast.SetComp | ast.GeneratorExp
    return not isinstance(value, containers) and all(map(_is_constant, ast.iter_child_nodes(value)))


def _changes_state(function: _Function) -> bool:
    """Whether it changes something that it did not make. Filling in a global that is `None` is only loading."""
    nodes = list(ast.walk(function))
    tests = (ast.unparse(node.test) for node in nodes if isinstance(node, ast.If))
    loaded = {test.removesuffix(" is None") for test in tests if test.endswith(" is None")}
    stepped = {ast.unparse(node.target) for node in nodes if isinstance(node, ast.AugAssign)}
    outer = {name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names}
    made = {*_made(nodes), *(["self"] if function.name in ("__init__", "__post_init__") else [])} - outer
    return bool(outer - (loaded - stepped)) or any(_root(each) not in made for each in _changed(nodes))


def _made(nodes: list[ast.AST]) -> Iterator[str]:
    """The names that are given a new object, and not a part of another."""
    for node in nodes:
        if isinstance(node, ast.Assign | ast.AnnAssign):
            called = ast.unparse(node.value.func) if isinstance(node.value, ast.Call) else ""
            is_part = isinstance(node.value, ast.Name | ast.Attribute | ast.Subscript | ast.BoolOp | ast.IfExp)
            if not (is_part or called.endswith((".get", ".setdefault"))):
                targets = node.targets if isinstance(node, ast.Assign) else [node.target]
                names = (name for each in targets for name in getattr(each, "elts", [each]))
                yield from (name.id for name in names if isinstance(name, ast.Name))


def _changed(nodes: list[ast.AST]) -> Iterator[ast.expr]:
    for node in nodes:
        match node:
            case ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del()):
                yield node.value
            case ast.Call(func=ast.Attribute() as method) if _CHANGING.fullmatch(method.attr):
                yield method.value
            case ast.Call(func=ast.Name(id="next" | "setattr"), args=[ast.Name() | ast.Attribute() as first, *_]):
                yield first


def _root(value: ast.expr) -> str | None:
    while isinstance(value, ast.Attribute | ast.Subscript | ast.Call):
        value = value.func if isinstance(value, ast.Call) else value.value
    return value.id if isinstance(value, ast.Name) else None
