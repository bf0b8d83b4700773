"""What the tap expects of a server, and the ways in which a request can be turned down."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any

import orjson

from pact.harness.events import Refusal, TrialError
from pact.harness.replies import texts_in
from pact.ir.expressions import look_up
from pact.ir.families import ReasoningMarks
from pact_grid.tap.faults import UpstreamError, fault_for

ADDED_CAP = "pact_added_cap"
"""Under this key a response has the cap on its tokens that a library added to a request that had none."""

_NAME_LENGTH = 200
_BROKEN_OFF = ("error", "abort", "aborted", "network_error", "insufficient_system_resource")
_NATIVE_FINISH = ["provider_specific_fields", "native_finish_reason"]
_FINISHES = {
    "length": ("length", "model_length", "max_tokens", "model_context_window_exceeded"),
    "content_filter": ("content_filter", "refusal", "safety", "prohibited_content", "guardrail_intervened"),
}
"""OpenAI's reasons for finishing early, with other servers' words for them."""


@dataclass(frozen=True)
class EngineAddress:
    """Where an engine of ours listens, what it calls its model, and the key that it asks for.

    An embedder's weights have no engine. In place of a URL they have their folder or their repository.
    """

    url: str
    name: str
    key: str = field(default="", repr=False)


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


class ContextRefused(TokensRefused):
    """A request does not fit the model's context: its prompt alone, or with its cap."""

    request = b""


class CapTooLow(RequestRefused):
    """A request's cap leaves no room for the thinking that it asks for, so it may pass with a higher one."""


class CaseRefused(TrialError):
    """The model can never answer this request. For the model under test that is a failure, and else an error."""

    def __init__(self, reason: Refusal, message: str) -> None:
        super().__init__("request", message)
        self.reason = reason


class Upstream(ABC):
    """A client for one kind of server. It tries once, and the tap retries."""

    name: str

    @abstractmethod
    async def send(self, body: bytes) -> dict[str, Any]:
        """Sends one request. Raises `UpstreamError`."""

    async def is_alive(self) -> bool:
        """Whether a silent server still answers. Where there is no free way to ask, only failed calls show that."""
        return True

    async def opens(self, messages: Sequence[Mapping[str, Any]], options: Mapping[str, Any]) -> ReasoningMarks | None:
        """The marks of the reasoning that its prompt for these messages leaves open, where it can be asked that."""
        return None

    @abstractmethod
    async def close(self) -> None: ...


def request_digest(sent: dict[str, Any]) -> str:
    """The digest of a request before the model's name is added, since an engine's is a path on its own node."""
    return sha256(orjson.dumps(sent, option=orjson.OPT_SORT_KEYS)).hexdigest()


def served_name(response: dict[str, Any]) -> str:
    """What a response calls its model, or empty text."""
    return str(response.get("model") or "")[:_NAME_LENGTH]


def served_fingerprint(response: dict[str, Any]) -> str | None:
    return str(response.get("system_fingerprint") or "")[:_NAME_LENGTH] or None


def broke_off(finish: object) -> bool:
    """Whether this reason for finishing is the server's failure, whatever it has written by then."""
    return str(finish).lower() in _BROKEN_OFF


def checked_completion(response: Any) -> dict[str, Any]:
    """A response whose first choice has a message with text or null as its content. Anything else is no answer.

    A refusal in place of content is the content, and a reason for finishing early is in OpenAI's words. All other
    fields stay as they came.
    """
    try:
        choice = response["choices"][0]
        # LiteLLM, here or as a proxy, calls each failure `stop`, and keeps the server's own word apart.
        if "provider_specific_fields" in choice and broke_off(look_up(choice, _NATIVE_FINISH)):
            raise _no_completion(response)
        if (finish := choice.get("finish_reason")) not in ("stop", "tool_calls"):
            if broke_off(finish):
                raise _no_completion(response)
            _respell_finish(choice, str(finish).lower().partition(":")[0])
        message = choice["message"]
        if isinstance(parts := message.get("content"), list):
            message |= {"content": ""} | texts_in(parts)
        if not message.get("content"):
            refusal = message.get("refusal") or look_up(message, ["provider_specific_fields", "refusal"])
            message |= {"content": refusal} if refusal else {}
        if isinstance(message.get("content"), str | None):
            return dict(response)
    except (LookupError, TypeError, AttributeError):
        pass
    raise _no_completion(response)


def _respell_finish(choice: dict[str, Any], finish: str) -> None:
    for ours, theirs in _FINISHES.items():
        if finish in theirs:
            choice["finish_reason"] = ours
            # Gemini leaves the message out where the model wrote nothing.
            choice["message"] = choice.get("message") or {"role": "assistant", "content": None}


def _no_completion(response: Any) -> UpstreamError:
    """OpenRouter and other gateways answer with 200 before they know that their provider fails."""
    if error := look_up(response, ["error"]) or look_up(response, ["choices", "0", "error"]):
        return fault_for(200, orjson.dumps({"error": error}).decode(), {})
    choice = look_up(response, ["choices", "0"])
    if finish := next(filter(broke_off, (look_up(choice, ["finish_reason"]), look_up(choice, _NATIVE_FINISH))), None):
        return UpstreamError("server", f"the server broke its reply off, with the `finish_reason` `{finish}`")
    return UpstreamError("server", f"the response is no chat completion: {response}")
