"""Opens users' files, gzipped or not, within the stated limits."""

import gzip
import io
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import IO, TextIO

from charset_normalizer.utils import identify_sig_or_bom

from pact.errors import Place, refusal
from pact.ir.quantities import show_size

MAX_DOCUMENT_BYTES = 32 * 2**20
MAX_TABLE_BYTES = 4 * 2**30
_MAX_UNPACKED_BYTES = 2**30
GZIP = ".gz"


def require_size(size: int, name: str, limit: int) -> None:
    if size > limit:
        raise refusal(
            name,
            f"the file holds {show_size(size)}, and the limit is {show_size(limit)}",
            "too-large",
            "split it; many cases belong in CSV or JSONL files",
        )


def is_gzipped(path: PurePath) -> bool:
    return path.suffix.lower() == GZIP


def unpacked_name(path: PurePath) -> PurePath:
    return path.with_suffix("") if is_gzipped(path) else path


def format_of(path: PurePath) -> str:
    """The extension that says what a file holds, in lower case: `.csv` for `cases.CSV.gz`."""
    return unpacked_name(path).suffix.lower()


@contextmanager
def open_bytes(path: Path, name: str, limit: int) -> Iterator[io.BufferedReader | io.BufferedRandom]:
    """Opens a file for reading and seeking. A gzipped one is unpacked to a temporary file, as far as `limit`."""
    try:
        require_size(path.stat().st_size, name, limit)
        with tempfile.TemporaryFile() if is_gzipped(path) else path.open("rb") as file:
            if is_gzipped(path):
                _unpack(path, name, min(limit, _MAX_UNPACKED_BYTES), file)
            yield file
    except OSError as error:
        raise refusal(name, f"cannot read it: {error.strerror}", "unreadable", "check the file and its owner") from None


def _unpack(path: Path, name: str, limit: int, into: IO[bytes]) -> None:
    try:
        with gzip.open(path) as packed:
            while chunk := packed.read(2**20):
                if into.tell() + len(chunk) > limit:
                    cause = f"unpacked, the file holds more than the limit of {show_size(limit)}"
                    raise refusal(name, cause, "too-large", "split it")
                into.write(chunk)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        fix = f"fetch it again; or, if it is unpacked already, take `{GZIP}` off its name"
        raise refusal(name, f"this is no whole gzip file ({error})", "syntax", fix) from None
    into.seek(0)


@contextmanager
def open_text(path: Path, name: str, limit: int = MAX_DOCUMENT_BYTES, encoding: str | None = None) -> Iterator[TextIO]:
    """Opens a file in the encoding of its byte-order mark, else `encoding` or UTF-8, with universal newlines.

    A code page is never guessed: most bytes are valid in all of them, so a wrong guess would go unseen.
    """
    with open_bytes(path, name, limit) as raw:
        marked, mark = identify_sig_or_bom(raw.peek(4)[:4])
        with io.TextIOWrapper(raw, "utf-8-sig" if marked == "utf_8" else marked or encoding or "utf-8") as file:
            try:
                yield file
            except UnicodeError as error:
                place = Place(name, None if mark else _line_of(error, file))
                fix = "save it as UTF-8"
                if limit == MAX_TABLE_BYTES:
                    fix += ", or name its encoding in the suite: `columns: {encoding: cp1252}` for Western Windows"
                raise refusal(place, f"the file is not {file.encoding} text", "encoding", fix) from None


def read_text(path: Path, name: str, limit: int = MAX_DOCUMENT_BYTES) -> str:
    with open_text(path, name, limit) as file:
        return file.read()


def _line_of(error: UnicodeError, file: TextIO) -> int | None:
    if not isinstance(error, UnicodeDecodeError):
        return None
    offset = file.buffer.tell() - len(error.object) + error.start
    file.buffer.seek(0)
    return file.buffer.read(offset).count(b"\n") + 1
