"""The files that a workspace's tools, checks and apps run, which must travel with it to a cluster."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pact.errors import Diagnostic
from pact.ir.document import is_extension
from pact.ir.workspace import Workspace
from pact.loader.nodes import Node
from pact.loader.validation import FieldPath
from pact.references import reference_file

_COMMANDS = (("mcp", "command"), ("app", "command"), ("command", "run"))
_DATA = ("recordings", "canned", "skills", "parameters", "documents", "vars")
_BY_NAME = ("agents", "variants", "tools", "evals")
"""Their keys are the user's names, which may look like a field of `_DATA`."""


def code_files(workspace: Workspace, root: Path, tree: Node, diagnostics: list[Diagnostic]) -> list[str]:
    """Relative to `root`. It runs none of them."""
    paths = []
    for index, pattern in enumerate(workspace.include):
        inside = pattern and not pattern.startswith("/") and ".." not in pattern
        if not (
            found := [each for match in root.glob(pattern) for each in (match, *match.rglob("*"))] if inside else []
        ):
            place, fix = tree.place_of(("include", index)), "write a path or pattern inside the workspace's folder"
            diagnostics.append(Diagnostic(place, f"`{pattern}` matches no file", "unreadable", fix))
        paths += found
    return named_files(workspace.data(), root, tree, diagnostics) + _below(root, paths)


def named_files(data: dict[str, Any], root: Path, tree: Node, diagnostics: list[Diagnostic]) -> list[str]:
    """Those that a `ref` or a command in `data` names."""
    paths = []
    for at, value in _runnables(data, ()):
        if isinstance(value, list):
            paths += [root / word for word in value if len(word) < 250]
        elif (path := reference_file(root, value)) and not path.is_file():
            fix = f"give its path from the folder `{root.name}`"
            diagnostics.append(Diagnostic(tree.place_of(at), f"there is no file for `{value}`", "bad-reference", fix))
        elif path:
            paths.append(path)
    return _below(root, paths)


def _below(root: Path, paths: list[Path]) -> list[str]:
    files = (path.relative_to(root) for path in paths if path.is_relative_to(root) and path.is_file())
    return [file.as_posix() for file in files if not any(part.startswith((".", "__pycache__")) for part in file.parts)]


def files_run_by(data: dict[str, Any], root: Path) -> list[Path]:
    """The workspace's files that the `tools`, `checks` or `app` in `data` run. What those import is not covered."""
    paths: list[Path | None] = []
    for _, value in _runnables(data, ()):
        paths += [root / w for w in value if len(w) < 250] if isinstance(value, list) else [reference_file(root, value)]
    return [path for path in paths if path and path.is_relative_to(root) and path.is_file()]


def _runnables(value: Any, at: FieldPath) -> Iterator[tuple[FieldPath, Any]]:
    """A tool's or a check's `ref`, and a program's command."""
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        is_ref = key == "ref" and isinstance(child, str) and at[-2:-1] in (("tools",), ("checks",))
        if is_ref or (isinstance(child, list) and (*at[-1:], key) in _COMMANDS):
            yield (*at, key), child
        elif (at and at[-1] in _BY_NAME) or not (key in _DATA or is_extension(str(key))):
            yield from _runnables(child, (*at, key))
