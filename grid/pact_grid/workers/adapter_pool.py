"""How a turn reaches the model for each kind of cell: directly, through a framework, or by an app or remote agent."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

from pact.harness.adapter import NATIVE, Adapter, NativeAdapter
from pact.harness.compiled_strategy import CompiledStrategy
from pact.harness.events import CallTool, Delegated, Message, Reply, ToolCall, ToolReturned, ToolUse, TrialError, Turn
from pact.harness.reasoning import answer_in
from pact.harness.replies import arguments_in, ids_in, respelled, with_own_ids
from pact.harness.respelling import plain_names, with_tool_names
from pact.harness.thread import result_text
from pact.ir.strategy import Strategy
from pact.plugins import load_plugin
from pact_adapters.reference import Reference, chat_request, reply_in
from pact_grid.isolation.privacy import disable_telemetry
from pact_grid.protocol.plan import REFERENCE, Cell, CellKind
from pact_grid.protocol.wire_change import WireChange
from pact_grid.tap.port import TapPort
from pact_grid.tap.wire import normalised, standard_completion, wire_diff
from pact_grid.workers.app import AppAdapter
from pact_grid.workers.app_calls import AppCalls
from pact_grid.workers.rounding import require_unrounded

CallsTool = Callable[[CallTool], Awaitable[ToolReturned]]
FindAdapter = Callable[[str], Any]
"""Gives the class of the adapter of that name, in place of its entry point."""


class AdapterPool:
    """A worker's adapters, each built at its first use."""

    def __init__(self, root: Path, find: FindAdapter | None = None) -> None:
        self._root, self._find = root, find or partial(load_plugin, "adapters")
        self._reference = Reference()
        self._adapters: dict[str, Any] = {}

    async def take_turn(
        self,
        cell: Cell,
        compiled: CompiledStrategy,
        turn: Turn,
        port: TapPort,
        call_tool: CallsTool,
        wire: list[WireChange],
    ) -> Reply:
        """Takes one turn through the cell's adapter. `wire` gains what a framework changed in the request."""
        if cell.adapter == REFERENCE:
            return await self._reference.turn(turn, port)
        if cell.kind == CellKind.REMOTE:
            return replace(await self._reference.turn(turn, port), calls_seen=False)
        adapter = self._adapter(cell, compiled.strategy)
        if cell.kind == CellKind.APP:
            return await _app_turn(adapter, compiled, turn, port)
        observer = _WireObserver(turn, compiled.offer, port, wire)
        if cell.adapter.endswith(NATIVE):
            return await _NativeLoop(compiled, observer, call_tool).run(adapter)
        return await _one_turn(adapter, observer)

    async def close(self) -> None:
        for adapter in self._adapters.values():
            if hasattr(adapter, "close"):
                await adapter.close()

    def _adapter(self, cell: Cell, strategy: Strategy) -> Any:
        app, name = strategy.app, cell.adapter
        key = cell.strategy if app else name
        if key not in self._adapters:
            disable_telemetry()
            self._adapters[key] = AppAdapter(app, self._root) if app else self._find(name)()
        return self._adapters[key]


async def _app_turn(app: AppAdapter, compiled: CompiledStrategy, turn: Turn, port: TapPort) -> Reply:
    calls, port.settings_place = AppCalls(compiled.strategy), "the app's request"
    port.prepare, port.observe = lambda request: calls.sent(with_defaults(request, compiled.settings)), calls.received
    try:
        return calls.reply((await app.turn(turn, port)).text)
    except TrialError:
        if not calls.violation:
            raise
        return calls.reply("")


def with_defaults(request: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    given = {name: value for name, value in request.items() if value is not None and (name != "stream" or value)}
    # A field of this name is the app's own word to the server, and no setting of ours to be unpacked.
    given |= {"extra_body": {"extra_body": given["extra_body"]}} if "extra_body" in given else {}
    limited = "max_completion_tokens" in given
    return {name: value for name, value in defaults.items() if not (limited and name == "max_tokens")} | given


class _WireObserver:
    """What passes between a framework and the model in one turn."""

    def __init__(self, turn: Turn, offer: Sequence[dict[str, Any]], port: TapPort, wire: list[WireChange]) -> None:
        self._further = {name: value for name, value in turn.settings.items() if name == "extra_body"}
        """Added after the framework, so that none has to carry it."""
        own = {name: value for name, value in turn.settings.items() if name != "extra_body"}
        self.turn, self.port = replace(turn, settings=own) if self._further else turn, port
        self._plain = plain_names(tool["name"] for tool in offer) if offer else {}
        """What the framework knows some tools by: one refuses a dot in a name, and another rewrites it."""
        self.own_names = {plain: name for name, plain in self._plain.items()}
        if self._plain:
            messages = with_tool_names({"messages": turn.messages}, self._plain)["messages"]
            tools = (tool | {"name": self._plain.get(tool["name"], tool["name"])} for tool in turn.tools)
            self.turn = replace(self.turn, messages=tuple(messages), tools=tuple(tools))
        self.replies: list[Reply] = []
        self.shown: list[Message] = []
        """The messages of the last request."""
        self._wire = wire
        port.prepare, port.observe = self.prepare, self._observe

    def prepare(self, raw: dict[str, Any]) -> dict[str, Any]:
        plain = normalised(raw, bool(self.turn.settings.get("stream")))
        # Only a turn's first request has a counterpart: a framework's own loop makes up the later ones.
        if not self.shown:
            seen = {(change["change"], change["path"]) for change in self._wire}
            changes = wire_diff(chat_request(self.turn), raw, plain)
            self._wire.extend(change for change in changes if (change["change"], change["path"]) not in seen)
        plain = with_tool_names(plain, self.own_names) if self.own_names else plain
        self.shown = plain["messages"]
        return plain | self._further

    def last(self) -> Reply:
        if not self.replies:
            raise TrialError("adapter", "the adapter answered without calling the model")
        return self.replies[-1]

    def fell_short(self) -> bool:
        """Whether the last reply was empty or cut off. A framework may raise over that, but it is an answer."""
        if not self.replies:
            return False
        last = self.replies[-1]
        is_empty = not last.tool_calls and not answer_in(last.text, self.turn.messages).strip()
        return is_empty or last.finish in ("length", "content_filter")

    def with_reasoning(self, text: str) -> str:
        """The framework's answer, with the reasoning and end token that it never saw put back for the record."""
        written = self.last().text
        return written if text == answer_in(written, self.turn.messages) else text

    def _observe(self, response: dict[str, Any]) -> dict[str, Any]:
        """Notes a reply, and hands it to the framework as the reducer would read it."""
        reply = reply_in(response)
        self.replies.append(reply := replace(reply, tool_calls=with_own_ids(reply.tool_calls, ids_in(self.shown))))
        text, calls = answer_in(reply.text, self.turn.messages), _renamed(reply.tool_calls, self._plain)
        return standard_completion(response, replace(reply, text=text, tool_calls=calls))


def _renamed(calls: tuple[ToolCall, ...], names: Mapping[str, str]) -> tuple[ToolCall, ...]:
    return tuple(call._replace(name=names.get(call.name, call.name)) for call in calls) if names else calls


async def _one_turn(adapter: Adapter, observer: _WireObserver) -> Reply:
    """One turn of a framework: the text and calls are as it gives them, and the finish is read off the wire."""
    try:
        reply = await adapter.turn(observer.turn, observer.port)
    except Exception as error:
        if isinstance(error, TrialError) or not observer.fell_short():
            raise
        return observer.last()
    require_unrounded(observer.last().tool_calls, (call.arguments for call in reply.tool_calls))
    calls = _renamed(reply.tool_calls, observer.own_names)
    return replace(observer.last(), text=observer.with_reasoning(reply.text), tool_calls=calls)


def _last_rounds(messages: Sequence[Message]) -> tuple[Message, ...]:
    """The calls and results that the messages end with."""
    return tuple(takewhile(lambda each: each["role"] == "tool" or "tool_calls" in each, reversed(messages)))[::-1]


class _NativeLoop:
    """A framework's own agent runs the loop. What the model called is read off the wire, not taken on its word."""

    def __init__(self, compiled: CompiledStrategy, observer: _WireObserver, call_tool: CallsTool) -> None:
        self._compiled = compiled
        self._max_steps = compiled.strategy.max_steps
        self._observer = observer
        self._call_tool = call_tool
        self._asked = 0
        self._in_order = asyncio.Lock()
        self._returned: list[tuple[str, dict[str, Any] | None, ToolReturned]] = []
        self._failure: TrialError | None = None

    async def run(self, adapter: NativeAdapter) -> Reply:
        observer, text = self._observer, None
        observer.port.prepare = lambda request: observer.prepare(self._admitted(request))
        try:
            text = await adapter.run(observer.turn, observer.port, self._run_tool)
        except Exception as error:
            if self._failure is None and (isinstance(error, TrialError) or not self._is_over()):
                raise
        ending = self._failure and self._failure.kind
        if self._failure and ending not in ("max_steps", "answered"):
            raise self._failure
        returns, last = [returned for _, _, returned in self._returned], observer.last()
        flags = ["no-canned-result"] if any(returned.source == "missing" for returned in returns) else []
        flags += ["max-steps"] if ending == "max_steps" else []
        logged = len(_last_rounds(observer.turn.messages))
        inner = Delegated(self._uses(), tuple(flags), _last_rounds(observer.shown)[logged:])
        text = "" if ending == "max_steps" else last.text if ending or text is None else observer.with_reasoning(text)
        return Reply(text, last.finish, last.reasoning, delegated=inner)

    def _is_over(self) -> bool:
        """Whether the model has answered in a way that a framework may not accept, and `reference` does."""
        observer = self._observer
        return not observer.turn.tools if observer.replies and observer.last().tool_calls else observer.fell_short()

    def _step(self, number: int) -> None:
        """Raises once the loop is over. As in `react`, the model's calls are odd steps and rounds of tools even."""
        if self._failure is None and self._is_over():
            self._failure = TrialError("answered", "the model has answered")
        if self._failure is None and number > self._max_steps:
            self._failure = TrialError("max_steps", "the loop reached `max_steps`")
        if self._failure:
            raise self._failure

    def _admitted(self, request: dict[str, Any]) -> dict[str, Any]:
        self._asked += 1
        self._step(2 * self._asked - 1)
        return request

    async def _run_tool(self, name: str, arguments: dict[str, Any] | None) -> str:
        name = self._observer.own_names.get(name, name)
        # The framework parsed them, perhaps more leniently than we would.
        handed = respelled(arguments or {})
        arguments = arguments and arguments_in(handed)
        async with self._in_order:
            self._step(2 * self._asked)
            try:
                require_unrounded(self._observer.last().tool_calls, [handed])
                own = self._compiled.own_result(name, arguments)
                returned = own or await self._call_tool(CallTool(name, arguments or {}))
            except TrialError as error:
                self._failure = error
                raise
        self._returned.append((name, arguments, returned))
        return result_text(returned.text, returned.failed)

    def _uses(self) -> tuple[ToolUse, ...]:
        uses, left = [], list(self._returned)
        for call in (call for reply in self._observer.replies for call in reply.tool_calls):
            use = ToolUse(call.name, arguments_in(call.arguments))
            if found := next((each for each in left if each[:2] == use[:2]), None):
                left.remove(found)
                use = use._replace(result=found[2].text, failed=found[2].failed)
            uses.append(use)
        # What is left ran with other arguments than the model wrote.
        uses += [ToolUse(name, arguments, returned.text, returned.failed) for name, arguments, returned in left]
        return tuple(uses)
