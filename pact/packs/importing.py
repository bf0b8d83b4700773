"""`pact pack import`: plans every write first, and then makes all of them or none."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

from pact.edits import editing
from pact.errors import Diagnostic, PactError, Place, refusal
from pact.ir.model import Model
from pact.ir.suite import SuiteSettings
from pact.ir.workspace import Workspace
from pact.loader import LoadedWorkspace, load
from pact.loader.loading import is_workspace
from pact.packs.contents import INDEX_FILES, write_member
from pact.packs.entities import Keys, entity_of, parts_of
from pact.packs.manifest import FOLDER, PackRecord
from pact.packs.members import PackMember, folders_of
from pact.packs.verification import VerifiedPack
from pact.portable import identity

_ELSEWHERE = "import into a new folder"
_LABELS: set[Keys] = {("format",), ("name",), ("description",)}
_Parts = Mapping[Keys, Any]


class PackImportStep(PackRecord):
    """What an import does with one file of the pack, and why."""

    path: str
    action: Literal["create", "overwrite", "keep", "collision"]
    why: str | None = None
    fix: str | None = None


@dataclass(frozen=True)
class ImportedPack:
    """The steps of an import, notes on what it changes, and whether it was written."""

    steps: list[PackImportStep]
    notes: list[str]
    written: bool

    @property
    def collisions(self) -> list[PackImportStep]:
        return [step for step in self.steps if step.action == "collision"]


def import_pack(
    checked: VerifiedPack, dest: Path, built_in: Mapping[str, Model], force: bool = False, dry_run: bool = False
) -> ImportedPack:
    """Writes a pack into a new folder, or adds it to a workspace. A dry run gives its collisions, and raises none."""
    try:
        root = Path(os.path.realpath(dest))
        _require_place(dest, root)
        there, faults = _loaded(root, built_in)
        planner = _Planner(checked, root, there, force)
        notes = [*planner.notes(), *(f"the workspace has a fault, at {f.place}: {f.cause}" for f in faults[:5])]
        plan = ImportedPack([*map(planner.step, sorted(checked.pack.members))], notes, written=False)
    except OSError as error:
        raise refusal(str(dest), f"cannot look into it: {error.strerror}", "unwritable", "check the folder") from None
    if dry_run:
        return plan
    if plan.collisions:
        raise PactError(
            *(Diagnostic(Place(str(dest / s.path)), s.why or "", "exists", s.fix or "") for s in plan.collisions)
        )
    with editing() as edit:
        for step in plan.steps:
            if step.action == "overwrite":
                edit.remove(root / step.path)
            if step.action != "keep":
                write_member(edit, root / step.path, checked.pack.members[step.path])
        found = _reloaded(dest, built_in, faults)
        _require_whole(checked.contents.parts, found, dest)
        if there and (checked.pack.manifest.joins or not force):
            _require_untouched(parts_of(there), found, checked.contents.parts, dest)
    return replace(plan, written=True)


def _require_place(dest: Path, root: Path) -> None:
    if not (taken := next(path for path in (root, *root.parents) if os.path.lexists(path))).is_dir():
        raise refusal(str(dest), f"`{taken.name}` is no folder", "exists", _ELSEWHERE)
    for folder in root.parents:
        has_index = any((folder / name).is_file() for name in INDEX_FILES)
        if has_index and (field := root.relative_to(folder).parts[0]) in Workspace.model_fields:
            fix = f"name the workspace's own folder, or {_ELSEWHERE}"
            raise refusal(str(dest), f"it lies in a workspace's `{field}/`", "would-overwrite", fix)


def _loaded(root: Path, built_in: Mapping[str, Model]) -> tuple[LoadedWorkspace | None, tuple[Diagnostic, ...]]:
    try:
        return load(root, built_in, agentless=True) if is_workspace(root) else None, ()
    except PactError as error:
        return None, error.diagnostics


def _reloaded(dest: Path, built_in: Mapping[str, Model], before: tuple[Diagnostic, ...]) -> _Parts:
    after, faults = _loaded(dest, built_in)
    if after is None:
        raise PactError(*(f if f in before else replace(f, cause=f"with the pack, {f.cause}") for f in faults))
    return parts_of(after)


def _require_untouched(before: _Parts, found: _Parts, packed: _Parts, dest: Path) -> None:
    """Refuses a change to the workspace's own parts, as by a new profile or `.pactignore` that lowers its bars."""
    for keys in sorted({*before, *found} - _LABELS - {keys for keys in packed if entity_of(keys)}):
        if before.get(keys) != found.get(keys):
            cause = f"the pack would change the workspace's own `{'.'.join(keys)}`"
            raise refusal(str(dest), cause, "would-overwrite", _ELSEWHERE)


def _require_whole(packed: _Parts, found: _Parts, dest: Path) -> None:
    """Refuses an import in which files that were there spoil a part of the pack, or add to it unseen."""
    for keys, said in packed.items():
        if entity_of(keys) and (keys not in found or _less_variants(found[keys]) != _less_variants(said)):
            cause = f"here `{'.'.join(keys)}` would not say what it says in the pack"
            raise refusal(str(dest), cause, "exists", f"check its folder and `.pactignore`, or {_ELSEWHERE}")


def _less_variants(entity: Any) -> Any:
    """An agent without its variants, since those that were learned here may lie beside its files."""
    return {key: value for key, value in entity.items() if key != "variants"} if isinstance(entity, dict) else entity


class _Planner:
    """Decides, file by file, what an import may create, overwrite or keep."""

    def __init__(self, checked: VerifiedPack, root: Path, there: LoadedWorkspace | None, force: bool) -> None:
        self._pack, self._contents = checked.pack, checked.contents
        self._root, self._there, self._force = root, there, force
        self._joins = checked.pack.manifest.joins and is_workspace(root)
        self._parts = parts_of(there) if there else {}
        self._names = cache(lambda folder: {identity(each.name): each.name for each in folder.iterdir()})

    def step(self, path: str) -> PackImportStep:
        entity = self._contents.entities.get(path)
        if self._joins and (why := self._why_kept(path, entity)):
            return PackImportStep(path=path, action="keep", why=why)
        if why := self._obstacle(path) or self._given_elsewhere(entity):
            return PackImportStep(path=path, action="collision", why=why, fix=f"move that away, or {_ELSEWHERE}")
        if not os.path.lexists(self._root / path):
            return PackImportStep(path=path, action="create")
        if self._force:
            return PackImportStep(path=path, action="overwrite")
        fix = f"pass `--force` to overwrite it, or {_ELSEWHERE}"
        fix += "; a pack made with `--suite` joins a workspace" if path in INDEX_FILES else ""
        return PackImportStep(path=path, action="collision", why="it is there already", fix=fix)

    def _why_kept(self, path: str, entity: Keys | None) -> str | None:
        if path in INDEX_FILES:
            return "the workspace keeps its own settings"
        if FOLDER + path in self._pack.manifest.docs and os.path.lexists(self._root / path):
            return "the workspace keeps its own docs"
        if entity is None:
            return "it is the same here" if _holds(self._root / path, self._pack.members[path]) else None
        is_here = entity[0] != "evals" and entity in self._parts
        is_same = is_here and self._parts[entity] == self._contents.parts.get(entity)
        return f"`{'.'.join(entity)}` is the same here" if is_same else None

    def _obstacle(self, path: str) -> str | None:
        """What is in the way of a file, and no flag overrides."""
        for name in (*folders_of(path), path):
            here = self._root / name
            found = self._names(here.parent).get(identity(here.name)) if here.parent.is_dir() else None
            if found is None:
                return None
            if found != here.name:
                return f"`{found}` is there, which some systems take for `{here.name}`"
            if name != path and (here.is_symlink() or not here.is_dir()):
                return f"`{name}` is a link or a file here, and nothing is written through it"
            if name == path and not (here.is_symlink() or here.is_file()):
                return "a folder or a special file is there"
        return None

    def _given_elsewhere(self, entity: Keys | None) -> str | None:
        if self._there is None or entity is None or entity not in self._parts:
            return None
        node = self._there.tree.at(entity)
        beside = {each.place for each in variants.walk()} if (variants := node.child("variants")) else set()
        for place in (each.place for each in node.walk() if each.place not in beside):
            replaced = place.file in self._pack.members and not (self._joins and place.file in INDEX_FILES)
            if not replaced and not (self._root / place.file).is_dir():
                return f"`{'.'.join(entity)}` is given here already, at {place}"
        return None

    def notes(self) -> Iterator[str]:
        """What joining changes, for the pack's suites or for the workspace's own agents."""
        if self._there is None:
            return
        new = [keys for keys, value in self._contents.parts.items() if self._parts.get(keys) != value]
        if policies := [".".join(keys[1:]) for keys in new if keys[0] == "policies" and entity_of(keys)]:
            yield f"the pack's policies hold for every agent of the workspace: {', '.join(policies)}"
        for keys in new:
            if keys[:2] == ("models", "catalog") and keys not in self._parts and keys[2] in self._there.catalog:
                yield f"the pack's model `{keys[2]}` replaces the built-in one, for every agent of the workspace"
        if not self._joins:
            return
        if settings := [".".join(keys) for keys in new if not entity_of(keys) and keys not in _LABELS]:
            yield f"the workspace keeps its own settings, so these of the pack do not apply: {', '.join(settings)}"
        for name, bar in self._contents.bars.items():
            written = self._contents.parts["evals", name]
            for field in (field for field in SuiteSettings.model_fields if field not in written):
                if getattr(bar, field) != getattr(self._there.profile.suite, field):
                    yield f"the suite `{name}` takes `{field}` from a profile, and this workspace's is not the pack's"


def _holds(path: Path, member: PackMember) -> bool:
    if member.is_link or path.is_symlink():
        return member.is_link and path.is_symlink() and os.fsencode(path.readlink()) == member.content
    return path.is_file() and path.stat().st_size == len(member.content) and path.read_bytes() == member.content
