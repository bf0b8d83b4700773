"""The workspace's own modules that a Python file imports. None is run."""

import ast
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path, PurePosixPath


def with_imports(names: Iterable[str], root: Path, take: Callable[[str], bool] = bool) -> list[str]:
    """`names`, then all that they import, however indirectly. A file that `take` turns down is not followed."""
    found = list(dict.fromkeys(names))
    seen = set(found)
    for name in found:
        if take(name) and name.endswith(".py"):
            found += (new := sorted(set(_imported(name, root)) - seen))
            seen.update(new)
    return found


def module_paths(module: str, folder: PurePosixPath | str = ".") -> Iterator[str]:
    """Where a module, and each package on the way to it, would lie below `folder`."""
    for name in module.split("."):
        folder = PurePosixPath(folder, name)
        yield from (f"{folder}.py", f"{folder}/__init__.py")


def files_inside(root: Path, paths: Iterable[str]) -> list[str]:
    """Those that are files of the workspace."""
    names = (name for name in map(os.path.normpath, paths) if not name.startswith(("/", "../")))
    return [name for name in names if os.path.isfile(root / name)]  # noqa: PTH113 - a word may be too long


def _imported(name: str, root: Path) -> Iterator[str]:
    """By `import` statements, from the workspace's folder or from beside the file."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse((root / name).read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        return
    above = PurePosixPath(name).parents
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            module, level = getattr(node, "module", None), getattr(node, "level", 0)
            for folder in above[level - 1 : level] if level else (above[-1], above[0]):
                for alias in node.names:
                    dotted = f"{module}.{alias.name}" if module else alias.name
                    yield from files_inside(root, module_paths(dotted, folder))
