"""What one worker's trials share: adapters, tools, the sandbox and indexes."""

from pathlib import Path

from pact.harness.reducer import Reducer
from pact_grid.protocol.plan import Plan
from pact_grid.tools.sandbox import CodeSandbox
from pact_grid.tools.state import TrialState
from pact_grid.tools.toolbox import Toolbox
from pact_grid.workers.adapter_pool import AdapterPool, FindAdapter
from pact_grid.workers.effect_handler import CellContext
from pact_grid.workers.vector_search import VectorSearch


class CellContexts:
    """The context of each of a plan's cells, made at its first use."""

    def __init__(self, plan: Plan, find_adapter: FindAdapter | None = None) -> None:
        # On a cluster's other nodes, the job's folder is the working directory.
        self.root = plan.root if plan.root and plan.root.is_dir() else Path.cwd()
        self.keys = [binding.api_key_env for binding in plan.bindings.values() if binding.api_key_env]
        """The variables that hold the models' keys."""
        self._plan = plan
        self._toolbox = Toolbox(self.root, plan.host_root, self.keys)
        self._shared = AdapterPool(self.root, find_adapter), self._toolbox, CodeSandbox()
        self._search = VectorSearch(plan.pools)
        self._contexts: dict[int, CellContext] = {}

    def of(self, number: int) -> CellContext:
        return self._contexts.get(number) or self._contexts.setdefault(number, self._prepared(number))

    async def close(self) -> None:
        for each in self._shared:
            await each.close()

    def _prepared(self, number: int) -> CellContext:
        plan, cell = self._plan, self._plan.cells[number]
        reducer, tools = Reducer(plan.strategies[cell.strategy]), plan.toolsets.get(cell.toolset or "", {})
        suite = plan.suites[cell.suite]
        state = self._toolbox.state_of(tools, suite.checks)
        # In real use there is one trial, and no other to keep it apart from.
        state = TrialState(environment=state.environment) if plan.attended else state
        return CellContext(cell, suite, reducer, tools, plan.attended, *self._shared, state, self._search)
