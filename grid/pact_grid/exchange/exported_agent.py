"""What runs in an exported program: a plan's one cell, as a worker runs it, with no coordinator and no log.

A program carries a copy of this module and of all that it uses.
"""

import argparse
import asyncio
import inspect
import os
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import orjson
from typing_extensions import override

from pact.errors import PactError, refusal
from pact.evals.cases import FIRST_STATE, VARIABLES, Case
from pact.harness.events import INCOMPLETE, Answer, AskApproval, Decided, Request, Result, TrialError
from pact.ir.contract import Io
from pact.references import reference_file
from pact.secrets import held_secrets, secret_in, without_secrets
from pact_grid.asking.conversations import Conversation, fields_after, read_conversation, save_conversation
from pact_grid.asking.inputs import attached, in_form, require_input, values_for
from pact_grid.protocol.plan import Plan
from pact_grid.runlog.attempts import Attempt
from pact_grid.runlog.records import ModelCall, Role
from pact_grid.tap.embedder import EmbedderPort
from pact_grid.tap.model_client import ModelClient
from pact_grid.tap.port import TapPort
from pact_grid.tap.tap import Tap
from pact_grid.tap.upstream import EngineAddress
from pact_grid.workers.cell_contexts import CellContexts
from pact_grid.workers.effect_handler import EffectHandler, started
from pact_grid.workers.journal import StepJournal

Approve = Callable[[str], bool | Awaitable[bool]]
"""Is given a call or a question, as a person is shown it."""

_OPTIONS = ("--conversation", "--var", "--attach", "--state")


class NoAnswer(RuntimeError):
    """The agent gave no proper answer. `reason` is how it ended, such as `max_steps`, or the kind of the error."""

    def __init__(self, reason: str, cause: str = "") -> None:
        super().__init__(f"{reason}: {cause}" if cause else reason)
        self.reason = reason


class StandaloneAgent:
    """Answers inputs, any number at once. Its connections, tools and indexes last as long as the event loop."""

    def __init__(
        self, plan: dict[str, Any], servers: dict[str, Any], io: dict[str, Any], form: str | None, adapter: type
    ) -> None:
        self.form = form
        """For a captured step, the template of the first message. A message that does not fit it gets no answer."""
        self.plan = Plan.model_validate(plan | {"root": Path(os.environ.get("AGENT_FOLDER", ".")).resolve()})
        self.strategy, self.io = self.plan.strategies[self.plan.cells[0].strategy], Io.model_validate(io)
        self._servers, self._adapter = servers, adapter
        self._open: dict[asyncio.AbstractEventLoop, tuple[_Worker, AsyncGenerator[None]]] = {}

    async def answer(self, text: str, attachments: Sequence[str | Path] = (), **options: Any) -> str:
        """The answer to one input. The `options` are those of `chat`."""
        return await self.chat(**options).answer(text, attachments)

    def chat(
        self,
        earlier: Conversation | Mapping[str, Any] | Sequence[Any] = (),
        variables: Mapping[str, str] | None = None,
        state: Any = None,
        approve: Approve | None = None,
    ) -> "Chat":
        """Starts a conversation, or goes on from `earlier`: what a chat has `saved`, or turns as a case has them."""
        if isinstance(earlier, Mapping):
            earlier = Conversation.model_validate(earlier)
        if isinstance(earlier, Conversation):
            earlier.require_fit(self.plan.cells[0].agent, self.strategy)
            variables = earlier.variables | dict(variables or {})
        declared = self.strategy.all_variables()
        values = values_for(self.plan.cells[0].agent, declared, declared, variables or {})
        fields = ({VARIABLES: values} if values else {}) | ({} if state is None else {FIRST_STATE: state})
        return Chat(self, earlier, fields, approve or _at_the_terminal)

    async def worker(self) -> "_Worker":
        """That of the running event loop."""
        if (loop := asyncio.get_running_loop()) not in self._open:
            self._open[loop] = _Worker(self.plan, self._servers, self._adapter), (held := self._held(loop))
            await anext(held)
        return self._open[loop][0]

    async def close(self) -> None:
        """Ends its connections and its tools' servers. `asyncio.run` does so by itself."""
        if opened := self._open.get(asyncio.get_running_loop()):
            await opened[1].aclose()

    async def _held(self, loop: asyncio.AbstractEventLoop) -> AsyncGenerator[None]:
        """A generator, since a loop closes those that are open as it shuts down."""
        try:
            yield
        finally:
            await self._open.pop(loop)[0].close()

    def main(self, words: Sequence[str]) -> None:
        """Prints the answer to a command line's input. It exits with 1 where there is none, or no whole one."""
        options = _parsed(words)
        try:
            text = options.input or sys.stdin.read().rstrip("\n")
            earlier = options.conversation and read_conversation(options.conversation)
            state = options.state and orjson.loads(options.state.read_bytes())
            chat = self.chat(earlier or (), dict(each.partition("=")[::2] for each in options.var), state)
            print(asyncio.run(chat.answer(text, options.attach)))
            if options.conversation and isinstance(chat.earlier, Conversation):
                save_conversation(chat.earlier, options.conversation)
            for flag in (flag for flag in INCOMPLETE if chat.last and flag in chat.last.flags):
                sys.exit(f"the answer is flagged: {flag}")
        except Exception as error:
            said = str(error) if isinstance(error, PactError) else f"{type(error).__name__}: {error}"
            keys = [server["api_key_env"] for server in self._servers.values() if server["api_key_env"]]
            sys.exit(without_secrets(said, held_secrets(keys)))


class Chat:
    """One conversation. A turn that gets no answer is no part of it."""

    def __init__(
        self, agent: StandaloneAgent, earlier: Conversation | Sequence[Any], fields: dict[str, Any], approve: Approve
    ) -> None:
        self._earlier: Callable[[], Conversation | Sequence[Any]] = lambda: earlier
        self.last: Answer | None = None
        """How the last turn ended, with the `flags`, `tool_uses` and `state` of the conversation so far."""
        self._agent, self._fields, self._approve = agent, fields, approve
        self._in_order = asyncio.Lock()

    @property
    def earlier(self) -> Conversation | Sequence[Any]:
        """Made only when it is needed, since that takes a digest of all the agent's documents."""
        return self._earlier()

    @property
    def saved(self) -> Any:
        """The conversation so far as JSON data, for `earlier`."""
        earlier = self.earlier
        return earlier.model_dump(mode="json", by_alias=True) if isinstance(earlier, Conversation) else earlier

    async def answer(self, text: str, attachments: Sequence[str | Path] = ()) -> str:
        """Raises `NoAnswer`."""
        agent = self._agent
        require_input(text)
        media = [attached(Path(path), agent.io) for path in attachments]
        async with self._in_order:
            try:
                text = in_form(agent.plan.cells[0].agent, agent.form, text, self.earlier) if agent.form else text
            except PactError as error:
                raise NoAnswer("input", str(error)) from None
            case = Case("", "", text, fields=fields_after(self.earlier, text, media) | self._fields)
            try:
                self.last, events = await (await agent.worker()).answer(case, self._approve)
            except TrialError as error:
                raise NoAnswer(error.kind, error.message) from None
            if self.last.ended != "answered":
                cause = self.last.violation.rule if self.last.violation else self.last.refusal or self.last.text
                raise NoAnswer(self.last.ended, cause)
            self._earlier = cache(partial(Conversation.of, agent.plan.cells[0].agent, agent.strategy, case, events))
            return self.last.text


class _Worker:
    """The tap and the tools, on one event loop."""

    def __init__(self, plan: Plan, servers: Mapping[str, Any], adapter: type) -> None:
        assert plan.root
        _require_tool_files(plan, plan.root)
        bindings, self._addresses = dict(plan.bindings), dict[str, EngineAddress]()
        for name, server in servers.items():
            url = (os.environ.get(f"AGENT_BASE_URL{server['suffix']}") or server["url"]).rstrip("/")
            model = os.environ.get(f"AGENT_MODEL{server['suffix']}") or server["name"]
            key = secret_in(variable) if (variable := server["api_key_env"]) else ""
            if variable and not key:
                raise refusal(variable, f"`{bindings[name].model}` needs this key", "missing-key", f"set {variable}")
            if bindings[name].endpoint:
                bindings[name] = bindings[name].model_copy(update={"endpoint": url, "name": model})
            else:
                self._addresses[name] = EngineAddress(str(plan.root / url) if url.startswith(".") else url, model, key)
        self._tap = Tap(bindings, self._addresses, leased=False, wake=lambda: None)
        self._contexts = CellContexts(plan, lambda _: adapter)

    async def answer(self, case: Case, approve: Approve) -> tuple[Answer, list[dict[str, Any]]]:
        """The answer, and the events that led to it."""
        await self._ready_clients()
        context, attempt = self._contexts.of(0), Attempt(0, 0, case.key)
        session = context.toolbox.session(context.state)
        journal = StepJournal(attempt, None, None)
        handler = _ApprovingHandler(
            context, case, attempt, journal, self._port, session, self._embedder, approve=approve
        )
        try:
            return await handler.answer(started(case, 0)), attempt.events
        finally:
            await session.close()

    async def close(self) -> None:
        await self._tap.close()
        await self._contexts.close()

    async def _ready_clients(self) -> None:
        """A run gives up for good on a model that is down. A program tries it again for its next input."""
        clients = self._tap.clients
        halted = {name: client for name, client in clients.items() if client.traffic.halt}
        for name, client in halted.items():
            clients[name] = ModelClient(name, client.binding, self._addresses.get(name), False, lambda: None)
        for client in clients.values():
            client.gate.resize(client.binding.concurrency)
        for client in halted.values():
            await client.close()

    def _port(self, binding: str, calls: list[ModelCall]) -> TapPort:
        return self._tap.port(binding, calls, lambda: True, None, Role.AGENT)

    def _embedder(self, binding: str, calls: list[ModelCall]) -> EmbedderPort:
        return replace(self._tap.embedder(binding, calls, lambda: True), keeps=False)


@dataclass(kw_only=True, slots=True)
class _ApprovingHandler(EffectHandler):
    """Asks for an approval at once, where `pact run` would pause."""

    approve: Approve

    @override
    async def _perform(self, step: Request) -> Result:
        if not isinstance(step, AskApproval):
            return await EffectHandler._perform(self, step)
        decision = self.approve(step.question)
        return Decided((await decision if inspect.isawaitable(decision) else decision) is True, id=step.id)


def _require_tool_files(plan: Plan, root: Path) -> None:
    for bound in (bound for toolset in plan.toolsets.values() for bound in toolset.values()):
        if bound.live and bound.tool.ref and (path := reference_file(root, bound.tool.ref)) and not path.is_file():
            fix = "run the program in the folder that has it, or name that folder in AGENT_FOLDER"
            raise refusal(str(path), f"the tool `{bound.entry}` needs this file", "missing-file", fix)


def _at_the_terminal(question: str) -> bool:
    """Only a person at the terminal can say yes."""
    if not (sys.stdin and sys.stdin.isatty()):
        return False
    print(f"Allow {question}? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def _parsed(words: Sequence[str]) -> argparse.Namespace:
    """Options come first, and all that follows is the input, whatever it starts with."""
    end = 0
    while end < len(words) and words[end].partition("=")[0] in _OPTIONS:
        end += 1 if "=" in words[end] else 2
    parser = argparse.ArgumentParser()
    parser.add_argument("--conversation", type=Path)
    parser.add_argument("--state", type=Path)
    parser.add_argument("--var", action="append", default=[])
    parser.add_argument("--attach", action="append", default=[])
    return parser.parse_args(words[:end], argparse.Namespace(input=" ".join(words[end:])))
