"""Commands for checking, finding and rewriting workspaces."""

import json
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from pact.errors import PactError, refusal
from pact_grid import api
from pact_grid.cli import flags
from pact_grid.cli.flag_sets import FlagSet
from pact_grid.cli.output import (
    diagnostics_json,
    end,
    print_as,
    print_error,
    print_lines,
    print_result,
    show_json,
    showing_progress,
    tell,
)
from pact_grid.protocol.text import clipped, counted


def check(
    *,
    project: flags.ProjectAtPath,
    profile: flags.ProfileName = None,
    field: Annotated[
        str | None,
        Option(
            "--explain",
            metavar="FIELD",
            help="Say where a value comes from: any field of a profile, `model` or `instructions`.",
        ),
    ] = None,
    judge: Annotated[
        bool, Option("--judge", help="Measure how often the judges agree with the cases that have a labelled answer.")
    ] = False,
    models: Annotated[
        list[str] | None,
        Option(
            "--model",
            metavar="ID",
            help="With `--judge`, try this judge; with `--explain`, only this model. Repeatable.",
        ),
    ] = None,
    selection: Annotated[
        "api.Selection", FlagSet(flags.selection_of, without=("models", "adapters", "judge", "allowed_tools"))
    ],
    ray: flags.Ray = None,
    max_calls: flags.MaxCalls = None,
    max_cost: flags.MaxCost = None,
    as_json: flags.Json = False,
) -> None:
    """Show every fault in a workspace; or with `--judge`, how far its judges can be trusted."""
    selection = replace(selection, models=models or ())
    if field is not None:
        if judge or selection.fresh:
            raise refusal("--explain", "`--judge` and `--fresh` do not go with it", "bad-flag", "drop them")
        found = api.explain(project.load(profile, gradable=False), field, selection)
        print_as(as_json, found, _explanation_lines(found))
        return
    if selection.agents or selection.variants or selection.settings is not None:
        raise refusal("--explain", "`--agent`, `--variant` and `--set` go with it", "bad-flag", "add it, or drop them")
    if judge:
        options, loaded = flags.options_of(ray, None, max_calls, max_cost), project.load(profile, gradable=False)
        with showing_progress(with_scores=False) as progress:
            result = api.check_judges(loaded, project.store(), selection, options, progress)
        print_result(result, as_json, api.show_calibration)
        end(result.finished)
    if selection.models or selection.suites or selection.fresh:
        raise refusal("--judge", "`--model`, `--suite` and `--fresh` go with it", "bad-flag", "add it, or drop them")
    try:
        loaded = project.load(profile)
    except PactError as error:
        if as_json:
            show_json({"ok": False, "diagnostics": diagnostics_json(error)})
        raise
    checked = api.check_workspace(loaded)
    sizes = {
        name: {"cases": cases.total, "scored": len(cases), "waiting": cases.waiting}
        for name, cases in loaded.cases.items()
    }
    data = {"ok": True, "diagnostics": [], "warnings": checked.warnings, "digest": loaded.digest}
    data |= {"agents": checked.variants, "suites": sizes, "files": loaded.files, "strays": loaded.strays}
    print_as(as_json, data, _check_lines(loaded, checked))


def _check_lines(loaded: "api.LoadedWorkspace", checked: "api.WorkspaceCheck") -> Iterator[str]:
    for name, variants in checked.variants.items():
        yield f"agent {name}: {', '.join(variants)}"
    for name, cases in loaded.cases.items():
        scored = f", of which the {len(cases):,} in `test` are scored" if cases.has_splits else ""
        yield f"suite {name}: {counted(cases.total, 'case')}{scored}"
        if cases.waiting:
            yield f"  {counted(len(cases.waiting), 'promoted row')} left out; {cases.waiting[0]}"
    if loaded.strays:
        yield f"not read, being no field: {', '.join(loaded.strays)}"
    yield from (f"warning: {warning}" for warning in checked.warnings)
    yield f"ok: {counted(len(loaded.files), 'file')}, {loaded.digest}"


def _explanation_lines(explanations: "list[api.Explanation]") -> Iterator[str]:
    for each in explanations:
        yield f"{each.field} = {_shown(each.value)}  for {each.subject}"
        rows = [(_shown(layer.value), layer.name, str(layer.place)) for layer in each.layers]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for layer, row in zip(each.layers, rows, strict=True):
            yield f"  {'*' if layer.wins else ' '} " + "  ".join(map(str.ljust, row, widths)).rstrip()
        if each.note or not rows:
            yield f"    {each.note or 'nothing sets it'}"


def _shown(value: object) -> str:
    text = json.dumps(int(value) if isinstance(value, float) and value.is_integer() else value, ensure_ascii=False)
    return clipped(text, 60)


def build(*, project: flags.ProjectAtPath, as_json: flags.Json = False) -> None:
    """Write the workspace's `canonical.json`, and print its digest."""
    loaded = project.load()
    written = project.store().write_canonical(loaded.canonical)
    print_as(as_json, {"path": str(written), "digest": loaded.digest}, [f"{loaded.digest}  {written}"])


def loops(
    name: Annotated[
        str | None,
        Argument(metavar="[NAME]", help="The loop or pattern whose YAML to print. By default, all are listed."),
    ] = None,
    as_json: flags.Json = False,
) -> None:
    """List the built-in loops and team patterns, or print one to copy and edit."""
    found = api.built_in_loops(name)
    if as_json:
        show_json({each.name: {"kind": each.kind, **each.graph.data()} for each in found})
    elif name:
        print(found[0].text, end="")
    else:
        print_lines(f"{each.name:<17} {each.kind:<8} {each.graph.description}" for each in found)


def explode(
    *,
    dest: Annotated[Path, Option("--dest", metavar="DIR", help="A new or empty folder.")],
    project: flags.ProjectAtPath,
    as_json: flags.Json = False,
) -> None:
    """Write a workspace again as a tree of files."""
    _print_reshaped(api.explode(project.load(gradable=False), dest), as_json)


def collapse(
    *,
    output: Annotated[Path, Option("-o", "--output", metavar="FILE", help="A new YAML file.")],
    project: flags.ProjectAtPath,
    as_json: flags.Json = False,
) -> None:
    """Write a workspace again as one file, with its code and media beside it."""
    _print_reshaped(api.collapse(project.load(gradable=False), output), as_json)


def _print_reshaped(written: "api.Reshaped", as_json: bool) -> None:
    print_as(as_json, written, [f"{written.path}: {counted(len(written.files), 'file')}, {written.digest}"])
    if written.left and not as_json:
        tell(f"not copied: {', '.join(written.left)}; `include` names further files that belong to the workspace")


def discover(
    *,
    path: Annotated[
        Path | None, Argument(metavar="[DIR]", help="Where to look. By default, the current folder.")
    ] = None,
    project: flags.ProjectFolder,
    as_json: flags.Json = False,
) -> None:
    """List every agent below a folder, with what it can do and what it needs from a host."""
    found = api.discover(project.folder / (path or ""))
    if as_json:
        agents = [asdict(agent) | {"ready": not agent.unmet} for agent in found.agents]
        broken = [{"path": at, "diagnostics": diagnostics_json(PactError(*each))} for at, each in found.broken.items()]
        unread = diagnostics_json(PactError(*found.unread))
        show_json({"schema": found.schema, "agents": agents, "broken": broken, "unread": unread})
        return
    for agent in found.agents:
        needs = [f"{need.kind} {need.name}" + ("" if need.met else " (missing)") for need in agent.needs]
        facts = {"can": agent.capabilities, "evals": agent.contract.get("evals", ()), "needs": needs}
        model = f" on {agent.model}" if agent.model else ""
        print_lines([f"{agent.name}  {agent.kind}{model}  in {agent.path}"])
        print_lines(f"  {label}: {', '.join(words)}" for label, words in facts.items() if words)
    print_error(PactError(*(faults[0] for faults in found.broken.values()), *found.unread))
    faulty = f"; {counted(len(found.broken), 'workspace')} with faults, which `pact check` shows"
    print(counted(len(found.agents), "agent") + (faulty if found.broken else ""))
