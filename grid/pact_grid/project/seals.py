"""Seals and verifies what a user names: a run, a bundle, `pact.lock` or a campaign's file."""

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path

from pact.errors import refusal
from pact.evidence.keys import read_signer
from pact.evidence.trust import TrustPolicy
from pact_grid.coordinator.progress import Progress
from pact_grid.evidence.certificate import SEAL, Retention, Seal
from pact_grid.evidence.findings import Verification
from pact_grid.evidence.sealed_files import Subject, opened_bundle, subject_at
from pact_grid.evidence.sealing import countersign, seal
from pact_grid.evidence.verifying import HASH_ONLY, verify
from pact_grid.project.project import Project


def seal_target(
    project: Project,
    target: str | None,
    key: Path,
    output: Path | None = None,
    retention: Retention = "complete",
    say: Callable[[str], None] = print,
) -> tuple[Seal, Path | None]:
    """Signs `target`, by default the latest run. Gives the seal, and the bundle if one was written.

    A target that is a bundle gets one more signature.
    """
    signer, subject = read_signer(key), _subject(project, target)
    if output:
        project.require_outside(output)
        if output.exists() and output.samefile(key):
            raise refusal("-o", "that is the key", "would-overwrite", "choose another path")
    if isinstance(subject, Path):
        if retention != "complete":
            raise refusal("--retention", "a bundle's retention cannot be changed", "bad-flag", "seal its run anew")
        return countersign(subject, signer, output), output or subject
    sealed = seal(subject, signer, output, retention)
    if subject.kind == "run" and not subject.store.report(subject.name).finished:
        say("warning: the run is not finished, and resuming it will break the seal")
    if retention != "complete":
        say(f"note: {HASH_ONLY}. No reader's `pact verify` will call it trusted.")
    return sealed, output


def verify_target(
    project: Project, target: str | None = None, policy: TrustPolicy | None = None, progress: Progress | None = None
) -> Verification:
    """Checks the seal of `target`, by default the latest run, and replays what it seals."""
    subject = _subject(project, target)
    with opened_bundle(subject) if isinstance(subject, Path) else nullcontext(subject.exhibit()) as files:
        return verify(files, policy, project.folder.absolute(), progress)


def _subject(project: Project, target: str | None) -> Subject | Path:
    """What `target` names. A path is that of a bundle."""
    paths = (project.folder / target, Path(target)) if target else ()
    if file := next((path for path in paths if path.is_file()), None):
        return subject_at(file, project.store_folder) or file
    if target and any((path / SEAL).is_file() for path in paths):
        raise refusal(target, "this is a folder", "bad-bundle", "name the bundle as it was sent, or a run by its id")
    if target and (Path(target).suffix or "/" in target):
        raise refusal(target, "there is no such file", "unreadable", "check the path")
    return Subject("run", project.find_readable(target), project.folder, project.store())
