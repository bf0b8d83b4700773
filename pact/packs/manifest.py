"""A pack's `manifest.json`. A reader recomputes all that it says, but for the version and the provenance.

The manifest comes first in the zip file. The other files follow below `workspace/`, sorted and dated 1980-01-01. Of a
file's mode, only whether it is executable is kept. `root_digest` is the digest of `files` as canonical JSON, and
`pack_id` is the workspace's name with the start of that digest.
"""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Final, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from pact.digests import digest, digest_bytes, hex_of
from pact.errors import refusal
from pact.packs.members import PackMember

FORMAT: Final = "pact.pack/v1"
MANIFEST = "manifest.json"
FOLDER = "workspace/"
"""Every other member lies below it."""
LONGEST_TEXT = 1024

Digest = Annotated[str, Field(pattern=r"^sha256:[0-9a-f]{64}$")]
Text = Annotated[str, Field(max_length=LONGEST_TEXT)]


class PackRecord(BaseModel):
    """A frozen JSON record of a pack, which refuses unknown fields."""

    model_config = ConfigDict(frozen=True, extra="forbid", serialize_by_alias=True, validate_by_name=True)

    def data(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def to_bytes(self) -> bytes:
        return self.model_dump_json(indent=1).encode() + b"\n"


R = TypeVar("R", bound=PackRecord)


def read_record(kind: type[R], text: str | bytes, name: str, rule: str, fix: str) -> R:
    try:
        return kind.model_validate_json(text, strict=True)
    except ValidationError as error:
        # Another format's name explains every other fault.
        fault = min(error.errors(), key=lambda fault: fault["loc"] != ("schema",))
        where = ".".join(map(str, fault["loc"]))[:200]
        raise refusal(name, f"`{where}`: {fault['msg']}" if where else fault["msg"], rule, fix) from None


class ManifestFile(PackRecord):
    """One file as the manifest lists it."""

    path: str
    type: Literal["file", "symlink"]
    size: int
    sha256: str
    executable: bool


class PackedSuite(PackRecord):
    """One suite as the manifest lists it."""

    name: str
    cases: int
    digest: Digest
    """Of its cases, which is their version."""


class PackSummary(PackRecord):
    """What the members say once they are loaded."""

    name: str | None
    entrypoint: str | None
    """The workspace's index file."""
    digest: Digest
    """The one that `pact check` prints for the imported folder."""
    suites: tuple[PackedSuite, ...]
    agents: tuple[str, ...]
    documents: tuple[str, ...]
    """The members that are read as fields of the workspace. The others are media, code, fixtures and docs."""


class Manifest(PackRecord):
    """A pack's identity, its provenance, and the list of its files."""

    format: Literal["pact.pack/v1"] = Field(alias="schema")
    pack_id: Text
    pack_version: Text
    root_digest: Digest
    created_at: Literal["1970-01-01T00:00:00Z"] = "1970-01-01T00:00:00Z"
    pact_version: Text
    source: Text | None = None
    source_commit: Text | None = None
    joins: bool
    """Whether it is laid out to join another workspace, whose own index file then stays."""
    workspace: PackSummary
    docs: tuple[str, ...] = ()
    files: tuple[ManifestFile, ...]


def listed(path: str, member: PackMember) -> ManifestFile:
    return ManifestFile(
        path=path,
        type="symlink" if member.is_link else "file",
        size=len(member.content),
        sha256=hex_of(digest_bytes(member.content)),
        executable=member.executable,
    )


def listing(members: Mapping[str, PackMember]) -> tuple[ManifestFile, ...]:
    return tuple(listed(FOLDER + path, members[path]) for path in sorted(members))


def root_digest(files: tuple[ManifestFile, ...]) -> str:
    return digest([file.data() for file in files])


def pack_id(name: str | None, root: str) -> str:
    stem = re.sub(r"[^a-z0-9]+", "-", (name or "").casefold())[:48].strip("-")
    return f"{stem or 'pack'}-{hex_of(root, 12)}"
