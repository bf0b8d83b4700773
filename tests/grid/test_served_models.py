import os
import platform
import signal

import psutil
import pytest

from pact.errors import PactError
from pact_grid.coordinator.progress import Progress
from pact_grid.engines import host
from pact_hardware.host import platform_name, probe_host
from tests.support.commands import workspace
from tests.support.grids import records, resume, run, times_graded
from tests.support.stand_in_engine import starts

MIB = 2**20


class Once(Progress):
    """Acts once, when some trials are done."""

    def __init__(self, act):
        self.acts = [act]

    def tick(self, plan, tallies):
        while self.acts and any(tallies[0].outcomes):
            self.acts.pop()()


def test_peak_memory_covers_the_engines_child_and_is_kept_by_a_rerun(tmp_path, weights):
    lean, heavy = weights(), weights(hold_mib=300)

    first, again = run(workspace(tmp_path, {"lean": lean, "heavy": heavy})), run(tmp_path)

    peaks = [cell.peak_rss_bytes for cell in first.cells]
    assert 250 * MIB < peaks[1] - peaks[0] < 350 * MIB
    assert [(cell.verdict, cell.hardware_class) for cell in first.cells] == [("PASS", "embedded-s")] * 2
    assert [cell.peak_rss_bytes for cell in again.cells] == peaks
    assert (again.model_calls, len(starts(lean)), len(starts(heavy))) == (0, 1, 1)
    assert not psutil.pid_exists(starts(heavy)[0]["pid"])


def test_a_peak_from_another_platform_is_measured_again_before_it_passes(tmp_path, weights, monkeypatch):
    def verdict_on(machine):
        monkeypatch.setattr(platform, "machine", lambda: machine)
        report = run(tmp_path)
        return report.cells[0].verdict, report.model_calls

    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    contract = {"evals": ["main"], "hardware": "embedded-s", "platform": platform_name()}
    workspace(tmp_path, {"m": weights()}, agent={"contract": contract})

    assert [verdict_on("x86_64"), verdict_on("x86_64")] == [("UNDECIDED", 10), ("UNDECIDED", 0)]
    assert [verdict_on("aarch64"), verdict_on("aarch64")] == [("PASS", 10), ("PASS", 0)]


def test_a_run_on_the_contracts_platform_is_not_finished_on_another(tmp_path, weights, monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    contract = {"evals": ["main"], "hardware": "embedded-s", "platform": platform_name()}
    run(workspace(tmp_path, {"m": weights()}, agent={"contract": contract}), max_calls=2)

    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    with pytest.raises(PactError, match=f"is measured on {contract['platform']}"):
        resume(tmp_path)

    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    assert resume(tmp_path).cells[0].verdict == "PASS"


def test_a_hardware_limit_fails_what_passes_it_and_is_undecided_where_unmeasured(tmp_path, weights, serve):
    models = {"served": weights(hold_mib=100), "hosted": serve().url}

    def verdicts(limit):
        report = run(workspace(tmp_path, models, agent={"contract": {"evals": ["main"], "hardware": limit}}))
        return [(cell.verdict, cell.score) for cell in report.cells]

    assert verdicts("embedded-s") == [("PASS", 1.0), ("UNDECIDED", 1.0)]
    assert verdicts("100MiB") == [("FAIL", 1.0), ("UNDECIDED", 1.0)]


def test_models_take_turns_when_they_do_not_fit_together(tmp_path, weights):
    serving = {"cpus": 1, "memory": f"{probe_host().available_memory * 6 // 10 // MIB}MiB"}
    models = {name: weights(serving, delay=0.3) for name in "ab"}

    report = run(workspace(tmp_path, models))

    ends = [max(record["at"] for record in records(tmp_path) if record["cell"] == cell) for cell in (0, 1)]
    assert max(starts(model)[0]["at"] for model in models.values()) > min(ends)
    assert [cell.passed for cell in report.cells] == [10, 10]


def test_an_engine_that_does_not_start_says_why_and_is_tried_only_twice(tmp_path, weights, serve):
    # Each replica takes every core, so they start in turn.
    broken = weights({"replicas": 8, "cpus": os.cpu_count()}, fail_to_start=True)

    bad, good = run(workspace(tmp_path, {"bad": broken, "good": serve().url}, cases=600)).cells

    assert (bad.verdict, bad.errors, good.passed, len(starts(broken))) == ("UNDECIDED", 600, 600, 2)
    assert bad.error_causes == (
        "vllm stopped while starting (exit 1): ValueError: these weights are not for this engine",
    )


@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGSTOP])
def test_an_engine_that_dies_or_hangs_is_restarted_and_its_trials_retried(tmp_path, weights, monkeypatch, sent):
    monkeypatch.setattr(host, "HUNG_AFTER", 4)
    model = weights(delay=0.2)
    workspace(tmp_path, {"m": model | {"limits": {"concurrency": 8}}}, cases=60)

    report = run(tmp_path, progress=Once(lambda: os.kill(starts(model)[0]["pid"], sent)))

    assert (report.finished, report.cells[0].passed, len(starts(model))) == (True, 60, 2)
    assert list(times_graded(tmp_path).values()) == [1] * 60
    assert not any(psutil.pid_exists(start["pid"]) for start in starts(model))


def test_a_case_that_crashes_its_engine_is_an_error_and_the_rest_finish(tmp_path, weights):
    cell = run(workspace(tmp_path, {"m": weights(die_on="case 7")}, cases=30)).cells[0]

    assert (cell.passed, cell.errors) == (29, 1)
    assert "running alone when vllm" in cell.error_causes[0]


def test_a_spent_budget_starts_no_further_engine(tmp_path, weights):
    models = {name: weights({"cpus": probe_host().cpus}) for name in "ab"}

    report = run(workspace(tmp_path, models), max_calls=4)

    assert (report.model_calls, sum(len(starts(model)) for model in models.values())) == (4, 1)


def test_changed_weights_are_neither_reused_nor_mixed_into_a_resumed_run(tmp_path, weights):
    model = weights()
    run(workspace(tmp_path, {"m": model}), max_calls=4)
    os.truncate(f"{model['weights']}/model.safetensors", 2048)

    cell = resume(tmp_path).cells[0]

    assert (cell.passed, cell.errors) == (4, 6)
    assert "changed since the run was planned" in cell.error_causes[0]
    assert run(tmp_path).model_calls == 10


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ({"weights": "./absent"}, "cannot be had.*model-unreachable"),
        ({"weights": "nobody/nothing"}, "cannot be had.*model-unreachable"),
        ({"serving": {"memory": "900000GiB"}}, "does not fit.*no-room"),
        ({"endpoint": "http://127.0.0.1:9/v1", "api_key_env": "NOT_SET"}, "NOT_SET, which is not set.*missing-key"),
    ],
)
def test_a_model_that_cannot_be_run_is_refused_with_nothing_run_or_written(tmp_path, weights, serve, model, words):
    server = serve()
    workspace(tmp_path, {"fine": server.url, "m": weights(**model) if "serving" in model else model})

    with pytest.raises(PactError, match=rf"models/catalog.yaml:\d+: .*{words}\]\n  fix: \w"):
        run(tmp_path)

    assert (server.requests, (tmp_path / ".pact").exists()) == ([], False)


@pytest.mark.parametrize(("budget", "batches"), [({}, True), ({"time": "60s"}, False)])
def test_on_cpus_trials_with_a_budget_of_time_share_no_batch(tmp_path, weights, budget, batches):
    run(workspace(tmp_path, {"m": weights(delay=0.05)}, 4, {"budget": budget}))

    loads = [call.get("load", 1) for attempt in records(tmp_path) for call in attempt["calls"]]
    assert (len(loads), max(loads) > 1) == (4, batches)


def test_an_engine_on_cpus_starts_no_ray(tmp_path, weights, command):
    workspace(tmp_path, {"m": weights()}, 2)

    said = command("grid", "run").err

    assert "starting vllm" in said and "starting Ray" not in said
