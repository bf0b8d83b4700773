"""Long work says how far it has come and how long it will take, on standard error."""

import json
import os
import pty
import re
import time
from contextlib import suppress
from itertools import count

import pytest

from pact_grid.cli import progress
from pact_grid.protocol import pace
from tests.support.campaigns import colours, learns_from_examples
from tests.support.commands import forked_pact, start, workspace, write
from tests.support.model_server import completion, question

ONE_AT_A_TIME = {"default": {"limits": {"concurrency": 1}}}


@pytest.fixture
def hurried_clock(monkeypatch):
    """Each look at the clock finds it two seconds later."""
    monkeypatch.setattr(pace, "monotonic", count(0, 2).__next__)


def slowly(request):
    time.sleep(0.05)
    return question(request)


def left_at(monkeypatch, counts, total):
    timed = pace.Pace()
    for second, done in counts:
        monkeypatch.setattr(pace, "monotonic", lambda second=second: second)
        left = timed.time_left(done, total)
    return left


@pytest.mark.parametrize(
    ("counts", "total", "left"),
    [
        ([(0, 0), (10, 25)], 100, ", about 30 s left"),
        ([(0, 900), (60, 910)], 1000, ", about 9 min left"),
        ([(0, 0), (100, 10)], 1000, ", about 2.8 h left"),
        ([(0, 0), (10, 500), *((600 + 100 * n, 510 + 10 * n) for n in range(5))], 610, ", about 10 min left"),
        ([(0, 0), (10, 90), (11, 0), (21, 50)], 100, ", about 10 s left"),
        ([(0, 0), (1, 50)], 100, ""),
        ([(0, 5), (60, 5)], 100, ""),
    ],
    ids=["steady", "resumed", "hours", "slowed", "restarted", "too early", "stalled"],
)
def test_the_time_left_follows_the_recent_speed(monkeypatch, counts, total, left):
    assert left_at(monkeypatch, counts, total) == left


def test_a_log_gets_plain_lines_with_the_time_left(tmp_path, serve, command, monkeypatch, hurried_clock):
    monkeypatch.setattr(progress, "LINE_EVERY", 0)
    workspace(tmp_path, serve(slowly).url, 30, profiles=ONE_AT_A_TIME)

    ran = command("grid", "run", "--json")

    assert re.search(r"(?m)^\d+ of 30 trials: 100% pass, about \d+ (s|min) left$", ran.err), ran.err
    assert "\x1b" not in ran.err and ran.cell["passed"] == 30


def test_a_terminal_gets_a_bar_for_the_whole_run_with_its_time_left(tmp_path, serve):
    workspace(tmp_path, {"a": serve(slowly).url, "b": serve(slowly).url}, 30, profiles=ONE_AT_A_TIME)
    ours, theirs = pty.openpty()
    process, shown = start(tmp_path, "grid", "run", program=[forked_pact()], stderr=theirs, env={"TERM": "xterm"}), b""
    os.close(theirs)
    with suppress(OSError), os.fdopen(ours, "rb", 0) as terminal:
        while piece := terminal.read(2**16):
            shown += piece
    process.communicate()

    assert re.search(r"in all .*\d+/60 +\d\d:\d\d", re.sub(r"\x1b\[[\d;?]*\w", "", shown.decode()))


def test_a_search_tells_the_time_that_its_budget_has_left(tmp_path, serve, command, hurried_clock, monkeypatch):
    monkeypatch.setattr(pace, "LINE_EVERY", 0)
    colours(tmp_path, serve(learns_from_examples).url)

    said = command("optimize", "--optimizer", "examples").err

    assert re.search(r"candidates?: \d+ of 1,000 calls spent, at most about [\d.]+ \w+ left", said), said


def test_verify_tells_of_a_long_replay_only(tmp_path, serve, command, request):
    workspace(tmp_path, serve().url, 30)
    for words in (("grid", "run"), ("keygen", "-o", "key"), ("seal", "--key", "key")):
        command(*words)

    quick = command("verify", "--trust", "key.pub")
    request.getfixturevalue("hurried_clock")
    long = command("verify", "--trust", "key.pub")

    assert (quick.err, long.code) == ("", 0) and re.search(r"replaying run \S+: \d+%, about", long.err)


def test_capture_tells_of_each_stage_of_a_long_log(tmp_path, command, hurried_clock):
    asked = ({"model": "big", "messages": [{"role": "user", "content": f"Sort this: {n}"}]} for n in range(600))
    write(tmp_path, {"log.jsonl": "\n".join(json.dumps({"request": it, "response": completion("a")}) for it in asked)})

    said = command("capture", "--dest", "ws", "--from", "log.jsonl").err

    for stage in ("reading log.jsonl", "reading log.jsonl again", "writing the cases"):
        assert re.search(rf"(?m)^{stage}: \d+%, about", said), said
