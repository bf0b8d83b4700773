"""Decides what `pact grid resume` goes on with."""

from pact_grid.coordinator.execution import Options
from pact_grid.optimize.journal import JournalEntry, to_resume
from pact_grid.project.project import Project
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
