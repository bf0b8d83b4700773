"""The log's records: what they keep, and what becomes of a log that has others."""

import json
from hashlib import sha256
from zipfile import ZipFile

import pytest

from pact.errors import PactError
from pact_grid.evidence.certificate import Artifact, Seal, SealedLog
from pact_grid.evidence.sealing import seal
from pact_grid.evidence.verifying import verify
from pact_grid.evidence.withholding import write_withheld
from pact_grid.protocol.stops import Stop, StopReason
from pact_grid.results.history import History
from pact_grid.runlog.records import ModelCall, ProbeRecord, Role, decode, encode, stop_entry
from tests.support.commands import ROOT
from tests.support.forging import attempts, entries_of, facts, rechain, subject_of
from tests.support.grids import log_of


@pytest.fixture
def log(tmp_path):
    with ZipFile(ROOT / "tests/stored/v1/seals/proven.zip") as bundle:
        bundle.extractall(tmp_path / ".pact")
    return log_of(tmp_path)


@pytest.mark.parametrize(
    ("role", "stored"), [(Role.AGENT, {}), (Role.JUDGE, {"judge": True}), (Role.EMBEDDER, {"role": "embedder"})]
)
def test_a_call_keeps_its_role(role, stored):
    entry = encode(ProbeRecord("m", "same", [ModelCall.unsent("m", "", role)]))

    (written,) = json.loads(entry.partition(b",\t")[0])["calls"]
    assert {key: written[key] for key in written.keys() & {"judge", "role"}} == stored
    assert decode(entry).calls[0].role is role


@pytest.mark.parametrize("stop", [None, Stop(StopReason.MAX_COST, "interrupted")])
def test_a_stop_keeps_its_reason_whatever_its_text(stop):
    assert decode(stop_entry(stop)).stop == stop


def test_an_interrupt_is_known_in_a_log_that_has_no_reasons(log):
    rechain(log, [*entries_of(log), {"record": {"type": "stop", "at": 1}, "body": "interrupted"}])

    assert History(log).fold().stop.reason is StopReason.INTERRUPTED


def test_a_later_releases_record_and_field_are_passed_over(log):
    entries, tally = entries_of(log), History(log).fold().cells[0].tally
    attempts(entries, "passed")[0]["record"]["novel"] = 1
    rechain(log, [*entries, {"record": {"type": "novel"}, "body": [1]}])

    assert History(log).fold().cells[0].tally.outcomes == tally.outcomes


def test_a_later_format_asks_for_an_upgrade(log):
    rechain(log, [{"record": {"type": "header", "format": "pact.log/v2"}, "body": None}])

    with pytest.raises(PactError, match=r"(?s)`pact.log/v2`.*upgrade PACT"):
        History(log)


def test_a_log_is_withheld_as_the_same_bytes_as_in_earlier_releases(log, tmp_path):
    write_withheld(log, withheld := tmp_path / "withheld")

    digest = sha256(withheld.read_bytes()).hexdigest()
    assert digest == "ac916b48c6126ad2aee1385bb8d0ddf11c359dbc28386820d7d48fdf8daa8127"


@pytest.mark.parametrize(
    ("part", "fields"),
    [
        ("record", {"type": ["attempt"]}),
        ("record", {"status": "splendid"}),
        ("record", {"cell": 2**70}),
        ("record", {"trial": "0"}),
        ("record", {"calls": [None]}),
        ("record", {"checks": [["equals", True]]}),
        ("body", {"events": {}}),
        ("body", {"output": None}),
        ("body", {"output": "\ud800"}),
    ],
)
def test_a_signed_record_of_the_wrong_shape_is_rejected(log, tmp_path, signer, trusted, part, fields):
    certificate, entries = seal(subject := subject_of(tmp_path), signer).certificate, entries_of(log)
    attempts(entries, "passed")[0][part] |= fields
    rechain(log, entries)
    with log.open("rb") as file:
        whole = Artifact.of(file)
    sealed = SealedLog(entries=len(entries), chain=entries_of(log)[-1]["chain"], sha3_256=whole.sha3_256)
    artifacts = certificate.artifacts | {f"runs/{subject.name}/run.jsonl": whole}
    certificate = certificate.model_copy(update={"logs": {subject.name: sealed}, "artifacts": artifacts})
    subject.seal.write_text(Seal(certificate=certificate).signed(signer).to_json())

    found = facts(verify(subject.exhibit(), trusted))

    # A lone surrogate is no JSON text, so its line counts as damaged.
    is_json = fields != {"output": "\ud800"}
    assert found == (("ok", "ok", "failed", "rejected") if is_json else ("failed", "ok", "unverifiable", "rejected"))
