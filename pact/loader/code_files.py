"""The files that a workspace's tools, checks and apps run, which must travel with it to a cluster."""

import os
from collections.abc import Iterable, Iterator
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import Any

from pact.errors import Diagnostic
from pact.ir.document import is_extension
from pact.ir.target import App
from pact.ir.workspace import Workspace
from pact.loader.nodes import SourceNode
from pact.loader.validation import FieldPath
from pact.local_imports import module_paths, with_imports

_COMMANDS = (("mcp", "command"), ("app", "command"), ("command", "run"))
_OF_TOOLS = (("nodes",), ("guardrails",), ("hooks",))
_DATA = ("recordings", "canned", "skills", "parameters", "documents", "vars")
_SOURCE = (".py", ".js", ".mjs", ".cjs", ".ts", ".rb", ".go", ".php", ".sh")
_BY_NAME = ("agents", "variants", "tools", "evals")
"""Their keys are the user's names, which may look like a field of `_DATA`."""


def code_files(workspace: Workspace, root: Path, tree: SourceNode, diagnostics: list[Diagnostic]) -> list[str]:
    """The files that the workspace runs or includes, relative to `root`. It runs none of them."""
    for index, pattern in enumerate(workspace.include):
        if not _matches(root, pattern):
            fix = "write a path or pattern inside the workspace's folder, like `lib` or `lib/**/*.py`"
            place = tree.place_of(("include", index))
            diagnostics.append(Diagnostic(place, f"`{pattern}` matches no file", "unreadable", fix))
    return named_files(workspace.data(), root, tree, diagnostics) + included_files(workspace.include, root)


def included_files(patterns: Iterable[str], root: Path) -> list[str]:
    return _below(root, [path for pattern in patterns for path in _matches(root, pattern)])


def _matches(root: Path, pattern: str) -> list[Path]:
    if not PurePosixPath(pattern).parts or pattern.startswith("/") or ".." in pattern:
        return []
    try:
        return [each for match in root.glob(pattern) for each in (match, *match.rglob("*"))]
    except (ValueError, OSError):  # `**.py` is no pattern, and a name may be too long for any file.
        return []


def named_files(data: dict[str, Any], root: Path, tree: SourceNode, diagnostics: list[Diagnostic]) -> list[str]:
    """`files_run_by`, by name and less hidden ones. A `ref` to a missing file adds to `diagnostics`."""
    for at, value in _runnables(data, ()):
        module = value.rpartition(":")[0] if isinstance(value, str) else ""
        if module.endswith(".py") and not _is_file(root / module):
            fix = f"give its path from the folder `{root.name}`"
            diagnostics.append(Diagnostic(tree.place_of(at), f"there is no file for `{value}`", "bad-reference", fix))
    return _below(root, files_run_by(data, root))


def _below(root: Path, paths: list[Path]) -> list[str]:
    files = (path.relative_to(root) for path in paths if path.is_relative_to(root) and _is_file(path))
    return [file.as_posix() for file in files if not any(part.startswith((".", "__pycache__")) for part in file.parts)]


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113 - it never raises, and a word may be too long for a file's name


def files_run_by(data: dict[str, Any], root: Path) -> list[Path]:
    """The workspace's files that a `ref` or a command in `data` names, their packages, and what those import."""
    names: list[str] = []
    for _, value in _runnables(data, ()):
        if isinstance(value, list):
            names += command_paths(value)
        else:
            module = value.rpartition(":")[0]
            names += [module] if module.endswith(".py") else module_paths(module)
    paths = (path for path in map(root.joinpath, names) if path.is_relative_to(root) and _is_file(path))
    return [root / name for name in with_imports((path.relative_to(root).as_posix() for path in paths), root)]


def source_run_by(command: Iterable[str], folder: Path) -> list[Path]:
    """The source files that a command runs in a folder, less the data that it names."""
    return [path for path in files_run_by({"app": {"command": [*command]}}, folder) if path.suffix in _SOURCE]


def files_beside_app(app: App | None, root: Path) -> list[Path]:
    """The code of an app that runs in another folder, and the file that it is given."""
    if app is None:
        return []
    code = files_run_by({"app": app.data()}, (root / app.folder).resolve()) if app.folder else []
    return [*code, *([root / app.stdin] if app.stdin and _is_file(root / app.stdin) else [])]


def runs_code(data: dict[str, Any]) -> bool:
    return any(_runnables(data, ()))


def command_paths(words: Iterable[str]) -> Iterator[str]:
    """Where the files that a command names would lie: at a word, after its `=`, or as the module of `-m`."""
    for before, word in pairwise(("", *words)):
        yield from filter(None, (word, word.partition("=")[2]))
        if before == "-m":
            yield from module_paths(f"{word}.__main__")


def _names_code(at: FieldPath) -> bool:
    """Whether a `ref` in this place names Python code, and not an entry of `tools`."""
    return at[-2:-1] in (("tools",), ("checks",)) or (at[-1:] == ("environment",) and at[-2:-1] not in _OF_TOOLS)


def _runnables(value: Any, at: FieldPath) -> Iterator[tuple[FieldPath, Any]]:
    """The `ref` of a tool, a check or an environment, and a program's command."""
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        is_ref = key == "ref" and isinstance(child, str) and _names_code(at)
        if is_ref or (isinstance(child, list) and (*at[-1:], key) in _COMMANDS):
            yield (*at, key), child
        elif (at and at[-1] in _BY_NAME) or not (key in _DATA or is_extension(str(key))):
            yield from _runnables(child, (*at, key))
