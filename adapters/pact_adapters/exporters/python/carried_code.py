"""Copies out of PACT's source what a program runs, so that it runs the same code as a run and imports none of it."""

import ast
import re
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

_OURS = re.compile(r"pact(_\w+)?(\.|$)")
_NAMING_OURS = re.compile(r'(?m)(^ *from |\bfiles\(")(?=pact(_\w+)?[. "])')
_DATA_OF = {"pact.ir": "*.yaml", "pact.harness": "*/*.yaml"}
_TYPE_IN_QUOTES = re.compile(r"[\w\[\]|, ]+")
_EVERYTHING = "*"


class CarriedCode(NamedTuple):
    """A copy of some of PACT's modules, as a package of its own."""

    package: str
    """Its name follows from its code, so that programs of different versions can share a process."""
    files: Mapping[str, str]
    libraries: frozenset[str]
    """What it imports from outside the standard library, at once or in some function."""


@cache
def carried_code(*modules: str) -> CarriedCode:
    """These modules, and of the others only the top-level definitions that they reach."""
    needed: dict[str, set[str]] = defaultdict(set)
    waiting = [(module, _EVERYTHING) for module in modules]
    libraries = set()
    while waiting:
        module, name = waiting.pop()
        if not _OURS.match(module):
            libraries.add(module.partition(".")[0])
        elif name not in needed[module]:
            needed[module].add(name)
            waiting += _needs(module, name)
    files = {_module(module).path: _module(module).source_of(names) for module, names in needed.items()}
    for path in [*files]:
        files = {f"{folder}/__init__.py": "" for folder in Path(path).parents[:-1]} | files
    for package, pattern in _DATA_OF.items():
        folder, within = _file_of(package).parent, package.replace(".", "/")
        files |= {f"{within}/{each.relative_to(folder)}": each.read_text("utf-8") for each in folder.glob(pattern)}
    package = f"runtime_{sha256(repr(sorted(files.items())).encode()).hexdigest()[:8]}"
    files = {path: _NAMING_OURS.sub(rf"\g<1>{package}.", files[path]) for path in sorted(files)}
    return CarriedCode(package, files, frozenset(libraries - sys.stdlib_module_names))


class _Module:
    """One of PACT's modules, by its top-level statements."""

    def __init__(self, name: str) -> None:
        file = _file_of(name)
        self.name, self._is_package = name, file.stem == "__init__"
        self.path = name.replace(".", "/") + ("/__init__.py" if self._is_package else ".py")
        self._lines = (source := file.read_text("utf-8")).split("\n")
        self._body = ast.parse(source).body
        self._binding: dict[str, list[ast.stmt]] = defaultdict(list)
        """Under the empty name are those that bind none, and so always run."""
        for statement in self._body:
            for bound in _bound_by(statement):
                self._binding[bound].append(statement)

    def needs_of(self, name: str) -> Iterator[tuple[str, str]]:
        """The module and the name of all that a name's definition uses."""
        yield self.name, ""
        if name == _EVERYTHING:
            yield from ((self.name, each) for each in self._binding)
        elif name not in self._binding and name and self._is_package:
            yield f"{self.name}.{name}", _EVERYTHING
        for statement in self._binding.get(name, ()):
            for node in ast.walk(statement):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    names = (each for each in node.names if node is not statement or _name_of(each) == name)
                    yield from ((getattr(node, "module", each.name), each.name) for each in names)
                yield from ((self.name, each) for each in _names_in(node) if each in self._binding)

    def source_of(self, names: set[str]) -> str:
        """The statements that bind these names, each with the comments before it and the docstring after it."""
        kept, end, is_kept = [], 0, True
        for statement in self._body:
            lines, end = self._lines[end : statement.end_lineno], statement.end_lineno or end
            if not _is_docstring(statement):
                is_kept = not names.isdisjoint(_bound_by(statement))
            if is_kept and isinstance(statement, ast.ImportFrom):
                used = [each for each in statement.names if _name_of(each) in names]
                lines[statement.lineno - end - 1 :] = [ast.unparse(ast.ImportFrom(statement.module, used, 0))]
            kept += lines if is_kept else []
        return "\n".join(kept) + "\n"


@cache
def _module(name: str) -> _Module:
    return _Module(name)


@cache
def _needs(module: str, name: str) -> frozenset[tuple[str, str]]:
    return frozenset(_module(module).needs_of(name))


def _file_of(module: str) -> Path:
    """Found with no import, since a module may need a framework that is not installed."""
    top, *below = module.split(".")
    spec = find_spec(top)
    assert spec and spec.origin
    path = Path(spec.origin).parent.joinpath(*below)
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


def _bound_by(statement: ast.stmt) -> list[str]:
    match statement:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return [statement.name]
        case ast.Import() | ast.ImportFrom():
            return [*map(_name_of, statement.names)]
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return [name]
        case ast.If(test=ast.Name(id="TYPE_CHECKING")):
            return [name for each in statement.body for name in _bound_by(each)]
    return [] if _is_docstring(statement) else [""]


def _name_of(imported: ast.alias) -> str:
    return imported.asname or imported.name.partition(".")[0]


def _names_in(node: ast.AST) -> list[str]:
    if isinstance(node, ast.Constant) and isinstance(node.value, str) and _TYPE_IN_QUOTES.fullmatch(node.value):
        return re.findall(r"\b_?[A-Z]\w*", node.value)
    return [node.id] if isinstance(node, ast.Name) else []


def _is_docstring(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
