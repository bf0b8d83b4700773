import json
import os

from pact_grid.measure.records import Measurement, subject_of
from pact_grid.results.history import History
from pact_hardware.host import platform_name
from tests.support import stand_in_engine
from tests.support.commands import workspace, write
from tests.support.grids import log_of, run

MIB, GIB = 2**20, 2**30
ELSEWHERE = "linux-riscv64"


def resolved(command, *flags):
    result = command("resolve", "--ray", "off", "--json", *flags)
    return (result.json["bindings"] or result.json["agents"])[0]


def bring_back(root, platform, model="m", **figures):
    """A record of the latest run's cell on `model`, as `pact measure` would write it on another device."""
    plan = History(log_of(root)).plan
    cell = next(cell for cell in plan.cells if cell.model == model)
    record = cell.model_dump(include={"agent", "variant", "model", "adapter", "suite", "key"})
    record |= {"schema": "pact.measurement/v1", "run": model, "at": "2026-01-01T00:00:00Z", "platform": platform}
    record |= {"subject": subject_of(plan, cell), "engine": "vllm", "engine_version": "1", "context": 2048}
    record |= {"concurrency": 1, "evidence": "measured-peak-rss", **figures}
    write(root, {f"measurements/{model}.json": json.dumps(Measurement.model_validate(record).data())})


def test_the_smallest_is_tried_first_and_what_cannot_fit_is_never_started(tmp_path, weights, serve, command):
    server = serve()
    models = {"huge": weights(size=5 * GIB), "good": weights(size=2 * MIB), "tiny": weights(says="no")}
    agent = {
        "contract": {"evals": ["main"], "hardware": "embedded-s"},
        "variants": {"other": {"instructions": "Again."}},
    }
    workspace(tmp_path, models | {"hosted": server.url}, 30, agent)

    binding = resolved(command)

    assert (binding["model"], binding["tried"], binding["engine"]) == ("good", 3, "vllm")
    assert binding["hardware_class"] == "embedded-s" and 0 < binding["peak_bytes"] < 4 * GIB
    assert [len(stand_in_engine.starts(entry)) for entry in models.values()] == [0, 1, 1] and not server.requests
    assert command("resolve", "--check").code == 0
    os.utime(f"{models['good']['weights']}/model.safetensors", (0, 0))
    assert "the weights' revision" in command("resolve", "--check").out


def test_on_another_platform_only_that_devices_measurement_counts(tmp_path, weights, command):
    # This process alone holds more than the limit, so this host's figure would be a FAIL.
    contract = {"evals": ["main"], "hardware": "20MiB", "platform": ELSEWHERE}
    workspace(tmp_path, {"m": weights()}, 30, {"contract": contract})

    found = resolved(command)
    assert found["best"]["verdict"] == "UNDECIDED" and "only an estimate" in found["failing"][0]

    for platform, figures in [
        (platform_name(), {}),
        (ELSEWHERE, {"context": 256}),
        (ELSEWHERE, {"evidence": "not-claimed"}),
    ]:
        bring_back(tmp_path, platform, peak_bytes=10 * MIB, **figures)
        assert resolved(command)["chosen"] is None
    for figures in ({"peak_bytes": 30 * MIB}, {"fits": False, "ceiling_bytes": 20 * MIB}):
        bring_back(tmp_path, ELSEWHERE, **figures)
        assert "it was measured at" in resolved(command)["excluded"][0]["reasons"][0]
    bring_back(tmp_path, ELSEWHERE, peak_bytes=10 * MIB)
    binding = resolved(command)
    assert (binding["verdict"], binding["peak_bytes"], binding["measurement"]) == ("PASS", 10 * MIB, "m")


def test_a_cascade_has_the_memory_of_its_served_stage_and_a_hosted_one_keeps_no_limit(tmp_path, weights, serve):
    agent = {"contract": {"evals": ["main"], "hardware": "embedded-s"}, "choices": ["case 0", "case 1"]}
    models = {"small": weights(says="case 0"), "big": serve().url}
    workspace(tmp_path, models, 2, agent | {"escalate": {"to": "big"}}, {"min_score": 0.5}, matrix={})

    (cell,) = run(tmp_path).cells

    assert cell.peak_bytes and cell.verdict == "UNDECIDED"
    assert "we do not serve the model that it hands on to" in cell.reasons[0]


def test_measured_speed_prices_hardware_by_the_hour_and_filters_by_the_slo(tmp_path, weights, command):
    models = {"slow": weights() | {"cost": {"hourly": 1}}, "fast": weights(size=MIB) | {"cost": {"hourly": 2}}}
    workspace(tmp_path, models, 30)
    assert command("grid", "run", "--ray", "off").code == 0
    for model, rate in (("slow", 0.01), ("fast", 10)):
        bring_back(tmp_path, platform_name(), model, trials_per_second=rate, trial_seconds=1 / rate)

    assert (resolved(command)["model"], resolved(command, "--prefer", "memory")["model"]) == ("fast", "slow")
    workspace(tmp_path, models, 30, {"contract": {"evals": ["main"], "slo": {"e2e": {"p50": "50s"}}}})
    binding = resolved(command, "--prefer", "memory")
    assert (binding["model"], binding["tried"]) == ("fast", 1)
