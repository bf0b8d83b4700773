"""A DeepEval dataset: single-turn or multi-turn goldens, as JSON, JSONL or CSV.

Keys may be in camel case.

- `name`, `input` → `id`, `input`.
- `expected_output`, `expected_outcome` → `expected`.
- `context`, `retrieval_context`, `scenario`, `additional_metadata` → the columns that metrics read. Passages in one
  text are parted at `|`, as DeepEval parts them.
- `expected_tools` → `expected_tools`, with names and arguments.
- `turns` → `turns`, up to the user's last. The agent gives the next reply.
- `expectations`: `must`, `must_not` → `criteria`, for `rubric`.
- `actual_output`, `tools_called`, `persona`, `comments` and the rest → preserved under `x-deepeval`.

A dataset names no metrics, so the suite starts with these checks:

- `equals`, if every golden is single-turn and has an expected output.
- `tool_called`, if every golden has `expected_tools`. It allows no call that is not listed; `allow_other_calls: true`
  does, as DeepEval's `ToolCorrectness` does.
- `rubric`, if some have `expectations`, an expected output that `equals` does not grade, or nothing else to be graded
  by. For the last two, the criterion is that the answer does what was asked and agrees with the reference and the
  context.

A golden with a scenario and no user's turn is left out, and so is one with an image or PDF placeholder.
"""

import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from pydantic.alias_generators import to_camel

from pact.errors import PactError
from pact.evals.cases import TURNS
from pact.evals.rubric_check import CRITERIA
from pact.evals.tool_checks import EXPECTED_TOOLS
from pact.exchange.importer import Draft, Given
from pact.exchange.source import Part, Source
from pact.exchange.target_map import TargetMap
from pact.loader.nodes import node_of
from pact.loader.yaml_nodes import read_json
from pact_adapters.importers.case_files import write_cases

_TELLING = {"expected_output", "actual_output", "context", "retrieval_context", "source_file", "expected_tools"}
_TELLING |= {"expectations", "expected_outcome", "user_description", "persona", TURNS}
_MEDIA = re.compile(r"\[DEEPEVAL:(IMAGE|PDF):")
_SOURCED = re.compile(r"deepeval_source=.*?,deepeval_context=(.*)", re.DOTALL)
_AGREES = "It does what the user asked, and agrees with the reference answer and the context, where those are given."
_RECORDED = "it is of an earlier run, and PACT grades the agent's own"
_SIMULATED = "PACT simulates no user"
_in_camel_case = cache(to_camel)


class DeepEvalImporter:
    """The format `deepeval`: reads a dataset as a suite."""

    def recognises(self, given: Given) -> bool:
        first = given.look()[0]
        if any(str(cell.keys[-1]).startswith("__expected") for cell in first.children()):
            return False
        return bool(first["input"] or first["scenario"]) and any(_field(first, name).node for name in _TELLING)

    def read(self, given: Given, draft: Draft) -> None:
        root, left_out = draft.read(given.tree), []
        cases: list[dict[str, Any]] = []
        names: set[str] = set()
        has_media = "DEEPEVAL:" in given.text
        for part in root:
            golden = _Golden(part, f"/evals/{draft.name}/cases/{len(cases)}")
            if why := golden.obstacle(has_media):
                part.explain(f"this golden is left out of the suite: {why}")
                left_out.append(why)
            else:
                cases.append(golden.read(names))
        if not cases:
            why = f": {left_out[0]}" if left_out else ""
            raise root.refusal(f"has no golden that can be a case{why}", "give each an `input`, or the user's `turns`")
        suite: dict[str, Any] = {"checks": _checks(cases, draft.notes)}
        if left_out:
            suite["caveat"] = "Imported from DeepEval, but not all of its goldens: the others are under `x-deepeval`."
            reasons = "; ".join(dict.fromkeys(left_out))
            draft.notes.insert(0, f"{len(left_out)} of {len(left_out) + len(cases)} goldens are left out: {reasons}.")
        write_cases(draft, draft.name, suite, cases)
        draft.home(root, "evals", draft.name)
        draft.notes.append(f"To run it, name `{draft.name}` in an agent's `contract.evals`.")


def _field(part: Part, name: str) -> Part:
    """A golden's field, also in camel case, as DeepEval's platform spells it."""
    return part[name if name in part.names() else _in_camel_case(name)]


@dataclass
class _Golden:
    """Translates one golden into a case."""

    part: Part
    at: str
    case: dict[str, Any] = field(default_factory=dict)

    _opened: dict[str, tuple[Part, Part]] = field(default_factory=dict)

    def _nested(self, name: str) -> Part:
        """A list or map, which a CSV cell or an older file holds as JSON text."""
        if not (cell := _field(self.part, name)):
            return cell
        if name not in self._opened and cell.is_a(str) and cell.value.lstrip().startswith(("[", "{")):
            with suppress(PactError):  # As text, it is refused by name where it is read.
                self._opened[name] = cell, Source(node_of(read_json(cell.value, "").plain(), cell.place)).root
        return self._opened[name][1] if name in self._opened else replace(cell, node=None) if cell.value == "" else cell

    def obstacle(self, has_media: bool) -> str | None:
        if not self.part.is_a(dict):
            raise self.part.refusal("is no golden", "write it as a map with an `input`, or a `scenario` and `turns`")
        said = [turn["content"].text() or "" for turn in self._turns()] or [self.part["input"].text() or ""]
        if has_media and _MEDIA.search(str(self.part.value)):
            return "it refers to an image or PDF that only DeepEval can look up"
        if not all(text.strip() for text in said):
            return f"it has no words of the user's to send, or an empty turn, and {_SIMULATED}"
        return None

    def _turns(self) -> list[Part]:
        """Its turns, up to the user's last."""
        turns = list(self._nested(TURNS))
        for turn in turns:
            if turn["role"].value not in ("user", "assistant"):
                raise turn.refusal("is no turn", "give it a `role`, `user` or `assistant`, and a `content`")
        while turns and turns[-1]["role"].value != "user":
            turns.pop().explain(_RECORDED)
        return turns

    def read(self, names: set[str]) -> dict[str, Any]:
        part, case = self.part, TargetMap(self.at, self.case)
        if (name := (part["name"].text() or "").strip()) and name not in names:
            names.add(name)
            case.copy_text(part["name"], "id")
        if turns := self._turns():
            self.case[TURNS] = [
                {key: turn[key].take_text(f"{self.at}/{TURNS}/{number}/{key}") for key in ("role", "content")}
                for number, turn in enumerate(turns)
            ]
            case.copy_text(part["scenario"], "scenario")
        else:
            case.copy_text(part["input"], "input")
        case.copy_text(_field(part, "expected_outcome" if turns else "expected_output"), "expected")
        for name in ("context", "retrieval_context"):
            self._passages(_field(part, name), name)
        self._tools(self._nested(EXPECTED_TOOLS))
        self._expectations(expectations := self._nested("expectations"))
        if (metadata := self._nested("additional_metadata")).is_a(dict):
            case.copy(metadata, "metadata")
        for name in ("actual_output", "tools_called", "user_description", "persona"):
            _field(part, name).explain(_SIMULATED if name in ("user_description", "persona") else _RECORDED)
        # DeepEval writes a null for every field that is not set.
        for holder in (part, expectations, *turns):
            holder.take_unset(self.at)
        for cell, opened in self._opened.values():
            if opened.source.untaken():
                cell.explain("the case has only those parts of it that PACT has a place for")
            else:
                cell.take(self.at)
        return self.case

    def _passages(self, part: Part, name: str) -> None:
        """Copies a list of texts, which CSV and JSONL join by bars. One that names its source stays preserved."""
        texts: list[str] = []
        for entry in [part] if part.is_a(str) else part:
            pieces = entry.value.split("|") if part.is_a(str) else [entry.text() or ""]
            texts += [found[1] if (found := _SOURCED.fullmatch(piece)) else piece for piece in pieces if piece]
            if any(map(_SOURCED.fullmatch, pieces)):
                entry.explain(f"the case has its text in `{name}`, without its source")
            else:
                entry.take(f"{self.at}/{name}")
        self.case |= {name: texts} if texts else {}

    def _tools(self, part: Part) -> None:
        at = f"{self.at}/{EXPECTED_TOOLS}"
        if part.is_a(str) and not part.value.lstrip().startswith(("[", "{")):
            self.case[EXPECTED_TOOLS] = [name.strip() for name in part.take(at).split(";") if name.strip()]
        elif part:
            self.case[EXPECTED_TOOLS] = calls = [] if list(part) else part.take(at)
            for call in part:
                if not (name := call["name"].take_text(f"{at}/{len(calls)}/name")):
                    raise call.refusal("names no tool", "give it a `name`")
                arguments = _field(call, "input_parameters")
                given = {"arguments": arguments.take(f"{at}/{len(calls)}/arguments")} if arguments.items() else {}
                if call["type"].value == "FUNCTION":
                    call["type"].take(at)
                call["output"].explain("a tool check compares names and arguments, not results")
                calls.append({"name": name} | given)

    def _expectations(self, part: Part) -> None:
        if not part.items():
            return
        for name in ("model", "eval_mode"):
            part[name].explain("the suite's judge decides")
        for name, wording in (("must", "It must meet this condition: "), ("must_not", "It must not do this: ")):
            listed = _field(part, name)
            texts = [text for entry in listed if (text := (entry.text() or "").strip())]
            listed.take(f"{self.at}/{CRITERIA}")
            for text in texts:
                self.case.setdefault(CRITERIA, []).append(wording + text)


def _checks(cases: list[dict[str, Any]], notes: list[str]) -> list[Any]:
    """The strictest checks that can grade every case with what it has. A dataset names no metrics."""
    checks: list[Any] = []
    if all(case.get("expected", "").strip() and TURNS not in case for case in cases):
        checks.append("equals")
    if all(EXPECTED_TOOLS in case for case in cases):
        checks.append("tool_called")
    elif any(EXPECTED_TOOLS in case for case in cases):
        notes.append(
            f"Only some goldens have `{EXPECTED_TOOLS}`, so no check reads them: give the others some, or `[]`."
        )
    for case in cases if "equals" not in checks else ():
        if case.get("expected") or not (CRITERIA in case or checks):
            case.setdefault(CRITERIA, []).append(_AGREES)
    if any(CRITERIA in case for case in cases):
        checks.append("rubric")
        notes.append("`rubric` needs a judge: set `models.judge`, or run with `--judge`.")
        for case in cases:
            case.setdefault(CRITERIA, [])
    named = ", ".join(f"`{check}`" for check in checks)
    notes.insert(
        0, f"A dataset names no metrics, so the suite starts with {named}. Add yours, as `deepeval:Faithfulness`."
    )
    return checks
