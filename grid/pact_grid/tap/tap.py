"""The tap of one worker."""

from collections.abc import Callable, Mapping

from pact_grid.isolation.open_files import raise_open_files_limit
from pact_grid.protocol.plan import Binding, CellKind, cell_kind
from pact_grid.protocol.quota import Quota, TapUsage, Traffic
from pact_grid.runlog.records import ModelCall, Role
from pact_grid.tap.embedder import EmbedderPort
from pact_grid.tap.model_client import ModelClient
from pact_grid.tap.port import SharedCalls, TapPort
from pact_grid.tap.server import TapServer
from pact_grid.tap.upstream import EngineAddress
from pact_grid.tap.vector_cache import VectorCache


class Tap:
    """A client for each model that a worker calls."""

    def __init__(
        self,
        bindings: Mapping[str, Binding],
        addresses: Mapping[str, EngineAddress],
        leased: bool,
        wake: Callable[[], None],
    ) -> None:
        """With `leased`, no request is sent without a lease. `wake` is called when the coordinator must hear soon."""
        raise_open_files_limit()
        self.clients = {
            name: ModelClient(name, binding, addresses.get(name), leased, wake)
            for name, binding in bindings.items()
            if cell_kind(model=binding.model) != CellKind.VECTORS
        }
        self.server = TapServer()
        self._vectors = {name: VectorCache(each.server) for name, each in bindings.items() if each.embeds}

    def port(
        self, binding: str, calls: list[ModelCall], wanted: Callable[[], bool], shared: SharedCalls | None, role: Role
    ) -> TapPort:
        return TapPort(self.clients[binding], self.server, calls, wanted, shared, role)

    def embedder(self, binding: str, calls: list[ModelCall], wanted: Callable[[], bool]) -> EmbedderPort:
        return EmbedderPort(self.clients[binding], self._vectors[binding], calls, wanted)

    def apply(self, quota: Quota) -> None:
        for name, client in self.clients.items():
            if name in quota.halts:
                client.halt(quota.halts[name])
            if name in quota.pauses:
                client.gate.pause(quota.pauses[name])
            client.cost_left = quota.cost_left
            client.gate.resize(quota.slots.get(name, 0))
            for lease in quota.granted:
                client.grant(lease)

    def usage(self) -> TapUsage:
        usage = TapUsage()
        for name, client in self.clients.items():
            client.traffic.in_flight, client.traffic.waiting = client.gate.in_flight, client.gate.waiting
            usage.traffic[name], client.traffic = client.traffic, Traffic()
            usage.asked += client.asked
            usage.settled += client.settled
            client.asked, client.settled = [], []
        return usage

    async def close(self) -> None:
        await self.server.close()
        for client in self.clients.values():
            await client.close()
        for cache in self._vectors.values():
            cache.close()
