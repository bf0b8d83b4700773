"""`pact grid resume`: goes on with a run, a submitted run or a campaign."""

from collections.abc import Callable, Collection, Sequence

from pact.errors import refusal
from pact_grid.coordinator.execution import Options
from pact_grid.coordinator.progress import Progress
from pact_grid.optimize.journal import JournalEntry, to_resume
from pact_grid.optimize.result import Campaign
from pact_grid.project.project import Project
from pact_grid.results.report import Report
from pact_grid.runner.runs import resume_grid
from pact_grid.submit.remote_runs import RemoteRun


def find_resumable(
    project: Project, run: str | None = None, options: Options = Options(), address: str | None = None
) -> JournalEntry | RemoteRun | str:
    """Finds what `run` names, by default the latest: an unfinished campaign, a submitted run, or a local run's id.

    A submitted run that has been fetched counts as local if `options` say where Ray runs.
    """
    unfinished = to_resume(project.store(), run)
    if unfinished and not address and (run or all(each < unfinished.campaign for each in project.submitted_runs())):
        return unfinished
    run = project.find_run(run)
    if address or (options.ray is None and run in project.submitted_runs()):
        return project.remote_run(run, address)
    return project.find_readable(run)


def resume_target(
    project: Project,
    run: str | None = None,
    options: Options = Options(),
    progress: Progress | None = None,
    repeat_tools: Collection[str] = (),
    gated: bool = False,
    address: str | None = None,
    flags: Sequence[str] = (),
    say: Callable[[str], None] = print,
) -> Report | RemoteRun | Campaign:
    """Goes on with what `find_resumable` finds. A submitted run is given `flags`, and is returned once it has begun.

    `gated` refuses a campaign, which has no verdicts.
    """
    found = find_resumable(project, run, options, address)
    if isinstance(found, str):
        return resume_grid(project.store(), found, options, progress, repeat_tools)
    if isinstance(found, RemoteRun):
        found.resume(flags, say)
        return found
    if gated:
        cause = f"what would go on is the campaign {found.campaign}, which has no verdicts to gate"
        raise refusal("--gate", cause, "bad-flag", "leave it out, or name a run")
    from pact_grid.optimize.campaign import optimize

    return optimize(project.load(found.request.profile), project.store(), found.request, options, progress)
