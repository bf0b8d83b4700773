"""What `auto` tries first, how candidates race, when a search stops, and how a team's members are changed."""

import re
from random import Random
from unittest.mock import Mock

import pytest
import yaml

from benchmarks.racing import CASES, ROWS, SimulatedTask, simulate
from pact.errors import PactError
from pact.ir.learning import Edit
from pact.ir.strategy_builder import strategy_of, variant_of
from pact_grid.exchange.exporting import ExportChoice, export_agent
from pact_grid.optimize.edits import variant_for
from pact_grid.optimize.racing import race
from pact_grid.optimize.reflectors import default_reflector
from pact_grid.optimize.terminal import show_campaign
from pact_grid.workspaces import open_workspace, with_agent
from tests.support.campaigns import campaign, colour_cases, colours, label, learns_from_examples
from tests.support.commands import workspace, write
from tests.support.embedder import WordEmbedder
from tests.support.grids import run
from tests.support.lessons import LESSON, adopted, school, taught
from tests.support.model_server import question
from tests.support.scripts import calling

TOPICS = ("card", "pin", "fee")
SIZES = {"train": 36, "validation": 24, "test": 24}


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


def topic_cases(vague=False):
    """Each names its topic. If `vague`, every second one has only its number to tell it by."""
    cases = []
    for number, split in enumerate(split for split, size in SIZES.items() for _ in range(size)):
        word = "well" if vague and number % 2 else TOPICS[number % 3]
        cases.append({"input": f"{word} " * 5 + str(number), "expected": TOPICS[number % 3], "split": split})
    return cases


def topic_of(request):
    return TOPICS[int(question(request).split()[-1]) % 3]


def with_embedder(root, serve, script, cases, **more):
    server = serve(script)
    workspace(root, {"m": server.url, "e": WordEmbedder(serve()).entry}, matrix={"models": ["m"]}, **more)
    (root / "evals/main/cases.csv").unlink()
    write(root, {"models/embedder.txt": "e", "evals/main/cases.yaml": cases})
    return server


def test_where_the_examples_are_always_right_no_model_is_needed_and_the_search_stops(tmp_path, serve):
    server = with_embedder(tmp_path, serve, lambda _: "unsure", topic_cases())

    result = campaign(tmp_path, budget=2000)

    assert adopted(tmp_path, result).examples.answer
    assert (result.after.passed, len(server.requests)) == (24, 24 + 24)  # Only the baseline asks.
    assert "The nearest examples gave every answer of the winner, and m was never asked." in show_campaign(result).plain
    assert "m itself is 0.0% on validation, as `base`, where the winner has 100.0%" in show_campaign(result).plain


def test_a_model_that_ties_with_the_examples_is_named_beside_them(tmp_path, serve, command):
    cases = topic_cases()
    for case in [each for each in cases if each["split"] == "validation"][:3]:
        case["expected"] = "unreachable"
    with_embedder(tmp_path, serve, lambda asked: topic_of(asked) if len(asked["messages"]) > 2 else "unsure", cases)

    done = command("resolve", "--optimize", "--budget", 2000)

    assert "the nearest examples, without m: 88% on validation" in done.err
    assert "m was never asked" in done.out
    assert re.search(
        r"m itself is 87.5% on validation, shown the \d+ nearest examples, where the winner has 87.5%", done.out
    )


@pytest.mark.parametrize(
    ("cases", "missed", "bar", "goes_on"),
    [(13, 1, 0.8, False), (13, 2, 0.8, True), (13, 1, 0.95, True), (200, 11, 0.8, True), (200, 9, 0.8, False)],
)
def test_a_search_does_not_chase_a_last_case_once_the_bar_is_met(tmp_path, serve, cases, missed, bar, goes_on):
    def script(request):
        split, _, number = question(request).split()
        return "unsure" if split == "validation" and int(number) < missed else label(question(request))

    inputs = [f"validation message {number}" for number in range(cases)]
    validation = [{"input": text, "expected": label(text), "split": "validation"} for text in inputs]
    colours(tmp_path, serve(script).url, colour_cases(3, 6) + validation, suite={"min_score": bar})

    (target,) = campaign(tmp_path, optimizer="examples", budget=4 * cases + 20).targets

    assert (target.candidates > 0) == goes_on


def test_the_model_is_asked_only_where_it_does_better_than_the_examples(tmp_path, serve):
    def good_only_at_vague_ones(request):
        return topic_of(request) if "well" in question(request) and len(request["messages"]) > 2 else "unsure"

    cases = topic_cases(vague=True)
    server = with_embedder(
        tmp_path, serve, good_only_at_vague_ones, cases, profiles={"default": {"search": {"nearest": [16]}}}
    )

    result = campaign(tmp_path, budget=2000)

    (stage,) = adopted(tmp_path, result).escalate
    assert stage.to is None and stage.below < 1
    assert (result.after.passed, result.targets[0].asked) == (24, 0.5)
    assert "asked on 50% of the cases, the winner is +66.7 points over a constant answer" in show_campaign(result).plain
    assert "A control is lacking" in show_campaign(result).plain  # A report calls no hosted embedder for one.
    assert len(server.requests) < 400
    assert [cell.passed for cell in run(tmp_path, fresh=True).cells] == [0, 24]


def test_a_tool_agent_is_shown_the_nearest_calls_and_only_their_tools(tmp_path, serve):
    def confused_by_a_choice(request):
        if request["messages"][-1]["role"] == "tool" or "tools" not in request:
            return "Done."
        (tool, *others), said = request["tools"], request["messages"][-1]["content"]
        return "Which?" if others else calling((tool["function"]["name"], {"id": f"id{said.split()[-1]}"}))

    cases = [
        {
            "input": said,
            "split": case["split"],
            "expected_tools": [{"name": case["expected"], "arguments": {"id": f"id{said.split()[-1]}"}}],
        }
        for case in topic_cases()
        for said in [case["input"]]
    ]
    tools = {name: {"canned": "ok", "parameters": {"id": "string"}} for name in TOPICS}
    with_embedder(
        tmp_path,
        serve,
        confused_by_a_choice,
        cases,
        agent={"tools": TOPICS},
        tools=tools,
        suite={"checks": ["tool_called"]},
    )

    result = campaign(tmp_path, budget=2000)

    variant = adopted(tmp_path, result)
    assert (variant.shortlist, variant.examples.answer, result.after.passed) == (True, None, 24)


def test_arguments_that_are_copied_are_filled_by_the_examples_and_the_model_gets_the_rest(tmp_path, serve):
    def good_only_at_odd_ones(request):
        if request["messages"][-1]["role"] == "tool" or "instead" not in question(request):
            return "Done."
        return calling(("pay", {"to": "nobody"})) if len(request["messages"]) > 2 else "What?"

    cases = []
    for number, case in enumerate(topic_cases()):
        is_odd = number % 3 == 0 and case["split"] != "train"
        said = f"pay Ann{number} Bob{number} instead Cy{number}" if is_odd else f"please pay Ann{number} today"
        call = {"name": "pay", "arguments": {"to": "nobody" if is_odd else f"Ann{number}"}}
        cases.append({"input": said, "split": case["split"], "expected_tools": [call]})
    tools, suite = {"pay": {"canned": "ok", "parameters": {"to": "string"}}}, {"checks": ["tool_called"]}
    profiles = {"default": {"search": {"nearest": [3]}}}
    with_embedder(
        tmp_path,
        serve,
        good_only_at_odd_ones,
        cases,
        agent={"tools": ["pay"]},
        tools=tools,
        suite=suite,
        profiles=profiles,
    )

    result = campaign(tmp_path, budget=2000)

    variant, (outcome,) = adopted(tmp_path, result), result.targets
    assert (variant.examples.answer, variant.examples.show, len(variant.escalate)) == ("slots", 3, 1)
    assert (result.after.passed, outcome.asked) == (24, pytest.approx(1 / 3))
    assert outcome.validation_by_examples == pytest.approx(2 / 3)
    assert "the examples alone" in show_campaign(result).plain


def test_without_an_embedder_it_says_so_and_goes_on(tmp_path, serve):
    result = campaign(colours(tmp_path, serve(learns_from_examples).url), budget=400)

    assert result.accepted and "the nearest examples were not tried" in result.warnings[0]


@pytest.mark.parametrize(("size", "chosen"), [(360, None), (1700, "other")])
def test_a_served_model_of_the_targets_own_size_does_not_reflect_unasked(tmp_path, size, chosen):
    sizes = {"m": 350, "other": size}
    colours(tmp_path, {name: {"weights": f"someone/{name}"} for name in sizes})
    found = {name: Mock(fault=None, missing_keys=(), **{"weights.size.return_value": it}) for name, it in sizes.items()}

    assert default_reflector(open_workspace(tmp_path), ["m"], [Mock(models=found)], needed=False) == chosen


def test_a_race_costs_a_part_of_a_full_comparison_and_finds_nearly_as_much():
    for scores in ROWS.values():
        calls, score, accepted, in_full = simulate(scores, 40)

        assert calls < 0.55 * CASES * (len(scores) - 1)
        assert score > in_full - 0.03
        assert max(scores) > scores[0] or accepted <= 0.05


@pytest.mark.parametrize("budget", [0, 153, 154, 300])
def test_a_race_keeps_to_what_the_budget_takes_to_the_end(budget):
    task = SimulatedTask((0, 0.9, 0.9, 0.9, 0.9), Random(0))
    task.calls_for = lambda edit: setattr(task, "calls_left", budget - task.calls) or 1
    task.calls_left = budget

    race(task, task.edits[1:])

    assert task.calls <= budget and (task.best() != Edit()) == (budget >= CASES)


def crew(root, members, **agents):
    """A pipeline, whose second member gives the answer."""
    team = {"instructions": None, "pattern": "pipeline", "members": members}
    written = yaml.safe_load((path := root / "agents/bot/agent.yaml").read_text())
    write(root, {str(path.relative_to(root)): {key: value for key, value in (written | team).items() if value}})
    write(root, {f"agents/{name}.yaml": agent for name, agent in agents.items()})


def test_a_member_is_given_examples_in_this_team_alone(tmp_path, serve):
    def script(request):
        return question(request) if "Repeat" in str(request["messages"][0]) else learns_from_examples(request)

    colours(tmp_path, serve(script).url)
    crew(tmp_path, [{"name": "echo", "instructions": "Repeat."}, "namer"], namer={"instructions": "Name it."})

    result = campaign(tmp_path, optimizer="examples", budget=1000)

    assert list(adopted(tmp_path, result).member_edits) == ["namer"]
    assert [cell.passed for cell in run(tmp_path, fresh=True).cells] == [0, 30]
    assert open_workspace(tmp_path).workspace.agents["namer"].examples is None


def test_gepa_rewrites_a_member_and_an_export_has_the_new_text(tmp_path, serve):
    def script(request):
        return question(request) if "Repeat" in str(request["messages"][0]) else taught(request)

    school(tmp_path, serve(script), serve(lambda request: LESSON if "`judge`" in question(request) else "Repeat."))
    crew(tmp_path, [{"name": "echo", "instructions": "Repeat."}, {"name": "judge", "instructions": "Guess."}])

    result = campaign(tmp_path, optimizer="gepa", budget=1000)

    assert LESSON in adopted(tmp_path, result).member_edits["judge"].instructions
    exported = export_agent(open_workspace(tmp_path), "ossa", ExportChoice("bot", result.variant), allow_loss=True)
    assert LESSON in exported.text


def test_an_edit_reaches_a_member_of_a_member_and_keeps_its_policy_and_earlier_edits(tmp_path):
    colours(tmp_path, "http://127.0.0.1:1/v1")
    tools = {"pay": {"canned": "paid"}, "look": {"canned": "seen"}}
    clerk = {"instructions": "Help.", "tools": tools, "contract": {"policy": {"deny_tools": ["pay"]}}}
    crew(tmp_path, ["desk"], desk={"pattern": "pipeline", "members": ["clerk"]}, clerk=clerk)
    loaded = open_workspace(tmp_path)

    for baseline, change in (("base", {"tools": ["pay", "steal"]}), ("v", {"instructions": "Pay."})):
        variant = variant_for(loaded.written, "bot", baseline, Edit().for_member("desk/clerk", **change))
        loaded = with_agent(loaded, "bot", variants={"v": variant})

    strategy = strategy_of(loaded.workspace, "bot", variant_of(loaded.workspace, "bot", "v"), loaded.profile)
    assert (member := dict(strategy.walk())["desk/clerk"]).instructions == "Pay." and member.policies
    assert variant.member_edits["desk"].members["clerk"].tools == ("pay", "steal")
    write(
        tmp_path, {"agents/bot/variants/v.yaml": {"member_edits": {"desk": {"members": {"clark": {"loop": "direct"}}}}}}
    )
    with pytest.raises(PactError, match="there is no member `clark`"):
        open_workspace(tmp_path)


def test_a_later_search_can_undo_a_cascade(tmp_path):
    cascade = {"examples": {"nearest": 3, "answer": "vote"}, "shortlist": True, "escalate": {"below": 0.5}}
    colours(tmp_path, "http://127.0.0.1:1/v1", agent={"variants": {"v": cascade}})

    variant = variant_for(open_workspace(tmp_path).written, "bot", "v", Edit(examples=[{"input": "a", "output": "b"}]))

    assert (variant.shortlist, variant.escalate) == (False, ())
