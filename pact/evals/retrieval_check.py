"""`retrieved`: whether an agent's retrievers found what a case needs, whatever it then answered."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from pact.errors import suggestion
from pact.evals.cases import Case
from pact.evals.check import NEGATION, Check, ColumnKind, Mark, Objection, quoted
from pact.evals.words import ungrouped
from pact.harness.events import Answer, Passage
from pact.ir.functions import as_text
from pact.ir.writing_systems import MARKS

EXPECTED_DOCUMENT = "expected_document"
EXPECTED_PASSAGE = "expected_passage"
_LETTER = rf"(?:[^\W_\u0e00-\u0eff\u3040-\u9fff]|[{MARKS}])"
_CURRENCY = r"[$£¥\u20a0-\u20c0]"
_MINUS = rf"(?<!{_LETTER})(?<![)%°-])-(?={_CURRENCY}?\d)"
_WORD = re.compile(rf"(?:{_MINUS})?(?:{_CURRENCY}|(?:{_LETTER}|(?<=\d)[.,:/](?=\d))+)|[^\W_]|[\u0e00-\u0eff]")
"""A number is one word with its sign, and a currency is another. In scripts that have no spaces, each character is."""


class Retrieved(Check):
    """A passage of each `expected_document` was found, and so was each text that `expected_passage` quotes.

    Either column may hold a list, and the score is the share that was found. A quotation matches in any letter case
    and with any punctuation, but a number must be whole. If the case names documents too, it must be in one of them.
    """

    version = 2

    def columns(self) -> Mapping[str, ColumnKind]:
        return {EXPECTED_DOCUMENT: "list", EXPECTED_PASSAGE: "list"}

    def objection(self, case: Case) -> Objection | None:
        documents, quotes = _expected(case)
        if not (documents or quotes):
            cause = f"`{self.metric}` needs `{EXPECTED_DOCUMENT}` or `{EXPECTED_PASSAGE}`, and the case has neither"
            return Objection(cause, "name the document that holds the answer, or quote a few words of it")
        if not all(_words(each).strip() for each in quotes):
            return Objection(f"an `{EXPECTED_PASSAGE}` has no words", "quote a few words of the passage")
        return None

    def mark(self, case: Case, answer: Answer) -> Mark:
        wanted, missed = sum(map(len, _expected(case))), list(PassageSet(answer.retrieved).lacks(case))
        if self.metric.startswith(NEGATION):
            # What must not be found fails the answer if any of it is.
            return Mark(float(len(missed) < wanted), "it retrieved what the case rules out")
        sources = ", ".join(dict.fromkeys(each.document or quoted(each.text, 40) for each in answer.retrieved))
        reason = f"it did not retrieve {' or '.join(missed)}; it found {sources or 'nothing'}"
        return Mark(1 - len(missed) / wanted, reason if missed else "")


class PassageSet:
    """Passages by their documents, as words with no case or punctuation."""

    def __init__(self, passages: Iterable[Passage]) -> None:
        self._texts: dict[str, list[str]] = defaultdict(list)
        for document, text in passages:
            self._texts[document].append(_words(text))

    def lacks(self, case: Case) -> Iterator[str]:
        """Each document and quotation of the case that is not here. A quotation must be in a document that it names."""
        documents, quotes = _expected(case)
        yield from (f"`{name}`" for name in documents if name not in self._texts)
        within = [texts for name, texts in self._texts.items() if name in documents or not documents]
        yield from (quoted(each, 80) for each in quotes if not any(_holds(texts, _words(each)) for texts in within))

    def objection(self, case: Case) -> Objection | None:
        """Where these are all that an agent can find: why it could never find what the case expects."""
        if (lacking := next(self.lacks(case), None)) is None:
            return None
        unknown = [name for name in _expected(case)[0] if name not in self._texts]
        names = [name for name in self._texts if name]
        fix = suggestion(unknown[0], names) if unknown and names else "quote whole words of a document, as they stand"
        return Objection(f"the case {quoted(case.input, 60)} expects {lacking}, which no retriever has", fix)


def _expected(case: Case) -> tuple[list[str], list[str]]:
    documents, quotes = (case.fields.get(name) or () for name in (EXPECTED_DOCUMENT, EXPECTED_PASSAGE))
    return [as_text(each).strip() for each in documents], [*map(as_text, quotes)]


def _words(text: str) -> str:
    """With a space on both sides of each word."""
    plain = ungrouped(unicodedata.normalize("NFKC", text).casefold().replace("\N{MINUS SIGN}", "-"))
    return f" {' '.join(_WORD.findall(plain))} "


def _holds(texts: Sequence[str], quote: str) -> bool:
    """Whether one of the texts has the quotation, or it was cut and they have all its parts."""
    if any(quote in text for text in texts):
        return True
    reached: list[int] = []
    for at in (space.start() for space in re.finditer(r"(?<=\S) (?=\S)", quote)):
        opening, middles = quote[: at + 1], {quote[start : at + 1] for start in reached}
        if any(text.endswith(opening) or text in middles for text in texts):
            reached.append(at)
    return any(text.startswith(quote[at:]) for at in reached for text in texts)
