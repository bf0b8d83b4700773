"""What a text says once its escapes and encodings are undone."""

import html
import re
import unicodedata
from base64 import b32decode, b64decode
from collections.abc import Callable, Iterator
from contextlib import suppress
from urllib.parse import unquote_plus

_CODE_POINT = re.compile(r"\\(?:x([0-9a-fA-F]{2})|u([0-9a-fA-F]{4}))")
_ENCODINGS: tuple[tuple[re.Pattern[str], Callable[[str], bytes]], ...] = (
    (re.compile(r"[A-Za-z0-9+/]{6,}"), lambda run: b64decode(run + "==")),
    (re.compile(r"[A-Za-z0-9_-]{6,}"), lambda run: b64decode(run + "==", b"-_")),
    (re.compile(r"[A-Z2-7]{7,}"), lambda run: b32decode(run + "=" * (-len(run) % 8))),
    (re.compile(r"(?:[0-9a-fA-F]{2}[ :]?){4,}"), lambda run: bytes.fromhex(run.replace(":", ""))),
)


def unescaped(text: str) -> set[str]:
    """The text, and the same without URL escapes. A URL that is passed inside another is escaped twice."""
    text = unicodedata.normalize("NFKC", text)
    return {text, once := unquote_plus(text), unquote_plus(once)}


def decodings(text: str) -> set[str]:
    """What its Base64, Base32, hex, HTML entities and backslash escapes stand for, up to two layers deep."""
    once = {each for plain in unescaped(text) for each in _decoded(plain)}
    return once | {each for outer in once for each in _decoded(outer)}


def _decoded(text: str) -> Iterator[str]:
    if (plain := _CODE_POINT.sub(lambda match: chr(int(match[1] or match[2], 16)), html.unescape(text))) != text:
        yield plain
    for pattern, decode in _ENCODINGS:
        found = pattern.findall(text)
        # `/` is a letter of Base64, and also parts a URL's path. Long Base64 comes in lines.
        for run in {*found, *(part for each in found for part in each.split("/")), "".join(found)}:
            with suppress(ValueError):  # Most runs are ordinary words or numbers, which decode to no text.
                if (said := decode(run).decode()) and "".join(said.split()).isprintable():
                    yield said
