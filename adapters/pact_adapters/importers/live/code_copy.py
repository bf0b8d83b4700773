"""The copy of the user's code that a workspace's tools run.

A Python tool becomes a `ref` into `code/AGENT/pact_tools.py`. Beside that file lie copies of the module, of the local
modules that it imports, and of the data files that they name, up to 8 MiB each. Each call goes through the framework's
own tool object, so arguments are converted and results worded as before. A Vercel tool becomes a `command`, which needs
the npm packages in or above that folder.

The keys that the object or the environment holds, and literals that look like keys, are replaced in the copy, and a
note gives each line. `code` becomes the workspace's `include`, so that it goes to a cluster.
"""

import keyword
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from pact.exchange.importer import Draft
from pact.exchange.loss import Keys
from pact.local_imports import import_paths
from pact.secrets.keys import lines_with_keys, without_keys
from pact_adapters.importers.live.user_code import JAVASCRIPT, CodeOrigin, is_local

_LARGEST_DATA = 8 * 2**20
_QUOTED_PATH = re.compile(r"""["'`]([\w@./-]{3,200})["'`]""")
_PRIVATE = re.compile(r"api.?key|credential|passw|private.key|secret|_token|\.pem$|\.key$|(^|/)\.", re.I)
_FUNCTIONS = '''"""The imported tools, as plain functions. Each runs the copy of your code beside this file."""

from pact_adapters.importers.live.calling import ImportedTools

_tools = ImportedTools({arguments}, __file__)
{context}
'''
_CONTEXT = (
    "# Give them what your framework's run was given as `deps` or `context`:\n# _tools.context = _tools.module.…\n"
)


class CodeCopy:
    """Copies the user's code into the workspace without its keys, and writes `pact_tools.py` to call it."""

    def __init__(self, draft: Draft, origin: CodeOrigin, name: str, keys: Collection[str]) -> None:
        self._draft, self.origin, self.name, self._keys = draft, origin, name, keys
        self._functions: dict[str, Keys] = {}
        self._needs_context = False
        self._seen: set[Path] = set()

    @property
    def folder(self) -> str:
        return f"code/{self._draft.name}"

    def ref(self, tool: Keys, needs_context: bool, name: str | None = None) -> str:
        function = re.sub(r"\W", "_", name or str(tool[-1]), flags=re.ASCII)
        while function in self._functions or keyword.iskeyword(function) or not function[:1].isalpha():
            function = f"tool_{function}"
        self._functions[function] = tool
        self._needs_context |= needs_context
        return f"{self.folder}/pact_tools.py:{function}"

    def add(self, file: Path) -> str:
        """Copies a file, with the local modules and the data that it names. Gives its path in the workspace."""
        name = file.relative_to(self.origin.base).as_posix()
        if file not in self._seen:
            self._draft.require_inside(file, self._draft.sources[0].root)
            self._seen.add(file)
            # Latin-1 gives the same bytes back, whatever the file's encoding.
            text = file.read_bytes().decode("latin-1")
            kept = without_keys(text, self._keys)
            self._draft.files[f"{self.folder}/{name}"] = kept.encode("latin-1")
            for line in lines_with_keys(text, kept):
                self._draft.note(f"{self.folder}/{name}:{line}: a key was left out; if a tool needs it, use a variable")
            for module in self._imported_by(file):
                self.add(module)
            for other in self._named_in(text, file) if file.suffix in (".py", *JAVASCRIPT) else ():
                self._add_data(other)
        return f"{self.folder}/{name}"

    def finish(self) -> None:
        if self._functions:
            for file in self.origin.files:
                self.add(file)
            arguments = ", ".join(map(repr, (self._draft.format, self.origin.module, self.name)))
            text = _FUNCTIONS.format(arguments=arguments, context=_CONTEXT if self._needs_context else "")
            text += "".join(f"{name} = _tools.at({', '.join(map(repr, at))})\n" for name, at in self._functions.items())
            self._draft.files[f"{self.folder}/pact_tools.py"] = text
        if self._needs_context:
            self._draft.notes.append(f"tools read their run's context: set it in {self.folder}/pact_tools.py")
        if self._seen:
            self._draft.workspace["include"] = ["code"]
            self._draft.notes.append(
                f"the tools run a copy of your code, in {self.folder}/; an eval calls one only with `--allow-tool` or "
                "`read_only: true`"
            )

    def _add_data(self, file: Path) -> None:
        name = file.relative_to(self.origin.base).as_posix()
        if file.suffix in (".py", *JAVASCRIPT) or not (
            _PRIVATE.search(name)
            or file.stat().st_size > _LARGEST_DATA
            or _PRIVATE.search(file.read_bytes().decode("latin-1").replace(".", " "))
        ):
            self.add(file)
        elif file not in self._seen:
            self._seen.add(file)
            self._draft.notes.append(f"`{name}` is large or may hold a key, so it was not copied to {self.folder}/")

    def _named_in(self, text: str, file: Path) -> Iterator[Path]:
        for path in sorted(set(_QUOTED_PATH.findall(text))):
            forms = [path]
            if file.suffix in JAVASCRIPT and path.startswith((".", "@/")):
                # `@/` is the usual alias for a project's root, or its `src/`.
                stems = [path.removesuffix(".js").replace("@/", folder) for folder in ("", "src/")]
                forms += [stem + end for stem in stems for end in (".js", ".ts", "/index.js", "/index.ts")]
            for other in ((folder / form).resolve() for folder in (file.parent, self.origin.base) for form in forms):
                if is_local(other, self.origin.base) and other.is_file():
                    yield other

    def _imported_by(self, file: Path) -> Iterator[Path]:
        """The local modules that a file imports, read from its text: an import inside a function has not run yet."""
        paths = import_paths(file, file.parents, (file.parent, *self.origin.roots)) if file.suffix == ".py" else ()
        return (each for each in map(Path, paths) if each.is_file() and is_local(each, self.origin.base))
