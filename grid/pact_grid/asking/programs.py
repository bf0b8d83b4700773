"""`pact exec`: runs a program in the foreground, while one trial of its app serves the calls that are bound.

The trial runs on a thread of its own, so that the program outlives any fault of an engine or a model.
"""

import asyncio
import os
import tempfile
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pact.errors import refusal
from pact.evals.cases import CaseSetBuilder
from pact.harness.events import TrialError
from pact.ir.suite import SuiteSettings
from pact.loader import LoadedWorkspace
from pact_grid.asking import one_candidate, require_supported
from pact_grid.coordinator.execution import Options
from pact_grid.coordinator.limits import Budget
from pact_grid.coordinator.progress import Progress
from pact_grid.isolation.foreground import require_program, run_in_foreground
from pact_grid.plan.matrix import Selection
from pact_grid.plan.planner import models_to_find
from pact_grid.runner.series import open_series
from pact_grid.store.store import Store, new_run_id
from pact_grid.tap.passing import Upstreams, pointed_at
from pact_grid.tap.server import TapServer
from pact_grid.workers.steps import ENDS_THE_RUN, Json, Serve, program_in_use
from pact_grid.workspaces import with_agent

_TRY_AGAIN_AFTER = 30.0
"""Seconds after a model went down. Meanwhile its calls go where they went before."""
_MOST_WARNINGS = 20


class _ServingTrial:
    """The trial, as the program's listener sees it from its own thread."""

    def __init__(self, loaded: LoadedWorkspace, agent: str, selection: Selection, progress: Progress) -> None:
        app = loaded.workspace.agents[agent].app
        if app and app.batch:
            loaded = with_agent(loaded, agent, app=app.model_copy(update={"batch": False}))
        self._loaded, self._progress = loaded, progress
        self._selection = replace(selection, fresh=True, live=True)
        self._candidate = one_candidate(loaded, agent, self._selection)
        self.ready: Future[None] = Future()
        self.thread = threading.Thread(target=self._run, daemon=True)
        self._over: Future[None] = Future()
        self._serving: tuple[asyncio.AbstractEventLoop, Serve] | None = None

    async def complete(self, request: Json) -> Json | None:
        """Raises `TrialError`."""
        if (serving := self._serving) is None:
            raise TrialError("down", "the bound models are not running")

        async def serve() -> Json | None:
            return await serving[1](request)

        answer = asyncio.run_coroutine_threadsafe(serve(), serving[0])
        try:
            return await asyncio.wrap_future(answer)
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            raise TrialError("down", "the bound models have stopped") from None

    def end(self) -> None:
        self._over.set_result(None)

    def _run(self) -> None:
        program_in_use.set(self._lend)
        try:
            while not self._over.done():
                cause = self._run_once()
                if not self.ready.done():
                    raise refusal(
                        "the lock", f"its models cannot be started: {cause}", "no-engine", "run `pact doctor`"
                    )
                with suppress(TimeoutError):
                    self._over.result(_TRY_AGAIN_AFTER)
        except Exception as error:
            if self.ready.done():
                raise
            self.ready.set_exception(error)

    def _run_once(self) -> str:
        """Runs the trial until the program ends or a model is down. Its log holds no call, and is not kept."""
        cells, cases = [(self._candidate, "")], CaseSetBuilder()
        cases.add("(the program's calls)")
        models = models_to_find(self._loaded, cells, {}, None)
        with (
            open_series(self._loaded, models, self._selection, Options(ray="off")) as series,
            tempfile.TemporaryDirectory() as scratch,
        ):
            planned = series.plan(self._loaded, cells, {"": (SuiteSettings(), cases.finish())})
            require_supported(planned.plan)
            report = series.run(planned, Store(Path(scratch)), new_run_id(), Budget(), self._progress)
        return report.stopped or next(iter(report.cells[0].error_causes), "")

    async def _lend(self, serve: Serve) -> None:
        loop, tasks = asyncio.get_running_loop(), set()
        ended: asyncio.Future[None] = loop.create_future()

        def end(_: object) -> None:
            with suppress(RuntimeError):  # The loop of an earlier try is closed.
                loop.call_soon_threadsafe(ended.cancel)

        async def watched(request: Json) -> Json | None:
            tasks.add(task := asyncio.current_task())
            try:
                return await serve(request)
            except TrialError as error:
                if error.kind in ENDS_THE_RUN:
                    ended.cancel()
                raise
            finally:
                tasks.discard(task)

        self._serving = loop, watched
        self._over.add_done_callback(end)
        if not self.ready.done():
            self.ready.set_result(None)
        try:
            await asyncio.wait([ended])
        finally:
            self._serving = None
            for task in filter(None, tasks):
                task.cancel()


async def _behind_listener(words: Sequence[str], environment: dict[str, str], handle: Serve, to: Upstreams) -> int:
    server = TapServer()
    try:
        async with server.listening(handle, to) as url:
            return await run_in_foreground(words, environment | pointed_at(url, environment, to.azure))
    finally:
        await server.close()


def run_unbound(words: Sequence[str], upstreams: Upstreams) -> int:
    """Runs a command whose calls all go where they went before, and gives its exit code."""

    async def pass_on(_: Json) -> None:
        return None

    require_program(words)
    return asyncio.run(_behind_listener(words, dict(os.environ), pass_on, upstreams))


def run_program(
    loaded: LoadedWorkspace,
    agent: str,
    words: Sequence[str],
    selection: Selection,
    upstreams: Upstreams,
    progress: Progress,
    warn: Callable[[str], None],
) -> int:
    """Runs a command with the app's bindings, and gives its exit code. Raises `PactError` before it is started.

    A call that its binding cannot answer goes where it went before, with a warning.
    """
    require_program(words)
    environment = dict(os.environ)  # As it is before any library of ours sets its own variables.
    trial, warned = _ServingTrial(loaded, agent, selection, progress), set[str]()

    async def handle(request: Json) -> Json | None:
        try:
            return await trial.complete(request)
        except TrialError as error:
            if error.message not in warned and len(warned) < _MOST_WARNINGS:
                warned.add(error.message)
                warn(f"a call went to the program's own model: {error.message}")
            return None

    trial.thread.start()
    try:
        trial.ready.result()
        return asyncio.run(_behind_listener(words, environment, handle, upstreams))
    finally:
        trial.end()
        # An engine that is still loading dies with this process.
        if trial.ready.done():
            trial.thread.join()
