"""The precisions that weights can be served at, by their names in a matrix, a report and a lock."""

from typing import Annotated

from pydantic import AfterValidator

from pact.errors import suggestion
from pact.ir.document import Names, invalid

DTYPES = {"f32": "float32", "bf16": "bfloat16", "f16": "float16"}
"""The precisions that are no quantisation, each with PyTorch's name for it."""
BITS = {
    "f32": 32,
    **dict.fromkeys(("bf16", "f16"), 16),
    "q8_0": 8.5,
    "q6_k": 6.5625,
    "q5_1": 6,
    **dict.fromkeys(("q5_k_m", "q5_k_s", "q5_0"), 5.5),
    "q4_1": 5,
    **dict.fromkeys(("q4_k_m", "q4_k_s", "q4_0", "iq4_nl"), 4.5),
    "iq4_xs": 4.25,
    **dict.fromkeys(("q3_k_l", "q3_k_m", "q3_k_s"), 3.4375),
    "q2_k": 2.625,
}
"""Each precision that can be asked for, with the fewest bits that it spends on a weight.

The quantisations are those of llama.cpp that need no importance matrix, and so follow from the weights alone.
"""
_SPELLINGS = {dtype: name for name, dtype in DTYPES.items()} | {"fp32": "f32", "fp16": "f16", "half": "f16"}
_SPELLINGS |= {"q8": "q8_0", "q5_k": "q5_k_m", "q4_k": "q4_k_m", "q3_k": "q3_k_m"}


def precision_name(written: str) -> str:
    """The one name for any case and spelling of a precision: `bf16` for `BFloat16`. Other text is put in lower case."""
    name = written.strip().lower()
    return _SPELLINGS.get(name, name)


def askable(precision: str | None) -> str | None:
    """A precision that was served, if one may ask for it. Any other is of weights that have only the one."""
    return precision if precision in BITS else None


def _known(written: tuple[str, ...]) -> tuple[str, ...]:
    for text in written:
        if precision_name(text) not in BITS:
            raise invalid(f"unknown precision `{text}`", suggestion(text, BITS), "unknown-precision")
    return tuple(map(precision_name, written))


Precisions = Annotated[Names, AfterValidator(_known)]
Precision = Annotated[str, AfterValidator(lambda written: _known((written,))[0])]
