"""Sizes, durations and counts as people write them: `6GiB`, `250ms`, `16k`."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from pact.ir.document import invalid

GIB = 2**30

_QUANTITY = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([a-zA-Z%]*)\s*")


def _reader(units: Mapping[str, float], what: str, example: str, whole: bool = False) -> Callable[[Any], Any]:
    def read(value: Any) -> Any:
        if isinstance(value, int | float) and not isinstance(value, bool):
            return value
        match = _QUANTITY.fullmatch(value) if isinstance(value, str) else None
        if not match or match[2].lower() not in units:
            raise invalid(f"`{value}` is not {what}", f"write it like {example}")
        if math.isinf(amount := float(match[1]) * units[match[2].lower()]):
            raise invalid(f"`{value[:20]}…` is too large for {what}", f"write it like {example}")
        return round(amount) if whole else round(amount, 12)

    return read


_SIZES = {"kb": 1e3, "mb": 1e6, "gb": 1e9, "tb": 1e12, "kib": 2**10, "mib": 2**20, "gib": 2**30, "tib": 2**40}
read_size = _reader(_SIZES, "a size", "`6GiB` or `500MB`", whole=True)
_read_seconds = _reader({"": 1, "ms": 1e-3, "s": 1, "m": 60, "min": 60, "h": 3600}, "a duration", "`250ms` or `2s`")
_read_count = _reader({"": 1, "k": 1e3, "m": 1e6, "b": 1e9}, "a count", "`2048` or `16k`", whole=True)
_read_share = _reader({"": 1, "%": 0.01}, "a share", "`0.9` or `90%`")

_NUMBER_OR_TEXT = WithJsonSchema({"type": ["number", "string"]})

Size = Annotated[int, Field(gt=0, lt=2**53), BeforeValidator(read_size), _NUMBER_OR_TEXT]
Seconds = Annotated[float, Field(gt=0), BeforeValidator(_read_seconds), _NUMBER_OR_TEXT]
Count = Annotated[int, Field(gt=0, lt=2**53), BeforeValidator(_read_count), _NUMBER_OR_TEXT]
Share = Annotated[float, Field(ge=0, le=1), BeforeValidator(_read_share), _NUMBER_OR_TEXT]


def _statistics(figures: dict[str, float]) -> dict[str, float]:
    for name in figures:
        if not re.fullmatch(r"mean|worst|p(100|[1-9]\d?(\.\d+)?)", name):
            raise invalid(f"`{name}` is no statistic", "use `mean`, `worst`, or a percentile like `p95`")
    return figures


Durations = Annotated[dict[str, Seconds], AfterValidator(_statistics)]
"""By statistic: `{p95: 2s}`."""
Amounts = Annotated[dict[str, Annotated[float, Field(ge=0)]], AfterValidator(_statistics)]


def show_size(size: float) -> str:
    return f"{size / GIB:.1f} GiB" if size >= GIB / 2 else f"{size / 2**20:.0f} MiB"


def show_peak(size: float) -> str:
    """A size for a column of peaks, in which those of a small model's precisions can be told apart."""
    return f"{size / 2**20:.0f} MiB" if size < GIB else show_size(size)
