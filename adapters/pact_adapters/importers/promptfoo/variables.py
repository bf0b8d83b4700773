"""A test's variables, as promptfoo has them by the time that it renders a prompt."""

import math
import mimetypes
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from pact.evals.ecma import SPACE
from pact.exchange.source import Part
from pact_adapters.importers.promptfoo.files import FILE, ConfigFiles, Unmappable
from pact_adapters.importers.promptfoo.templates import OPENING, TemplateScope, bounded, dumped, shown

MAX_COMBINATIONS = 10_000

_MENTION = re.compile(r"\{\{\s*(\w+)\s*\}\}", re.ASCII)
_PASSES = 5
_MEDIA = ("image/", "audio/", "video/", "application/pdf")


@dataclass
class VariableSet:
    """One combination of a test's variables."""

    parts: Mapping[str, Part]
    values: dict[str, Any] = field(default_factory=dict)
    made_of: dict[str, list[Part]] = field(default_factory=dict)
    """For each, the files and other variables that went into it."""

    def used(self, scope: TemplateScope) -> Iterator[Part]:
        """The parts that went into a case: only those that a template has read."""
        for name, *steps in sorted(scope.read, key=str):
            if part := self.parts.get(str(name)):
                for step in steps:
                    part = part[step]
                yield from (part, *self.made_of[str(name)])


def variable_sets(
    parts: Mapping[str, Part], files: ConfigFiles, expanding: bool, stored: set[str]
) -> Iterator[VariableSet]:
    """Each combination of a test's lists and file patterns. `stored` variables hold other tests' answers."""
    choices = []
    for part in parts.values():
        value = files.plain(part.value)
        if expanding and isinstance(value, str) and value.startswith(FILE):
            choices.append([FILE + name for name in files.existing(value, part)])
        else:
            listed = expanding and isinstance(value, list) and value and isinstance(value[0], str)
            choices.append(value if listed else [value])
    if math.prod(map(len, choices)) > MAX_COMBINATIONS:
        raise Unmappable(f"its variables have over {MAX_COMBINATIONS:,} combinations")
    for combination in product(*choices):
        variables = VariableSet(parts)
        for name, value in zip(parts, combination, strict=True):
            variables.made_of[name] = []
            value = _loaded(value, parts[name], files, variables.made_of[name]) if isinstance(value, str) else value
            variables.values[name] = value.removesuffix("\n") if isinstance(value, str) else value
        _resolve(variables)
        variables.values |= {name: Unmappable(f"`{name}` holds another test's answer") for name in stored}
        yield variables


def _loaded(value: str, at: Part, files: ConfigFiles, used: list[Part]) -> str:
    if value.startswith("package:"):
        raise Unmappable("a variable is given by code, and an import runs none")
    if not value.startswith(FILE):
        return value
    name = files.existing(value, at)[0]
    if (mimetypes.guess_type(name)[0] or "").startswith(_MEDIA) or name.lower().endswith((".webp", ".m4a", ".flac")):
        raise Unmappable("a variable is an image, a recording or a PDF; such files go in a case's `media`")
    is_yaml = name.endswith((".yaml", ".yml"))
    used.append(part := files.tree(name) if is_yaml else files.text(name))
    return dumped(files.plain(part.value)) if is_yaml else str(part.value.strip(SPACE))


def _resolve(variables: VariableSet) -> None:
    """Fills in the variables that name each other: one mention in each, in each pass."""
    values = variables.values
    for _ in range(_PASSES):
        for name, value in values.items():
            if isinstance(value, str) and (mention := _MENTION.search(value)) and values.get(mention[1]) is not None:
                values[name] = bounded(value.replace(mention[0], shown(values[mention[1]]), 1))
                parts = {id(each): each for each in (*variables.made_of[name], *variables.made_of[mention[1]])}
                variables.made_of[name] = [*parts.values(), variables.parts[mention[1]]]
    for name, value in values.items():
        if _has_template(value):
            raise Unmappable(f"the variable `{name}` holds a template, which promptfoo may render again")


def _has_template(value: Any, nested: bool = False) -> bool:
    if isinstance(value, str):
        return bool(re.search(r"\{\{.*\benv\b|^file://", value) if nested else OPENING.search(value))
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return any(_has_template(child, True) for child in children)
