"""The workspace's own modules that a Python file imports, and the data files that it names. None is run."""

import ast
import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path, PurePath, PurePosixPath

_PATTERN = re.compile(r"[\w*-][\w.*/-]*\.\w+")


def with_imports(
    names: Iterable[str], root: Path, take: Callable[[str], bool] = bool, folders: Sequence[str] = ()
) -> list[str]:
    """`names`, then all that they import, however indirectly. A file that `take` turns down is not followed.

    `folders` are further places below `root` from which modules are imported.
    """
    found = list(dict.fromkeys(names))
    seen = set(found)
    for name in found:
        if take(name) and name.endswith(".py"):
            found += (new := sorted(set(_imported(name, root, folders)) - seen))
            seen.update(new)
    return found


def module_paths(module: str, folder: PurePath | str = ".") -> Iterator[str]:
    """Where a module, and each package on the way to it, would lie below `folder`."""
    for name in module.split("."):
        folder = PurePosixPath(folder, name)
        yield from (f"{folder}.py", f"{folder}/__init__.py")


def files_inside(root: Path, paths: Iterable[str]) -> list[str]:
    """Those of `paths` that are files of the workspace."""
    names = (name for name in map(os.path.normpath, paths) if not name.startswith(("/", "../")))
    return [name for name in names if os.path.isfile(root / name)]  # noqa: PTH113 - a word may be too long


def files_named_in(names: Iterable[str], root: Path) -> list[str]:
    """The files that the strings in Python files name, from `root` or from beside the file, relative to `root`.

    A string may name a file, a folder, or with `*` or an f-string's fields, several files.
    """
    found: set[Path] = set()
    for name in names:
        for text in set(_strings(syntax_of(root / name))):
            for folder in {root, (root / name).parent}:
                found.update(_files_at(folder, text))
    return sorted(os.path.relpath(path, root) for path in found)


def syntax_of(path: Path) -> ast.Module:
    """A Python file's syntax tree, which is empty if the file cannot be read."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(path.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.Module([], [])


def _strings(tree: ast.Module) -> Iterator[str]:
    """Less those that name a file only to write it, such as a log."""
    written = {part for call in ast.walk(tree) if _writes_a_file(call) for part in ast.walk(call)}
    for node in (each for each in ast.walk(tree) if each not in written):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield from (node.value, node.value.strip("/"))
        elif isinstance(node, ast.JoinedStr):
            yield "".join(str(part.value) if isinstance(part, ast.Constant) else "*" for part in node.values)


def _writes_a_file(node: ast.AST) -> bool:
    """Whether it is a call of `open` whose mode cannot read."""
    if not isinstance(node, ast.Call) or getattr(node.func, "id", getattr(node.func, "attr", "")) != "open":
        return False
    given = (*node.args, *(keyword.value for keyword in node.keywords))
    return any(isinstance(each, ast.Constant) and each.value in ("a", "ab", "w", "wb") for each in given)


def _files_at(folder: Path, text: str) -> list[Path]:
    try:
        if (folder / text).is_file():
            return [folder / text]
        if text.startswith((".", "/")) or ".." in text or not text:
            return []
        below = folder.glob(text) if _PATTERN.fullmatch(text) and "*" in text else (folder / text).rglob("*")
        parts = ((path, path.relative_to(folder).parts) for path in below if path.is_file())
        return [path for path, names in parts if not any(name.startswith((".", "__pycache__")) for name in names)]
    except (OSError, ValueError):  # Most strings are no path at all.
        return []


def _imported(name: str, root: Path, folders: Sequence[str]) -> list[str]:
    """The files that a module's `import` statements name, from the workspace's folder or from beside it."""
    above = PurePosixPath(name).parents
    return files_inside(root, import_paths(root / name, above, [above[-1], above[0], *folders]))


def import_paths(file: Path, above: Sequence[PurePath], anywhere: Sequence[PurePath | str]) -> Iterator[str]:
    """Where a file's imports would lie: a relative one in a folder `above` it, and any other in one of `anywhere`."""
    for node in ast.walk(syntax_of(file)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            module, level = getattr(node, "module", None), getattr(node, "level", 0)
            for folder in above[level - 1 : level] if level else anywhere:
                for alias in node.names:
                    yield from module_paths(f"{module}.{alias.name}" if module else alias.name, folder)
