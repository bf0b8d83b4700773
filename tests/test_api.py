"""The public API is whole, documented and lazy."""

import ast
import inspect
import subprocess
import sys
import tomllib
import typing

import pytest

from pact_grid import api
from tests.support.commands import ROOT

PUBLIC = {name: getattr(api, name) for name in api.__all__}
FUNCTIONS = [each for each in PUBLIC.values() if inspect.isfunction(inspect.unwrap(each))]
HANDLES = (api.Project, api.RemoteRun, api.Progress)


def our_classes(annotation):
    """The project's own classes in an annotation, at any depth of unions, containers and callables."""
    parts = annotation if isinstance(annotation, list) else typing.get_args(annotation)
    found = {each for part in parts for each in our_classes(part)}
    outer = getattr(annotation, "__bound__", None) or typing.get_origin(annotation) or annotation
    return found | {outer} if inspect.isclass(outer) and outer.__module__.startswith("pact") else found


def hints(function):
    """A name in quotes that its module does not import is looked up in the API."""
    return typing.get_type_hints(inspect.unwrap(function), localns=PUBLIC)


def public_methods(kind):
    return [each for name, each in vars(kind).items() if inspect.isfunction(each) and not name.startswith("_")]


def has_a_docstring(value):
    """Its own, and not the signature that a dataclass or a named tuple is given in place of one."""
    text = vars(value).get("__doc__") if inspect.isclass(value) else value.__doc__
    return bool(text) and not text.startswith(f"{value.__name__}(")


def test_all_that_a_public_function_takes_or_returns_is_exported():
    callables = [*FUNCTIONS, *(method for kind in HANDLES for method in public_methods(kind))]
    returned = {kind for each in callables for kind in our_classes(hints(each).get("return"))}
    named = {kind for each in callables for hint in hints(each).values() for kind in our_classes(hint)}
    # A host is read from its file, and a plan and its tallies are handed to a `Progress`.
    built_by_callers = named - returned - {api.Host, api.Plan, api.Tally}
    named |= {kind for each in built_by_callers for hint in hints(each.__init__).values() for kind in our_classes(hint)}

    assert {api.Selection, api.Report, api.Budget} <= named
    assert [f"{kind.__module__}.{kind.__name__}" for kind in named if PUBLIC.get(kind.__name__) is not kind] == []


def test_every_public_name_has_a_docstring():
    documented = [*filter(callable, PUBLIC.values()), *(method for kind in HANDLES for method in public_methods(kind))]

    assert [each.__qualname__ for each in documented if not has_a_docstring(each)] == []


def test_importing_the_api_loads_nothing_else_until_a_name_is_used():
    loaded = "print(*sorted(name for name in sys.modules if name.startswith('pact')))"
    program = f"import sys; from pact_grid import api; dir(api); {loaded}; api.PactError; {loaded}"

    said = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout

    assert said.splitlines() == ["pact_grid pact_grid.api", "pact pact.errors pact_grid pact_grid.api"]


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="has no attribute 'run_gird'"):
        _ = api.run_gird


def test_type_checkers_see_every_name_as_exported():
    (block,) = (node for node in ast.parse(inspect.getsource(api)).body if isinstance(node, ast.If))

    assert sorted(alias.asname or "" for node in block.body for alias in node.names) == api.__all__


def test_the_contract_on_the_commands_names_every_folder():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["importlinter"]["contracts"]
    (contract,) = (each for each in contracts if each.get("source_modules") == ["pact_grid.cli"])
    packages = (ROOT / "pact", ROOT / "grid/pact_grid")
    folders = {f"{root.name}.{path.parent.name}" for root in packages for path in root.glob("*/__init__.py")}

    assert folders - set(contract["forbidden_modules"]) == {"pact_grid.cli", "pact_grid.protocol"}
