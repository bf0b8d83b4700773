"""GEPA, through whole campaigns."""

import json
import re

import pytest

from pact.ir.skill import read_skill
from pact_grid.optimize.merging import merge
from pact_grid.optimize.rewriting import RewriteRequest
from pact_grid.optimize.search_task import SearchTask
from tests.support.campaigns import campaign
from tests.support.grids import number
from tests.support.lessons import LESSON, adopted, parity, parity_cases, said, school, taught
from tests.support.model_server import completion, failure, question
from tests.support.scripts import calling, tool_results


def teaching(request):
    """Only the checks' reasons tell it what is wanted."""
    return LESSON if re.search(r'expected "(odd|even)", got "no idea"', question(request)) else "Try harder."


def one_more_rule(request):
    known = re.findall(r"rule-(\d+)", question(request))
    missed = re.search(r"train-case (\d+)", question(request))[1]
    return " ".join(f"rule-{rule}" for rule in [*known, missed])


def by_rule(request):
    known = re.findall(r"rule-(\d+)", request["messages"][0]["content"])
    return parity(number(request)) if str(number(request)) in known else "no idea"


def test_it_finds_a_planted_lesson_quietly_and_without_seeing_the_test(tmp_path, serve, capfd):
    target, reflector = serve(taught), serve(teaching)

    result = campaign(school(tmp_path, target, reflector), optimizer="gepa")

    assert LESSON in adopted(tmp_path, result).instructions
    assert (result.before.passed, result.after.passed) == (0, 30)
    assert ["test-case" in request for request in said(target)] == [False] * (len(target.requests) - 60) + [True] * 60
    assert all("train-case" in text and not re.search("(test|validation)-case", text) for text in said(reflector))
    assert capfd.readouterr() == ("", "")
    assert not [path for path in tmp_path.rglob("*") if path.suffix in (".bin", ".pkl")]


@pytest.mark.parametrize("part", ["tool `count`", "skill `numbers`"])
def test_it_finds_a_lesson_for_a_tool_or_a_skill_in_the_tool_calls(tmp_path, serve, part):
    def calls_then_answers(request):
        return taught(request) if tool_results(request) else calling(("read_skill", {"name": "numbers"}), ("count", {}))

    def teaches_one_part(request):
        seen = 'read_skill({"name": "numbers"}); count({}); returned 3' in question(request)
        return LESSON if seen and part in question(request) else "Try harder."

    agent = {
        "tools": {"count": {"description": "Counts.", "canned": "3"}},
        "skills": {"numbers": "---\ndescription: For numbers.\n---\nThink.\n"},
    }
    root = school(tmp_path, serve(calls_then_answers), serve(teaches_one_part), agent=agent)

    variant = adopted(root, campaign(root, optimizer="gepa"))

    assert variant.instructions is None
    if "tool" in part:
        assert LESSON in variant.tool_descriptions["count"] and variant.skills is None
    else:
        assert LESSON in read_skill(variant.skills["numbers"]).body and not variant.tool_descriptions


def test_a_reflection_that_was_cut_off_is_not_tried_and_the_search_ends_by_itself(tmp_path, serve):
    target, reflector = serve(taught), serve(lambda _: completion(LESSON, "length"))

    result = campaign(school(tmp_path, target, reflector), optimizer="gepa")

    assert result.finished and not result.accepted
    assert not any(LESSON in request for request in said(target))
    assert 0 < len(reflector.requests) <= 24


def test_train_and_validation_cases_that_share_ids_keep_their_own_scores(tmp_path, serve, monkeypatch):
    def right_on_train_only(request):
        return taught(request) if "train" in question(request) else "no idea"

    def with_shared_ids(lab, *arguments):
        build(lab, *arguments)
        lab.train, lab.validation = (
            [case._replace(id=str(n)) for n, case in enumerate(cases)] for cases in (lab.train, lab.validation)
        )

    build = SearchTask.__init__
    monkeypatch.setattr(SearchTask, "__init__", with_shared_ids)
    target = serve(right_on_train_only)

    (outcome,) = campaign(school(tmp_path, target, serve(teaching), parity_cases(8, 8)), optimizer="gepa").targets

    with_lesson = {question(r) for r in target.requests if r["messages"][0]["content"] == LESSON}
    assert with_lesson == {f"{split}-case {n}" for split in ("train", "validation") for n in range(8)}
    assert (outcome.validation_after, outcome.test_run) == (0, None)


def test_a_rollout_in_error_teaches_nothing(tmp_path, serve):
    def refuses_odd_cases_at_first(request):
        unchanged = request["messages"][0]["content"] == "Repeat it."
        if number(request) % 2 and "train" in question(request):
            return failure(400) if unchanged else "odd"
        return "no idea"

    target, reflector = serve(refuses_odd_cases_at_first), serve(teaching)

    campaign(school(tmp_path, target, reflector), optimizer="gepa")

    shown = {int(n) for text in said(reflector) for n in re.findall(r"train-case (\d+)", text)}
    assert shown and not any(n % 2 for n in shown)
    tried = [text for text in said(target) if LESSON in text]
    assert tried and not any("validation-case" in text for text in tried)


def test_a_rejected_candidate_changes_the_next_campaign(tmp_path, serve):
    def learns_from_rejection(request):
        return (
            LESSON
            if re.search(r"rejected.*\n- Passed 0% of \d+ cases: .*Guess\.", question(request), re.DOTALL)
            else "Guess."
        )

    root = school(tmp_path, target := serve(taught), serve(learns_from_rejection))

    assert not campaign(root, optimizer="gepa").accepted
    target.requests.clear()
    assert LESSON in adopted(root, campaign(root, optimizer="gepa")).instructions
    assert not any("Guess." in request for request in said(target))


@pytest.mark.parametrize("budget", [130, 210])
def test_the_budget_is_kept_and_so_is_the_best_so_far(tmp_path, serve, budget):
    target, reflector = serve(by_rule), serve(one_more_rule)

    result = campaign(school(tmp_path, target, reflector, parity_cases(12, 12)), optimizer="gepa", budget=budget)

    assert budget - 30 <= result.model_calls == len(said(target, reflector)) <= budget
    assert 0 < result.targets[0].validation_after < 1
    assert result.finished and result.after.passed > result.before.passed


def test_a_resumed_campaign_repeats_no_call_and_ends_the_same(tmp_path, serve, monkeypatch):
    def interrupted_at_the_second(lab, conversations):
        if next(rounds):
            raise KeyboardInterrupt
        return reflect(lab, conversations)

    servers = {name: (serve(by_rule), serve(one_more_rule)) for name in ("whole", "broken")}
    whole, broken = (school(tmp_path / name, *pair, parity_cases(12, 12)) for name, pair in servers.items())
    expected, reflect, rounds = campaign(whole, optimizer="gepa", budget=260), SearchTask.reflect, iter([False, True])
    with monkeypatch.context() as patch:
        patch.setattr(SearchTask, "reflect", interrupted_at_the_second)
        assert not campaign(broken, optimizer="gepa", budget=260).finished

    resumed = campaign(broken, optimizer="gepa", budget=260)

    assert sorted(said(*servers["broken"])) == sorted(said(*servers["whole"]))
    assert resumed.targets[0].curve == expected.targets[0].curve


def test_an_error_of_ours_gets_through_gepa(tmp_path, serve, monkeypatch):
    monkeypatch.setattr(SearchTask, "reflect", lambda *_: 1 / 0)

    with pytest.raises(ZeroDivisionError):
        campaign(school(tmp_path, serve(taught), serve(teaching)), optimizer="gepa")


def test_prompts_fit_a_small_reflector_and_long_instructions_are_added_to(tmp_path, serve):
    instructions, reflector = "Be kind. " * 600 + "Be brief.", serve(teaching)
    cases = [case | {"input": "長い話 " * 300 + case["input"]} for case in parity_cases()]
    root = school(tmp_path, serve(taught), reflector, cases, context=2048, agent={"instructions": instructions})

    assert adopted(root, campaign(root, optimizer="gepa")).instructions == f"{instructions}\n\n{LESSON}"
    assert max(len(question(request).encode()) for request in reflector.requests) <= 1024 * 3 + 2


def test_it_keeps_the_examples_that_it_starts_from(tmp_path, serve):
    def needs_both(request):
        if LESSON in json.dumps(request) or number(request) % 2:
            return parity(number(request)) if len(request["messages"]) > 2 else "no idea"
        return "no idea"

    root = school(tmp_path, serve(needs_both), serve(teaching))

    variant = adopted(root, campaign(root, optimizer="auto", reflector="reflector"))

    assert variant.examples and LESSON in variant.instructions


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        ("Sure! Here is a better version:\n\n```text\nBe brief.\n```\nIt is shorter.", "Be brief."),
        ('**New instructions:** "Be brief."', "Be brief."),
        ("Reply with one of:\na, b", "Reply with one of:\na, b"),
        ("Answer so:\n```json\n{}\n```", "Answer so:\n```json\n{}\n```"),
        ("```\nAs it was.\n```", None),
    ],
)
def test_a_reply_loses_its_wrapping_and_nothing_else(reply, text):
    assert RewriteRequest("", "As it was.", adds=False).text_from(reply) == text


def test_a_round_keeps_the_lessons_of_all_its_proposals(tmp_path, serve):
    root = school(tmp_path, serve(by_rule), serve(one_more_rule), parity_cases(12, 12))

    curve = campaign(root, optimizer="gepa", budget=210).targets[0].curve

    assert curve[1][1] >= 3 / 12


@pytest.mark.parametrize(
    ("revisions", "merged"),
    [
        (["Be brief and kind.\n\nCount.", "Be brief and kind.\n\nAdd."], "Be brief and kind.\n\nAdd.\n\nCount."),
        (["Answer in a word.", "Be brief and kind.\n\nAdd."], "Answer in a word.\n\nAdd."),
        (["Be terse and kind.", "Be short and kind. Add."], "Be terse and kind."),
        (["Be very brief and kind.", "Be very brief and calm."], "Be very brief and calm."),
    ],
)
def test_revisions_merge_unless_they_change_the_same_words(revisions, merged):
    assert merge("Be brief and kind.", revisions) == merged


def test_an_addition_that_repeats_the_text_does_not_double_it():
    assert (
        RewriteRequest("", "Be brief. Count.", adds=True).text_from("Be brief. Add. Count.") == "Be brief. Add. Count."
    )
