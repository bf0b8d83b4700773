import codecs
import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from pact.errors import PactError
from pact_grid.measure import measuring
from pact_grid.measure.measuring import measure
from pact_grid.measure.planning import MeasureConditions
from pact_grid.measure.records import measurements
from pact_grid.plan.matrix import Selection
from pact_grid.report.run_records import run_records
from pact_grid.results.history import History
from pact_grid.workspaces import open_workspace
from pact_hardware.ceiling import NoCeiling
from pact_hardware.cgroups import cgroup_of
from pact_hardware.host import platform_name
from tests.support.commands import pact, wait_until, workspace, write
from tests.support.grids import run, store_of
from tests.support.stand_in_engine import requests_to, starts

MIB = 2**20


def measured(root, **conditions):
    return list(measure(open_workspace(root), store_of(root), Selection(), MeasureConditions(**conditions)))


def test_a_model_over_its_ceiling_does_not_fit_and_the_next_is_still_measured(tmp_path, weights, ceilings, command):
    heavy, lean = weights({"memory": "9000GiB"}, hold_mib=600), weights()
    workspace(tmp_path, {"heavy": heavy, "lean": lean})
    groups = set((own := cgroup_of("memory").folder).glob("pact-measure-*"))

    result = command("measure", "--ceiling", "400MiB", "--gate", "--json")

    over, within = result.json
    assert result.code == 1
    assert (over["fits"], over["peak_bytes"], over["hardware_class"], len(starts(heavy))) == (False, None, None, 1)
    assert "the kernel killed it" in over["notes"][0]
    assert (within["fits"], within["evidence"], within["score"]) == (True, "enforced-hard-ceiling", 1)
    assert within["peak_bytes"] < within["ceiling_bytes"] == 400 * MIB
    records = [run_records(store_of(tmp_path).log(each["run"]))[0] for each in result.json]
    assert [each["hardware"]["measurementMethod"] for each in records] == ["not-claimed", "enforced-hard-ceiling"]
    wait_until(lambda: set(own.glob("pact-measure-*")) <= groups, 60)


def test_a_ceiling_that_cannot_be_enforced_is_not_claimed(tmp_path, weights, monkeypatch, command):
    def refuse():
        raise NoCeiling("this system has no memory cgroups")

    monkeypatch.setattr(measuring, "prove_ceilings_hold", refuse)
    workspace(tmp_path, {"m": weights(hold_mib=200)})

    result = command("measure", "--ceiling", "200MiB")

    (found,) = measurements(tmp_path, store_of(tmp_path))
    assert (result.code, found.evidence, found.ceiling_bytes, found.fits) == (0, "measured-peak-rss", None, False)
    assert "does not fit 200 MiB" in result.out
    assert "no ceiling was enforced: this system has no memory cgroups" in result.out


def test_it_fills_the_contracts_context_at_its_concurrency_on_one_engine(tmp_path, weights):
    model = weights(meters=True, kib_a_token=50, delay=0.3)
    contract = {"evals": ["main"], "slo": {"concurrency": 3}, "hardware": "embedded-s"}
    (idle,) = measured(workspace(tmp_path, {"m": model}, 6, {"contract": contract}))

    (full,) = measured(tmp_path, context=2000)

    assert (full.context >= 2000, full.concurrency, full.fits, full.cases, len(starts(model))) == (True, 3, True, 6, 2)
    assert idle.longest_request < 20 and 1950 < full.longest_request <= 2000
    assert full.peak_bytes - idle.peak_bytes == pytest.approx(3 * 2000 * 50 * 1024, rel=0.1)
    assert len({request["messages"][-1]["content"][:2] for request in requests_to(model)[-3:]}) == 3
    assert full.first_token_seconds >= 0.3 and full.load_seconds > 0
    assert 0 < full.tokens_per_second <= 3 * 2 / 0.3
    assert full.tokens_per_second == pytest.approx(2 * full.trials_per_second, rel=0.01)


def test_a_long_measurement_tells_how_far_its_process_is(tmp_path, weights, command):
    workspace(tmp_path, {"m": weights(delay=0.5)}, 10)

    done = command("measure")

    assert re.search(r"(?m)^running its cases: \d+%", done.err), done.err
    assert done.out.splitlines()[-1] == "  pact resolve --prefer memory"


def test_what_fell_short_claims_nothing(tmp_path, weights, command):
    """The second counts ten tokens whatever it is sent, as an engine that cuts prompts short would."""
    workspace(tmp_path, {"broken": weights(fail_to_start=True), "cuts": weights()}, cases=2)

    result = command("measure", "--context", "1k", "--ceiling", "embedded-s", "--json")

    assert result.code == 3
    assert [(each["evidence"], each["peak_bytes"], each["fits"]) for each in result.json] == [
        ("not-claimed", None, None)
    ] * 2
    assert "these weights are not for this engine" in result.json[0]["notes"][0]
    assert "reached 12 of the 1,000 tokens" in result.json[1]["notes"][0]


def test_it_runs_offline_in_fresh_processes_without_ray_or_torch_and_its_record_travels(tmp_path, weights, serve):
    model, hosted, device, laptop = weights(), serve(), tmp_path / "device", tmp_path / "laptop"
    trap = f"open({str(tmp_path / 'imported')!r}, 'a').write(__name__)"
    write(tmp_path / "traps", {f"{name}.py": trap for name in ("ray", "torch", "litellm")})
    judged = {"checks": [{"metric": "rubric", "criteria": "Is it polite?", "judge": "hosted"}]}
    workspace(device, {"m": model, "hosted": hosted.url}, suite=judged)

    result = pact(
        device,
        "measure",
        "--cases",
        "4",
        "--json",
        env={"PYTHONPATH": os.pathsep.join([str(tmp_path / "traps"), *sys.path])},
    )

    (found,) = result.json
    assert (result.code, (tmp_path / "imported").exists(), hosted.requests) == (0, False, [])
    assert (found["cases"], found["score"], found["platform"]) == (4, None, platform_name())
    assert "leaving out bot base on hosted" in result.err
    offline = found["host"]["environment"]["networkMode"] == "deny"
    assert ("the network was within reach" in found["notes"]) != offline
    if sys.platform == "linux" and not subprocess.run(["sh", "-c", "unshare -n true"], stderr=-3).returncode:
        assert offline and "eth0" not in starts(model)[0]["interfaces"]
    assert not any(word in result.out for word in (str(tmp_path.parent), f'"{socket.gethostname()}"'))

    os.utime(Path(model["weights"]) / "model.safetensors", (0, 0))
    workspace(laptop, {"m": model, "other": weights(size=2048)})
    write(laptop, {"measurements/pi.json": codecs.BOM_UTF16_LE + result.out.encode("utf-16-le")})
    plan = History(store_of(laptop).log(run(laptop, max_calls=0).run)).plan
    (brought,) = measurements(laptop, store_of(laptop))
    assert [brought.describes(plan, cell) for cell in plan.cells] == [True, False]
    assert brought.key != plan.cells[0].key and open_workspace(laptop).strays == ()


def test_the_key_is_that_of_the_grids_own_cell_and_a_measurement_is_not_the_latest_run(tmp_path, weights):
    latest = run(workspace(tmp_path, {"m": weights()}, cases=2)).run

    (found,) = measured(tmp_path, concurrency=4)

    assert found.key == History(store_of(tmp_path).log(latest)).plan.cells[0].key
    assert (store_of(tmp_path).find(None), found.concurrency) == (latest, 2)
    assert "only 2 requests of 4 ran at once" in found.notes


@pytest.mark.parametrize(
    ("model", "flags", "words"),
    [
        ({}, ["--ceiling", "lots"], "`lots` is neither"),
        ({}, ["--ceiling", "4"], "--ceiling"),
        ({}, ["--concurrency", "0"], "--concurrency"),
        ({}, ["--context", "16k"], "holds 2,048 tokens"),
        ({"weights": "nobody/nothing"}, [], "hf download nobody/nothing"),
        ({"weights": None, "endpoint": "http://127.0.0.1:9/v1"}, [], "nothing-to-measure"),
    ],
)
def test_what_cannot_be_measured_is_refused_with_nothing_written(tmp_path, weights, command, model, flags, words):
    workspace(tmp_path, {"m": weights() | model})

    result = command("measure", *flags)

    assert (result.code, words in result.err, (tmp_path / ".pact").exists()) == (2, True, False), result.err


@pytest.mark.parametrize("content", ["", "[{", json.dumps([{"schema": "pact.report/v1"}]), "[1]", "[" * 5000], ids=len)
def test_a_file_that_holds_no_measurements_is_named(tmp_path, content):
    write(tmp_path, {"measurements/pi.json": content})

    with pytest.raises(PactError, match=r"measurements/pi.json: this is no file of measurements"):
        measurements(tmp_path, store_of(tmp_path))
