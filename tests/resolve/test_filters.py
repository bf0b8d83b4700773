"""What the catalogue rules out is never called, and what it lets through is still held to its measurements."""

import pytest

from tests.support.commands import workspace
from tests.support.model_server import question
from tests.support.scripts import streamed


def test_two_benchmarks_must_both_be_known_and_met(market, command):
    figures = {
        "unlearned": {"MMLU": 80, "SWE-Verified": 60},
        "clumsy": {"MMLU": 90, "SWE-Verified": 40},
        "untried": {"MMLU": 90},
        "able": {"MMLU": 81, "SWE-Verified": 41},
    }
    contract = {"evals": ["main"], "capabilities": "MMLU > 80 && SWE-Verified > 40"}
    models = {name: {"right": 100, "benchmarks": each} for name, each in figures.items()}
    server = market(models, 30, agent={"contract": contract})

    (binding,) = command("resolve", "--json").json["bindings"]

    assert (binding["model"], server.called()) == ("able", ["able"])


@pytest.mark.parametrize("figure", ["ttft", "tpot", "e2e"])
def test_a_time_limit_is_held_against_the_estimate_and_then_against_the_clock(tmp_path, serve, command, figure):
    server = serve(lambda request: streamed("ca", "se", question(request)[4:], first=0.1, gap=0.1))
    estimates = {"slow": "2s", "boastful": "1ms"}
    models = {name: {"endpoint": server.url, "slo": {figure: each}} for name, each in estimates.items()}
    contract = {"evals": ["main"], "slo": {figure: {"p50": "2ms"}}}
    workspace(tmp_path, models, 1, {"contract": contract, "settings": {"stream": True}})

    result = command("resolve", "--json")

    (found,) = result.json["agents"]
    (excluded,) = found["excluded"]
    assert (result.code, excluded["model"], (tmp_path / "pact.lock").exists()) == (1, "slow", False)
    assert excluded["reasons"] == [f"contract.slo: by the catalogue, {figure} p50 is 2 s, over the limit of 2 ms"]
    assert {request["model"] for request in server.requests} == {"boastful"}
    cell = command("report", "--json").cell
    (miss,) = cell["slo"]
    assert (cell["verdict"], cell["score"]) == ("FAIL", 1) and miss["value"] > 0.002
    assert miss.items() >= {"figure": figure, "statistic": "p50", "limit": 0.002, "met": False}.items()
