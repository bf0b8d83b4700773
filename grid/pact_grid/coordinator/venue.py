"""Where a command's runs take place. Ray, if it is needed, starts with the first trial that calls a model."""

import asyncio
from collections.abc import Callable, Coroutine, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, TypeVar

from pact_grid.cluster.in_process import InProcess
from pact_grid.cluster.kept_site import KeptSite
from pact_grid.cluster.site import Site
from pact_grid.plan.reusing import Servers
from pact_grid.plan.survey import Node

T = TypeVar("T")


class Venue:
    def __init__(self, nodes: Sequence[Node], keep: bool = False) -> None:
        """With `keep`, engines and workers stay up until it is closed."""
        self.nodes = nodes
        self.servers = Servers()
        self._keep = keep
        self._stack = ExitStack()
        self._runner = asyncio.Runner()
        self._site: Site | None = None

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        return self._runner.run(work)

    def site(self, ray: str, say: Callable[[str], None]) -> Site:
        """`ray` is `off`, `local`, or the address of a cluster that has been joined. The first call decides."""
        if self._site is None:
            self._site = InProcess(self.nodes[0]) if ray == "off" else self._on_ray(ray == "local", say)
            if self._keep:
                self._site = kept = KeptSite(self._site)
                self._stack.callback(lambda: self.run(kept.release()))
        return self._site

    def close(self) -> None:
        try:
            self._stack.close()
        finally:
            self._runner.close()

    def _on_ray(self, embedded: bool, say: Callable[[str], None]) -> Site:
        if embedded:
            from pact_grid.cluster.connection import embedded_ray

            say("starting Ray")
            self._stack.enter_context(embedded_ray(self.nodes[0]))
        from pact_grid.cluster.ray_nodes import living_nodes
        from pact_grid.cluster.ray_site import RaySite

        return RaySite([replace(self.nodes[0], id=next(iter(living_nodes())))] if embedded else self.nodes, say)
