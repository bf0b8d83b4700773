"""Words and figures as they are shown to people."""

import math
import re
from collections.abc import Sequence

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def escape_controls(text: str, keep: str = "") -> str:
    """Users' text with its control characters spelled out, so that it cannot drive the terminal."""
    return _CONTROLS.sub(lambda m: m[0] if m[0] in keep else m[0].encode("unicode_escape").decode(), text)


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def percent(score: float, bar: float) -> str:
    """A score as a percentage, with as many digits as it takes for one under the bar not to look like the bar."""
    digits = next((n for n in range(3, 9) if score >= bar or round(score, n) < bar), 9)
    return f"{score:.{digits - 2}%}"


def span(interval: tuple[float, float]) -> str:
    return f"{interval[0] * 100:.0f}–{interval[1]:.0%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${amount:.6f}".rstrip("0").ljust(5, "0")


def rough_dollars(amount: float | None, is_ceiling: bool = False) -> str:
    """An estimate to the cent, or under ten cents to two figures. A ceiling is rounded up, so that it stays one."""
    if not amount:
        return dollars(amount)
    scale = 10 ** min(max(2, 1 - math.floor(math.log10(amount))), 6)
    units = round(amount * scale, 9)
    return dollars((math.ceil(units) if is_ceiling else round(units)) / scale)


def first_few(names: Sequence[str], most: int = 5) -> str:
    """The first names, between commas, with an ellipsis if there are more."""
    return ", ".join(names[:most]) + (", …" if len(names) > most else "")
