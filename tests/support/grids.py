"""Runs a workspace through the Python API, and looks at what a run left behind."""

import json
import os
from collections import Counter
from contextlib import suppress

import psutil

from pact_grid.coordinator.execution import Options
from pact_grid.coordinator.limits import Budget
from pact_grid.plan.matrix import Selection
from pact_grid.runner.runs import resume_grid, run_grid
from pact_grid.store.store import Store
from pact_grid.workspaces import open_workspace
from tests.support.model_server import question

_RESULT = {"variant", "model", "verdict", "score", "interval", "proven", "cases", "trials", "passed", "failed"}
_RESULT |= {"errors", "pending", "flags", "stopped_early"}
_USED = {"input_tokens", "output_tokens", "cost_usd"}


def store_of(root):
    return Store(root / ".pact")


def _options(ray="off", workers=None, **budget):
    return Options(ray, workers, Budget(**budget))


def run(root, fresh=False, progress=None, **options):
    return run_grid(open_workspace(root), store_of(root), Selection(fresh=fresh), _options(**options), progress)


def resume(root, **options):
    return resume_grid(store_of(root), None, _options(**options))


def results(report):
    """What the cells came to, less when and where they ran. `report` is a `Report`, or its JSON."""
    cells = (report if isinstance(report, dict) else json.loads(report.to_json()))["cells"]
    # What a cell that stops early uses depends on how many calls were under way by then.
    return [{name: cell[name] for name in (_RESULT if cell["stopped_early"] else _RESULT | _USED)} for cell in cells]


def log_of(root):
    return sorted(root.glob(".pact/runs/[!.]*/run.jsonl"))[-1]


def all_logs(root):
    """Those of a campaign's searches too."""
    return list(root.glob(".pact/**/runs/[!.]*/run.jsonl"))


def records(root, kind="attempt", log=None):
    """The whole lines of one kind in a log, by default the latest run's, read as any JSON reader would."""
    if not (log or any(root.glob(".pact/runs/[!.]*/run.jsonl"))):
        return []
    entries = map(json.loads, (log or log_of(root)).read_bytes().split(b"\n")[:-1])
    return [entry["record"] for entry in entries if entry["record"]["type"] == kind]


def times_graded(root, log=None):
    """How often the log holds a grade for each cell and trial."""
    return Counter((each["cell"], each["trial"]) for each in records(root, log=log) if each["status"] != "error")


def number(request):
    """Of an `echo_cases` case."""
    return int(question(request).split()[-1])


def two_in_three(request):
    return question(request) if number(request) % 3 else "wrong"


def workers_of(pid=None):
    """The Ray workers that a process of ours started."""
    found = []
    for process in psutil.Process(pid or os.getpid()).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            found += [process] * "".join(process.cmdline()).startswith("ray::WorkerActor")
    return found


def is_running(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
