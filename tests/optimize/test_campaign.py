"""A campaign from its split to its variant, with the optimisers that need no reflector."""

import asyncio
import hashlib
import json
import random
import signal
from collections import Counter

import pytest
import yaml
from scipy.stats import binomtest

from pact.errors import PactError
from pact.evals.cases import Case, case_from
from pact.ir.learning import Edit
from pact.verdicts.paired import PairedComparison
from pact_grid import notebook
from pact_grid.optimize.acceptance import alpha_for, fewest_gains, rejection_reason
from pact_grid.optimize.edits import quotations, variant_for
from pact_grid.results.report import CellReport
from pact_grid.workspaces import open_workspace
from tests.support.campaigns import campaign, colour_cases, colours, label, learns_from_examples
from tests.support.commands import finish, forked_pact, pact, start, wait_until, write
from tests.support.grids import run
from tests.support.model_server import failure, question
from tests.support.scripts import calling, tool_results
from tests.support.stand_in_engine import starts


def splits(root):
    return {case.input: case.split for case in map(case_from, open_workspace(root).cases["main"].as_written())}


def refused(root, **request):
    before = sorted(path for path in root.rglob("*") if ".pact" not in path.parts)
    with pytest.raises(PactError) as caught:
        campaign(root, **request)
    assert sorted(path for path in root.rglob("*") if ".pact" not in path.parts) == before
    return caught.value.diagnostics[0]


def coin(request, seed=0):
    """Right half of the time, whatever it is shown."""
    lucky = hashlib.sha256(f"{seed}{request['messages']}".encode()).digest()[0] % 2
    return label(question(request)) if lucky else "unsure"


@pytest.mark.parametrize("optimizer", ["examples", "random", "auto"])
def test_a_gain_is_written_as_a_variant_that_a_fresh_run_confirms(tmp_path, serve, optimizer):
    server = serve(learns_from_examples)
    colours(tmp_path, server.url)

    result = campaign(tmp_path, optimizer=optimizer, budget=400)

    assert (result.accepted, result.variant) == (True, f"{optimizer}-m")
    assert (result.before.passed, result.after.passed, result.model_calls) == (0, 30, len(server.requests))
    assert "+examples:" in result.targets[0].diff
    path = tmp_path / f"agents/bot/variants/{result.variant}.yaml"
    written = yaml.safe_load(path.read_text())
    assert (written.keys(), written["learned"]["split"]) == ({"learned", "examples"}, result.split)
    assert [(cell.passed, cell.test_looks) for cell in run(tmp_path, fresh=True).cells] == [(0, 2), (30, 2)]
    path.unlink()
    assert [(cell.variant, cell.test_looks) for cell in run(tmp_path).cells] == [("base", 2)]  # All reused.
    assert [cell.test_looks for cell in notebook.run(tmp_path, limit=1).report.cells] == [3]
    assert [cell.test_looks for cell in run(tmp_path).cells] == [3]


def test_the_test_is_sat_once_and_last_and_is_never_shown_as_an_example(tmp_path, serve):
    server = serve(learns_from_examples)
    cases = [*colour_cases(), {"input": "TEST,  message 3?", "expected": "red", "split": "train"}]
    colours(tmp_path, server.url, cases)

    result = campaign(tmp_path, optimizer="examples", budget=400)

    held = ["test message" in " ".join(json.dumps(request).lower().split()) for request in server.requests]
    assert held == [False] * (len(held) - 60) + [True] * 60
    assert not any("test" in json.dumps(request["messages"][:-1]).lower() for request in server.requests)
    assert not any(b"test message" in log.read_bytes() for log in tmp_path.glob(".pact/searches/runs/*/run.jsonl"))
    assert "duplicates across splits, kept from the search (1)" in result.warnings[0]


def test_a_suite_with_no_splits_gets_a_stratified_one_that_later_commands_obey(tmp_path, serve):
    cases = [{"input": f"message {n}", "expected": label(str(n))} for n in range(60)]
    colours(tmp_path, serve(learns_from_examples).url, cases)

    campaign(tmp_path, optimizer="examples", budget=400)

    locked = splits(tmp_path)
    shares = Counter((split, label(text)) for text, split in locked.items())
    assert {pair[0]: count for pair, count in shares.items()} == {"test": 10, "train": 6, "validation": 4}
    assert set(shares.values()) == {10, 6, 4}
    write(tmp_path, {"evals/main/cases.csv": [{"input": "message 99", "expected": "red"}, *reversed(cases)]})
    assert splits(tmp_path) == locked | {"message 99": "test"}
    assert run(tmp_path).cells[0].cases == 31


def test_no_case_can_cross_the_lock_in_either_direction(tmp_path, serve):
    server = serve(coin)
    colours(tmp_path, server.url)
    campaign(tmp_path, optimizer="examples", budget=200)
    cases = colour_cases()

    write(tmp_path, {"evals/main/cases.csv": [cases[0] | {"split": "test"}, *cases[1:]]})
    with pytest.raises(PactError, match=r"cases.csv:2: the case is locked as"):
        open_workspace(tmp_path)

    write(tmp_path, {"evals/main/cases.csv": [*cases[:-1], cases[-1] | {"split": "train"}]})
    server.requests.clear()
    campaign(tmp_path, optimizer="random", budget=400)
    assert server.requests
    assert "test message 29" not in json.dumps(server.requests)


def test_on_noise_campaigns_accept_nothing_and_keep_what_they_rejected(tmp_path, serve):
    results = []
    for seed in range(20):
        root = colours(tmp_path / str(seed), serve(lambda request, seed=seed: coin(request, seed)).url)
        results.append(campaign(root, optimizer="random", budget=130, seed=seed))

    assert sum(bool(result.after) for result in results) >= 10
    assert sum(result.accepted for result in results) <= 1
    (record,) = open_workspace(root).workspace.campaigns.values()
    assert record.searches[0].rejected


def test_the_rule_accepts_pure_noise_less_than_one_time_in_twenty():
    draw, cell = random.Random(0), CellReport.model_construct()
    accepted = 0
    for _ in range(2000):
        differences = Counter(draw.randint(0, 1) - draw.randint(0, 1) for _ in range(120))
        pair = PairedComparison(120, differences[1], differences[-1], (differences[1] - differences[-1]) / 120)
        accepted += rejection_reason(pair, cell, cell, 0.05, alpha_for(1), None) is None

    assert 0 < accepted <= 0.05 * 2000
    least = fewest_gains(0.05)
    assert binomtest(least, least).pvalue < 0.05 <= binomtest(least - 1, least - 1).pvalue


def test_a_rejected_candidate_is_not_tried_by_the_next_campaign(tmp_path, serve):
    colours(tmp_path, serve(lambda _: "unsure").url)

    for _ in range(2):
        assert not campaign(tmp_path, optimizer="examples", budget=200).accepted

    first, second = (record.searches[0] for record in open_workspace(tmp_path).workspace.campaigns.values())
    assert first.test_run is None
    assert first.rejected and second.rejected
    assert not any(each.edit in [other.edit for other in first.rejected] for each in second.rejected)


def test_a_gain_under_the_margin_or_one_that_breaks_an_slo_is_not_accepted(tmp_path, serve):
    async def slow_with_examples(request):
        await asyncio.sleep(0.2 * (len(request["messages"]) > 2 and "test" in question(request)))
        return learns_from_examples(request)

    slo = {"evals": ["main"], "slo": {"e2e": {"p50": "150ms"}, "concurrency": 8}}
    slow = campaign(colours(tmp_path / "a", serve(slow_with_examples).url, agent={"contract": slo}), budget=400)
    half = serve(lambda request: "red" if label(question(request)) == "red" else learns_from_examples(request))
    small = campaign(colours(tmp_path / "b", half.url), budget=400, margin=0.9)

    assert [(each.accepted, each.after.passed) for each in (slow, small)] == [(False, 30)] * 2
    assert "does not keep the SLO" in slow.targets[0].reason
    assert "the margin is 90" in small.targets[0].reason
    assert not any(tmp_path.glob("*/agents/bot/variants/*"))


@pytest.mark.parametrize("budget", [90, 131, 250])
def test_the_budget_counts_every_call_and_the_best_so_far_still_sits_the_test(tmp_path, serve, budget):
    server = serve(lambda request: learns_from_examples(request) if "7" not in question(request) else "unsure")
    cases = [case | {"expected": "none"} if n % 5 == 0 else case for n, case in enumerate(colour_cases())]
    colours(tmp_path, server.url, cases)

    result = campaign(tmp_path, optimizer="examples", budget=budget)

    assert result.accepted
    assert budget - 40 < result.model_calls == len(server.requests) <= budget


def test_a_cost_limit_is_shown_first_and_never_passed(tmp_path, serve):
    server = serve(coin)
    colours(tmp_path, {"m": {"endpoint": server.url, "cost": {"input": 1000, "output": 0}}})

    result = pact(tmp_path, "optimize", "--budget", 5000, "--max-cost", 4, "--json")

    assert "never more than $4.00" in result.err.splitlines()[1]
    assert 1 < len(server.requests) * 0.01 == pytest.approx(result.json["spent_usd"])
    assert result.json["spent_usd"] <= 4


def test_what_could_show_nothing_is_refused_before_anything_is_spent_or_written(tmp_path, serve):
    server = serve()
    few = colours(tmp_path / "few", server.url, colour_cases(test=5))
    root = colours(tmp_path / "enough", server.url)

    assert refused(few).rule == "too-few-cases"
    assert refused(root, budget=70).fix == "allow at least 86"
    assert refused(root, optimizer="exampels").fix == "did you mean `examples`?"
    assert refused(root, optimizer="gepa").rule == "no-reflector"
    assert refused(root, name="../x").rule == "bad-name"
    assert refused(root, max_cost=1).rule == "unknown-cost"
    assert server.requests == []


def test_the_reflector_is_the_strongest_other_model_and_never_its_own_only_judge(tmp_path, serve):
    url = serve(learns_from_examples).url
    models = {name: {"endpoint": url, "cost": {"input": 0, "output": n}} for n, name in enumerate(["m", "mid", "top"])}

    assert campaign(colours(tmp_path / "a", models), budget=400).reflector == "top"
    assert campaign(colours(tmp_path / "b", models), budget=400, models=["top"]).reflector is None
    assert "is the target itself" in campaign(colours(tmp_path / "c", models), budget=400, reflector="m").warnings[-1]
    judged = {"checks": [{"metric": "rubric", "criteria": "It is right.", "judge": "top"}]}
    assert refused(colours(tmp_path / "d", models, suite=judged)).rule == "own-judge"


def test_one_campaign_covers_several_targets_and_begins_from_the_best_variant(tmp_path, serve):
    one = {"examples": [{"input": "a sunset", "output": "red"}]}
    servers = {"m": serve(learns_from_examples), "dull": serve(lambda _: "unsure")}
    colours(tmp_path, {name: server.url for name, server in servers.items()}, agent={"variants": {"one": one}})

    result = campaign(tmp_path, optimizer="examples", models=["dull", "m"], budget=500)

    assert [(each.baseline, each.variant) for each in result.targets] == [("base", None), ("one", "examples-m")]
    assert all(len(server.requests) <= 250 for server in servers.values())
    assert (result.before.passed, result.after.passed) == (10, 30)


def test_targets_whose_ids_differ_only_in_punctuation_get_a_file_each(tmp_path, serve):
    server = serve(learns_from_examples)
    colours(tmp_path, {"m:1": {"endpoint": server.url}, "m-1": {"endpoint": server.url}})

    result = campaign(tmp_path, models=("m:1", "m-1"), optimizer="examples")

    assert [target.variant for target in result.targets] == ["examples-m-1", "examples-m-1-2"]


def test_auto_constrains_answers_where_examples_do_not_help(tmp_path, serve):
    server = serve(lambda request: label(question(request)) if "exactly one of" in json.dumps(request) else "unsure")
    colours(tmp_path, server.url)

    result = campaign(tmp_path, budget=500)

    assert open_workspace(tmp_path).workspace.agents["bot"].variants[result.variant].choices == ("blue", "green", "red")


def test_auto_drops_a_tool_that_distracts_and_can_add_none(tmp_path, serve):
    def distracted(request):
        if "toy" in json.dumps(request.get("tools")):
            return "fun" if tool_results(request) else calling(("toy", {}))
        return label(question(request))

    tools = {"toy": {"canned": "fun"}, "lamp": {"canned": "on"}, "bomb": {"canned": "bang"}}
    colours(tmp_path, serve(distracted).url, agent={"tools": ["toy", "lamp"]}, tools=tools)

    result = campaign(tmp_path, budget=1000)

    written = open_workspace(tmp_path).workspace
    assert written.agents["bot"].variants[result.variant].tools == ("lamp",)
    assert variant_for(written, "bot", "base", Edit(tools=["lamp", "bomb"])).tools == ("lamp",)


def test_prose_that_quotes_a_training_case_is_flagged():
    case = Case("1", "1", "Where is the card that I ordered?", "card_arrival", "train")

    assert list(quotations(Edit(instructions="Route by topic."), "", [case])) == []
    assert "quotes the input" in next(
        quotations(Edit(instructions="where is the card  that I ordered? → A"), "", [case])
    )


def test_an_agent_and_a_suite_that_are_single_files_take_their_additions_beside_them(tmp_path, serve):
    agent = {"instructions": "Name it.", "model": "m", "contract": {"evals": ["main"]}}
    models = {"catalog": {"m": {"endpoint": serve(learns_from_examples).url}}}
    write(tmp_path, {"workspace.yaml": {"models": models, "evals": {"main": {"cases": colour_cases()}}}})
    write(tmp_path, {"agents/bot.yaml": agent})

    assert campaign(tmp_path, budget=400).accepted
    assert [cell.passed for cell in run(tmp_path).cells] == [0, 30]


def test_a_model_that_goes_down_leaves_the_campaign_unfinished_not_scored(tmp_path, serve):
    server = serve(lambda request: failure(401) if len(server.requests) > 20 else learns_from_examples(request))
    colours(tmp_path, server.url)

    stopped = campaign(tmp_path, budget=400)
    server.script = learns_from_examples
    resumed = campaign(tmp_path, budget=400)

    assert (stopped.finished, stopped.files) == (False, {})
    assert (resumed.campaign, resumed.accepted) == (stopped.campaign, True)


@pytest.mark.parametrize(
    ("sent", "code", "again"), [(signal.SIGKILL, -9, ["grid", "resume"]), (signal.SIGINT, 3, None)]
)
def test_killed_and_resumed_it_repeats_no_recorded_call(tmp_path, serve, sent, code, again):
    answered = []

    async def script(request):
        await asyncio.sleep(600 * (len(server.requests) > 40 and not resumed))
        answered.append(json.dumps(request))
        return coin(request)

    server, resumed = serve(script), False
    colours(tmp_path, server.url)
    command = ["optimize", "--optimizer", "examples", "--budget", 400]
    process = start(tmp_path, *command, program=[forked_pact()])
    logs = tmp_path / ".pact/searches/runs"
    wait_until(lambda: sum(log.read_text().count('"attempt"') for log in logs.glob("*/run.jsonl")) == 40)
    process.send_signal(sent)
    assert finish(process).code == code

    resumed = True
    result = pact(tmp_path, *(again or command), "--json")

    assert (result.code, result.json["finished"]) == (0, True)
    assert len(set(answered)) == len(answered) > 100
    assert len(server.requests) <= 400


def test_a_served_target_is_loaded_once_for_all_rounds_on_ray(tmp_path, weights):
    model = weights()
    colours(tmp_path, {"m": model})

    result = pact(tmp_path, "optimize", "--optimizer", "examples", "--budget", 250, "--ray", "local")

    assert result.code == 0, result.err
    assert "NOT ACCEPTED" in result.out
    assert len(list(tmp_path.glob(".pact/searches/runs/*"))) > 1
    assert (len(starts(model)), result.err.count("starting Ray")) == (1, 1)


def test_it_says_once_that_it_split_the_suite_and_each_time_what_a_look_is(tmp_path, serve, command):
    cases = [{"input": case["input"], "expected": case["expected"]} for case in colour_cases()]
    colours(tmp_path, serve(learns_from_examples).url, cases)

    first, second = (command("optimize", "--optimizer", "examples") for _ in range(2))

    said = "wrote evals/main/splits.csv: commit it. Later runs of `main` score only its test part, 30 of 60 cases."
    assert said in " ".join(first.err.split()) and "splits.csv" not in second.err
    assert "Look 1 at the locked test of `main`: each run that shows something new counts" in first.out
