"""A file of questions of the Berkeley Function Calling Leaderboard (BFCL), with the answers that lie beside it."""

import re
from typing import Any

from pact.errors import refusal
from pact.evals.cases import TOOLS, TURNS
from pact.evals.matching import ANY_OF, OPTIONAL, example_of, is_optional
from pact.evals.tool_checks import EXPECTED_TOOLS
from pact.exchange.importer import Draft, Given
from pact.exchange.source import Part
from pact.harness.tool_results import call_fault
from pact.loader.files import read_text
from pact.loader.json_rows import jsonl_tree
from pact_adapters.importers.case_files import write_cases

_ANSWERS = "possible_answer"
_CHECK = {"metric": "tool_called", "exact": True, "exact_numbers": True, "ignore_characters": " ,./-_*^"}
_TYPES = {"dict": "object", "float": "number", "tuple": "array"}
_OTHER_KINDS = re.compile(r"java|multi_turn|memory|web_search|(?<!ir)relevance")
"""In the ids of the categories that BFCL grades by running code, by another language's types, or by any call at all."""
_UNTYPED = 2
"""The depth within an argument from which BFCL checks no types."""
_LEFT_OUT = ""
"""Among an argument's right values, this says that it may be left out."""


class BfclImporter:
    """The format `bfcl`: reads questions as a suite whose cases have their own tools, and an agent to answer them."""

    def recognises(self, given: Given) -> bool:
        line = given.text.lstrip().partition("\n")[0].strip()
        if not (line.startswith("{") and line.endswith("}") and '"question"' in line):
            return False
        first = jsonl_tree(line, str(given.path)).plain()[0]
        return isinstance(first.get("question"), list) and ("function" in first or "involved_classes" in first)

    def read(self, given: Given, draft: Draft) -> None:
        root = draft.read(jsonl_tree(given.text, str(given.path)))
        for question in root:
            _require_single_turn(question)
        answers = _answers(given, draft, root)
        cases: list[dict[str, Any]] = []
        left_out, strict = [], []
        for question in root:
            name, at = question["id"].text() or "", f"/evals/{draft.name}/cases/{len(cases)}"
            tools = {tool["name"]: tool for tool in map(_tool, question["function"])}
            answer = answers.get(name)
            if answer is None and not _expects_no_call(question):
                raise question.refusal("has no answer", f"add `{name}` to the file in `{_ANSWERS}`")
            calls = [_call(call, tools) for call in answer["ground_truth"]] if answer else []
            if None in calls:
                question.explain("this question is left out of the suite, as no call could be its answer")
                left_out.append(name)
                continue
            if any(call and call_fault(tools, call["name"], example_of(call["arguments"])) for call in calls):
                strict.append(name)
            cases.append({"id": name, **_asked(question), TOOLS: [*tools.values()], EXPECTED_TOOLS: calls})
            taken = [question[key] for key in ("id", "question", "function")]
            for part in [*taken, answer] if answer else taken:
                part.take(at)
        if not cases:
            raise root.refusal("has no question that can be a case", "check that it is one of BFCL's files")
        suite: dict[str, Any] = {"checks": [_CHECK]}
        if left_out:
            suite["caveat"] = "Imported from BFCL, but not all of its questions: the others are under `x-bfcl`."
            draft.note(f"These are left out, as their answers fit none of their functions: {_listed(left_out)}.")
        if strict:
            draft.note(
                f"The first answer of these breaks the function's own schema: {_listed(strict)}. "
                "BFCL passes such a call, and here it is malformed."
            )
        write_cases(draft, draft.name, suite, cases)
        draft.home(root, "evals", draft.name)
        agent = {"description": "Answers with the tools of each case.", "loop": "direct"}
        draft.workspace.setdefault("agents", {})[draft.name] = agent | {"contract": {"evals": [draft.name]}}
        draft.note("The agent names no model: pass `--model` to a run.")


def _listed(names: list[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")


def _require_single_turn(question: Part) -> None:
    if not (question["id"] and question["question"].is_a(list)):
        raise question.refusal("is no question of BFCL's", "give it an `id`, a `question` and a `function`")
    if len(question["question"].names()) != 1 or _OTHER_KINDS.search(question["id"].text() or ""):
        fix = "take a file of single turns in Python: simple, multiple, parallel or irrelevance, or their live forms"
        raise question.refusal("is of a category that is not graded by comparing Python calls", fix)


def _expects_no_call(question: Part) -> bool:
    return "irrelevance" in (question["id"].text() or "")


def _answers(given: Given, draft: Draft, root: Part) -> dict[str | None, Part]:
    """Each question's answer, by its id."""
    path = given.path.parent / _ANSWERS / given.path.name
    if all(map(_expects_no_call, root)):
        return {}
    if not path.is_file():
        raise refusal(str(path), "the file of answers is not there", "unreadable", f"copy BFCL's `{_ANSWERS}` folder")
    draft.require_inside(path, root)
    answers = draft.read(jsonl_tree(read_text(path, str(path)), str(path)))
    for answer in answers:
        if not answer["ground_truth"].names():
            raise answer.refusal("is no answer of BFCL's", "give it an `id`, and list its calls in `ground_truth`")
    return {answer["id"].text(): answer for answer in answers}


def _asked(question: Part) -> dict[str, Any]:
    turns = [{key: turn[key].text() for key in ("role", "content")} for turn in question["question"][0]]
    return {"input": turns[0]["content"]} if [turn["role"] for turn in turns] == ["user"] else {TURNS: turns}


def _tool(function: Part) -> dict[str, Any]:
    if not function["name"] or not function["parameters"].is_a(dict):
        raise function.refusal("is no function", "give it a `name` and `parameters`")
    described = {key: function[key].text() or "" for key in ("name", "description")}
    return described | {"parameters": _schema(function["parameters"])}


def _schema(part: Part) -> dict[str, Any]:
    """The schema with JSON's names for Python's types."""
    schema = {key: each.value for key, each in part.items()}
    if (kind := part["type"].text()) == "any":
        del schema["type"]
    elif kind:
        schema["type"] = _TYPES.get(kind, kind)
    if part["properties"]:
        schema["properties"] = {name: _schema(each) for name, each in part["properties"].items()}
    if part["items"]:
        schema["items"] = _schema(part["items"])
    return schema


def _call(call: Part, tools: dict[str, dict[str, Any]]) -> dict[str, Any] | None:
    """An expected call; or None if BFCL's checker could pass no call for it."""
    if len(call.items()) != 1:
        raise call.refusal("is no call", "map one function's name to its arguments")
    ((name, written),) = call.items()
    if name not in tools or not all(list(values) for _, values in written.items()):
        return None
    arguments = _fields(written.value or {}, schema := tools[name]["parameters"], 0)
    unknown = arguments.keys() - schema.get("properties", {}).keys()
    if not all(is_optional(arguments[each]) for each in unknown):
        return None
    return {"name": name, "arguments": {key: value for key, value in arguments.items() if key not in unknown}}


def _fields(written: dict[str, Any], schema: dict[str, Any], depth: int) -> dict[str, Any]:
    """Arguments, or an object's fields, each of which BFCL writes as the list of its right values."""
    properties, required = schema.get("properties", {}), schema.get("required") or ()
    return {name: _pattern(each, properties.get(name, {}), name in required, depth) for name, each in written.items()}


def _pattern(values: Any, schema: dict[str, Any], is_required: bool, depth: int) -> Any:
    if not isinstance(values, list) or not values:
        return values
    choices = [form for value in values if value != _LEFT_OUT for form in _forms(value, schema, depth)]
    if _LEFT_OUT not in values:
        return _one_of(choices)
    # BFCL takes an empty text or list for one that is left out.
    choices.append([] if schema.get("type") == "array" else "")
    return {ANY_OF: choices} if is_required else {ANY_OF: choices, OPTIONAL: True}


def _one_of(choices: list[Any]) -> Any:
    return choices[0] if len(choices) == 1 else {ANY_OF: choices}


def _forms(value: Any, schema: dict[str, Any], depth: int) -> list[Any]:
    """The ways in which BFCL lets a value be written. `depth` is 0 for an argument, and 1 for an entry of its list.

    A whole number must have the answer's type or the declared one. But any number will do for an argument that is
    a float, and no type is checked further down.
    """
    if isinstance(value, dict):
        return [_fields(value, schema, _UNTYPED)]
    if isinstance(value, list):
        return [[_one_of(_forms(each, schema.get("items", {}), depth + 1)) for each in value]]
    if type(value) not in (int, float) or value % 1 or abs(value) >= 2**53:
        return [value]
    other = int(value) if isinstance(value, float) else float(value)
    is_declared = schema.get("type") == ("number" if isinstance(other, float) else "integer")
    is_free = depth >= _UNTYPED or (depth == 0 and schema.get("type") == "number")
    return [value, other] if is_declared or is_free else [value]
