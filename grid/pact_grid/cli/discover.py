"""`pact discover`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from pact.errors import PactError
from pact_grid import api
from pact_grid.cli import flags
from pact_grid.cli.output import diagnostics_json, print_error, print_lines, show_json
from pact_grid.protocol.text import counted


def discover(
    *,
    path: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="By default, the current folder.")] = None,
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
