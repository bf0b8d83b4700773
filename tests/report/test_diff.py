import json
import random

import pytest
from scipy import stats

from pact.verdicts.intervals import ALPHA
from pact.verdicts.paired import PairedComparison, holm, verdict_on
from tests.support.commands import shared, workspace, write
from tests.support.grids import number, run
from tests.support.model_server import failure, question


@pytest.fixture
def runs(tmp_path, serve):
    """Runs the workspace with the cases in `wrong` answered wrongly, and gives the run's id."""
    server = serve(lambda request: server.reply() if number(request) in server.wrong else question(request))

    def go(wrong, cases=100, model="m", reply=lambda: "no", **fields):
        server.wrong, server.reply = wrong, reply
        workspace(tmp_path, {model: server.url}, cases, **fields)
        return run(tmp_path, fresh=True).run

    return go


def test_by_default_the_latest_run_is_compared_with_the_last_that_has_a_like_cell(runs, command, tmp_path):
    runs({0}, 4)
    alone, like = command("diff"), runs({1}, 4)
    write(tmp_path, {"agents/other.yaml": {"model": "m", "contract": {"evals": ["main"]}}})
    command("grid", "run", "--agent", "other")
    (tmp_path / "agents/other.yaml").unlink()
    latest = runs({2}, 4)

    found, gated = command("diff", "--json").json, command("diff", "--gate")

    assert (found["before"], found["after"]) == (like, latest)
    assert (alone.code, "[no-runs]" in alone.err, gated.code, "pact diff RUN --gate" in gated.err) == (2, True, 2, True)


def test_a_few_flipped_cases_show_nothing_and_many_are_a_regression(runs, command):
    first, few = runs({0, 1}), runs({1, 2, 3, 4})
    many = runs(range(1, 14), agent={"instructions": "Say it again.", "settings": {"max_tokens": 9}})

    noise, real = command("diff", first, few, "--gate", "--json"), command("diff", first, many, "--gate", "--json")

    assert (noise.code, noise.json["changes"], real.code, command("diff", first, many).code) == (0, [], 1, 0)
    assert [noise.cell[key] for key in ("change", "better", "worse")] == ["noise", 1, 3]
    assert {(flip["input"], flip["after"]) for flip in noise.cell["flipped"]} == {
        ("case 0", "case 0"),
        *((f"case {n}", "no") for n in (2, 3, 4)),
    }
    assert {edit["path"]: edit["after"] for edit in real.json["changes"]} == {
        "instructions": "Say it again.",
        "settings.max_tokens": 9,
    }
    assert "1 regression" in command("diff", first).out
    said = command("diff", first, few).out
    assert "1 cell scored lower" in said and "not shown" in said and "noise" not in said
    assert {tuple(flip["failed"]) for flip in noise.cell["flipped"]} == {("equals",)}
    assert command("diff", many, first, "--gate", "--json").cell["change"] == "improvement"


def test_cases_are_paired_across_added_rows_another_model_and_other_repeats(runs, command):
    first, second = runs({5}, 40), runs(range(20), 60, "small", suite={"repeats": 3})

    found = command("diff", first, second, "--json").json

    (cell,) = found["cells"]
    assert (cell["cases"], cell["better"], cell["worse"], cell["difference"]) == (40, 0, 19, -19 / 40)
    assert {"model", "repeats", "cases"} <= {edit["path"] for edit in found["changes"]}


def test_the_copies_of_one_input_are_one_case(runs, command):
    cases = [{"input": f"case {n}", "expected": f"case {n}"} for n in [0] * 12 + [1, 1, *range(2, 10)]]
    lenient = {"min_score": 0.1}

    found = command("diff", runs({1}, cases, suite=lenient), runs({0}, cases, suite=lenient), "--gate", "--json")

    assert [found.cell[key] for key in ("cases", "better", "worse", "p_value", "change")] == [10, 1, 1, 1, "noise"]
    assert (found.code, [flip["input"] for flip in found.cell["flipped"]]) == (0, ["case 0", "case 1"])


def test_a_gate_that_could_not_see_does_not_pass(tmp_path, runs, command):
    first, broken = runs((), 20), runs(range(10), 20, reply=lambda: failure(400))
    assert command("diff", first, broken, "--gate").code == 3
    other_cases = runs((), [{"input": "other 7", "expected": "other 7"}])
    assert command("diff", first, other_cases, "--gate").code == 3
    assert command("diff", first, first, "--gate").code == 2
    (tmp_path / "agents/bot").rename(tmp_path / "agents/other")
    renamed = command("diff", first, run(tmp_path).run, "--gate")
    assert renamed.code == 3 and "no cell has its like" in renamed.out
    assert command("diff", first, broken, "--gate", "--allow-uncompared").code == 3


def test_cells_that_stopped_early_get_a_test_that_allows_for_it(runs, command):
    sure = {"min_score": 0.5, "confidence": 0.95}

    cell = command("diff", runs((), 200, suite=sure), runs(range(200), 200, suite=sure), "--json").cell

    assert cell["cases"] == cell["worse"] < 20
    assert cell["p_value"] == pytest.approx((cell["cases"] + 1) / 2 ** cell["cases"])


def test_on_gsm8k_intervals_and_p_values_are_scipys(tmp_path, serve, command):
    lines = shared("data/gsm8k/example_model_solutions.jsonl").read_bytes().splitlines()
    published = {row["question"]: row for row in map(json.loads, lines)}
    server = serve(lambda request: published[question(request)][request["model"]]["solution"])
    suite = {"checks": ["number"], "columns": {"input": "question", "expected": "answer"}}
    marks, ids = {}, {}
    for model in ("6b_finetuning", "6b_verification", "175b_finetuning", "175b_verification"):
        workspace(tmp_path, {model: server.url}, suite=suite)
        (tmp_path / "evals/main/cases.csv").unlink()
        write(tmp_path, {"evals/main/cases.jsonl": shared("data/gsm8k/test.jsonl").read_bytes()})
        report, marks[model] = run(tmp_path), [row[model]["is_correct"] for row in published.values()]
        assert report.cells[0].interval == pytest.approx(
            stats.binomtest(sum(marks[model]), 200).proportion_ci(method="wilson")
        )
        for earlier, earlier_run in ids.items():
            gains = [now - was for was, now in zip(marks[earlier], marks[model], strict=True) if now != was]
            found = command("diff", earlier_run, report.run, "--json").cell
            assert found["p_value"] == pytest.approx(stats.binomtest(gains.count(1), len(gains)).pvalue)
        ids[model] = report.run


def test_holm_adjusts_as_in_the_textbook():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])


@pytest.mark.parametrize("cells", [1, 20])
def test_with_no_true_change_the_gate_seldom_fails(cells):
    draw = random.Random(cells)
    rates = [draw.betavariate(2, 1) for _ in range(100)]

    def pair():
        gains = [(draw.random() < rate) - (draw.random() < rate) for rate in rates]
        return PairedComparison(100, gains.count(1), gains.count(-1), sum(gains) / 100)

    trials = [[pair() for _ in range(cells)] for _ in range(400)]

    def failures(adjust):
        judged = (map(verdict_on, pairs, adjust([each.p_value for each in pairs])) for pairs in trials)
        return sum("regression" in set(changes) for changes in judged) / len(trials)

    assert failures(holm) <= ALPHA
    assert cells == 1 or failures(list) > 2 * ALPHA
