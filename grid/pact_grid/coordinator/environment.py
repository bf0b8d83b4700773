"""Where a command's runs take place. Ray, if it is needed, starts with the first trial that calls a model."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from pact_grid.cluster.executor import Executor
from pact_grid.cluster.gpu_pool import GpuPool
from pact_grid.cluster.in_process import InProcessExecutor
from pact_grid.cluster.local_worker import local_worker
from pact_grid.cluster.persistent_executor import PersistentExecutor
from pact_grid.plan.reuse_check import ProbedServers
from pact_grid.plan.survey import NodeSurvey

T = TypeVar("T")


class RunEnvironment:
    """The surveyed nodes, the event loop and the executor that a command's runs share."""

    def __init__(self, nodes: Sequence[NodeSurvey], keep: bool = False) -> None:
        """With `keep`, engines and workers stay up until it is closed."""
        self.nodes = nodes
        self.servers = ProbedServers()
        self.indexed_stores: set[Path] = set()
        """Those whose reuse index one of its runs has brought up to date."""
        self._keep = keep
        self._stack = ExitStack()
        self._runner = asyncio.Runner()
        self._executor: Executor | None = None

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        return self._runner.run(work)

    def executor(self, ray: str | None, say: Callable[[str], None]) -> Executor:
        """The executor for `ray`: `off`, `local`, a cluster that has been joined, or None for the default without Ray.

        The first call decides for all later ones, so that no two executors give out the same GPUs and memory.
        """
        if self._executor is None:
            if ray in (None, "off"):
                executor: Executor = InProcessExecutor(self.nodes[0], partial(local_worker, may_move=ray is None))
            else:
                executor = self._on_ray(ray == "local", say)
            if self._keep:
                executor = kept = PersistentExecutor(executor)
                self._stack.callback(lambda: self.run(kept.release()))
            self._executor = executor
        return self._executor

    def close(self) -> None:
        try:
            self._stack.close()
        finally:
            self._runner.close()

    def _on_ray(self, embedded: bool, say: Callable[[str], None]) -> Executor:
        if embedded:
            from pact_grid.cluster.connection import embedded_ray

            say("starting Ray")
            self._stack.enter_context(embedded_ray(self.nodes[0]))
        from pact_grid.cluster.ray_executor import RayExecutor
        from pact_grid.cluster.ray_nodes import living_nodes

        if embedded:
            return RayExecutor([replace(self.nodes[0], id=next(iter(living_nodes())))], say, GpuPool(self.nodes[0]))
        return RayExecutor(self.nodes, say)
