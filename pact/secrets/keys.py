"""Finds keys and passwords in code and settings, by their names, places and shapes."""

import os
import re
from collections.abc import Collection, Sequence

from pact.secrets import SHORTEST, held_secrets, names_a_secret

WITHHELD = "withheld-by-pact"
NEVER_COPIED = "it may be a secret, which is never copied"
KEY_NAME = re.compile(
    r"(api[-_]?key|(secret|access|private)[-_]?key|secret|token|passw(or)?d|authorization|credentials?)$", re.I
)
PRIVATE_MAP = re.compile(r"(\w+_)?(headers|query)|query_?params|envs?|environment", re.I)
"""The name of a map of variables, headers or a URL's parameters, in which a key may go by any name."""
_PRIVATE_NAME = re.compile(r"key|token|secret|pass|pwd|credential|cookie|auth|(^|_)pat($|_)", re.I)
_NO_WORD = re.compile(r"\d\W*[^\W\d]|[^\W\d]\W*\d|[^\W_]{20}")
_PLACEHOLDER = re.compile(r"(\w+ )?(\$\w+|\$\{[\w.]+\}|\{\{.*\}\})")
# A key is told from a word, or from the name of a variable, by its length and by a digit and a small letter.
_KEY = r"(?-i:(?=[\w.+/=-]*\d)(?=[\w.+/=-]*[a-z]))[\w.+/=-]{12,200}+"
_ASSIGNED = re.compile(
    r"""(?:[_-]key|apikey|secret|token|password|authorization)["']?\]?(?:\s*:\s*str)?\s*[:=,]\s*(?:\w+\()?"""
    rf"""["'`](?:Bearer )?({_KEY})["'`]""",
    re.I,
)
_PREFIX = (
    r"[sprg]s?k[-_]|gh[pousr]_|github_pat_|gl(?:pat|sa)[-_]|xox[a-z]-|xapp-|hf_|AIza|ya29\.|GOCSPX-|npm_|pypi-|SG\."
    r"|shp(?:at|ss|ca)_|whsec_|do[opr]_v1_|dckr_pat_|ntn_|r8_|hvs\.|lsv2_|sq0[a-z]{3}-|(?:tvly|xai|pplx|nvapi)-"
)
# A run of letters and digits that no name of a model, a file or a variable has.
_RANDOM = r"(?=[\w.-]{0,200}?(?:[A-Za-z\d]{16}|\d[A-Za-z]+\d+[A-Za-z]|[A-Za-z]\d{8}))"
KEY_SHAPES = (
    r"(?P<value>-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"(?=(?:[\r\n]|\\+[rn])(?:\s|\\+[rn]){0,200}[A-Za-z0-9+/]{3}|[\s\"'+,]{0,200}[A-Za-z0-9+/]{40})"
    r"[\s\S]*?(?:-----END [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----|\Z))",
    r"(?<![\w-])(?P<value>eyJ[\w-]{6,}\.[\w-]{8,}\.[\w-]*)",
    rf"(?<![A-Za-z\d])(?P<value>(?:{_PREFIX}){_RANDOM}[\w-]{{16,}}(?:\.[\w-]{{16,}})*)",
    r"\b(?P<value>(?:AKIA|ASIA)[A-Z0-9]{16})\b",
    # Most other makers put their own name and a word such as `live` before the random part.
    r"(?<![\w-])(?P<value>(?:[A-Za-z\d]{1,20}[_-]){0,2}(?:live|sk|api|key|pat|tok|token|secret)[_-]"
    r"(?=[A-Za-z]{0,200}\d)(?=\d{0,200}[A-Za-z])[A-Za-z\d]{16}[\w-]*)",
    r"(?<!\d)(?P<value>\d{8,10}:AA[\w-]{30,})",
    r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/(?P<value>[\w/-]{20,})",
)
"""Patterns whose group `value` is a key, whatever stands around it."""
_OF_A_PROVIDER = re.compile("|".join(shape.replace("?P<value>", "") for shape in KEY_SHAPES[1:]))
PRIVATE_KEY = re.compile(KEY_SHAPES[0])
"""With a body, on the next line or run together, so that prose may name the header."""
_EXPORTED = re.compile(rf"""(?:(?:KEY|SECRET|TOKEN|PASSWORD)=(?:\\?["'])?|Bearer )({_KEY})""")
_STAND_IN = re.compile(
    rf"{WITHHELD}|[<\[].*|(?:my|your)?[_-]?(?:pass(?:word)?|pwd?|secret|token)|.*(?:xxx|\*\*\*).*", re.I
)
_IN_A_LOGIN = re.compile(r"://[^\s/:@]*:([^\s/@{}$]+)@")
_IN_A_QUERY = re.compile(rf"[?&][\w-]{{0,40}}(?:key|token|secret|sig|signature|password|appid)=({_KEY})", re.I)
_PRIVATE_URL = re.compile(
    r"\s*https?://(?:[^\s/@{}$]+@|[^\s?]*\?\S*?(?:key|token|secret|sig|signature|password|appid)=[^{$&])", re.I
)
_SETTING = re.compile(r"([\w-]+)(?:=|: )(.+)", re.DOTALL)


def is_key(text: str, name: str = "", holder: str = "") -> bool:
    """Whether a value may be or hold one, as the entry `name` of the map `holder`."""
    if not text or _PLACEHOLDER.fullmatch(text):
        return False
    if KEY_NAME.search(name) or _OF_A_PROVIDER.search(text) or PRIVATE_KEY.search(text):
        return True
    if "://" in text and (_IN_A_LOGIN.search(text) or _IN_A_QUERY.search(text) or _PRIVATE_URL.match(text)):
        return True
    return bool(PRIVATE_MAP.fullmatch(holder) and (_PRIVATE_NAME.search(name) or _NO_WORD.search(text)))


def keys_among(words: Sequence[str]) -> list[str]:
    """The keys in a command: after a flag such as `--token`, in `TOKEN=…` or a header, or by their shape."""
    found = []
    for before, word in zip(("", *words), words, strict=False):
        flag = before if re.fullmatch(r"-[\w-]+", before) and not word.startswith("-") else ""
        setting = _SETTING.fullmatch(word)
        holder = "env" if flag in ("-e", "--env") else ""
        if is_key(word, flag) or (setting and is_key(setting[2], setting[1], holder)):
            found.append(word)
    return found


def variable_holding(key: str) -> str | None:
    """The environment variable that a key came from."""
    names = sorted(name for name, value in os.environ.items() if key and value == key)
    return next(filter(names_a_secret, names), names[0] if names and len(key) >= 16 else None)


def without_keys(text: str, known: Collection[str] = ()) -> str:
    """Withholds the environment's keys, the `known` ones, and what looks like one. Code keeps its syntax and lines."""
    for key in (key for key in (*known, *held_secrets()) if len(key) >= SHORTEST):
        # One that could be a word counts only as a whole literal.
        could_be_a_word = key.replace("-", "").replace("_", "").isalpha() and len(key) < 20
        pattern = rf"""(?<=["'`]){re.escape(key)}(?=["'`])""" if could_be_a_word else re.escape(key)
        text = re.sub(pattern, WITHHELD, text)
    for form in (PRIVATE_KEY, _ASSIGNED, _OF_A_PROVIDER, _IN_A_LOGIN, _IN_A_QUERY):
        text = form.sub(_withheld, text)
    return text


def _withheld(found: re.Match[str]) -> str:
    key = found[found.lastindex or 0]
    return found[0].replace(key, WITHHELD + "\n" * key.count("\n"))


def keys_within(text: str) -> list[str]:
    """The keys of the environment that a text holds, and what looks like one in it."""
    held = [key for key in held_secrets() if len(key) >= 12 and key in text]
    forms = (PRIVATE_KEY, _ASSIGNED, _EXPORTED, _OF_A_PROVIDER, _IN_A_LOGIN, _IN_A_QUERY)
    shaped = (found[found.lastindex or 0] for form in forms for found in form.finditer(text))
    return [*held, *(key for key in shaped if not _STAND_IN.fullmatch(key))]


def lines_with_keys(text: str, kept: str) -> list[int]:
    """The numbers of the lines that differ in `kept`, which is what `without_keys` made of the text."""
    pairs = zip(text.split("\n"), kept.split("\n"), strict=False)
    return [line for line, (before, after) in enumerate(pairs, 1) if before != after]
