"""Copies definitions out of PACT's source, so that a program runs the same code as a run and imports none of it."""

import ast
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path


def shared_code_for(program: str) -> str:
    """The source of what `program` takes from `shared.py` and does not define itself, in the order of need."""
    tree, copied = ast.parse(program), dict[tuple[str, str], str]()
    own = dict(_bindings(tree))
    for name in _names_in(tree):
        if name not in own:
            _copy(f"{__package__}.shared", name, copied, set())
    names = [*own, *(name for _, name in copied)]
    defined_twice = {name for name in names if names.count(name) > 1}
    assert not defined_twice, f"a program has one namespace, and would define {defined_twice} twice"
    return "\n".join(copied.values())


def _copy(module: str, name: str, copied: dict[tuple[str, str], str], seen: set[tuple[str, str]]) -> None:
    lines, statements = _read(module)
    if name not in statements or (module, name) in seen:
        return
    seen.add((module, name))
    match statement := statements[name]:
        case ast.ImportFrom(module=str(origin)) if origin.startswith("pact"):
            _copy(origin, name, copied, seen)
        case ast.ImportFrom(module=origin):
            copied["", f"from {origin} import {name}"] = f"from {origin} import {name}"
        case ast.Import():
            copied["", ast.unparse(statement)] = ast.unparse(statement)
        case _:
            for needed in _names_in(statement):
                _copy(module, needed, copied, seen)
            first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
            copied[module, name] = "\n".join(["", "", *lines[first - 1 : statement.end_lineno]])


@cache
def _read(module: str) -> tuple[list[str], dict[str, ast.stmt]]:
    """A module's lines, and the statement that binds each name at its top level."""
    spec = find_spec(module)
    assert spec and spec.origin
    source = Path(spec.origin).read_text(encoding="utf-8")
    return source.split("\n"), dict(_bindings(ast.parse(source)))


def _bindings(tree: ast.Module) -> Iterator[tuple[str, ast.stmt]]:
    for statement in tree.body:
        match statement:
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                yield statement.name, statement
            case ast.Import() | ast.ImportFrom():
                yield from ((alias.name.partition(".")[0], statement) for alias in statement.names)
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                yield name, statement


def _names_in(tree: ast.AST) -> list[str]:
    return sorted({node.id for node in ast.walk(tree) if isinstance(node, ast.Name)})
