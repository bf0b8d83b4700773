"""The files that a config names, each put under account once."""

import glob
import os
import re
from pathlib import Path
from typing import Any

import yaml

from pact.errors import Place
from pact.exchange.importer import Draft, Given
from pact.exchange.source import Part
from pact.loader.nodes import SourceNode

FILE = "file://"

_CODE = re.compile(r"\.([cm]?[jt]s|py|rb|go)(:[\w.]+)?$")
# Bare, these are text to us, and a date or a number to promptfoo.
_TYPED_THERE = re.compile(
    r"\d{4}-\d\d?-\d\d?([Tt ]+\d\d?:\d\d:\d\d.*)?|[-+]?(0[xob][\da-fA-F]+|\.(inf|Inf|INF|nan|NaN|NAN)|\d{15}\d+)"
)


class Unmappable(Exception):
    """Why something has no exact counterpart, as a clause."""


def is_followed(reference: str) -> bool:
    """Whether it names data on this machine."""
    name = reference.removeprefix(FILE)
    return not ("://" in name or "{{" in name or _CODE.search(name))


class ConfigFiles:
    """Finds and reads the files that a config names."""

    def __init__(self, given: Given, draft: Draft) -> None:
        self._folder = given.path.parent
        self._draft = draft
        self._parts: dict[tuple[Path, bool], Part] = {}
        self._typed_there: set[str] = set()
        self.root = self._account(given)

    def matching(self, reference: str) -> list[str]:
        """A path or a pattern from the config's folder, as paths. `Unmappable` unless it `is_followed`."""
        name = reference.removeprefix(FILE)
        if not is_followed(reference):
            raise Unmappable(f"`{name[:80]}` is code, remote or a template, and an import runs and fetches nothing")
        try:
            if (self._folder / name).is_file():
                return [name]
            found = glob.glob(name, root_dir=self._folder, recursive=True)  # noqa: PTH207
            return sorted(each for each in found if (self._folder / each).is_file())
        except (OSError, ValueError):
            return []

    def existing(self, reference: str, at: Part) -> list[str]:
        """The files that match, of which there must be one. Each must lie in a folder that the import may read."""
        if is_followed(reference) and "\0" not in reference:
            # A pattern's fixed start is held to that first, so that no other folder is even searched.
            self._draft.require_inside(self._folder / re.split(r"[*?[]", reference.removeprefix(FILE))[0], at)
        if found := self.matching(reference):
            for name in found:
                self._draft.require_inside(self._folder / name, at)
            return found
        raise at.refusal(
            f"names `{reference[:200]}`, and there is no such file", "give its path from the config's folder"
        )

    def text(self, name: str) -> Part:
        return self._read(self._folder / name, as_tree=False)

    def tree(self, name: str) -> Part:
        return self._read(self._folder / name, as_tree=True)

    def _read(self, path: Path, as_tree: bool) -> Part:
        if (path, as_tree) not in self._parts:
            given = Given(path)
            part = self._account(given) if as_tree else self._draft.read(SourceNode(given.text, Place(str(path), 1)))
            part.source.file = Path(os.path.relpath(path, self._folder)).as_posix()
            self._parts[path, as_tree] = part
        return self._parts[path, as_tree]

    def _account(self, given: Given) -> Part:
        root = self._draft.read(given.tree)
        if given.path.suffix.lower() in (".yaml", ".yml") and _TYPED_THERE.search(given.text):
            scalars = (event for event in yaml.parse(given.text, yaml.CSafeLoader) if type(event) is yaml.ScalarEvent)
            self._typed_there |= {
                each.value for each in scalars if not each.style and _TYPED_THERE.fullmatch(each.value)
            }
        return root

    def plain(self, value: Any) -> Any:
        """The value, if promptfoo reads it as we do."""
        if isinstance(value, str) and value in self._typed_there:
            raise Unmappable(f"promptfoo reads `{value}` as a date or a number, unless it is in quotes")
        if isinstance(value, dict) and "$ref" in value:
            raise Unmappable("a `$ref` within a value is not followed")
        for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
            self.plain(child)
        return value


def followed(part: Part, used: list[Part]) -> Part:
    """What a `$ref` into its own file points at. Any other part is itself."""
    for _ in range(8):
        if not (reference := part["$ref"]):
            return part
        if len(part.children()) > 1 or not reference.is_a(str) or not reference.value.startswith("#/"):
            raise Unmappable("only a `$ref` into the same file, with nothing beside it, is followed")
        used.append(reference)
        part = part.source.root
        for key in reference.value[2:].split("/"):
            part = part[int(key) if part.is_a(list) and key.isdecimal() else key.replace("~1", "/").replace("~0", "~")]
        if not part:
            raise reference.refusal("points at nothing", "mend its path")
    raise Unmappable("its `$ref`s go round in a circle")
