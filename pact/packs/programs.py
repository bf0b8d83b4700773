"""The files that commands and references name, and the workspace's modules that those import. None is run."""

import ast
import os
import warnings
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from pact.errors import refusal
from pact.packs.review import Reach


def files_named(reach: Reach, root: Path) -> Iterator[str]:
    if reach.kind == "ref" and (module := reach.what.rpartition(":")[0]).endswith(".py"):
        if not (name := _inside(root, module)):
            fix = "move the file into the workspace, and give its path from there"
            raise refusal(
                reach.place, f"`{reach.what}` names no file by a path inside the workspace", "unsafe-path", fix
            )
        yield name
    elif reach.kind == "ref":
        yield from _modules(root, root, module.split("."))
    for before, word in pairwise(("", *reach.words)):
        if before == "-m":
            yield from _modules(root, root, [*word.split("."), "__main__"])
        elif name := _inside(root, word) or _inside(root, word.partition("=")[2]):
            yield name


def files_imported(name: str, source: bytes, root: Path) -> Iterator[str]:
    """By `import` statements, from the workspace's folder or from beside the file."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return
    beside = (root / name).parent
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            module, level = getattr(node, "module", None), getattr(node, "level", 0)
            for folder in (root / name).parents[level - 1 : level] if level else (root, beside):
                for alias in node.names:
                    yield from _modules(root, folder, (f"{module}.{alias.name}" if module else alias.name).split("."))


def _modules(root: Path, folder: Path, names: list[str]) -> Iterator[str]:
    for name in names if folder.is_relative_to(root) else ():
        folder /= name
        candidates = (f"{folder}.py", folder / "__init__.py")
        yield from filter(None, (_inside(root, os.path.relpath(each, root)) for each in candidates))


def _inside(root: Path, word: str) -> str | None:
    name = os.path.normpath(word)
    inside = not name.startswith(("/", "../")) and os.path.isfile(root / name)  # noqa: PTH113 - a word may be too long
    return name if inside else None
