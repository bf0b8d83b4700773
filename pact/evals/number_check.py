"""`number`: the last number in the answer against the last number in `expected`."""

import re
from decimal import Decimal
from typing import Annotated

from pydantic import Field

from pact.evals.cases import Case
from pact.evals.check import Mark, Objection, quoted
from pact.evals.text_checks import AgainstExpected
from pact.harness.events import Answer

# A dash after a word or a bracket is a hyphen or a subtraction, not a sign. Commas group thousands.
_NUMBER = re.compile(
    r"""(?P<sign>(?:(?<![\w)])[-−–]|(?<![\d)]\ )\b(?i:minus|negative)\ )[$€£]?)?
        (?P<digits>(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<![\w.])\.\d+)
        (?P<exponent>[eE][-+]?\d{1,3}(?!\w))?
        (?P<scale>(?i:k|\ (?:thousand|million|billion|trillion))\b)?""",
    re.VERBOSE,
)
# `3,5`, `1.234,50`, `1 000`, `1/2`, `10^5` and `9:30` end in a number that is not what they mean.
_COMPOUND = re.compile(r"\d(?:[,.'’/:^]|[ \xa0\u202f](?=\d{3}(?!\d)))[\d.,]+$")
# So do `1 / 2`, `m^2`, `25 m2`, `10^{-3}`, `\frac{1}{2}`, `√2` and `1{,}000`.
# `2³` and `2½` go on after theirs.
_BEFORE = re.compile(r"(?:\d ?(?:/ ?|[cdkm]?m|ft)|(?:\^|√|sqrt)[{(]?|\}\{|\d(?:\{,\}|\\,|,\\!))\Z")
_AFTER = re.compile("[⁰¹²³⁴-⁹⁻¼-¾⅐-⅞]")
_SCALES = {"k": 3, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}


def _last_match(text: str) -> re.Match[str] | None:
    return max(_NUMBER.finditer(text), key=re.Match.start, default=None)


def last_number(text: str) -> Decimal | None:
    if (match := _last_match(text)) is None:
        return None
    exponent = int((match["exponent"] or "e0")[1:]) + _SCALES.get((match["scale"] or "").strip().casefold(), 0)
    return Decimal(f"{'-' * bool(match['sign'])}{match['digits'].replace(',', '')}e{exponent}")


def _ends_in_fragment(text: str) -> bool:
    if (match := _last_match(text)) is None:
        return False
    start, end = match.start(), match.end("digits")
    compound = start >= 2 and _COMPOUND.match(text, start - 2, end)
    return bool(compound or _BEFORE.search(text, 0, start) or _AFTER.match(text, end))


class Number(AgainstExpected):
    tolerance: Annotated[float, Field(ge=0)] = 0
    """How far the answer may be off."""
    relative_tolerance: Annotated[float, Field(ge=0)] = 0
    """The same, as a share of the expected number. The wider of the two holds."""

    def objection(self, case: Case) -> Objection | None:
        wanted = self.wanted(case)
        if (match := _last_match(wanted)) is None:
            cause = f"`number` finds no number in the expected {quoted(wanted, 60)}"
            return super().objection(case) or Objection(cause, "write it in digits")
        if _ends_in_fragment(wanted):
            cause = f"`number` would read only the {match[0]} of the expected {quoted(wanted[-60:])}"
            return Objection(cause, "write it as one number with a point for decimals, or use `equals`")
        return None

    def mark(self, case: Case, answer: Answer) -> Mark:
        wanted, got = last_number(self.wanted(case)), last_number(answer.text)
        if wanted is None or got is None:
            return Mark(0, f"expected {wanted}, and the answer has no number", moot=True)
        if _ends_in_fragment(answer.text):
            return Mark(0, f"expected {wanted}, and the answer's last {got} is only part of a number", moot=True)
        allowed = max(Decimal(str(self.tolerance)), Decimal(str(self.relative_tolerance)) * abs(wanted))
        return Mark(1) if abs(got - wanted) <= allowed else Mark(0, f"expected {wanted}, got {got}")
