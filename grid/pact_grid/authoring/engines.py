"""`pact engine`: the engines that this machine has, and installing one."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from rich.text import Text

from pact.errors import PactError, require_known
from pact.plugins import plugin_names
from pact_grid.authoring.diagnosis import Status
from pact_grid.coordinator.progress import Progress
from pact_grid.engines.engine import Device, engine_named, find_install, install_fix, variable_for
from pact_grid.engines.installers.cache import cannot_install, user_cache
from pact_grid.report.terminal import stacked, styled, table


@dataclass(frozen=True)
class EngineStatus:
    """An engine as a run on this machine would find it."""

    name: str
    status: Status
    version: str | None = None
    devices: tuple[Device, ...] = ()
    command: str | None = None
    source: Literal["variable", "PATH", "cache"] | None = None
    """Where its command was found."""
    problem: str | None = None
    fix: str | None = None


def list_engines() -> list[EngineStatus]:
    """Every engine that PACT knows, installed or not. It starts no server, and uses no network."""
    return [engine_status(name) for name in plugin_names("engines")]


def install_engine(name: str, force: bool = False, progress: Progress | None = None) -> EngineStatus:
    """Installs an engine in the user's cache, once, and returns it as runs will find it.

    An engine that its variable names or that is on `PATH` is used instead. With `force`, ours is installed even so.
    """
    require_known("pact engine install", "engine", name, plugin_names("engines"))
    engine, say, variable = engine_named(name), (progress or Progress()).say, variable_for(name)
    found = engine_status(name)
    if found.status == "ok" and found.source != "cache" and not force:
        say(f"{name}: nothing is installed, since {found.command} is used")
        return found
    if not hasattr(engine, "install"):
        if found.status == "ok":
            return found
        raise cannot_install(name, "its plug-in has no install step", engine.install_hint)
    if os.environ.get(variable) and not force:
        if found.status == "ok":
            return found
        raise cannot_install(name, f"{variable} names no working command, and would hide ours", f"unset {variable}")
    installed = engine.install(say)
    found = engine_status(name)
    if found.status != "ok" and not os.environ.get(variable):
        cause = f"it is installed, and does not run here: {found.problem or installed or 'it is not found'}"
        raise cannot_install(name, cause, f"delete its folder in {user_cache()}, and run this again")
    if installed and found.command != str(installed):
        say(f"{name}: runs will use it only with {variable}={installed}")
    return found


def show_engines(engines: list[EngineStatus]) -> Text:
    """The engines as a table, and then how to get those that are lacking."""
    rows = [
        [each.name, each.status, each.version or "", ", ".join(each.devices), each.command or each.problem or ""]
        for each in engines
    ]
    fixes = [styled(f"{each.name}: {each.fix}") for each in engines if each.fix]
    lines = table([["engine", "status", "version", "serves on", "command"], *rows])
    return stacked([*lines, Text(), *fixes] if fixes else lines)


def engine_status(name: str) -> EngineStatus:
    try:
        install = find_install(name)
    except PactError as error:
        return EngineStatus(name, "broken", problem=error.diagnostics[0].cause, fix=error.diagnostics[0].fix)
    is_named = os.environ.get(variable := variable_for(name))
    if install is None:
        problem = f"{variable} names no working command" if is_named else None
        return EngineStatus(name, "missing", problem=problem, fix=install_fix(name))
    is_ours = Path(install.command).is_relative_to(user_cache())
    source: Literal["variable", "PATH", "cache"] = "variable" if is_named else "cache" if is_ours else "PATH"
    return EngineStatus(name, "ok", install.version, install.devices, str(install.command), source)
