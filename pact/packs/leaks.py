"""Finds real secrets in what would travel. A made-up one, as in a safety case, is known by nothing here."""

import io
import json
import re
import zipfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from pact.errors import Diagnostic, PactError, Place
from pact.loader.files import MAX_TABLE_BYTES, format_of, is_gzipped, open_bytes, open_text
from pact.loader.tables import Table
from pact.packs.members import PackMember
from pact.secrets import held_secrets
from pact.secrets.keys import PRIVATE_KEY

_LARGEST_PART = 256 * 2**20
_ASSIGNMENT = re.compile(r"""^\s*(?:export\s+)?(\w+)\s*=[ \t]*(?:"(.*?)"|'(.*?)'|(\S+))""", re.MULTILINE)


def known_secrets(variables: Collection[str], root: Path) -> dict[str, str]:
    """Maps secrets to their variables: from the environment, and from the `.env` that is left behind."""
    assigned = []
    if (root / ".env").is_file():
        with suppress(PactError), open_text(root / ".env", ".env") as file:
            assigned = [(name, "".join(forms)) for name, *forms in _ASSIGNMENT.findall(file.read())]
    return held_secrets(variables, assigned)


def require_no_secrets(members: Mapping[str, PackMember], secrets: Mapping[str, str], root: Path) -> None:
    """Refuses members that hold a secret. The error names the place and the variable, and never the value."""
    forms = {form: name for value, name in secrets.items() for form in (value, json.dumps(value)[1:-1])}
    leaks = [leak for path, member in members.items() if (leak := _leak(path, member, forms, root))]
    if leaks:
        raise PactError(*leaks)


def _leak(path: str, member: PackMember, secrets: Mapping[str, str], root: Path) -> Diagnostic | None:
    for has_lines, text in _texts(path, member, root):
        found = [(text.find(value), f"the value of `{name}`") for value, name in secrets.items() if value in text]
        found += [(key.start(), "a private key")] if (key := PRIVATE_KEY.search(text)) else []
        for at, what in found:
            place = Place(path, text.count("\n", 0, at) + 1 if has_lines else None)
            return Diagnostic(place, f"it holds {what}", "secret", "take it out, or put a made-up value in its place")
    return None


def _texts(path: str, member: PackMember, root: Path) -> Iterator[tuple[bool, str]]:
    """Each way to read the file, with whether its lines are the file's own."""
    content = member.content
    if is_gzipped(Path(path)) and not member.is_link:
        with suppress(PactError), open_bytes(root / path, path, MAX_TABLE_BYTES) as file:
            content = file.read()
    yield True, content.decode(errors="replace")
    if b"\0" in content:
        # Without its zeros, ASCII in UTF-16 or UTF-32 is ASCII.
        yield True, content.replace(b"\0", b"").decode(errors="replace")
    if format_of(Path(path)) == ".parquet" and not member.is_link:
        with suppress(PactError):
            yield from ((False, json.dumps(row, default=str)) for _, row in Table(root / path, path))
    if content.startswith(b"PK\3\4"):
        yield from ((False, part) for part in _parts(content))


def _parts(content: bytes) -> Iterator[str]:
    """The text of each file in a workbook or any other zip file, as far as it can be read."""
    with suppress(Exception), zipfile.ZipFile(io.BytesIO(content)) as archive:
        left = _LARGEST_PART
        for info in archive.infolist():
            with archive.open(info) as file:
                left -= len(part := file.read(left))
            yield part.decode(errors="replace")
