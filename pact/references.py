"""Loads a function that a workspace names. This runs the user's code."""

import inspect
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pact.digests import digest, digest_bytes
from pact.local_imports import files_inside, files_named_in, module_paths, with_imports
from pact.workspace_modules import WorkspaceModules, is_own

_shared: dict[Path, WorkspaceModules] = {}
_stamps: dict[tuple[Path, str], object] = {}


class BadReference(Exception):
    """A `ref` cannot be loaded. Its text is the cause."""


def is_of_caller(ref: object) -> bool:
    """Whether `ref` names a function of the program that calls PACT, which no other process can load."""
    return str(ref).startswith("__main__:")


def reference_file(root: Path, ref: str) -> Path | None:
    """The file in the workspace that `ref` names, if it names one."""
    module = ref.rpartition(":")[0]
    path = root / (module if module.endswith(".py") else module.replace(".", "/") + ".py")
    return path if module.endswith(".py") or os.path.isfile(path) else None  # noqa: PTH113 - it may be too long


def source_files(root: Path, ref: str) -> list[str]:
    """The workspace's files that `ref` names, and those that they import, relative to `root`."""
    module = ref.rpartition(":")[0]
    folders = [os.path.relpath(each, root) for each in sys.path if is_own(Path(each), root)]
    by_name = files_inside(root, (path for folder in (".", *folders) for path in module_paths(module, folder)))
    return with_imports([os.path.normpath(module)] if module.endswith(".py") else by_name, root, folders=folders)


def shared_modules(root: Path) -> WorkspaceModules:
    """The copy of a workspace's modules that the whole process shares."""
    return _shared.get(root) or _shared.setdefault(root, WorkspaceModules(root))


def reload_if_changed(root: Path, name: str, stamp: object) -> None:
    """Forgets the shared modules if `stamp` is not the last one under `name`: they may hold what they read."""
    if _stamps.setdefault((root, name), stamp) != stamp:
        _stamps[root, name] = stamp
        _shared.pop(root, None)


def load_reference(root: Path, ref: str) -> Callable[..., Any]:
    """The function from the shared modules. After an edit they are run anew, also in a process that lives on."""
    if shared_modules(root).is_edited():
        del _shared[root]
    reload_if_changed(root, ref, _times(root, files_named_in(source_files(root, ref), root)))
    return function_in(shared_modules(root), root, ref)


def function_in(modules: WorkspaceModules, root: Path, ref: str) -> Callable[..., Any]:
    """The function from one copy of the modules. Raises `BadReference`."""
    module, _, name = ref.rpartition(":")
    try:
        path = reference_file(root, ref)
        function: Callable[..., Any] = getattr(modules.run_file(path) if path else modules.import_module(module), name)
    except (Exception, SystemExit) as error:
        raise BadReference(f"cannot load `{ref}`: {type(error).__name__}: {error}") from None
    if not callable(function):
        raise BadReference(f"`{ref}` is no function")
    return function


def source_digest(function: Callable[..., Any], root: Path) -> str | None:
    """The digest of the file that defines a function, and of the workspace's modules that this imports."""
    if not (file := getattr(inspect.getmodule(inspect.unwrap(function)), "__file__", None)):
        return None
    path = Path(file)
    imported = with_imports([path.relative_to(root).as_posix()], root)[1:] if path.is_relative_to(root) else []
    own = digest_bytes(path.read_bytes())
    return digest([own, *(digest_bytes((root / name).read_bytes()) for name in imported)]) if imported else own


def _times(root: Path, names: Iterable[str]) -> dict[str, tuple[int, int]]:
    found = {}
    for name in names:
        with suppress(OSError):  # A tool may have removed it meanwhile.
            found[name] = (stat := (root / name).stat()).st_mtime_ns, stat.st_size
    return found
