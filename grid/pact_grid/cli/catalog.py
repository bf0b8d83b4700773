"""`pact catalog`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from pact.errors import PactError
from pact_grid.cli import flags
from pact_grid.cli.output import show, show_json
from pact_grid.cli.where import Project
from pact_grid.protocol.text import escape_controls

if TYPE_CHECKING:
    from pact.ir.agent import Agent
    from pact.ir.model import Model


def _catalog(where: Project) -> tuple[Mapping[str, "Model"], Mapping[str, "Agent"]]:
    """With the workspace's agents. Outside a workspace there are the built-in models."""
    from pact_catalog import built_in_models

    try:
        loaded = where.load(gradable=False)
    except PactError as error:
        if where.folder != Path() or error.diagnostics[0].rule != "no-workspace":
            raise
        return built_in_models(), {}
    return loaded.catalog, loaded.workspace.agents


def list_(
    *,
    predicate: flags.Predicate = None,
    strict: flags.Strict = False,
    providers: Annotated[
        list[str] | None, Option("--provider", metavar="NAME", help="Also this provider's hosted models. Repeatable.")
    ] = None,
    where: flags.FolderOnly,
    as_json: flags.Json = False,
) -> None:
    """List the models, and say why each that a predicate excludes is excluded."""
    from pact_catalog.listing import list_models
    from pact_grid.report.catalog import entry_json, show_entries

    entries = list_models(_catalog(where)[0], predicate, strict, providers or ())
    if as_json:
        excluded = [{"id": entry.id, "reasons": entry.excluded} for entry in entries if entry.excluded]
        show_json({"models": [entry_json(entry) for entry in entries if not entry.excluded], "excluded": excluded})
    else:
        show(show_entries(entries, predicate))


def show_(
    *,
    name: Annotated[str, Argument(metavar="ID", help="A model of the catalogue, or LiteLLM's `provider/model`.")],
    predicate: flags.Predicate = None,
    strict: flags.Strict = False,
    where: flags.FolderOnly,
    as_json: flags.Json = False,
) -> None:
    """Show a model's figures with their provenance, and which of the agents' contracts exclude it."""
    from pact_catalog.listing import find_model, shortfalls
    from pact_grid.report.catalog import entry_json, show_entry

    catalog, agents = _catalog(where)
    entry = find_model(catalog, name, predicate, strict)
    demands = {agent: document.contract.capabilities for agent, document in agents.items()}
    contracts = {agent: shortfalls(entry.model, demand, strict) for agent, demand in demands.items() if demand}
    if as_json:
        show_json(entry_json(entry) | {"contracts": contracts})
    else:
        verdicts = {f"the contract of `{agent}`": reasons for agent, reasons in contracts.items()}
        show(show_entry(entry, verdicts | ({"--where": entry.excluded} if predicate else {})))


def record(*, run: flags.RunId = None, where: flags.Around, as_json: flags.Json = False) -> None:
    """Write a run's scores and speeds back as figures of its models, with the run as their source."""
    from pact_grid.authoring.figures import record_figures

    written = record_figures(where.load(), where.store(), where.find_readable(run))
    if as_json:
        figures = {name: each.data() for name, each in written.figures.items()}
        show_json({"run": written.run, "file": written.file, "figures": figures})
        return
    for name, each in written.figures.items():
        parts = [f"{suite} {figure.score:g}" for suite, figure in each.benchmarks.items()]
        parts += [f"{each.slo.throughput} tokens/s with {each.slo.concurrency:g} in flight"] * bool(each.slo)
        print(escape_controls(f"{name}: {', '.join(parts)}"))
    print(f"wrote {written.file}")
