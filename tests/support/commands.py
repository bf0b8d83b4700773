"""Writes workspaces, and runs the installed `pact` on them as a user would."""

import atexit
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import pytest
import typer

from pact_grid.cli.app import app
from tests.support import fork_server, warm_commands
from tests.support.files import ROOT, write

PACT = str(Path(sys.executable).with_name("pact"))
_FOLDERS = "asking capture cli coordinator evidence exchange plan project resolve results runner submit tools workers"
COMMAND_MODULES = [f"pact_grid.{folder}.*" for folder in _FOLDERS.split()]
COMMAND_MODULES += ["pact_grid.optimize.campaign", "pact_grid.report.terminal", "pact_grid.store.indexing"]
COMMAND_MODULES += ["pact_grid.tap.server", "pact.evals.text_checks", "aiohttp.web", "rich.progress"]
COMMAND_MODULES += ["pact_grid.cluster.local_worker", "pact.evals.marking_process", "pact_grid.tap.model_lists"]
COMMAND_MODULES += ["rich.console", "pact_grid.engines.vllm", warm_commands.__name__]
"""What most commands import."""
FORKED_PACT = "TESTS_FORKED_PACT"
"""The variable in which pytest's workers get the `forked_pact` that they share."""
_ENVIRONMENT = dict(os.environ)


def shared(path):
    """A path in the folder of real data beside the checkout. Skips the test where that is absent."""
    found = ROOT.parent / "shared" / path
    if not found.exists():
        pytest.skip(f"needs ../shared/{path}, which is not here")
    return found


def with_plugin(site, group, name, target, code):
    """Writes a package of one file and one entry point. Gives the environment in which it is installed."""
    module = target.partition(":")[0]
    package = {
        f"{module}.py": code,
        f"{module}-1.dist-info/METADATA": f"Name: {module}\nVersion: 1\n",
        f"{module}-1.dist-info/entry_points.txt": f"[pact.{group}]\n{name} = {target}\n",
    }
    write(site, package)
    return {"PYTHONPATH": os.pathsep.join([str(site), *os.environ.get("PYTHONPATH", "").split(os.pathsep)])}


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


def start(root, *arguments, env=None, program=(PACT,), **options):
    """In a process group of its own, as a shell would start it."""
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    command = [*program, *map(str, arguments)]
    return subprocess.Popen(command, cwd=root, env=os.environ | (env or {}), text=True, process_group=0, **options)


def finish(process, timeout=240):
    try:
        out, err = process.communicate(timeout=timeout)
    finally:
        process.kill()
    assert "Traceback" not in err, err
    return Finished(process.returncode, out, err)


def start_fork_server(modules):
    """Gives the address of a server that ends with this process. It is alone in a folder."""
    # A socket's path must stay short.
    folder = Path(tempfile.mkdtemp(prefix="pact-", dir="/tmp"))
    atexit.register(shutil.rmtree, folder)
    atexit.register(fork_server.start(folder / "forks", modules, sys.executable, _ENVIRONMENT).communicate)
    return folder / "forks"


@cache
def forked_pact():
    """The path of a `pact` that is spared its imports: each call is a fork of one process that has done them."""
    return Path(_ENVIRONMENT[FORKED_PACT]) if FORKED_PACT in _ENVIRONMENT else own_forked_pact()


@cache
def own_forked_pact():
    """A `forked_pact` that no other process shares, so that all which it starts descends from this one."""
    folder = start_fork_server([*COMMAND_MODULES, "tests.support.forked_children"]).parent
    shutil.copy(fork_server.CALLER, folder)
    call = f"fork_caller.hand_over({str(folder / 'forks')!r}, [{PACT!r}, *sys.argv[1:]])"
    write(folder, {"pact": f"#!{sys.executable}\nimport fork_caller, sys\n{call}\n"})
    (folder / "pact").chmod(0o700)
    return folder / "pact"


def as_fork(command):
    """A command line of our Python, for a fork of the process behind `forked_pact`."""
    return fork_server.as_fork(forked_pact().with_name("forks"), command)


def shell_path():
    """A PATH for the manual's shell scripts, with our Python and the forked `pact`."""
    return os.pathsep.join(map(str, [forked_pact().parent, Path(PACT).parent, os.environ["PATH"]]))


def _read_at_start(environment):
    """Less PYTHONPATH, which a fork is given, and PYTHONBREAKPOINT, which is read later and which Ray leaves set."""
    names = (name for name in environment if re.fullmatch("PYTHON(?!PATH|BREAKPOINT).*|LC_.*|LANG|TZ", name))
    return {name: environment[name] for name in names}


def pact(root, *arguments, env=None, timeout=240):
    """In a process of its own. That is a fork, unless it is given a variable that Python reads as it starts."""
    starts_alike = _read_at_start(os.environ | (env or {})) == _read_at_start(_ENVIRONMENT)
    return finish(start(root, *arguments, env=env, program=[forked_pact() if starts_alike else PACT]), timeout)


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
