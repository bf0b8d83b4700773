"""What the tap needs of an API that a client speaks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any

import orjson

from pact.harness.events import Message, Reply, ToolCall
from pact.harness.replies import ids_in, wire_call, with_own_ids
from pact_adapters.reference import reply_in

Json = dict[str, Any]
MALFORMED = (AttributeError, LookupError, TypeError, ValueError, RecursionError)
"""What reading JSON of the wrong shape raises."""
StreamReader = Callable[[Json | None], Json | None]
"""Takes each event of one stream, and None at its end. Gives the whole response as soon as there is one."""


class Untranslatable(Exception):
    """A request cannot be put to another model. The text says why."""


class WireProtocol(ABC):
    """One API. Its methods may raise any of `MALFORMED`."""

    def request(self, body: Json) -> Json:
        """A request's body as a chat request, with its `model` and `stream`. Raises `Untranslatable`."""
        try:
            request = self._request(body)
            if request["messages"] and all(message["role"] for message in request["messages"]):
                return request
        except MALFORMED:
            pass
        raise Untranslatable("it is no request of that API")

    @abstractmethod
    def _request(self, body: Json) -> Json: ...

    @abstractmethod
    def completion(self, response: Json) -> Json:
        """A server's response as a chat completion."""

    @abstractmethod
    def response(self, completion: Json, request: Json, body: Json) -> Json:
        """A chat completion as the response to `body`, which `request` was made from."""

    @abstractmethod
    def stream(self, response: Json) -> bytes:
        """A response as server-sent events. Each text is one piece: the tap has timed the real stream."""

    @abstractmethod
    def stream_reader(self) -> StreamReader: ...

    def note(self, body: Json, response: Json) -> None:  # noqa: B027
        """Is told of each response that the client gets."""

    def for_upstream(self, body: Json) -> Json | None:
        """The body to pass on in place of this one, if it refers to a response that only the tap knows."""
        return None


def reply_to(request: Json, completion: Json) -> tuple[Reply, tuple[ToolCall, ...]]:
    """A completion's reply, and its calls with ids that the conversation does not have yet."""
    reply = reply_in(completion)
    return reply, with_own_ids(reply.tool_calls, ids_in(request["messages"]))


def assistant_message(text: str, calls: Iterable[ToolCall], reasoning: str = "") -> Message:
    message: Message = {"role": "assistant", "content": text or None}
    if made := [wire_call(call.id, call.name, call.arguments) for call in calls]:
        message["tool_calls"] = made
    return message | {"reasoning_content": reasoning} if reasoning else message


def completion_of(response: Json, message: Message, finish: str, tokens: tuple[int, int]) -> Json:
    finish = "tool_calls" if finish == "stop" and "tool_calls" in message else finish
    return {
        "id": response.get("id"),
        "model": response.get("model"),
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {"prompt_tokens": tokens[0], "completion_tokens": tokens[1]},
    }


def tokens_of(completion: Json) -> tuple[int, int]:
    """The tokens in and out, or 0 where the server did not count them."""
    usage = completion.get("usage") or {}
    return int(usage.get("prompt_tokens") or 0), int(usage.get("completion_tokens") or 0)


def joined(parts: list[Json]) -> str | list[Json]:
    """A content that is only text as one string. Chat templates take that, and each server joins a list its own way."""
    return "\n\n".join(part["text"] for part in parts) if all(part["type"] == "text" for part in parts) else parts


def named_events(events: Iterable[Json]) -> bytes:
    return b"".join(b"event: %b\ndata: %b\n\n" % (event["type"].encode(), orjson.dumps(event)) for event in events)
