"""Starts jobs on the head: a function of `on_head`, or an ordinary `pact` command line."""

import json
import re
import secrets
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pact.errors import Diagnostic, PactError, Place, refusal
from pact.ir.quantities import show_size
from pact_grid.isolation.privacy import scrub
from pact_grid.protocol.job_variables import JOB_ROOT, NO_AUTO_START
from pact_grid.submit import on_head
from pact_grid.submit.bundle import zipped
from pact_grid.submit.dashboard import Dashboard, JobState
from pact_grid.submit.software import compare, with_extras

# Ray blocks SIGINT in a job unless that is its stop signal, and `pact` takes every request to end as SIGINT.
# Left alone, Ray would also kill the job after 3 seconds, before its engines are stopped and its report is made.
_STOPPING = {"RAY_JOB_STOP_SIGNAL": "SIGINT", "RAY_JOB_STOP_WAIT_TIME_S": "60"}
# `python` on the head's PATH need not be the one that Ray runs on. The Ray worker that starts the job is
# that one, and it imports `sitecustomize` from the job's folder.
_NAME_PYTHON = b"import os, sys\nos.environ['PACT_PYTHON'] = sys.executable\n"
_DIAGNOSTIC = re.compile(r"^(.+?): (.+) \[([\w-]+)\]\n  fix: (.+)$", re.MULTILINE)
_BAD_INPUT = 2
_STAGES = {"PENDING": "starting the job on the head", "RUNNING": "planning the run on the cluster"}


@dataclass(frozen=True)
class Head:
    """A cluster's head, once its nodes' software has been checked."""

    dashboard: Dashboard
    python: str
    store: str
    missing: Sequence[str]


class JobRefused(PactError):
    """The command ended on the head before it had begun its work."""


def call_on_head(dashboard: Dashboard, name: str, **arguments: Any) -> list[dict[str, Any]]:
    """Calls the function `name` of `on_head` there. Its answers are printed: the Jobs API gives back only logs."""
    folder = dashboard.upload(zipped({"on_head.py": Path(on_head.__file__), "sitecustomize.py": _NAME_PYTHON}))
    job = f"pact-{name}-{secrets.token_hex(6)}"
    command = shlex.join(["on_head.py", name, json.dumps(arguments)])
    environment = {"working_dir": folder, "env_vars": NO_AUTO_START}
    dashboard.start(job, f'exec "${{PACT_PYTHON:-python}}" {command}', environment)
    ended, lines = dashboard.wait(job), dashboard.lines(job)
    if ended.status != "SUCCEEDED":
        said = scrub((lines or ended.message.strip().splitlines() or [ended.status])[-1])[:300]
        fix = f"read the log of the job `{job}` in the dashboard"
        raise refusal(dashboard.address, f"a job cannot run on the head: {said}", "cluster-error", fix)
    try:
        return [json.loads(line.removeprefix(on_head.MARK)) for line in lines if line.startswith(on_head.MARK)]
    except ValueError:
        raise refusal(dashboard.address, "the head's answer arrived damaged", "damaged-transfer", "try again") from None


def check_cluster(
    dashboard: Dashboard, requirements: Sequence[str], store: str | None, workspace: str, say: Callable[[str], None]
) -> Head:
    """Checks the nodes' software. Without `store`, the head keeps one for each `workspace` name, outside any job."""
    say(f"checking the nodes of {dashboard.address}")
    (found,) = call_on_head(dashboard, "probe", requiring=with_extras(requirements), store=store, workspace=workspace)
    comparison = compare(found["nodes"], requirements, dashboard.address)
    for remark in comparison.remarks:
        say(remark)
    if comparison.missing:
        say(f"installing for this job what some nodes lack: {', '.join(comparison.missing)}")
    return Head(dashboard, found["python"], found["store"], comparison.missing)


def upload(head: Head, bundle: bytes, say: Callable[[str], None]) -> str:
    """Uploads a bundle, and gives its URI."""
    say(f"uploading the workspace and PACT, {show_size(len(bundle))}")
    return head.dashboard.upload(bundle)


def launch(head: Head, job: str, bundle: str, root: str, arguments: Sequence[str]) -> None:
    """Starts `pact` as a job. It and its workers run in the folder `root` of `bundle`, which is an upload's URI."""
    variables = _STOPPING | NO_AUTO_START | {JOB_ROOT: root}
    environment: dict[str, object] = {"working_dir": bundle, "env_vars": variables}
    if head.missing:
        environment["pip"] = {"packages": list(head.missing), "pip_check": False}
    # Ray puts the environment that it installs into first on the PATH.
    python = "python" if head.missing else head.python
    command = [python, "-P", "-m", "pact_grid", f"--store={head.store}", *arguments]
    head.dashboard.start(job, f"cd {shlex.quote(root)} && exec {shlex.join(command)}", environment)


def await_start(head: Head, job: str, first_words: str, say: Callable[[str], None]) -> None:
    """Waits until the job prints a line that opens with `first_words`, or ends. Raises `JobRefused` if it fails."""
    stages = dict(_STAGES)
    for found in head.dashboard.watch(job):
        if stage := stages.pop(found.status, None):
            say(stage)
        lines = head.dashboard.lines(job)
        if begun := next((line for line in lines if line.startswith(first_words)), None):
            say(begun)
            return
        if found.status == "FAILED":
            raise JobRefused(*why_refused(head, job, found, lines).diagnostics)


def why_refused(head: Head, job: str, ended: JobState, lines: Sequence[str]) -> PactError:
    """The error for a job that ended before its work began, from what it printed."""
    if ended.exit_code == _BAD_INPUT and (found := _DIAGNOSTIC.findall("\n".join(lines))):
        faults = (Diagnostic(Place(place), f"on the cluster, {cause}", *rest) for place, cause, *rest in found)
        return PactError(*faults)
    said = [line.strip() for line in (lines if ended.exit_code else ended.message.splitlines()) if line.strip()]
    last = scrub(([line for line in said if "ERROR" in line] or said or ["no reason was given"])[-1])[:300]
    if ended.exit_code is None and head.missing:
        fix = "install them on every node, or give pip there an index that has them"
        return refusal("dependencies", f"cannot install {', '.join(head.missing)}: {last}", "cannot-install", fix)
    fix = f"read the log of the job `{job}` in the dashboard"
    return refusal(head.dashboard.address, f"the job ended before it began: {last}", "cluster-error", fix)
