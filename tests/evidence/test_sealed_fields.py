import json
import zipfile

import pytest

from pact_grid.evidence.sealed_files import opened_bundle
from pact_grid.evidence.sealing import seal
from pact_grid.evidence.verifying import verify
from tests.support.commands import workspace
from tests.support.forging import attempts, entries_of, rechain, said, subject_of
from tests.support.grids import log_of, number, run


@pytest.fixture
def ran(tmp_path, serve):
    server = serve(lambda request: json.dumps({"postcode": "Oslo" if number(request) % 5 else "", "total": 1}))
    cases = [{"input": f"case {n}", "expected": '{"postcode": "Oslo", "total": 1}', "clerk": "Zed"} for n in range(10)]
    checks = [{"metric": "json_fields", "min_score": {"postcode": 0.9}}]
    run(workspace(tmp_path, server.url, cases, suite={"min_score": 0.5, "checks": checks}))
    return subject_of(tmp_path)


def move_a_mark(entries):
    attempts(entries, "failed")[0]["record"]["fields"] = ["10"]


def drop_the_bar(entries):
    del entries[0]["body"]["suites"]["main"]["marks"][1]["min_score"]


@pytest.mark.parametrize(
    ("edit", "finding"), [(move_a_mark, "the log has `fields`"), (drop_the_bar, "misstates the ids or bars")]
)
def test_the_marks_of_fields_and_their_bars_are_replayed(ran, signer, trusted, edit, finding):
    seal(ran, signer)
    assert verify(ran.exhibit(), trusted).adoption == "trusted"
    edit(entries := entries_of(log_of(ran.root)))
    rechain(log_of(ran.root), entries)
    seal(ran, signer)
    found = verify(ran.exhibit(), trusted)
    assert found.adoption == "rejected" and finding in said(found)


def test_a_bundle_without_text_keeps_the_verdict_and_names_no_field_or_column(ran, signer, trusted, tmp_path_factory):
    seal(ran, signer, bundle := tmp_path_factory.mktemp("sent") / "run.zip", "hash-only")
    with zipfile.ZipFile(bundle) as opened:
        text = "".join(opened.read(name).decode() for name in opened.namelist())
    assert "postcode" not in text and "clerk" not in text and "`field 1` scores 80.0%" in text
    with opened_bundle(bundle) as exhibit:
        assert verify(exhibit, trusted).semantic == "unverifiable"
