"""YAML 1.2 into nodes, from libyaml's events: fast, with lines, and bounded in depth and aliases."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from pact.errors import Diagnostic, PactError, Place, refusal
from pact.ir.scalars import scalar, whole_number
from pact.loader.nodes import SourceNode

MAX_DEPTH = 64
MAX_ALIASED_NODES = 100_000
MAX_ALIASED_CHARACTERS = 2**26

# JSON that libyaml would refuse or alter: an escaped pair of surrogates, and some raw characters.
_JSON_ONLY = re.compile(r"\\\\|(\\ud[89ab][\da-f]{2}\\ud[c-f][\da-f]{2})|([\x7f-\x9f\u2028\u2029])", re.IGNORECASE)
_NUMBER_SIGN = re.compile(r" #\d\S*")


def read_yaml(text: str, name: str, language: str = "YAML") -> SourceNode:
    """Parses YAML into nodes. An empty document is a null node."""
    try:
        return _Composer(yaml.parse(text, yaml.CSafeLoader), text, name).document()
    except yaml.MarkedYAMLError as error:
        place = Place(name, error.problem_mark.line + 1 if error.problem_mark else None)
        began = f" ({error.context}, from line {error.context_mark.line + 1})" if error.context_mark else ""
        raise refusal(place, f"not valid {language}: {error.problem}{began}", "syntax", _fix(text, language)) from None
    except yaml.YAMLError:
        raise refusal(name, "the file holds a control character", "syntax", "save it as plain UTF-8 text") from None


def read_json(text: str, name: str) -> SourceNode:
    """Parses JSON into nodes. It is read as YAML, for the lines."""

    def escaped(match: re.Match[str]) -> str:
        if match[1]:
            return str(json.loads(f'"{match[1]}"'))
        return f"\\u{ord(match[2]):04x}" if match[2] else match[0]

    return read_yaml(_JSON_ONLY.sub(escaped, text.replace("\t", " ")), name, "JSON")


def read_document(text: str, name: str) -> SourceNode:
    """Parses JSON or YAML, by the extension of the file's name."""
    return read_json(text, name) if name.lower().endswith(".json") else read_yaml(text, name)


def _fix(text: str, language: str) -> str:
    if text.lstrip().startswith("```"):
        return "remove the ``` lines around it"
    if pasted := re.search(r"^ *\xa0|:\xa0", text, re.MULTILINE):
        return f"type a plain space for the no-break one on line {text.count(chr(10), 0, pasted.end()) + 1}"
    if language == "JSON":
        return "check the commas, quotes and brackets, and remove comments; an object a line belongs in `.jsonl`"
    return "check the indentation (spaces, not tabs), and put quotes around text that holds `: ` or starts with a sign"


def duplicate(key: str, first: Place, second: Place) -> Diagnostic:
    return Diagnostic(second, f"`{key}` is given twice: here and at {first}", "duplicate-key", "keep one of them")


class _Anchor(NamedTuple):
    """A node that aliases may repeat, with its size once its own aliases are spelled out."""

    node: SourceNode
    values: int
    characters: int
    height: int


class _Composer:
    """Builds nodes from libyaml's events."""

    def __init__(self, events: Iterator[Any], text: str, name: str) -> None:
        self._text = text
        self._events = events
        self._name = name
        self._anchors: dict[str, _Anchor] = {}
        self._count = self._aliased = 0
        self._characters = self._aliased_characters = 0
        self._deepest = 0
        self._faults: list[Diagnostic] = []

    def document(self) -> SourceNode:
        documents = [self._node(next(self._events), 0) for e in self._events if type(e) is yaml.DocumentStartEvent]
        documents = [document for document in documents if document.value is not None]
        if len(documents) > 1:
            raise refusal(documents[1].place, "a second document starts here", "syntax", "give it a file of its own")
        if self._faults:
            raise PactError(*self._faults)
        return documents[0] if documents else SourceNode(None, Place(self._name, 1))

    def _node(self, event: Any, depth: int) -> SourceNode:
        place = Place(self._name, event.start_mark.line + 1)
        kind, count, characters, deepest = type(event), self._count, self._characters, self._deepest
        if kind is yaml.AliasEvent:
            return self._alias(event.anchor, place, depth)
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise refusal(place, f"the YAML tag `{event.tag}` is not read", "syntax", "remove it, or quote the text")
        self._count += 1
        self._deepest = _within_depth(depth, place)
        if kind is yaml.ScalarEvent:
            self._characters += len(event.value)
            node = SourceNode(event.value if event.style or event.tag else scalar(event.value), place, event.value)
            if isinstance(node.value, str) and not (event.style or event.tag):
                node.long_integer = whole_number(event.value)
            if not event.style and (cut := _NUMBER_SIGN.match(self._text, event.end_mark.index)):
                cause = f"`{cut[0].strip()}` would start a comment, and the text would end before it"
                self._faults.append(Diagnostic(place, cause, "syntax", "put quotes around the text"))
        elif kind is yaml.SequenceStartEvent:
            node = SourceNode([], place)
            while type(item := next(self._events)) is not yaml.SequenceEndEvent:
                node.value.append(self._node(item, depth + 1))
        else:
            node = SourceNode(self._mapping(depth, event.flow_style), place)
        if event.anchor:
            size = self._count - count, self._characters - characters, self._deepest - depth
            self._anchors[event.anchor] = _Anchor(node, *size)
        self._deepest = max(self._deepest, deepest)
        return node

    def _alias(self, anchor: str, place: Place, depth: int) -> SourceNode:
        if anchor not in self._anchors:
            raise refusal(place, f"there is no anchor `&{anchor}` above", "syntax", "define it, or quote the text")
        node, size, characters, height = self._anchors[anchor]
        self._count += size
        self._aliased += size
        self._characters += characters
        self._aliased_characters += characters
        self._deepest = max(self._deepest, _within_depth(depth + height, place))
        if self._aliased > MAX_ALIASED_NODES:
            cause = f"aliases repeat more than {MAX_ALIASED_NODES:,} values"
            raise refusal(place, cause, "too-large", "use fewer aliases")
        if self._aliased_characters > MAX_ALIASED_CHARACTERS:
            cause = f"aliases repeat more than {MAX_ALIASED_CHARACTERS >> 20} MiB of text"
            raise refusal(place, cause, "too-large", "put a text that every case shares in the agent's instructions")
        return SourceNode(node.value, place, node.text, node.long_integer)

    def _mapping(self, depth: int, in_braces: bool) -> dict[str, SourceNode]:
        entries: dict[str, SourceNode] = {}
        merged: dict[str, SourceNode] = {}
        while type(event := next(self._events)) is not yaml.MappingEndEvent:
            key = self._node(event, depth + 1)
            if key.text is None:
                raise refusal(key.place, "a key must be plain text", "syntax", "quote text that starts with `{` or `[`")
            value = self._node(next(self._events), depth + 1)
            value.place = key.place
            is_bare = value.value is None and not value.text and not self._text.startswith(":", event.end_mark.index)
            if in_braces and is_bare:
                cause = f"`{key.text[:40]}` has no value: inside braces, a comma ends the text before it"
                self._faults.append(Diagnostic(key.place, cause, "syntax", "put quotes around text that holds a comma"))
            elif key.text == "<<" and not getattr(event, "style", None):
                for source in value.value if isinstance(value.value, list) else [value]:
                    if not isinstance(source.value, dict):
                        raise refusal(key.place, "`<<` can merge only maps", "syntax", "point it at a map's anchor")
                    merged = source.value | merged
            elif key.text in entries:
                self._faults.append(duplicate(key.text, entries[key.text].place, key.place))
            else:
                entries[key.text] = value
        return merged | entries if merged else entries


def _within_depth(depth: int, place: Place) -> int:
    if depth > MAX_DEPTH:
        raise refusal(place, f"values are nested more than {MAX_DEPTH} deep", "too-large", "flatten them")
    return depth
