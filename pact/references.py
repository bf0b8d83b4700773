"""Loads a function that a workspace names. This runs the user's code."""

import importlib
import inspect
import os
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from pact.digests import digest, digest_bytes
from pact.local_imports import with_imports

_as_imported: dict[Path, str] = {}


class BadReference(Exception):
    """Its text is the cause."""


def reference_file(root: Path, ref: str) -> Path | None:
    """The file in the workspace that `ref` names, if it names one."""
    module = ref.rpartition(":")[0]
    path = root / (module if module.endswith(".py") else module.replace(".", "/") + ".py")
    return path if module.endswith(".py") or os.path.isfile(path) else None  # noqa: PTH113 - it may be too long


def load_reference(root: Path, ref: str) -> Callable[..., Any]:
    module, _, name = ref.rpartition(":")
    try:
        if str(root) not in sys.path:
            sys.path.append(str(root))
        path = reference_file(root, ref)
        loaded = _run(path, path.read_bytes(), _fresh_imports(path, root)) if path else importlib.import_module(module)
        function: Callable[..., Any] = getattr(loaded, name)
    except (Exception, SystemExit) as error:
        raise BadReference(f"cannot load `{ref}`: {type(error).__name__}: {error}") from None
    if not callable(function):
        raise BadReference(f"`{ref}` is no function")
    return function


def source_digest(function: Callable[..., Any], root: Path) -> str | None:
    """Of the file that defines it, and of the workspace's modules that this imports."""
    if not (file := getattr(inspect.getmodule(inspect.unwrap(function)), "__file__", None)):
        return None
    own, imported = digest_bytes(Path(file).read_bytes()), _imports(Path(file), root)
    return digest([own, *imported.values()]) if imported else own


def _imports(path: Path, root: Path) -> dict[Path, str]:
    names = with_imports([path.relative_to(root).as_posix()], root)[1:] if path.is_relative_to(root) else []
    return {root / name: digest_bytes((root / name).read_bytes()) for name in names}


def _fresh_imports(path: Path, root: Path) -> str:
    """Their digest. After an edit Python forgets them, so that a process that lives on runs what the digest is of."""
    now = _imports(path, root)
    if any(_as_imported.get(file, each) != each for file, each in now.items()):
        files = set(map(str, now))
        for name, module in list(sys.modules.items()):
            if inspect.getattr_static(module, "__file__", None) in files:
                del sys.modules[name]
    _as_imported.update(now)
    return digest([*now.values()])


@cache
def _run(path: Path, source: bytes, imports: str) -> ModuleType:
    module = ModuleType(f"pact_reference_{digest_bytes(bytes(path) + source + imports.encode())[-12:]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(source, path, "exec"), module.__dict__)
    return module
