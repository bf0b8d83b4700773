"""What a suite's training cases score by themselves, and what a model adds over that."""

import json

import numpy as np
import pytest

from benchmarks.word_embedder import write_embedder
from pact.verdicts.paired import PairedComparison
from pact_grid.runner import controls, nearest_control
from tests.support.commands import workspace, write
from tests.support.grids import run
from tests.support.model_server import question

WORDS = ["?", "card", "lost", "stolen", "pin", "fee"]
TRAIN = {"lost card": "lost", "stolen card": "lost", "pin": "pin", "fee": "fee"}
TEST = {"card lost today": "lost", "a new pin": "pin", "which fee": "fee", "fee on a lost card": "fee"}


@pytest.fixture
def bank(tmp_path, tmp_path_factory, serve, monkeypatch):
    """Writes a workspace whose model is always right."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    url = serve(lambda request: TEST.get(question(request), "1")).url
    splits = {"train": TRAIN, "test": TEST}

    def make(embeds=False, agent=None, **suite):
        cases = [{"input": i, "expected": e, "split": split} for split, rows in splits.items() for i, e in rows.items()]
        models = {"m": url} | ({"e": {"weights": "./words"}} if embeds else {})
        workspace(tmp_path, models, cases, agent, suite, matrix={"models": ["m"]})
        if embeds and not (tmp_path / "words").exists():
            write(tmp_path, {"models/embedder.txt": "e"})
            write_embedder(tmp_path / "words", WORDS, np.diag([0, 1, 1, 1, 1, 1]))

    return make


def test_a_report_has_both_controls_and_what_the_model_adds(tmp_path, bank, command, monkeypatch):
    bank(embeds=True)

    report = run(tmp_path)

    gain = json.loads(report.to_json())["cells"][0]["over_control"]
    assert (report.cells[0].controls, report.model_calls) == ({"constant": 0.25, "nearest": 0.75}, 4)
    assert (gain["name"], gain["better"], gain["worse"], gain["difference"]) == ("nearest", 1, 0, 0.25)
    shown = " ".join(command("report").out.split())
    assert "a constant answer scores 25.0%, and the nearest example scores 75.0%" in shown
    assert "+25.0 points over the nearest example (−27.6 to +60.9)" in shown
    monkeypatch.setattr(nearest_control, "run_to_end", None)
    assert run(tmp_path, fresh=True).cells[0].controls["nearest"] == 0.75


def test_controls_are_graded_again_only_when_their_cases_or_checks_change(tmp_path, bank, monkeypatch):
    bank(embeds=True)
    first = run(tmp_path).cells[0].controls

    with monkeypatch.context() as patch:
        patch.setattr(controls, "grade", None)
        assert run(tmp_path).cells[0].controls == first == {"constant": 0.25, "nearest": 0.75}
    bank(embeds=True, checks=[{"metric": "regex", "pattern": "."}])
    assert run(tmp_path).cells[0].controls["constant"] == 1
    monkeypatch.setitem(TEST, "another card", "lost")
    bank(embeds=True)
    assert run(tmp_path).cells[0].controls["constant"] == 0.4


def test_with_no_embedder_on_disk_none_is_fetched_and_the_report_says_so(tmp_path, bank, monkeypatch):
    monkeypatch.setattr(nearest_control, "survey_node", None)
    bank()

    (cell,) = run(tmp_path).cells

    assert (cell.controls, cell.over_control.difference) == ({"constant": 0.25}, 0.75)
    assert "none is on disk" in cell.controls_lacking


def test_a_users_check_is_not_run_for_a_control(tmp_path, bank):
    write(tmp_path, {"mine.py": "def check(case, answer):\n    return True\n"})
    bank(checks=[{"metric": "python", "ref": "mine.py:check"}])

    (cell,) = run(tmp_path).cells

    assert (cell.controls, cell.over_control) == ({}, None) and "`python`" in cell.controls_lacking


def test_a_local_embedder_spends_no_calls_and_its_time_and_memory_are_the_cells(tmp_path, bank, monkeypatch):
    monkeypatch.setattr("pact_grid.runner.runs.with_controls", lambda plan, *_: plan)
    contract = {"evals": ["main"], "hardware": "1MB", "slo": {"e2e": {"p50": "10s"}, "concurrency": 1}}
    bank(embeds=True, agent={"examples": {"nearest": 1, "answer": "nearest"}, "contract": contract}, min_score=0.5)

    report = run(tmp_path, max_calls=1)

    (cell,) = report.cells
    assert (report.finished, report.model_calls, cell.score, cell.verdict) == (True, 0, 0.75, "FAIL")
    assert cell.peak_rss_bytes > 2**20 and cell.slo[0].value > 0


def test_the_interval_of_a_difference_is_agresti_and_mins():
    # Worked by hand: of 1,600 people, 150 approved only the first time, and 86 only the second.
    assert PairedComparison(1600, 150, 86, 0.04).interval == pytest.approx((0.0212, 0.0587), abs=1e-4)
