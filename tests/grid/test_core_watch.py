"""A run begins in one process, and moves to Ray only where that adds cores which it can use."""

import pytest

from pact_grid.coordinator.core_watch import CoreWatch
from pact_grid.coordinator.queues import ModelQueue, TrialGroup


@pytest.mark.parametrize(
    ("cores", "busy", "trials", "group", "moves"),
    [
        (8, 1.9, 10_000, {}, True),
        (2, 1.9, 10_000, {}, False),
        (8, 0.4, 10_000, {}, False),
        (8, 1.9, 3000, {}, False),
        (8, 1.9, 10_000, {"timed_at": 4}, False),
        (8, 1.9, 10_000, {"served": ("m",)}, False),
    ],
)
def test_it_moves_when_its_core_is_full_and_much_is_left(cores, busy, trials, group, moves):
    group = TrialGroup(**{"served": ()} | group, model_queues=[ModelQueue(("m",), trials=trials)])
    watch = CoreWatch([group], cores)

    watch.look(100, 5, 40)
    watch.look(102, 5 + busy, 240)

    assert group.paused is moves
