"""The rules that have been corrected, so that an honest seal from before a correction is told from a forged one.

No earlier rule is kept. Where today's replay disagrees with a seal, and a later correction bears on that very mark or
cell, the seal is `unverifiable`. Where none does, it is `rejected`.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from pact.harness.drivers import Replay
from pact.harness.events import CallModel, CodeRan, Replied, ToolReturned
from pact.harness.reasoning import answer_in
from pact.harness.replies import encoded_once
from pact.rules import RULES
from pact_grid.evidence.code_digests import family_of
from pact_grid.results.history import History
from pact_grid.results.report import CellReport


@dataclass(frozen=True)
class Correction:
    """A rule that gave wrong results before the edition `since`."""

    rule: str
    since: int
    today: str
    """What holds since."""

    def __str__(self) -> str:
        return f"the rule `{self.rule}` has since been corrected: {self.today}"


_DECORATION = Correction("decoration", 2, "a full stop, Markdown, quotes or LaTeX around a label do not count")
_SURPLUS = Correction(
    "surplus calls",
    2,
    "each expected call needs its own, a case's list allows no other, and no call is right only with a full answer",
)
_NULLABLE = Correction("nullable", 2, "what a schema marks as `nullable` may be null")
_MARKS = {
    "equals": _DECORATION,
    "one_of": _DECORATION,
    "contains": Correction("whole words", 2, "text is read as a person sees it, and a negation reads every reply"),
    "regex": Correction("earlier turns", 2, "a negation reads the agent's earlier replies too"),
    "json_schema": _NULLABLE,
    "number": Correction("result", 2, "an answer's result is graded, a fraction too, and not its last number"),
    "tool_called": _SURPLUS,
    "tool_order": _SURPLUS,
    "assertions": Correction("blank answers", 2, "a blank answer passes no negated assertion"),
    "rubric": Correction(
        "short answers", 2, "a one-word answer is put to the judge, whose own ruling is read amid prose"
    ),
    "deepeval": Correction("nothing to judge", 2, "a metric does not pass with nothing to judge"),
}
"""By the check whose marks changed."""

MISSING_RESULT = Correction("missing result", 2, "a mark that rests on a missing canned result or approval is an error")
BROKEN_TOOL = Correction("broken tool", 2, "a mark that rests on a broken tool is an error")
_TOKEN_CAP = Correction("token cap", 2, "no cap on tokens that the user did not write cuts an answer off")
_WHOLE_RESULT = Correction("whole results", 2, "no tool's result is cut unless the user wrote that limit")
_MARKS_IN_REPLIES = Correction("marks in replies", 2, "no family's reasoning or special token is part of an answer")
_ENCODED_TWICE = Correction("arguments encoded twice", 2, "a JSON string that holds a call's arguments stands for them")
_FORMER_CAPS = {512, 4096, 16384}
_FORMER_CUT = re.compile(r"(?s)(.{100000}… \[cut off; it has [\d,]+ characters\]|.{10000}… \[cut off\].*)")
_CRASH = re.compile(r"(FileNotFound|Operational|Name|Attribute|Type|UnboundLocal)Error: ")
_BASELINE = Correction("baseline", 2, "a baseline's trials that were cut off or empty count as passes")

_VERDICTS: dict[Correction, Callable[[CellReport], object]] = {
    Correction("independent cases", 2, "repeated inputs, and cases that the strategy shows the model, prove nothing"): (
        lambda cell: cell.independent_cases is not None
    ),
    Correction("constant answer", 2, "a PASS that a constant answer would earn is not proven"): (
        lambda cell: "constant" in cell.doubts
    ),
    Correction("selection", 2, "a PASS is proven only as the best of all its agent's options"): (
        lambda cell: "selection" in cell.doubts
    ),
    Correction("exact test", 2, "a proof needs the exact test at 5% as well as the interval"): (
        lambda cell: "chance" in cell.doubts
    ),
    Correction("SLO proof", 2, "an SLO is proven by a test on independent cases, a mean too"): lambda cell: cell.slo,
}
"""Each with whether it bears on a cell, as that is reported today."""


def _later_rules(edition: int) -> list[str]:
    return [f"it follows edition {edition} of the rules, and yours is {RULES}; upgrade PACT"] if edition > RULES else []


def of_check(metric: str, edition: int) -> list[str]:
    """Why a mark that was honestly given under `edition` may differ from today's. Empty if it may not."""
    correction = _MARKS.get(family_of(metric))
    return [str(correction)] if correction and correction.since > edition else _later_rules(edition)


def of_first_edition(past: Replay) -> Iterator[Correction]:
    """The corrections by which a trial of the first edition, with these events, would not have its mark today."""
    for number, event in past.events.items():
        match past.steps[number], event:
            case CallModel() as step, Replied() if event.reply.finish == "length":
                # Its log does not say who chose the cap.
                if step.turn.settings.get("max_tokens") in _FORMER_CAPS:
                    yield _TOKEN_CAP
            case _, ToolReturned() | CodeRan() if _FORMER_CUT.fullmatch(event.text):
                yield _WHOLE_RESULT
            case _, ToolReturned(source="live", failed=True) if _CRASH.match(event.text):
                yield BROKEN_TOOL


def of_replies(past: Replay, edition: int) -> tuple[str, ...]:
    """Why these events, honestly recorded under `edition`, may lead to another answer today. Empty if they may not."""
    found = []
    for reply in (event.reply for event in past.events.values() if isinstance(event, Replied)):
        # Every edition has left out what `<think>` holds.
        said = reply.text.split("</think>", 1)[-1]
        if answer_in(said) != said and not (said == reply.text and said.lstrip().startswith("<think>")):
            found.append(_MARKS_IN_REPLIES)
        if any(encoded_once(call.arguments) != call.arguments for call in reply.tool_calls):
            found.append(_ENCODED_TWICE)
        if "null" in f"{reply.text}{reply.tool_calls}" and "nullable" in str(past.steps):
            found.append(_NULLABLE)
    return tuple(str(each) for each in dict.fromkeys(found) if each.since > edition)


def of_cells(cells: Iterable[CellReport], edition: int) -> list[str]:
    """Why what was honestly concluded from these cells' marks under `edition` may differ from today's."""
    found = (each for cell in cells for each, bears_on in _VERDICTS.items() if each.since > edition and bears_on(cell))
    return [*map(str, dict.fromkeys(found)), *_later_rules(edition)]


def of_baseline(history: History) -> list[str]:
    """Why a share of this run's score, as it was honestly worked out then, may differ from today's."""
    bears_on = _BASELINE.since > history.plan.rules and any(cell.cut_short() for cell in history.cells)
    return [str(_BASELINE)] if bears_on else []
