import json
import re
import shutil
import zipfile

import pytest

from tests.support.campaigns import campaign, colours, learns_from_examples
from tests.support.commands import workspace
from tests.support.grids import two_in_three


@pytest.fixture
def checked(command, keys):
    """Seals what is named, unless told not to, and gives `verify`'s answer."""

    def check(target, sealing=True):
        if sealing:
            assert (sealed := command("seal", target, "--key", keys[0])).code == 0, sealed.err
        found = command("verify", target, "--trust", f"{keys[0]}.pub", "--json")
        assert found.code == (found.json["adoption"] != "trusted")
        return found.json["integrity"], found.json["semantic"], json.dumps(found.json["findings"])

    return check


def test_a_locks_reader_sees_its_baseline_its_paired_proof_and_its_caveat(tmp_path, serve, command, keys):
    workspace(tmp_path, {"m": serve(two_in_three).url, "big": serve(two_in_three).url}, 150, matrix={"models": ["m"]})
    suite = tmp_path / "evals/main/suite.yaml"
    suite.write_text("caveat: No refund is tested.")
    (binding,) = command("resolve", "--baseline", "big", "--retain", "0.9", "--json").json["bindings"]
    command("seal", "pact.lock", "--key", keys[0], "-o", "lock.zip")

    said = command("verify", "lock.zip", "--trust", f"{keys[0]}.pub").out

    assert binding["proven"] and not command("report", binding["run"], "--json").cell["proven"]
    (row,) = (line for line in said.splitlines() if " m " in line)
    assert "66.7%, needs 60%" in row and "not proven" not in row
    assert "the baseline is base on big" in said and "warning: `main`: No refund is tested." in said


def test_a_lock_is_trusted_only_as_far_as_its_runs_bear_it_out(tmp_path, serve, command, keys, checked):
    models = {"m": serve(two_in_three).url, "big": serve().url}
    workspace(tmp_path, models, 30, suite={"min_score": 0.6}, matrix={"models": ["m"]})
    assert command("resolve", "--baseline", "big", "--retain", "0.5", "--allow-unproven").code == 0
    lock = tmp_path / "pact.lock"
    honest = lock.read_text()

    assert checked("pact.lock") == ("ok", "ok", "[]") and command("check", "--json").json["strays"] == []
    for old, new, words in [
        ('"proven": false', '"proven": true', "not proven"),
        ('"model": "m"', '"model": "tiny"', "another binding"),
        ('"score": 0.666', '"score": 0.966', "its run gives"),
        ('"hardware_class": null', '"hardware_class": "embedded-s"', "`hardware_class`"),
        ('"peak_bytes": null', '"peak_bytes": 1000', "`peak_bytes`"),
        ('"weights_revision": null', '"weights_revision": "main"', "`weights_revision`"),
        ('"other_models": []', '"other_models": ["tiny"]', "other models"),
        ('"share": 0.666', '"share": 0.966', "`share`"),
        ('"main": 1.0', '"main": 0.6', "its baseline"),
        ('"cases": "sha256:', '"cases": "sha256:0', "on other cases"),
        ('"retain": 0.5', '"retain": 0.9', "no PASS"),
    ]:
        lock.write_text(honest.replace(old, new))
        assert checked("pact.lock", sealing=False)[0] == "failed"
        integrity, semantic, findings = checked("pact.lock")
        assert (integrity, semantic) == ("ok", "failed") and words in findings

    lock.write_text(honest)
    assert command("seal", "pact.lock", "--key", keys[0], "-o", "lock.zip").code == 0
    shutil.rmtree(tmp_path / ".pact")
    assert checked("pact.lock", sealing=False)[:2] == ("unverifiable", "unverifiable")
    assert checked("lock.zip", sealing=False) == ("ok", "ok", "[]")


def test_a_campaign_is_signed_with_the_variant_that_it_learned(tmp_path, serve, command, checked):
    result = campaign(colours(tmp_path, serve(learns_from_examples).url), optimizer="examples")
    record, variant = f"campaigns/{result.campaign}.yaml", tmp_path / f"agents/bot/variants/{result.variant}.yaml"
    kept = tmp_path / f".pact/runs/{result.targets[0].test_run}/campaign.json"

    assert checked(record) == ("ok", "ok", "[]") and command("check").code == 0
    honest = variant.read_text()
    for text, words in [(honest.partition("\nexamples:")[0], "`examples`"), (honest + "model: x\n", "another model")]:
        variant.write_text(text)
        stated = json.loads(kept.read_text())
        stated["files"][variant.relative_to(tmp_path).as_posix()] = text
        kept.write_text(json.dumps(stated))
        assert words in checked(record)[2]
    variant.write_text(honest)
    kept.write_text(result.model_dump_json(by_alias=True))
    assert checked(record) == ("ok", "ok", "[]")
    for file in (variant, kept):
        file.write_text(file.read_text().replace("train message", "other message"))
    assert checked(record, sealing=False)[0] == "failed"
    integrity, semantic, findings = checked(record)
    assert (integrity, semantic) == ("ok", "failed") and "not the variant that sat the test" in findings


def test_the_reader_is_told_why_a_lock_is_not_proven(tmp_path, serve, command, keys):
    workspace(tmp_path, dict.fromkeys("abcde", serve().url), 16)
    assert not command("resolve", "--allow-unproven", "--json").json["bindings"][0]["proven"]
    command("seal", "pact.lock", "--key", keys[0], "-o", "lock.zip")

    shown = command("verify", "lock.zip", "--trust", f"{keys[0]}.pub").out

    assert re.search(r"PASS +100.0%, needs 80% +81–100% +16 +not proven: as one of several candidates", shown), shown


def test_a_bundle_shows_its_looks_and_its_report_without_a_workspace(tmp_path, serve, command, keys):
    result = campaign(colours(tmp_path, serve(learns_from_examples).url), optimizer="examples")
    command("seal", f"campaigns/{result.campaign}.yaml", "--key", keys[0], "-o", "sent.zip")
    shutil.rmtree(tmp_path / ".pact")
    (tmp_path / "workspace.yaml").unlink()
    with zipfile.ZipFile(tmp_path / "sent.zip") as bundle:
        bundle.extractall(tmp_path / "received")

    for words in (("verify", "sent.zip", "--trust", f"{keys[0]}.pub"), ("report", "--store", "received")):
        assert "Look 1 at the locked test of `main`: each run that shows something new counts" in command(*words).out
    assert result.targets[0].test_run in command("grid", "runs", "--store", "received").out
    assert command("report", "--store", "received", "-o", "report.html").code == 0
