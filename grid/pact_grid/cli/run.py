"""Commands that plan and run a grid."""

import re
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pact.errors import refusal
from pact_grid.cli import cluster, flags
from pact_grid.cli.flags import Where
from pact_grid.cli.output import conclude, show, tell

if TYPE_CHECKING:
    from pact_grid.coordinator.execution import Options
    from pact_grid.plan.matrix import Selection


def selection_of(context: typer.Context) -> "Selection":
    """From the flags of the command that is running."""
    from pact_grid.plan.matrix import Selection

    given = context.params
    axes: dict[str, Any] = {
        axis: given[axis] or () for axis in ("agents", "variants", "models", "adapters", "suites", "allowed_tools")
    }
    return Selection(
        **axes,
        engine=given["engine"],
        settings=flags.settings_from(given["overrides"]),
        fresh=given["fresh"],
        judge=given["judge"],
    )


def options_of(context: typer.Context) -> "Options":
    from pact_grid.coordinator.execution import Options
    from pact_grid.coordinator.limits import Budget

    given = context.params.get
    return Options(given("ray"), given("workers"), Budget(given("max_calls"), given("max_cost")), given("max_gpus"))


def plan(
    context: typer.Context,
    path: flags.WorkspacePath = None,
    agents: flags.Agents = None,
    variants: flags.Variants = None,
    models: flags.Models = None,
    adapters: flags.Adapters = None,
    suites: flags.Suites = None,
    engine: flags.EngineName = "auto",
    overrides: flags.Overrides = None,
    profile: flags.ProfileName = None,
    judge: flags.JudgeName = None,
    allowed_tools: flags.AllowedTools = None,
    fresh: flags.Fresh = False,
    ray: flags.Ray = None,
    max_gpus: flags.MaxGpus = None,
    folder: flags.Folder = None,
    store: flags.StoreFolder = None,
    as_json: flags.Json = False,
) -> None:
    """Show the cells, trials, reuse, tokens and cost of a run, before anything is spent."""
    from pact_grid.report.terminal import show_estimate
    from pact_grid.runs import plan_grid

    where = Where.of(context, folder, store, path)
    estimate = plan_grid(where.load(profile), where.store(), selection_of(context), options_of(context))
    if as_json:
        print(estimate.model_dump_json(by_alias=True, indent=2))
    else:
        show(show_estimate(estimate))


def run(
    context: typer.Context,
    path: flags.WorkspacePath = None,
    agents: flags.Agents = None,
    variants: flags.Variants = None,
    models: flags.Models = None,
    adapters: flags.Adapters = None,
    suites: flags.Suites = None,
    engine: flags.EngineName = "auto",
    overrides: flags.Overrides = None,
    profile: flags.ProfileName = None,
    judge: flags.JudgeName = None,
    allowed_tools: flags.AllowedTools = None,
    fresh: flags.Fresh = False,
    ray: flags.Ray = None,
    workers: flags.Workers = None,
    max_calls: flags.MaxCalls = None,
    max_cost: flags.MaxCost = None,
    max_gpus: flags.MaxGpus = None,
    gate: flags.Gate = False,
    folder: flags.Folder = None,
    store: flags.StoreFolder = None,
    as_json: flags.Json = False,
    run_id: Annotated[str | None, typer.Option("--run-id", hidden=True, help="Chosen by `grid submit`.")] = None,
) -> None:
    """Run the grid, and print the Portability Report."""
    from pact_grid.cli.display import Display
    from pact_grid.runs import run_grid

    where = Where.of(context, folder, store, path)
    if run_id is not None and (not re.fullmatch(r"\w[\w-]{0,59}", run_id) or where.store().log(run_id).exists()):
        raise refusal("--run-id", f"`{run_id}` is taken, or is no plain name", "bad-run-id", "leave the flag out")
    loaded = where.load(profile)
    with Display() as display:
        report = run_grid(loaded, where.store(), selection_of(context), options_of(context), display, run_id)
    conclude(report, as_json, gate)


def resume(
    context: typer.Context,
    run: flags.RunId = None,
    ray: flags.Ray = None,
    workers: flags.Workers = None,
    max_calls: flags.MaxCalls = None,
    max_cost: flags.MaxCost = None,
    max_gpus: flags.MaxGpus = None,
    repeat_tools: flags.RepeatTools = None,
    address: cluster.NewAddress = None,
    wait: cluster.Wait = False,
    gate: flags.Gate = False,
    folder: flags.Folder = None,
    store: flags.StoreFolder = None,
    as_json: flags.Json = False,
) -> None:
    """Go on with a run: its trials that are missing or in error. A submitted run goes on on its cluster."""
    from pact_grid.cli.display import Display
    from pact_grid.cli.optimize import run_campaign
    from pact_grid.optimize.journal import to_resume
    from pact_grid.runs import resume_grid

    where = Where.of(context, folder, store)
    if unfinished := to_resume(where.store(), run):
        run_campaign(context, where, unfinished.request, as_json)
    run = cluster.find_run(where, run)
    if address or (ray is None and run in cluster.submitted_runs(where)):
        remote = cluster.remote_run(where, run, address)
        remote.resume(cluster.forwarded(context), tell)
        cluster.attend(remote, where, wait, gate, as_json)
        return
    with Display() as display:
        readable = cluster.find_readable(where, run)
        report = resume_grid(where.store(), readable, options_of(context), display, repeat_tools or ())
    conclude(report, as_json, gate)
