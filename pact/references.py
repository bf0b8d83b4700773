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

from pact.digests import digest_bytes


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
        function: Callable[..., Any] = getattr(
            _run(path, path.read_bytes()) if path else importlib.import_module(module), name
        )
    except (Exception, SystemExit) as error:
        raise BadReference(f"cannot load `{ref}`: {type(error).__name__}: {error}") from None
    if not callable(function):
        raise BadReference(f"`{ref}` is no function")
    return function


def source_digest(function: Callable[..., Any]) -> str | None:
    """Of the file that defines it; what that file imports is not covered."""
    file = getattr(inspect.getmodule(inspect.unwrap(function)), "__file__", None)
    return digest_bytes(Path(file).read_bytes()) if file else None


@cache
def _run(path: Path, source: bytes) -> ModuleType:
    module = ModuleType(f"pact_reference_{digest_bytes(bytes(path) + source)[-12:]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(source, path, "exec"), module.__dict__)
    return module
