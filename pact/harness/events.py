"""What the reducer asks for (effects) and what it is told (events)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from pact.harness.states import Change
from pact.ir.resources import Retriever
from pact.ir.strategy import Picking

Message = dict[str, Any]
"""A chat message in the OpenAI form."""


@dataclass(frozen=True, slots=True)
class Turn:
    """One request of the model."""

    messages: tuple[Message, ...]
    settings: dict[str, Any]
    tools: tuple[dict[str, Any], ...] = ()
    """Each with `name`, `description` and `parameters`."""
    output: dict[str, Any] | None = None
    """A JSON Schema that the reply's text should keep. A string's schema means the bare text, with no quotes."""


class ToolCall(NamedTuple):
    """A model's request to call a tool."""

    name: str
    arguments: str
    """As the model wrote them, which may not be JSON."""
    id: str = ""


class ToolUse(NamedTuple):
    """A call of a tool, and what came of it."""

    name: str
    arguments: dict[str, Any] | None
    """None where they could not be read."""
    result: str | None = None
    """None where the loop ended before running it."""
    failed: bool = False


class Passage(NamedTuple):
    """A part of a retriever's document."""

    document: str
    """Its path among the documents. Empty where they are one text."""
    text: str

    def shown(self) -> str:
        return f"[{self.document}] {self.text}" if self.document else self.text


class Violation(NamedTuple):
    """A policy's rule that a tool call broke."""

    rule: str
    """Its path in the policy. It holds none of the model's words."""
    cause: str = ""


class OpaqueParts(NamedTuple):
    """The opaque fields of one assistant turn, and what tells that turn in a later request."""

    model: str
    """A digest of the model that made them. No other is sent them."""
    turn: str
    """A digest of what the turn said or called."""
    ids: Sequence[str]
    """Of its calls."""
    of_message: dict[str, Any]
    of_calls: Sequence[dict[str, Any]]


class TokenLogprob(NamedTuple):
    """One token of a reply, with its log probability."""

    token: str
    logprob: float
    alternatives: dict[str, float]
    """The likeliest tokens at its place with theirs, where `top_logprobs` asks for them."""


class Delegated(NamedTuple):
    """What happened inside a turn whose loop an app, or a framework's own agent, ran."""

    uses: tuple[ToolUse, ...]
    flags: tuple[str, ...]
    messages: tuple[Message, ...] = ()
    """The calls and results that came before the answer, as the model was shown them."""
    tools: tuple[dict[str, Any], ...] = ()
    """Those that an app offered its model."""
    violation: Violation | None = None
    """By the last of an app's calls, which the app never got."""


@dataclass(frozen=True, slots=True)
class Reply:
    """The model's side of one turn, as it came."""

    text: str
    finish: str = "stop"
    """`length` when it was cut off."""
    reasoning: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    delegated: Delegated | None = None
    calls_seen: bool = True
    """False from a remote agent, and from an app that offered its model no tools."""
    opaque: tuple[OpaqueParts, ...] = ()
    """Of this reply, and of those before it in a framework's own loop. The tap fills them in, and no adapter."""
    logprobs: tuple[TokenLogprob, ...] = ()
    """Where the request asks for them and the server gives them. The tap fills these in too."""


Refusal = Literal["context_exceeded", "content_filtered"]
"""Why a model's server will never answer a request."""

Ending = Literal[
    "answered",
    "max_steps",
    "invalid_output",
    "token_budget",
    "time_budget",
    "cost_budget",
    "cycle",
    "node_failed",
    "blocked",
    "policy_violation",
    "cancelled",
    Refusal,
]


INCOMPLETE = ("cut-off", "filtered", "empty")
"""The flags of an answer that is graded as it is, though the model did not give a whole one."""


@dataclass(frozen=True, slots=True)
class Answer:
    """How a trial ended: the agent's final text, and all that it did on the way."""

    text: str
    ended: Ending = "answered"
    """Anything but `answered` fails, whatever the checks say."""
    flags: tuple[str, ...] = ()
    """Why it may look wrong: its ending, `empty`, `cut-off`, `filtered`, `no-canned-result`, `near-copy`…"""
    tool_uses: tuple[ToolUse, ...] = ()
    """Its members' too."""
    conversation: tuple[Message, ...] = ()
    """From the case's first message on: without instructions and examples."""
    tools: tuple[dict[str, Any], ...] = ()
    """Those that were on offer."""
    seconds: float = 0
    """In models, tools and code, along the longest path."""
    violation: Violation | None = None
    reasoning: tuple[str, ...] = ()
    """What its models wrote before their replies, between marks such as `<think>` or in a field of its own."""
    passages: tuple[str, ...] = ()
    """What its retrievers and its members' found, each once and as the model was shown it."""
    searched: bool = False
    """Whether it or a member has a retriever, which may have found nothing."""
    escapes: tuple[ToolUse, ...] = ()
    """The calls that the `ref` nodes of its graph and its members' made, with their results."""
    calls_seen: bool = True
    """If not, the agent may have called tools that are not in `tool_uses`."""
    refusal: str = ""
    """The server's words, where it ended the trial by refusing a request; or why its examples gave no answer."""
    state: Any = None
    """What its environment held at the end, as JSON. None without an environment."""
    retrieved: tuple[Passage, ...] = ()
    """The `passages`, each with its document apart from its text."""
    confidences: tuple[float | None, ...] = ()
    """In a cascade, or where examples answer: one for each stage that was reached, so the last stage gave the answer.

    It is None where it was not measured, and else 0 where the reply broke the contract. Of several answers, or
    several members, it is the lowest.
    """
    dropped: tuple[int, ...] = ()
    """The ids of the steps whose replies a cascade did not take."""

    def __reduce__(self) -> tuple[Any, ...]:
        return reduced(self)


def reduced(value: Any) -> tuple[Any, ...]:
    """How to pickle a frozen dataclass by its constructor, which is several times as fast as Python's own way."""
    return type(value), attrgetter(*value.__match_args__)(value)


@dataclass(frozen=True, slots=True, kw_only=True)
class Step:
    """An effect that an event answers."""

    id: int = 0
    """How many came before it."""
    by: str = ""
    """The path of the member that asks; empty for the agent itself."""
    node: str = ""
    at: float = 0
    """The trial's clock."""
    within: float | None = None
    """The seconds that a budget leaves for it. After those, the event is `Cancelled`."""


@dataclass(frozen=True, slots=True)
class CallModel(Step):
    """Asks for one model turn. `Replied` answers it."""

    turn: Turn
    model: str | None = None
    """None for the cell's."""
    metered: bool = False
    """Whether a budget rests on its tokens, so that they must be known."""
    opaque: tuple[OpaqueParts, ...] = ()
    """What came with the replies among the turn's messages, for the tap to put back."""
    weighed: bool = False
    """Whether a cascade rests on the reply's log probabilities, so that they must be known."""
    may_hand_on: bool = False
    """Whether a later stage can be asked. A request that the server refuses then gets an empty reply."""


@dataclass(frozen=True, slots=True)
class CallTool(Step):
    """Asks for one tool call. `ToolReturned` answers it."""

    name: str
    arguments: dict[str, Any]
    required: bool = False
    """For a guardrail or hook. If the tool fails, there is no event, and the trial is in error."""
    answer: int | None = None
    attempt: int | None = None
    """In a loop that makes several attempts at one answer: numbers for that answer, and for this attempt."""


@dataclass(frozen=True, slots=True)
class AskApproval(Step):
    """Asks a person for a yes or no. `Decided` answers it."""

    name: str
    """The tool's, or the node's."""
    question: str
    number: int
    """How many were asked before it."""
    occurrence: int
    """How many of those had its name."""


@dataclass(frozen=True, slots=True)
class RunCode(Step):
    """Asks for code to run from its start, up to the first tool call that has no result yet. `CodeRan` answers it."""

    code: str
    functions: tuple[dict[str, Any], ...]
    results: tuple[tuple[str, bool], ...]
    """Of its calls so far: each text, and whether the tool failed."""
    seconds: float | None
    memory: int | None
    characters: int | None
    """How much of what it prints is kept. Each of these three limits is None unless the user wrote it."""


@dataclass(frozen=True, slots=True)
class CallUser(Step):
    """Asks the model that plays the user for its next message. `UserSaid` answers it, if that keeps the script."""

    turn: Turn
    script: str


@dataclass(frozen=True, slots=True)
class Search(Step):
    """Asks for the passages or examples that the embedder puts nearest to a user's message. `Found` answers it."""

    source: Retriever | Picking
    question: str


@dataclass(frozen=True, slots=True)
class ReadState(Step):
    """Asks what the environment holds, once the agent has ended. `StateRead` answers it."""


@dataclass(frozen=True, slots=True)
class Finish:
    """The last effect of a trial, with its answer."""

    answer: Answer


Request = CallModel | CallTool | AskApproval | RunCode | CallUser | Search | ReadState
Effect = Request | Finish


@dataclass(frozen=True, slots=True)
class Started:
    """The first event of a trial, with the case's input."""

    input: str
    repeat: int = 0
    turns: tuple[Message, ...] = ()
    """In place of `input`. The agent answers the last, and each user's message that another of the user's follows."""
    media: tuple[str, ...] = ()
    """Data URLs that come with the user's last message."""
    variables: Mapping[str, str] | None = None
    tools: tuple[dict[str, Any], ...] = ()
    """The case's own, which are offered besides the agent's. Each has a `name`, and the fields of a `Function`."""
    script: str = ""
    """For a simulated user, who goes on after the `turns`. Without those it speaks first, in place of `input`."""
    state: Any = None
    """What the environment is made of."""


@dataclass(frozen=True, slots=True, kw_only=True)
class StepEvent:
    """An event that answers a `Step`."""

    id: int = 0
    """The step's that it answers."""
    seconds: float = 0


@dataclass(frozen=True, slots=True)
class Replied(StepEvent):
    """The model has replied."""

    reply: Reply
    tokens: int = 0
    cost: float = 0
    """Both are given only for a step that is `metered`."""


@dataclass(frozen=True, slots=True)
class ToolReturned(StepEvent):
    """A tool has returned or failed."""

    text: str
    failed: bool = False
    source: Literal["live", "canned", "missing", "given", "attempt", "environment"] = "live"
    """`given` is by a person, for a call whose outcome a crash left unknown.

    `attempt` is for a call that was not made, as another attempt at the same answer had called the tool.
    """


@dataclass(frozen=True, slots=True)
class Decided(StepEvent):
    """A person has approved or refused."""

    approved: bool
    missing: bool = False
    """The case had no answer for it, which counts as a no."""


@dataclass(frozen=True, slots=True)
class CodeRan(StepEvent):
    """Code has ended, or has stopped at a tool call."""

    text: str = ""
    failed: bool = False
    call: dict[str, Any] | None = None
    """The `name` and `arguments` of the tool that it waits for."""


@dataclass(frozen=True, slots=True)
class UserSaid(StepEvent):
    """The simulated user has replied. Its time is not the agent's, and so `seconds` is 0."""

    text: str


@dataclass(frozen=True, slots=True)
class Found(StepEvent):
    """A search has ended. What it found is logged, so that a replay needs no embedder."""

    passages: Sequence[Sequence[str]] = ()
    """The document and the text of each, the nearest first."""
    examples: Sequence[dict[str, Any]] = ()
    """The fields of each `Example`, the nearest first."""
    similarities: Sequence[float] = ()
    """The cosine of each example."""
    rival: float | None = None
    """That of the pool's nearest example whose answer is not the first's."""
    near_copy: bool = False
    """In an eval: whether one of the examples has nearly the case's own input."""


@dataclass(frozen=True, slots=True)
class StateRead(StepEvent):
    """The environment has told its state."""

    changes: Sequence[Change]
    """From the case's state."""


@dataclass(frozen=True, slots=True)
class Cancelled(StepEvent):
    """Ends the trial, whatever is under way."""

    reason: Literal["cancelled", "time_budget"] = "cancelled"


@dataclass(frozen=True, slots=True)
class Refused(StepEvent):
    """The model's server has turned a request down for good. That ends the trial, as the model's failure."""

    reason: Ending
    """A `Refusal`; or for an app, how the agent of one of its steps ended."""
    cause: str


Result = Replied | ToolReturned | Decided | CodeRan | Cancelled | Refused | UserSaid | Found | StateRead
Event = Started | Result
_KINDS: dict[str, type[Result]] = {
    "tool": ToolReturned,
    "decided": Decided,
    "code": CodeRan,
    "cancelled": Cancelled,
    "refused": Refused,
    "user": UserSaid,
    "found": Found,
    "state": StateRead,
}
_NAMES = {kind: name for name, kind in _KINDS.items()}


class TrialError(Exception):
    """A trial could not get or grade its answer. It counts as an error, never as a wrong answer."""

    def __init__(self, kind: str, message: str) -> None:
        super().__init__(kind, message)
        self.kind = kind
        self.message = message

    def __str__(self) -> str:
        return self.message


def event_data(event: Result) -> dict[str, Any]:
    """The event as JSON, for the log. `Started` is not logged: the case gives it."""
    if not isinstance(event, Replied):
        return {"event": _NAMES[type(event)], **{field.name: getattr(event, field.name) for field in fields(event)}}
    reply = event.reply
    data = {"event": "replied", "id": event.id, "seconds": event.seconds, "text": reply.text, "finish": reply.finish}
    if event.tokens:
        data |= {"tokens": event.tokens, "cost": event.cost}
    if reply.reasoning:
        data["reasoning"] = reply.reasoning
    if reply.tool_calls:
        data["tool_calls"] = [call._asdict() for call in reply.tool_calls]
    if inner := reply.delegated:
        data |= {"uses": [use._asdict() for use in inner.uses], "flags": inner.flags, "messages": inner.messages}
        if inner.tools:
            data["tools"] = inner.tools
        if inner.violation:
            data["violation"] = list(inner.violation)
    if not reply.calls_seen:
        data["calls_seen"] = False
    if reply.opaque:
        data["opaque"] = [parts._asdict() for parts in reply.opaque]
    if reply.logprobs:
        data["logprobs"] = [list(token) for token in reply.logprobs]
    return data


def event_from(data: dict[str, Any]) -> Result:
    if kind := _KINDS.get(data["event"]):
        return kind(**{name: value for name, value in data.items() if name != "event"})
    calls = tuple(ToolCall(**call) for call in data.get("tool_calls", ()))
    inner = None
    if "uses" in data:
        uses = tuple(ToolUse(**use) for use in data["uses"])
        broken = Violation(*data["violation"]) if "violation" in data else None
        inner = Delegated(uses, tuple(data["flags"]), tuple(data["messages"]), tuple(data.get("tools", ())), broken)
    opaque = tuple(OpaqueParts(**parts) for parts in data["opaque"]) if "opaque" in data else ()
    said = data["text"], data["finish"], data.get("reasoning", "")
    logprobs = tuple(TokenLogprob(*token) for token in data["logprobs"]) if "logprobs" in data else ()
    reply = Reply(*said, calls, inner, data.get("calls_seen", True), opaque, logprobs)
    return Replied(reply, data.get("tokens", 0), data.get("cost", 0), id=data["id"], seconds=data["seconds"])
