"""The page of Python names. Signatures are read from the source, so they show types as they were written."""

import ast
import inspect
from itertools import pairwise
from typing import Any

from pact_grid import api, notebook
from scripts.reference.markdown import blocks, table

_OPENING = """# Python reference

This page lists every name of `pact_grid.api` and `pact_grid.notebook`. [Python API](../api.md) has an example, and
says what they have in common."""
_JOBS = {
    "Workspaces": ("pact.errors", "pact.ir", "pact.loader", "pact_grid.workspaces", "pact_grid.project.project"),
    "Running a grid": (
        *("pact_grid.runner", "pact_grid.plan", "pact_grid.coordinator", "pact_grid.protocol", "pact.verdicts"),
        "pact_grid.project.resuming",
    ),
    "Reading runs": (
        *("pact_grid.results", "pact_grid.report", "pact_grid.page", "pact_grid.store"),
        "pact_grid.project.pruning",
    ),
    "Optimising and resolving": ("pact_grid.optimize", "pact_grid.resolve"),
    "An existing program": ("pact_grid.capture", "pact_grid.project.programs"),
    "Asking an agent": ("pact_grid.asking", "pact_grid.project.agents"),
    "Writing agents and cases": ("pact_grid.authoring", "pact_grid.discovery"),
    "Models, hardware and frameworks": (
        *("pact_catalog", "pact_grid.project.catalog", "pact_grid.measure"),
        "pact_grid.conformance",
    ),
    "On a cluster": ("pact_grid.submit", "pact_grid.project.on_cluster"),
    "Evidence": ("pact.evidence", "pact_grid.evidence", "pact_grid.project.seals"),
    "Packs and other formats": ("pact.packs", "pact.exchange", "pact_grid.exchange"),
}
"""The modules whose names stand under each heading."""


def page() -> str:
    jobs: dict[str, list[str]] = {job: [] for job in _JOBS}
    for name in sorted(dir(api), key=lambda name: (name[0].isupper(), name)):
        value = getattr(api, name)
        if callable(value):
            (job,) = (job for job, modules in _JOBS.items() if value.__module__.startswith(modules))
            jobs[job].append(_entry(f"api.{name}", value))
        else:
            jobs["Workspaces"].append(f"### `api.{name}`\n\nThe constant `{value!r}`.")
    own = {name: each for name, each in vars(notebook).items() if inspect.getmodule(each) is notebook}
    jobs["Notebooks"] = [_entry(f"notebook.{name}", each) for name, each in own.items() if name[0] != "_"]
    return blocks([_OPENING, *(blocks([f"## {job}", *entries]) for job, entries in jobs.items())])


def _entry(name: str, value: Any) -> str:
    if not inspect.isclass(value):
        return blocks([f"### `{name}`", f"```python\n{_signature(_source(value))}\n```", inspect.getdoc(value) or ""])
    ours = [kind for kind in reversed(value.__mro__) if kind.__module__.startswith("pact")]
    # What every document inherits is listed once, under `Document`.
    kinds = [kind for kind in ours if kind is value or kind is not api.Document]
    members = {row[0]: row[1:] for kind in kinds for row in _members(_source(kind), value.__name__)}
    meaning = ast.get_docstring(_source(value)) or ""
    return blocks([f"### `{name}`", meaning, table(["Member", "Meaning"], members.values())])


def _source(value: Any) -> Any:
    return ast.parse(inspect.getsource(value)).body[0]


def _members(kind: ast.ClassDef, class_name: str) -> list[tuple[str, str, str]]:
    """The name, declaration and docstring of each public field and method."""
    found = []
    for statement, following in pairwise([*kind.body, ast.Pass()]):
        match statement:
            case ast.FunctionDef(name="__init__"):
                name, written = class_name, f"{class_name}({', '.join(_parameters(statement))})"
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
                written = " ".join(_signature(statement).split()).replace("( ", "(").replace(", )", ")")
                if {"classmethod", "staticmethod"} & set(map(ast.unparse, statement.decorator_list)):
                    written = f"{class_name}.{written}"
            case ast.AnnAssign(target=ast.Name(name)) | ast.Assign(targets=[ast.Name(name)]):
                written = ast.unparse(statement)
            case _:
                continue
        match statement, following:
            case ast.FunctionDef() | ast.AsyncFunctionDef() as method, _:
                meaning = ast.get_docstring(method) or ""
            case _, ast.Expr(ast.Constant(str(text))):
                meaning = text
            case _:
                meaning = ""
        if not name.startswith("_") and name not in ("model_config", "index_file", "list_field", "annex", "open_ended"):
            found.append((name, f"`{written}`", meaning))
    return found


def _signature(function: ast.FunctionDef | ast.AsyncFunctionDef) -> str:
    """On one line if that is short, and else with a line for each parameter. A property looks like a field."""
    result = _annotation(function.returns)
    if any(ast.unparse(each).endswith("property") for each in function.decorator_list):
        return f"{function.name}: {result}"
    name = f"async {function.name}" if isinstance(function, ast.AsyncFunctionDef) else function.name
    parameters = _parameters(function)
    line = f"{name}({', '.join(parameters)}) -> {result}"
    return line if len(line) <= 110 else "\n".join([f"{name}(", *(f"    {p}," for p in parameters), f") -> {result}"])


def _parameters(function: ast.FunctionDef | ast.AsyncFunctionDef) -> list[str]:
    def written(argument: ast.arg, default: ast.expr | None = None) -> str:
        return f"{argument.arg}: {_annotation(argument.annotation)}" + (f" = {ast.unparse(default)}" if default else "")

    given = function.args
    positional = [*given.posonlyargs, *given.args]
    defaults = [None] * (len(positional) - len(given.defaults)) + given.defaults
    found = [written(*pair) for pair in zip(positional, defaults, strict=True) if pair[0].arg not in ("self", "cls")]
    if given.vararg or given.kwonlyargs:
        found.append(f"*{written(given.vararg)}" if given.vararg else "*")
    found += map(written, given.kwonlyargs, given.kw_defaults)
    return [*found, f"**{written(given.kwarg)}"] if given.kwarg else found


def _annotation(node: ast.expr | None) -> str:
    """A type as it was written, less the quotes of a forward reference."""
    return str(node.value) if isinstance(node, ast.Constant) else ast.unparse(node) if node else "Any"
