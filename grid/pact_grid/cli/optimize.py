"""`pact optimize`."""

from typing import TYPE_CHECKING, Annotated, NoReturn

import typer
from typer import Option

from pact_grid.cli import flags
from pact_grid.cli.flag_sets import FlagSet
from pact_grid.cli.on_head import repeat_on_head
from pact_grid.cli.output import end, print_result, tell
from pact_grid.cli.where import Project

if TYPE_CHECKING:
    from pact_grid.coordinator.execution import Options
    from pact_grid.optimize.result import Campaign, OptimizeRequest


def optimize(
    context: typer.Context,
    *,
    agent: Annotated[str | None, Option("--agent", metavar="NAME", help="If there are several.")] = None,
    suite: Annotated[str | None, Option("--suite", metavar="NAME", help="If the agent has several.")] = None,
    models: Annotated[list[str] | None, Option("--model", metavar="ID", help="A target. Repeatable.")] = None,
    baseline: Annotated[
        str | None, Option("--variant", metavar="NAME", help="Begin here; by default, the best.")
    ] = None,
    optimizer: Annotated[
        str, Option("--optimizer", metavar="NAME", help="auto, examples, gepa, dspy or random.")
    ] = "auto",
    reflector: Annotated[str | None, Option("--reflector", metavar="ID", help="The model that proposes.")] = None,
    budget: Annotated[int | None, Option("--budget", min=1, metavar="N", help="Model calls, the test's too.")] = None,
    margin: Annotated[float | None, Option("--margin", min=0, max=1, help="The least gain worth adopting.")] = None,
    seed: Annotated[int, Option("--seed", min=0, max=2**30, metavar="N", help="For the search.")] = 0,
    name: Annotated[str | None, Option("--name", metavar="NAME", help="For the new variant.")] = None,
    engine: flags.EngineName = "auto",
    profile: flags.ProfileName = None,
    allowed_tools: flags.AllowedTools = None,
    options: Annotated["Options", FlagSet(flags.options_of, without=("max_calls",))],
    address: flags.OnCluster = None,
    where: flags.AtPath,
    as_json: flags.Json = False,
    on_head: flags.OnHead = False,
) -> None:
    """Search for a variant that does better, and prove its gain on held-out cases."""
    from pact_grid.optimize.result import OptimizeRequest

    request = OptimizeRequest(
        agent=agent,
        suite=suite,
        models=tuple(models or ()),
        baseline=baseline,
        optimizer=optimizer,
        reflector=reflector,
        budget=budget,
        max_cost=options.budget.max_cost,
        margin=margin,
        seed=seed,
        name=name,
        engine=engine,
        profile=profile,
        allowed_tools=tuple(allowed_tools or ()),
    )
    if address:
        _conclude(_on_cluster(context, where, request, address), as_json)
    run_campaign(where, request, options, as_json, not on_head)


def run_campaign(
    where: Project, request: "OptimizeRequest", options: "Options", as_json: bool, write: bool = True
) -> NoReturn:
    from pact_grid.cli.progress import TerminalProgress
    from pact_grid.optimize import campaign

    loaded = where.load(request.profile)
    with TerminalProgress() as display:
        result = campaign.optimize(loaded, where.store(), request, options, display, write)
    _conclude(result, as_json)


def _on_cluster(context: typer.Context, where: Project, request: "OptimizeRequest", address: str) -> "Campaign":
    from pact.edits import editing
    from pact_grid.optimize.campaign import Campaign, add_files
    from pact_grid.optimize.setup import set_up

    local = where.own_store()
    with editing() as files:
        setup = set_up(where.load(request.profile), local, request, files)
    if setup.notice:
        tell(setup.notice)
    answered = repeat_on_head(context, setup.loaded, where, address)
    result = Campaign.model_validate(answered.result)
    answered.fetch((each.test_run for each in result.targets if each.test_run), local)
    result.keep_in(local)
    add_files(setup.loaded, result.files)
    return result


def _conclude(result: "Campaign", as_json: bool) -> NoReturn:
    from pact_grid.optimize.terminal import show_campaign

    print_result(result, as_json, show_campaign)
    end(result.finished)
