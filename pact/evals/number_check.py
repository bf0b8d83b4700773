"""`number`: the answer's result against the number that is expected."""

import re
from decimal import Decimal
from typing import Annotated, Literal

from pydantic import Field

from pact.evals.cases import Case
from pact.evals.check import Mark, NoMark, Objection, quoted
from pact.evals.decoration import stated_in_json
from pact.evals.latex import boxes_in, without_latex
from pact.evals.numerals import Numeral, numerals_in
from pact.evals.stated_result import is_disclaimed, is_hedged, possible_results
from pact.evals.text_checks import AgainstExpected
from pact.evals.words import ungrouped
from pact.harness.events import Answer

_FIX = "tell the agent to end with a line like `Answer: 42`, or give the check `pick: last` or `pick: first`"
_IN_DOUBT = f"the answer has several numbers that could be its result, and only some are right; {_FIX}"
_HEDGED = f"the answer has the right number, but only as a guess or a bound; {_FIX}"
_MAYBE_FACTORIAL = f"the answer could be the right number or its factorial; {_FIX}"
_EXCLAIMED = re.compile(r"[\s*`]*\d+![\s*`.]*")
_LONGEST_PHRASE = 8
"""An `expected` of more words is a worked answer."""
# An inequality, or an equation that has more than a name on its left.
_RELATION = re.compile(
    r"[≤≥≠]|(?<![<>=-])[<>](?![<>])"
    r"|\A(?!.*[a-zA-Z]{3})(?=[^=]*(?:[-+^]|\d[a-z]))[^=]*(?<![a-z\\])[a-z]\b(?! ?\d)[^=]*=[^=]*\Z"
)
_SMALL_NUMBERS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
# Without a currency, `5m` is a length and `5B` a seat.
_SHORT_SCALE = re.compile(r"((?:[$€£]|(?<![\w.])(?![\d.]+[mB]))\d+(?:\.\d+)?)([MmB]|bn| lakhs?| crores?)\b")
_EXPONENTS = {"m": "e6", "b": "e9", "l": "e5", "c": "e7"}
# Asked for millions or for a molarity, `5M` is 5.
_ASKS_IN_SCALE = re.compile(r"(?i:\b(?:in|many) (?:[mb]illion|lakh|crore)|\bmol(?:ar|e?s?\b)|concentration)|\d M\b")
_ASKS_TO_WORK_OUT = re.compile(
    r"\b(?:decimal|percent|simpl|lowest terms|reduce|convert|express|write|round|evaluate|calculate|compute|divide"
    r"|solve|work out|mixed number|improper)|\b(?:is|['’]s|of)\W+\d[\d./ ]*\W*\?|\A[\W\d]+\Z",
    re.IGNORECASE,
)


def _in_digits(text: str, question: str) -> str:
    """The text with LaTeX, `1{,}200` and `5M` written as numbers that can be read."""
    text = without_latex(ungrouped(text))
    if _ASKS_IN_SCALE.search(question):
        return text
    return _SHORT_SCALE.sub(lambda match: match[1] + _EXPONENTS[match[2].strip().lower()[0]], text)


def last_number(text: str) -> Decimal | None:
    """The value of the last number in a text."""
    return numerals[-1].value if (numerals := numerals_in(text)) else None


def _is_one_number(expected: str, question: str) -> bool:
    """Whether it is no list, range, equation or inequality. Only a worked answer may leave its result in doubt."""
    boxes = boxes_in(expected)
    result = expected[slice(*boxes[-1])] if boxes else expected
    if len(result.split()) > _LONGEST_PHRASE:
        return True
    is_formula = _RELATION.search(result) or _EXCLAIMED.fullmatch(result)
    return not is_formula and len({each.value for each in possible_results(result, question)}) <= 1


class Number(AgainstExpected):
    """The answer's result is the expected number.

    An `expected` that is a range, a time or a formula, such as `5 or 9`, `9:30` or `√2`, is refused. A fraction that
    the input asks to have worked out does not pass as it stands. `About 42` passes, and `More than 42` fails.
    """

    version = 3

    tolerance: Annotated[float, Field(ge=0)] = 0
    """How far the answer may be off. Without one, `0.33` is not `1/3`."""
    relative_tolerance: Annotated[float, Field(ge=0)] = 0
    """How far the answer may be off, as a share of the expected number. The wider tolerance holds."""
    pick: Literal["result", "first", "last"] = "result"
    """Which of the answer's numbers is graded: the `first`, the `last`, or the `result`. That is the one which is
    declared, boxed or alone in bold, or follows the last `=`, `so` or `therefore`, or has the unit that the input asks
    for. Where several could be it and only some are right, the trial is an error."""

    def objection(self, case: Case) -> Objection | None:
        wanted = self._readable(case, self.wanted(case))
        if not (numerals := numerals_in(wanted)):
            cause = f"`number` finds no number in the expected {quoted(wanted, 60)}"
            return super().objection(case) or Objection(cause, "write it in digits")
        results = possible_results(wanted, case.input) if boxes_in(wanted) else numerals
        if not results:
            return Objection(f"the box of the expected {quoted(wanted[-60:])} holds no number", "use `equals`")
        if (last := results[-1]).partial:
            cause = (
                f"`number` would read only the {wanted[last.start : last.end]} of the expected {quoted(wanted[-60:])}"
            )
            return Objection(cause, "write it as one number with a point for decimals, or use `equals`")
        if not _is_one_number(wanted, case.input):
            fix = "write it as one number; list several that are right in `right_answers`; or use `equals`"
            return Objection(f"the expected {quoted(wanted[-60:])} is not one number", fix)
        return None

    def mark(self, case: Case, answer: Answer) -> Mark:
        word = answer.text.strip(" \n*.!").lower()
        text = str(_SMALL_NUMBERS.index(word)) if word in _SMALL_NUMBERS else self._readable(case, answer.text)
        wanted, results = self._expected(case), self._results(case, text)
        results = [each._replace(partial=True) if self._is_copied(case, text, each) else each for each in results]
        if wanted is None or not results:
            lack = "gives no number as its result" if numerals_in(text) else "has no number"
            return Mark(0, f"expected {wanted}, and the answer {lack}", moot=True)
        allowed = max(Decimal(str(self.tolerance)), Decimal(str(self.relative_tolerance)) * abs(wanted))
        right = [not each.partial and abs(each.value - wanted) <= allowed for each in results]
        if self.pick == "result" and all(is_hedged(text, each, case.input) for each in results):
            if any(right) and not (len(numerals_in(text)) == 1 and is_disclaimed(text, results[0])):
                raise NoMark(_HEDGED)
            return Mark(0, f"expected {wanted}, and the answer has only a guess or a bound: {quoted(text)}", moot=True)
        if all(right) and _EXCLAIMED.fullmatch(text) and wanted not in (1, 2):
            raise NoMark(_MAYBE_FACTORIAL)
        if all(right):
            return Mark(1)
        if any(right):
            raise NoMark(_IN_DOUBT)
        if (got := results[-1]).partial:
            return Mark(0, f"expected {wanted}, and the answer's last {got.value} is only part of a number", moot=True)
        return Mark(0, f"expected {wanted}, got {got.value}")

    def _is_copied(self, case: Case, text: str, result: Numeral) -> bool:
        """Whether it is a fraction of the question's, which the model was to work out or simplify."""
        if "/" not in (fraction := text[result.start : result.end]):
            return False
        asked, wanted = (without_latex(each).replace(" / ", "/") for each in (case.input, self.wanted(case)))
        return fraction in asked and fraction not in wanted and bool(_ASKS_TO_WORK_OUT.search(asked))

    def _readable(self, case: Case, text: str) -> str:
        return _in_digits(stated_in_json(text) if self.pick == "result" else text, case.input)

    def _expected(self, case: Case) -> Decimal | None:
        """`expected` may be a worked answer too. Where its result is not clear, that is its last number."""
        text = self._readable(case, self.wanted(case))
        results = possible_results(text, case.input) if self.pick == "result" else []
        is_clear = len({each.value for each in results}) == 1 and not results[0].partial
        return results[0].value if is_clear else last_number(text)

    def _results(self, case: Case, text: str) -> list[Numeral]:
        if self.pick == "result":
            return possible_results(text, case.input)
        return numerals_in(text)[:1] if self.pick == "first" else numerals_in(text)[-1:]
