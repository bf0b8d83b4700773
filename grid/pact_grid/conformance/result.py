"""The result of a conformance run: `pact.conformance/v1`."""

from typing import Literal

from pydantic import Field

from pact.harness.adapter import Support
from pact_grid.protocol.conformance_levels import Level
from pact_grid.protocol.plan import FrozenModel
from pact_grid.protocol.wire_change import WireChange
from pact_grid.results.report import Comparison
from pact_grid.store.store import Store


class ProbeResult(FrozenModel):
    """How an adapter did on the test vectors of one behaviour, beside what its lattice claims."""

    probe: str
    level: Level = "L1"
    feature: str | None
    claim: Support
    behaves: bool | None
    """Null where the lattice rules it out, so that it was not run."""
    faults: tuple[str, ...] = ()

    @property
    def contradicts(self) -> bool:
        return self.behaves is False and self.claim in ("native", "emulated")


class AdapterResult(FrozenModel):
    """The level that one adapter reached, and the grounds for it."""

    adapter: str
    version: str | None = None
    level: Level | None = None
    """Null if it does not load, or cannot carry one turn."""
    stopped_by: tuple[str, ...] = ()
    """What keeps it from the next level that was tested."""
    lattice: dict[str, Support] = {}
    probes: tuple[ProbeResult, ...] = ()
    against_reference: tuple[Comparison, ...] = ()
    against_native: tuple[Comparison, ...] = ()
    wire: tuple[WireChange, ...] = ()


class RawResult(FrozenModel):
    """An agent through `reference`, against one plain call of the model with its instructions."""

    agent: str
    variant: str
    suite: str
    score: float | None
    raw_score: float | None
    worse: bool


class Conformance(FrozenModel):
    """The result of `pact conform`."""

    format: Literal["pact.conformance/v1"] = Field("pact.conformance/v1", alias="schema")
    tested: Level
    model: str | None = None
    engine: str | None = None
    epsilon: float
    runs: tuple[str, ...]
    finished: bool
    model_calls: int
    adapters: tuple[AdapterResult, ...]
    against_raw: tuple[RawResult, ...] = ()
    not_installed: dict[str, str] = {}
    """Each with the command that installs it."""

    def keep_in(self, store: Store) -> None:
        store.attach(self.runs, "conformance", self.model_dump_json(by_alias=True))

    @property
    def passed(self) -> bool:
        """Whether each adapter reached the tested level. Above L2, it need reach only what its lattice claims."""
        return all(
            (adapter.level or "") >= min(self.tested, "L2")
            and not any(probe.behaves is False for probe in adapter.probes if "L2" < probe.level <= self.tested)
            for adapter in self.adapters
        )
