"""Reads what a program printed as lines of words, with a mask wherever it only passes on a reworded answer."""

import html
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from pact.ir.functions import texts_within
from pact.ir.json_schema import json_in
from pact.ir.writing_systems import MARKS, UNSPACED

WORDS_OF_A_NAME = 3
"""A text of up to so many words is a label or a name, which must match. A longer one may be worded in other ways."""
NUMBER = "#"
_MASK = "…"
_GRAM = WORDS_OF_A_NAME + 1
_SEPARATORS = frozenset("\t|,;:=")
"""They are not compared, but show where the program has cut an answer into fields."""
_LETTER = rf"(?:[^\W_{UNSPACED}]|[{MARKS}])"
_SYMBOL = "[\u2190-\u23ff\u25a0-\u27bf\u2b00-\u2bff\U0001f300-\U0001faff]"
_TOKEN = re.compile(
    rf"(?:(?<![\w-])-(?=\d))?{_LETTER}+(?:(?:[-_]|(?<=\d)[.:/](?=\d)){_LETTER}+)*"
    rf"|[^\W_]|{_SYMBOL}|(?<![^\s\[(])[!?+]+(?![^\s\])])|[\t|,;:=]"
)
_ESCAPE = re.compile(r"\\u(d[89ab]\w\w)\\u(d[c-f]\w\w)|\\u([0-9a-f]{4})|\\([nrt\\])", re.IGNORECASE)
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")
_TAG = re.compile(r"</?(?:p|br|[uo]l|li|strong|em|[bi]|h\d|code|pre) ?/?>")
_SIZES = frozenset(("chars", "characters", "words", "length", "len", "bytes"))
_MID_SENTENCE = re.compile(r"[,'’-]? ?\w")

Words = tuple[str, ...]


class Rewording(NamedTuple):
    """The captured answer to one call, and the other one that the program has now been given."""

    before: str
    now: str


class Line(NamedTuple):
    """One line of the output. A passed-on answer of several lines is within one."""

    words: Words
    text: str


class Printed(NamedTuple):
    """One run's output."""

    lines: list[Line]
    passed_on: Counter[Words]
    """What the masks stand for."""


class _Text:
    """A text with its escapes and formatting undone, and its tokens."""

    def __init__(self, written: str) -> None:
        self.text = _TAG.sub(" ", _COLOUR.sub("", html.unescape(_ESCAPE.sub(_unescaped, written))))
        self.found = [*_TOKEN.finditer(self.text)]
        self.tokens = tuple(each[0].casefold() for each in self.found)

    def between(self, start: int, stop: int) -> str:
        return self.text[self.found[start].start() : self.found[stop - 1].end()]


class _Phrases:
    """Finds any of many rows of tokens."""

    def __init__(self, phrases: Iterable[Words]) -> None:
        self._phrases = {*phrases}
        self._lengths = defaultdict[str, set[int]](set)
        for phrase in self._phrases:
            self._lengths[phrase[0]].add(len(phrase))

    def length_at(self, tokens: Words, at: int) -> int:
        """That of the longest which begins there, or 0."""
        rows = (tokens[at : at + length] for length in self._lengths.get(tokens[at], ()))
        return max((len(row) for row in rows if row in self._phrases), default=0)


class OutputReader:
    """Masks both wordings of each answer in every output, so that text which is in one by chance is masked alike."""

    def __init__(self, rewordings: Collection[Rewording]) -> None:
        self._texts = {text: _Text(text) for each in rewordings for text in each}
        self._masks = _masks_of(_wholes_of(each) for each in rewordings)
        self._long = _Phrases(whole for whole in self._masks if _is_prose(whole))
        self._short = _Phrases(whole for whole in self._masks if not _is_prose(whole))
        self._following = defaultdict[Words, set[str]](set)
        for tokens in (each.tokens for each in self._texts.values()):
            for at in range(len(tokens) - _GRAM + 1):
                self._following[tokens[at : at + _GRAM]].update(tokens[at + _GRAM : at + _GRAM + 1])

    def read(self, output: str) -> Printed:
        text = _Text(output)
        masks, passed_on = self._masks_in(text.tokens)
        rows: list[list[tuple[int, int, str]]] = []
        at = end = 0
        while at < len(text.tokens):
            stop, word = masks.get(at, (at + 1, text.tokens[at]))
            if word not in _SEPARATORS:
                if not rows or "\n" in text.text[end : text.found[at].start()]:
                    rows.append([])
                rows[-1].append((at, stop, word))
                end = text.found[stop - 1].end()
            at = stop
        lines: list[Line] = []
        for row in rows:
            words = _without_sizes(_with_masks_joined([word for _, _, word in row]))
            # A list in an answer may have more items or fewer.
            if not (lines and len(words) == 1 and words[0].startswith(_MASK) and words == lines[-1].words):
                lines.append(Line(words, text.between(row[0][0], row[-1][1])))
        return Printed(lines, passed_on)

    def excerpts(self, rewordings: Iterable[Rewording], before: Printed, now: Printed) -> dict[Rewording, Rewording]:
        """What the program printed of each answer that it cut. No judge of the whole answers has compared that."""
        moved = {each for each in before.passed_on | now.passed_on if before.passed_on[each] != now.passed_on[each]}
        phrases, found = [_Phrases(each.passed_on) for each in (before, now)], {}
        for each in rewordings:
            texts = [self._texts[text] for text in each]
            spans = [[*_spans_of(text.tokens, own)] for text, own in zip(texts, phrases, strict=True)]
            parts = [[text.tokens[a:b] for a, b in own] for text, own in zip(texts, spans, strict=True)]
            changed, wholes = [moved.intersection(own) for own in parts], _wholes_of(each)
            is_whole = all(own and own <= wholes for own in changed)
            if parts[0] == parts[1] or not any(changed) or is_whole or _is_preview(texts[0], *spans):
                continue
            shown = (
                [text.between(a, b) for a, b in own if text.tokens[a:b] in kept or not kept]
                for text, own, kept in zip(texts, spans, changed, strict=True)
            )
            found[each] = Rewording(*map("\n".join, shown))
        return found

    def _masks_in(self, tokens: Words) -> tuple[dict[int, tuple[int, str]], Counter[Words]]:
        """The end and the name of each mask, by its start. Whole answers come first, since a part may run over."""
        masks, passed_on, free = dict[int, tuple[int, str]](), Counter[Words](), [*tokens]
        for length_at in (self._long.length_at, self._part_at, self._short.length_at):
            left, at = tuple(free), 0
            while at < len(left):
                if length := length_at(left, at):
                    passed_on[phrase := left[at : at + length]] += 1
                    length += self._is_cut_word(phrase, left[at + length : at + length + 1])
                    masks[at] = at + length, self._masks.get(phrase, _MASK)
                    free[at : at + length] = [""] * length
                at += length or 1
        return masks, passed_on

    def _part_at(self, tokens: Words, at: int) -> int:
        """The length of the prose from an answer that begins there, or 0."""
        if tokens[at] in _SEPARATORS or tokens[at : at + _GRAM] not in self._following:
            return 0
        stop = at + _GRAM
        while stop < len(tokens) and tokens[stop] in self._following[tokens[stop - _GRAM : stop]]:
            stop += 1
        return len(part) if _is_prose(part := _trimmed(tokens[at:stop])) else 0

    def _is_cut_word(self, phrase: Words, after: Words) -> bool:
        if phrase in self._masks or not (after and after[0]) or after[0] in _SEPARATORS:
            return False
        return any(word.startswith(after[0]) for word in self._following.get(phrase[-_GRAM:], ()))


def _unescaped(escape: re.Match[str]) -> str:
    if escape[4]:
        return "\\" if escape[4] == "\\" else "\t" if escape[4] == "t" else " "
    with suppress(ValueError):
        return bytes.fromhex("".join(filter(None, escape.groups()))).decode("utf-16-be")
    return escape[0]


def _is_prose(tokens: Words) -> bool:
    return sum(token not in _SEPARATORS for token in tokens) > WORDS_OF_A_NAME


def _trimmed(tokens: Words) -> Words:
    kept = [at for at, token in enumerate(tokens) if token not in _SEPARATORS]
    return tokens[kept[0] : kept[-1] + 1] if kept else ()


def _wholes_of(rewording: Rewording) -> set[Words]:
    """Both answers, and the texts that only one has in its JSON."""

    def wholes(answer: str) -> set[Words]:
        texts = [answer]
        with suppress(ValueError, RecursionError):
            texts += texts_within(json_in(answer))
        return {_trimmed(_Text(text).tokens) for text in texts}

    return (wholes(rewording.before) ^ wholes(rewording.now)) - {()}


def _masks_of(alike: Iterable[set[Words]]) -> dict[Words, str]:
    """A short answer may also be a word of the program's own, so it shares its mask only with its other wordings."""
    groups: dict[Words, set[Words]] = {}
    for wholes in alike:
        joined = max((groups[whole] for whole in wholes if whole in groups), key=len, default=set())
        new = wholes.union(*(groups[whole] for whole in wholes - joined if whole in groups)) - joined
        joined |= new
        groups |= dict.fromkeys(new, joined)
    masks: dict[Words, str] = {}
    for number, group in enumerate({id(group): group for group in groups.values()}.values()):
        masks |= dict.fromkeys(group, _MASK if all(map(_is_prose, group)) else f"{_MASK}{number}")
    return masks


def _with_masks_joined(words: Sequence[str]) -> list[str]:
    return [word for at, word in enumerate(words) if not (at and word.startswith(_MASK) and word == words[at - 1])]


def _without_sizes(words: Sequence[str]) -> Words:
    """An answer's length changes with its wording."""
    return tuple(
        NUMBER if word[0].isdigit() and _SIZES.intersection(words[max(at - 1, 0) : at + 2]) else word
        for at, word in enumerate(words)
    )


def _spans_of(tokens: Words, phrases: _Phrases) -> Iterator[tuple[int, int]]:
    at = 0
    while at < len(tokens):
        if length := phrases.length_at(tokens, at):
            yield at, at + length
        at += length or 1


def _is_preview(captured: _Text, before: Sequence[tuple[int, int]], now: Sequence[tuple[int, int]]) -> bool:
    """Whether the program prints how an answer begins, up to some length."""
    if [start for start, _ in (*before, *now)] != [0, 0] or not now:
        return False
    return bool(_MID_SENTENCE.match(captured.text, captured.found[before[0][1] - 1].end()))
