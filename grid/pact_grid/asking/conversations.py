"""A conversation, kept as the user's turns and the events that answered them. Replaying those brings all of it back."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError

from pact.digests import digest
from pact.edits import replacing
from pact.errors import Place, refusal
from pact.evals.cases import EARLIER_EVENTS, MEDIA, TURNS, VARIABLES, Case
from pact.harness.drivers import replay
from pact.harness.events import Answer, Message, Started, StateRead, event_from
from pact.harness.reducer import Reducer
from pact.ir.media import with_media
from pact.ir.strategy import Strategy
from pact.loader.turns import read_turns, with_input
from pact_grid.protocol.plan import FrozenModel

_ANEW = "start a new conversation"
_LARGEST_FILE = 2**28


class Conversation(FrozenModel):
    """All that an agent needs to go on where it left off: tool calls, opaque parts and notes included."""

    format: Literal["pact.conversation/v1"] = Field(alias="schema")
    agent: str
    flow: str
    """A digest of all in the strategy that decides which step follows which."""
    given: tuple[Message, ...]
    """The turns that the agent was given, as they were before any hook."""
    variables: dict[str, str] = {}
    events: tuple[dict[str, Any], ...]

    @classmethod
    def of(cls, agent: str, strategy: Strategy, case: Case, events: Sequence[dict[str, Any]]) -> "Conversation":
        """The conversation once these `events` have answered the case's last turn."""
        *before, last = case.fields.get(TURNS) or [{"role": "user", "content": case.input}]
        given = *before, last | {"content": with_media(last["content"], case.fields.get(MEDIA, ()))}
        # An environment's state is read where a trial ends, and this one goes on.
        own = (event for event in events if not isinstance(event_from(event), StateRead))
        every = *case.fields.get(EARLIER_EVENTS, ()), *own
        variables = case.fields.get(VARIABLES, {})
        return cls(
            schema="pact.conversation/v1",
            agent=agent,
            flow=_flow(strategy),
            given=given,
            variables=variables,
            events=every,
        )

    def answer(self, strategy: Strategy) -> Answer | None:
        """What its events lead to. None if that is no answer."""
        start = Started("", turns=self.given, variables=self.variables)
        events = [*map(event_from, self.events), *([StateRead(())] if strategy.environments() else [])]
        return replay(Reducer(strategy), start, events).answer

    def follows(self, earlier: "Conversation") -> bool:
        """Whether it holds all of `earlier`."""
        return self.events[: len(earlier.events)] == earlier.events

    def require_fit(self, agent: str, strategy: Strategy) -> None:
        """Raises `PactError` unless this strategy can go on with it."""
        if self.agent != agent:
            cause = f"it is with `{self.agent}`"
        elif self.flow != _flow(strategy):
            cause = f"`{agent}` had another loop, or other tools, members, hooks or limits, when it was held"
        elif not self._is_answered(strategy):
            cause = "its events do not lead to an answer"
        else:
            return
        raise refusal("the conversation", cause, "bad-conversation", _ANEW)

    def _is_answered(self, strategy: Strategy) -> bool:
        try:
            answer = self.answer(strategy)
        except (AttributeError, LookupError, TypeError, ValueError):
            return False  # Its file was edited.
        return answer is not None and answer.ended == "answered"


def read_conversation(path: Path) -> Conversation | None:
    """The conversation in a file. None where there is none yet, and one can be written."""
    try:
        if not path.parent.is_dir():
            raise refusal(str(path), "its folder does not exist", "unreadable", "make the folder, or check the path")
        if not path.exists():
            return None
        if path.stat().st_size > _LARGEST_FILE:
            cause = f"a conversation may take {_LARGEST_FILE >> 20} MiB"
            raise refusal(str(path), cause, "too-large", f"name another file, or {_ANEW}")
        return Conversation.model_validate_json(content) if (content := path.read_bytes()) else None
    except OSError as error:
        raise refusal(str(path), f"cannot read it: {error.strerror}", "unreadable", "check the path") from None
    except ValidationError:
        raise refusal(str(path), "it holds no conversation", "bad-conversation", "name another file") from None


def save_conversation(conversation: Conversation, path: Path) -> None:
    """Writes it whole or not at all, and for its owner alone to read, as the store is."""
    try:
        with replacing(path) as file:
            file.write(conversation.model_dump_json(by_alias=True).encode())
        if path.is_file():
            path.chmod(0o600)
    except OSError as error:
        raise refusal(str(path), f"cannot write it: {error.strerror}", "unwritable", "name another file") from None


def fields_after(earlier: Conversation | Sequence[Any], text: str, media: Sequence[str]) -> dict[str, Any]:
    """The fields of the case in which the user says `text` next."""
    fields: dict[str, Any] = {MEDIA: list(media)} if media else {}
    if isinstance(earlier, Conversation):
        turns = [*earlier.given, {"role": "user", "content": text}]
        return fields | {TURNS: turns, EARLIER_EVENTS: list(earlier.events)}
    if earlier:
        fields[TURNS] = read_turns(earlier if isinstance(earlier, str | Mapping) else [*earlier], Place("earlier"))
        with_input(fields, text, Place("earlier"))
    return fields


def _flow(strategy: Strategy) -> str:
    wording = {"instructions", "examples", "settings", "model", "members"}
    parts = (
        [path, each.model_dump(mode="json", exclude=wording, exclude_defaults=True)] for path, each in strategy.walk()
    )
    return digest(list(parts))
