"""Runs a workspace's Python files apart from the process's own imports, so that there can be several copies."""

import builtins
import importlib
import importlib.util
import sys
import threading
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from itertools import count
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

_INSTALLED = {"site-packages", "dist-packages"}
_OURS = {"__main__", "pact", "pact_adapters", "pact_catalog", "pact_grid", "pact_hardware"}
_numbers = count()
ROOTS: set[str] = set()
"""The workspaces' folders that are on `sys.path`. None of them gives another its modules."""


def is_own(path: Path, root: Path) -> bool:
    """Whether a path is the workspace's, and no part of an environment or a Python that lies in its folder."""
    if not path.is_relative_to(root):
        return False
    in_python = Path(sys.base_prefix).is_relative_to(root) and path.is_relative_to(sys.base_prefix)
    return _INSTALLED.isdisjoint(path.relative_to(root).parts) and not in_python


class WorkspaceModules:
    """One copy of the modules in a folder. Each file runs once in it, however it is named or imported.

    An `import` in such a module gives this copy's module, or else the process's, as for an installed package.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self._code: dict[str, tuple[bytes, CodeType]] = {}
        self._specs: dict[str, ModuleSpec | None] = {}
        self._by_file: dict[str, ModuleType] = {}
        self._lock = threading.RLock()
        self._builtins = vars(builtins) | {"__import__": self._import}
        ROOTS.add(str(root))
        if str(root) not in sys.path:
            sys.path.append(str(root))

    def copy(self) -> "WorkspaceModules":
        """Another copy of the same code, in which nothing has run yet."""
        other = WorkspaceModules(self._root)
        other._code, other._specs = self._code, self._specs
        return other

    def is_edited(self) -> bool:
        """Whether a file has changed since it was first run."""
        return any(not Path(f).is_file() or Path(f).read_bytes() != text for f, (text, _) in [*self._code.items()])

    def run_file(self, path: Path) -> ModuleType:
        """The module of a file, whose name need not be one that can be imported."""
        inside = path.parent.relative_to(self._root).parts if path.is_relative_to(self._root) else ()
        folders = [str(path.parent)] if path.stem == "__init__" else None
        spec = ModuleSpec(".".join(inside if folders else (*inside, path.stem)), None, origin=str(path))
        spec.submodule_search_locations = folders
        return self._run(spec, None)

    def import_module(self, name: str, package: str | None = None) -> ModuleType:
        """As `importlib.import_module`."""
        name = importlib.util.resolve_name(name, package)
        above, _, last = name.rpartition(".")
        if not (spec := self._own(name.partition(".")[0])):
            return importlib.import_module(name)
        if not above:
            return self._run(spec, None)
        parent = self.import_module(above)
        if not (spec := self._below(parent, name)):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        module = self._run(spec, parent) if _is_source(spec) else importlib.import_module(name)
        vars(parent).setdefault(last, module)
        return module

    def close(self) -> None:
        """Lets go of the modules, and so of all that they hold."""
        for module in self._by_file.values():
            sys.modules.pop(module.__name__, None)
        self._by_file.clear()

    def _import(
        self,
        name: str,
        globals: Mapping[str, Any] | None = None,
        locals: Any = None,
        fromlist: Any = (),
        level: int = 0,
    ) -> Any:
        if level:
            name = importlib.util.resolve_name("." * level + name, (globals or {}).get("__package__"))
        top = name.partition(".")[0]
        # C code, such as `pickle`, passes an empty list, and then looks in `sys.modules`.
        if fromlist == [] or not self._own(top):
            found = builtins.__import__(name, globals, locals, fromlist, 0)
            return _Importlib(self) if found is importlib else found
        module = self.import_module(name)
        wanted: Sequence[str] = getattr(module, "__all__", ()) if "*" in (fromlist or ()) else fromlist or ()
        for each in wanted:
            if not hasattr(module, each) and self._below(module, f"{name}.{each}"):
                self.import_module(f"{name}.{each}")
        return module if fromlist else self.import_module(top)

    def _own(self, name: str) -> ModuleSpec | None:
        """The spec of a top-level name, if that is the folder's and no installed package's."""
        if name in self._specs:
            return self._specs[name]
        if name in _OURS or name in sys.builtin_module_names:
            return None
        imported = sys.modules.get(name)
        if imported and not self._holds(getattr(imported, "__spec__", None)):
            return self._specs.setdefault(name, None)
        spec = _find(name, [each for each in sys.path if each == str(self._root) or each not in ROOTS])
        return self._specs.setdefault(name, spec) if spec and self._holds(spec) and _is_source(spec) else None

    def _holds(self, spec: ModuleSpec | None) -> bool:
        places = [spec.origin] if spec and spec.origin else (spec and spec.submodule_search_locations) or []
        return any(is_own(Path(each), self._root) for each in places)

    def _below(self, package: ModuleType, name: str) -> ModuleSpec | None:
        if name not in self._specs and (spec := _find(name, getattr(package, "__path__", []))):
            self._specs[name] = spec
        return self._specs.get(name)

    def _run(self, spec: ModuleSpec, parent: ModuleType | None) -> ModuleType:
        key = str(Path(spec.origin).resolve()) if spec.origin and ".." in spec.origin else spec.origin or spec.name
        with self._lock:
            if key in self._by_file:
                return self._by_file[key]
            last = spec.name.rpartition(".")[2]
            # Dataclasses and pydantic look a class's module up by its name, so each copy has a name of its own.
            name = f"{last}_{next(_numbers)}"
            module = self._by_file[key] = sys.modules[name] = ModuleType(name)
            vars(module).update(__builtins__=self._builtins, __package__=spec.parent)
            if spec.submodule_search_locations is not None:
                module.__path__ = list(spec.submodule_search_locations)
            if parent:
                setattr(parent, last, module)
            if not spec.origin:
                return module
            module.__file__, module.__spec__ = spec.origin, importlib.util.spec_from_file_location(name, spec.origin)
            try:
                if key not in self._code:
                    self._code[key] = (text := Path(key).read_bytes()), compile(text, key, "exec")
                exec(self._code[key][1], vars(module))
            except BaseException:
                del self._by_file[key], sys.modules[name]
                if parent:
                    delattr(parent, last)
                raise
            # A module that adds a folder to the path does so in each copy.
            sys.path[:] = dict.fromkeys(sys.path)
            return module


class _Importlib:
    """`importlib`, whose `import_module` gives one copy's modules."""

    def __init__(self, modules: WorkspaceModules) -> None:
        self.import_module = modules.import_module

    def __getattr__(self, name: str) -> Any:
        return getattr(importlib, name)


def _find(name: str, folders: Sequence[str]) -> ModuleSpec | None:
    """Finds a module by the last part of its name, as the packages above it are not in `sys.modules`."""
    if not (found := PathFinder.find_spec(name.rpartition(".")[2], folders)):
        return None
    spec, below = ModuleSpec(name, None, origin=found.origin), found.submodule_search_locations
    spec.submodule_search_locations = None if below is None else list(below)
    return spec


def _is_source(spec: ModuleSpec) -> bool:
    """Whether it is Python source. A compiled extension can be loaded only once in a process."""
    return spec.origin is None or spec.origin.endswith(".py")
