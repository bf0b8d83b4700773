"""Lays out a part of a workspace so that it can join another: each entity in files of its own.

A file that gives only one entity travels as it is. One that gives several is taken apart, without its comments.
"""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import Any

from pact.ir.document import Form
from pact.loader import LoadedWorkspace
from pact.loader.contents import Inliner
from pact.loader.expansion import Expander
from pact.loader.nodes import SourceNode
from pact.loader.shapes import ANYTHING
from pact.loader.yaml_text import as_yaml
from pact.packs.dependencies import SuiteDependencies
from pact.packs.entities import Keys, entity_of, is_group, locate, shape_at
from pact.portable import fault_in_name

INDEX = "workspace.yaml"
_READ_BY_ITS_NAME = re.compile(r"(?!readme(\.|$))\w.*", re.IGNORECASE)


class SubsetLayout:
    """Sorts a workspace's documents into those that a partial pack copies, and those that it rewrites."""

    def __init__(self, loaded: LoadedWorkspace, needs: SuiteDependencies, documents: Iterable[str]) -> None:
        self._loaded, self._needs, self._inliner = loaded, needs, Inliner(loaded.root)
        self.copied: list[str] = []
        self.drawn_on: list[str] = []
        """The files of which only a part travels."""
        self._written: dict[str, Any] = {}
        for name in documents:
            self._sort_out(name)

    def written(self, include: list[str]) -> dict[str, bytes]:
        """The new files. The settings all go in the index, which a workspace that is joined keeps for itself."""
        settings = self._changed((), _settings((), self._loaded.tree, self._inliner)) | {"include": include}
        index = {key: value for key, value in settings.items() if value not in ({}, [])}
        return {path: as_yaml(value).encode() for path, value in (self._written | {INDEX: index}).items()}

    def _sort_out(self, name: str) -> None:
        keys = locate(self._loaded, name).keys
        entity = entity_of(keys)
        if entity and entity not in self._needs.entities:
            return
        own = (*entity, *keys[len(entity) :]) if entity else keys
        if not entity:
            self.drawn_on.append(name)
            if is_group(keys):
                self._take_apart(keys, self._read(name))
        elif above := next((at for at in self._needs.changes if own[: len(at)] == at), None):
            self._written["/".join(keys[: len(above)]) + ".yaml"] = self._needs.changes[above]
        elif any(at[: len(own)] == own and self._gives(name, at) for at in self._needs.changes):
            self.drawn_on.append(name)
            self._written[name.rpartition(".")[0] + ".yaml"] = self._changed(own, self._inliner.value(self._read(name)))
        else:
            self.copied.append(name)

    def _read(self, name: str) -> SourceNode:
        return Expander(self._loaded.root).expand(self._loaded.root / name, ANYTHING)

    def _gives(self, name: str, keys: Keys) -> bool:
        return self._loaded.tree.place_of(keys).file == name

    def _take_apart(self, group: Keys, node: SourceNode) -> None:
        for written, child in node.entries().items():
            keys = (*group, key := unicodedata.normalize("NFC", written))
            if is_group(keys):
                self._take_apart(keys, child)
            elif (entity := entity_of(keys)) and entity in self._needs.entities:
                value = self._changed(entity, self._inliner.value(child))
                # Such as the model `qwen3:8b`, or a skill, whose own file would be kept verbatim.
                is_file_name = _READ_BY_ITS_NAME.match(key) and not fault_in_name(f"{key}.yaml")
                if not is_file_name or shape_at(keys).form is not Form.DIR:
                    self._written.setdefault("/".join(group) + ".yaml", {})[key] = value
                else:
                    self._written["/".join(keys) + ".yaml"] = value

    def _changed(self, at: Keys, value: Any) -> Any:
        for keys, new in self._needs.changes.items():
            if keys[: len(at)] == at:
                with suppress(KeyError, TypeError):  # It is written elsewhere, or not at all.
                    holder = reduce(getitem, keys[len(at) : -1], value)
                    holder[keys[-1]] = holder[keys[-1]] and new
                    if new is None:
                        del holder[keys[-1]]
        return value


def _settings(group: Keys, node: SourceNode, inliner: Inliner) -> dict[str, Any]:
    children = (((*group, key), child) for key, child in node.entries().items())
    found = {
        keys[-1]: _settings(keys, child, inliner) if is_group(keys) else inliner.value(child)
        for keys, child in children
        if not entity_of(keys)
    }
    return {key: value for key, value in found.items() if value != {}}
