"""A config's tests, wherever they are written, each as the layers that promptfoo merges."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

from pact.evals.ecma import SPACE
from pact.exchange.source import Part
from pact_adapters.importers.manifest_fields import one_or_many
from pact_adapters.importers.promptfoo.assertions import RUBRIC, PromptfooAssertion, items_in, read_assertions
from pact_adapters.importers.promptfoo.files import FILE, ConfigFiles, Unmappable, followed

EXPECTED = "__expected"

_OPTIONS = ("prefix", "suffix", "disableVarExpansion", "disableDefaultAsserts")
_ELSEWHERE = ("provider", "rubricPrompt", "runSerially", "disableConversationVar")
"""Options that only a judged assertion reads, or that change no mark."""
_FIELDS = ("description", "vars", "assert", "options", "threshold", "metadata")
_CHANGE_THE_MARK = ("provider", "providers", "prompts", "providerOutput", "transform", "postprocess")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,2})?")
_TYPES = (
    "(?:i?contains(?:-all|-any)?|(?:is|contains)-(?:json|html|sql|xml)|equals|regex|starts-with|levenshtein|word-count"
    "|(?:agent|llm|search)-rubric|(?:answer|context|conversation)-relevance|context-(?:faithfulness|recall)|bleu|gleu"
    "|classifier|cost|factuality|finish-reason|g-eval|guardrails|is-refusal|is-valid-(?:openai-)?function-call"
    "|is-valid-openai-tools-call|javascript|latency|pi|meteor|model-graded-(?:closedqa|factuality)|moderation|python"
    "|perplexity(?:-score)?|rouge-[lns]|ruby|similar(?::(?:cosine|dot|euclidean))?|tool-call-f1|skill-used|webhook"
    "|trajectory:(?:goal-success|tool-args-match|step-count|tool-sequence|tool-used)"
    "|trace-(?:error-spans|span-count|span-duration))"
)
_CELL = re.compile(rf"((?:not-)?{_TYPES}|(?:fn|eval|grade)(?=:))(?:\(([0-9]+(?:\.[0-9]+)?)\))?(?::(.*))?", re.DOTALL)


@dataclass
class PromptfooLayer:
    """A test, `defaultTest`, or a scenario's entry."""

    description: Part | None = None
    variables: dict[str, Part] = field(default_factory=dict)
    assertions: list[PromptfooAssertion] = field(default_factory=list)
    options: dict[str, Any] = field(default_factory=dict)
    """And its `threshold`."""
    used: list[Part] = field(default_factory=list)
    """What its options are made of, and what leads to its assertions."""


def tests_in(listed: Part, files: ConfigFiles, notes: list[str]) -> Iterator[Part]:
    """The tests of a list, and of the files that it names. A file that cannot be read exactly gets a note."""
    for entry in one_or_many(listed):
        if entry.is_a(dict) and not entry["path"]:
            yield entry
            continue
        if not (named := entry["path"] or entry).is_a(str):
            raise entry.refusal("is no test", "give a map with `vars` and `assert`, or a file as `file://tests.csv`")
        try:
            names = files.existing(named.value, named)
            if not all(name.endswith((".csv", ".json", ".jsonl", ".yaml", ".yml")) for name in names):
                raise Unmappable("only tests in CSV, JSON, JSONL and YAML files are read")
        except Unmappable as why:
            entry.explain(f"these tests are left out: {why}")
            notes.append(f"The tests at {entry.where} are left out: {why}.")
            continue
        named.take("/evals")
        for root in map(files.tree, names):
            yield from one_or_many(root)


def read_layer(test: Part, files: ConfigFiles) -> PromptfooLayer:
    if test.place.file.lower().endswith(".csv"):
        return _from_row(test)
    layer = PromptfooLayer()
    if test.is_a(str):
        raise Unmappable("a file of tests names a further one")
    test = followed(test, layer.used)
    for key, part in test.items():
        if key not in _FIELDS and part and (key in _CHANGE_THE_MARK or _looks_meant(key)):
            raise Unmappable(f"it has its own `{key}`")
    layer.description = test["description"] or test["name"]
    layer.variables = _variables(followed(test["vars"], layer.used), files, layer.used)
    layer.assertions = read_assertions(test["assert"], layer.used)
    options = followed(test["options"], layer.used).items()
    for key, part in [*options, ("threshold", test["threshold"])] if test["threshold"] else options:
        if key in _OPTIONS or part == test["threshold"]:
            layer.used.append(part)
        elif key not in _ELSEWHERE:
            raise Unmappable(f"it has the option `{key}`")
        layer.options[key] = part.value
    if any(str(layer.options.get(key)).startswith(FILE) for key in ("prefix", "suffix")):
        raise Unmappable("its `prefix` or `suffix` is a file")
    return layer


def _looks_meant(key: str) -> bool:
    """Whether a key that promptfoo passes over, as it does `name`, was probably meant to grade or to ask something."""
    return key.lower().startswith(("assert", "expect", "__", "var")) or bool(
        get_close_matches(key, _FIELDS, cutoff=0.8)
    )


def _variables(written: Part, files: ConfigFiles, used: list[Part]) -> dict[str, Part]:
    if not written.is_a(str) and not written.is_a(list):
        return dict(written.items())
    variables: dict[str, Part] = {}
    for entry in written.children() or [written]:
        if written.source.file or not entry.is_a(str) or entry.value.startswith(FILE):
            raise Unmappable("its `vars` are neither a map nor paths in the config itself")
        used.append(entry)
        for name in files.existing(entry.value, entry):
            variables |= dict(files.tree(name).items())
    if any(FILE in str(part.value) for part in variables.values()):
        raise Unmappable("a file of variables names a further one")
    return variables


def _from_row(row: Part) -> PromptfooLayer:
    layer, thresholds = PromptfooLayer(), {}
    for column, cell in row.items():
        text = cell.value
        if column.startswith(EXPECTED):
            if text.strip(SPACE):
                layer.assertions.append(PromptfooAssertion(_from_cell(text.strip(SPACE)), cell, [cell]))
                continue
        elif column in ("__prefix", "__suffix"):
            layer.options[column[2:]] = text
        elif column == "__threshold" and (not text.strip() or _NUMBER.fullmatch(text.strip())):
            layer.options |= {"threshold": float(text)} if text.strip() else {}
        elif (of := re.fullmatch(r"__config:__expected([1-9][0-9]?)?:threshold", column)) and _NUMBER.fullmatch(text):
            thresholds[int(of[1] or 1) - 1] = float(text)
        elif column == "__description":
            layer.description = cell
            continue
        elif column in ("__threshold", "__providerOutput") or column.startswith("__config:"):
            if text or column != "__providerOutput":
                raise Unmappable(f"its `{column}` is not read")
        else:
            layer.variables |= {} if column.startswith(("__metric", "__metadata")) else {column: cell}
            continue
        layer.used.append(cell)
    for position, written in enumerate(layer.assertions):
        written.fields |= {"threshold": thresholds[position]} if position in thresholds else {}
    return layer


def _from_cell(text: str) -> dict[str, Any]:
    """The assertion in a cell: `TYPE(THRESHOLD):VALUE`, or else the text that the answer must equal."""
    if not (match := _CELL.fullmatch(text)):
        return {"type": "equals", "value": text}
    kind, threshold, value = RUBRIC if match[1] == "grade" else match[1], match[2], match[3]
    if value and kind.endswith(("-all", "-any")):
        return {"type": kind, "value": items_in(value)}
    fields: dict[str, Any] = {"type": kind, "value": value if kind.endswith("json") else value and value.strip(SPACE)}
    if threshold or kind.endswith("levenshtein"):
        fields["threshold"] = float(threshold or 0.75)
    return fields
