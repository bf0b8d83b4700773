"""How servers word a failure, as one table, and the errors that the tap makes of it."""

import re
import time
from collections.abc import Container, Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any, Literal

import orjson

from pact.ir.expressions import look_up

FaultKind = Literal["network", "server", "rate", "quota", "access", "context", "filter", "tokens", "low_cap", "request"]
"""`network`, `server` and `rate` may pass. `quota` and `access` hold for every request. The rest are of one request:
it does not fit the `context`, a content `filter` stopped it, it has too many `tokens` for another limit, or its cap
leaves no room for the thinking that it asks for.
"""


class UpstreamError(Exception):
    """One request failed.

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


@dataclass(frozen=True)
class _Wording:
    """A failure is of this kind if it has one of the statuses and, where there are any, one of the phrases."""

    kind: FaultKind
    statuses: Container[int]
    phrases: tuple[str, ...] = ()
    """Patterns, in lower case, for its codes, its message and its `Retry-After` header."""

    def fits(self, status: int, said: str, request: bytes) -> bool:
        if status not in self.statuses:
            return False
        found = (match[0].encode() for phrase in self.phrases for match in re.finditer(phrase, said))
        # A server may quote the request, and the words of a case are no evidence.
        return not self.phrases or any(words not in request for words in found)


_ANY = range(1000)
_BAD_REQUEST = (400, 413, 422)
_WORDINGS = (
    _Wording("context", _ANY, ("context_length_exceeded", "exceed_context_size_error")),  # OpenAI, Azure; llama.cpp
    _Wording("filter", (200, 400, 403), ("[\"']content_filter[\"']", "content_policy_violation")),  # Azure; OpenAI
    _Wording("tokens", (413, 429), ("request too large", "tokens must be reduced")),  # OpenAI, Groq
    _Wording("rate", (400, 402), ("servicequotaexceeded", "in_flight_budget_exhausted")),  # Bedrock; OpenRouter
    _Wording("quota", (402,)),
    _Wording(
        "quota",
        (200, 400, 403, 429),
        (
            "insufficient_quota|billing_hard_limit",  # OpenAI
            "credit balance|reached your specified [a-z ]*usage limits|spend_limit_reached",  # Anthropic
            r"perday|limit: 0\b",  # Gemini, which says to come back in seconds all the same
            "too many tokens per day",  # Bedrock
            "key limit exceeded|free-models-per-day",  # OpenRouter
        ),
    ),
    # Gemini and others use a quota's words for a limit by the minute.
    _Wording("rate", (429,), ("per.?minute", "retry.?(after|delay)", r"(retry|try again) in \d")),
    _Wording(
        "quota",
        (400, 403, 429),
        (
            "exceeded your current quota|insufficient credits",
            "quota.(exhausted|exceeded)",
        ),
    ),
    _Wording("rate", (429,)),
    _Wording(
        "context",
        _BAD_REQUEST,
        (
            "maximum (context|prompt|input) length|maximum model length",  # vLLM, Mistral, DeepSeek, OpenRouter, xAI
            "prompt is too long|exceeds? context limit",  # Anthropic
            "input is too long|too many input tokens",  # Bedrock
            r"input token count[ ()\d]*exceeds",  # Gemini
            r"inputs\W? (must have less than \d+ tokens|tokens \+ \W?max_new_tokens\W? +must be <=)",  # TGI
            "tokens when context (the )?overflows",  # LM Studio
            r"(exceed(s|ed)?|longer than|larger than|greater than) [\w' ]{0,30}context (length|size|window)",
            "context (length|window) exceeded|reduce the length of the (messages|input|prompt)",
        ),
    ),
    _Wording(
        "filter",
        (400, 403, 451),
        (
            "content (management|filtering) policy|(stopped|blocked|rejected) by (the |a )?content filter",
            "violating our usage polic|rejected as a result of (our|the) safety system",  # OpenAI
            "requires moderation|input was flagged",  # OpenRouter
            "content exists risk",  # DeepSeek
        ),
    ),
    _Wording("low_cap", (400,), (r"must be greater than \W?thinking\.budget_tokens",)),  # Anthropic, Bedrock
    _Wording("request", (404,), ("no endpoints found that support",)),  # OpenRouter
    _Wording("access", (*range(300, 400), 401, 404, 407)),
    # Not every 403: a firewall also sends one, for a single request's text.
    _Wording(
        "access",
        (400, 403),
        (
            "security token|token (has|is) expired|expiredtoken|signature expired|unrecognizedclient",  # Bedrock
            "accessdenied|is not authorized to|have access to (the )?model|authentication failed",
            "model identifier is invalid|on-demand throughput isn",
            "permission_(error|denied)|api.?key (is )?(not valid|expired|invalid)|(invalid|incorrect).api.?key",
            "unsupported_country|location is not supported|virtual network",  # OpenAI; Gemini; Azure
            r"invalid_model\b|not a valid model id|model not exist",  # Mistral; OpenRouter; DeepSeek
        ),
    ),
    # A 200 that holds an error with no status of its own came after the request was accepted.
    _Wording("server", (200, 408, 409, 424, *range(500, 1000))),
    _Wording(
        "request",
        _ANY,
        (
            "unsupported|not supported|unrecognized|unknown (field|parameter)",
            "extra inputs",
        ),
    ),
    _Wording("tokens", _ANY, (r"\w*token\w*",)),
    _Wording("request", _ANY),
)
"""The first that fits counts."""

_WAIT = re.compile(r"(?:(?:retry|try again) (?:in|after)|retrydelay\W+) ?((?:\d+(?:\.\d+)? ?(?:ms|[hms])){1,3})")
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


def fault_for(status: int, text: str, headers: Mapping[str, str], request: bytes = b"") -> UpstreamError:
    """The failure that a response stands for. With the status 200, `text` is an error in a body or a stream."""
    error = _error_in(text)
    code = str(error.get("code") or "")
    if status == 200 and re.fullmatch(r"[45]\d\d", code):
        status = int(code)
    said = f"{text} {headers.get('x-amzn-errortype', '')}".lower()
    wait = _wait_in(headers, said)
    said += "" if wait is None else " retry-after"
    # The names of its fields are no quotation, and a server does name them.
    quotable = re.sub(rb'"\w+":', b"", request).lower()
    kind: FaultKind = next(each.kind for each in _WORDINGS if each.fits(status, said, quotable))
    fault = UpstreamError(kind, f"HTTP {status}: {text}", retry_after=wait)
    fault.status, fault.code, fault.param = status, code, str(error.get("param") or "")
    return fault


def timed_out(seconds: float) -> UpstreamError:
    return UpstreamError("network", f"no answer within {seconds:g} s (`limits.timeout`)")


def _error_in(text: str) -> Mapping[str, Any]:
    """The object that describes the error: under `error`, there in a list's first item, or the whole body."""
    try:
        body = orjson.loads(text)
    except orjson.JSONDecodeError:
        return {}
    places = look_up(body, ["error"]), look_up(body, ["0", "error"]), body
    return next((each for each in places if isinstance(each, dict)), {})


def _wait_in(headers: Mapping[str, str], said: str) -> float | None:
    """The seconds that a server asks us to wait: in a header, as a number or a date, or else in its message."""
    for name, unit in (("retry-after-ms", "ms"), ("retry-after", "s")):
        if (value := headers.get(name, "")).replace(".", "", 1).isdecimal():
            return float(value) * _SECONDS[unit]
    try:
        return max(parsedate_to_datetime(headers.get("retry-after", "")).timestamp() - time.time(), 0)
    except ValueError:
        if not (found := _WAIT.search(said)):
            return None
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(r"([\d.]+) ?(ms|[hms])", found[1]))
