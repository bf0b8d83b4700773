import json

import pytest
from scipy.stats import binomtest

from tests.support.commands import workspace, write
from tests.support.model_server import question

SUITE = {"checks": ["equals", {"metric": "rubric", "criteria": "It is polite."}]}


def answers(*labelled):
    return [{"input": "Help?", "expected": "x", "output": output, "label": label} for output, label in labelled]


def judging(request):
    return "?" if "garbled" in str(request) else json.dumps({"reason": "so", "meets": "please" in question(request)})


def judged(root, models, cases, **suite):
    workspace(root, models, cases, suite=SUITE | suite)
    return write(root, {"models/judge.md": "judge"})


def test_agreement_has_an_interval_and_a_warning_under_70_percent(tmp_path, serve, command):
    agent, judge = serve(), serve(judging)
    labelled = [(f"please wait {n}", "pass") for n in range(3)] + [(f"go away {n}", " FAIL") for n in range(3)]
    labelled += [(f"please shut up {n}", "fail") for n in range(3)] + [("thank you", "yes"), ("not labelled", "")]
    judged(tmp_path, {"m": agent.url, "judge": judge.url}, answers(*labelled))

    (found,), shown = command("check", "--judge", "--json").json["judges"], command("check", "--judge")

    assert [found[name] for name in ("cases", "agreement", "wrong_passes", "wrong_fails")] == [10, 0.6, 3, 1]
    assert found["interval"] == pytest.approx(binomtest(6, 10).proportion_ci(method="wilson"))
    assert (shown.code, "under 70%" in shown.out, "cases.csv:8: labelled fail" in shown.out) == (0, True, True)
    assert (len(agent.requests), len(judge.requests)) == (0, 10 + 1)  # The second command only probes.


def test_judges_are_compared_and_one_that_always_passes_is_called_out(tmp_path, serve, command):
    models = {"judge": serve(judging).url, "lax": serve(lambda _: '{"meets": true}').url}
    labelled = [(f"please wait {n}", "pass") for n in range(16)] + [(f"go away {n}", "fail") for n in range(4)]
    cases = [{"input": c["input"], "expected": "x", "Said": c["output"], "Ok": c["label"]} for c in answers(*labelled)]
    judged(tmp_path, models, cases, columns={"output": "said", "label": "ok"})

    good, lax = command("check", "--judge", "--model", "judge", "--model", "lax", "--json").json["judges"]

    assert (good["agreement"], good["warnings"], lax["agreement"]) == (1, [], 0.8)
    assert "tells nothing apart" in lax["warnings"][-1]


def test_an_edited_answer_is_judged_again_and_an_error_is_no_ruling(tmp_path, serve, command):
    models = {"judge": serve(judging).url}
    judged(tmp_path, models, answers(("please wait", "pass")))
    evaluated = command("grid", "run", "--json").json["run"]
    command("check", "--judge")
    judged(tmp_path, models, answers(("go away", "pass"), ("garbled reply", "fail")))

    result = command("check", "--judge", "--json")

    (found,) = result.json["judges"]
    assert (result.code, found["agreement"], found["cases"], found["unjudged"]) == (3, 0, 1, 1)
    assert command("report", "--json").json["run"] == evaluated


@pytest.mark.parametrize(
    ("label", "suite", "rule"),
    [("maybe", {}, "invalid-value"), ("", {}, "no-labels"), ("pass", {"checks": ["equals"]}, "no-judge")],
)
def test_what_cannot_show_agreement_is_refused(tmp_path, serve, command, label, suite, rule):
    judged(tmp_path, {"judge": serve().url}, answers(("please wait", label)), **suite)

    result = command("check", "--judge")

    assert (result.code, f"[{rule}]" in result.err) == (2, True)
