"""`pact catalog`."""

from typing import Annotated

from typer import Argument, Option

from pact_grid import api
from pact_grid.cli import flags
from pact_grid.cli.output import print_as, show, show_json


def list_(
    *,
    predicate: flags.Predicate = None,
    strict: flags.Strict = False,
    providers: Annotated[
        list[str] | None, Option("--provider", metavar="NAME", help="Also this provider's hosted models. Repeatable.")
    ] = None,
    project: flags.ProjectFolder,
    as_json: flags.Json = False,
) -> None:
    """List the models, and with `--where` say why any is excluded."""
    rows = api.list_catalog(project, predicate, strict, providers or ())
    if as_json:
        excluded = [{"id": row.id, "reasons": row.excluded} for row in rows if row.excluded]
        show_json({"models": [api.entry_json(row) for row in rows if not row.excluded], "excluded": excluded})
    else:
        show(api.show_entries(rows, predicate))


def show_(
    *,
    name: Annotated[str, Argument(metavar="ID", help="A model of the catalogue, or LiteLLM's `provider/model`.")],
    predicate: flags.Predicate = None,
    strict: flags.Strict = False,
    project: flags.ProjectFolder,
    as_json: flags.Json = False,
) -> None:
    """Show a model's figures with their provenance, and which of the agents' contracts exclude it."""
    model = api.describe_model(project, name, predicate, strict)
    if as_json:
        show_json(api.entry_json(model.row) | {"contracts": model.contracts})
    else:
        verdicts = {f"the contract of `{agent}`": reasons for agent, reasons in model.contracts.items()}
        show(api.show_entry(model.row, verdicts | ({"--where": model.row.excluded} if predicate else {})))


def record(*, run: flags.RunId = None, project: flags.ProjectFlags, as_json: flags.Json = False) -> None:
    """Write a run's scores and speeds back as figures of its models, with the run as their source."""
    written = api.record_figures(project.load(), project.store(), project.find_readable(run))
    lines = []
    for name, each in written.figures.items():
        parts = [f"{suite} {figure.score:g}" for suite, figure in each.benchmarks.items()]
        if each.slo:
            parts.append(f"{each.slo.throughput} tokens/s with {each.slo.concurrency:g} in flight")
        lines.append(f"{name}: {', '.join(parts)}")
    figures = {name: each.data() for name, each in written.figures.items()}
    print_as(as_json, {"run": written.run, "file": written.file, "figures": figures}, [*lines, f"wrote {written.file}"])
