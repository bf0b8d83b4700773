"""What a pack's members say, found by loading them in a scratch folder. Loading runs none of their code."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pact.edits import FileTransaction, editing
from pact.errors import refusal
from pact.ir.model import Model
from pact.ir.suite import SuiteSettings
from pact.ir.workspace import Workspace
from pact.loader import load
from pact.loader.expansion import DOCUMENTS, IGNORE_FILE, Expander
from pact.loader.loading import is_workspace
from pact.loader.shapes import shape_of
from pact.packs.archive import AGAIN, Pack, mismatch
from pact.packs.entities import Keys, entity_of, locate, parts_of
from pact.packs.manifest import FOLDER, PackedSuite, PackSummary
from pact.packs.members import PackMember
from pact.packs.review import ExternalAccess, external_accesses

INDEX_FILES = tuple(f"workspace{extension}" for extension in DOCUMENTS)
_CODE = (".py", ".pth", ".so", ".js", ".mjs", ".cjs", ".ts", ".sh", ".bash", ".rb", ".pl", ".ps1", ".bat", ".exe")


@dataclass(frozen=True)
class PackContents:
    """What a pack holds once it is loaded, and what it would run or call."""

    summary: PackSummary
    review: list[ExternalAccess]
    parts: dict[Keys, Any]
    entities: dict[str, Keys]
    """By file, the one entity that it gives."""
    bars: dict[str, SuiteSettings]


def documents_of(source: Path, outputs: tuple[Path, ...] = ()) -> list[str]:
    """The files that give a workspace's fields. Its cases are not read."""
    expander = Expander(source if source.is_dir() else source.parent, outputs)
    expander.expand(source, shape_of(Workspace))
    return [name for name in dict.fromkeys(expander.files) if name != IGNORE_FILE]


def write_member(edit: FileTransaction, path: Path, member: PackMember) -> None:
    if member.is_link:
        edit.link(path, member.content.decode())
    else:
        edit.create(path, member.content, member.executable)


def contents_of(members: Mapping[str, PackMember], built_in: Mapping[str, Model]) -> PackContents:
    """Loads `members`, which must be sound. Raises what `pact check` would, though a pack needs no agents."""
    with TemporaryDirectory(prefix="pact-pack-") as scratch:
        root = Path(scratch).resolve() / "workspace"
        with editing() as edit:
            for path, member in members.items():
                write_member(edit, root / path, member)
        entrypoint = next((name for name in INDEX_FILES if name in members), None)
        # Or the loader would look for a workspace around the scratch folder.
        if not is_workspace(root) or not (loaded := load(root, built_in, agentless=True)).cases:
            raise refusal(FOLDER, "the pack holds no workspace with a suite", "bad-pack", AGAIN)
        documents = sorted(documents_of(root))
        entities = {name: entity for name in documents if (entity := entity_of(locate(loaded, name).keys))}
        summary = PackSummary(
            name=loaded.workspace.name,
            entrypoint=entrypoint and FOLDER + entrypoint,
            digest=loaded.digest,
            suites=tuple(PackedSuite(name=n, cases=c.total, digest=c.digest) for n, c in sorted(loaded.cases.items())),
            agents=tuple(sorted(loaded.workspace.agents)),
            documents=tuple(FOLDER + name for name in documents),
        )
        code = (path for path, member in sorted(members.items()) if member.executable or path.lower().endswith(_CODE))
        review = external_accesses(loaded)
        review += [ExternalAccess(kind="code", at=(), place=path, what=path) for path in code]
        bars = {name: loaded.suite_settings(name) for name in loaded.workspace.evals}
        return PackContents(summary, review, parts_of(loaded), entities, bars)


def examine(pack: Pack, built_in: Mapping[str, Model]) -> PackContents:
    """Refuses a pack that is no valid workspace, or not the one that its manifest describes."""
    contents = contents_of(pack.members, built_in)
    for field in PackSummary.model_fields:
        if getattr(contents.summary, field) != getattr(pack.manifest.workspace, field):
            raise mismatch(f"workspace.{field}")
    return contents
