"""An imported suite against promptfoo itself, on one scripted endpoint.

`NAME.marks.json` holds what promptfoo 0.126.0 gave. Where it differs, the test against promptfoo saves a new one.
"""

import json
import os
import re
import shutil
import subprocess
from collections import defaultdict

import pytest

from pact_grid.exchange.importing import import_source
from tests.support.commands import ROOT
from tests.support.grids import run
from tests.support.model_server import question

MARKS = ROOT / "tests/exchange/sources/promptfoo/marks"
CONFIGS = ["promptfooconfig", "prompts"]


def parrot(request):
    """As a judge, it gives one ruling in both tools' forms."""
    if request["model"] == "judge":
        kind = "rude" not in question(request)
        return json.dumps({"reason": "scripted", "pass": kind, "score": int(kind), "meets": kind})
    return question(request).split("Say: ", 1)[-1]


@pytest.fixture(params=CONFIGS)
def config(request, tmp_path, serve):
    server = serve(parrot)
    path = shutil.copytree(MARKS, tmp_path / "source") / f"{request.param}.yaml"
    path.write_text(path.read_text("utf-8").replace("http://localhost:8000/v1", server.url), "utf-8")
    return path, server


def tabled(marks):
    """By test and answer, a letter for each trial."""
    table = defaultdict(lambda: defaultdict(str))
    for test, answer, passed in sorted(marks):
        table[test][answer] += "P" if passed else "F"
    return table


def our_marks(path, dest, command):
    report = import_source(str(path), dest)
    assert not [note for note in report.notes if "left out" in note]
    assert not any(cell.errors for cell in run(dest).cells)
    trials = command("sql", "-C", dest, "--json", "select case_id, output, status from trials").json
    return tabled((re.sub(r" \(\d+\)$", "", t["case_id"]), t["output"], t["status"] == "passed") for t in trials)


def requests_in(server):
    asked = {json.dumps(request, sort_keys=True) for request in server.requests if request["model"] != "judge"}
    server.requests.clear()
    return sorted(re.sub(r'": 0\.0\b', '": 0', request) for request in asked)


def test_each_case_gets_the_mark_that_promptfoo_gave(config, tmp_path, command):
    path, _ = config

    assert our_marks(path, tmp_path / "ours", command) == json.loads(path.with_suffix(".marks.json").read_bytes())


@pytest.mark.engines
@pytest.mark.skipif(not os.environ.get("PROMPTFOO"), reason="needs PROMPTFOO, as `make test-engines` sets")
def test_promptfoo_sends_the_same_requests_and_gives_the_same_marks(config, tmp_path, command):
    path, server = config
    off = {f"PROMPTFOO_DISABLE_{what}": "1" for what in ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")}
    flags = ["--config", path.name, "--output", "out.json", "--no-cache", "--no-table", "--no-progress-bar"]
    env = off | {"HOME": str(tmp_path), "PATH": os.environ["PATH"]}
    ended = subprocess.run([os.environ["PROMPTFOO"], "eval", *flags], cwd=path.parent, env=env, capture_output=True)
    assert (path.parent / "out.json").exists(), ended.stdout + ended.stderr
    results = json.loads((path.parent / "out.json").read_bytes())["results"]["results"]
    assert ended.returncode == (0 if all(result["success"] for result in results) else 100)
    assert not [result["error"] for result in results if not result["gradingResult"]]
    theirs = tabled((each["testCase"]["description"], each["response"]["output"], each["success"]) for each in results)
    their_requests = requests_in(server)
    (saved := tmp_path / f"{path.stem}.marks.json").write_text(
        "{\n" + ",\n".join(f"{json.dumps(test)}: {json.dumps(marks)}" for test, marks in theirs.items()) + "\n}\n"
    )

    assert our_marks(path, tmp_path / "ours", command) == theirs
    assert requests_in(server) == their_requests
    assert json.loads(path.with_suffix(".marks.json").read_bytes()) == theirs, f"promptfoo's are in {saved}"
