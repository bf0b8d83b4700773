"""`pact optimize`."""

from typing import Annotated

import typer
from typer import Option

from pact_grid import api
from pact_grid.cli import flags
from pact_grid.cli.flag_sets import FlagSet
from pact_grid.cli.output import end, fields_of, print_result, show_json, showing_progress, tell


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
    escalate_to: Annotated[
        str | None, Option("--escalate-to", metavar="ID", help="Fit a cascade that hands on to this model.")
    ] = None,
    budget: Annotated[int | None, Option("--budget", min=1, metavar="N", help="Model calls, the test's too.")] = None,
    margin: Annotated[float | None, Option("--margin", min=0, max=1, help="The least gain worth adopting.")] = None,
    seed: Annotated[int, Option("--seed", min=0, max=2**30, metavar="N", help="For the search.")] = 0,
    name: Annotated[str | None, Option("--name", metavar="NAME", help="For the new variant.")] = None,
    engine: flags.EngineName = "auto",
    precision: flags.OnePrecision = None,
    profile: flags.ProfileName = None,
    allowed_tools: flags.AllowedTools = None,
    options: Annotated["api.Options", FlagSet(flags.options_of, without=("max_calls",))],
    address: flags.OnCluster = None,
    project: flags.ProjectAtPath,
    as_json: flags.Json = False,
    on_head: flags.OnHead = False,
) -> None:
    """Search for a variant that does better, and prove its gain on held-out cases."""
    request = api.OptimizeRequest(
        agent=agent,
        suite=suite,
        models=tuple(models or ()),
        baseline=baseline,
        optimizer=optimizer,
        reflector=reflector,
        escalate_to=escalate_to,
        budget=budget,
        max_cost=options.budget.max_cost,
        margin=margin,
        seed=seed,
        name=name,
        engine=engine,
        precision=precision,
        profile=profile,
        allowed_tools=tuple(allowed_tools or ()),
    )
    loaded = project.load(profile)
    if address:
        result = api.optimize_on_cluster(loaded, project, request, address, flags.forwarded(context), tell)
    else:
        with showing_progress() as progress:
            result = api.optimize(loaded, project.store(), request, options, progress, write=not on_head)
    if on_head:
        show_json(fields_of(result) | {"stop_reason": result.stop_reason})
    else:
        print_result(result, as_json, api.show_campaign)
    end(result.finished)
