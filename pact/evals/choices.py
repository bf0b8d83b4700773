"""Reads which choice an answer to multiple choice picks."""

import re
from collections.abc import Mapping

from pact.evals.decoration import same_but_for_decoration, stated_in_json, undecorated
from pact.evals.latex import boxes_in
from pact.evals.words import has_whole

_LETTER = r"[*_`$\s]*[(（\[]?([A-Za-z]{1,2})"
_LETTER_ALONE = re.compile(rf"(?i:(?:option|choice) )?{_LETTER}[)）\]]?[*_`$\s.。!]*")
_LETTER_AND_MORE = re.compile(rf"(?i:(?:option|choice) )?{_LETTER}[*_]*(?:[.:)）\]．、]| [-–—] | (?=\())[*_\s]*(.+)")
_TEXT_AND_LETTER = re.compile(r"(.+?) ?[(（\[](?i:(?:option|choice) )?([A-Z]{1,2})[)）\]][*_.]*")
_DECLARED = re.compile(
    r"(?:(?:(?<!wrong )(?<!incorrect )\banswer|\b(?:correct|right|best) (?:option|choice))[*_]*"
    r"(?: (?:is|would be)\b(?! (?:correct|right|based|because|supported)\b):?|:)"
    r"|答案(?:[是为為][:：]?|[:：]))(?:\*\*)?\s*",
    re.IGNORECASE,
)
_TAGGED = re.compile(r"<((?:final_)?answer)>\s*([^<>]{1,2000})</\1>", re.IGNORECASE)
_SENTENCE_START = r"(?:^|(?<=[.!,;] ))[*_]*(?:(?:so|thus|therefore|hence|and|but|only|I think),? )?"
_CHOSEN = re.compile(
    rf"{_SENTENCE_START}(?:I(?:['’]d|['’]ll| would| will)? (?:choose|pick|select|go (?:with|for))"
    r"|my (?:choice|pick) is):?\s+([^\n]{1,300})",
    re.IGNORECASE | re.MULTILINE,
)
_CALLED_RIGHT = re.compile(
    rf"{_SENTENCE_START}((?:[A-Z]\. )?[^\n.!,;]{{1,100}}?) is (?:the )?(?:correct|right|best)"
    r"(?: (?:answer|option|choice|one))?[*_]*(?=[.!:;]|$|,? (?:because|since|as)\b)",
    re.IGNORECASE | re.MULTILINE,
)
_PREDICATE = re.compile(r"(?:\bis|\bbe|['’]s|\bsay|\bthink) ((?:(?! is )[^\n.!,;]){1,100})(?=[.!,;]|$)", re.MULTILINE)
_RULING_OUT = re.compile(
    r"\b(?:wrong|incorrect|false|rul\w+ (?:\w+ )?out|eliminat\w+|exclud\w+|reject\w*|distractors?"
    r"|not (?:correct|right|it|this|the (?:answer|one)))\b|\Ano\b(?! \w)|[❌✗✘]",
    re.IGNORECASE,
)
_SECOND_THOUGHT = re.compile(
    r"\b(?:wait|actually|correction|i meant?|sorry|oops|maybe|perhaps)\b|[.\n] ?(?:or|no)\b", re.I
)
_WRAPPED = re.compile(r"\\(?:text|textbf|mathrm|mathbf)\{([^{}]*)\}")
_FIRST_SENTENCE = re.compile(r"(.+?)(?:[.。!]\s|[。，]|,? (?:because|since)\b)")
# Before a word, `A` and `I` are words themselves.
_LETTER_IN_PROSE = re.compile(r"(?<![\w'’°-])(?!(?:A|I) (?!(?:or|and|is)\b)[a-z]|I['’])[A-Z]{1,2}(?![\w'’-])")
_DENIAL = re.compile(r"\b(?:not|no|none|never|neither|wrong|incorrect|except)\b|n['’]t\b|不", re.IGNORECASE)


def with_text(choices: Mapping[str, str], text: str) -> list[str]:
    """The letters of the choices that have this text. Letter case counts only where it tells two apart."""
    exact = [letter for letter, own in choices.items() if own == text]
    return exact or [letter for letter, own in choices.items() if own.casefold() == text.casefold()]


def picks_in(answer: str, choices: Mapping[str, str], in_prose: bool = False) -> set[str | None]:
    """The letters that the answer could be picking: one where that is clear. None among them stands for no choice.

    A pick is the whole answer; or else what it declares; or else its first or last line. With `in_prose`, a choice
    that is only mentioned counts as well.
    """
    answer = answer.strip()
    answer = answer if with_text(choices, answer) else stated_in_json(answer).strip()
    if whole := _named(answer, choices):
        return whole
    start, picks = _declared(answer, choices) or _on_a_line(answer, choices)
    if picks:
        return picks | {None} if _SECOND_THOUGHT.search(answer, start) else picks
    return _mentioned(answer, choices) if in_prose else set()


def _declared(answer: str, choices: Mapping[str, str]) -> tuple[int, set[str | None]] | None:
    """What the answer last boxes or calls its answer, with all that it chooses after that; and where that starts."""
    final = boxes_in(answer) or [match.span(2) for match in _TAGGED.finditer(answer)]
    final = final or [(match.end(), len(answer)) for match in _DECLARED.finditer(answer)]
    found = [(start, _stated(answer[start:end], choices)) for start, end in final[-1:]]
    for pattern in (_CHOSEN, _CALLED_RIGHT):
        later = pattern.finditer(answer, final[-1][0] if final else 0)
        found += [(match.start(1), picks) for match in later if (picks := _stated(match[1], choices))]
    return (min(start for start, _ in found), set().union(*(picks for _, picks in found))) if found else None


def _stated(text: str, choices: Mapping[str, str]) -> set[str | None]:
    """The choices that a text's first line or sentence names. One that only opens the list of them is in doubt."""
    line, following, *_ = (each.strip() for each in f"{text}\n".split("\n", 2))
    line = _WRAPPED.sub(r"\1", line)
    sentence = _FIRST_SENTENCE.match(line)
    picks = _named(line, choices) or (_named(sentence[1], choices) if sentence else set())
    listed = _LETTER_AND_MORE.fullmatch(following)
    return picks | _named(following, choices) if picks and listed and _by_text(listed[2], choices) else picks


def _on_a_line(answer: str, choices: Mapping[str, str]) -> tuple[int, set[str | None]]:
    """The choice that the first or last line names, and where what could take it back starts."""
    lines = [line.strip() for line in answer.splitlines() if line.strip()] or [""]
    by_line = [_named(line, choices) for line in lines]
    opening = _stated(lines[0], choices)
    # An answer that lists the choices again has picked none of them.
    if len(set().union(*by_line) - {None}) > 1:
        return 0, set()
    if not by_line[-1]:
        return 0, opening
    said = (_named(match[1], choices) for match in _PREDICATE.finditer("\n".join(lines[:-1])))
    heading = next((line for line in reversed(lines[:-1]) if line.rstrip("*_").endswith(":")), "")
    is_ruled_out = _RULING_OUT.search(heading) or _DENIAL.search(heading)
    return len(answer), by_line[-1].union(opening, *said, [None] if is_ruled_out else [])


def _named(text: str, choices: Mapping[str, str]) -> set[str | None]:
    """The choices that all of a line names: by letter, by text, by both, or by a letter and then more."""
    picks: set[str | None] = {*_by_text(text, choices)}
    if (alone := _LETTER_ALONE.fullmatch(text)) and alone[1].upper() in choices:
        # A bare `a` beside a choice that reads `a` is that text, since letters are shown as capitals.
        return picks if picks and not alone[1].isupper() else picks | {alone[1].upper()}
    if picks:
        return picks
    if (bare := undecorated(text)) != text and (picks := _named(bare, choices)):
        return picks
    if (both := _TEXT_AND_LETTER.fullmatch(text)) and both[2] in _by_text(both[1], choices):
        return {both[2]}
    if not (both := _LETTER_AND_MORE.fullmatch(text)) or (letter := both[1].upper()) not in choices:
        return set()
    rest = both[2].strip()
    if said := _by_text(rest, choices) or _by_text(rest.rstrip("*_.$"), choices):
        return {letter if letter in said else None}
    return _explained(letter, rest, choices) if both[1].isupper() else set()


def _explained(letter: str, rest: str, choices: Mapping[str, str]) -> set[str | None]:
    """The picks of a letter with more after it. Once it has named its own text, only letters make other picks."""
    sentence = _FIRST_SENTENCE.match(rest)
    if sentence and letter in _by_text(sentence[1], choices):
        others: set[str | None] = {*choices.keys() & _LETTER_IN_PROSE.findall(rest)}
    else:
        others = _mentioned(rest, choices)
    return {letter, None} | others if _RULING_OUT.search(rest) or _SECOND_THOUGHT.search(rest) else {letter} | others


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
