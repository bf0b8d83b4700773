"""No limit on tokens changes a mark unless the user wrote it, and a plan's "at most" holds."""

import pytest

from pact_grid.plan.matrix import Selection
from pact_grid.protocol.text import rough_dollars
from pact_grid.runner.runs import plan_grid
from pact_grid.workspaces import open_workspace
from tests.support.commands import workspace
from tests.support.grids import resume, run, store_of
from tests.support.model_server import completion, failure, question
from tests.support.stand_in_engine import requests_to

ENDS_RIGHT = {"checks": [{"metric": "contains"}]}
PRICE = {"input": 0, "output": 100}


def wordy(length, own_limit=10**9):
    """A model that thinks aloud for `length` tokens, and then repeats its input."""

    def script(request):
        room = min(request.get("max_tokens") or own_limit, own_limit)
        if room < length:
            return completion("um " * room, "length", usage=(10, room))
        return completion("um " * length + question(request), usage=(10, length))

    return script


def test_a_request_has_no_cap_that_nobody_wrote(tmp_path, serve):
    server = serve(wordy(3000))

    report = run(workspace(tmp_path, server.url, cases=2, suite=ENDS_RIGHT), max_calls=2)

    assert report.cells[0].passed == 2
    assert not any("max_tokens" in request for request in server.requests)


@pytest.mark.parametrize("budget", [{}, {"max_cost": 10}])
@pytest.mark.parametrize(("settings", "own_limit"), [({"max_tokens": 50}, 10**9), ({}, 50)])
def test_a_cut_at_the_users_limit_or_the_servers_own_is_graded(tmp_path, serve, settings, own_limit, budget):
    model = {"endpoint": serve(wordy(60, own_limit)).url, "cost": PRICE}

    report = run(workspace(tmp_path, {"m": model}, 2, {"settings": settings}, ENDS_RIGHT), **budget)

    assert (report.cells[0].failed, report.cells[0].flags, report.model_calls) == (2, {"cut-off": 2}, 2)


def test_a_cut_at_a_tiers_cap_is_an_error_until_the_user_writes_that_cap(tmp_path, serve, command):
    workspace(tmp_path, serve(wordy(5000)).url, cases=2, suite=ENDS_RIGHT)
    hosted = "grid", "run", "--profile", "hosted", "--json"

    ours, written = command(*hosted).cell, command(*hosted, "--set", "max_tokens=4096").cell

    assert (ours["errors"], ours["failed"], written["errors"], written["failed"]) == (2, 0, 0, 2)
    assert "`settings.max_tokens`" in ours["error_causes"][0]
    assert command(*hosted).cell["errors"] == 2


@pytest.mark.parametrize(
    ("serving", "entry", "errors"),
    [({}, {}, 1), ({"context": 4096}, {}, 0), ({}, {"context": 4096}, 0)],
    ids=["our default", "written", "the model's own"],
)
def test_an_engine_runs_to_its_context_and_only_our_default_one_is_an_error(tmp_path, weights, serving, entry, errors):
    model = weights(serving, context=8192, rambles=100) | entry

    (cell,) = run(workspace(tmp_path, {"m": model}, cases=1)).cells

    assert [request.get("max_tokens") for request in requests_to(model)] == [None, 4096 - 10]
    assert (cell.errors, cell.failed) == (errors, 1 - errors)
    assert all("`serving.context`" in cause for cause in cell.error_causes)


@pytest.mark.parametrize(("name", "errors"), [("claude-of-tomorrow", 1), ("claude-haiku-4-5", 0)])
def test_a_cut_at_a_cap_that_litellm_made_up_is_an_error(tmp_path, serve, monkeypatch, name, errors):
    def script(request):
        usage = {"input_tokens": 10, "output_tokens": request["max_tokens"]}
        message = {"id": "m", "type": "message", "role": "assistant", "model": name, "usage": usage}
        return message | {"content": [{"type": "text", "text": "um"}], "stop_reason": "max_tokens"}

    monkeypatch.setenv("ANTHROPIC_API_BASE", serve(script).url.removesuffix("/v1"))
    monkeypatch.setenv("ANTHROPIC_API_KEY", "scripted-key-0001")

    (cell,) = run(workspace(tmp_path, {"m": {"provider": f"anthropic/{name}"}}, cases=1)).cells

    assert (cell.errors, cell.failed) == (errors, 1 - errors)
    assert all("`settings.max_tokens`" in cause for cause in cell.error_causes)


def test_under_a_budget_a_long_answer_is_asked_for_again_and_verifies(tmp_path, serve, command):
    server = serve(wordy(3000))
    model = {"endpoint": server.url, "cost": PRICE, "limits": {"concurrency": 1}}
    workspace(tmp_path, {"m": model}, 1, {"budget": {"tokens": 3100}}, ENDS_RIGHT)

    report = run(tmp_path, max_cost=5)

    assert [request["max_tokens"] for request in server.requests] == [1024, 4096]
    assert (report.cells[0].passed, report.model_calls) == (1, 2)
    assert (report.spent_usd, report.cells[0].cost_usd) == (pytest.approx(0.4024), pytest.approx(0.3))
    command("keygen", "-o", "key")
    command("seal", report.run, "--key", "key")
    assert command("verify", report.run, "--trust", "key.pub", "--json").json["adoption"] == "trusted"


def test_an_answer_that_the_budget_cannot_pay_for_stays_open(tmp_path, serve):
    server = serve(wordy(3000))
    workspace(tmp_path, {"m": {"endpoint": server.url, "cost": PRICE}}, cases=3, suite=ENDS_RIGHT)

    report = run(tmp_path, max_cost=0.25)

    assert sum(request["max_tokens"] for request in server.requests) <= 2500
    assert (report.cells[0].failed, report.finished, report.stopped) == (0, False, "out of budget: --max-cost 0.25")
    assert resume(tmp_path).cells[0].passed == 3


def test_tokens_per_minute_needs_no_cap_even_on_a_server_with_a_short_context(tmp_path, serve):
    def script(request):
        return failure(400, "max_tokens is too large") if request["max_tokens"] > 600 else wordy(20)(request)

    model = {"endpoint": serve(script).url, "limits": {"tokens_per_minute": 10**7}}

    assert run(workspace(tmp_path, {"m": model}, cases=2, suite=ENDS_RIGHT)).cells[0].passed == 2


MEMBERS = [{"name": "a", "instructions": "Go."}, {"name": "b", "model": "dear", "settings": {"max_tokens": 90}}]
TWO_NODES = {"one": {"next": "two"}, "two": {"prompt": "{{ input }}", "settings": {"max_tokens": 200}}}


@pytest.mark.parametrize(
    "agent",
    [
        {},
        {"loop": "self-consistency"},
        {"loop": {"start": "one", "nodes": TWO_NODES}},
        {"pattern": "pipeline", "members": MEMBERS},
        {"pattern": "debate", "members": MEMBERS},
    ],
)
def test_a_run_in_which_every_reply_fills_its_cap_costs_no_more_than_the_plans_most(tmp_path, serve, agent):
    def script(request):
        read = sum(len(message["content"].encode()) for message in request["messages"])
        return completion("um " * request["max_tokens"], usage=(read, request["max_tokens"]))

    url = serve(script).url
    prices = {"m": {"input": 1, "output": 2}, "dear": {"input": 30, "output": 90}}
    models = {name: {"endpoint": url, "cost": cost} for name, cost in prices.items()}
    cases = [{"input": "漢字" * 200, "expected": "x"}]
    workspace(tmp_path, models, cases, {"settings": {"max_tokens": 8}} | agent, matrix={"models": ["m"]})

    plan = plan_grid(open_workspace(tmp_path), store_of(tmp_path), Selection())

    assert plan.cost_usd / 2 < run(tmp_path).spent_usd <= plan.max_cost_usd


def test_a_plan_with_no_cap_gives_a_likely_cost_and_no_most(tmp_path, command):
    workspace(tmp_path, {"m": {"endpoint": "http://127.0.0.1:9/v1", "cost": PRICE}}, cases=100)

    said = command("grid", "plan").out

    assert "about $2.56." in said and "at most" not in said


def test_a_lock_goes_stale_when_the_cap_that_the_user_wrote_is_removed(tmp_path, serve, command):
    url = serve().url
    workspace(tmp_path, url, 40, {"settings": {"max_tokens": 512}})
    assert command("resolve").code == command("resolve", "--check").code == 0

    workspace(tmp_path, url, 40)

    assert command("resolve", "--check", "--json").json["agents"] == {"bot": ["its strategy or tools changed"]}


def test_a_plan_says_what_its_most_assumes(tmp_path, command):
    models = {"m": {"endpoint": "http://127.0.0.1:9/v1", "cost": PRICE}}
    workspace(tmp_path, models, 7, {"settings": {"max_tokens": 16}})

    assert ", if every byte were a token and every step and retry were used." in command("grid", "plan").out


@pytest.mark.parametrize(
    ("amount", "about", "most"),
    [(0.044185, "$0.044", "$0.045"), (1.061, "$1.06", "$1.07"), (0.07, "$0.07", "$0.07"), (0.0996, "$0.10", "$0.10")],
)
def test_an_estimate_is_rounded_and_its_most_only_upwards(amount, about, most):
    assert (rough_dollars(amount), rough_dollars(amount, is_ceiling=True)) == (about, most)
