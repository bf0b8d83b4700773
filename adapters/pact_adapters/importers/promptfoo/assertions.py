"""promptfoo's assertions as those of the `assertions` check, and its judged ones as a case's `criteria`.

- `equals`; `contains` and `icontains`, and their `-all` and `-any`; `starts-with`; `regex`; `levenshtein`;
  `word-count`; `is-json`; `contains-json` → the case's `assertions`, with `not-`, `weight` and `normalizeUnicode`.
- `assert-set`, a test's `threshold` → a `group`.
- `llm-rubric`, `model-graded-closedqa`, `factuality`; `defaultTest.options.provider` → the case's `criteria`, for
  `rubric`; its `judge`.

An assertion is not checked for:

- any other type, such as `javascript`, `similar`, `cost` or `latency` (for which there are SLOs), or its own
  `transform`;
- being judged, if it is negated, has a threshold, or has its own prompt or judge;
- a pattern with a backreference, or a schema with `format`, `$ref`, `multipleOf` or a rarer keyword;
- lying in an `assert-set` with a `threshold` that has any of these, since the score would be another.

Marks can still differ from those of promptfoo 0.126.0:

- Reasoning, in `<think>` or a field of its own: in promptfoo, is graded with the answer; in PACT, can fail
  `not-contains` and `not-regex`, unless every provider has `showThinking: false`; it passes nothing.
- A reply with no content: in promptfoo, is an error; in PACT, is an empty answer.
- An empty or blank answer: in promptfoo, can pass `not-…`, or a test with no assertion; in PACT, fails, unless the test
  asks for it with `equals` or a `word-count` of 0.
- `contains-json`, on braces with odd syntax: in promptfoo, may read them as YAML; in PACT, fails, negated or not.
- An HTTP provider's answer that is a list or a map: in promptfoo, is written with no spaces; in PACT, has a space after
  each `:` and `,`, or is as the server wrote it.
- A judged assertion: in promptfoo, has its own prompt for the judge; in PACT, has ours, which shows the input, the
  retrieved passages and the tool calls; an answer that says nothing fails unjudged.
- A system message's final newline: in promptfoo, is sent; in PACT, is not.

A test with no assertion passes any text in both. The report counts those.
"""

import re
from dataclasses import dataclass, field
from typing import Any

from pact.errors import PactError
from pact.evals.assertions import Assertion, objection_to
from pact.evals.ecma import SPACE, compiled
from pact.exchange.source import Part
from pact.loader.yaml_nodes import read_yaml
from pact_adapters.importers.promptfoo.files import FILE, ConfigFiles, Unmappable, followed
from pact_adapters.importers.promptfoo.templates import OPENING, TemplateScope, shown, template

RUBRIC = "llm-rubric"
SAYS_SOMETHING = {"matches": "[^]"}
"""To promptfoo a reply with no content is an error, never a pass. To PACT it is an empty answer, which fails this."""

_FACTUAL = "It disagrees on no fact with this reference answer, though it may say more or less: {}"
_JUDGED = {RUBRIC: "{}", "model-graded-closedqa": "{}", "factuality": _FACTUAL, "model-graded-factuality": _FACTUAL}
"""The kinds that a judge answers with a yes or no, each with the criteria that its value makes."""
_CHANGE_THE_MARK = ("transform", "contextTransform", "provider", "rubricPrompt", "assert")
_CONTAINS = re.compile(r"(i?)contains(-all|-any)?")
_OTHERS = ("equals", "starts-with", "regex", "levenshtein", "word-count", "is-json", "contains-json")
_FIELDS = ("type", "value", "weight", "threshold", "normalizeUnicode")
_ITEM = re.compile(rf'[{SPACE},]*(?:"((?:\\["\\]|""|[^"])*+)"[{SPACE}]*(?=,|\Z)|([^",{SPACE}][^,]*)|\Z)')
# The keywords that Ajv, which promptfoo uses, and our validator read alike.
_PLAIN = {"type", "required", "enum", "const", "uniqueItems", "title", "description", "default", "examples"}
_PLAIN |= {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}
_PLAIN |= {end + what for end in ("min", "max") for what in ("Length", "Items", "Properties")}
# Ajv compiles a pattern with the flag `u`, which refuses much that is otherwise taken literally.
_SIGN = r"\\[nrt^$\\.*+?()\[\]{}|/]"
_CLASS = rf"\[(?:\\[dwsDWS](?!-[^\]])|{_SIGN}|\\-|-(?!\\[dwsDWS])|(?![\\\]-])[ -~])*+\]"
_ALIKE_WITH_UNICODE = re.compile(rf"(?:\\[dwsDWSb]|{_SIGN}|{_CLASS}|\{{\d+(?:,\d*)?\}}|(?![\\{{}}\[\]])[ -~])*+")


@dataclass(eq=False)
class PromptfooAssertion:
    """An assertion as promptfoo has it, whether from a map or from a table's cell."""

    fields: dict[str, Any]
    part: Part
    made_of: list[Part]
    members: "list[PromptfooAssertion]" = field(default_factory=list)


Losses = dict[PromptfooAssertion, str]
"""The assertions that could not be carried, each with why."""


def read_assertions(listed: Part, used: list[Part], within_set: bool = False) -> list[PromptfooAssertion]:
    found = []
    for entry in (listed := followed(listed, used)):
        parts = dict((entry := followed(entry, used)).items())
        if not entry["type"].is_a(str):
            raise entry.refusal("has no `type`", "give it one, such as `type: contains`")
        fields = {key: part.value for key, part in parts.items()}
        found.append(written := PromptfooAssertion(fields, entry, [parts[key] for key in _FIELDS if key in parts]))
        if entry["type"].value == "assert-set" and not within_set and entry["assert"].is_a(list):
            written.members = read_assertions(entry["assert"], used, True)
            del written.fields["assert"]
    used += [] if found else [listed]
    return found


def items_in(text: str) -> list[str]:
    """Texts parted by commas. Quotes keep a comma in one."""
    items, at = [], 0
    while at < len(text):
        if not (match := _ITEM.match(text, at)):
            raise Unmappable("the quotes in a list of texts are not closed before a comma")
        if match[1] is not None:
            items.append(re.sub(r'\\(["\\])|"(")', r"\1\2", match[1]))
        elif match[2]:
            items.append(match[2].strip(SPACE))
        at = match.end()
    return items


@dataclass
class AssertionTranslation:
    """Translates one case's assertions."""

    scope: TemplateScope
    files: ConfigFiles
    used: list[Part]
    has_own_judge: bool
    """Whether the test has a judge, or a prompt for one, that the suite has not."""
    criteria: list[str] = field(default_factory=list)
    lost: Losses = field(default_factory=dict)

    def assertions(self, listed: list[PromptfooAssertion], threshold: Any) -> list[dict[str, Any]]:
        """Those that can be carried. Raises `Unmappable` where a loss leaves nothing that an answer could fail."""
        members = self._members(listed, threshold is not None)
        members = (
            [_usable({"group": members, "threshold": threshold})] if members and threshold is not None else members
        )
        if self.lost and not self.criteria and not any(map(_can_fail, members)):
            raise Unmappable(next(iter(self.lost.values())))
        return members

    def _members(self, listed: list[PromptfooAssertion], scored: bool) -> list[dict[str, Any]]:
        """Where each must hold, one can be lost and the rest still fail an answer rightly. A score needs them all."""
        members: list[dict[str, Any]] = []
        # Sets come last in promptfoo's sum, and the order of floats can decide at a threshold.
        for written in sorted(listed, key=lambda each: each.fields["type"] == "assert-set"):
            before = len(self.used)
            try:
                members += map(_usable, self._member(written, scored))
                self.used += written.made_of
            except Unmappable as why:
                if scored:
                    raise
                del self.used[before:]
                self.lost[written] = str(why)
        return members

    def _member(self, written: PromptfooAssertion, scored: bool) -> list[dict[str, Any]]:
        fields, kind = written.fields, written.fields["type"]
        if kind not in ("assert-set", *_JUDGED) and not _is_mapped(kind.removeprefix("not-")):
            raise Unmappable(f"the assertion `{kind}` has no exact counterpart")
        if own := fields.keys() & _CHANGE_THE_MARK:
            raise Unmappable(f"an assertion has its own `{min(own)}`")
        weight, threshold = fields.get("weight", 1), fields.get("threshold")
        if kind in _JUDGED:
            if self.has_own_judge:
                raise Unmappable(f"its `{kind}` has a prompt or a judge of its own")
            if scored or threshold is not None or not weight or not isinstance(text := self._value(written), str):
                raise Unmappable(f"`{kind}` counts only as a yes or no to a text, and not towards a score")
            self.criteria.append(_JUDGED[kind].format(text.strip() or _refuse(written)))
            return []
        if kind == "assert-set":
            inner = self._members(written.members, scored or threshold is not None)
            # In promptfoo a failed set fails its test even with no weight.
            member = {"group": inner} | ({} if threshold is None else {"threshold": threshold})
            return [member | ({"weight": weight} if scored and weight != 1 else {})]
        negated = {"negate": True} if kind.startswith("not-") else {}
        member = self._one(kind.removeprefix("not-"), written) | negated
        return [member | ({} if weight == 1 else {"weight": weight})]

    def _one(self, kind: str, written: PromptfooAssertion) -> dict[str, Any]:
        value, form = self._value(written), written.fields.get("normalizeUnicode")
        normalized = {"normalize": "NFC" if form is True else form} if form and kind in ("equals", "contains") else {}
        if contains := _CONTAINS.fullmatch(kind):
            if contains[2]:
                value = items_in(value) if isinstance(value, str) else value
                texts = isinstance(value, list) and all(type(item) in (str, int, float, bool) for item in value)
                value = [*map(shown, value)] if texts else _refuse(written)
            else:
                value = shown(value) if type(value) in (str, int, float) else _refuse(written)
            ignoring = {"ignore_case": True} if contains[1] else {}
            return {"contains_any" if contains[2] == "-any" else "contains": value} | ignoring | normalized
        if kind == "equals" and value is not None:
            return {"equals_json": value} if isinstance(value, dict | list) else {"equals": shown(value)} | normalized
        if kind in ("is-json", "contains-json"):
            schema = _yaml(value) if value and isinstance(value, str) else value or {}
            return {kind.replace("-", "_"): _schema(schema) if isinstance(schema, dict) else _refuse(written)}
        if kind == "word-count":
            count = int(value) if isinstance(value, str) and re.fullmatch("[0-9]{1,9}", value) else value
            bounds = count if isinstance(count, dict) else {"min": count, "max": count}
            ends: list[Any] = [bounds.get("min", 0), bounds.get("max", bounds.get("min"))]
            if not all(type(end) in (int, float) for end in ends) or ends[0] > ends[1]:
                _refuse(written)
            return {"words": bounds}
        if not isinstance(value, str):
            _refuse(written)
        if kind == "levenshtein":
            return {"near": value, "edits": written.fields.get("threshold", 5)}
        return {"matches" if kind == "regex" else "starts_with": value}

    def _value(self, written: PromptfooAssertion) -> Any:
        value = self.files.plain(written.fields.get("value"))
        if isinstance(value, dict) and re.search(r"file://|\{\{.*env", str(value)):
            raise Unmappable("a map in an assertion names a file or the environment")
        texts = [self._filled(item, written.part) for item in (value if isinstance(value, list) else [value])]
        return texts if isinstance(value, list) else texts[0]

    def _filled(self, value: Any, at: Part) -> Any:
        if not isinstance(value, str):
            return value
        if not value.startswith((FILE, "package:")):
            return template(value)(self.scope)
        if "*" in value or not value.endswith((".txt", ".json", ".yaml", ".yml")):
            raise Unmappable(
                f"an assertion's value comes from `{value[:80]}`, which is not one text, JSON or YAML file"
            )
        name = self.files.existing(value, at)[0]
        self.used.append(part := self.files.text(name) if name.endswith(".txt") else self.files.tree(name))
        loaded = part.value.strip(SPACE) if name.endswith(".txt") else self.files.plain(part.value)
        if at.source.file and (loaded != part.value or OPENING.search(str(loaded))):
            raise Unmappable(f"promptfoo trims and renders `{name}` or not, by how the test's own file is named")
        return loaded


def passes_by_saying_nothing(assertions: list[dict[str, Any]]) -> bool:
    """Whether an empty answer would pass a test that does not ask for one."""
    if any(each.get("contains") or each.get("equals") is not None for each in assertions if each.get("weight", 1)):
        return False
    parsed = Assertion.model_validate({"group": assertions})
    asks_for_none = any(each.words and not each.words.max for each in parsed.group or ())
    return bool(parsed.mark("").passed) and not asks_for_none


def _usable(member: dict[str, Any]) -> dict[str, Any]:
    if objection := objection_to(member):
        raise Unmappable(f"an assertion cannot be used: {objection.cause}")
    return member


def _can_fail(member: dict[str, Any]) -> bool:
    if not member.get("weight", 1) or member.get("threshold") == 0:
        return False
    return "group" not in member or any(map(_can_fail, member["group"]))


def _is_mapped(kind: str) -> bool:
    return kind in _OTHERS or bool(_CONTAINS.fullmatch(kind))


def _refuse(written: PromptfooAssertion) -> Any:
    raise Unmappable(f"`{written.fields['type']}` has no value of the kind that it takes")


def _yaml(text: str) -> Any:
    try:
        return read_yaml(text, "").plain()
    except PactError:
        return None


def _schema(schema: Any) -> Any:
    if not isinstance(schema, dict):
        return schema
    result: dict[str, Any] = {}
    for keyword, value in schema.items():
        if keyword == "properties" and isinstance(value, dict):
            result[keyword] = {name: _schema(each) for name, each in value.items()}
        elif keyword in ("items", "additionalProperties", "not") and isinstance(value, dict | bool):
            result[keyword] = _schema(value)
        elif keyword in ("allOf", "anyOf", "oneOf") and isinstance(value, list):
            result[keyword] = [*map(_schema, value)]
        elif keyword == "pattern" and isinstance(value, str) and _ALIKE_WITH_UNICODE.fullmatch(value):
            try:
                result[keyword] = compiled(value).pattern
            except ValueError as error:
                raise Unmappable(f"a schema's pattern cannot be used: {error}") from None
        elif keyword in _PLAIN:
            result[keyword] = value
        elif keyword != "$schema" or str(value).rstrip("#") != "http://json-schema.org/draft-07/schema":
            raise Unmappable(f"promptfoo's validator and ours may differ on a schema's `{keyword}`")
    return result
