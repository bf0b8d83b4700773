"""What a model can never do is its failure. What we or its server did to a prompt is an error."""

import json

import pytest

from pact_grid.report.terminal import show_report
from pact_grid.store.sql import query
from tests.support.commands import workspace
from tests.support.grids import number, run, store_of
from tests.support.model_server import completion, failure, question

PRICE = {"input": 10, "output": 100}


def too_long():
    return failure(400, "This model's maximum context length is 2048 tokens.", "context_length_exceeded")


def refusing(request):
    refusals = {0: too_long, 1: lambda: failure(400, "It is violent.", "content_filter")}
    return refusals.get(number(request), lambda: question(request))()


def trials(root):
    return query(store_of(root), "SELECT status, reason, error FROM trials ORDER BY input").to_pylist()


@pytest.mark.parametrize(
    ("settings", "budget"), [({}, {}), ({"max_tokens": 50}, {}), ({"stream": True}, {"max_cost": 10})]
)
def test_a_refused_case_fails_even_a_negated_check_and_shows_why(tmp_path, serve, settings, budget):
    model = {"endpoint": serve(refusing).url, "cost": PRICE}
    suite = {"checks": [{"metric": "not_contains", "value": "password"}]}

    report = run(workspace(tmp_path, {"m": model}, 3, {"settings": settings}, suite), **budget)

    (cell,), (long, filtered, _) = report.cells, trials(tmp_path)
    assert (cell.verdict, cell.passed, cell.failed, cell.errors, report.finished) == ("FAIL", 1, 2, 0, True)
    assert (cell.flags, cell.cost_usd) == ({"content-filtered": 1, "context-exceeded": 1}, pytest.approx(0.0003))
    assert "too long for the model's context" in long["reason"]
    assert "2048 tokens" in long["reason"]
    assert "It is violent." in filtered["reason"]


def test_a_refusal_verifies_and_is_asked_again_by_the_next_run(tmp_path, serve, command):
    server = serve(refusing)
    report = run(workspace(tmp_path, server.url, cases=3))
    command("keygen", "-o", "key")
    command("seal", report.run, "--key", "key")

    assert command("verify", report.run, "--trust", "key.pub", "--json").json["adoption"] == "trusted"
    server.script = question
    assert run(tmp_path).cells[0].passed == 3


def test_a_providers_refusal_is_read_by_its_code(tmp_path, serve, monkeypatch):
    for name in ("OPENAI_API_BASE", "OPENAI_BASE_URL"):
        monkeypatch.setenv(name, serve(refusing).url)
    monkeypatch.setenv("OPENAI_API_KEY", "scripted-key-0001")

    (cell,) = run(workspace(tmp_path, {"m": {"provider": "openai/gpt-4o"}}, cases=3)).cells

    assert cell.flags == {"content-filtered": 1, "context-exceeded": 1}


@pytest.mark.parametrize(("settings", "budget"), [({"max_tokens": 2000}, {}), ({}, {"max_cost": 10})])
def test_a_prompt_that_fits_but_for_its_cap_is_an_error(tmp_path, serve, settings, budget):
    server = serve(lambda request: too_long() if request["max_tokens"] > 100 else question(request))
    workspace(tmp_path, {"m": {"endpoint": server.url, "cost": PRICE}}, 1, {"settings": settings})

    report = run(tmp_path, **budget)

    assert (report.cells[0].errors, report.model_calls) == (1, len(server.requests))
    assert report.spent_usd == pytest.approx(0.0003)
    assert "lower `settings.max_tokens`" in report.cells[0].error_causes[0]


def test_a_prompt_that_fits_but_for_a_cap_of_the_servers_own_is_an_error(tmp_path, serve):
    said = "`inputs` tokens + `max_new_tokens` must be <= 1512. Given: 603 `inputs` tokens and 1024 `max_new_tokens`"
    server = serve(lambda request: question(request) if "max_tokens" in request else failure(422, said))

    (cell,) = run(workspace(tmp_path, server.url, 1)).cells

    assert cell.errors == 1 and "lower `settings.max_tokens`" in cell.error_causes[0]


def test_a_judge_that_is_refused_fails_nobody(tmp_path, serve):
    models = {"m": serve().url, "judge": serve(lambda _: too_long()).url}
    suite = {"checks": [{"metric": "rubric", "criteria": "It is polite.", "judge": "judge"}]}

    cell = run(workspace(tmp_path, models, 1, suite=suite)).cells[0]

    assert (cell.model, cell.errors, cell.failed) == ("m", 1, 0)


def test_in_real_use_a_refusal_is_no_answer(tmp_path, serve, command):
    workspace(tmp_path, serve(refusing).url)

    asked = command("run", "bot", "case 0")

    assert (asked.code, "2048 tokens" in asked.err) == (3, True)


def test_a_request_over_the_limit_of_a_minute_is_one_error(tmp_path, serve):
    too_large = "Request too large for m on tokens per min (TPM): Limit 30000, Requested 41000."
    server = serve(lambda request: question(request) if number(request) else failure(429, too_large))

    (cell,) = run(workspace(tmp_path, server.url, cases=4)).cells

    assert (cell.passed, cell.errors, len(server.requests)) == (3, 1, 4)


@pytest.mark.parametrize(("settings", "caps", "errors"), [({}, [1024, 2048, 4096], 0), ({"max_tokens": 900}, [900], 1)])
def test_a_cap_of_ours_makes_room_for_a_thinking_budget(tmp_path, serve, settings, caps, errors):
    words = "`max_tokens` must be greater than `thinking.budget_tokens`."
    server = serve(lambda request: question(request) if request["max_tokens"] > 2048 else failure(400, words))
    workspace(tmp_path, {"m": {"endpoint": server.url, "cost": PRICE}}, 1, {"settings": settings})

    (cell,) = run(tmp_path, max_cost=10).cells

    assert ([request["max_tokens"] for request in server.requests], cell.errors) == (caps, errors)
    assert all("`settings.reasoning_effort`" in cause for cause in cell.error_causes)


FERRY = "The ferry left the pier on time. " * 400


def counted(request, tokens):
    return completion("green", usage=(tokens, 1))


def whole(request):
    return sum(len(message["content"]) for message in request["messages"]) // 4


def last_turn_only(request):
    """As Ollama does, it drops the earliest turns until the rest fits."""
    kept = [request["messages"][0], request["messages"][-1]]
    return whole(request if whole(request) < 1024 else {"messages": kept})


def less_whole_blocks(window):
    """As llama.cpp did, it drops blocks of half its context until the rest fits."""
    block = window // 2
    return lambda request: whole(request) if whole(request) < window else block + whole(request) % block


def long_case(root, url, shape):
    turns = [("user", FERRY), ("assistant", "Noted."), ("user", "Which colour?")]
    messages = [{"role": role, "content": text} for role, text in turns]
    said = {"turns": messages} if shape == "turns" else {"input": FERRY}
    (workspace(root, url) / "evals/main/cases.csv").unlink()
    (root / "evals/main/cases.jsonl").write_text(json.dumps(said | {"expected": "green"}) + "\n")
    return root


@pytest.mark.parametrize(
    ("shape", "count"),
    [
        ("input", lambda request: min(whole(request), 1024)),
        ("turns", last_turn_only),
        *(("input", less_whole_blocks(window)) for window in (1024, 2048, 3000)),
    ],
)
def test_an_answer_to_a_prompt_that_the_server_cut_gets_no_mark(tmp_path, serve, shape, count):
    server = serve(lambda request: counted(request, count(request)))

    report = run(long_case(tmp_path, server.url, shape))

    assert (report.cells[0].verdict, report.cells[0].errors) == ("UNDECIDED", 1)
    assert report.model_calls == len(server.requests)
    assert "cut the prompt" in show_report(report).plain


@pytest.mark.parametrize(("window", "errors"), [(3000, 1), (4096, 0)])
def test_on_ollama_even_a_small_cut_is_found(tmp_path, serve, window, errors):
    server = serve(lambda request: counted(request, min(whole(request), window)) | {"system_fingerprint": "fp_ollama"})

    (cell,) = run(long_case(tmp_path, server.url, "input")).cells

    assert (cell.errors, cell.passed) == (errors, 1 - errors)


def uncached(request):
    """All but the end of a prompt that starts as usual is in its cache, and it counts only the rest."""
    return 300 if request["messages"][-1]["content"].startswith("The ferry") else whole(request)


@pytest.mark.parametrize(
    ("count", "requests"),
    [(whole, 1), (uncached, 2), (lambda request: whole(request) // 3, 6), (lambda _: 500, 3), (lambda _: 10, 1)],
    ids=["usual", "less what is cached", "dense", "always the same", "no count of anything"],
)
def test_a_low_count_that_has_another_cause_is_no_alarm(tmp_path, serve, count, requests):
    server = serve(lambda request: counted(request, count(request)))

    report = run(long_case(tmp_path, server.url, "input"))

    assert (report.cells[0].passed, len(server.requests)) == (1, requests)


def test_cached_tokens_are_billed_less_and_change_no_mark(tmp_path, serve):
    usage = {"prompt_tokens": 1000, "completion_tokens": 0, "prompt_tokens_details": {"cached_tokens": 900}}
    server = serve(lambda request: completion(question(request)) | {"usage": usage})
    model = {"endpoint": server.url, "cost": PRICE | {"cached_input": 1}}

    (cell,) = run(workspace(tmp_path, {"m": model}, 1, {"budget": {"cost": 0.005}})).cells

    assert (cell.cost_usd, cell.flags) == (pytest.approx(0.0019), {"cost-budget": 1})
