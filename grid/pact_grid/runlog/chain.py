"""`run.jsonl`: append-only, hash-chained, with one writer.

A line is `{"chain":"HEX","record":{…},<tab>"body":{…}}`. `chain` is the SHA-256 of the chain before it and
this record's bytes. The record holds the digest of the body, which holds all prompts and answers, so a
body can be withheld and the chain still checked. The tab, which JSON text cannot hold bare, parts the two.
"""

import fcntl
import os
import time
from collections.abc import Iterable, Iterator
from hashlib import sha256
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any, NamedTuple, Self

import orjson

from pact.errors import PactError, Place, refusal

FORMAT = "pact.log/v1"

_FIRST = b"0" * 64
_OPENING = len(b'{"chain":"' + _FIRST + b'","record":')
_PARTING = b',\t"body":'
_SYNC_EVERY = 1.0
_LONGEST_LINE = 2**31


class LogUnwritable(OSError):
    """The log is whole up to the entries that could not be appended."""


class LogEntry(NamedTuple):
    record: dict[str, Any]
    body: Any
    offset: int
    size: int
    chain: bytes


def encode(record: dict[str, Any], body: Any = None) -> bytes:
    """An entry, ready to be chained. Workers do this, so that the one writer only hashes and appends."""
    content = orjson.dumps(body)
    record["digest"] = sha256(content).hexdigest()
    return orjson.dumps(record) + _PARTING + content


def split_entry(entry: bytes) -> tuple[dict[str, Any], Any]:
    """The record and the body of what `encode` gave."""
    head, _, content = entry.partition(_PARTING)
    return orjson.loads(head), orjson.loads(content)


def decode(line: bytes, withheld: bool = False) -> tuple[dict[str, Any], Any]:
    """Raises ValueError where the line is no entry, or its body is not the one that was recorded."""
    head, _, content = line[_OPENING:-2].partition(_PARTING)
    record = orjson.loads(head)
    if not isinstance(record, dict) or not (
        content == b"null" if withheld else sha256(content).hexdigest() == record.get("digest")
    ):
        raise ValueError("the body does not match its digest")
    return record, orjson.loads(content)


def read_log(path: Traversable, withheld: bool = False) -> Iterator[LogEntry]:
    """Checks the chain as it goes. A last line that was torn by a crash is left out."""
    chain, offset = _FIRST, 0
    with path.open("rb") as file:
        for number, line in enumerate(iter(lambda: file.readline(_LONGEST_LINE), b""), 1):
            if len(line) == _LONGEST_LINE:
                raise _damaged(path, number, f"this line is longer than {_LONGEST_LINE >> 30} GiB")
            if not line.endswith(b"\n"):
                return
            following = sha256(chain + line[_OPENING : line.find(_PARTING)]).hexdigest().encode()
            try:
                record, body = decode(line, withheld)
            except ValueError:
                if _is_torn(line) and not any(rest.strip() for rest in iter(lambda: file.read(2**20), b"")):
                    return
                raise _damaged(path, number, "the log was changed or damaged at this line") from None
            if not line.startswith(b'{"chain":"%b","record":' % following) or not line.endswith(b"}\n"):
                cause = "the log was changed at this line, or lines before it were dropped, added or reordered"
                raise _damaged(path, number, cause)
            chain = following
            yield LogEntry(record, body, offset, len(line), chain)
            offset += len(line)


def _is_torn(line: bytes) -> bool:
    try:
        orjson.loads(line)
    except ValueError:
        return True
    return False


def _damaged(path: Traversable, number: int, cause: str) -> PactError:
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
    """Holds the log's OS lock, which ends with the process, however that ends."""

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
        self._chain, self._size = last.chain, last.offset + last.size
        self._file.truncate(self._size)

    def append(self, entries: Iterable[bytes], sync: bool = False) -> None:
        """Once it returns, the entries survive this process, and with `sync` a loss of power too.

        If the disk is full, none of them is kept.
        """
        chain, lines = self._chain, []
        for entry in entries:
            chain = sha256(chain + entry[: entry.index(_PARTING)]).hexdigest().encode()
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
