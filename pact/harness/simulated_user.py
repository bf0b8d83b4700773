"""The user's side of a conversation, as a model plays it from a script."""

from collections.abc import Sequence

from pact.harness.context import TrialContext
from pact.harness.events import CallUser, Message, Turn, UserSaid
from pact.harness.fibers import Walk
from pact.harness.user_script import OPENING, cue_for, message_in
from pact.ir.environment import SimulatedUser
from pact.ir.media import text_in

MAX_TURNS = "max-turns"
"""The flag of a conversation that the limit on turns ended, and not the user."""
_QUESTION_MARKS = "?？؟"


class UserSide:
    """Asks for the user's messages until the user has finished. Its model sees the two roles exchanged."""

    def __init__(self, trial: TrialContext, user: SimulatedUser, script: str, given: Sequence[Message]) -> None:
        """`given` are the turns that the case has written."""
        self._trial, self._user, self._script = trial, user, script
        self._messages: list[Message] = [{"role": "system", "content": f"{user.instructions}\n\n{script}"}]
        self._sent = self._farewells = 0
        if not given or given[0]["role"] == "user":
            self._add("user", OPENING)
        self._settings = user.settings.decoding()
        if "seed" in self._settings:
            self._settings["seed"] = (self._settings["seed"] + trial.repeat) % 2**31

    def has_given(self, turns: Sequence[Message]) -> None:
        """Takes turns that the case has written. A user sees no tool's call or result."""
        for turn in turns:
            if turn["role"] in ("user", "assistant") and (text := text_in(turn["content"] or "")):
                self._add(*(("assistant", text) if turn["role"] == "user" else ("user", cue_for(text))))

    def hears(self, reply: str) -> None:
        """Takes what the agent said."""
        self._add("user", cue_for(reply))

    def speaks(self) -> Walk[str | None]:
        """The user's next message, or None once the conversation is over.

        A last message is still answered, since it may be the yes that the agent waits for. Where that answer is a
        question, the user is heard once more.
        """
        is_asked = any(mark in self._messages[-1]["content"] for mark in _QUESTION_MARKS)
        if self._farewells > is_asked:
            return None
        fibers, turn = self._trial.fibers, Turn(tuple(self._messages), self._settings)
        said: UserSaid = yield CallUser(turn, self._script, id=fibers.steps, at=fibers.now)
        text, is_last = message_in(said.text, turn.messages)
        if text and self._sent == self._user.turns:
            self._trial.flags[MAX_TURNS] = None
            return None
        self._sent += 1
        self._farewells += is_last
        self._add("assistant", text)
        return text or None

    def _add(self, role: str, text: str) -> None:
        """Many chat templates insist that the roles alternate."""
        if self._messages[-1]["role"] == role:
            text = f"{self._messages.pop()['content']}\n\n{text}"
        self._messages.append({"role": role, "content": text})
