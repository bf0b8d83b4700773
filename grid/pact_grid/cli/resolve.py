"""`pact resolve`."""

from typing import Annotated, Literal, NoReturn

import typer
from typer import Option

from pact.errors import refusal
from pact_grid import api
from pact_grid.cli import flags, next_command
from pact_grid.cli.flag_sets import FlagSet
from pact_grid.cli.invocation import Typed
from pact_grid.cli.output import end, fields_of, print_as, print_next, show, show_json, showing_progress, tell


def resolve(
    context: typer.Context,
    *,
    selection: Annotated["api.Selection", FlagSet(flags.selection_of, without=("suites", "overrides", "judge"))],
    prefer: Annotated[
        Literal["cost", "memory", "latency", "score"],
        Option(
            "--prefer",
            help="The order in which candidates are tried. `score` tries all, and takes the best proven pass.",
        ),
    ] = "cost",
    predicate: flags.Predicate = None,
    strict: flags.Strict = False,
    baseline: Annotated[
        str | None,
        Option(
            "--baseline", metavar="ID", help="Run this model first, and require a share of its score: see `--retain`."
        ),
    ] = None,
    baseline_variant: Annotated[
        str | None, Option("--baseline-variant", metavar="NAME", help="The baseline's variant. By default, `base`.")
    ] = None,
    retain: Annotated[
        float | None,
        Option(
            "--retain",
            metavar="SHARE",
            help="The share of the baseline's score to keep. By default, the profile's, or 0.95.",
        ),
    ] = None,
    optimize: Annotated[
        bool,
        Option("--optimize", help="If no variant that you wrote is proven, search for one as `pact optimize` does."),
    ] = False,
    budget: Annotated[
        int | None,
        Option(
            "--budget",
            min=1,
            metavar="N",
            help="With `--optimize`: the most calls for each search. By default, the profile's, or 1,000.",
        ),
    ] = None,
    recommend: Annotated[
        bool, Option(help="If the named model fails, try the others and recommend one that passes.")
    ] = True,
    allow_download: Annotated[
        bool, Option("--allow-download", help="Also download and try models that the workspace does not name.")
    ] = False,
    providers: Annotated[
        list[str] | None,
        Option("--allow-provider", metavar="NAME", help="Also try, and pay for, this provider's models. Repeatable."),
    ] = None,
    allow_unverified: Annotated[
        bool,
        Option(
            "--allow-unverified",
            help="Lock an untested candidate, with no verdict: for an agent without evals, or with `--max-calls 0`.",
        ),
    ] = False,
    allow_unproven: Annotated[
        bool, Option("--allow-unproven", help="If no pass is proven, lock the highest-scoring pass.")
    ] = False,
    allow_loss: Annotated[
        bool, Option("--allow-loss", help="Also try candidates on which a feature of the agent is degraded.")
    ] = False,
    accept_learned: Annotated[
        bool, Option("--accept-learned", help="Allow a variant that an optimiser wrote to be locked.")
    ] = False,
    check: Annotated[bool, Option("--check", help="Run nothing; exit with 1 if the lock is stale.")] = False,
    profile: flags.ProfileName = None,
    options: flags.OptionFlags,
    address: flags.OnCluster = None,
    project: flags.ProjectAtPath,
    as_json: flags.Json = False,
    typed: Typed,
    on_head: flags.OnHead = False,
) -> None:
    """Find the cheapest variant and model that are proven to pass, and write `pact.lock`.

    It exits with 1, and leaves the lock as it is, unless every agent gets a binding.
    """
    if check:
        for flag in (word.partition("=")[0] for word in flags.forwarded(context)):
            if flag not in ("--check", "--agent"):
                raise refusal(flag, "`--check` tests the lock as it was resolved", "bad-flag", "leave it out")
        _check(project, tuple(selection.agents), as_json)

    request = api.ResolveRequest(
        prefer=prefer,
        where=predicate,
        strict=strict,
        baseline=baseline,
        baseline_variant=baseline_variant,
        retain=retain,
        optimize=optimize,
        campaign_budget=budget,
        recommend=recommend,
        allow_download=allow_download,
        allow_providers=tuple(providers or ()),
        allow_unverified=allow_unverified,
        allow_unproven=allow_unproven,
        allow_loss=allow_loss,
        accept_learned=accept_learned,
        profile=profile,
    )
    loaded = project.load(profile)
    if address:
        resolution, lock = api.resolve_on_cluster(loaded, project, address, flags.forwarded(context), tell)
    else:
        with showing_progress() as progress:
            resolution, lock = api.resolve(loaded, project.store(), request, selection, options, progress)
    if on_head:
        show_json({"resolution": resolution, "lock": lock})
    elif not as_json:
        show(api.show_resolution(resolution, lock))
        print_next(next_command.after_resolution(typed, loaded, resolution, lock))
    elif lock:
        print(lock.to_json(), end="")
        for warning in resolution.warnings:
            tell(f"warning: {warning}")
    else:
        show_json(fields_of(resolution) | {"bindings": []})
    end(bool(lock) or resolution.finished, not lock)


def _check(project: "api.Project", agents: tuple[str, ...], as_json: bool) -> NoReturn:
    found = api.stale_parts(project.load(), agents, project.store_folder)
    lines = (f"{agent}: stale: {'; '.join(why)}" if why else f"{agent}: up to date" for agent, why in found.items())
    print_as(as_json, {"stale": any(found.values()), "agents": found}, lines)
    end(negative=any(found.values()))
