"""`pact optimize`."""

from typing import Annotated

import typer
from typer import Option

from pact_grid import api
from pact_grid.cli import flags, next_command
from pact_grid.cli.flag_sets import FlagSet
from pact_grid.cli.invocation import Typed
from pact_grid.cli.output import end, fields_of, print_next, print_result, show_json, showing_progress, tell


def optimize(
    context: typer.Context,
    *,
    agent: Annotated[str | None, Option("--agent", metavar="NAME", help="The agent, if there are several.")] = None,
    suite: Annotated[str | None, Option("--suite", metavar="NAME", help="The suite, if the agent has several.")] = None,
    models: Annotated[
        list[str] | None,
        Option(
            "--model",
            metavar="ID",
            help="The model to optimise for. Repeatable; they share the budget. By default, the agent's own.",
        ),
    ] = None,
    baseline: Annotated[
        str | None,
        Option(
            "--variant",
            metavar="NAME",
            help="The variant to begin from and to beat. By default, the best on validation.",
        ),
    ] = None,
    optimizer: Annotated[
        str, Option("--optimizer", metavar="NAME", help="The search method: auto, examples, gepa, dspy or random.")
    ] = "auto",
    reflector: Annotated[
        str | None,
        Option(
            "--reflector",
            metavar="ID",
            help="The model that reads failures and proposes changes. By default, `models.optimizer`, or else the "
            "workspace's strongest.",
        ),
    ] = None,
    escalate_to: Annotated[
        str | None,
        Option(
            "--escalate-to",
            metavar="ID",
            help="In place of a search, fit a cascade that hands unsure inputs on to this model.",
        ),
    ] = None,
    budget: Annotated[
        int | None,
        Option(
            "--budget",
            min=1,
            metavar="N",
            help="The most model calls in all, the test's included. By default, the profile's, or 1,000.",
        ),
    ] = None,
    margin: Annotated[
        float | None,
        Option(
            "--margin",
            min=0,
            max=1,
            metavar="SHARE",
            help="The least gain on the test that is worth adopting. By default, the profile's, or 0.05.",
        ),
    ] = None,
    seed: Annotated[int, Option("--seed", min=0, max=2**30, metavar="N", help="The seed of the search.")] = 0,
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="The new variant's name. By default, OPTIMIZER-MODEL.")
    ] = None,
    engine: flags.EngineName = "auto",
    precision: flags.OnePrecision = None,
    profile: flags.ProfileName = None,
    allowed_tools: flags.AllowedTools = None,
    options: Annotated["api.Options", FlagSet(flags.options_of, without=("max_calls",))],
    address: flags.OnCluster = None,
    project: flags.ProjectAtPath,
    as_json: flags.Json = False,
    typed: Typed,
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
        print_next(next_command.after_campaign(typed, result), as_json)
    end(result.finished)
