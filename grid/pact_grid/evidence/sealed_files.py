"""Where a seal and its artifacts lie: in a workspace and its store, or together in one bundle.

A run's seal lies in the run's folder, a lock's in `.pact.lock.seal`, and a campaign's in `campaigns/.NAME.seal`. A
bundle is a zip of `seal.json` and every artifact.
"""

import shutil
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import IO

from pact.errors import refusal
from pact_grid.evidence.certificate import SEAL, Kind, Seal
from pact_grid.resolve.lock import FILE as LOCK
from pact_grid.store.store import Store

CAMPAIGNS = "campaigns"
CAMPAIGN_RESULT = "campaign.json"


@dataclass(frozen=True)
class SealedFiles:
    """A seal and the files that it covers, to be verified."""

    label: str
    seal: Traversable
    artifact: Callable[[str], Traversable]
    """By its path in a certificate."""
    members: tuple[str, ...] | None = None
    """Of a bundle, as its directory lists them."""
    expects: tuple[Kind, str] | None = None
    """What the reader asked about, where that is not just whatever the bundle holds."""


@dataclass(frozen=True)
class Subject:
    """A run, a lock or a campaign where it was made."""

    kind: Kind
    name: str
    root: Path
    store: Store

    @property
    def seal(self) -> Path:
        """Its seal's path. That of a lock or a campaign lies beside it, to be committed with it."""
        if self.kind == "run":
            return self.store.log(self.name).with_name(SEAL)
        return self.root / (f".{LOCK}.seal" if self.kind == "lock" else f"{CAMPAIGNS}/.{self.name}.seal")

    def artifact(self, path: str) -> Path:
        return self.store.path / path if path.startswith("runs/") else self.root / path.removeprefix("workspace/")

    def exhibit(self) -> SealedFiles:
        label = LOCK if self.kind == "lock" else f"{self.kind} {self.name}"
        return SealedFiles(label, self.seal, self.artifact, expects=(self.kind, self.name))


def subject_at(path: Path, store: Path | None) -> Subject | None:
    """The subject at the path of a lock or of a campaign's record, and otherwise None."""
    path = path.absolute()
    if path.name == LOCK:
        return Subject("lock", LOCK, path.parent, Store(store or path.parent / ".pact"))
    if path.parent.name == CAMPAIGNS and path.suffix == ".yaml":
        return Subject("campaign", path.stem, path.parents[1], Store(store or path.parents[1] / ".pact"))
    return None


@contextmanager
def opened_bundle(path: Path) -> Iterator[SealedFiles]:
    """Opens a bundle from `pact seal -o` for `verify`. Nothing is unpacked."""
    try:
        archive = zipfile.ZipFile(path)
    except (OSError, zipfile.BadZipFile, NotImplementedError, ValueError) as error:
        cause = (
            f"cannot read it: {error.strerror}" if isinstance(error, OSError) else "this is no bundle, or is cut off"
        )
        fix = f"name a bundle from `pact seal -o`, a run, `{LOCK}`, or a campaign's file"
        raise refusal(str(path), cause, "bad-bundle", fix) from None
    with archive:
        members = tuple(archive.namelist())
        root = zipfile.Path(archive)
        yield SealedFiles(path.name, root / SEAL, root.joinpath, members)


def write_bundle(file: IO[bytes], seal: Seal, artifacts: Mapping[str, Traversable]) -> None:
    """Writes a seal and its artifacts as a zip file, with the same bytes for the same seal."""
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_member(SEAL), seal.to_json())
        for path in sorted(seal.certificate.artifacts):
            with artifacts[path].open("rb") as source, archive.open(_member(path), "w", force_zip64=True) as target:
                shutil.copyfileobj(source, target, 2**20)


def _member(name: str) -> zipfile.ZipInfo:
    info = zipfile.ZipInfo(name)
    info.compress_type, info.external_attr, info.create_system = zipfile.ZIP_DEFLATED, 0o100644 << 16, 3
    return info
