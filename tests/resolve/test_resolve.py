import json
import random
from unittest.mock import Mock

import pytest

from pact_adapters.reference import Reference
from pact_grid.api import ResolveRequest, open_workspace, resolve
from pact_grid.resolve import pool, resolver
from tests.support.campaigns import colour_cases, colours, learns_from_examples
from tests.support.commands import workspace, write
from tests.support.grids import number, store_of
from tests.support.model_server import question


def contract(**parts):
    return {"contract": {"evals": ["main"], **parts}}


def bound(result):
    assert result.code == 0, result.out + result.err
    (binding,) = result.json["bindings"]
    return binding


def refused(result, code=1):
    assert result.code == code and result.json["bindings"] == [], result.out + result.err
    return result.json["agents"][0]


def test_it_stops_at_the_first_proven_pass_and_a_rerun_calls_nothing(tmp_path, market, command):
    server = market({"poor": 50, "lucky": 82, "good": 96, "best": 100}, agent={"model": "poor"})

    binding = bound(result := command("resolve", "--json"))

    assert server.called() == ["poor", "lucky", "good"] and (tmp_path / "pact.lock").read_text() == result.out
    assert binding.items() >= {"agent": "bot", "variant": "base", "model": "good", "adapter": "reference"}.items()
    assert binding.items() >= {"verdict": "PASS", "proven": True, "pinned": False, "tried": 3, "score": 0.96}.items()
    assert command("report", binding["run"], "--json").cell["model"] == "good"
    assert [cell["score"] for cell in command("report", "--json").json["cells"]] == [0.5, 0.82, 0.96]
    again = command("resolve").out
    assert "Use base on good: PASS with 96.0%, proven" in again and "recommended: `good`" in again
    assert "3 model calls" in again and len(server.requests) == 300 + 3


def test_among_200_models_it_calls_none_that_is_excluded_or_dearer(tmp_path, market, command):
    names = [f"m{number}" for number in random.Random(7).sample(range(200), 200)]
    able = {name: {"right": 100 if place >= 40 else 30} for place, name in enumerate(names)}
    for place, name in enumerate(names):
        able[name] |= {"benchmarks": {"MMLU": 85 if place % 7 == 0 else 60}} if place % 2 == 0 else {}
    server = market(able, 50, agent=contract(capabilities="MMLU > 80"), matrix={})

    assert bound(command("resolve", "--json"))["model"] == names[42]
    assert server.called() == [names[0], names[14], names[28], names[42]]


def test_a_pass_that_alone_would_be_proven_is_not_among_ten(market, command):
    market({"lucky": 89})
    assert bound(command("resolve", "--store", ".alone", "--json"))["proven"]
    market({f"m{n}": 78 for n in range(7)} | {"lucky": 89, "close": 83, "last": 70})

    assert command("resolve").code == 1
    binding = bound(command("resolve", "--allow-unproven", "--json"))

    assert (binding["model"], binding["proven"], binding["tried"]) == ("lucky", False, 10)
    assert any("not proven" in note for note in binding["notes"])


def test_a_cell_that_stopped_early_goes_on_until_the_correction_is_met(market, command):
    market({"poor": 20, "good": 100, "dear": 100}, 300, suite={"confidence": 0.9})

    binding = bound(command("resolve", "--json"))

    (suite,) = binding["suites"]
    assert (binding["model"], binding["proven"]) == ("good", True)
    assert suite["p_value"] <= binding["level"] < 0.02 and suite["cases"] < 60


def test_when_nothing_passes_it_says_what_failed_and_writes_no_lock(tmp_path, market, command):
    market({"a": 50, "b": 70, "c": 60})

    found, text = refused(command("resolve", "--json")), command("resolve").out

    assert (found["tried"], found["best"]["model"]) == (3, "b") and not (tmp_path / "pact.lock").exists()
    assert found["failing"] == ["main: score 70.0% < 80% required (failed: `equals` in 30)"]
    assert "The best of 3 tried is base on b" in text
    assert command("resolve", "--allow-unverified").code == 1


def test_every_suite_of_the_contract_must_pass(tmp_path, market, command):
    market({"a": 95, "b": 100}, 200, agent={"contract": {"evals": ["main", "hard"]}})
    cases = (tmp_path / "evals/main/cases.csv").read_text()
    write(tmp_path, {"evals/hard/suite.yaml": {"min_score": 0.96}, "evals/hard/cases.csv": cases})

    assert bound(command("resolve", "--json"))["model"] == "b"


def test_errors_and_undecided_never_become_a_lock(tmp_path, market, command):
    server = market({"down": None}, 20)
    assert "in error" in refused(command("resolve", "--json"), 3)["stopped"]
    assert command("resolve", "--allow-unverified").code == 3
    market({"close": 82}, suite={"confidence": 0.95})
    assert refused(command("resolve", "--json"))["best"]["verdict"] == "UNDECIDED"
    assert not (tmp_path / "pact.lock").exists()

    market({"down": None, "up": 100}, 30)
    binding = bound(command("resolve", "--json"))

    assert binding["model"] == "up" and "down" in server.called() and "in error" in binding["notes"][-1]


def test_a_pin_forbids_substitution_and_another_is_only_recommended(tmp_path, market, command):
    server = market({"cheap": 100, "pinned": 50}, agent={"model": "exactly pinned"})
    assert command("resolve", "--no-recommend").code == 1 and server.called() == ["pinned"]
    assert refused(command("resolve", "--json"))["recommended"]["model"] == "cheap"
    assert "pinned" in refused(command("resolve", "--model", "cheap", "--json"))["excluded"][0]["reasons"][0]
    assert not (tmp_path / "pact.lock").exists()

    server = market({"cheap": 100, "dear": 100}, agent={"model": "exactly dear"}, matrix={"models": ["cheap"]})
    binding = bound(command("resolve", "--json"))

    assert (binding["model"], binding["pinned"], server.called()) == ("dear", True, ["dear"])
    assert json.loads((tmp_path / "pact.lock").read_text())["bindings"][0]["pinned"] is True


def test_when_the_named_model_fails_another_is_recommended(market, command):
    market({"a": 50, "b": 100})

    result = command("resolve", "--model", "a")

    assert result.code == 1 and "recommended: base on b" in result.out and "`--model b`" in result.out


@pytest.mark.parametrize(
    ("prefer", "model"), [("cost", "cheap"), ("memory", "small"), ("latency", "quick"), ("score", "best")]
)
def test_prefer_sets_the_order(market, command, prefer, model):
    models = {
        "unpriced": {"right": 98, "cost": None},
        "cheap": {"right": 94, "parameters": "8B", "slo": {"e2e": "2s"}},
        "small": {"right": 95, "parameters": "1B"},
        "quick": {"right": 96, "slo": {"ttft": "100ms", "tpot": "1ms"}},
        "best": 99,
    }
    market(models)

    assert bound(command("resolve", "--prefer", prefer, "--json"))["model"] == model


def test_candidates_on_record_are_one_grid_and_the_lock_rests_on_a_run_of_its_own(tmp_path, market, command):
    server = market({"a": 50, "b": 51, "c": 52, "good": 99, "best": 100})
    alone = command("resolve", "--json").json
    server.requests.clear()

    binding = bound(command("resolve", "--json"))

    assert "best" not in server.called() and len(server.requests) == 4, "only each server is probed"
    assert binding | {"run": None} == alone["bindings"][0] | {"run": None}
    reports = (command("report", run, "--json").json for run in store_of(tmp_path).runs()[-4:])
    runs = [[cell["model"] for cell in report["cells"]] for report in reports]
    assert sorted(runs) == [["a"], ["a", "b", "c", "good"], ["b", "c", "good"], ["good"]]
    assert [cell["model"] for cell in command("report", binding["run"], "--json").json["cells"]] == ["good"]


def test_by_score_all_candidates_are_one_grid_and_none_is_asked_twice(tmp_path, market, command):
    server = market({"a": 50, "good": 96, "best": 100})

    binding = bound(command("resolve", "--prefer", "score", "--json"))

    cells = [len(command("report", run, "--json").json["cells"]) for run in store_of(tmp_path).runs()]
    assert (binding["model"], binding["proven"], cells, len(server.requests)) == ("best", True, [3, 1, 3], 300)


def test_a_variant_with_less_scaffolding_is_a_fair_winner(market, command):
    examples = [{"input": f"case {n}", "output": f"case {n}"} for n in range(500, 505)]
    market(
        {"m": {"right": 100, "cost": None}}, 30, agent={"examples": examples, "variants": {"lean": {"examples": []}}}
    )

    assert bound(command("resolve", "--json"))["variant"] == "lean"


def test_estimates_and_provenance_filter_before_any_eval(market, command):
    sourced = {"MMLU": {"score": 70, "source": "card", "date": "2026", "harness": "h", "contamination": "none"}}
    models = {
        "slow": {
            "slo": {"e2e": {"p50": "30s"}, "source": "card", "date": "2026", "harness": "h"},
            "benchmarks": sourced,
        },
        "unsourced": {"benchmarks": {"MMLU": 90}},
        "dear": {"cost": {"input": 1e6, "output": 0}, "benchmarks": sourced},
        "keyless": {"api_key_env": "NOT_SET_ANYWHERE", "benchmarks": sourced},
        "fine": {"slo": {"e2e": {"p50": "1s", "p99": "60s"}}, "benchmarks": sourced},
    }
    slo = {"e2e": {"p90": "20s"}, "cost": {"mean": 0.5}}
    server = market({name: {"right": 10} | entry for name, entry in models.items()}, 5, agent=contract(slo=slo))

    found = refused(command("resolve", "--where", "MMLU > 60", "--strict", "--json"))

    why = {each["model"]: each["reasons"][0] for each in found["excluded"]}
    assert server.called() == ["fine"] and "e2e p90 is 30 s" in why["slow"] and "cost mean" in why["dear"]
    assert "provenance" in why["unsourced"] and "NOT_SET_ANYWHERE" in why["keyless"]


def test_it_fetches_and_pays_for_nothing_that_the_workspace_did_not_name(market, command, monkeypatch):
    market({"m": 10}, 5, matrix={})
    monkeypatch.setattr(pool, "size_on_disk", lambda *_: None)

    def why(*flags):
        return {each["model"]: each["reasons"][0] for each in refused(command("resolve", "--json", *flags))["excluded"]}

    assert all("--allow-download" in reason for reason in why().values()) and "phi-4-mini" in why()
    assert (
        "the hub did not give them" in why("--allow-download", "--where", "!self_hosted || MMLU > 60")["llama-3.2-3b"]
    )
    assert any(name.startswith("anthropic/") for name in why("--allow-provider", "anthropic", "--where", "context < 1"))


def test_it_first_lists_the_models_that_it_may_try_only_because_they_are_on_disk(market, command, monkeypatch):
    market({"m": 100}, matrix={})
    monkeypatch.setattr(pool, "size_on_disk", lambda weights, _: 1 if "135M" in weights else None)
    monkeypatch.setattr(resolver, "open_series", Mock(side_effect=KeyboardInterrupt))

    assert "may be tried too: smollm2-135m; to choose" in command("resolve").err
    assert "may be tried" not in command("resolve", "--model", "m", "--no-recommend").err


def test_one_budget_holds_over_all_the_runs(tmp_path, market, command):
    server = market({"a": 82, "b": 50, "c": 100})

    found = refused(command("resolve", "--max-calls", 250, "--json"), 3)

    assert len(server.requests) == 250 and found["stopped"] == "out of budget: --max-calls 250"
    assert not (tmp_path / "pact.lock").exists()
    assert bound(command("resolve", "--max-calls", 50, "--json"))["model"] == "c" and len(server.requests) == 300
    server = market({"x": 50, "y": 50, "z": 100}, agent={"settings": {"max_tokens": 2}})
    assert command("resolve", "--max-cost", 0.005).code == 3
    spent = sum(12e-6 * {"x": 1, "y": 2, "z": 3}[request["model"]] for request in server.requests)
    assert 0.0036 < spent <= 0.005


def test_a_share_of_the_baseline_is_asked_for_pair_by_pair(tmp_path, market, command):
    models = {"poor": 60, "small": 78, "large": 80}
    market(models, 400, agent=contract(capabilities="cost.input < 3"))
    write(tmp_path, {"evals/main/suite.yaml": {"checks": ["equals"]}})

    binding = bound(command("resolve", "--baseline", "large", "--retain", 0.9, "--json"))
    too_much = command("resolve", "--baseline", "large", "--retain", 0.99)

    kept = binding["suites"][0]["retained"]
    assert (binding["model"], binding["proven"], kept["share"]) == ("small", True, 0.975) and 0.9 < kept[
        "at_least"
    ] < 0.975
    assert binding["baseline"].items() >= {"model": "large", "optimised": False, "scores": {"main": 0.8}}.items()
    assert too_much.code == 1 and "keeps 97.5% of the baseline's score, and 99% is required" in too_much.out
    assert "base on large (not optimised)" in too_much.out and "(not optimised)" in command("report").out
    assert command("resolve", "--check").code == 0


def test_the_report_passes_no_candidate_that_fell_short_of_the_baseline(tmp_path, market, command):
    market({"poor": 10, "small": 72, "large": 80})
    write(tmp_path, {"evals/main/suite.yaml": {"checks": ["equals"]}})

    assert (
        bound(command("resolve", "--baseline", "large", "--retain", 0.9, "--allow-unproven", "--json"))["model"]
        == "small"
    )

    report = command("report", "--json").json
    assert {cell["model"]: cell["verdict"] for cell in report["cells"]} == {"poor": "FAIL", "small": "PASS"}
    assert report["recommendations"][0]["chosen"]["model"] == "small"


@pytest.mark.parametrize("suite", [{}, {"min_score": 0.2, "confidence": 0.9}])
def test_nor_does_the_candidates_own_run(tmp_path, market, command, suite):
    market({"poor": 50, "large": 90})
    write(tmp_path, {"evals/main/suite.yaml": {"checks": ["equals"], **suite}})

    (hearing,) = refused(command("resolve", "--baseline", "large", "--retain", 0.9, "--json"))["hearings"]

    own = command("report", hearing["run"], "--gate", "--json")
    assert (own.code, own.cell["verdict"], own.cell["min_score"]) == (1, "FAIL", 0.81)
    assert "the baseline is base on large" in own.json["warnings"][0]
    assert hearing["verdict"] == "FAIL" and hearing["suites"][0]["cases"] == 100


@pytest.mark.parametrize(
    ("models", "suite", "verdicts"),
    [
        ({"poor": 70, "small": 87, "large": 90}, {"min_score": 0.3, "confidence": 0.95}, ["FAIL", "PASS"]),
        ({"poor": 5, "small": 87, "large": 90}, {"min_score": 0.84, "confidence": 0.95}, ["FAIL", "UNDECIDED"]),
        ({"poor": 0, "small": 50, "large": 0}, {}, ["UNDECIDED", "UNDECIDED"]),
    ],
)
def test_each_report_gives_the_verdict_that_resolve_does(tmp_path, market, command, models, suite, verdicts):
    market(models)
    write(tmp_path, {"evals/main/suite.yaml": {"checks": ["equals"], **suite}})

    found, _ = resolve(open_workspace(tmp_path), store_of(tmp_path), ResolveRequest(baseline="large"))

    hearings = found.agents[0].hearings
    assert [each.verdict for each in hearings] == verdicts
    assert [command("report", each.run, "--json").cell["verdict"] for each in hearings] == verdicts
    assert command("report", "--json").json["cells"][-1]["verdict"] == verdicts[-1]


def test_agents_on_one_suite_each_have_their_own_baseline(tmp_path, serve, command):
    def model(request):
        return question(request) if number(request) % 2 or "Repeat" in request["messages"][0]["content"] else "no"

    workspace(tmp_path, {"large": serve(model).url, "small": serve(model).url})
    other = {"instructions": "Guess.", "model": "large", **contract()}
    write(tmp_path, {"agents/other.yaml": other, "evals/main/suite.yaml": {"checks": ["equals"]}})

    bindings = command("resolve", "--baseline", "large", "--allow-unproven", "--json").json["bindings"]

    cells = command("report", "--json").json["cells"]
    assert [(cell["min_score"], cell["verdict"]) for cell in cells] == [(0.95, "PASS"), (0.475, "PASS")]
    assert not any("own model" in note for binding in bindings for note in binding["notes"])
    assert "ran as the baseline" in command("report", bindings[0]["baseline"]["run"]).out
    assert command("report", bindings[0]["baseline"]["run"], "--json").cell["verdict"] == "UNDECIDED"


def test_a_lock_against_a_baseline_is_stale_once_a_bar_is_written(tmp_path, market, command):
    market({"small": 70, "large": 70})
    write(tmp_path, {"evals/main/suite.yaml": {"checks": ["equals"]}})
    assert command("resolve", "--baseline", "large", "--retain", 0.8).code == command("resolve", "--check").code == 0

    write(tmp_path, {"evals/main/suite.yaml": {"checks": ["equals"], "min_score": 1.0}})

    stale = command("resolve", "--check")
    assert stale.code == 1 and "`min_score`" in stale.out


def test_a_baseline_does_not_lower_a_bar_that_was_written_and_must_be_whole(market, command):
    market({"small": 70, "large": 70})
    assert "score 70.0% < 80%" in refused(command("resolve", "--baseline", "large", "--json"))["failing"][0]
    market({"good": 100, "dead": None})
    assert "baseline" in refused(command("resolve", "--baseline", "dead", "--json"), 3)["stopped"]
    market({"good": 100, "best": 100}, suite={"confidence": 0.9})
    assert bound(command("resolve", "--baseline", "best", "--store", ".new", "--json"))["suites"][0]["cases"] == 100


def test_no_lock_without_a_verdict_unless_that_is_allowed(market, command):
    server = market({"a": 100, "b": 100}, agent={"contract": {}})
    assert "--allow-unverified" in refused(command("resolve", "--json"))["notes"][0]
    without_evals = bound(command("resolve", "--allow-unverified", "--json"))
    market({"a": 100, "b": 100})
    not_run = bound(command("resolve", "--allow-unverified", "--max-calls", 0, "--json"))

    for binding in (without_evals, not_run):
        assert binding.items() >= {"model": "a", "verdict": None, "proven": False, "allow_unverified": True}.items()
    assert not server.requests and "no verdict" in command("run", "bot", "case 1").err
    assert not bound(command("resolve", "--allow-unverified", "--json"))["allow_unverified"]


def test_no_lock_on_a_degraded_feature_unless_that_is_allowed(market, command, monkeypatch):
    monkeypatch.setattr(Reference, "lattice", {**Reference.lattice, "instructions": "degraded"})
    server = market({"m": 100}, 30)

    assert "--allow-loss" in refused(command("resolve", "--json"))["excluded"][0]["reasons"][0] and not server.requests
    binding = bound(command("resolve", "--allow-loss", "--json"))
    assert (binding["allow_loss"], binding["degraded"]) == (True, ["instructions"])


def test_optimize_comes_after_the_authored_variants_and_its_variant_needs_accepting(tmp_path, serve, command):
    server = serve(learns_from_examples)
    colours(tmp_path, server.url, colour_cases(30, 60), agent={"variants": {"terse": {"instructions": "Colour?"}}})

    found = refused(command("resolve", "--optimize", "--json"))

    assert all(question(request).startswith("test") for request in server.requests[:120])
    assert found["recommended"]["verdict"] == "PASS" and "--accept-learned" in found["notes"][0]
    assert "--accept-learned" in refused(command("resolve", "--json"))["excluded"][0]["reasons"][0]
    binding = bound(command("resolve", "--accept-learned", "--json"))
    assert binding["variant"] == found["recommended"]["variant"] and binding["accept_learned"] and binding["learned"]


def test_optimize_keeps_to_the_commands_budget_and_locks_what_it_learns(tmp_path, serve, command):
    server = serve(learns_from_examples)
    colours(tmp_path, server.url)

    poor = command("resolve", "--optimize", "--accept-learned", "--max-calls", 60)
    assert poor.code == 1 and "was not optimised" in poor.out and len(server.requests) == 30

    binding = bound(command("resolve", "--optimize", "--accept-learned", "--max-calls", 400, "--json"))
    assert binding["proven"] and binding["learned"] and len(server.requests) <= 430
    assert command("resolve", "--check").code == 0


def test_a_learned_variant_is_not_locked_unverified_without_being_accepted(tmp_path, serve, command):
    server = serve(learns_from_examples)
    # A limit on time turns reuse off, so the budget ends before the learned variant is tried.
    colours(tmp_path, server.url, agent=contract(slo={"e2e": {"p50": "20s"}}))

    result = command("resolve", "--optimize", "--allow-unverified", "--max-calls", 160, "--json")

    assert list((tmp_path / "agents/bot/variants").iterdir())
    assert "budget" in refused(result, 3)["stopped"]


@pytest.mark.parametrize(
    "flags",
    [
        ["--retain", "0.9"],
        ["--baseline", "nobody"],
        ["--baseline", "m", "--retain", "95"],
        ["--baseline", "m", "--retain", "nan"],
        ["--baseline", "m", "--baseline-variant", "none"],
        ["--where", "MMLU >"],
        ["--allow-provider", "nobody"],
        ["--model", "keyless"],
    ],
)
def test_bad_input_runs_and_writes_nothing(tmp_path, market, command, flags):
    server = market({"m": 100, "keyless": {"right": 100, "api_key_env": "NOT_SET_ANYWHERE"}}, 5)

    result = command("resolve", *flags)

    assert result.code == 2 and "fix:" in result.err and not server.requests and not (tmp_path / ".pact").exists()


def test_each_agent_has_its_binding_and_others_are_kept(tmp_path, market, command):
    market({"a": 70, "b": 100})
    cases = (tmp_path / "evals/main/cases.csv").read_text()
    write(tmp_path, {"agents/easy.yaml": {"contract": {"evals": ["low"]}}, "agents/idle.yaml": {"model": "a"}})
    write(tmp_path, {"evals/low/suite.yaml": {"min_score": 0.4}, "evals/low/cases.csv": cases})

    assert command("resolve", "--agent", "easy").code == 0 and command("resolve", "--check").code == 1
    assert command("resolve", "--agent", "bot").code == 0 and command("resolve", "--check").code == 0

    bindings = json.loads((tmp_path / "pact.lock").read_text())["bindings"]
    assert {each["agent"]: each["model"] for each in bindings} == {"bot": "b", "easy": "a"}


def test_an_unproven_pass_says_how_many_more_cases_would_prove_it(market, command):
    # The first of five has the level 0.0195, which 0.8 ** 17 misses and 0.8 ** 18 reaches.
    market(models := dict.fromkeys("abcde", 100), 16)
    assert "not proven as one of several candidates: about 2 more cases would settle it" in command("resolve").out

    market(models, 18)
    assert "Use base on a: PASS with 100.0%, proven" in command("resolve").out


def test_a_named_model_that_passes_without_proof_calls_no_other(market, command):
    server = market({"named": 84, "other": 100})

    assert command("resolve", "--model", "named").code == 1 and server.called() == ["named"]
