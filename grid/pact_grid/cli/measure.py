"""Commands for what a cell takes of a machine, and the record of what ran."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from pact_grid.cli import flags
from pact_grid.cli.flag_sets import FlagSet
from pact_grid.cli.on_head import repeat_on_head
from pact_grid.cli.output import end, show, show_json
from pact_grid.cli.where import Project

if TYPE_CHECKING:
    from collections.abc import Iterator

    from pact.loader import LoadedWorkspace
    from pact_grid.measure.records import Measurement
    from pact_grid.plan.matrix import Selection


def measure(
    context: typer.Context,
    *,
    selection: Annotated["Selection", FlagSet(flags.selection_of, without=("judge", "fresh"))],
    ceiling: Annotated[
        str | None, Option(metavar="SIZE", help="Run under this hard limit, such as 4GiB or embedded-s.")
    ] = None,
    length: Annotated[
        str | None, Option("--context", metavar="TOKENS", help="Fill requests to this. By default, the contract's.")
    ] = None,
    concurrency: Annotated[
        str | None, Option(metavar="N", help="Requests at once. By default, the contract's, or 1.")
    ] = None,
    cases: Annotated[str | None, Option(metavar="N", help="Only the first N cases of the seeded order.")] = None,
    profile: flags.ProfileName = None,
    gate: Annotated[bool, Option("--gate", help="Exit with 1 unless every cell is shown to fit.")] = False,
    address: flags.OnCluster = None,
    where: flags.AtPath,
    as_json: flags.Json = False,
    on_head: flags.OnHead = False,
) -> None:
    """Measure the memory and speed of each cell on this machine: in fresh processes, offline."""
    from pact.loader.validation import validate_flags
    from pact_grid.cli.progress import TerminalProgress
    from pact_grid.measure.measuring import measure
    from pact_grid.measure.planning import MeasureConditions
    from pact_grid.measure.terminal import show_measurements

    given = {"ceiling": ceiling, "context": length, "concurrency": concurrency, "cases": cases}
    each_flag = (
        validate_flags(MeasureConditions, {name: text}, f"--{name}") for name, text in given.items() if text is not None
    )
    conditions = MeasureConditions(**{name: value for one in each_flag for name, value in one.written().items()})
    found, finished = [], False
    loaded = where.load(profile)
    with TerminalProgress() as display, suppress(KeyboardInterrupt):
        for each in (
            _on_cluster(context, loaded, where, address)
            if address
            else measure(loaded, where.store(), selection, conditions, display)
        ):
            found.append(each)  # One by one, so that an interrupt keeps those that are done.
        finished = all(each.evidence != "not-claimed" for each in found)
    if on_head:
        show_json({"measurements": [each.data() for each in found], "finished": finished})
    elif as_json:
        show_json([each.data() for each in found])
    elif found:
        show(show_measurements(found))
    end(finished, gate and not all(each.fits for each in found))


def _on_cluster(
    context: typer.Context, loaded: "LoadedWorkspace", where: Project, address: str
) -> "Iterator[Measurement]":
    from pact_grid.measure.records import Measurement, keep

    answered, local = repeat_on_head(context, loaded, where, address), where.own_store()
    for each in map(Measurement.model_validate, answered.result["measurements"]):
        answered.fetch([each.run], local)
        keep(each, local)
        yield each
    if not answered.result["finished"]:
        raise KeyboardInterrupt  # It ends here as it did there: with what was measured, and unfinished.


def records(*, run: flags.RunId = None, where: flags.Around, as_json: flags.Json = True) -> None:
    """Print each cell's `pact.run/v1` record, as JSON: digests, decoding, attempts, host and hardware."""
    from pact_grid.report.run_records import run_records

    show_json(run_records(where.store().log(where.find_readable(run))))
