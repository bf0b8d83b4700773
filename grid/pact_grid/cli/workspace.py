"""Commands for writing a workspace."""

import json
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from pact.errors import PactError, refusal, suggestion
from pact_grid.cli import flags
from pact_grid.cli.flag_sets import FlagSet
from pact_grid.cli.output import diagnostics_json, end, print_result, show_json
from pact_grid.cli.where import Project
from pact_grid.protocol.text import clipped, counted, escape_controls

if TYPE_CHECKING:
    from pact.loader import LoadedWorkspace
    from pact_grid.coordinator.execution import Options
    from pact_grid.plan.matrix import Selection


def check(
    *,
    where: flags.AtPath,
    profile: flags.ProfileName = None,
    field: Annotated[
        str | None, typer.Option("--explain", metavar="FIELD", help="Say where this field's value comes from.")
    ] = None,
    judge: Annotated[bool, typer.Option("--judge", help="Try the judges on cases with a labelled answer.")] = False,
    models: Annotated[
        list[str] | None, typer.Option("--model", metavar="ID", help="With --judge or --explain, this one. Repeatable.")
    ] = None,
    selection: Annotated[
        "Selection", FlagSet(flags.selection_of, without=("models", "adapters", "judge", "allowed_tools"))
    ],
    ray: flags.Ray = None,
    max_calls: flags.MaxCalls = None,
    max_cost: flags.MaxCost = None,
    as_json: flags.Json = False,
) -> None:
    """Read a workspace, and show every fault in it; or, with --judge, how far its judges can be trusted."""
    selection = replace(selection, models=models or ())
    if field is not None:
        if judge or selection.fresh:
            raise refusal("--explain", "`--judge` and `--fresh` do not go with it", "bad-flag", "drop them")
        _explain(where.load(profile, gradable=False), field, selection, as_json)
    if selection.agents or selection.variants or selection.settings is not None:
        raise refusal("--explain", "`--agent`, `--variant` and `--set` go with it", "bad-flag", "add it, or drop them")
    if judge:
        _check_judges(where, profile, selection, flags.options_of(ray, None, max_calls, max_cost), as_json)
    if selection.models or selection.suites or selection.fresh:
        raise refusal("--judge", "`--model`, `--suite` and `--fresh` go with it", "bad-flag", "add it, or drop them")
    try:
        loaded = where.load(profile)
    except PactError as error:
        if as_json:
            show_json({"ok": False, "diagnostics": diagnostics_json(error)})
        raise
    written = {name: ["base", *sorted(agent.variants)] for name, agent in loaded.workspace.agents.items()}
    sizes = {
        name: {"cases": cases.total, "scored": len(cases), "waiting": cases.waiting}
        for name, cases in loaded.cases.items()
    }
    from pact_grid.plan.plan_warnings import unreachable_answers, untested

    warnings = [*unreachable_answers(loaded, written), *untested(loaded)]
    if as_json:
        found = {"agents": written, "suites": sizes, "files": loaded.files, "strays": loaded.strays}
        show_json({"ok": True, "diagnostics": [], "warnings": warnings, "digest": loaded.digest, **found})
        return
    for name, its_variants in written.items():
        print(escape_controls(f"agent {name}: {', '.join(its_variants)}"))
    for name, cases in loaded.cases.items():
        scored = f", of which the {len(cases):,} in `test` are scored" * cases.has_splits
        print(escape_controls(f"suite {name}: {counted(cases.total, 'case')}{scored}"))
        if cases.waiting:
            print(escape_controls(f"  {counted(len(cases.waiting), 'promoted row')} left out; {cases.waiting[0]}"))
    if loaded.strays:
        print(escape_controls(f"not read, being no field: {', '.join(loaded.strays)}"))
    for warning in warnings:
        print(escape_controls(f"warning: {warning}"))
    print(f"ok: {counted(len(loaded.files), 'file')}, {loaded.digest}")


def _explain(loaded: "LoadedWorkspace", field: str, selection: "Selection", as_json: bool) -> NoReturn:
    from pact_grid.authoring.explaining import explain

    found = explain(loaded, field, selection)
    if as_json:
        show_json([asdict(each) for each in found])
        raise typer.Exit
    for each in found:
        print(escape_controls(f"{each.field} = {_shown(each.value)}  for {each.subject}"))
        rows = [(_shown(layer.value), layer.name, str(layer.place)) for layer in each.layers]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for layer, row in zip(each.layers, rows, strict=True):
            print(escape_controls(f"  {'*' if layer.wins else ' '} " + "  ".join(map(str.ljust, row, widths)).rstrip()))
        if note := each.note or "nothing sets it" * (not rows):
            print(escape_controls(f"    {note}"))
    raise typer.Exit


def _shown(value: object) -> str:
    text = json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value, ensure_ascii=False)
    return clipped(text, 60)


def _check_judges(
    where: Project, profile: str | None, selection: "Selection", options: "Options", as_json: bool
) -> NoReturn:
    from pact_grid.authoring.calibration import check_judges
    from pact_grid.cli.authoring_views import show_calibration
    from pact_grid.cli.progress import TerminalProgress

    loaded = where.load(profile, gradable=False)
    with TerminalProgress(with_scores=False) as display:
        result = check_judges(loaded, where.store(), selection, options, display)
    print_result(result, as_json, show_calibration)
    end(result.finished)


def build(*, where: flags.AtPath, as_json: flags.Json = False) -> None:
    """Write the workspace's `canonical.json`, and print its digest."""
    loaded = where.load()
    written = where.store().write_canonical(loaded.canonical)
    if as_json:
        show_json({"path": str(written), "digest": loaded.digest})
    else:
        print(escape_controls(f"{loaded.digest}  {written}"))


def loops(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Print this one's YAML.")] = None,
    as_json: flags.Json = False,
) -> None:
    """List the built-in loops and team patterns, or print one to copy and edit."""
    from pact.ir.strategy import built_in_graph, built_in_names, built_in_text

    kinds = dict.fromkeys(built_in_names("loops"), "loop") | dict.fromkeys(built_in_names("patterns"), "pattern")
    if name is not None and name not in kinds:
        raise refusal("NAME", f"there is no loop or pattern `{name}`", "unknown-loop", suggestion(name, kinds))
    if as_json:
        show_json({each: {"kind": kinds[each], **built_in_graph(each).data()} for each in ([name] if name else kinds)})
    elif name:
        print(built_in_text(name), end="")
    else:
        for each, kind in kinds.items():
            print(f"{each:<17} {kind:<8} {built_in_graph(each).description}")
