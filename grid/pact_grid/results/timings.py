"""The figures that SLOs limit, gathered from a cell's attempts."""

from array import array
from collections.abc import Mapping
from typing import Any

from pact.ir.contract import Slo
from pact.ir.model import Cost


class Timings:
    """A trial that lacks a figure adds no value for it."""

    def __init__(self, slo: Slo, prices: Mapping[str, Cost | None]) -> None:
        self.values = {figure: array("d") for figure, _, _ in slo.limits()}
        self.under_load = 0
        """Trials whose calls all ran with the stated number of requests in flight."""
        self._prices = prices
        self._concurrency = slo.concurrency or 1

    def add(self, record: dict[str, Any]) -> None:
        calls = [call for call in record["calls"] if "judge" not in call]
        for figure, value in self._figures(calls, record["seconds"]).items() if calls else ():
            if value is not None and figure in self.values:
                self.values[figure].append(value)
        self.under_load += all(call.get("load", 1) >= self._concurrency for call in calls)

    def _figures(self, calls: list[dict[str, Any]], longest_path: float) -> dict[str, float | None]:
        def total(name: str) -> Any:
            return None if any(call.get(name) is None for call in calls) else sum(call[name] for call in calls)

        seconds, written, decoding = map(total, ("seconds", "output_tokens", "decoding"))
        # At this run's prices: a reused answer was recorded at those of its own day.
        priced = [(price, call) for call in calls if (price := self._prices[call["model"]])]
        known = written is not None and len(priced) == len(calls)
        cost = sum(price.of(call["input_tokens"], call["output_tokens"]) for price, call in priced) if known else None
        if any(call["tries"] > 1 for call in calls):
            # Only the last try is timed, which would hide the slow one before it.
            return {"cost": cost}
        further = (written or 0) - len(calls)
        return {
            "ttft": calls[0].get("first_token"),
            "tpot": decoding / further if decoding is not None and further > 0 else None,
            # Branches overlap only as far as the stated number of requests in flight lets them.
            "e2e": max(longest_path, seconds / self._concurrency),
            "throughput": written / seconds if written is not None and seconds else None,
            "cost": cost,
        }
