"""`number`: the answer's result against the number that is expected."""

from decimal import Decimal
from typing import Annotated, Literal

from pydantic import Field

from pact.evals.cases import Case
from pact.evals.check import Mark, NoMark, Objection, quoted
from pact.evals.numerals import Numeral, numerals_in
from pact.evals.stated_result import possible_results
from pact.evals.text_checks import AgainstExpected
from pact.harness.events import Answer

_IN_DOUBT = (
    "the answer has several numbers that could be its result, and only some are right; "
    "tell the agent to end with a line like `Answer: 42`, or give the check `pick: last` or `pick: first`"
)


def last_number(text: str) -> Decimal | None:
    """The value of the last number in a text."""
    return numerals[-1].value if (numerals := numerals_in(text)) else None


class Number(AgainstExpected):
    """The answer's result is the expected number."""

    version = 2

    tolerance: Annotated[float, Field(ge=0)] = 0
    """How far the answer may be off."""
    relative_tolerance: Annotated[float, Field(ge=0)] = 0
    """The same, as a share of the expected number. The wider of the two holds."""
    pick: Literal["result", "first", "last"] = "result"
    """Which of the answer's numbers is graded."""

    def objection(self, case: Case) -> Objection | None:
        wanted = self.wanted(case)
        if not (numerals := numerals_in(wanted)):
            cause = f"`number` finds no number in the expected {quoted(wanted, 60)}"
            return super().objection(case) or Objection(cause, "write it in digits")
        if (last := numerals[-1]).partial:
            cause = (
                f"`number` would read only the {wanted[last.start : last.end]} of the expected {quoted(wanted[-60:])}"
            )
            return Objection(cause, "write it as one number with a point for decimals, or use `equals`")
        return None

    def mark(self, case: Case, answer: Answer) -> Mark:
        wanted, results = self._expected(case), self._results(case, answer.text)
        if wanted is None or not results:
            lack = "only says what it is not" if numerals_in(answer.text) else "has no number"
            return Mark(0, f"expected {wanted}, and the answer {lack}", moot=True)
        allowed = max(Decimal(str(self.tolerance)), Decimal(str(self.relative_tolerance)) * abs(wanted))
        right = [not each.partial and abs(each.value - wanted) <= allowed for each in results]
        if all(right):
            return Mark(1)
        if any(right):
            raise NoMark(_IN_DOUBT)
        if (got := results[-1]).partial:
            return Mark(0, f"expected {wanted}, and the answer's last {got.value} is only part of a number", moot=True)
        return Mark(0, f"expected {wanted}, got {got.value}")

    def _expected(self, case: Case) -> Decimal | None:
        """`expected` may be a worked answer too. Where its result is not clear, that is its last number."""
        text = self.wanted(case)
        results = possible_results(text, case.input) if self.pick == "result" else []
        is_clear = len({each.value for each in results}) == 1 and not results[0].partial
        return results[0].value if is_clear else last_number(text)

    def _results(self, case: Case, text: str) -> list[Numeral]:
        if self.pick == "result":
            return possible_results(text, case.input)
        return numerals_in(text)[:1] if self.pick == "first" else numerals_in(text)[-1:]
