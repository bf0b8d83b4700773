"""The benchmarks' own instruments. No speed is asserted here."""

import asyncio

import pytest

from benchmarks import adapters, commands, peers
from benchmarks.endpoint import echo_endpoint
from benchmarks.nodes import busy_share


def test_runners_are_timed_only_if_they_made_and_passed_every_call(monkeypatch):
    def skips_one(folder, url, trials):
        return peers.bare_client(folder, url, trials - 1)[0], trials

    monkeypatch.setitem(peers.RUNNERS, "lazy", skips_one)
    with echo_endpoint() as endpoint:
        assert peers.measure("PACT", endpoint, trials=5, rounds=1).peak_mib > 10
        with pytest.raises(SystemExit, match=r"\(4, 5\), and it should be \(5, 5\)"):
            peers.measure("lazy", endpoint, trials=5, rounds=1)


def test_a_node_gets_no_credit_beyond_its_slots_or_after_the_queue_is_empty():
    three_at_once, one_long = [(0, 2)] * 3, [(6, 30)]

    assert busy_share(three_at_once + one_long, slots=2, start=0, end=10) == (2 * 2 + 4) / 20


def test_every_command_is_timed():
    listed = [each for part in commands.PARTS for each in commands.commands(part, 200)]

    commands.require_every_command(listed)
    with pytest.raises(SystemExit, match=r"not timed: \['pack sign'\]"):
        commands.require_every_command([each for each in listed if each.name != "pack sign"])


def test_an_adapter_is_measured_through_the_real_pool_and_tap(monkeypatch):
    monkeypatch.setattr(adapters, "ROUNDS", 1)
    with echo_endpoint() as endpoint:
        (measured,) = asyncio.run(adapters.measure("reference", endpoint))

    assert measured.keys() == {adapters.WHOLE}
