"""Names that mean the same file on Linux, macOS and Windows."""

import re
import unicodedata
from collections.abc import Iterable

_LONGEST_NAME = 255
_FORBIDDEN = re.compile(r'[<>:"/\\|?*\x00-\x1f\x7f-\x9f]')
_DEVICE = re.compile(r"(CON|PRN|AUX|NUL|CONIN\$|CONOUT\$|(COM|LPT)[0-9¹²³]) *(\..*)?", re.IGNORECASE)


def fault_in_name(name: str) -> str | None:
    """Why one component of a path is not portable, worded to follow the name: `con.md` "is a device's name…"."""
    if not name:
        return "is empty"
    if name in (".", ".."):
        return "names a folder by its position"
    if found := _FORBIDDEN.search(name):
        character = found[0] if found[0].isprintable() else f"U+{ord(found[0]):04X}"
        return f"has `{character}`, which Windows forbids in a name"
    if any(unicodedata.category(character) == "Cs" for character in name):
        return "is not valid Unicode"
    if name.endswith((".", " ")):
        return "ends in a dot or a space, which Windows drops"
    if _DEVICE.fullmatch(name):
        return "is the name of a device on Windows"
    if len(name.encode()) > _LONGEST_NAME:
        return f"is longer than {_LONGEST_NAME} bytes"
    return None


def identity(name: str) -> str:
    """A key that is equal for names that some file system takes for one. NFC is applied again after folding."""
    return unicodedata.normalize("NFC", unicodedata.normalize("NFC", name).casefold())


def unused(name: str, taken: Iterable[str], joint: str = "-") -> str:
    """The name, with a number added if it is taken in any letter case."""
    folded = {each.casefold() for each in taken}
    options = (f"{name}{joint}{number}" if number > 1 else name for number in range(1, len(folded) + 2))
    return next(option for option in options if option.casefold() not in folded)
