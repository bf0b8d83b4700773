import errno
import json
import subprocess
import sys
from hashlib import sha256

import pytest

from pact.errors import PactError
from pact_adapters.reference import Reference
from pact_grid.plan.planner import installed_adapter
from pact_grid.runlog import chain as log
from pact_grid.runlog.chain import LogUnwritable, LogWriter, read_log
from pact_grid.runlog.records import LostRecord, encode
from pact_grid.store.listing import list_runs
from tests.support.commands import PACT, workspace
from tests.support.grids import log_of, records, results, resume, run, store_of, times_graded, two_in_three


@pytest.fixture
def half_done(tmp_path, serve):
    """A run of ten trials that stopped after five. Gives its server."""
    server = serve(two_in_three)
    run(workspace(tmp_path, server.url), max_calls=5)
    return server


def test_the_chain_can_be_checked_as_the_manual_says(tmp_path, half_done):
    chain = "0" * 64
    for line in log_of(tmp_path).read_text().splitlines():
        record, body = line.partition('"record":')[2][:-1].split(',\t"body":')
        chain = sha256((chain + record).encode()).hexdigest()
        assert json.loads(line)["chain"] == chain
        assert json.loads(record)["digest"] == sha256(body.encode()).hexdigest()


@pytest.mark.parametrize(("kept", "ending"), [(1, b""), (100, b""), (-1, b""), (100, b"\0" * 64), (100, b"\n")])
def test_a_torn_last_line_is_dropped_and_its_trial_run_again(tmp_path, half_done, kept, ending):
    *whole, attempt, _stop = log_of(tmp_path).read_bytes().splitlines(keepends=True)
    log_of(tmp_path).write_bytes(b"".join(whole) + attempt[:kept] + ending)
    assert list_runs(store_of(tmp_path))[0].trials == 4

    report = resume(tmp_path)

    assert (report.cells[0].passed, report.cells[0].failed, len(half_done.requests)) == (6, 4, 11)
    assert list(times_graded(tmp_path).values()) == [1] * 10


@pytest.mark.parametrize(
    "harm",
    [
        lambda lines: lines[:4] + lines[5:],
        lambda lines: [*lines[:4], lines[3], *lines[4:]],
        lambda lines: [*lines[:4], lines[5], lines[4], *lines[6:]],
        lambda lines: [*lines[:4], lines[4][:90] + b"\n", *lines[5:]],
    ],
    ids=["removed", "doubled", "swapped", "cut"],
)
def test_a_log_harmed_in_the_middle_is_refused_and_left_as_it_is(tmp_path, half_done, harm):
    harmed = b"".join(harm(log_of(tmp_path).read_bytes().splitlines(keepends=True)))
    log_of(tmp_path).write_bytes(harmed)

    with pytest.raises(PactError, match=r"run.jsonl:5: .*damaged-log"):
        resume(tmp_path)

    assert (log_of(tmp_path).read_bytes(), len(half_done.requests)) == (harmed, 5)


def test_a_second_writer_is_refused(tmp_path, half_done):
    with LogWriter(log_of(tmp_path)):
        assert list_runs(store_of(tmp_path))[0].state == "running"
        with pytest.raises(PactError, match="another process is writing this run"):
            resume(tmp_path)

    assert len(half_done.requests) == 5
    assert resume(tmp_path).finished


def test_a_run_is_not_finished_by_another_version_of_the_harness(tmp_path, half_done, monkeypatch):
    monkeypatch.setattr("pact_grid.plan.resume_checks.HARNESS_VERSION", -1)

    with pytest.raises(PactError, match="of the harness"):
        resume(tmp_path)
    assert len(half_done.requests) == 5


def test_nor_by_another_version_of_its_adapter(tmp_path, half_done, monkeypatch):
    with monkeypatch.context() as upgrade, pytest.raises(PactError, match=r"`reference` at .*, and this is 99"):
        upgrade.setattr(Reference, "version", lambda _: "99")
        upgrade.setattr("pact_grid.plan.resume_checks.installed_adapter", installed_adapter.__wrapped__)
        resume(tmp_path)

    assert len(half_done.requests) == 5 and resume(tmp_path).finished


def test_a_resume_needs_no_workspace_and_a_finished_run_stays_as_it_is(tmp_path, half_done):
    (tmp_path / "evals/main/cases.csv").unlink()
    report, written = resume(tmp_path), log_of(tmp_path).read_bytes()

    assert (report.finished, resume(tmp_path), log_of(tmp_path).read_bytes()) == (True, report, written)


@pytest.mark.parametrize(
    ("trouble", "raised"), [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "full"), LogUnwritable)]
)
def test_an_append_that_is_cut_short_leaves_the_chain_whole(tmp_path, monkeypatch, trouble, raised):
    def fail(_):
        raise trouble

    with LogWriter(tmp_path / "log") as writer:
        writer.append([encode(LostRecord(0, "first"))])
        with monkeypatch.context() as patch, pytest.raises(raised):
            patch.setattr(log.os, "fsync", fail)
            writer.append([encode(LostRecord(0, "second"))], sync=True)
        writer.append([encode(LostRecord(0, "third"))])

    assert [entry.record.body for entry in read_log(tmp_path / "log")] == ["first", "third"]


def test_a_full_disk_stops_the_run_with_its_report_and_loses_nothing(tmp_path, serve):
    private = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = "mount -t tmpfs -o size=128k tmpfs small"
    (tmp_path / "small").mkdir()
    if sys.platform != "linux" or subprocess.run([*private, mount], cwd=tmp_path, capture_output=True).returncode:
        pytest.skip("needs a private mount namespace (Linux's `unshare`) for a small volume")
    root = workspace(tmp_path / "work", serve(two_in_three).url, cases=400)
    script = f'{mount} && "$0" grid run work --store small --json; code=$?; cp -r small work/.pact; exit $code'

    full = subprocess.run([*private, script, PACT], cwd=tmp_path, capture_output=True, text=True, timeout=240)

    assert (full.returncode, "Traceback" in full.stderr) == (3, False), full.stderr
    report = json.loads(full.stdout)
    assert report["stopped"] == "cannot write the log: No space left on device"
    assert 0 < report["cells"][0]["trials"] == len(records(root)) < 400
    resumed = resume(root)
    assert list(times_graded(root).values()) == [1] * 400
    assert results(resumed) == results(run(root, fresh=True))
