"""The tap of one worker."""

from collections.abc import Callable, Mapping

from pact_grid.plan.cells import VECTORS, Binding
from pact_grid.store.attempts import Call
from pact_grid.tap.line import Line
from pact_grid.tap.port import Port, Shared
from pact_grid.tap.server import TapServer
from pact_grid.tap.terms import Terms, Traffic, Usage
from pact_grid.tap.upstream import Address


class Tap:
    def __init__(
        self, bindings: Mapping[str, Binding], addresses: Mapping[str, Address], leased: bool, wake: Callable[[], None]
    ) -> None:
        """With `leased`, no request is sent without a lease. `wake` is called when the coordinator must hear soon."""
        called = {name: binding for name, binding in bindings.items() if name != VECTORS}
        self.lines = {name: Line(name, each, addresses.get(name), leased, wake) for name, each in called.items()}
        self.server = TapServer()

    def port(
        self, binding: str, calls: list[Call], wanted: Callable[[], bool], shared: Shared | None, judging: bool
    ) -> Port:
        return Port(self.lines[binding], self.server, calls, wanted, shared, judging)

    def apply(self, terms: Terms) -> None:
        for name, line in self.lines.items():
            if name in terms.halts:
                line.halt(terms.halts[name])
            if name in terms.pauses:
                line.gate.pause(terms.pauses[name])
            line.cost_left = terms.cost_left
            line.gate.resize(terms.slots.get(name, 0))
            for lease in terms.granted:
                line.grant(lease)

    def usage(self) -> Usage:
        usage = Usage()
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
