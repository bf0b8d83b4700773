"""`pact discover`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from pact.errors import PactError
from pact_grid.cli import flags
from pact_grid.cli.output import complain, diagnostics_json, show_json
from pact_grid.protocol.text import counted, escape_controls


def discover(
    *,
    path: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="By default, the current folder.")] = None,
    where: flags.FolderOnly,
    as_json: flags.Json = False,
) -> None:
    """List every agent below a folder, with what it can do and what it needs from a host."""
    from pact_grid import discovery

    found = discovery.discover(where.folder / (path or ""))
    if as_json:
        agents = [asdict(agent) | {"ready": not agent.unmet} for agent in found.agents]
        broken = [{"path": at, "diagnostics": diagnostics_json(PactError(*each))} for at, each in found.broken.items()]
        unread = diagnostics_json(PactError(*found.unread))
        show_json({"schema": discovery.SCHEMA, "agents": agents, "broken": broken, "unread": unread})
        return
    for agent in found.agents:
        needs = [f"{need.kind} {need.name}" + " (missing)" * (not need.met) for need in agent.needs]
        lines = {"can": agent.capabilities, "evals": agent.contract.get("evals", ()), "needs": needs}
        print(escape_controls(f"{agent.name}  {agent.kind}{f' on {agent.model}' * bool(agent.model)}  in {agent.path}"))
        for label, words in lines.items():
            if words:
                print(escape_controls(f"  {label}: {', '.join(words)}"))
    complain(PactError(*(faults[0] for faults in found.broken.values()), *found.unread))
    broken_ones = f"; {counted(len(found.broken), 'workspace')} with faults, which `pact check` shows"
    print(counted(len(found.agents), "agent") + broken_ones * bool(found.broken))
