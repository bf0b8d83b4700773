"""Keeps API keys out of what an import writes."""

import os
import re
from collections.abc import Collection

WITHHELD = "withheld-by-pact"
KEY_NAME = re.compile(r"(api[-_]?key|(secret|access|private)[-_]?key|secret|token|password|authorization)$", re.I)
_VARIABLE = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$")
_SHORTEST = 8
# A key is told from a word, or from the name of a variable, by its length and by a digit and a small letter.
_KEY = r"(?-i:(?=[\w.+/=-]*\d)(?=[\w.+/=-]*[a-z]))[\w.+/=-]{12,200}+"
_ASSIGNED = re.compile(
    r"""(?:[_-]key|apikey|secret|token|password|authorization)["']?\]?(?:\s*:\s*str)?\s*[:=,]\s*(?:\w+\()?"""
    rf"""["'`](?:Bearer )?({_KEY})["'`]""",
    re.I,
)
_OF_A_PROVIDER = re.compile(r"\b(sk-(?=[\w-]*\d)[\w-]{20,})")
_IN_A_URL = re.compile(r"://[^\s/:@]+:([^\s/@{}$]+)@")


def variable_holding(key: str) -> str | None:
    """The environment variable that a key came from."""
    names = sorted(name for name, value in os.environ.items() if key and value == key)
    return next((name for name in names if _VARIABLE.search(name)), names[0] if names and len(key) >= 16 else None)


def without_keys(text: str, known: Collection[str] = ()) -> str:
    """Less the environment's keys, the `known` ones, and what looks like one. Code keeps its syntax and its lines."""
    held = (value for name, value in os.environ.items() if _VARIABLE.search(name))
    for key in (key for key in (*known, *held) if len(key) >= _SHORTEST):
        # One that could be a word counts only as a whole literal.
        could_be_a_word = key.replace("-", "").replace("_", "").isalpha() and len(key) < 20
        pattern = rf"""(?<=["'`]){re.escape(key)}(?=["'`])""" if could_be_a_word else re.escape(key)
        text = re.sub(pattern, WITHHELD, text)
    for form in (_ASSIGNED, _OF_A_PROVIDER, _IN_A_URL):
        text = form.sub(lambda found: found[0].replace(found[1], WITHHELD), text)
    return text
