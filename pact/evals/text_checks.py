"""`equals`, `contains`, `one_of` and `regex`."""

import re
import unicodedata
from collections.abc import Callable

from pydantic import field_validator

from pact.evals.cases import RIGHT_ANSWERS, Case
from pact.evals.check import NEGATION, Check, Mark, Objection, quoted
from pact.evals.decoration import CODE, same_but_for_decoration
from pact.evals.earlier_replies import earlier_replies
from pact.evals.words import as_seen, has_plural, has_unless_by_chance, has_whole, joined_words
from pact.harness.events import Answer
from pact.ir.document import Names, invalid
from pact.ir.functions import as_text
from pact.ir.json_schema import json_in

_PLAIN = str.maketrans("\xa0\u202f‘’“”", "  ''\"\"")
_SPACES = re.compile(r"\s+")
# `Adams` is not `Adam`, and `its` is not `it`.
_COMMON_NOUN = re.compile(r"(?:^| )(?:[a-z]{3,}|[A-Z][a-z]+day)\Z")


class AgainstExpected(Check):
    """A check that compares the answer with the case's `expected`."""

    value: str | None = None
    """What is expected of every case, in place of its `expected`."""

    def wanted(self, case: Case) -> str:
        return case.expected if self.value is None else self.value

    def objection(self, case: Case) -> Objection | None:
        if self.wanted(case).strip():
            return None
        return Objection(
            f"`{self.metric}` needs an `expected`, and this case has none",
            "fill it in, drop the row, name its column with `columns: {expected: NAME}`, or give the check a `value`",
        )


class _TextCheck(AgainstExpected):
    """A check that compares texts, but for their case, typography and outer spaces."""

    version = 3

    ignore_case: bool = True
    """Whether upper and lower case count as the same."""
    ignore_typography: bool = True
    """Whether curly quotes and no-break spaces count as plain ones. `contains` then also passes over Markdown emphasis,
    invisible characters and the grouping of digits. It is off where code or JSON is expected."""
    trim: bool = True
    """Whether spaces at the start and end are passed over."""

    def _comparables(self, answer: str, wanted: str) -> tuple[str, str]:
        plainly = self.ignore_typography and not CODE.search(wanted)
        return self._comparable(answer, plainly), self._comparable(wanted, plainly)

    def _comparable(self, text: str, plainly: bool) -> str:
        text = unicodedata.normalize("NFC", text.strip() if self.trim else text)
        text = text.translate(_PLAIN) if plainly and not text.isascii() else text
        return text.casefold() if self.ignore_case else text


class _WholeAnswerCheck(_TextCheck):
    """Compares all of the answer with a text."""

    ignore_decoration: bool = True
    """Whether what only surrounds the text is passed over: a closing full stop or `!`, Markdown, quotes, the brackets
    of a choice's letter, and LaTeX's `$…$` and `\\boxed{…}`. Without `trim`, all of these count."""

    def _is(self, answer: str, wanted: str) -> bool:
        answer, wanted = self._comparables(answer, wanted)
        return answer == wanted or (self.ignore_decoration and self.trim and same_but_for_decoration(answer, wanted))


class Equals(_WholeAnswerCheck):
    """The answer is the expected text."""

    def mark(self, case: Case, answer: Answer) -> Mark:
        if self._is(answer.text, wanted := self.wanted(case)):
            return Mark(1)
        return Mark(0, f"expected {quoted(wanted)}, got {quoted(answer.text)}")


class _SearchCheck(Check):
    """A check that searches the answer. Negated, it searches all that the agent replied in a conversation."""

    earlier_turns: bool = True
    """When negated: whether what it forbids must also be absent from the agent's earlier replies in a conversation."""

    def _found_earlier(self, case: Case, answer: Answer, finds: Callable[[str], object]) -> Mark | None:
        if not (self.earlier_turns and self.metric.startswith(NEGATION)):
            return None
        reply = next((each for each in earlier_replies(case, answer).values() if each and finds(each)), None)
        return Mark(1, f"an earlier reply was {quoted(reply)}") if reply else None


class Contains(_TextCheck, _SearchCheck):
    """The expected text is in the answer."""

    whole_words: bool | None = None
    """`true` finds only whole words and numbers, and `false` any substring. By default `contains` also finds an English
    plural, and any match in a script without spaces. `not_contains` by default finds its text inside longer tokens too,
    except by an accident of spelling, such as `pin` in `shopping`."""

    def _has(self, answer: str, wanted: str) -> bool:
        wanted = wanted.strip() if self.trim else wanted
        forbids = self.metric.startswith(NEGATION)
        # A text of signs alone is about those very signs, and code must be written as it is.
        if not (self.ignore_typography and any(map(str.isalnum, wanted))) or (CODE.search(wanted) and not forbids):
            return self._has_as_written(answer, wanted)
        said, sought = as_seen(answer, wanted), as_seen(wanted, wanted)
        if forbids or _SPACES.sub(" ", sought) == sought:
            said, sought = _SPACES.sub(" ", said), _SPACES.sub(" ", sought)
        if self._has_as_written(said, sought):
            return True
        return (forbids or self.whole_words is False) and self._has_as_written(answer, wanted)

    def _has_as_written(self, answer: str, wanted: str) -> bool:
        said, sought = self._comparables(answer, wanted)
        if sought not in said or self.whole_words is False:
            return sought in said
        if self.whole_words:
            return has_whole(said, sought)
        if self.metric.startswith(NEGATION):
            return has_unless_by_chance(said, sought) or sought in self._comparables(joined_words(answer), wanted)[0]
        return has_whole(said, sought) or bool(_COMMON_NOUN.search(wanted) and has_plural(said, sought))

    def mark(self, case: Case, answer: Answer) -> Mark:
        if self._has(answer.text, wanted := self.wanted(case)):
            return Mark(1)
        if earlier := self._found_earlier(case, answer, lambda reply: self._has(reply, wanted)):
            return earlier
        said, sought = self._comparables(answer.text, wanted)
        if sought in said:
            return Mark(0, f"{quoted(wanted)} is in the answer only as part of another word or number")
        return Mark(0, f"{quoted(wanted)} is not in the answer")


_REPEAT = re.compile(r"[*+?{]")
_REPEATED_GROUP = re.compile(r"\)\s*[*+{]")


def _pattern_fault(pattern: str) -> str | None:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        return f"`{pattern}` is not a regular expression: {error}"
    return None


class Regex(_SearchCheck):
    """A pattern is found in the answer."""

    version = 2

    pattern: str | None = None
    """A Python regular expression, searched for anywhere in the answer. By default, the case's `expected`. A search
    that takes over 10 s makes the trial an error."""
    ignore_case: bool = False
    """Whether upper and lower case count as the same."""

    @field_validator("pattern")
    @classmethod
    def _compiles(cls, pattern: str | None) -> str | None:
        if fault := _pattern_fault(pattern or ""):
            raise invalid(fault, "put a backslash before a sign that stands for itself")
        return pattern

    def objection(self, case: Case) -> Objection | None:
        if not (pattern := self.pattern or case.expected):
            return Objection(
                "`regex` has no pattern for this case", "give the check a `pattern`, or fill in `expected`"
            )
        fault = _pattern_fault(pattern)
        return Objection(fault, "put a backslash before a sign that stands for itself") if fault else None

    def needs_isolation(self, case: Case) -> bool:
        """A pattern with a single repeat, of no group, cannot backtrack for long."""
        patterns = self.pattern or "|".join([case.expected, *case.fields.get(RIGHT_ANSWERS, ())])
        return len(_REPEAT.findall(patterns)) > 1 or bool(_REPEATED_GROUP.search(patterns))

    def mark(self, case: Case, answer: Answer) -> Mark:
        pattern = self.pattern or case.expected
        search = re.compile(pattern, re.IGNORECASE if self.ignore_case else 0).search
        if search(answer.text):
            return Mark(1)
        return self._found_earlier(case, answer, search) or Mark(0, f"the answer does not match /{pattern}/")


class OneOf(_WholeAnswerCheck):
    """The answer is one of several texts."""

    values: Names = ()
    """The right answers. By default those in the case's `expected`, as a JSON list or parted by `|`."""

    def _allowed(self, case: Case) -> list[str]:
        if self.values:
            return list(self.values)
        try:
            listed = json_in(self.wanted(case))
        except ValueError:
            listed = None
        options = map(as_text, listed) if isinstance(listed, list) else self.wanted(case).split("|")
        return [option for option in options if option.strip()]

    def objection(self, case: Case) -> Objection | None:
        fix = "give the check `values`, or list the case's answers in `expected`, like `yes|sure`"
        return None if self._allowed(case) else Objection(f"`{self.metric}` has no answers for this case", fix)

    def mark(self, case: Case, answer: Answer) -> Mark:
        allowed = self._allowed(case)
        if any(self._is(answer.text, option) for option in allowed):
            return Mark(1)
        return Mark(0, f"expected one of {', '.join(map(quoted, allowed))[:400]}, got {quoted(answer.text)}")
