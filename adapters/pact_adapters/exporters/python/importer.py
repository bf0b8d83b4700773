"""How a program imports the code that it carries. All below this docstring is copied into each program."""

import importlib
import io
import sys
import zipfile
from importlib.machinery import ModuleSpec
from types import SimpleNamespace
from typing import Any


class CarriedPackage:
    """Imports a package from texts in memory, so that nothing is written to disk."""

    def __init__(self, name: str, files: dict[str, str]) -> None:
        self._name = name
        self._files = {f"{name}/{path}": text for path, text in {"__init__.py": "", **files}.items()}
        if name not in sys.modules:
            sys.meta_path.append(self)

    def load(self, module: str) -> Any:
        return importlib.import_module(f"{self._name}.{module}")

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        path = name.replace(".", "/")
        for file in (f"{path}.py", f"{path}/__init__.py"):
            if file in self._files:
                return ModuleSpec(name, self, origin=file, is_package=file != f"{path}.py")  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: Any) -> None:
        exec(compile(self._files[module.__spec__.origin], module.__spec__.origin, "exec"), vars(module))

    def get_source(self, name: str) -> str:
        """For tracebacks."""
        return self._files[sys.modules[name].__spec__.origin]  # type: ignore[index, union-attr]

    def get_resource_reader(self, name: str) -> Any:
        """For `importlib.resources`."""
        archive = zipfile.ZipFile(io.BytesIO(), "w")
        for path in (path for path in self._files if not path.endswith(".py")):
            archive.writestr(path, self._files[path])
        return SimpleNamespace(files=lambda: zipfile.Path(archive, f"{name.replace('.', '/')}/"))
