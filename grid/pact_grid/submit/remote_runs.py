"""Submits, follows, cancels, resumes and fetches a run. The cluster's commands are these functions, printed."""

import re
import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pact.errors import refusal
from pact.loader import LoadedWorkspace
from pact_grid.plan.embedders import embedder_for
from pact_grid.plan.matrix import Selection, crossings
from pact_grid.report.terminal import REPORT_TITLE
from pact_grid.results.report import Report
from pact_grid.store.store import Store, new_run_id
from pact_grid.submit.bundle import host_flags, left_behind, make_bundle, root_in_bundle
from pact_grid.submit.dashboard import Dashboard, JobState
from pact_grid.submit.launch import Head, JobRefused, await_start, call_on_head, check_cluster, launch, upload
from pact_grid.submit.software import requirements_of
from pact_grid.submit.submissions import Submission, Submissions
from pact_grid.submit.transfer import PER_JOB, receive

State = Literal["waiting", "running", "finished", "unfinished", "cancelled", "failed", "lost"]

_STATES: dict[str, State] = {
    "PENDING": "waiting",
    "RUNNING": "running",
    "SUCCEEDED": "finished",
    "STOPPED": "cancelled",
    "LOST": "lost",
}
_NOT_FINISHED = 3
_COUNTS = re.compile(r"[\d,]+ of [\d,]+ trials: ")


@dataclass(frozen=True)
class RemoteStatus:
    """Where a submitted run stands."""

    run: str
    state: State
    address: str
    store: str
    job: str
    said: str | None
    """The job's last count while it runs, and its last line after that."""


class RemoteRun:
    """A handle on a submitted run: by default the latest, at the address that was remembered for it."""

    def __init__(self, submissions: Submissions, run: str | None = None, address: str | None = None) -> None:
        self._submissions = submissions
        self._submission = submissions.find(run)
        self._dashboard = Dashboard(address or self._submission.address)
        self.run = self._submission.run
        self._opening = _opening(self.run)

    def status(self) -> RemoteStatus:
        """Asks the cluster how the run stands."""
        known = self._submission
        job, lines = self._dashboard.job(known.job), self._dashboard.lines(known.job)
        counts = [] if job.ended else list(filter(_COUNTS.match, lines))
        said = next((line for line in reversed(counts or lines) if not line.startswith(self._opening)), None)
        return RemoteStatus(known.run, _state(job), self._dashboard.address, known.store, known.job, said)

    def lines(self, follow: bool = False) -> Iterator[str]:
        """What the run's latest job has printed; with `follow`, until it ends."""
        shown = 0
        for _ in self._dashboard.watch(self._submission.job):
            new = self._dashboard.lines(self._submission.job)[shown:]
            shown += len(new)
            yield from new
            if not follow:
                return

    def progress(self) -> Iterator[str]:
        """Follows the job until it ends, and gives its lines, but for its opening and the report that `fetch` gives."""
        has_reported = False
        for line in self.lines(follow=True):
            has_reported |= line.startswith(f"{REPORT_TITLE}: ") and line.endswith(self.run)
            if not (has_reported or line.startswith(self._opening)):
                yield line

    def cancel(self) -> RemoteStatus:
        """Stops the run, and returns once it has stopped. What it recorded is kept."""
        if not self._dashboard.job(self._submission.job).ended:
            self._dashboard.stop(self._submission.job)
            self._dashboard.wait(self._submission.job)
        return self.status()

    def resume(self, flags: Sequence[str] = (), say: Callable[[str], None] = print) -> None:
        """Resumes the run with the `flags` of `pact grid resume`, and returns once it has begun again."""
        before = self._submission
        if not self._dashboard.job(before.job).ended:
            fix = "follow it with `pact grid logs --follow`, or stop it with `pact grid cancel`"
            raise refusal(f"run {self.run}", "it is still running on the cluster", "run-locked", fix)
        bundle = self._submissions.bundle(before)
        head = check_cluster(self._dashboard, before.requirements, before.store, "", say)
        after = before.model_copy(update={"address": self._dashboard.address, "job": _job_for(self.run)})
        try:
            _begin(head, self._submissions, after, bundle, ["grid", "resume", self.run, *flags], say)
        except JobRefused:
            self._submissions.keep(before)
            raise
        self._submission = after

    def fetch(self, store: Store) -> Report:
        """Copies the run into `store`, as far as it has come. From then on it reads like a local one."""
        fetch_run(self._dashboard, self._submission.store, self.run, store)
        return store.report(self.run)


def fetch_run(dashboard: Dashboard, head_store: str, run: str, store: Store) -> None:
    path = str(Store(Path(head_store)).log(run))
    receive(lambda at: call_on_head(dashboard, "send", path=path, offset=at, most=PER_JOB), store, run)


def head_for(loaded: LoadedWorkspace, address: str, store: Path | None, say: Callable[[str], None]) -> Head:
    """Checks that the cluster at `address` can run the workspace. `store` is a folder on the head."""
    if store and not str(store).startswith(("/", "~")):
        cause = f"`{store}` would lie in the job's folder, which Ray deletes"
        raise refusal("--store", cause, "bad-store", "give an absolute path on the head")
    requirements = requirements_of(loaded)
    if warning := left_behind(loaded):
        say(warning)
    name = re.sub(r"[^\w-]+", "-", loaded.workspace.name or loaded.source.name)[:60]
    return check_cluster(Dashboard(address), requirements, str(store) if store else None, name, say)


def require_portable(loaded: LoadedWorkspace, selection: Selection) -> None:
    """Raises `PactError` for what is wrong with the selection on any cluster."""
    named = (
        (each.model, *each.other_models, embedder_for(loaded, each.strategy))
        for each, _ in crossings(loaded, selection)
    )
    for name in dict.fromkeys(name for names in named for name in names if name):
        for field in loaded.catalog[name].local_paths() if name in loaded.catalog else ():
            cause = f"the weights of `{name}` are a folder here, and are not uploaded"
            fix = "copy them to the nodes and give their absolute path there, or name a repository on the hub"
            if field != "weights":
                cause = f"the `{field}` of `{name}` is a path here, and is not uploaded"
                fix = "copy it to the nodes, and give its absolute path there"
            raise refusal(loaded.tree.place_of(("models", "catalog", name, field)), cause, "not-sent", fix)


def submit_grid(
    loaded: LoadedWorkspace,
    submissions: Submissions,
    address: str,
    flags: Sequence[str] = (),
    store: Path | None = None,
    say: Callable[[str], None] = print,
    selection: Selection | None = None,
) -> RemoteRun:
    """Starts a grid on a cluster. `flags` are those of `pact grid run`, and `store` is a folder on the head.

    Returns once the run has begun. What the head refuses is raised here, and no model has then been called.
    A `selection`, which must be what `flags` ask for, is first held to `require_portable`.
    """
    if selection:
        require_portable(loaded, selection)
    bundle = make_bundle(loaded)
    head = head_for(loaded, address, store, say)
    run = new_run_id()
    submission = Submission(
        run=run,
        address=head.dashboard.address,
        store=head.store,
        job=_job_for(run),
        bundle=submissions.keep_bundle(bundle),
        root=root_in_bundle(loaded),
        requirements=tuple(requirements_of(loaded)),
    )
    command = ["grid", "run", f"./{loaded.source.relative_to(loaded.root)}", f"--run-id={run}", *flags]
    command += host_flags(loaded)
    try:
        _begin(head, submissions, submission, bundle, command, say)
    except JobRefused:
        submissions.forget(run)
        raise
    return RemoteRun(submissions, run)


def _begin(
    head: Head, submissions: Submissions, new: Submission, bundle: bytes, command: list[str], say: Callable[[str], None]
) -> None:
    folder = upload(head, bundle, say)
    # Remembered first: if this machine is cut off from here on, the job may well be running.
    submissions.keep(new)
    launch(head, new.job, folder, new.root, [*command, "--ray=auto"])
    await_start(head, new.job, _opening(new.run), say)


def _opening(run: str) -> str:
    """How the line starts that a run prints once nothing can refuse it any more."""
    return f"run {run}: "


def _job_for(run: str) -> str:
    return f"pact-{run}-{secrets.token_hex(2)}"


def _state(job: JobState) -> State:
    return _STATES.get(job.status) or ("unfinished" if job.exit_code == _NOT_FINISHED else "failed")
