"""Reads which choice an answer to multiple choice picks."""

import re
from collections.abc import Mapping

from pact.evals.decoration import same_but_for_decoration
from pact.evals.latex import boxes_in
from pact.evals.words import has_whole

_LETTER = r"[*_`$\s]*[(（\[]?([A-Za-z]{1,2})"
_LETTER_ALONE = re.compile(rf"(?i:(?:option|choice) )?{_LETTER}[)）\]]?[*_`$\s.。!]*")
_LETTER_AND_MORE = re.compile(rf"(?i:(?:option|choice) )?{_LETTER}[*_]*(?:[.:)）\]．、]| [-–—] | (?=\())[*_\s]*(.+)")
_DECLARED = re.compile(
    r"(?:(?:(?<!wrong )(?<!incorrect )\banswer|\b(?:correct|right|best) (?:option|choice))[*_]*(?: is\b:?|:)"
    r"|答案(?:[是为為][:：]?|[:：]))(?:\*\*)?\s*",
    re.IGNORECASE,
)
_SECOND_THOUGHT = re.compile(
    r"\b(?:wait|actually|correction|i meant?|sorry|oops|maybe|perhaps)\b|[.\n] ?(?:or|no)\b", re.I
)
_WRAPPED = re.compile(r"\\(?:text|textbf|mathrm|mathbf)\{([^{}]*)\}")
_FIRST_SENTENCE = re.compile(r"(.+?)(?:[.。!]\s|[。，]|,? (?:because|since)\b)")
# Before a word, `A` and `I` are words themselves.
_LETTER_IN_PROSE = re.compile(r"(?<![\w'’°-])(?!(?:A|I) (?!(?:or|and|is)\b)[a-z]|I['’])[A-Z]{1,2}(?![\w'’-])")
_DENIAL = re.compile(r"\b(?:not|no|never|neither|wrong|incorrect|except)\b|n['’]t\b|不", re.IGNORECASE)


def with_text(choices: Mapping[str, str], text: str) -> list[str]:
    """The letters of the choices that have this text. Letter case counts only where it tells two apart."""
    exact = [letter for letter, own in choices.items() if own == text]
    return exact or [letter for letter, own in choices.items() if own.casefold() == text.casefold()]


def picks_in(answer: str, choices: Mapping[str, str], in_prose: bool = False) -> set[str | None]:
    """The letters that the answer could be picking: one where that is clear. None among them stands for no choice.

    A pick is the whole answer, what it last declares or boxes, or its first or last line. With `in_prose`, a choice
    that is only mentioned counts as well.
    """
    answer = answer.strip()
    if whole := _named(answer, choices):
        return whole
    declared = boxes_in(answer) or [(match.end(), len(answer)) for match in _DECLARED.finditer(answer)]
    if declared:
        start, end = declared[-1]
        statement = _WRAPPED.sub(r"\1", answer[start:end].partition("\n")[0]).strip()
        sentence = _FIRST_SENTENCE.match(statement)
        picks = _named(statement, choices) or (_named(sentence[1], choices) if sentence else set())
    else:
        by_line = [_named(line.strip(), choices) for line in answer.splitlines() if line.strip()] or [set()]
        # An answer that lists the choices again has picked none of them.
        picks = by_line[0] | by_line[-1] if len(set().union(*by_line)) == 1 else set()
        start = len(answer) if by_line[-1] else 0
    if picks:
        return picks | {None} if _SECOND_THOUGHT.search(answer, start) else picks
    return _mentioned(answer, choices) if in_prose else set()


def _named(text: str, choices: Mapping[str, str]) -> set[str | None]:
    """The choices that all of a line names: by letter, by text, or by a letter and then more."""
    picks: set[str | None] = {*_by_text(text, choices)}
    if (alone := _LETTER_ALONE.fullmatch(text)) and alone[1].upper() in choices:
        # A bare `a` beside a choice that reads `a` is that text, since letters are shown as capitals.
        return picks if picks and not alone[1].isupper() else picks | {alone[1].upper()}
    if picks or not (both := _LETTER_AND_MORE.fullmatch(text)) or (letter := both[1].upper()) not in choices:
        return picks
    rest = both[2].strip()
    if said := _by_text(rest, choices) or _by_text(rest.rstrip("*_.$"), choices):
        return {letter} if letter in said else set()
    return {letter} | _mentioned(rest, choices) if both[1].isupper() else set()


def _by_text(text: str, choices: Mapping[str, str]) -> list[str]:
    if same := with_text(choices, text):
        return same
    alike = [letter for letter, own in choices.items() if same_but_for_decoration(text.casefold(), own.casefold())]
    if len(alike) > 1:
        return [letter for letter in alike if same_but_for_decoration(text, choices[letter])] or alike
    return alike or [letter for letter, own in choices.items() if own.casefold() == f"{text}.".casefold()]


def _mentioned(answer: str, choices: Mapping[str, str]) -> set[str | None]:
    said, picks = answer, set[str | None]()
    # The longest come first, so that `red` is not found in `dark red`.
    for letter, text in sorted(choices.items(), key=lambda choice: -len(choice[1])):
        if text.casefold() in said.casefold() and has_whole(said.casefold(), text.casefold()):
            picks.add(letter)
            said = re.sub(re.escape(text), " ", said, flags=re.IGNORECASE)
    picks |= choices.keys() & _LETTER_IN_PROSE.findall(said)
    return picks | {None} if picks and _DENIAL.search(said) else picks
