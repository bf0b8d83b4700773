"""Bud's deterministic guardrails as conditions, and back."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from pact.exchange.importer import Draft, portable_name
from pact.exchange.source import Part
from pact.exchange.target_map import TargetMap
from pact.ir.expressions import ExpressionError, parse_expression
from pact.portable import unused
from pact_adapters.importers.manifest_fields import first, needed

POINTS = {"input": "input", "toolInput": "tool_call", "toolOutput": "tool_result", "output": "output"}
USUAL_MESSAGE = "Guardrail blocked this request."
_CONTAINS = re.compile(r"(text|lower\(text\)) contains (?:'([^']*)'|\"([^\"]*)\")")
_MATCHES = re.compile(r"match\(text, '(\(\?i\))?([^']*)'\) != null")
_ESCAPES = {"'": r"\x27", r"\'": r"\x27", "\\\\": r"\x5c"}


class GuardrailTest(NamedTuple):
    """What a guardrail looks for in a text."""

    match: str
    """`contains` or `regex`."""
    pattern: str
    case_sensitive: bool

    def condition(self) -> str:
        """As an expression. Its texts can hold no quote, and `lower` trims, so some `contains` become patterns."""
        if self.match == "contains" and self.pattern == self.pattern.strip() and not re.search(r"['\\]", self.pattern):
            text, wanted = ("text", self.pattern) if self.case_sensitive else ("lower(text)", self.pattern.lower())
            return f"{text} contains '{wanted}'"
        pattern = re.escape(self.pattern) if self.match == "contains" else self.pattern
        quoted = re.sub(r"\\.|'", lambda found: _ESCAPES.get(found[0], found[0]), pattern)
        return f"match(text, '{'' if self.case_sensitive else '(?i)'}{quoted}') != null"

    @classmethod
    def of(cls, condition: str) -> "GuardrailTest | None":
        if found := _MATCHES.fullmatch(condition):
            return cls("regex", found[2], not found[1])
        if found := _CONTAINS.fullmatch(condition):
            text, exact = (found[2] or found[3] or "").replace("\\n", "\n"), found[1] == "text"
            return cls("contains", text, exact) if text and (exact or text == text.lower()) else None
        return None


def usual_action(point: str) -> str:
    """Bud's action for what PACT does at a point. At a tool, PACT tells the model and goes on."""
    return "reject_content" if point.startswith("tool") else "block"


def copy_guardrails(draft: Draft, stages: Iterable[tuple[str, Part]], agent: TargetMap) -> None:
    for stage, listed in stages:
        for written in listed:
            if fault := _copy_guardrail(draft, stage, written, agent):
                written.restricts(fault)


def _copy_guardrail(draft: Draft, stage: str, written: Part, agent: TargetMap) -> str | None:
    """Writes one guardrail, or gives the reason why it cannot."""
    if stage not in POINTS:
        return "PACT has no such stage"
    if written["evaluator"].value not in (None, "deterministic"):
        return "it needs a callback or a judge"
    if (action := written["action"].value) not in (None, "block", "reject_content"):
        return "PACT has no such action"
    pattern = first(written["pattern"], written["contains"], written["regex"]) if written.is_a(dict) else written
    match = written["match"].text() or ("regex" if pattern.keys[-1] == "regex" else "contains")
    if match not in ("contains", "regex"):
        raise written["match"].refusal("is no way to match", "use `contains` or `regex`")
    test = GuardrailTest(match, needed(pattern), written["caseSensitive"].value is True)
    if match == "regex" and re.search(r"\[\[|\[:|&&|--|~~|\|\|", test.pattern):
        return "Python reads its pattern differently"
    try:
        parse_expression(test.condition())
    except ExpressionError:
        return "its pattern is too long, or not one that Python reads"
    guardrails = agent.below("guardrails")
    guardrail = guardrails.below(unused(portable_name(written["name"].text() or stage), guardrails.data))
    guardrail.data.update(at=POINTS[stage], when=test.condition(), say=written["message"].text() or USUAL_MESSAGE)
    if written.is_a(dict):
        guardrail.at_home(written)
    for part in (pattern, *(written[key] for key in ("name", "evaluator", "match", "message"))):
        part.take(guardrail.at)
    if written["caseSensitive"].is_a(bool):
        written["caseSensitive"].take(guardrail.to("when"))
    if action == usual_action(POINTS[stage]):
        written["action"].take(guardrail.at)
    elif POINTS[stage].startswith("tool"):
        # Bud's default, which an export must not replace with ours.
        guardrail.put("block", "x-bud", "action")
        draft.note("at a tool, a guardrail tells the model and the run goes on, where Bud's `block` ends it")
    return None
