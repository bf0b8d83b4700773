"""What users stored with a release opens whole in every later one. The files in `stored/` are never made anew."""

import json
import re
import shutil
from zipfile import ZipFile

import pytest

from tests.support.commands import ROOT
from tests.support.forging import entries_of, rechain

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


def verified(command, bundle):
    return command("verify", bundle, "--trust", STORED / "v1/seals/key.pub", "--json").json


@pytest.mark.parametrize("name", ["proven", "stopped-early", "baseline", "campaign"])
def test_a_seal_that_todays_rules_agree_with_is_trusted(command, name):
    found = verified(command, STORED / f"v1/seals/{name}.zip")

    assert (found["adoption"], found["findings"]) == ("trusted", [])


@pytest.mark.parametrize(
    ("name", "rule"),
    [
        ("equals", "decoration"),
        ("contains", "whole words"),
        ("number", "result"),
        ("rubric", "short answers"),
        ("tool_called", "surplus calls"),
        ("token-cap", "token cap"),
        ("canned-result", "missing result"),
        ("broken-tool", "broken tool"),
        ("independent-cases", "independent cases"),
        ("constant-answer", "constant answer"),
        ("selection", "selection"),
        ("exact-test", "exact test"),
        ("SLO-proof", "SLO proof"),
        ("cut-off-baseline", "baseline"),
    ],
)
def test_a_seal_that_rests_on_a_corrected_rule_is_unverifiable_and_names_it(command, name, rule):
    found = verified(command, STORED / f"v1/seals/{name}.zip")

    assert (found["integrity"], found["adoption"]) == ("ok", "unverifiable")
    assert any(f"the rule `{rule}` has since been corrected" in each["cause"] for each in found["findings"])


def test_a_hash_only_seal_is_whole_and_says_only_what_it_withholds(command):
    found = verified(command, STORED / "v1/seals/hash-only.zip")

    assert (found["integrity"], found["adoption"], len(found["findings"])) == ("ok", "unverifiable", 1)


def test_a_changed_byte_in_an_earlier_bundle_is_rejected(tmp_path, command):
    with ZipFile(STORED / "v1/seals/proven.zip") as honest, ZipFile(tmp_path / "changed.zip", "w") as changed:
        for name in honest.namelist():
            changed.writestr(name, honest.read(name).replace(b'"output":"no"', b'"output":"so"', 1))

    assert verified(command, "changed.zip")["adoption"] == "rejected"


@pytest.mark.parametrize(
    ("old", "new", "adoption"),
    [
        ('"status": "failed"', '"status": "passed"', "rejected"),
        ('"output": "no"', '"output": "case 0"', "rejected"),
        ('["equals", false, 0.0]', '["equals", true, 1.0]', "rejected"),
        (
            r'"failed"(.*)\["equals", false, 0.0\]',
            r'"passed"\1["equals", true, 1.0]',
            "unverifiable",
        ),
    ],
    ids=["status", "answer", "check", "as-if-by-a-former-rule"],
)
def test_an_earlier_log_that_is_forged_and_signed_anew_is_never_trusted(tmp_path, command, old, new, adoption):
    with ZipFile(STORED / "v1/seals/proven.zip") as bundle:
        bundle.extractall(tmp_path / "store")
    (log,) = tmp_path.glob("store/runs/*/run.jsonl")
    pattern = old if "(.*)" in old else re.escape(old)
    rechain(log, [json.loads(re.sub(pattern, new, json.dumps(entry))) for entry in entries_of(log)])
    command("keygen", "-o", "new")
    command("--store", "store", "seal", "--key", "new")

    assert command("--store", "store", "verify", "--trust", "new.pub", "--json").json["adoption"] == adoption


def test_an_earlier_lock_is_stale_where_its_own_run_no_longer_proves_it(tmp_path, command):
    shutil.copytree(STORED / "v1/copied-cases", tmp_path, dirs_exist_ok=True)

    stale = command("--store", "store", "resolve", "workspace", "--check")

    assert stale.code == 1 and "18 of its 21 cases repeat an earlier input" in stale.out
