"""The files that commands and references name, and the workspace's modules that those import. None is run."""

import ast
import os
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from pact.errors import refusal
from pact.loader.code_files import command_paths, module_paths
from pact.packs.review import Reach


def files_named(reach: Reach, root: Path) -> list[str]:
    if reach.kind == "ref" and (module := reach.what.rpartition(":")[0]).endswith(".py"):
        if not (names := _inside(root, [module])):
            cause = f"`{reach.what}` names no file by a path inside the workspace"
            fix = "move the file into the workspace, and give its path from there"
            raise refusal(reach.place, cause, "unsafe-path", fix)
        return names
    return _inside(root, module_paths(module) if reach.kind == "ref" else command_paths(reach.words))


def files_imported(name: str, source: bytes, root: Path) -> Iterator[str]:
    """By `import` statements, from the workspace's folder or from beside the file."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return
    above = PurePosixPath(name).parents
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            module, level = getattr(node, "module", None), getattr(node, "level", 0)
            for folder in above[level - 1 : level] if level else (above[-1], above[0]):
                for alias in node.names:
                    yield from _inside(root, module_paths(f"{module}.{alias.name}" if module else alias.name, folder))


def _inside(root: Path, paths: Iterable[str]) -> list[str]:
    """Those that are files of the workspace."""
    names = (name for name in map(os.path.normpath, paths) if not name.startswith(("/", "../")))
    return [name for name in names if os.path.isfile(root / name)]  # noqa: PTH113 - a word may be too long
