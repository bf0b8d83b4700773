"""Commands that plan and run a grid."""

import re
from typing import TYPE_CHECKING, Annotated

import typer

from pact.errors import refusal
from pact_grid.cli import cluster, flags
from pact_grid.cli.flag_sets import FlagSet
from pact_grid.cli.on_head import forwarded
from pact_grid.cli.output import conclude, print_result, tell

if TYPE_CHECKING:
    from pact_grid.coordinator.execution import Options


def plan(
    *,
    selection: flags.Grid,
    profile: flags.ProfileName = None,
    options: Annotated["Options", FlagSet(flags.options_of, without=("workers", "max_calls", "max_cost"))],
    where: flags.AtPath,
    as_json: flags.Json = False,
) -> None:
    """Show the cells, trials, reuse, tokens and cost of a run, before anything is spent."""
    from pact_grid.report.terminal import show_estimate
    from pact_grid.runner.runs import plan_grid

    estimate = plan_grid(where.load(profile), where.store(), selection, options)
    print_result(estimate, as_json, show_estimate)


def run(
    *,
    selection: flags.Grid,
    profile: flags.ProfileName = None,
    options: flags.Running,
    gate: flags.Gate = False,
    where: flags.AtPath,
    as_json: flags.Json = False,
    run_id: Annotated[str | None, typer.Option("--run-id", hidden=True, help="Chosen by `grid submit`.")] = None,
) -> None:
    """Run the grid, and print the Portability Report."""
    from pact_grid.cli.progress import TerminalProgress
    from pact_grid.runner.runs import run_grid

    if run_id is not None and (not re.fullmatch(r"\w[\w-]{0,59}", run_id) or where.store().log(run_id).exists()):
        raise refusal("--run-id", f"`{run_id}` is taken, or is no plain name", "bad-run-id", "leave the flag out")
    loaded = where.load(profile)
    with TerminalProgress() as display:
        report = run_grid(loaded, where.store(), selection, options, display, run_id)
    conclude(report, as_json, gate)


def resume(
    context: typer.Context,
    *,
    run: flags.RunId = None,
    options: flags.Running,
    repeat_tools: Annotated[
        list[str] | None,
        typer.Option(
            "--repeat-tool", metavar="NAME", help="Make its calls again where their outcome is unknown. Repeatable."
        ),
    ] = None,
    address: flags.NewAddress = None,
    wait: flags.Wait = False,
    gate: flags.Gate = False,
    where: flags.Around,
    as_json: flags.Json = False,
) -> None:
    """Go on with a run: its trials that are missing or in error. A submitted run goes on on its cluster."""
    from pact_grid.cli.optimize import run_campaign
    from pact_grid.cli.progress import TerminalProgress
    from pact_grid.optimize.journal import to_resume
    from pact_grid.runner.runs import resume_grid

    unfinished = to_resume(where.store(), run)
    if unfinished and not address and (run or all(each < unfinished.campaign for each in where.submitted_runs())):
        if gate:
            cause = f"what would go on is the campaign {unfinished.campaign}, which has no verdicts to gate"
            raise refusal("--gate", cause, "bad-flag", "leave it out, or name a run")
        run_campaign(where, unfinished.request, options, as_json)
    run = where.find_run(run)
    if address or (options.ray is None and run in where.submitted_runs()):
        remote = where.remote_run(run, address)
        remote.resume(forwarded(context), tell)
        cluster.attend(remote, where, wait, gate, as_json)
        return
    with TerminalProgress() as display:
        readable = where.find_readable(run)
        report = resume_grid(where.store(), readable, options, display, repeat_tools or ())
    conclude(report, as_json, gate)
