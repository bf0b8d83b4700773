"""Reads a case's `turns`, written by hand or logged in OpenAI's form, as chat messages of one plain shape."""

import re
from collections.abc import Iterator
from typing import Any

from pact.errors import PactError, Place, refusal
from pact.evals.cases import MEDIA, TURNS, turn_text
from pact.harness.events import Message
from pact.harness.replies import arguments_in, own_id, respelled
from pact.ir.functions import as_text

_SPEAKERS = {"user": "user", "assistant": "assistant", "system": "system", "developer": "system"}
_ROLES = _SPEAKERS | {"tool": "tool", "function": "tool"}
_TEXT_PARTS = {"text": "text", "input_text": "text", "output_text": "text", "refusal": "refusal"}
"""Each type of content part that is text, with the field that holds it."""
_OTHER_PARTS = ("image_url", "input_audio", "input_image", "input_file", "tool_use", "tool_result")
_DATA_URL = re.compile(r"data:[\w.+-]+/[\w.+-]+;base64,[A-Za-z0-9+/=]+")


def read_turns(written: Any, place: Place) -> list[Message]:
    """Chat messages from turns: the user's text, `{user: …}` and its like, or messages that have a `role`.

    System messages come first. Every `content` is text, every call has an id of its own, and every result names its
    call. `with_input` then requires each call's result, and takes over the `media` of a user's message.
    """
    reader = _TurnReader(place)
    for turn in written if isinstance(written, list) else [written]:
        reader.add(turn)
    return reader.system + reader.turns


def with_input(fields: dict[str, Any], text: str, place: Place) -> str:
    """Adds `input` to `turns` as the user's last. Gives the whole conversation, as tables show it."""
    turns = fields[TURNS]
    if text.strip():
        turns = [*turns, {"role": "user", "content": text}]
    if call := _without_result(turns):
        fix = "add a turn with `role: tool` right after it; a call that the agent should make goes in `expected_tools`"
        raise _bad_turns(place, f"the call of `{call['function']['name']}` has no result", fix)
    asked = [turn for turn in turns if turn["role"] == "user"]
    if not asked:
        raise _bad_turns(place, "no turn is the user's", "add one, or give the case an `input`")
    if turns[-1]["role"] == "assistant":
        raise _bad_turns(place, "the last turn is not the user's", "put the last answer in `expected`")
    if own := asked[-1].pop(MEDIA, None):
        fields[MEDIA] = [*own, *fields.get(MEDIA, ())]
    if any(MEDIA in turn for turn in turns):
        raise _bad_turns(place, "only the user's last turn may have an image, a recording or a file", "move it there")
    fields[TURNS] = turns
    return "\n".join(map(turn_text, turns))


def _without_result(turns: list[Message]) -> dict[str, Any] | None:
    answered = {turn["tool_call_id"] for turn in turns if turn["role"] == "tool"}
    return next((call for turn in turns for call in turn.get("tool_calls", ()) if call["id"] not in answered), None)


def _bad_turns(place: Place, cause: str, fix: str) -> PactError:
    return refusal(place, cause, "bad-turns", fix)


class _TurnReader:
    """Collects the messages of one conversation, and pairs each tool's result with its call."""

    def __init__(self, place: Place) -> None:
        self.system: list[Message] = []
        self.turns: list[Message] = []
        self._place = place
        self._ids: set[str] = set()
        self._open: list[tuple[str, dict[str, Any]]] = []
        """The last turn's calls that have no result yet, each after the id that it was written with."""

    def add(self, turn: Any) -> None:
        if not isinstance(turn, dict):
            self._say("user", as_text(turn), turn)
        elif "role" not in turn and turn and turn.keys() <= _SPEAKERS.keys():
            for speaker, text in turn.items():
                self._say(_SPEAKERS[speaker], as_text(text), turn)
        elif (role := _ROLES.get(as_text(turn.get("role")))) is None:
            raise self._unreadable(turn)
        else:
            text, media = self._content(turn.get("content"))
            if role == "tool" and not media:
                self._add_result(turn, text)
            elif media and role != "user":
                raise _bad_turns(self._place, f"a turn of the {role} has a part that is not text", "remove the part")
            elif role == "assistant":
                self._say(role, text or as_text(turn.get("refusal")), turn, calls=_calls_in(turn))
            else:
                self._say(role, text, turn, media)

    def _say(self, role: str, text: str, turn: Any, media: Any = None, calls: list[Any] | None = None) -> None:
        message: Message = {"role": role, "content": text}
        if role == "system":
            self.system += [message] if text.strip() else []
            return
        if not (text.strip() or media or calls):
            raise self._unreadable(turn)
        if media:
            message[MEDIA] = media
        self._open = list(map(self._call, calls or ()))
        if calls:
            message["tool_calls"] = [call for _, call in self._open]
        self.turns.append(message)

    def _call(self, written: Any) -> tuple[str, dict[str, Any]]:
        function = written.get("function", written) if isinstance(written, dict) else None
        if not isinstance(function, dict) or not (name := as_text(function.get("name"))).strip():
            fix = "write it as `{id: …, function: {name: …, arguments: …}}`"
            raise _bad_turns(self._place, f"cannot read the call {as_text(written)[:80]}", fix)
        if (arguments := arguments_in(text := as_text(function.get("arguments")))) is None:
            cause = f"the arguments of the call of `{name}` are no JSON object: {text[:80]}"
            raise _bad_turns(self._place, cause, "mend them, since servers refuse such a conversation")
        given = as_text(written.get("id"))
        called = {"name": name, "arguments": respelled(arguments)}
        return given, {"id": own_id(given, self._ids), "type": "function", "function": called}

    def _add_result(self, turn: dict[str, Any], text: str) -> None:
        """Pairs a result with the open call that has its id; where either has none, with the first of its name."""
        wanted, name = as_text(turn.get("tool_call_id")), as_text(turn.get("name") or turn.get("tool_name"))
        for at, (given, call) in enumerate(self._open):
            if wanted == given if wanted and given else name in ("", call["function"]["name"]):
                del self._open[at]
                self.turns.append({"role": "tool", "tool_call_id": call["id"], "content": text})
                return
        cause = f"the tool's result `{(wanted or name or text)[:80]}` answers no call of the assistant's turn before it"
        raise _bad_turns(self._place, cause, "give it the `id` of its call as `tool_call_id`, or remove it")

    def _content(self, content: Any) -> tuple[str, list[str]]:
        """A message's text, and its binaries as data URLs. A list that has no content part is data, and so JSON."""
        if not isinstance(content, list) or not any(map(_is_part, content)):
            return as_text(content), []
        texts = [as_text(part[field]) for part in content if (field := _text_field(part))]
        return "\n".join(texts), [self._data_url(part) for part in content if not _text_field(part)]

    def _data_url(self, part: Any) -> str:
        if url := next((url for url in _urls_in(part) if _DATA_URL.fullmatch(url)), None):
            return url
        fix = "use OpenAI's parts: text, or a binary as a base64 `data:` URL; or name a file in the case's `media`"
        raise _bad_turns(self._place, f"cannot read the content part {as_text(part)[:80]}", fix)

    def _unreadable(self, turn: Any) -> PactError:
        fix = "write each turn as text, as `user: …`, `assistant: …` or `system: …`, or with `role` and `content`"
        return _bad_turns(self._place, f"cannot read the turn {as_text(turn)[:80]}", fix)


def _calls_in(turn: dict[str, Any]) -> list[Any]:
    calls = turn.get("tool_calls") or turn.get("function_call") or []
    return calls if isinstance(calls, list) else [calls]


def _text_field(part: Any) -> str | None:
    field = _TEXT_PARTS.get(as_text(part.get("type"))) if isinstance(part, dict) else None
    return field if field and field in part else None


def _is_part(part: Any) -> bool:
    return isinstance(part, dict) and bool(_text_field(part) or part.get("type") in _OTHER_PARTS or [*_urls_in(part)])


def _urls_in(part: Any) -> Iterator[str]:
    match part:
        case {"type": "input_audio", "input_audio": {"data": str(data), "format": str(form)}}:
            yield f"data:audio/{form};base64,{data}"
        case {"image_url": {"url": str(url)} | str(url)} | {"video_url": {"url": str(url)}} if "type" in part:
            yield url
        case {"type": "file", "file": {"file_data": str(url)}} | {"type": "input_file", "file_data": str(url)}:
            yield url
