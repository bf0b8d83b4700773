"""Finds a judge's own ruling in its reply, which may have prose around it, and may quote what it grades."""

import json
import re
from collections.abc import Collection, Iterator
from typing import Any

from pact.evals.judge import words_of

_FENCED = re.compile(r"<(data-[0-9a-f]{12})>(.*?)</\1>", re.DOTALL)
_A_VALUE = r"""[\\"'*`]*\s*[:=][\s"'*`]*(true\b|false\b|yes\b|no\b|[\d\[])"""
_ESCAPE = re.compile(r"\\[nrt]")


def fenced_in(prompt: str) -> str:
    """All of a prompt that is fenced as data."""
    return "\n".join(text for _, text in _FENCED.findall(prompt))


def ruling_in(reply: str, keys: Collection[str], graded: str) -> dict[str, Any]:
    """The JSON object with some of `keys` that a reply states. One that only repeats `graded` is not the judge's.

    Raises ValueError unless there is one, all agree but for their `reason`, and none is written in another way.
    """
    found, rest = [], reply
    for written, value in _objects_in(reply):
        if not value.keys().isdisjoint(keys):
            found.append(value)
            rest = rest.replace(written, "")
    deciding = "|".join(re.escape(key) for key in keys if key != "reason")
    if not found or (deciding and re.search(rf"\b({deciding}){_A_VALUE}", rest, re.IGNORECASE)):
        raise ValueError("it is not one whole JSON object with the keys that were asked for")
    quotable = f" {words_of(_ESCAPE.sub(' ', graded))} "
    own = [each for each in found if not _is_quoted(each, quotable)]
    if not own:
        raise ValueError("its JSON only repeats the text that is graded; rule in your own words")
    if len({json.dumps(each | {"reason": ""}, sort_keys=True) for each in own}) > 1:
        raise ValueError("it has several rulings that differ")
    return own[-1]


def _objects_in(text: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each outermost JSON object, as it is written and as its value."""
    decoder, start = json.JSONDecoder(object_pairs_hook=_without_repeats, strict=False), text.find("{")
    while start >= 0:
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            end = start + 1
        else:
            yield text[start:end], value
        start = text.find("{", end)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    whole = dict(pairs)
    if any(whole[key] is not value and whole[key] != value for key, value in pairs):
        raise ValueError("a key has two values")
    return whole


def _is_quoted(ruling: dict[str, Any], quotable: str) -> bool:
    """Whether the words of each key and its value stand in `quotable`, whatever their quotes and order."""
    texts = {key: words_of(_ESCAPE.sub(" ", json.dumps(value, ensure_ascii=False))) for key, value in ruling.items()}
    said = [f" {words_of(key)} {text} " for key, text in texts.items() if text]
    return bool(said) and all(each in quotable for each in said)
