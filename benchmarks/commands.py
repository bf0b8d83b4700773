"""The CPU time of every command, through the command line and through `pact_grid.api`, at two sizes.

Each figure is one fresh process with its children, from start to exit, so it includes Python's start and the imports.
It is CPU time and not wall time, so that it holds on a shared core; waiting and the endpoint's work are left out.
The commands of a part run in order, and each way and size has a folder of its own. The part `engine` needs llama.cpp
installed and the weights of smollm2-135m on disk, and the part `cluster` starts a Ray on loopback.
"""

import re
import shlex
import sys
import time
from argparse import ArgumentParser
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import product
from pathlib import Path

from typer.main import get_command

from benchmarks.command_list import PARTS, PRELUDE, Command, commands
from benchmarks.endpoint import Endpoint, echo_endpoint
from benchmarks.measuring import PACT, print_table, require, timed
from benchmarks.ray_cluster import ray_dashboard
from benchmarks.service_desk import write_service_desk
from benchmarks.task import scratch
from pact_grid import api
from pact_grid.cli.app import app
from scripts.reference.commands import commands_under

WAYS = ("command line", "API")
GROWTH = 10
_BACKGROUND_SECONDS = 120


def require_every_command(listed: Iterable[Command]) -> None:
    """Exits unless each command of `pact` is timed."""
    known = {name.removeprefix("pact ") for name, _ in commands_under("pact", get_command(app))}
    named = {command.name for command in listed}
    require("commands that are not timed", sorted(known - named), [])
    require("listed names that are no command", sorted(named - known), [])


def cpu_seconds(command: Command, way: str, root: Path, endpoint: Endpoint, dashboard: str) -> float:
    """Runs a command one way in the service desk at `root`, and exits unless it did its work."""
    folder = root / command.folder
    if command.prepare:
        command.prepare(folder, endpoint.url)
    names = dict(zip(("FIRST", "SECOND"), api.Store(root / "desk/.pact").runs(), strict=False))
    names |= {"URL": endpoint.url, "DASHBOARD": dashboard}
    flags, call = (re.sub("|".join(names), lambda name: names[name[0]], text) for text in (command.flags, command.call))
    endpoint.seen()
    env = {"HF_HUB_OFFLINE": "1"} | ({} if command.users_cache else {"XDG_CACHE_HOME": str(root / "cache")})
    if way == "API":
        run = timed(sys.executable, "-P", "-c", PRELUDE + call, cwd=folder, env=env)
    else:
        run = timed(PACT, *command.name.split(), *shlex.split(flags), cwd=folder, env=env, exit_code=command.exit_code)
        if not re.search(command.prints, run.output, re.MULTILINE | re.DOTALL):
            sys.exit(f"{command.title} did not print `{command.prints}`:\n{run.output[-2000:]}")
    calls, deadline = endpoint.seen().calls, time.monotonic() + _BACKGROUND_SECONDS
    while command.in_background and calls < command.calls.start and time.monotonic() < deadline:
        time.sleep(0.1)
        calls += endpoint.seen().calls
    if calls not in command.calls:
        sys.exit(f"{command.title}, by the {way}, made {calls:,} calls, which is not in {command.calls}")
    return run.cpu_seconds


def rows_of(part: str, sizes: tuple[int, int], folder: Path, endpoint: Endpoint) -> Iterator[list[str]]:
    """A row of the table for each command of a part."""
    with ray_dashboard(cpus=len(WAYS) * len(sizes)) if part == "cluster" else nullcontext("") as dashboard:
        for pair in zip(*(commands(part, cases) for cases in sizes), strict=True):
            row = [pair[0].title]
            for way in WAYS:
                few, many = (
                    cpu_seconds(command, way, folder / f"{way}-{cases}", endpoint, dashboard)
                    for command, cases in zip(pair, sizes, strict=True)
                )
                row += [f"{few:.2f}", f"{many:.2f}", f"{many / few:.1f}×"]
            yield row


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=200, help="in each suite at the usual size; a multiple of 100")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="by default, all")
    options = parser.parse_args()
    if options.cases <= 0 or options.cases % 100:
        parser.error("--cases must be a multiple of 100, so that a tenth of each split is wrong")
    sizes, parts = (options.cases, GROWTH * options.cases), [part for part in PARTS if part in options.parts]
    require_every_command(command for part in PARTS for command in commands(part, options.cases))
    if "engine" in parts:
        found = {engine.name: engine.source for engine in api.list_engines()}
        require("where llama.cpp is, which `pact engine install llama.cpp` settles", found["llama.cpp"], "cache")
    with echo_endpoint() as endpoint, scratch() as folder:
        for way, cases in product(WAYS, sizes):
            write_service_desk(folder / f"{way}-{cases}", endpoint.url, cases)
        rows = [row for part in parts for row in rows_of(part, sizes, folder, endpoint)]
    print("Seconds of CPU time, children included, by the cases in each suite.\n")
    columns = (column for way in WAYS for column in (*(f"{way}, {cases:,}" for cases in sizes), "growth"))
    print_table(("Command", *columns), rows)


if __name__ == "__main__":
    main()
