"""What users stored with a release opens whole in every later one. The files in `stored/` are never made anew."""

import json
import shutil

import pytest

from pact.harness.reducer import HARNESS_VERSION
from tests.support.commands import ROOT


@pytest.fixture(params=sorted((ROOT / "tests/stored").iterdir()), ids=lambda folder: folder.name)
def stored(request, tmp_path):
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)
    (binding,) = json.loads((tmp_path / "workspace/pact.lock").read_text())["bindings"]
    same_harness = binding["harness_version"] == str(HARNESS_VERSION)
    return json.loads((tmp_path / "report.json").read_text()) | {"same_harness": same_harness}


def test_a_run_gives_its_report_and_trials_and_replays(stored, command):
    report = command("--store", "store", "report", stored["run"], "--json").json
    trials = command("--store", "store", "sql", f"FROM trials WHERE run = '{stored['run']}'", "--json").json
    command("keygen", "-o", "new")
    command("--store", "store", "seal", stored["run"], "--key", "new")

    for was, now in zip(stored["cells"], report["cells"], strict=True):
        assert was.items() <= now.items()
    assert len(trials) == sum(cell["trials"] for cell in stored["cells"]) and all(row["input"] for row in trials)
    found = command("--store", "store", "verify", stored["run"], "--trust", "new.pub", "--json").json
    assert found["adoption"] == ("trusted" if stored["same_harness"] else "unverifiable")


def test_the_workspace_and_its_pack_load_as_they_did_and_the_lock_stands(stored, command):
    assert command("pack", "import", "pack.zip", "--dest", "unpacked", "--trust", "key.pub").code == 0

    for folder in ("workspace", "unpacked"):
        assert command("check", folder, "--json").json["digest"] == stored["workspace_digest"]
    stale = command("resolve", "workspace", "--check", "--json").json["agents"]["clerk"]
    assert [why.startswith("the harness") for why in stale] == [True] * (not stored["same_harness"])


def test_a_bundle_is_whole_though_it_needs_its_own_reducer(stored, command):
    found = command("verify", "lock.zip", "--trust", "key.pub", "--json").json

    assert (found["integrity"], found["authorization"], found["kind"]) == ("ok", "ok", "lock")
    assert found["semantic"] in ("ok", "unverifiable")
