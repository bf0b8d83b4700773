"""Commands that plan and run a grid."""

import re
from dataclasses import replace
from typing import Annotated

import typer

from pact.errors import refusal
from pact_grid import api
from pact_grid.cli import cluster, flags, next_command
from pact_grid.cli.flag_sets import FlagSet
from pact_grid.cli.invocation import Typed
from pact_grid.cli.output import conclude, end, print_next, print_result, showing_progress, tell


def plan(
    *,
    selection: flags.SelectionFlags,
    cases: flags.Cases = None,
    limit: flags.Limit = None,
    failed: flags.Failed = False,
    profile: flags.ProfileName = None,
    options: Annotated["api.Options", FlagSet(flags.options_of, without=("workers", "max_calls", "max_cost"))],
    project: flags.ProjectAtPath,
    as_json: flags.Json = False,
    typed: Typed,
) -> None:
    """Estimate a run's trials, tokens and cost, before anything is spent."""
    selection = replace(selection, cases=cases or (), limit=limit, failed=failed)
    estimate = api.plan_grid(project.load(profile), project.store(), selection, options)
    print_result(estimate, as_json, api.show_estimate)
    print_next(next_command.after_plan(typed, estimate), as_json)


def run(
    *,
    selection: flags.SelectionFlags,
    cases: flags.Cases = None,
    limit: flags.Limit = None,
    failed: flags.Failed = False,
    profile: flags.ProfileName = None,
    options: flags.OptionFlags,
    gate: flags.Gate = False,
    project: flags.ProjectAtPath,
    as_json: flags.Json = False,
    typed: Typed,
    run_id: Annotated[str | None, typer.Option("--run-id", hidden=True, help="Chosen by `grid submit`.")] = None,
) -> None:
    """Score every agent × variant × model on its suites, and print the report."""
    if run_id is not None and (not re.fullmatch(r"\w[\w-]{0,59}", run_id) or project.store().log(run_id).exists()):
        raise refusal("--run-id", f"`{run_id}` is taken, or is no plain name", "bad-run-id", "leave the flag out")
    selection = replace(selection, cases=cases or (), limit=limit, failed=failed)
    loaded = project.load(profile)
    with showing_progress() as progress:
        report = api.run_grid(loaded, project.store(), selection, options, progress, run_id)
    conclude(report, typed, as_json, gate)


def resume(
    context: typer.Context,
    *,
    run: flags.RunId = None,
    options: flags.OptionFlags,
    repeat_tools: Annotated[
        list[str] | None,
        typer.Option(
            "--repeat-tool", metavar="NAME", help="Repeat this tool's calls whose outcome is unknown. Repeatable."
        ),
    ] = None,
    address: flags.NewAddress = None,
    wait: flags.Wait = False,
    gate: flags.Gate = False,
    project: flags.ProjectFlags,
    as_json: flags.Json = False,
    typed: Typed,
) -> None:
    """Finish a run: do its trials that are missing or in error.

    A submitted run goes on in its cluster; with `--ray`, it goes on here, from the fetched log.
    """
    with showing_progress() as progress:
        found = api.resume_target(
            project, run, options, progress, repeat_tools or (), gate, address, flags.forwarded(context), tell
        )
    if isinstance(found, api.Report):
        conclude(found, typed, as_json, gate)
    elif isinstance(found, api.RemoteRun):
        cluster.follow_submitted(found, project, typed, wait, gate, as_json)
    else:
        print_result(found, as_json, api.show_campaign)
        print_next(next_command.after_campaign(typed, found), as_json)
        end(found.finished)
