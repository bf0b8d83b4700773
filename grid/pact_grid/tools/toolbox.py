"""A worker's tools. A call is answered by the case, else the tool's canned results, else a recording, else live."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from pathlib import Path
from typing import Any

from pact.evals.cases import FIRST_STATE, TOOL_RESULTS, Case
from pact.evals.matching import includes
from pact.harness.events import CallTool, ToolReturned, TrialError
from pact.harness.replies import conform
from pact.harness.tool_results import NO_CANNED_RESULT, shortened
from pact.ir.functions import as_text
from pact.ir.profile import built_in_profile
from pact.ir.suite import CheckUse
from pact.ir.tool import Canned, Tool
from pact.references import BadReference, load_reference, source_digest
from pact.secrets import held_secrets, without_secrets
from pact_grid.isolation.privacy import scrub
from pact_grid.protocol.plan import BoundTool
from pact_grid.tools.environment import LiveEnvironment
from pact_grid.tools.kinds import live_tool_for
from pact_grid.tools.live_tool import LiveTool, ToolUnreachable
from pact_grid.tools.python import PythonTool
from pact_grid.tools.session import ServerSlots, ToolSession
from pact_grid.tools.state import TrialState, trial_state

_CALLS_AT_ONCE = 16
_CHANGED = "its code changed since the run was planned; start a new run"


def bound_tool(tools: Mapping[str, BoundTool], key: str) -> BoundTool:
    """The tool that a call reached. One that is not the cell's is a case's own, which only that case can answer."""
    return tools.get(key) or BoundTool(entry=key, tool=Tool(), timeout=0)


def known_result(bound: BoundTool, call: CallTool, case: Case) -> ToolReturned | None:
    """A call's canned or recorded result, or None where the tool is to be called live."""
    own = [Canned.model_validate(entry) for entry in case.fields.get(TOOL_RESULTS, {}).get(call.name, ())]
    matches = (canned for canned in (*own, *(bound.tool.canned or ())) if includes(canned.arguments, call.arguments))
    if found := next(matches, None) or bound.recorded_for(call.arguments):
        return ToolReturned(as_text(found.result), found.error, "canned")
    return None if bound.live else ToolReturned(NO_CANNED_RESULT, True, "missing")


class Toolbox:
    """Answers tool calls, and holds the live tools that a worker's trials share."""

    def __init__(self, root: Path, host_root: Path | None = None, keys: Collection[str] = ()) -> None:
        """`keys` are the variables that hold the models' keys, which a Python function can read too."""
        self._root = root
        self._host_root = host_root if host_root and host_root.is_dir() else root
        self._keys = keys
        self._servers = ServerSlots()
        self._tools: dict[str, tuple[LiveTool, asyncio.Semaphore]] = {}
        self._unchanged: set[str | None] = set()
        """The environments whose code was found to be as planned."""

    def state_of(self, tools: Mapping[str, BoundTool], checks: Collection[CheckUse]) -> TrialState:
        """What each trial of a cell with these tools and checks needs to itself."""
        return trial_state(tools, checks, self._root, self._host_root)

    def session(self, state: TrialState) -> ToolSession:
        """A new session for one trial, which closes it."""
        return ToolSession(state, self._servers)

    async def call(
        self,
        bound: BoundTool,
        call: CallTool,
        case: Case,
        before_live: Callable[[], Awaitable[None]],
        session: ToolSession | None = None,
    ) -> ToolReturned:
        """Answers one call, in `session` if the trial has the tool to itself. Raises `TrialError` if it is broken."""
        if known := known_result(bound, call, case):
            return known
        secrets = held_secrets((*bound.tool.variables(), *self._keys))
        timeout = bound.timeout if call.within is None else min(bound.timeout, call.within)
        try:
            live, slots = await self._live_tool(bound, case, session, secrets)
            await live.open()
            async with slots:
                await before_live()
                started = time.monotonic()
                text, failed = await asyncio.wait_for(live.call(call.name, call.arguments), timeout)
            if not bound.characters and len(text) > (most := built_in_profile().default("tool_result_characters")):
                fix = "set `tool_result_characters` to cut it"
                raise ToolUnreachable(f"its result has over {most:,} characters; {fix}")
            if bound.tool.returns and not failed and (fault := conform(text, bound.tool.returns)[1]):
                raise ToolUnreachable(f"its result does not keep `returns`: {fault}")
        except (ToolUnreachable, TimeoutError) as error:
            if isinstance(error, TimeoutError) and timeout < bound.timeout:
                raise TrialError("time_budget", "the trial's time is up") from None
            cause = str(error) or f"no result within {bound.timeout:g} s"
            raise TrialError("tool", scrub(f"the tool `{call.name}` failed: {cause}", *secrets)[:400]) from None
        text = shortened(without_secrets(text, secrets), bound.characters)
        return ToolReturned(text, failed, bound.source, seconds=round(time.monotonic() - started, 6))

    async def final_state(self, session: ToolSession, case: Case) -> Any:
        """What the trial's environment holds. Raises `TrialError` if that is broken."""
        bound, secrets = session.state.environment, held_secrets(self._keys)
        assert bound
        try:
            return await asyncio.wait_for(self._environment(bound, case, session, secrets).state(), bound.timeout)
        except (ToolUnreachable, TimeoutError) as error:
            cause = str(error) or f"its `state()` took over {bound.timeout:g} s"
            raise TrialError("tool", scrub(f"the environment failed: {cause}", *secrets)[:400]) from None

    async def close(self) -> None:
        await asyncio.gather(*(live.close() for live, _ in self._tools.values()))

    async def _live_tool(
        self, bound: BoundTool, case: Case, session: ToolSession | None, secrets: Collection[str]
    ) -> tuple[LiveTool, AbstractAsyncContextManager[Any]]:
        """What answers the call, and what bounds such calls."""
        if session and bound.is_method:
            environment = self._environment(bound, case, session, secrets)
            await environment.make_within(bound.timeout)
            return environment, nullcontext()
        key = f"{bound.entry} {bound.tool.model_dump_json()}"
        live, slots = self._shared_tool(key, bound)
        return await session.tool_for(key, bound, self._home_of(bound)) if session else live, slots

    def _environment(
        self, bound: BoundTool, case: Case, session: ToolSession, secrets: Collection[str]
    ) -> LiveEnvironment:
        if bound.tool.ref not in self._unchanged:
            try:
                code = source_digest(load_reference(self._root, bound.tool.ref or ""), self._root)
            except BadReference as error:
                raise ToolUnreachable(str(error)) from None
            if bound.code not in (None, code):
                raise ToolUnreachable(_CHANGED)
            self._unchanged.add(bound.tool.ref)
        return session.environment(self._root, case.fields.get(FIRST_STATE), secrets)

    def _home_of(self, bound: BoundTool) -> Path:
        return self._host_root if bound.tool.host else self._root

    def _shared_tool(self, key: str, bound: BoundTool) -> tuple[LiveTool, asyncio.Semaphore]:
        if key not in self._tools:
            root = self._home_of(bound)
            live = live_tool_for(bound.entry, bound.tool, root, bound.start_timeout)
            if isinstance(live, PythonTool) and bound.code not in (None, source_digest(live.function, root)):
                raise ToolUnreachable(_CHANGED)
            self._tools[key] = live, asyncio.Semaphore(_CALLS_AT_ONCE)
        return self._tools[key]
