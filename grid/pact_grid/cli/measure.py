"""Commands for what a cell takes of a machine, and the record of what ran."""

from contextlib import suppress
from typing import Annotated, Any

import typer
from typer import Option

from pact_grid import api
from pact_grid.cli import flags, next_command
from pact_grid.cli.flag_sets import FlagSet
from pact_grid.cli.invocation import Typed
from pact_grid.cli.output import end, print_next, show, show_json, showing_progress, tell


def measure(
    context: typer.Context,
    *,
    selection: Annotated["api.Selection", FlagSet(flags.selection_of, without=("judge", "fresh"))],
    ceiling: Annotated[
        str | None,
        Option(
            metavar="SIZE",
            help="Run under this hard limit on memory: a size such as 4GiB, or a class such as embedded-s.",
        ),
    ] = None,
    length: Annotated[
        str | None,
        Option(
            "--context",
            metavar="TOKENS",
            help="Also send requests of this length. By default, the `context` that the contract demands.",
        ),
    ] = None,
    concurrency: Annotated[
        str | None, Option(metavar="N", help="Requests at once. By default, the contract's `slo.concurrency`, or 1.")
    ] = None,
    cases: Annotated[str | None, Option(metavar="N", help="Only N cases, the same each time. By default, all.")] = None,
    profile: flags.ProfileName = None,
    gate: Annotated[
        bool,
        Option(
            "--gate", help="Exit with 1 unless every cell is shown to fit `--ceiling`, or else `contract.hardware`."
        ),
    ] = False,
    address: flags.OnCluster = None,
    project: flags.ProjectAtPath,
    as_json: flags.Json = False,
    typed: Typed,
    on_head: flags.OnHead = False,
) -> None:
    """Measure each cell's memory and speed on this machine.

    Each runs offline, in fresh processes. Cells on hosted models are left out.
    """
    given = {"ceiling": ceiling, "context": length, "concurrency": concurrency, "cases": cases}
    fields: dict[str, Any] = {}
    for name, text in given.items():
        if text is not None:  # One at a time, so that a fault names its own flag.
            fields |= api.validate_flags(api.MeasureConditions, {name: text}, f"--{name}").written()
    conditions, loaded = api.MeasureConditions(**fields), project.load(profile)
    found, finished = [], False
    with showing_progress() as progress, suppress(KeyboardInterrupt):
        if address:
            measurements = api.measure_on_cluster(loaded, project, address, flags.forwarded(context), tell)
        elif on_head:
            measurements = api.measure_on_nodes(loaded, project.store(), selection, conditions, profile, progress)
        else:
            measurements = api.measure(loaded, project.store(), selection, conditions, progress)
        for each in measurements:
            found.append(each)  # One by one, so that an interrupt keeps those that are done.
        finished = all(each.evidence != "not-claimed" for each in found)
    if on_head:
        show_json({"measurements": [each.data() for each in found], "finished": finished})
    elif as_json:
        show_json([each.data() for each in found])
    elif found:
        show(api.show_measurements(found))
        print_next(next_command.after_measurements(typed, found, finished))
    end(finished, gate and not all(each.fits for each in found))


def records(*, run: flags.RunId = None, project: flags.ProjectFlags, as_json: flags.Json = True) -> None:
    """Print the record of how each cell ran, as JSON.

    A `pact.run/v1` record has the digests, decoding, attempts, host and hardware.
    """
    show_json(api.run_records(project.store().log(project.find_readable(run))))
