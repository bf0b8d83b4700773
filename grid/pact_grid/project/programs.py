"""`pact exec`: finds the app that `pact.lock` binds, and runs a command with that binding."""

import os
from collections.abc import Callable, Sequence

from pact.errors import refusal, suggestion
from pact.ir.agent import Agent
from pact.ir.precision import askable
from pact.ir.target import App, AppStep
from pact.loader import LoadedWorkspace
from pact_grid.asking.programs import run_program, run_unbound
from pact_grid.coordinator.progress import Progress
from pact_grid.plan.matrix import Selection
from pact_grid.plan.unseen_clients import unseen_in
from pact_grid.project.project import Project
from pact_grid.protocol.plan import REFERENCE, CellKind
from pact_grid.resolve.fingerprints import program_digests
from pact_grid.resolve.lock import FILE, LockEntry, read_lock
from pact_grid.resolve.staleness import LockedSelection, under_lock
from pact_grid.tap.passing import Upstreams

_OF_LOGS = "(the program)"


def exec_program(
    project: Project,
    command: Sequence[str],
    agent: str | None = None,
    upstream: str | None = None,
    progress: Progress | None = None,
    say: Callable[[str], None] = print,
) -> int:
    """Runs a command with the lock's binding of an app, and gives its exit code. `say` is given the warnings.

    Calls that are not bound go to `upstream`; else where the environment says; else where they went when captured.
    """

    def warn(text: str) -> None:
        say(f"warning: {text}")

    name, locked = _locked_app(project.load(gradable=False), agent)
    for warning in locked.warnings:
        warn(warning)
    app = locked.loaded.workspace.agents[name]
    captured = locked.loaded.catalog.get(app.model or "") if app.app and app.app.steps else None
    upstreams = Upstreams.of(upstream, os.environ, captured.endpoint if captured else None)
    for place in unseen_in(app.app, locked.loaded.root):
        warn(f"PACT cannot see the calls of {place}, so they go where they went before")
    if _is_edited(locked.loaded, name):
        warn("the program's code has changed since its proof, so no step is moved; run `pact resolve`")
        return run_unbound(command, upstreams)
    return run_program(locked.loaded, name, command, locked.selection, upstreams, progress or Progress(), warn)


def _is_edited(loaded: LoadedWorkspace, app: str) -> bool:
    """Words that are added to a prompt beside a variable still fit its step, so only the code can tell."""
    entry = lock.binding(app) if (lock := read_lock(loaded.root)) else None
    return bool(entry and any(entry.digests.get(part) != now for part, now in program_digests(loaded, app).items()))


def _locked_app(loaded: LoadedWorkspace, agent: str | None) -> tuple[str, LockedSelection]:
    if not (lock := read_lock(loaded.root)):
        raise refusal(FILE, "there is no lock", "no-lock", "run `pact resolve`")
    apps = [each.agent for each in lock.bindings if each.adapter == CellKind.APP.value]
    if agent not in apps and (agent or len(apps) > 1):
        cause = f"the lock binds no app `{agent}`" if agent else "the lock binds several apps"
        raise refusal("--agent", cause, "unknown-agent", suggestion(agent or "", apps))
    if apps:
        return agent or apps[0], under_lock(loaded, agent or apps[0], Selection())
    steps = {name for name, each in loaded.workspace.agents.items() if each.step}
    if not (entries := [each for each in lock.bindings if each.agent in steps and each.adapter == REFERENCE]):
        raise refusal(FILE, "it binds no app and no step", "no-lock", "run `pact resolve`")
    return _OF_LOGS, _of_single_steps(loaded, entries)


def _of_single_steps(loaded: LoadedWorkspace, entries: Sequence[LockEntry]) -> LockedSelection:
    """An app made of steps that were each resolved alone, as those of a log are."""
    agents, warnings = loaded.written.agents, ["the lock has each step's own proof, and none of the whole program"]
    steps = {name: AppStep(agent=name) for name, each in agents.items() if each.step}
    for each in entries:
        loaded, _, stale, _ = under_lock(loaded, each.agent, Selection())
        warnings += stale
        precision = askable(each.precision)
        steps[each.agent] = AppStep(agent=each.agent, variant=each.variant, model=each.model, precision=precision)
    app = Agent(
        model=agents[entries[0].agent].model or entries[0].model, app=App(command=("true",), processes=1, steps=steps)
    )
    loaded = loaded.with_workspace(loaded.written.model_copy(update={"agents": agents | {_OF_LOGS: app}}))
    engines = {each.engine for each in entries if each.engine}
    return LockedSelection(loaded, Selection(engine=engines.pop() if len(engines) == 1 else "auto"), tuple(warnings))
