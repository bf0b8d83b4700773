"""`run.jsonl`: append-only, hash-chained, with one writer.

A line is `{"chain":"HEX","record":{…},<tab>"body":{…}}`. `chain` is the SHA-256 of the chain before it and
this record's bytes. The record holds the digest of the body, which holds all prompts and answers, so a
body can be withheld and the chain still checked.

Before the first line, the chain is 64 zeros. A torn last line is dropped.
"""

import fcntl
import os
import time
from collections.abc import Iterable, Iterator
from hashlib import sha256
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import NamedTuple, Self

import orjson

from pact.errors import PactError, Place, refusal
from pact_grid.runlog.records import PARTING, AttemptRecord, LogRecord, decode

_FIRST = b"0" * 64
_OPENING = len(b'{"chain":"' + _FIRST + b'","record":')
_SYNC_EVERY = 1.0
_LONGEST_LINE = 2**31


class LogUnwritable(OSError):
    """Entries could not be appended. The log is whole up to them."""


class LogEntry(NamedTuple):
    """One line of a log, with its record and where it lies."""

    record: LogRecord
    line: bytes
    offset: int
    chain: bytes

    @property
    def end(self) -> int:
        return self.offset + len(self.line)


def unchained(line: bytes) -> bytes:
    """The entry in a line of the log, as `encode` gave it."""
    return line[_OPENING:-2]


def attempt_in(line: bytes) -> AttemptRecord:
    """The attempt in a line that an index points to. Raises ValueError if the log has changed since."""
    if not isinstance(record := decode(unchained(line)), AttemptRecord):
        raise ValueError("the line holds no attempt")
    return record


def read_log(path: Traversable, withheld: bool = False) -> Iterator[LogEntry]:
    """The entries of a log, with the chain checked on the way. A last line that a crash tore is left out."""
    chain, offset = _FIRST, 0
    with path.open("rb") as file:
        for number, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE), b""), 1):
            if len(line) == _LONGEST_LINE:
                raise damaged_log(path, number, f"this line is longer than {_LONGEST_LINE >> 30} GiB")
            if not line.endswith(b"\n"):
                return
            following = sha256(chain + line[_OPENING : line.find(PARTING)]).hexdigest().encode()
            try:
                record = decode(unchained(line), withheld)
            except ValueError:
                if _is_torn(line) and not any(rest.strip() for rest in iter(lambda: file.read(2**20), b"")):
                    return
                raise damaged_log(path, number, "the log was changed or damaged at this line") from None
            if not line.startswith(b'{"chain":"%b","record":' % following) or not line.endswith(b"}\n"):
                cause = "the log was changed at this line, or lines before it were dropped, added or reordered"
                raise damaged_log(path, number, cause)
            chain = following
            yield LogEntry(record, line, offset, chain)
            offset += len(line)


def _is_torn(line: bytes) -> bool:
    try:
        orjson.loads(line)
    except ValueError:
        return True
    return False


def damaged_log(path: Traversable, number: int, cause: str) -> PactError:
    fix = "restore the file, or delete this run's folder and run again"
    return refusal(Place(str(path), number), cause, "damaged-log", fix)


def is_being_written(path: Path) -> bool:
    with path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


class LogWriter:
    """Appends entries to a log. It holds the log's OS lock, which ends with the process, however that ends."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("ab", buffering=0)
        self._chain = _FIRST
        self._size = 0
        self._synced = time.monotonic()
        # `is_being_written` holds the lock for an instant, so one refusal does not show a writer.
        for _ in range(10):
            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return
            except BlockingIOError:
                time.sleep(0.02)
        self._file.close()
        cause = "another process is writing this run"
        raise refusal(str(path), cause, "run-locked", "wait for it to end, or stop it, and then resume")

    def continue_after(self, last: LogEntry) -> None:
        """Drops a torn line, and goes on from the last whole entry."""
        self._chain, self._size = last.chain, last.end
        self._file.truncate(self._size)

    def append(self, entries: Iterable[bytes], sync: bool = False) -> None:
        """Chains and writes the entries, which then survive this process, and with `sync` a loss of power too.

        If the disk is full, none of them is kept.
        """
        chain, lines = self._chain, []
        for entry in entries:
            chain = sha256(chain + entry[: entry.index(PARTING)]).hexdigest().encode()
            lines.append(b'{"chain":"%b","record":%b}\n' % (chain, entry))
        data = memoryview(b"".join(lines))
        size = self._size + len(data)
        try:
            while data:
                data = data[self._file.write(data) :]
            if sync or time.monotonic() - self._synced > _SYNC_EVERY:
                os.fsync(self._file.fileno())
                self._synced = time.monotonic()
            self._chain, self._size = chain, size
        except OSError as error:
            raise LogUnwritable(f"cannot write the log: {error.strerror}") from error
        finally:
            # Also after an interrupt: the next entry must follow the last one that the chain knows.
            if self._size != size:
                self._file.truncate(self._size)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._file:
            os.fsync(self._file.fileno())
