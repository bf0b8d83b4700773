"""What users stored with a release opens whole in every later one. The files in `stored/` are never made anew."""

import json
import shutil

import pytest

from tests.support.commands import ROOT

STORED = ROOT / "tests/stored"


@pytest.fixture
def stored(tmp_path):
    shutil.copytree(STORED / "v1", tmp_path, dirs_exist_ok=True)
    return json.loads((tmp_path / "report.json").read_text())


def test_a_run_gives_its_report_and_trials_and_replays(stored, command):
    report = command("--store", "store", "report", stored["run"], "--json").json
    trials = command("--store", "store", "sql", f"FROM trials WHERE run = '{stored['run']}'", "--json").json
    command("keygen", "-o", "new")
    command("--store", "store", "seal", stored["run"], "--key", "new")

    for was, now in zip(stored["cells"], report["cells"], strict=True):
        assert was.items() <= now.items()
    assert len(trials) == sum(cell["trials"] for cell in stored["cells"]) and all(row["input"] for row in trials)
    assert command("--store", "store", "verify", stored["run"], "--trust", "new.pub").code == 0


def test_the_workspace_and_its_pack_load_as_they_did_and_the_lock_stands(stored, command):
    assert command("pack", "import", "pack.zip", "--dest", "unpacked", "--trust", "key.pub").code == 0

    for folder in ("workspace", "unpacked"):
        assert command("check", folder, "--json").json["digest"] == stored["workspace_digest"]
    assert command("resolve", "workspace", "--check", "--json").json["agents"] == {"clerk": []}


def test_a_bundle_is_replayed_with_todays_code_and_trusted(stored, command):
    found = command("verify", "lock.zip", "--trust", "key.pub", "--json").json

    assert (found["adoption"], found["kind"], found["replayed"], found["findings"]) == ("trusted", "lock", 3, [])
