"""Brings a run's log from the head, in compressed and checksummed chunks."""

import base64
import filecmp
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from hashlib import sha256
from pathlib import Path
from typing import Any

from pact.errors import PactError, refusal
from pact_grid.results.history import History
from pact_grid.runlog.chain import LogWriter, read_log
from pact_grid.store.store import Store

PER_JOB = 2**25
"""The dashboard hands a job's log over in one piece, so a long run takes several jobs."""

Ask = Callable[[int], list[dict[str, Any]]]
"""Gives the answers of `on_head.send`, from an offset on."""


def receive(ask: Ask, store: Store, run: str) -> None:
    """Copies a run's log into `store`, all or nothing. An earlier copy is replaced only by one that continues it."""
    log = store.log(run)
    with store.writing(), ExitStack() as stack:
        scratch = Path(tempfile.mkdtemp(prefix=".fetch-", dir=log.parent.parent))
        stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        fetched = scratch / log.name
        with fetched.open("wb") as file:
            file.writelines(_chunks(ask, run))
        if log.exists():
            stack.enter_context(LogWriter(log))
        _require_continuation(fetched, log, run)
        log.parent.mkdir(exist_ok=True)
        # Where both machines see one store, this is the head's own file.
        if not (log.exists() and filecmp.cmp(fetched, log, shallow=False)):
            fetched.replace(log)


def _chunks(ask: Ask, run: str) -> Iterator[bytes]:
    """The log's bytes, up to the size that it had at first, since it may still be growing."""
    offset, size = 0, None
    while size is None or offset < size:
        answers = ask(offset)
        if answers and "unreadable" in answers[0]:
            cause = f"the head cannot read the run's log: {answers[0]['unreadable']}"
            fix = "wait until the run has begun; if the head was replaced, only a shared `--store` keeps its runs"
            raise refusal(f"run {run}", cause, "run-not-there", fix)
        try:
            opening, first, *rest = answers
            size = opening["size"] if size is None else size
            for answer in (first, *rest):
                chunk = zlib.decompress(base64.b64decode(answer["data"]))
                if (answer["offset"], answer["sha256"]) != (offset, sha256(chunk).hexdigest()):
                    raise ValueError
                offset += len(chunk)
                yield chunk
        except (KeyError, ValueError, zlib.error):
            cause = "a part of the log arrived damaged, and nothing was kept"
            raise refusal(f"run {run}", cause, "damaged-transfer", "fetch it again") from None


def _require_continuation(fetched: Path, log: Path, run: str) -> None:
    known = _last_chain(log)
    try:
        is_ours = History(fetched).run == run
        continues = sum(entry.chain == known for entry in read_log(fetched)) or known is None
    except PactError as error:
        (found,) = error.diagnostics
        line = f":{found.place.line}" if found.place.line else ""
        raise refusal(f"{log.name}{line} on the head", found.cause, found.rule, found.fix) from None
    if not (is_ours and continues):
        fix = f"to take the cluster's, move `{log.parent}` away first"
        raise refusal(f"run {run}", "the cluster's log does not continue the one here", "diverged-run", fix)


def _last_chain(log: Path) -> bytes | None:
    """The hash that a log ends with. None where there is no sound copy to lose."""
    chain = None
    try:
        for entry in read_log(log):
            chain = entry.chain
    except (PactError, FileNotFoundError):
        return None
    return chain
