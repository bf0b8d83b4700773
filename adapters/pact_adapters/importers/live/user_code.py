"""Runs the Python module that the user named, and finds the object in it."""

import importlib
import os
import sys
import sysconfig
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from pact.errors import PactError, Place, refusal, suggestion
from pact.exchange.importer import Named
from pact.secrets.keys import without_keys

JAVASCRIPT = (".js", ".mjs", ".cjs", ".ts", ".mts")
_LIBRARIES = [Path(sysconfig.get_path(kind)).resolve() for kind in ("stdlib", "purelib", "platlib")]


@dataclass(frozen=True)
class CodeOrigin:
    """Where the user's code lies."""

    base: Path
    """The folder whose layout a copy keeps."""
    module: str
    """How the module is named from `base`."""
    roots: tuple[Path, ...]
    """Where its imports are looked for."""
    files: tuple[Path, ...]
    """Those below `base` that ran. None did, if the module is installed."""


@dataclass(frozen=True)
class FoundObject:
    """The object that the user named, and the code that it came from."""

    value: Any
    origin: CodeOrigin
    module: ModuleType | None = None


# Every importer is asked about the same `Named`, which lasts as long as one import.
_found: WeakKeyDictionary[Named, FoundObject] = WeakKeyDictionary()
_ours: set[str] = set()
"""The user's modules that earlier calls left in `sys.modules`."""


def find(named: Named) -> FoundObject:
    if named not in _found:
        with users_code(named):
            _found[named] = _run(named)
    return _found[named]


@contextmanager
def users_code(named: Named) -> Iterator[None]:
    """Runs the user's code with all its output on standard error, and its exceptions as a `PactError`."""
    sys.stdout.flush()
    out, arguments, sys.argv = os.dup(1), sys.argv, [named.module]
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    except PactError:
        raise
    except (Exception, SystemExit) as error:
        raise _refusal(named, error) from None
    finally:
        if sys.__stdout__:
            sys.__stdout__.flush()
        os.dup2(out, 1)
        os.close(out)
        sys.argv = arguments


def is_local(file: Path, base: Path) -> bool:
    installed = "site-packages" in file.parts or any(map(file.is_relative_to, _LIBRARIES))
    return file.is_relative_to(base) and not installed


def existing_file(named: Named) -> Path:
    if not (file := (named.folder / named.module).resolve()).is_file():
        raise refusal(named.module, "there is no such file", "unreadable", "check the path")
    return file


def _run(named: Named) -> FoundObject:
    base, name, file = named.folder.resolve(), named.module, None
    roots: tuple[Path, ...] = (base,)
    if name.endswith(".py"):
        file = existing_file(named)
        top = next(folder for folder in file.parents if not (folder / "__init__.py").is_file())
        base = base if top.is_relative_to(base) else top
        name = ".".join(file.relative_to(top).with_suffix("").parts).removesuffix(".__init__")
        roots = tuple(dict.fromkeys((top, base)))
        # A package's own folder comes last, where its `agents.py` cannot hide a library.
        sys.path += {str(file.parent)} - {*sys.path}
    elif not all(part.isidentifier() for part in name.split(".")):
        raise refusal(name, "this names no module", "unreadable", "write `package.module:NAME` or `path/file.py:NAME`")
    _make_way(roots)
    before = set(sys.modules)
    try:
        module = _script(file, name) if file and file.parent == roots[0] else importlib.import_module(name)
    finally:
        new = {each: getattr(sys.modules[each], "__dict__", {}).get("__file__") for each in set(sys.modules) - before}
        ran = {each: Path(path).resolve() for each, path in new.items() if isinstance(path, str)}
        ran = {each: path for each, path in ran.items() if is_local(path, base)}
        _ours.update(ran, (each.rpartition(".")[0] for each in ran if "." in each))
    own = Path(module.__file__ or "/").resolve()
    files = tuple(dict.fromkeys([own, *sorted(ran.values())])) if is_local(own, base) else ()
    value = module
    for attribute in named.name.split("."):
        if not hasattr(value, attribute):
            fix = suggestion(attribute, [each for each in dir(value) if not each.startswith("_")])
            raise refusal(named.module, f"it has no `{named.name}` at its top level", "unknown-object", fix)
        value = getattr(value, attribute)
    return FoundObject(
        value, CodeOrigin(base, file.relative_to(base).as_posix() if file else name, roots, files), module
    )


def _make_way(roots: tuple[Path, ...]) -> None:
    """Puts `roots` first on the path for good, and forgets earlier imports' modules of the same names."""
    for name in list(_ours):
        top = name.partition(".")[0]
        if any((root / top).is_dir() or (root / f"{top}.py").is_file() for root in roots):
            sys.modules.pop(name, None)
            _ours.remove(name)
    sys.path[:] = dict.fromkeys([*map(str, roots), *sys.path])
    importlib.invalidate_caches()


def _script(file: Path, name: str) -> ModuleType:
    """Runs a file as a module: under another name, if a library has this one."""
    spec = spec_from_file_location(f"pact_imported_{name}" if name in sys.modules else name, file)
    assert spec and spec.loader
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _refusal(named: Named, error: BaseException) -> PactError:
    base = named.folder.resolve()
    homes = (base, (base / named.module).resolve().parent)
    lines = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    lines += [(error.filename or "", error.lineno)] if isinstance(error, SyntaxError) else []
    place = Place(named.module)
    for name, line in lines:
        file = Path(name).resolve()
        if file.is_file() and file.parent != Path(__file__).resolve().parent and any(is_local(file, h) for h in homes):
            place = Place(str(file.relative_to(base) if file.is_relative_to(base) else file), line)
    fix = 'importing runs the module: set what it needs, and put what it does under `if __name__ == "__main__":`'
    if isinstance(error, ModuleNotFoundError):
        fix = "run `pact` in the folder that holds that module, or install its package beside PACT"
    elif isinstance(error, SyntaxError):
        fix = "mend it, or save it as UTF-8"
    return refusal(place, without_keys(f"{type(error).__name__}: {error}")[:400], "code-failed", fix)
