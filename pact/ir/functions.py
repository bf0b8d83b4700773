"""The functions and operators of the expression language. One that raises gives null."""

import json
import operator
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import orjson

MOST_ITEMS = 1000
_LONGEST = 10_000_000
_NUMBER = re.compile(r"(?:(?<![\w-])-)?\d+(?:,\d{3})*(?:\.\d+)?")


def as_text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def scalars_in(value: Any) -> Iterator[Any]:
    """All in a JSON value that is no map and no list, at any depth, less the keys."""
    if isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from scalars_in(each)
    else:
        yield value


def texts_within(value: Any) -> Iterator[str]:
    return (each for each in scalars_in(value) if isinstance(each, str))


def _add(first: Any, second: Any) -> Any:
    """`+`. Text takes anything after it. A loop that doubles a value stops at `_LONGEST`."""
    total = first + (as_text(second) if isinstance(first, str) else second)
    return total[:_LONGEST] if isinstance(total, str | list) else total


def _multiply(first: Any, second: Any) -> float:
    product = float(first) * float(second)
    return int(product) if product.is_integer() else product


def _split(text: Any, separator: str) -> list[str]:
    return [part.strip() for part in as_text(text).split(separator) if part.strip()]


def _number(text: Any) -> float:
    return _multiply(_NUMBER.findall(as_text(text))[-1].replace(",", ""), 1)


def _match(text: Any, pattern: str) -> str:
    found = [*re.finditer(pattern, as_text(text))][-1]
    return found[found.lastindex or 0]


def _vote(items: Any, keys: Any = None) -> Any:
    """The first of the items whose key is the most common. Letter case, space and a last full stop do not count."""
    ballots = [as_text(key).strip().rstrip(".").casefold() for key in (items if keys is None else keys)]
    counts = Counter(filter(None, ballots))
    return items[ballots.index(counts.most_common(1)[0][0]) if counts else 0]


def _sort(items: Any, keys: Any) -> list[Any]:
    """The items in the order of their keys, less those whose key is null."""
    pairs = (pair for pair in zip(items, keys, strict=True) if pair[1] is not None)
    return [item for item, _ in sorted(pairs, key=operator.itemgetter(1))]


OPERATORS: dict[str, Callable[[Any, Any], Any]] = {"+": _add, "-": operator.sub, "*": _multiply, "/": operator.truediv}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "if": lambda condition, then, otherwise=None: then if condition else otherwise,
    "len": lambda value: len(value or ()),
    "range": lambda count: list(range(min(count, MOST_ITEMS))),
    "take": lambda items, count: items[:count],
    "drop": lambda items, count: items[count:],
    "cycle": lambda items, position: items[position % len(items)],
    "unique": lambda items: list({as_text(item): item for item in items}.values()),
    "sort": _sort,
    "vote": _vote,
    "join": lambda items, separator="\n": as_text(separator).join(map(as_text, items)),
    "split": _split,
    "lines": lambda text: _split(text, "\n"),
    "lower": lambda text: as_text(text).strip().lower(),
    "number": _number,
    "json": lambda text: orjson.loads(as_text(text)),
    "match": _match,
    "object": lambda keys, values: dict(zip(map(as_text, keys), values, strict=True)),
    "replace": lambda text, pattern, new: re.sub(pattern, lambda _: as_text(new), as_text(text)),
}
