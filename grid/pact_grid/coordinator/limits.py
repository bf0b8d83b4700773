"""Limits and budgets across all workers. Pure bookkeeping: the caller passes the time."""

import math
from collections import deque
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass

from pact_grid.protocol.plan import Binding
from pact_grid.protocol.quota import Halt, Lease, Quota, TapUsage, Traffic
from pact_grid.protocol.stops import Stop, StopReason

WINDOW = 60.5
"""A minute, and room for a request to reach the server later than its lease."""
_BURST = 0.1
_HOPELESS_PAUSES = 20
_HOPELESS_WINDOWS = 2
"""So many rounds of 429, over so many minutes, with no answer between them are taken for a quota."""


@dataclass(frozen=True)
class Budget:
    """The most that one command may spend. Retries count as calls."""

    max_calls: int | None = None
    max_cost: float | None = None

    def __bool__(self) -> bool:
        return self.max_calls is not None or self.max_cost is not None

    def less(self, taken: "Budget") -> "Budget":
        """What is left of each limit after `taken`, and never less than nothing."""
        calls = None if self.max_calls is None else max(self.max_calls - (taken.max_calls or 0), 0)
        return Budget(calls, None if self.max_cost is None else max(self.max_cost - (taken.max_cost or 0), 0))

    def spent(self, reason: StopReason) -> Stop:
        """The stop for having reached `max_calls` or `max_cost`."""
        flag = f"--max-calls {self.max_calls}" if reason is StopReason.MAX_CALLS else f"--max-cost {self.max_cost:g}"
        return Stop(reason, f"out of budget: {flag}")


class _Rate:
    """A rate limit: at most `limit` in any minute, and evenly, as providers also enforce theirs over a few seconds."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._due = -math.inf
        self._recent: deque[tuple[float, Hashable]] = deque()
        self._amounts: dict[Hashable, int] = {}
        self._total = 0

    def allows(self, amount: int, now: float) -> bool:
        while self._recent and self._recent[0][0] <= now - WINDOW:
            self._total -= self._amounts.pop(self._recent.popleft()[1])
        return self._due <= now + _BURST and self._total + amount <= self._limit

    def take(self, key: Hashable, amount: int, now: float) -> None:
        self._recent.append((now, key))
        self._amounts[key] = 0
        self._due = max(self._due, now)
        self.correct(key, amount)

    def correct(self, key: Hashable, amount: int) -> None:
        if key in self._amounts:
            change, self._amounts[key] = amount - self._amounts[key], amount
            self._total += change
            self._due += change * WINDOW / self._limit


class _ModelLimits:
    """One model's concurrency and rates, and each worker's share of them."""

    def __init__(self, binding: Binding) -> None:
        self.binding = binding
        self.ceiling, self.each = binding.concurrency, binding.worker_concurrency
        self.limit = float(self.ceiling)
        """Halved at a 429, and raised by one for each round of answers."""
        self.paused_until = -math.inf
        self.pauses = 0
        self.throttled_since = -math.inf
        self.allowed: dict[Hashable, int] = {}
        self.held: dict[Hashable, int] = {}
        """The most that each worker may have in flight, as far as we can know."""
        self.wanting: set[Hashable] = set()
        self.calling: set[Hashable] = set()
        """Those with a call under way, or waiting for a slot."""
        self.requests = _Rate(binding.requests_per_minute) if binding.requests_per_minute else None
        self.tokens = _Rate(binding.tokens_per_minute) if binding.tokens_per_minute else None

    def report(self, worker: Hashable, traffic: Traffic, now: float) -> None:
        self.held[worker] = max(self.allowed.get(worker, 0), traffic.in_flight)
        (self.calling.add if traffic.in_flight or traffic.waiting else self.calling.discard)(worker)
        if traffic.answered:
            self.pauses = 0
            self.limit = min(self.limit + traffic.answered / self.limit, self.ceiling)
        if traffic.throttled:
            if now >= self.paused_until:
                self.limit = max(self.limit / 2, 1)
                self.throttled_since = self.throttled_since if self.pauses else now
                self.pauses += 1
            backoff = min(0.25 * (self.pauses - 1), 5)
            self.paused_until = max(self.paused_until, now + max(traffic.retry_after, backoff))

    def is_hopeless(self, now: float) -> bool:
        return self.pauses >= _HOPELESS_PAUSES and now - self.throttled_since > _HOPELESS_WINDOWS * WINDOW

    def share(self, worker: Hashable, wanted: bool) -> int:
        # An idle worker must not sit on the slots: its next trials may wait for those that another one holds.
        wanted &= worker in self.calling or all(self.allowed[other] for other in self.calling)
        (self.wanting.add if wanted else self.wanting.discard)(worker)
        free = int(self.limit) - sum(self.held.values()) + self.held.get(worker, 0)
        fair = math.ceil(int(self.limit) / len(self.wanting)) if wanted else 0
        self.allowed[worker] = slots = max(min(fair, free, self.each), 0)
        self.held[worker] = max(self.held.get(worker, 0), slots)
        return slots


class Limiter:
    """Hands each worker its quota, and halts a model when its budget or its provider's quota is spent."""

    def __init__(
        self,
        bindings: Mapping[str, Binding],
        budget: Budget,
        left: Budget | None = None,
        on_grant: Callable[[Budget], None] = lambda _: None,
    ) -> None:
        """`left` is what remains of `budget`. `on_grant` is told what then remains, before a worker gets a lease."""
        left = left or budget
        self._on_grant = on_grant
        self.halts: dict[str, Halt] = {}
        self._models = {name: _ModelLimits(binding) for name, binding in bindings.items()}
        self._calls_left = math.inf if left.max_calls is None else left.max_calls
        self._cost_left = math.inf if left.max_cost is None else left.max_cost
        self._budget = budget
        self._asked: dict[Hashable, list[Lease]] = {}
        self._open: dict[tuple[Hashable, int], Lease] = {}

    @property
    def left(self) -> Budget:
        """What remains of the budget. A lease that is still open counts as spent."""
        calls, cost = self._budget.max_calls, self._budget.max_cost
        return Budget(calls and max(int(self._calls_left), 0), cost and max(self._cost_left, 0))

    def hold_at(self, concurrency: int | None, bindings: Collection[str]) -> None:
        """Gives `bindings` this concurrency, and all others their own."""
        for name, model in self._models.items():
            held = concurrency if name in bindings else None
            model.ceiling, model.each = held or model.binding.concurrency, held or model.binding.worker_concurrency
            model.limit = float(model.ceiling)

    def halt(self, binding: str, halt: Halt) -> None:
        self.halts.setdefault(binding, halt)

    def report(self, worker: Hashable, usage: TapUsage, now: float) -> None:
        for name, traffic in usage.traffic.items():
            (model := self._models[name]).report(worker, traffic, now)
            if traffic.halt:
                self.halt(name, traffic.halt)
            if traffic.throttled and model.is_hopeless(now):
                self.halt(name, Halt(f"`{model.binding.model}` answers every request with 429", StopReason.QUOTA))
        for used in usage.settled:
            leased = self._open.pop((worker, used.id))
            self._calls_left += leased.calls - used.calls
            self._cost_left += leased.cost - used.cost
            if rate := self._models[used.binding].tokens:
                rate.correct((worker, used.id), used.tokens)
        if usage.asked:
            self._asked.setdefault(worker, []).extend(usage.asked)

    def quota_for(self, worker: Hashable, bindings: Collection[str], wanted: Collection[str], now: float) -> Quota:
        """The quota of a worker that has clients for `bindings`, and work for those in `wanted`."""
        quota = Quota(granted=self._grant(worker, now))
        if quota.granted:
            self._on_grant(self.left)
        if self._budget.max_cost is not None:
            quota.cost_left = self._cost_left + sum(lease.cost for lease in self._open.values())
        for name in bindings:
            model = self._models[name]
            quota.slots[name] = model.share(worker, name in wanted)
            if model.paused_until > now:
                quota.pauses[name] = model.paused_until - now
            if name in self.halts:
                quota.halts[name] = self.halts[name]
        return quota

    def is_waiting(self, worker: Hashable) -> bool:
        """Whether the worker waits for a lease or for slots, which may come at any moment."""
        starved = any(worker in model.wanting and not model.allowed[worker] for model in self._models.values())
        return starved or worker in self._asked

    def forget(self, worker: Hashable) -> None:
        """Drops a worker that is gone. Its open leases count as spent: its requests may have been sent."""
        self._asked.pop(worker, None)
        self._open = {key: lease for key, lease in self._open.items() if key[0] != worker}
        for model in self._models.values():
            model.wanting.discard(worker)
            model.calling.discard(worker)
            model.held.pop(worker, None)
            model.allowed.pop(worker, None)

    def _grant(self, worker: Hashable, now: float) -> list[int]:
        granted, waiting, blocked = [], [], set()
        for lease in self._asked.pop(worker, ()):
            if lease.binding in self.halts:
                continue
            if lease.binding in blocked or not self._take(worker, lease, now):
                blocked.add(lease.binding)
                waiting.append(lease)
            else:
                granted.append(lease.id)
        if waiting:
            self._asked[worker] = waiting
        return granted

    def _take(self, worker: Hashable, lease: Lease, now: float) -> bool:
        if self._calls_left < 1 or self._cost_left < lease.cost:
            # An open lease may yet give back what this one lacks.
            if all(other.binding in self.halts for other in self._open.values()):
                reason = StopReason.MAX_CALLS if self._calls_left < 1 else StopReason.MAX_COST
                # With no call left, no other model's engine need start to find that out.
                for name in self._models if reason is StopReason.MAX_CALLS else [lease.binding]:
                    self.halt(name, Halt(self._budget.spent(reason).text, reason))
            return False
        model, key = self._models[lease.binding], (worker, lease.id)
        rates = [(rate, amount) for rate, amount in ((model.requests, 1), (model.tokens, lease.tokens)) if rate]
        if model.paused_until > now or not all(rate.allows(amount, now) for rate, amount in rates):
            return False
        for rate, amount in rates:
            rate.take(key, amount, now)
        self._calls_left -= 1
        self._cost_left -= lease.cost
        self._open[key] = lease
        return True
