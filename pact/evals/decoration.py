"""Tells a text from the full stop, Markdown, quotes, LaTeX delimiters or JSON that a model puts around it."""

import re
from typing import NamedTuple

from pact.evals.latex import boxes_in, formula_in
from pact.ir.functions import as_text
from pact.ir.json_schema import json_in

CODE = re.compile(r"[{}\[\]<>=`\\]|\w\(")
"""Found in a text that looks like code or JSON."""

_RESULT_KEYS = ("finalanswer", "answer", "result")
_MOST_LAYERS = 8
_STOPS = ".。．｡।॥۔։።။។"
_QUOTES = ('""', "''", "“”", "‘’", "„“", '„"', "„”", "«»", "»«", "‹›", "「」", "『』")
# `__init__` is a name, and not `init` in bold.
_DUNDERS = (
    "init|new|del|main|name|file|line|doc|all|dict|class|slots|str|repr|len|call|iter|next|enter|exit|eq|lt|gt|hash"
    "|add|sub|mul|bool|contains|[gs]et(?:item|attr)?|future|version|import|module|path|proto|func|pycache"
)
# Each has the `inner` text. The first that fits is taken off.
_LAYERS = [
    (kind, re.compile(pattern, re.DOTALL))
    for kind, pattern in (
        ("code", r"```(?:[\w+-]*[ \t]*\r?\n)?(?P<inner>.*[^`])```"),
        ("code", r"(``?)(?P<inner>[^`]+)\1"),
        ("emphasis", r"(\*{1,3})(?P<inner>[^*\s](?:.*[^*\s])?)\1"),
        ("emphasis", rf"(?!__(?i:{_DUNDERS})__)(_{{1,3}})(?P<inner>[^_\s](?:.*[^_\s])?)\1"),
        *(("quotes", f"{pair[0]}(?P<inner>.+){pair[1]}") for pair in _QUOTES),
        # Not the dots of `well...` or `git add .`, nor the factorials `5!` and `n!`.
        # Each looks at the last sign first, so as not to back through a long text.
        ("stop", rf"(?=.*+(?<=[{_STOPS}]))(?P<inner>.*[^\s!{_STOPS}])[{_STOPS}]"),
        ("stop", r"(?=.*+(?<=[!！]))(?![a-zA-Z]!)¡?(?P<inner>.*[^\s\d)!！.])\s?[!！]{1,3}"),
    )
]
_LABEL = re.compile(r"[^\s,;:.!?，、；：]+(?: [^\s,;:.!?]+)?")

_CHOICE = re.compile(r"\(?([^\W\d_])\)")
# Only before letters, for `# 1` is a rank; and a dash only before a word, for `- 5` and `- x` are negative.
_HEADING_OR_BULLET = re.compile(r"\A(?:(?:#{1,6}|[*•]) +(?=[*_`\"(]*[^\W\d_])|[-+] +(?=[*_`\"]*[^\W\d_]{2}))")


class _Parts(NamedTuple):
    """A text, parted from the decoration around it."""

    core: str
    layers: dict[str, str]
    """The innermost closing sign of each kind that was around it."""


def _parts(text: str, kinds: tuple[str, ...] = ("code", "emphasis", "quotes", "stop")) -> _Parts:
    layers: dict[str, str] = {}
    for _ in range(_MOST_LAYERS):
        fitting = ((kind, layer.fullmatch(text)) for kind, layer in _LAYERS if kind in kinds)
        kind, match = next(((kind, match) for kind, match in fitting if match), ("", None))
        if match is None or not match["inner"].strip():
            break
        layers[kind] = text[match.end("inner") :].strip()
        text = match["inner"].strip()
    choice = _CHOICE.fullmatch(text) if "quotes" in kinds else None
    return _Parts(choice[1] if choice else text, layers)


def undecorated(text: str) -> str:
    """A trimmed text without the full stop, Markdown and quotes around it."""
    return _parts(text).core


def stated_in_json(text: str) -> str:
    """The `answer` or `result` of a JSON object that has one; or else all the text."""
    try:
        parsed = json_in(text) if "{" in text else None
    except ValueError:
        return text
    fields = (
        {re.sub("[_ ]", "", key.lower()): value for key, value in parsed.items()} if isinstance(parsed, dict) else {}
    )
    return next((as_text(fields[key]) for key in _RESULT_KEYS if key in fields), text)


def _is_same_formula(answer: str, wanted: str) -> bool:
    """Whether they differ only in LaTeX's delimiters. A box that is expected must be there, and JSON is no formula."""
    if '"' in wanted or not any(sign in answer or sign in wanted for sign in "$\\"):
        return False
    said = undecorated(answer)
    formula = formula_in(said)
    is_delimited = formula != said or formula_in(wanted) != wanted
    return is_delimited and formula == formula_in(wanted) and len(boxes_in(said)) >= len(boxes_in(wanted))


def same_but_for_decoration(answer: str, wanted: str) -> bool:
    """Whether two trimmed texts differ only in what is around them.

    The answer may add to what `wanted` has, and never has other signs in its place. It may lack them only where
    `wanted` is a label of one or two words, since a sentence's punctuation may be the point.
    Code may differ only in its fence or backticks.
    """
    if _is_same_formula(answer, wanted):
        return True
    bare = _parts(wanted)
    if CODE.search(bare.core):
        return _parts(answer, ("code",)).core == _parts(wanted, ("code",)).core
    is_label = bool(_LABEL.fullmatch(bare.core)) and "_" not in bare.layers.get("emphasis", "")
    said = _parts(answer)
    if is_label and said.core != bare.core:
        said = _parts(_HEADING_OR_BULLET.sub("", answer))
    if said.core != bare.core:
        return False
    return all(said.layers[kind] == signs if kind in said.layers else is_label for kind, signs in bare.layers.items())
