"""The tree of commands."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from pact import __version__
from pact_grid.cli import (
    ask,
    authoring,
    capture,
    catalog,
    cluster,
    conform,
    engines,
    exchange,
    execute,
    measure,
    optimize,
    packs,
    resolve,
    run,
)
from pact_grid.cli import evidence as trust
from pact_grid.cli import reports as read
from pact_grid.cli import setup as setting_up
from pact_grid.cli import workspace as write
from pact_grid.cli.flag_sets import with_flag_sets
from pact_grid.cli.flags import Folder, StoreFolder
from pact_grid.cli.hints import CommandWithHints
from pact_grid.cli.host_flag import GroupWithHostFlag
from pact_grid.cli.overview import GroupByJob


def _group(description: str, kind: type[GroupWithHostFlag] = GroupWithHostFlag) -> typer.Typer:
    return typer.Typer(
        help=description,
        cls=kind,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )


app = _group("Find out whether an agent still works on a smaller model, and on what hardware.", GroupByJob)
grid = _group("Run every agent × variant × model × adapter, here or on a cluster.")
models = _group("See the models on offer, and what is known of them.")
engine = _group("Install the engines that serve weights, and see which this machine has.")
pack = _group("Move suites between teams, as zip files that can be checked and signed.")
pack_index = _group("List packs in a folder, and install from the list.")


def _version(wanted: bool) -> None:
    if wanted:
        print(f"pact {__version__}")
        raise typer.Exit


@app.callback()
def _before(
    context: typer.Context,
    folder: Folder = None,
    store: StoreFolder = None,
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Print the version.")] = False,
) -> None:
    context.obj = folder or Path(), store


def _add(group: typer.Typer, *commands: Callable[..., None], name: str | None = None) -> None:
    """Adds commands to a group. By default, each is named for its function, less a final underscore."""
    for command in commands:
        group.command(name or command.__name__.removesuffix("_"), cls=CommandWithHints)(with_flag_sets(command))


_add(app, setting_up.init, setting_up.doctor, write.check, write.build, write.loops, write.explode, write.collapse)
_add(app, ask.ask, name="run")
_add(app, read.report, read.diff, read.sql, optimize.optimize, measure.measure, resolve.resolve, conform.conform)
_add(app, capture.capture, execute.exec_, authoring.trace, authoring.label, authoring.promote, authoring.record)
_add(app, trust.keygen, trust.seal, trust.verify, exchange.import_, exchange.export, write.discover)
app.add_typer(grid, name="grid")
_add(grid, run.plan, run.run, run.resume, cluster.submit, cluster.status, cluster.logs, cluster.cancel, cluster.fetch)
_add(grid, read.runs, read.prune, measure.records)
app.add_typer(models, name="catalog")
_add(models, catalog.list_, catalog.show_, catalog.record)
app.add_typer(engine, name="engine")
_add(engine, engines.install, engines.list_)
app.add_typer(pack, name="pack")
_add(pack, packs.export, packs.inspect, packs.verify, packs.sign, packs.import_)
pack.add_typer(pack_index, name="index")
_add(pack_index, packs.create_index, name="create")
_add(pack_index, packs.verify_index, name="verify")
_add(pack_index, packs.install)
