"""The tap of one worker."""

from collections.abc import Callable, Mapping

from pact_grid.protocol.plan import Binding, CellKind, cell_kind
from pact_grid.protocol.quota import Quota, TapUsage, Traffic
from pact_grid.runlog.records import ModelCall, Role
from pact_grid.tap.model_client import ModelClient
from pact_grid.tap.port import SharedCalls, TapPort
from pact_grid.tap.server import TapServer
from pact_grid.tap.upstream import EngineAddress


class Tap:
    def __init__(
        self,
        bindings: Mapping[str, Binding],
        addresses: Mapping[str, EngineAddress],
        leased: bool,
        wake: Callable[[], None],
    ) -> None:
        """With `leased`, no request is sent without a lease. `wake` is called when the coordinator must hear soon."""
        called = {
            name: binding for name, binding in bindings.items() if cell_kind(model=binding.model) != CellKind.VECTORS
        }
        self.lines = {name: ModelClient(name, each, addresses.get(name), leased, wake) for name, each in called.items()}
        self.server = TapServer()

    def port(
        self,
        binding: str,
        calls: list[ModelCall],
        wanted: Callable[[], bool],
        shared: SharedCalls | None,
        role: Role,
    ) -> TapPort:
        return TapPort(self.lines[binding], self.server, calls, wanted, shared, role)

    def apply(self, terms: Quota) -> None:
        for name, line in self.lines.items():
            if name in terms.halts:
                line.halt(terms.halts[name])
            if name in terms.pauses:
                line.gate.pause(terms.pauses[name])
            line.cost_left = terms.cost_left
            line.gate.resize(terms.slots.get(name, 0))
            for lease in terms.granted:
                line.grant(lease)

    def usage(self) -> TapUsage:
        usage = TapUsage()
        for name, line in self.lines.items():
            line.traffic.in_flight, line.traffic.waiting = line.gate.in_flight, line.gate.waiting
            usage.traffic[name], line.traffic = line.traffic, Traffic()
            usage.asked += line.asked
            usage.settled += line.settled
            line.asked, line.settled = [], []
        return usage

    async def close(self) -> None:
        await self.server.close()
        for line in self.lines.values():
            await line.close()
