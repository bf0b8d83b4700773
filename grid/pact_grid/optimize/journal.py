"""`campaigns/` in the store: what each unfinished campaign was asked and has spent, so that it can go on."""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import ValidationError

from pact.digests import digest, hex_of
from pact.edits import atomic_file
from pact.errors import refusal
from pact.loader import LoadedWorkspace
from pact_grid.coordinator.limits import Budget
from pact_grid.optimize.result import Campaign, OptimizeRequest
from pact_grid.protocol.plan import FrozenModel
from pact_grid.store.store import Store, new_run_id

_SENT = struct.Struct("<qd")
"""Calls, and US dollars."""


class JournalEntry(FrozenModel):
    """What one campaign was asked, and whether it has finished."""

    campaign: str
    workspace: str
    """Its digest, once the split was locked."""
    request: OptimizeRequest
    finished: bool = False
    result: Campaign | None = None
    """While its files are being written."""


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
    with store.writing():
        (folder := store.path / "campaigns").mkdir(exist_ok=True)
        with atomic_file(folder / f"{entry.campaign}.json") as file:
            file.write(entry.model_dump_json(indent=2, by_alias=True).encode())
    if entry.finished:
        _sent_file(store, entry.campaign).unlink(missing_ok=True)


def sent_by(store: Store, campaign: str) -> Budget:
    """What `keep_sent` was last given for an unfinished campaign."""
    with suppress(FileNotFoundError, struct.error):
        return Budget(*_SENT.unpack(_sent_file(store, campaign).read_bytes()))
    return Budget(0, 0)


def keep_sent(store: Store, campaign: str, sent: Budget) -> None:
    """Keeps a count that changes at every call. It is one small write in place, which a kill cannot tear."""
    with os.fdopen(os.open(_sent_file(store, campaign), os.O_WRONLY | os.O_CREAT, 0o666), "wb") as file:
        file.write(_SENT.pack(sent.max_calls or 0, sent.max_cost or 0))


def _sent_file(store: Store, campaign: str) -> Path:
    return store.path / "campaigns" / f"{campaign}.sent"
