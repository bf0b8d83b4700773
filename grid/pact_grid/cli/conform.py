"""`pact conform`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from pact.errors import PactError
from pact_grid.cli import flags
from pact_grid.cli.flag_sets import FlagSet
from pact_grid.cli.on_head import repeat_on_head
from pact_grid.cli.output import end, fields_of, show, show_json

if TYPE_CHECKING:
    from pact_grid.coordinator.execution import Options


class LevelChoice(StrEnum):
    L0 = "L0"
    L1 = "L1"
    L2 = "L2"
    L3 = "L3"
    L4 = "L4"


class ConformFormatChoice(StrEnum):
    TERMINAL = "terminal"
    MD = "md"


def conform(
    context: typer.Context,
    *,
    adapters: flags.Adapters = None,
    level: Annotated[
        LevelChoice, Option("--level", help="The level to reach. FlagSet L2 on, a model is called.")
    ] = LevelChoice.L4,
    model: Annotated[str | None, Option("--model", metavar="ID", help="For L2; by default, the workspace's.")] = None,
    agents: Annotated[
        list[str] | None, Option("--agent", metavar="NAME", help="For L2, this agent of yours. Repeatable.")
    ] = None,
    epsilon: Annotated[float, Option("--epsilon", min=0.001, max=0.25, help="How far apart scores may be.")] = 0.05,
    engine: flags.EngineName = "auto",
    options: Annotated["Options", FlagSet(flags.options_of, without=("max_gpus",))],
    address: flags.OnCluster = None,
    form: Annotated[ConformFormatChoice, Option("--format", help="How to write it.")] = ConformFormatChoice.TERMINAL,
    where: flags.Around,
    as_json: flags.Json = False,
) -> None:
    """Test each adapter against its lattice and against `reference`."""
    from pact_grid.cli.progress import TerminalProgress
    from pact_grid.conformance import matrix, suite
    from pact_grid.conformance.result import Conformance
    from pact_grid.store.store import Store
    from pact_grid.workspaces import STORE

    try:
        workspace, runs = where.load(), where.store()
    except PactError as error:
        if agents or address or where.folder != Path() or error.diagnostics[0].rule != "no-workspace":
            raise
        workspace, runs = None, Store(where.store_folder or Path(STORE))
    if address and workspace:
        answered = repeat_on_head(context, workspace, where, address)
        result = Conformance.model_validate(answered.result)
        answered.fetch(result.runs, local := where.own_store())
        result.keep_in(local)
    else:
        scope = suite.ConformScope(adapters or (), level.value, model, agents or (), engine, epsilon)
        with TerminalProgress() as display:
            result = suite.conform(workspace, runs, scope, options, display)
    if as_json:
        show_json(fields_of(result))
    elif form is ConformFormatChoice.MD:
        print(matrix.conformance_sections(result).markdown())
    else:
        show(matrix.conformance_sections(result).text())
    end(result.finished, not result.passed)
