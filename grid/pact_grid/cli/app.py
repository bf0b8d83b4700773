"""The tree of commands."""

from typing import Annotated

import typer

from pact import __version__
from pact_grid.cli import (
    ask,
    authoring,
    catalog,
    cluster,
    conform,
    discover,
    exchange,
    measure,
    optimize,
    packs,
    read,
    reshape,
    resolve,
    run,
    setting_up,
    trust,
    write,
)
from pact_grid.cli.flags import Folder, StoreFolder, Where
from pact_grid.cli.host_flag import WithHost


def _group(description: str) -> typer.Typer:
    return typer.Typer(
        help=description,
        cls=WithHost,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )


app = _group("Find out whether an agent still works on a smaller model, and on what hardware.")
grid = _group("Run every agent × variant × model × adapter.")
models = _group("See the models on offer, and what is known of them.")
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
    context.obj = Where(folder, store)


for command in (setting_up.init, setting_up.doctor, write.check, write.build, write.loops):
    app.command()(command)
app.command()(reshape.explode)
app.command()(reshape.collapse)
app.command("run")(ask.ask)
app.command()(read.report)
app.command()(read.diff)
app.command()(read.sql)
app.command()(optimize.optimize)
app.command()(measure.measure)
app.command()(resolve.resolve)
app.command()(conform.conform)
for helper in (authoring.trace, authoring.label, authoring.promote, authoring.record):
    app.command()(helper)
for signing in (trust.keygen, trust.seal, trust.verify):
    app.command()(signing)
app.command("import")(exchange.import_)
app.command()(exchange.export)
app.command()(discover.discover)
app.add_typer(grid, name="grid")
grid.command()(run.plan)
grid.command()(run.run)
grid.command()(run.resume)
for remote in (cluster.submit, cluster.status, cluster.logs, cluster.cancel, cluster.fetch):
    grid.command()(remote)
grid.command()(read.runs)
grid.command()(measure.records)
app.add_typer(models, name="catalog")
models.command("list")(catalog.list_)
models.command("show")(catalog.show_one)
models.command()(catalog.record)
app.add_typer(pack, name="pack")
for on_a_pack in (packs.export, packs.inspect, packs.verify, packs.sign):
    pack.command()(on_a_pack)
pack.command("import")(packs.import_)
pack.add_typer(pack_index, name="index")
pack_index.command("create")(packs.create_index)
pack_index.command("verify")(packs.verify_index)
pack_index.command()(packs.install)
