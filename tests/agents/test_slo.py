import asyncio

import numpy
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from pact.ir.contract import Slo
from pact.ir.model import Cost
from pact.verdicts.slo import judge_slo
from pact_grid.results.timings import Timings
from pact_grid.runlog.records import AttemptRecord, ModelCall, Role
from tests.support.commands import workspace, write
from tests.support.grids import run
from tests.support.model_server import failure, question
from tests.support.scripts import relaying, streamed


def with_slo(root, models, slo, cases=2, suite=None, **agent):
    return workspace(root, models, cases, {"contract": {"evals": ["main"], "slo": slo}} | agent, suite)


def after(seconds):
    async def model(request):
        await asyncio.sleep(seconds)
        return question(request)

    return model


@given(
    st.lists(st.integers(0, 50), min_size=1, max_size=40), st.sampled_from([25, 50, 75, 87.5, 100]), st.integers(0, 50)
)
def test_a_percentile_is_numpys_nearest_rank(values, percent, limit):
    expected = numpy.percentile(values, percent, method="inverted_cdf")
    slowest = -numpy.percentile([-value for value in values], percent, method="inverted_cdf")

    time, rate = (judge_slo(figure, f"p{percent}", limit, values, len(values)) for figure in ("e2e", "throughput"))

    assert (time.value, time.met) == (expected, expected <= limit)
    assert (rate.value, rate.met) == (slowest, slowest >= limit)


@pytest.mark.parametrize(
    ("statistic", "values", "met"),
    [
        ("p90", [1] * 9, True),
        ("p90", [1] * 8, None),
        ("p90", [1] * 8 + [3], None),
        ("p90", [3, 3], False),
        ("worst", [1] * 9, None),
        ("worst", [3], False),
        ("mean", [1] * 9, None),
        ("mean", [1] * 9 + [11], True),
        ("mean", [1] * 9 + [12], False),
        ("p50", [], None),
    ],
)
def test_trials_that_were_not_measured_count_against_both_verdicts(statistic, values, met):
    assert judge_slo("e2e", statistic, 2, values, trials=10).met is met


def test_each_figure_of_a_trial_leaves_out_its_judge():
    timings = Timings(
        Slo(**{name: {"mean": 1} for name in ("ttft", "tpot", "e2e", "throughput", "cost")}),
        {"m": Cost(input=1, output=10)},
    )
    call = ModelCall("m", "", 1, 2, 1000, 11, None, first_token=0.5, decoding=1.5)
    calls = [call, replace(call, first_token=9), ModelCall.unsent("m", "", Role.JUDGE)]

    timings.add(AttemptRecord(0, 0, "", 0, "passed", calls).calls_by(Role.AGENT), 7)

    figures = {name: value for name, (value,) in timings.values.items()}
    assert figures == pytest.approx({"ttft": 0.5, "tpot": 3 / 20, "e2e": 7, "throughput": 22 / 4, "cost": 0.00222})


def test_a_miss_names_the_figure_and_the_limit_and_fails_the_cell(tmp_path, serve):
    model = {"endpoint": serve(lambda r: streamed("ca", "se", question(r)[4:], first=0.2, gap=0.1)).url}
    slo = {"ttft": {"p50": "100ms"}, "tpot": {"worst": "1ms"}, "e2e": {"mean": "300ms"}, "throughput": {"p95": 100}}
    slo |= {"cost": {"mean": 0.01}}
    loose = {"ttft": {"p50": "60s"}, "tpot": {"worst": "60s"}, "e2e": {"mean": "60s"}, "throughput": {"p95": 0.01}}
    models = {"m": model | {"cost": {"input": 1000, "output": 2000}}}

    (missed,) = run(with_slo(tmp_path, models, slo, 1)).cells
    (kept,) = run(with_slo(tmp_path, models, loose | {"cost": {"mean": 0.016}}, 1)).cells

    assert (missed.verdict, missed.score, kept.verdict, kept.reused) == ("FAIL", 1, "PASS", 0)
    assert [(reason.split(" is ")[0], reason.split(", ")[1]) for reason in missed.reasons] == [
        ("ttft p50", "over the limit of 100 ms"),
        ("tpot worst", "over the limit of 1 ms"),
        ("e2e mean", "over the limit of 300 ms"),
        ("throughput p95", "under the limit of 100 tokens/s"),
        ("cost mean", "over the limit of $0.01"),
    ]


@pytest.mark.parametrize(
    ("slo", "script", "why"),
    [
        ({"ttft": {"p50": 60}}, question, "not measured"),
        ({"tpot": {"p50": 60}}, lambda request: streamed(question(request), tokens=50), "not measured"),
        ({"cost": {"p50": 60}}, question, "not measured"),
        ({"e2e": {"p50": 60}, "concurrency": 8}, question, "fewer than the SLO's 8"),
    ],
    ids=["no stream", "one piece", "no price", "too few cases"],
)
def test_a_figure_that_was_not_measured_leaves_the_cell_undecided(tmp_path, serve, slo, script, why):
    (cell,) = run(with_slo(tmp_path, serve(script).url, slo)).cells

    assert (cell.verdict, cell.score) == ("UNDECIDED", 1) and why in cell.reasons[0]


def test_a_quick_retry_does_not_hide_the_try_before_it(tmp_path, serve, impatient):
    server = serve(lambda request: question(request) if len(server.requests) > 1 else failure(500))

    (cell,) = run(with_slo(tmp_path, server.url, {"e2e": {"p50": 60}}, 1)).cells

    assert (cell.verdict, cell.score) == ("UNDECIDED", 1)


def test_a_live_tools_time_counts_end_to_end(tmp_path, serve):
    tools, server = {"wait": {"ref": "slow.py:wait", "read_only": True}}, serve(relaying(lambda _: [("wait", {})]))
    with_slo(tmp_path, server.url, {"e2e": {"p50": "400ms"}}, 1, tools=tools)

    (cell,) = run(write(tmp_path, {"slow.py": "import time\ndef wait():\n  time.sleep(0.5)\n  return 'case 0'"})).cells

    assert (cell.verdict, cell.score) == ("FAIL", 1)


def test_the_server_sees_the_stated_concurrency_and_one_cell_at_a_time(tmp_path, serve):
    open_now, seen = [], []

    async def model(request):
        open_now.append(cell := (request["model"], request["messages"][0]["content"]))
        seen.append((cell, list(open_now)))
        await asyncio.sleep(0.1)
        open_now.remove(cell)
        return question(request)

    url, variants = serve(model).url, {"other": {"instructions": "Say it."}}
    with_slo(tmp_path, {"a": url, "b": url}, {"e2e": {"p50": 60}, "concurrency": 3}, 8, variants=variants)

    report = run(write(tmp_path, {"agents/free.yaml": {"instructions": "free", "contract": {"evals": ["main"]}}}))

    timed = [beside for _, beside in seen if any(instructions != "free" for _, instructions in beside)]
    assert (len(timed), max(map(len, timed)), max(len(set(beside)) for beside in timed)) == (32, 3, 1)
    assert [cell.slo_concurrency for cell in report.cells] == [3] * 4 + [None] * 2


def test_time_in_our_own_queue_is_not_counted(tmp_path, serve):
    server = serve(after(0.03))

    (cell,) = run(with_slo(tmp_path, server.url, {"e2e": {"mean": 60}}, 20)).cells

    # One at a time, so the trials' own times fit end to end between the first request and the last answer.
    assert server.most_in_flight == 1
    assert 0.03 <= cell.slo[0].value <= 1.5 * (server.times[-1] - server.times[0]) / 19


def test_a_cell_with_an_slo_fails_early_and_never_passes_early(tmp_path, serve):
    models = {"right": serve().url, "wrong": serve(lambda _: "no").url}
    suite = {"min_score": 0.5, "confidence": 0.9}

    right, wrong = run(with_slo(tmp_path, models, {"e2e": {"p50": 60}}, 40, suite)).cells

    assert (right.verdict, right.cases, wrong.verdict, wrong.stopped_early) == ("PASS", 40, "FAIL", True)


def test_a_reused_answers_cost_is_judged_at_todays_price(tmp_path, serve):
    url = serve().url

    def at(price):
        models = {"m": {"endpoint": url, "cost": {"input": price, "output": 0}}}
        (cell,) = run(with_slo(tmp_path, models, {"cost": {"mean": 0.001}})).cells
        return cell.verdict, cell.reused

    assert [at(1), at(1000)] == [("PASS", 0), ("FAIL", 2)]


def test_a_cell_of_reused_answers_costs_what_a_new_one_would_today(tmp_path, serve):
    url = serve().url

    def cell(**price):
        return run(with_slo(tmp_path, {"m": {"endpoint": url, **price}}, {})).cells[0]

    new = cell(cost={"input": 1, "output": 1})
    unpriced, dearer = cell(), cell(cost={"input": 10, "output": 10})

    assert (unpriced.reused, unpriced.cost_usd, dearer.reused) == (2, None, 2)
    assert new.cost_usd and dearer.cost_usd == pytest.approx(10 * new.cost_usd)


def test_a_concurrency_over_the_models_limit_is_unsupported(tmp_path, serve):
    models = {"m": {"endpoint": serve().url, "limits": {"concurrency": 2}}}

    assert run(with_slo(tmp_path, models, {"e2e": {"p50": 1}, "concurrency": 4})).cells[0].verdict == "UNSUPPORTED"
