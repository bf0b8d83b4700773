"""Rows that are whole conversations, as in files for fine-tuning. The assistant's last turn is what is expected."""

import json
from typing import Any

from pact.errors import Place, refusal
from pact.harness.events import Message
from pact.harness.reasoning import answer_in
from pact.ir.functions import as_text
from pact.loader.cell_paths import Picker
from pact.loader.cells import structure_in, unprinted

CHAT_COLUMNS = ("messages", "conversations", "conversation")
SYSTEM = "system"
"""The column in which some formats keep a conversation's system message."""

_VALUED_PARTS = ("text", "reasoning", "tool_call")
_SHAREGPT_ROLES = {"human": "user", "gpt": "assistant", "chatgpt": "assistant", "observation": "tool"}


def chat_picker(turns: Picker, system: Picker | None) -> Picker:
    """Picks a conversation, also from a cell's text, with the row's system message before it."""

    def pick(row: dict[str, Any]) -> Any:
        written, message = unprinted(turns(row), "the conversation"), as_text(system(row)) if system else ""
        if isinstance(written, list) and written and message.strip():
            return [{"role": "system", "content": message}, *written]
        return written

    return pick


def in_openai_form(written: Any) -> Any:
    """Turns in ShareGPT's or LLaMA-Factory's spelling as OpenAI's messages. Raises `CellFault`."""
    if not isinstance(written, list):
        return written
    messages: list[Any] = []
    for turn in written:
        parts = turn.get("content") if isinstance(turn, dict) else None
        is_valued = isinstance(parts, list) and parts and all(map(_is_valued, parts))
        messages += _of_valued_parts(turn) if is_valued else [_of_sharegpt(turn)]
    return messages


def _of_sharegpt(turn: Any) -> Any:
    if not (isinstance(turn, dict) and "role" not in turn and turn.keys() >= {"from", "value"}):
        return turn
    speaker, value = as_text(turn["from"]).casefold(), turn["value"]
    if speaker == "function_call":
        return {"role": "assistant", "tool_calls": _call(value)}
    rest = {key: each for key, each in turn.items() if key not in ("from", "value")}
    return rest | {"role": _SHAREGPT_ROLES.get(speaker, speaker), "content": value}


def _call(value: Any) -> Any:
    return structure_in(value, "a call") if isinstance(value, str) else value


def _is_valued(part: Any) -> bool:
    """Whether it is a content part as LLaMA-Factory writes one."""
    return isinstance(part, dict) and part.keys() == {"type", "value"} and part["type"] in _VALUED_PARTS


def _of_valued_parts(turn: dict[str, Any]) -> list[dict[str, Any]]:
    """The turn as one message; or, if it is a tool's, as one for each result."""
    texts = [as_text(part["value"]) for part in turn["content"] if part["type"] == "text"]
    if turn.get("role") == "tool":
        return [turn | {"content": text} for text in texts]
    calls = [_call(part["value"]) for part in turn["content"] if part["type"] == "tool_call"]
    return [turn | {"content": "\n".join(texts)} | ({"tool_calls": calls} if calls else {})]


def take_last_answer(turns: list[Message], expected: str, place: Place) -> tuple[str, list[dict[str, Any]]]:
    """Removes the assistant's turn that ends `turns`. Gives the expected text, and the calls that the turn makes.

    `expected` is what the row says in a column of its own. What is said beside a call is no answer.
    """
    last = turns.pop()
    if calls := last.get("tool_calls"):
        return expected, [*map(_expected_call, calls)]
    answer = answer_in(last["content"], turns)
    if expected.strip() and expected.strip() != answer.strip():
        cause = "the last turn is the assistant's, and `expected` gives another answer"
        raise refusal(place, cause, "bad-turns", "end with the user's turn, or leave `expected` out")
    return answer, []


def take_last_calls(turns: list[Message]) -> tuple[list[dict[str, Any]], dict[str, list[dict[str, Any]]]]:
    """Removes the calls after the user's last turn, so that the agent must make them itself.

    Gives those calls, and their results by tool as canned ones. Calls that lack a result stay, to be refused.
    """
    start = max((at + 1 for at, turn in enumerate(turns) if turn["role"] == "user"), default=len(turns))
    calls = [call for turn in turns[start:] for call in turn.get("tool_calls", ())]
    told = {turn["tool_call_id"]: turn["content"] for turn in turns[start:] if turn["role"] == "tool"}
    if not calls or len(told) < len(calls):
        return [], {}
    del turns[start:]
    expected, results = [*map(_expected_call, calls)], dict[str, list[dict[str, Any]]]()
    # The first entry that fits is taken, so a call with fewer arguments must not come before one with more.
    for call, each in sorted(zip(calls, expected, strict=True), key=lambda pair: -len(pair[1]["arguments"])):
        results.setdefault(each["name"], []).append({"arguments": each["arguments"], "result": told[call["id"]]})
    return expected, results


def _expected_call(call: dict[str, Any]) -> dict[str, Any]:
    return {"name": call["function"]["name"], "arguments": json.loads(call["function"]["arguments"])}
