"""The figures that SLOs limit, gathered from a cell's attempts."""

from array import array
from collections.abc import Mapping

from pact.ir.contract import Slo
from pact.ir.model import Cost
from pact_grid.runlog.records import ModelCall


class Timings:
    """The values of each figure that a cell's SLO limits. A trial that lacks a figure adds no value for it."""

    def __init__(self, slo: Slo, prices: Mapping[str, Cost | None]) -> None:
        self.values = {figure: array("d") for figure, _, _ in slo.limits()}
        self.under_load = 0
        """Trials whose calls all ran with the stated number of requests in flight."""
        self._prices = prices
        self._concurrency = slo.concurrency or 1

    def add(self, calls: list[ModelCall], longest_path: float, embedding: ModelCall | None = None) -> None:
        """Adds one trial, by its agent's calls, its answer's seconds, and the call that embedded its input."""
        figures: dict[str, float | None] = {}
        if calls:
            figures = self._figures(calls, longest_path)
            if embedding and (first := figures.get("ttft")) is not None and embedding.step < calls[0].step:
                figures["ttft"] = first + embedding.seconds
        elif embedding:
            # Its examples answered. A vector from the cache does not show what a hosted embedder would charge.
            price = self._prices[embedding.model]
            is_known = price and (embedding.input_tokens is not None or not price.input)
            cost = price.of(embedding.input_tokens or 0, 0) if price and is_known else None
            figures = {"ttft": longest_path, "e2e": longest_path, "cost": cost}
        for figure, value in figures.items():
            if value is not None and figure in self.values:
                self.values[figure].append(value)
        self.under_load += all(call.load >= self._concurrency for call in calls)

    def _figures(self, calls: list[ModelCall], longest_path: float) -> dict[str, float | None]:
        seconds = sum(call.seconds for call in calls)
        written, decoding = _total([call.output_tokens for call in calls]), _total([call.decoding for call in calls])
        # At this run's prices: a reused answer was recorded at those of its own day.
        priced = [(price, call) for call in calls if (price := self._prices[call.model])]
        known = written is not None and len(priced) == len(calls)
        cost = sum(price.of(c.input_tokens or 0, c.output_tokens or 0) for price, c in priced) if known else None
        if any(call.tries > 1 for call in calls):
            # Only the last try is timed, which would hide the slow one before it.
            return {"cost": cost}
        further = (written or 0) - len(calls)
        return {
            "ttft": calls[0].first_token,
            "tpot": decoding / further if decoding is not None and further > 0 else None,
            # Branches overlap only as far as the stated number of requests in flight lets them.
            "e2e": max(longest_path, seconds / self._concurrency),
            "throughput": written / seconds if written is not None and seconds else None,
            "cost": cost,
        }


def _total(values: list[float | None]) -> float | None:
    return None if None in values else sum(filter(None, values))
