"""`pact resolve`."""

from dataclasses import replace
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer
from typer import Option

from pact.errors import refusal
from pact_grid.cli import flags
from pact_grid.cli.flag_sets import FlagSet
from pact_grid.cli.on_head import forwarded, repeat_on_head
from pact_grid.cli.output import end, fields_of, show, show_json, tell
from pact_grid.cli.where import Project
from pact_grid.protocol.text import escape_controls

if TYPE_CHECKING:
    from pact.loader import LoadedWorkspace
    from pact_grid.plan.matrix import Selection
    from pact_grid.resolve.lock import Lock
    from pact_grid.resolve.result import Resolution


class PreferChoice(StrEnum):
    COST = "cost"
    MEMORY = "memory"
    LATENCY = "latency"
    SCORE = "score"


def resolve(
    context: typer.Context,
    *,
    selection: Annotated["Selection", FlagSet(flags.selection_of, without=("suites", "overrides", "judge"))],
    prefer: Annotated[
        PreferChoice, Option("--prefer", help="What to try first. `score` tries all.")
    ] = PreferChoice.COST,
    predicate: flags.Predicate = None,
    strict: flags.Strict = False,
    baseline: Annotated[str | None, Option("--baseline", metavar="ID", help="Compare with this model.")] = None,
    baseline_variant: Annotated[
        str | None, Option("--baseline-variant", metavar="NAME", help="The baseline's variant. By default, base.")
    ] = None,
    retain: Annotated[
        float | None, Option("--retain", metavar="SHARE", help="Of the baseline's score. By default, the profile's.")
    ] = None,
    optimize: Annotated[bool, Option("--optimize", help="Learn variants if no authored one is proven.")] = False,
    budget: Annotated[int | None, Option("--budget", min=1, metavar="N", help="The calls of each campaign.")] = None,
    recommend: Annotated[bool, Option(help="If the named model fails, look for one that passes.")] = True,
    allow_download: Annotated[
        bool, Option("--allow-download", help="Also fetch weights that the workspace does not name.")
    ] = False,
    providers: Annotated[
        list[str] | None, Option("--allow-provider", metavar="NAME", help="Also try, and pay for, its models.")
    ] = None,
    allow_unverified: Annotated[
        bool, Option("--allow-unverified", help="Lock a candidate that could not be evaluated.")
    ] = False,
    allow_unproven: Annotated[
        bool, Option("--allow-unproven", help="If no pass is proven, lock the highest-scoring.")
    ] = False,
    allow_loss: Annotated[bool, Option("--allow-loss", help="Lock one with a degraded feature.")] = False,
    accept_learned: Annotated[bool, Option("--accept-learned", help="Lock a learned variant.")] = False,
    check: Annotated[bool, Option("--check", help="Run nothing; exit with 1 if the lock is stale.")] = False,
    profile: flags.ProfileName = None,
    options: flags.Running,
    address: flags.OnCluster = None,
    where: flags.AtPath,
    as_json: flags.Json = False,
    on_head: flags.OnHead = False,
) -> None:
    """Find the cheapest variant and model that meet each agent's contract, and write `pact.lock`."""
    if check:
        for flag in (word.partition("=")[0] for word in forwarded(context)):
            if flag not in ("--check", "--agent"):
                raise refusal(flag, "`--check` tests the lock as it was resolved", "bad-flag", "leave it out")
        _check(where, tuple(selection.agents), as_json)
    from pact_grid.cli.progress import TerminalProgress
    from pact_grid.resolve import resolver
    from pact_grid.resolve.result import ResolveRequest
    from pact_grid.resolve.terminal import show_resolution

    request = ResolveRequest(
        prefer=prefer.value,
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
    loaded = where.load(profile)
    if address:
        resolution, lock = _on_cluster(context, loaded, where, address)
    else:
        with TerminalProgress() as display:
            resolution, lock = resolver.resolve(loaded, where.store(), request, selection, options, display)
    if on_head:
        parts = {"resolution": resolution, "lock": lock}
        show_json({name: part and fields_of(part) for name, part in parts.items()})
    elif not as_json:
        show(show_resolution(resolution, lock))
    elif lock:
        print(lock.to_json(), end="")
        for warning in resolution.warnings:
            tell(f"warning: {warning}")
    else:
        show_json(fields_of(resolution) | {"bindings": []})
    end(bool(lock) or resolution.finished, not lock)


def _on_cluster(
    context: typer.Context, loaded: "LoadedWorkspace", where: Project, address: str
) -> tuple["Resolution", "Lock | None"]:
    from pact_grid.measure.records import files_in
    from pact_grid.resolve.lock import Lock, read_lock, write_lock
    from pact_grid.resolve.result import Resolution

    if context.params["optimize"]:
        fix = "run `pact optimize --address URL` first, and then resolve with `--accept-learned`"
        raise refusal("--optimize", "its variants would stay on the cluster", "bad-flag", fix)
    before = read_lock(loaded.root)
    measured = (file.relative_to(loaded.root).as_posix() for file in files_in(loaded.root))
    sent = replace(loaded, files=(*loaded.files, *measured))
    answered = repeat_on_head(context, sent, where, address)
    resolution, theirs = Resolution.model_validate(answered.result["resolution"]), answered.result["lock"]
    answered.fetch(resolution.runs, where.own_store())
    return resolution, theirs and write_lock(loaded, before, Lock.model_validate(theirs).bindings)


def _check(where: Project, agents: tuple[str, ...], as_json: bool) -> NoReturn:
    from pact_grid.resolve.staleness import stale_parts

    found = stale_parts(where.load(), agents, where.store_folder)
    if as_json:
        show_json({"stale": any(found.values()), "agents": found})
    else:
        for agent, reasons in found.items():
            print(escape_controls(f"{agent}: stale: {'; '.join(reasons)}" if reasons else f"{agent}: up to date"))
    end(negative=any(found.values()))
