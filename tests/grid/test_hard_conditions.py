"""Odd replies, a damaged or read-only store, and a process that is short of files or of room for its output."""

import asyncio
import os
import shutil
import subprocess
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from aiohttp import web

from pact_grid.report import exports
from pact_grid.results.history import History
from tests.support.commands import PACT, finish, forked_pact, start, workspace
from tests.support.grids import log_of, number, records, resume, run, store_of
from tests.support.model_server import completion, question
from tests.support.scripts import streamed


def outputs(root):
    return [each.body.output for each in History(log_of(root)).attempts()]


@pytest.mark.parametrize("count", [2**64 - 1, 2**63, 10**30, True, -1, 1.5, "7"])
def test_a_count_of_tokens_that_cannot_be_one_is_unknown(tmp_path, serve, count):
    def reply(request):
        usage = {"prompt_tokens": 9, "completion_tokens": count if number(request) == 1 else 2}
        return completion(question(request)) | {"usage": usage}

    workspace(tmp_path, serve(reply).url, 3)

    (cell,) = run(tmp_path).cells

    assert (cell.passed, cell.output_tokens) == (3, 4)


@pytest.mark.parametrize("written", [rb"Monday \ud83d", b"Monday \xf0\x9f"])
def test_half_a_character_at_a_replys_end_is_one_unknown_character(tmp_path, serve, written):
    body = b'{"choices": [{"finish_reason": "length", "message": {"content": "%b"}}]}' % written
    workspace(tmp_path, serve(lambda _: web.Response(body=body)).url, 1)

    run(tmp_path)

    assert outputs(tmp_path) == ["Monday \ufffd"]


def test_a_character_that_a_stream_splits_is_whole_again(tmp_path, serve):
    server = serve(lambda _: streamed("So \ud83d", "\ude00 and \ud83d"))
    workspace(tmp_path, server.url, 1, agent={"settings": {"stream": True}})

    run(tmp_path)

    assert outputs(tmp_path) == ["So 😀 and \ufffd"]


@pytest.mark.parametrize("first", [resume, run])
def test_a_log_that_lost_its_end_costs_only_the_trials_that_were_there(tmp_path, serve, first):
    workspace(tmp_path, (server := serve()).url, 40)
    run(tmp_path)
    whole = log_of(tmp_path).read_bytes()
    log_of(tmp_path).write_bytes(whole[: len(whole) * 3 // 4])
    left, server.requests = len(records(tmp_path)), []

    reports = first(tmp_path), run(tmp_path)

    assert [report.cells[0].passed for report in reports] == [40, 40]
    assert 0 < left == 40 - sum(question(request).startswith("case") for request in server.requests)


def test_a_read_only_copy_of_a_store_is_read_like_any_other(tmp_path, serve, command, monkeypatch):
    workspace(tmp_path / "theirs", serve().url, 3)
    run(tmp_path / "theirs")
    store = store_of(shutil.copytree(tmp_path / "theirs", tmp_path / "copy")).path
    before, access = {file: file.stat().st_mtime_ns for file in store.rglob("*")}, os.access
    # The tests may run as root, whom no permission stops.
    monkeypatch.setattr(os, "access", lambda path, mode: access(path, mode) and not str(path).startswith(str(store)))

    assert command("-C", "copy", "sql", "select count(*) as n from trials", "--json").json == [{"n": 3}]
    assert "case 2" in command("-C", "copy", "report", "--format", "csv", "--table", "trials").out
    assert command("-C", "copy", "report", "--format", "html").code == 0
    assert command("-C", "copy", "grid", "plan", "--json").json["reused"] == 3
    assert {file: file.stat().st_mtime_ns for file in store.rglob("*")} == before


def test_a_result_that_cannot_be_written_is_said_and_is_no_answer(tmp_path, serve):
    workspace(tmp_path, serve().url, 3)

    with open("/dev/full", "w") as full:  # noqa: PTH123
        ended = finish(start(tmp_path, "grid", "run", "--gate", program=[forked_pact()], stdout=full))

    assert ended.code == 3 and "standard output: cannot write it: No space left" in ended.err
    assert store_of(tmp_path).report(store_of(tmp_path).runs()[0]).finished


@pytest.mark.parametrize(("answer", "code"), [(question, 0), (lambda _: "wrong", 1)])
def test_a_closed_pipe_changes_neither_the_run_nor_its_gate(tmp_path, serve, answer, code):
    workspace(tmp_path, serve(answer).url, 3)
    reading, writing = os.pipe()
    os.close(reading)

    process = start(tmp_path, "grid", "run", "--gate", program=[forked_pact()], stdout=writing, stderr=writing)
    os.close(writing)

    assert (process.wait(60), len(records(tmp_path))) == (code, 3)


def test_more_calls_are_in_flight_than_the_shell_lets_files_be_open(tmp_path, serve):
    all_there = asyncio.Event()

    async def once_all_are_there(request):
        if server.in_flight == 100:
            all_there.set()
        await asyncio.wait_for(all_there.wait(), 30)
        return question(request)

    server = serve(once_all_are_there)
    workspace(tmp_path, {"m": {"endpoint": server.url, "limits": {"concurrency": 100}}}, 100)

    limited = ["sh", "-c", 'ulimit -Sn 64 && exec "$@"', "-", PACT, "grid", "run", "--gate"]

    assert subprocess.run(limited, cwd=tmp_path, capture_output=True).returncode == 0


def test_long_texts_are_held_a_few_at_a_time_and_exported_whole(tmp_path, serve, command, monkeypatch):
    monkeypatch.setattr(exports, "_BYTES_PER_PART", 2**21)
    inputs = [f"{number} " + "The parcel left on Monday. " * 3000 for number in range(100)]
    workspace(tmp_path, serve(lambda _: "a").url, [{"input": text.strip(), "expected": "a"} for text in inputs])

    report = run(tmp_path)
    assert command("report", "--format", "parquet", "--table", "trials", "-o", "trials.parquet").code == 0

    assert max(map(len, log_of(tmp_path).read_bytes().splitlines())) < 2**21
    assert pq.read_metadata(store_of(tmp_path).derived(report.run) / "cases.parquet").num_row_groups == 2
    assert sorted(pq.read_table(tmp_path / "trials.parquet")["input"].to_pylist()) == sorted(map(str.strip, inputs))


def test_a_full_disk_for_temporary_files_is_named(tmp_path, serve, command, monkeypatch):
    workspace(tmp_path, serve().url, 1000)
    monkeypatch.setattr("tempfile.TemporaryFile", lambda: Path("/dev/full").open("r+b"))  # noqa: SIM115

    ended = command("grid", "run")

    assert ended.code == 3 and "a temporary file: cannot write it: No space left on device" in ended.err
