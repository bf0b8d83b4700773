"""What this machine remembers of the runs that it sent away: `.pact/submitted/`, with no token in it."""

from hashlib import sha256
from pathlib import Path

from pydantic import ValidationError

from pact.edits import atomic_file
from pact.errors import refusal
from pact_grid.protocol.plan import FrozenModel
from pact_grid.store.store import Store


class Submission(FrozenModel):
    """Where a submitted run is, and what resuming it needs."""

    run: str
    address: str
    store: str
    """On the head."""
    job: str
    """The latest job that worked on the run."""
    bundle: str
    """The name of what was uploaded, which a resumed run is given again."""
    root: str
    """The workspace's folder in the bundle."""
    requirements: tuple[str, ...]


class Submissions:
    """The submissions that a workspace's own store remembers."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._folder = store.path / "submitted"

    def runs(self) -> list[str]:
        """The ids of the submitted runs, the oldest first."""
        return sorted(path.stem for path in self._folder.glob("*.json"))

    def find(self, run: str | None = None) -> Submission:
        """A submission, by its run's id or the start of it; by default, the latest."""
        if not (runs := self.runs()):
            fix = "send one with `pact grid submit --address URL`"
            raise refusal(str(self._store.path), "no run has been submitted from here", "no-runs", fix)
        path = self._folder / f"{self._store.find(run, runs)}.json"
        try:
            return Submission.model_validate_json(path.read_bytes())
        except ValidationError:
            raise refusal(str(path), "the file is damaged", "damaged-submission", "restore it, or delete it") from None

    def keep(self, submission: Submission) -> None:
        self._write(f"{submission.run}.json", submission.model_dump_json(indent=2).encode())

    def forget(self, run: str) -> None:
        bundle = self.find(run).bundle
        (self._folder / f"{run}.json").unlink()
        if not any(bundle in path.read_text(errors="replace") for path in self._folder.glob("*.json")):
            (self._folder / bundle).unlink(missing_ok=True)

    def keep_bundle(self, bundle: bytes) -> str:
        return self._write(f"{sha256(bundle).hexdigest()[:32]}.zip", bundle).name

    def bundle(self, submission: Submission) -> bytes:
        try:
            return (self._folder / submission.bundle).read_bytes()
        except OSError as error:
            cause, fix = f"cannot read it: {error.strerror}", "submit again: the new run reuses this one's answers"
            raise refusal(str(self._folder / submission.bundle), cause, "damaged-submission", fix) from None

    def _write(self, name: str, content: bytes) -> Path:
        with self._store.writing():
            self._folder.mkdir(exist_ok=True)
            with atomic_file(path := self._folder / name) as file:
                file.write(content)
        return path
