"""When a value that a model gave is the one that was wanted."""

import json
import unicodedata
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

ANY_OF = "$any_of"
OPTIONAL = "$optional"


class ValueRules(NamedTuple):
    """What a check changes in how an argument is compared."""

    ignored: str = ""
    """The characters that do not count in text."""
    exact_numbers: bool = False
    """Whether `2` and `2.0` differ."""


def same(wanted: Any, got: Any) -> bool:
    """Whether two values match. Text is trimmed and its case ignored; a table's `"7"` is also the number 7."""
    if isinstance(wanted, str) and isinstance(got, str):
        return folded(wanted) == folded(got)
    if isinstance(wanted, str):
        try:
            # orjson would round a whole number of over 64 bits.
            wanted = json.loads(wanted.lower() if isinstance(got, bool) else wanted)
        except (ValueError, RecursionError):
            return False
    if isinstance(wanted, Mapping) and isinstance(got, Mapping):
        return wanted.keys() == got.keys() and all(same(value, got[name]) for name, value in wanted.items())
    if isinstance(wanted, list) and isinstance(got, list):
        return len(wanted) == len(got) and all(map(same, wanted, got))
    return isinstance(wanted, bool) == isinstance(got, bool) and bool(wanted == got)


def includes(wanted: Mapping[str, Any], got: Mapping[str, Any]) -> bool:
    """Whether a call has at least the `wanted` arguments. An id written `1042` is also the text `"1042"`."""
    return not unmet(wanted, got, ValueRules())


def unmet(wanted: Mapping[str, Any], got: Mapping[str, Any], rules: ValueRules) -> list[str]:
    """The `wanted` arguments that a call lacks or has another value for."""
    return [
        name
        for name, value in wanted.items()
        if not (is_optional(value) and got.get(name) is None) and not (name in got and _fits(value, got[name], rules))
    ]


def is_pattern(wanted: Any) -> bool:
    """Whether a wanted value stands for several: it has `$any_of`, `$optional` or both."""
    return isinstance(wanted, Mapping) and (ANY_OF in wanted or OPTIONAL in wanted)


def is_optional(wanted: Any) -> bool:
    return isinstance(wanted, Mapping) and wanted.get(OPTIONAL) is True


def example_of(wanted: Any) -> Any:
    """One value that fits: the first of each `$any_of`, and nothing that is `$optional`."""
    if is_pattern(wanted):
        return example_of(wanted[ANY_OF][0])
    if isinstance(wanted, Mapping):
        return {name: example_of(value) for name, value in wanted.items() if not is_optional(value)}
    return [*map(example_of, wanted)] if isinstance(wanted, list) else wanted


def _fits(wanted: Any, got: Any, rules: ValueRules) -> bool:
    if is_pattern(wanted):
        return ANY_OF not in wanted or any(_fits(choice, got, rules) for choice in wanted[ANY_OF])
    if isinstance(wanted, Mapping) and isinstance(got, Mapping):
        return got.keys() <= wanted.keys() and not unmet(wanted, got, rules)
    if isinstance(wanted, list) and isinstance(got, list):
        return len(wanted) == len(got) and all(_fits(*pair, rules) for pair in zip(wanted, got, strict=True))
    if rules.exact_numbers and isinstance(wanted, float) != isinstance(got, float):
        return False
    if rules.ignored and isinstance(wanted, str) and isinstance(got, str):
        wanted, got = (text.translate(dict.fromkeys(map(ord, rules.ignored))) for text in (wanted, got))
    return same(wanted, got) or same(got, wanted)


def paired(wanted: int, made: int, fits: Callable[[int, int], bool]) -> dict[int, int]:
    """A maximum matching of `wanted` to `made` items under `fits`: the wanted item's number, by the made item's."""
    options = [[other for other in range(made) if fits(one, other)] for one in range(wanted)]
    pairs: dict[int, int] = {}

    def place(one: int, tried: set[int]) -> bool:
        for other in sorted(options[one], key=pairs.__contains__):
            if other not in tried:
                tried.add(other)
                if other not in pairs or place(pairs[other], tried):
                    pairs[other] = one
                    return True
        return False

    for one in range(wanted):
        place(one, set())
    return pairs


def folded(text: str) -> str:
    """Text as `same` compares it."""
    return unicodedata.normalize("NFC", text.strip()).casefold()
