"""`campaigns/` in the store: what each unfinished campaign was asked, so that it can go on."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout
from pydantic import ValidationError

from pact.digests import digest, hex_of
from pact.edits import atomic_file
from pact.errors import refusal
from pact.loader import LoadedWorkspace
from pact_grid.optimize.result import OptimizeRequest
from pact_grid.protocol.plan import FrozenModel
from pact_grid.store.store import Store, new_run_id


class JournalEntry(FrozenModel):
    """What one campaign was asked, and whether it has finished."""

    campaign: str
    workspace: str
    """Its digest, once the split was locked."""
    request: OptimizeRequest
    finished: bool = False


def entries(store: Store) -> Iterator[JournalEntry]:
    """Every campaign's entry, the latest first."""
    for path in sorted(store.path.glob("campaigns/*.json"), reverse=True):
        with suppress(ValidationError):
            yield JournalEntry.model_validate_json(path.read_bytes())


@contextmanager
def opened(store: Store, loaded: LoadedWorkspace, request: OptimizeRequest) -> Iterator[JournalEntry]:
    """Locks a campaign, and gives its entry. It has an earlier one's id, if that had the same request and workspace."""
    folder = store.path / "campaigns"
    lock = FileLock(
        folder / f"{hex_of(digest([loaded.digest, request.model_dump(mode='json')]), 16)}.lock", blocking=False
    )
    with store.writing():
        folder.mkdir(exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise refusal("pact optimize", "this campaign is running already", "run-locked", "wait for it") from None
    try:
        same = (each.campaign for each in entries(store) if (each.workspace, each.request) == (loaded.digest, request))
        entry = JournalEntry(campaign=next(same, None) or new_run_id(), workspace=loaded.digest, request=request)
        keep(store, entry)
        yield entry
    finally:
        lock.release()


def to_resume(store: Store, named: str | None) -> JournalEntry | None:
    """The unfinished campaign that is `named`; with no name, the one that began after the store's last other run."""
    for entry in (each for each in entries(store) if not each.finished):
        later = [run for run in store.runs() if run > entry.campaign and not run.startswith(entry.campaign)]
        if (entry.campaign.startswith(named) or named.startswith(entry.campaign)) if named else not later:
            return entry
    return None


def keep(store: Store, entry: JournalEntry) -> None:
    with store.writing(), atomic_file(store.path / "campaigns" / f"{entry.campaign}.json") as file:
        file.write(entry.model_dump_json(indent=2).encode())
