"""What the tap expects of a server, and how it reads a failure."""

import time
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from typing import Any, Literal

import orjson

from pact.harness.events import TrialError
from pact.ir.expressions import look_up

FaultKind = Literal["network", "server", "rate", "quota", "access", "request"]

ADDED_CAP = "pact_added_cap"
"""Under this key a response has the cap on its tokens that a library added to a request that had none."""

_QUOTA_WORDS = (
    "insufficient_quota",
    "exceeded your current quota",
    "credit balance",
    "insufficient credits",
    "quota exhausted",
    "quota_exceeded",
    "billing_hard_limit",
)
_FIELD_OF_PART = {"text": "content", "refusal": "refusal", "thinking": "reasoning_content"}
_BROKEN_OFF = ("error", "abort", "aborted", "network_error", "insufficient_system_resource")


@dataclass(frozen=True)
class EngineAddress:
    """Where an engine of ours listens, what it calls its model, and the key that it asks for."""

    url: str
    name: str
    key: str = field(default="", repr=False)


class UpstreamError(Exception):
    """One request failed. `network` and `server` may pass; `access` and `quota` hold for every request.

    The message is whole: were it cut before the tap takes keys out of it, part of a key could remain.
    """

    status = 0
    """With `code` and `param`: what the server said, where it refused the request."""
    code = param = ""

    def __init__(self, kind: FaultKind, message: str, reached: bool = True, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.reached = reached
        self.retry_after = retry_after


class RequestRefused(TrialError):
    """One request was turned down, and would be again unless it is changed."""

    def __init__(self, kind: str, message: str, status: int = 0, code: str = "", param: str = "", said: str = ""):
        super().__init__(kind, message)
        self.status = status
        """0 where it was refused before it was sent."""
        self.code = code
        self.param = param
        """The field of the request that the server names as the cause, if it does."""
        self.said = said
        """All that the server said, less any secret. `message` is shortened."""


class TokensRefused(RequestRefused):
    """A request was turned down for the number of its tokens, so it may pass with a lower cap."""


class Upstream(ABC):
    """A client for one kind of server. It tries once, and the tap retries."""

    name: str

    @abstractmethod
    async def send(self, body: bytes) -> dict[str, Any]:
        """Sends one chat completion request. Raises `UpstreamError`."""

    async def is_alive(self) -> bool:
        """Whether a silent server still answers. Where there is no free way to ask, only failed calls show that."""
        return True

    @abstractmethod
    async def close(self) -> None: ...


def wire_call(call_id: str, name: str, arguments: str) -> dict[str, Any]:
    """A tool call, as a chat completion holds it."""
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def fault_for(status: int, text: str, retry_after: str | None) -> UpstreamError:
    wait = _seconds(retry_after)
    kind: FaultKind = "request"
    if status == 402 or (status in (400, 403, 429) and any(words in text.lower() for words in _QUOTA_WORDS)):
        # Some providers use a quota's words for a limit by the minute, and then say when to come back.
        kind = "rate" if status == 429 and wait is not None and "insufficient_quota" not in text else "quota"
    elif status == 429:
        kind = "rate"
    elif status in (401, 404) or 300 <= status < 400:
        kind = "access"
    elif status >= 500 or status in (408, 409):
        kind = "server"
    fault = UpstreamError(kind, f"HTTP {status}: {text}", retry_after=wait)
    fault.status = status
    with suppress(orjson.JSONDecodeError):
        body = orjson.loads(text)
        fault.code, fault.param = (str(look_up(body, ["error", name]) or "") for name in ("code", "param"))
    return fault


def timed_out(seconds: float) -> UpstreamError:
    return UpstreamError("network", f"no answer within {seconds:g} s (`limits.timeout`)")


def _seconds(retry_after: str | None) -> float | None:
    """Reads `Retry-After`, which is a number of seconds or a date."""
    if not retry_after:
        return None
    if retry_after.replace(".", "", 1).isdecimal():
        return float(retry_after)
    try:
        return max(parsedate_to_datetime(retry_after).timestamp() - time.time(), 0)
    except ValueError:
        return None


def broke_off(finish: object) -> bool:
    """Whether this reason for finishing is the server's failure, whatever it has written by then."""
    return str(finish).lower() in _BROKEN_OFF


def texts_in(parts: list[dict[str, Any]]) -> dict[str, str]:
    """The text of a content that is a list of typed parts, by the field of a message that each kind belongs in."""
    texts: dict[str, str] = {}
    for part in parts:
        if (field := _FIELD_OF_PART.get(part["type"])) and (text := part[part["type"]]):
            text = texts_in(text).get("content", "") if isinstance(text, list) else text
            texts[field] = texts.get(field, "") + text
    return texts


def checked_completion(response: Any) -> dict[str, Any]:
    """A response whose first choice has a message with text or null as its content. Anything else is no answer.

    A refusal in place of content is the content. All other fields stay as they came.
    """
    try:
        choice = response["choices"][0]
        message = choice["message"]
        if isinstance(parts := message.get("content"), list):
            message |= {"content": ""} | texts_in(parts)
        if not message.get("content"):
            refusal = message.get("refusal") or look_up(message, ["provider_specific_fields", "refusal"])
            message |= {"content": refusal} if refusal else {}
        # LiteLLM, here or as a proxy, calls each of them `stop`, and keeps the server's own word apart.
        finishes = choice.get("finish_reason"), look_up(choice, ["provider_specific_fields", "native_finish_reason"])
        if isinstance(message.get("content"), str | None) and not any(map(broke_off, finishes)):
            return dict(response)
    except (LookupError, TypeError, AttributeError):
        pass
    raise UpstreamError("server", f"the response is no chat completion: {response}")
