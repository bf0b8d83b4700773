"""Chooses the files of a pack."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from pact.errors import refusal
from pact.ir.workspace import Workspace
from pact.loader import LoadedWorkspace
from pact.loader.code_files import command_paths
from pact.loader.expansion import IGNORE_FILE, key_of
from pact.local_imports import files_inside, module_paths, with_imports
from pact.packs.collector import FileCollector
from pact.packs.contents import PackContents
from pact.packs.dependencies import SuiteDependencies, dependencies_of, everything, media_of
from pact.packs.entities import entity_of, locate, parts_of
from pact.packs.manifest import LONGEST_TEXT
from pact.packs.members import DEFAULT_LIMITS, PackMember, SizeLimits, folders_of
from pact.packs.review import ExternalAccess, external_accesses
from pact.packs.subset import SubsetLayout

_DOCS = ("readme", "license", "licence", "notice")


@dataclass(frozen=True)
class PackOrder:
    """What to put in a pack, and what to say of its version and source."""

    suites: Collection[str] = ()
    """By default, the whole workspace."""
    docs: bool = False
    version: str = "1"
    source: str | None = None
    source_commit: str | None = None
    """Never read from git: a copy of the workspace outside its repository must pack to the same bytes."""
    limits: SizeLimits = DEFAULT_LIMITS

    def __post_init__(self) -> None:
        given = {"--pack-version": self.version, "--source": self.source, "--source-commit": self.source_commit}
        for flag, text in given.items():
            if text is not None and not (0 < len(text) <= LONGEST_TEXT and text.isprintable()):
                fix = f"write one line of at most {LONGEST_TEXT:,} characters"
                raise refusal(flag, "this cannot stand in a manifest", "invalid-value", fix)


class Packer:
    """Collects the files that a `PackOrder` asks for."""

    def __init__(
        self, loaded: LoadedWorkspace, documents: list[str], order: PackOrder, outputs: tuple[Path, ...]
    ) -> None:
        self._loaded, self._root, self._outputs = loaded, loaded.root, [path.resolve() for path in outputs]
        self._needs: SuiteDependencies = dependencies_of(loaded, order.suites) if order.suites else everything(loaded)
        self._staying = everything(loaded).entities - self._needs.entities
        self.joins = bool(order.suites) or not loaded.workspace.agents
        self.collector = FileCollector(loaded.root, order.limits, self._keeps)
        subset = SubsetLayout(loaded, self._needs, documents) if self.joins else None
        self._copied = set(subset.copied if subset else documents if loaded.source.is_dir() else ())
        self._written = set(subset.written([]) if subset else ())
        media = {suite: media_of(loaded, suite) for suite in loaded.cases}
        own = {name for suite, names in media.items() if ("evals", suite) in self._needs.entities for name in names}
        others = {name for names in (documents, *media.values()) for name in names} - self._copied - own
        self._withheld = {(self._root / name).resolve() for name in others}
        self._withheld -= {(self._root / name).resolve() for name in (*self._copied, *own)}
        self._withheld_names = others

        self._add_documents()
        self._changed_payloads = list(self.collector.left_out)
        for name in sorted(own):
            self.collector.add(name)
        self._add_programs()
        include = [pattern for pattern in loaded.workspace.include if self._add_matches(pattern)]
        self.docs = self._add_docs() if order.docs else []
        if subset:
            for name in subset.drawn_on:
                self.collector.vet(name)
            for name, content in subset.written(include).items():
                self.collector.put(name, PackMember(content))
        elif loaded.source.is_file():
            self._add_as_index(order.limits)
        self._add_ignore_file()

    def _keeps(self, link: str, target: str) -> bool:
        """Whether a link stays one. A link into an entity that stays behind would bring half of that along."""
        if not self.joins:
            return True
        is_rewritten = any(link in (*folders_of(name), name) for name in self._written)
        return not is_rewritten and (target in self._copied or not self._in_a_field(target))

    def _in_a_field(self, name: str) -> bool:
        return key_of(self._root / name.partition("/")[0]).casefold() in (*Workspace.model_fields, "workspace")

    def _add_documents(self) -> None:
        for name in sorted(self._copied):
            self.collector.add(name, needed=not locate(self._loaded, name).is_payload)
        for node in self._loaded.tree.walk():
            if node.value == {} and node.place.line is None and (self._root / node.place.file).is_dir():
                keys, is_payload = locate(self._loaded, node.place.file)
                if is_payload and entity_of(keys) in self._needs.entities:
                    self.collector.add_empty_folder(node.place.file)

    def _add_further(self, name: str) -> bool:
        """Adds a file that code or `include` names, unless it belongs to a suite that stays behind."""
        real = Path(os.path.realpath(self._root / name))  # `resolve` raises at a circle of links.
        if name in self._withheld_names or real in self._withheld or any(map(real.is_relative_to, self._outputs)):
            return False
        if name not in self._copied and name != IGNORE_FILE:
            self.collector.add(name)
        return name not in self.collector.left_out

    def _add_programs(self) -> None:
        named = []
        for access in external_accesses(self._loaded):
            if entity_of(tuple(map(str, access.at))) in (None, *self._needs.entities):
                named += _files_named(access, self._root)
        with_imports(named, self._root, take=self._add_further)

    def _add_matches(self, pattern: str) -> bool:
        matches = (match.relative_to(self._root).as_posix() for match in sorted(self._root.glob(pattern)))
        tops = (top for match in matches for top in (self._entries() if match == "." else [match]))
        names = (name for top in tops for name in self.collector.files_in(top))
        wanted = (name for name in names if entity_of(locate(self._loaded, name).keys) not in self._staying)
        return True in set(map(self._add_further, wanted))

    def _entries(self) -> Iterator[str]:
        return (entry.name for entry in sorted(self._root.iterdir()))

    def _add_docs(self) -> list[str]:
        before = set(self.collector.members)
        folders = {"", *(folder for name in before for folder in folders_of(name))}
        beside = (path for folder in folders for path in (self._root / folder).glob("*"))
        found = [path for path in beside if path.name.partition(".")[0].casefold() in _DOCS]
        for path in sorted((*found, *self._root.glob("docs/**/*.md"))):
            if path.is_file():
                self._add_further(path.relative_to(self._root).as_posix())
        return sorted(self.collector.members.keys() - before)

    def _add_as_index(self, limits: SizeLimits) -> None:
        """Adds a workspace that is one file as a folder's index file."""
        alone = FileCollector(self._root, limits, lambda *_: False)
        alone.add(self._loaded.source.name, needed=True)
        self.collector.put(f"workspace{self._loaded.source.suffix.lower()}", *alone.members.values())

    def _add_ignore_file(self) -> None:
        """Adds `.pactignore` only where it is needed, since the workspace that a pack joins may have its own."""
        further = self.collector.members.keys() - self._copied - self._written
        tops = sorted({name.partition("/")[0] for name in further if self._in_a_field(name)})
        if self._loaded.source.is_file():
            if lines := "".join(f"/{top}\n" for top in tops if top != f"workspace{self._loaded.source.suffix.lower()}"):
                self.collector.put(IGNORE_FILE, PackMember(lines.encode()))
        elif (self._root / IGNORE_FILE).is_file() and (tops or not self.joins):
            self.collector.add(IGNORE_FILE, needed=True)

    def require_same(self, contents: PackContents) -> None:
        """Refuses a pack in which an entity says otherwise than here, unless a file was left out of it."""
        expected = parts_of(self._loaded)
        for keys, value in self._needs.changes.items():
            if entity := entity_of(keys):
                contract = expected[entity].pop("contract") | {"evals": value}
                contract = {key: each for key, each in contract.items() if key != "evals" or value}
                expected[entity] |= {"contract": contract} if contract else {}
        excused = {entity_of(locate(self._loaded, name).keys) for name in self._changed_payloads}
        for keys in sorted({*self._needs.entities, *contents.parts, *(() if self.joins else expected)} - excused):
            is_setting = self.joins and not entity_of(keys)
            wanted = expected.get(keys) if keys in self._needs.entities or not self.joins else None
            if not is_setting and contents.parts.get(keys) != wanted:
                cause = f"`{'.'.join(keys)}` would not say the same in the pack"
                fix = f"write it in a file: an empty folder does not travel; or check `{IGNORE_FILE}`"
                raise refusal(self._loaded.tree.place_of(keys), cause, "not-portable", fix)


def _files_named(access: ExternalAccess, root: Path) -> list[str]:
    """The files that a command or a reference names. None is run."""
    if access.kind == "ref" and (module := access.what.rpartition(":")[0]).endswith(".py"):
        if not (names := files_inside(root, [module])):
            cause = f"`{access.what}` names no file by a path inside the workspace"
            fix = "move the file into the workspace, and give its path from there"
            raise refusal(access.place, cause, "unsafe-path", fix)
        return names
    return files_inside(root, module_paths(module) if access.kind == "ref" else command_paths(access.words))
