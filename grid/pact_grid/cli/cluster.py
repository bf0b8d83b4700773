"""Commands for a run on a cluster."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import typer

from pact_grid import api
from pact_grid.cli import flags, next_command
from pact_grid.cli.flag_sets import FlagSet
from pact_grid.cli.invocation import Invocation, Typed
from pact_grid.cli.output import conclude, end, print_as, print_next, show_json, tell
from pact_grid.protocol.text import escape_controls

Address = Annotated[str, typer.Option("--address", metavar="URL", help="The URL of the Ray cluster's dashboard.")]
HeadStore = Annotated[
    Path | None,
    typer.Option(
        "--store",
        metavar="DIR",
        help="Keep the run in this folder of the head. Only a shared volume outlives the head.",
    ),
]


def _project_with_head_store(
    context: typer.Context, path: flags.WorkspacePath = None, folder: flags.Folder = None, store: HeadStore = None
) -> "api.Project":
    return flags.project_of(context, path, folder, store)


def submit(
    context: typer.Context,
    *,
    address: Address,
    selection: flags.SelectionFlags,
    cases: flags.Cases = None,
    limit: flags.Limit = None,
    failed: flags.Failed = False,
    profile: flags.ProfileName = None,
    workers: flags.Workers = None,
    max_calls: flags.MaxCalls = None,
    max_cost: flags.MaxCost = None,
    max_gpus: flags.MaxGpus = None,
    wait: flags.Wait = False,
    gate: flags.Gate = False,
    project: Annotated["api.Project", FlagSet(_project_with_head_store)],
    as_json: flags.Json = False,
    typed: Typed,
) -> None:
    """Send the grid to a Ray cluster, and return once it runs there.

    With `--wait` or `--gate`, it follows the run, fetches it, and prints the report.
    """
    selection = replace(selection, cases=cases or (), limit=limit, failed=failed)
    loaded = project.load(profile)
    remote = api.submit_grid(
        loaded, project.submissions(), address, flags.forwarded(context), project.store_folder, tell, selection
    )
    follow_submitted(remote, project, typed, wait, gate, as_json)


def status(
    *,
    run: flags.RunId = None,
    address: flags.NewAddress = None,
    project: flags.ProjectFlags,
    as_json: flags.Json = False,
    typed: Typed,
) -> None:
    """Show the state of a submitted run."""
    _print_status(project.remote_run(run, address).status(), typed, as_json)


def logs(
    *,
    run: flags.RunId = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Print until the run ends, and exit with 3 unless it finished.")
    ] = False,
    address: flags.NewAddress = None,
    project: flags.ProjectFlags,
    as_json: flags.Json = False,
    typed: Typed,
) -> None:
    """Print what a submitted run has printed."""
    remote = project.remote_run(run, address)
    lines = []
    for line in remote.lines(follow):
        if as_json:
            lines.append(line)
        else:
            print(escape_controls(line), flush=True)
    found = remote.status()
    if as_json:
        show_json(asdict(found) | {"lines": lines})
    elif follow or found.state == "lost":
        print_next(next_command.after_status(typed, found), on_stderr=True)
    end(not follow or found.state == "finished")


def cancel(
    *,
    run: flags.RunId = None,
    address: flags.NewAddress = None,
    project: flags.ProjectFlags,
    as_json: flags.Json = False,
    typed: Typed,
) -> None:
    """Stop a submitted run. What it has recorded is kept."""
    _print_status(project.remote_run(run, address).cancel(), typed, as_json)


def fetch(
    *,
    run: flags.RunId = None,
    address: flags.NewAddress = None,
    gate: flags.Gate = False,
    project: flags.ProjectFlags,
    as_json: flags.Json = False,
    typed: Typed,
) -> None:
    """Bring a submitted run here, as far as it has come, and print its report."""
    remote = project.remote_run(run, address)
    if remote.status().state == "running":
        tell(f"run {remote.run} is still running on the cluster; this is what it has so far")
    conclude(remote.fetch(project.store()), typed, as_json, gate)


def follow_submitted(
    remote: "api.RemoteRun", project: "api.Project", typed: Invocation, wait: bool, gate: bool, as_json: bool
) -> None:
    """Prints the status of a run that has begun, or waits for its report. A gate needs the verdicts, so it waits."""
    if not (wait or gate):
        _print_status(remote.status(), typed, as_json)
        return
    for line in remote.progress():
        tell(line)
    tell(f"fetching run {remote.run}")
    conclude(remote.fetch(project.own_store()), typed.without("--store"), as_json, gate)


def _print_status(found: "api.RemoteStatus", typed: Invocation, as_json: bool) -> None:
    said = [f"  {found.said}"] if found.said else []
    print_as(as_json, found, [f"run {found.run} on {found.address}: {found.state}", *said])
    print_next(next_command.after_status(typed, found), as_json)
