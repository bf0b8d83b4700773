"""`pact optimize`."""

from typing import TYPE_CHECKING, Annotated, NoReturn

import typer
from typer import Option

from pact_grid.cli import cluster, flags
from pact_grid.cli.flags import Where
from pact_grid.cli.output import NOT_FINISHED, show, show_json

if TYPE_CHECKING:
    from pact_grid.optimize.result import Campaign, Request


def optimize(
    context: typer.Context,
    path: flags.WorkspacePath = None,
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
    max_cost: flags.MaxCost = None,
    margin: Annotated[float | None, Option("--margin", min=0, max=1, help="The least gain worth adopting.")] = None,
    seed: Annotated[int, Option("--seed", min=0, max=2**30, metavar="N", help="For the search.")] = 0,
    name: Annotated[str | None, Option("--name", metavar="NAME", help="For the new variant.")] = None,
    engine: flags.EngineName = "auto",
    profile: flags.ProfileName = None,
    allowed_tools: flags.AllowedTools = None,
    ray: flags.Ray = None,
    workers: flags.Workers = None,
    max_gpus: flags.MaxGpus = None,
    address: cluster.OnCluster = None,
    folder: flags.Folder = None,
    store: flags.StoreFolder = None,
    as_json: flags.Json = False,
    on_head: cluster.OnHead = False,
) -> None:
    """Search for a variant that does better, and prove its gain on held-out cases."""
    from pact_grid.optimize.result import Request

    where = Where.of(context, folder, store, path)
    request = Request(
        **{field: value for field in Request.model_fields if (value := context.params[field]) is not None}
    )
    if address:
        _conclude(_on_cluster(context, where, request, address), as_json)
    run_campaign(context, where, request, as_json, not on_head)


def run_campaign(
    context: typer.Context, where: Where, request: "Request", as_json: bool, write: bool = True
) -> NoReturn:
    from pact_grid.cli.display import Display
    from pact_grid.cli.run import options_of
    from pact_grid.optimize import campaign

    loaded = where.load(request.profile)
    with Display() as display:
        result = campaign.optimize(loaded, where.store(), request, options_of(context), display, write)
    _conclude(result, as_json)


def _on_cluster(context: typer.Context, where: Where, request: "Request", address: str) -> "Campaign":
    from pact.edits import editing
    from pact_grid.optimize.campaign import Campaign, add_files
    from pact_grid.optimize.setup import set_up

    local = Where(where.folder, None).store()
    with editing() as files:
        loaded = set_up(where.load(request.profile), local, request, files).loaded
    answered = cluster.on_head(context, loaded, where, address, "--on-head")
    result = Campaign.model_validate(answered.result)
    answered.fetch((each.test_run for each in result.targets if each.test_run), local)
    result.keep_in(local)
    add_files(loaded, result.files)
    return result


def _conclude(result: "Campaign", as_json: bool) -> NoReturn:
    from pact_grid.optimize.terminal import show_campaign

    if as_json:
        show_json(result.model_dump(mode="json", by_alias=True))
    else:
        show(show_campaign(result))
    raise typer.Exit(0 if result.finished else NOT_FINISHED)
