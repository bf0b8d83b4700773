"""DSPy's optimisers, through whole campaigns."""

import json
import logging
import re

import dspy
import optuna
import pytest

from pact.errors import PactError, refusal
from pact_grid.optimize.search_task import SearchTask
from tests.support.campaigns import campaign
from tests.support.grids import number
from tests.support.lessons import LESSON, adopted, parity, parity_cases, said, school, taught
from tests.support.model_server import completion, question


def shown(request):
    """The numbers of its examples."""
    return [int(message["content"].split()[-1]) for message in request["messages"][1:-1:2]]


def by_example(request):
    return parity(number(request)) if shown(request) else "no idea"


def by_like_example(request):
    """Right where an example leaves the same remainder by 12, so some sets of examples are better than others."""
    return parity(number(request)) if number(request) % 12 in {n % 12 for n in shown(request)} else "no idea"


def in_format(request):
    field = re.search(r"starting with the field `(.*?)`", question(request))[1]
    return f"{field}\n{LESSON if 'instruction' in field else 'Numbers.'}\n\n[[ ## completed ## ]]"


def test_bootstrap_alone_wins_with_the_targets_own_answers_as_examples(tmp_path, serve):
    target = serve(lambda request: f"It is {by_example(request)}.")
    root = school(tmp_path, target, suite={"checks": ["contains"]})

    result = campaign(root, optimizer="dspy", budget=96)

    outputs = [example.output for example in adopted(root, result).examples]
    assert any(output.startswith("It is") for output in outputs)
    assert (result.before.passed, result.after.passed) == (0, 30)
    assert result.model_calls == len(target.requests) <= 96


@pytest.mark.parametrize(
    "script",
    [None, lambda _: LESSON, lambda request: completion(in_format(request), "length")],
    ids=["no reflector", "out of format", "cut off"],
)
def test_mipro_finds_better_examples_than_bootstrap_with_no_usable_reflector(tmp_path, serve, script):
    def half_right_with_bootstraps(request):
        """Theirs are the first examples to be validated."""
        if shown(request) and "validation" in question(request) and not first:
            first.extend(shown(request))
        return "odd" if first and shown(request) == first else by_example(request)

    first, target, reflector = [], serve(half_right_with_bootstraps), script and serve(script)
    root = school(tmp_path, target, reflector)

    result = campaign(root, optimizer="dspy", budget=240, reflector=reflector and "reflector")

    assert [score for _, score in result.targets[0].curve] == [0, 0.5, 1]
    assert adopted(root, result).examples
    assert {request["messages"][0]["content"] for request in target.requests} == {"Repeat it."}
    assert result.model_calls <= 240 and (not reflector or 0 < len(reflector.requests) <= 8)


def test_mipro_finds_a_planted_lesson_and_leaves_no_trace(tmp_path, serve, capfd, monkeypatch):
    monkeypatch.setenv("DSPY_CACHEDIR", str(tmp_path / "cache"))
    target, reflector = serve(taught), serve(in_format)
    root = school(tmp_path / "workspace", target, reflector, context=2048)
    optuna.logging.set_verbosity(optuna.logging.INFO)

    result = campaign(root, optimizer="dspy", budget=240, reflector="reflector")

    assert adopted(root, result).instructions == LESSON
    assert ["test-case" in request for request in said(target)] == [False] * (len(target.requests) - 60) + [True] * 60
    assert not any(re.search("(test|validation)-case", text) for text in said(reflector))
    assert max(len(json.dumps(request["messages"])) for request in reflector.requests) < 2048 * 3
    assert capfd.readouterr() == ("", "")
    assert not (tmp_path / "cache").exists()
    assert (dspy.settings.lm, dspy.settings.callbacks, dspy.settings.trace) == (None, [], [])
    assert (optuna.logging.get_verbosity(), logging.root.manager.disable) == (optuna.logging.INFO, logging.NOTSET)


def test_a_candidate_is_rolled_out_on_a_whole_minibatch_or_all_of_validation_at_once(tmp_path, serve, monkeypatch):
    def counted(lab, batches):
        sizes.append(sum(len(cases) for _, cases in batches))
        return roll_out(lab, batches)

    sizes, roll_out = [], SearchTask.roll_out
    monkeypatch.setattr(SearchTask, "roll_out", counted)
    root = school(tmp_path, serve(by_like_example), cases=parity_cases(validation=60))

    assert campaign(root, optimizer="dspy", budget=450).accepted
    assert set(sizes) == {24, 25, 60}


def test_a_resumed_campaign_repeats_no_call_and_ends_the_same(tmp_path, serve, monkeypatch):
    def interrupted_at_the_sixth(lab, batches):
        if next(rounds):
            raise KeyboardInterrupt
        return roll_out(lab, batches)

    servers = {name: (serve(by_like_example), serve(in_format)) for name in ("whole", "broken")}
    whole, broken = (school(tmp_path / name, *pair) for name, pair in servers.items())
    request = {"budget": 200, "reflector": "reflector"}
    expected, roll_out, rounds = (
        campaign(whole, optimizer="dspy", **request),
        SearchTask.roll_out,
        iter([False] * 5 + [True]),
    )
    with monkeypatch.context() as patch:
        patch.setattr(SearchTask, "roll_out", interrupted_at_the_sixth)
        assert not campaign(broken, optimizer="dspy", **request).finished

    resumed = campaign(broken, optimizer="dspy", **request)

    assert sorted(said(*servers["broken"])) == sorted(said(*servers["whole"]))
    assert resumed.targets[0].curve == expected.targets[0].curve


@pytest.mark.parametrize(("call", "works"), [("roll_out", 4), ("reflect", 0)])
def test_a_refusal_gets_through_dspy(tmp_path, serve, monkeypatch, call, works):
    def refusing(lab, wanted):
        if next(rounds):
            raise refusal("here", "it went wrong", "wrong", "mend it")
        return real(lab, wanted)

    real, rounds = getattr(SearchTask, call), iter([False] * works + [True])
    monkeypatch.setattr(SearchTask, call, refusing)

    with pytest.raises(PactError, match="it went wrong"):
        campaign(school(tmp_path, serve(by_example), serve(in_format)), optimizer="dspy", reflector="reflector")


def test_examples_fit_the_targets_context(tmp_path, serve):
    cases = [case | {"input": "word " * 100 + case["input"]} for case in parity_cases()]
    root = school(tmp_path, target := serve(by_example), cases=cases, context=1024)

    assert adopted(root, campaign(root, optimizer="dspy", budget=130)).examples
    assert max(len(shown(request)) for request in target.requests) == 2
