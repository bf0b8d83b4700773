"""Opens users' files as text, within the stated limits."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from charset_normalizer.utils import identify_sig_or_bom

from pact.errors import Place, refusal
from pact.ir.quantities import show_size

MAX_DOCUMENT_BYTES = 32 * 2**20
MAX_TABLE_BYTES = 2**30


def require_size(size: int, name: str, limit: int) -> None:
    if size > limit:
        raise refusal(
            name,
            f"the file holds {show_size(size)}, and the limit is {show_size(limit)}",
            "too-large",
            "split it; many cases belong in CSV or JSONL files",
        )


@contextmanager
def open_text(path: Path, name: str, limit: int = MAX_DOCUMENT_BYTES, encoding: str | None = None) -> Iterator[TextIO]:
    """Opens a file in the encoding of its byte-order mark, else `encoding` or UTF-8, with universal newlines.

    A code page is never guessed: most bytes are valid in all of them, so a wrong guess would go unseen.
    """
    try:
        require_size(path.stat().st_size, name, limit)
        with path.open("rb") as raw:
            marked, mark = identify_sig_or_bom(raw.read(4))
        with path.open(encoding="utf-8-sig" if marked == "utf_8" else marked or encoding or "utf-8") as file:
            try:
                yield file
            except UnicodeError as error:
                place = Place(name, None if mark else _line_of(error, file))
                fix = "save it as UTF-8"
                if limit == MAX_TABLE_BYTES:
                    fix += ", or name its encoding in the suite: `columns: {encoding: cp1252}` for Western Windows"
                raise refusal(place, f"the file is not {file.encoding} text", "encoding", fix) from None
    except OSError as error:
        raise refusal(name, f"cannot read it: {error.strerror}", "unreadable", "check the file and its owner") from None


def read_text(path: Path, name: str, limit: int = MAX_DOCUMENT_BYTES) -> str:
    with open_text(path, name, limit) as file:
        return file.read()


def _line_of(error: UnicodeError, file: TextIO) -> int | None:
    if not isinstance(error, UnicodeDecodeError):
        return None
    offset = file.buffer.tell() - len(error.object) + error.start
    file.buffer.seek(0)
    return file.buffer.read(offset).count(b"\n") + 1
