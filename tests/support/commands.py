"""Writes workspaces, and runs the installed `pact` on them as a user would."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest
import typer

from pact_grid.cli.app import app
from tests.support.files import ROOT, write

PACT = str(Path(sys.executable).with_name("pact"))

# Typer builds the whole tree of commands at each call, which takes longer than most commands do.
typer.main.get_command = cache(typer.main.get_command)


def shared(path):
    """A path in the folder of real data beside the checkout. Skips the test where that is absent."""
    found = ROOT.parent / "shared" / path
    if not found.exists():
        pytest.skip(f"needs ../shared/{path}, which is not here")
    return found


def echo_cases(count):
    """Cases that a model passes by repeating its input."""
    return [{"input": f"case {number}", "expected": f"case {number}"} for number in range(count)]


def workspace(root, models, cases=10, agent=None, suite=None, **fields):
    """The agent `bot` with the suite `main`, on every one of `models` (an id to a URL or an entry), or on one URL."""
    models = {"m": models} if isinstance(models, str) else models
    catalog = {name: {"endpoint": entry} if isinstance(entry, str) else entry for name, entry in models.items()}
    bot = {"instructions": "Repeat it.", "model": next(iter(models)), "contract": {"evals": ["main"]}}
    return write(
        root,
        {
            "workspace.yaml": {"name": "test", "matrix": {"models": list(models)}, **fields},
            "models/catalog.yaml": catalog,
            "agents/bot/agent.yaml": bot | (agent or {}),
            "evals/main/suite.yaml": {"min_score": 0.8, "checks": ["equals"]} | (suite or {}),
            "evals/main/cases.csv": echo_cases(cases) if isinstance(cases, int) else cases,
        },
    )


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.out, self.err
        return json.loads(self.out)

    @property
    def cell(self):
        (cell,) = self.json["cells"]
        return cell


def start(root, *arguments, env=None, **options):
    """In a process group of its own, as a shell would start it."""
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    command = [PACT, *map(str, arguments)]
    return subprocess.Popen(command, cwd=root, env=os.environ | (env or {}), text=True, process_group=0, **options)


def finish(process, timeout=240):
    try:
        out, err = process.communicate(timeout=timeout)
    finally:
        process.kill()
    assert "Traceback" not in err, err
    return Finished(process.returncode, out, err)


def pact(root, *arguments, env=None, timeout=240):
    return finish(start(root, *arguments, env=env), timeout)


def every_command(group=None, above=()):
    """By the words that name it."""
    found = {}
    for name, command in (group or typer.main.get_command(app)).commands.items():
        found |= every_command(command, (*above, name)) if hasattr(command, "commands") else {(*above, name): command}
    return found


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found
