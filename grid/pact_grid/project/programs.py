"""`pact exec`: finds the app that `pact.lock` binds, and runs a command with that binding."""

import os
from collections.abc import Callable, Sequence

from pact.errors import refusal, suggestion
from pact.loader import LoadedWorkspace
from pact_grid.asking.programs import run_program
from pact_grid.coordinator.progress import Progress
from pact_grid.plan.matrix import Selection
from pact_grid.project.project import Project
from pact_grid.protocol.plan import CellKind
from pact_grid.resolve.lock import FILE, LockEntry, read_lock
from pact_grid.resolve.staleness import under_lock
from pact_grid.tap.passing import Upstreams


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
    loaded = project.load(gradable=False)
    entry = _locked_app(loaded, agent)
    locked = under_lock(loaded, entry.agent, Selection())
    for warning in locked.warnings:
        say(f"warning: {warning}")
    captured = loaded.catalog[entry.model].endpoint if entry.steps else None
    defaults = {"OPENAI_API_BASE": captured, "ANTHROPIC_API_URL": captured.removesuffix("/v1")} if captured else {}
    upstreams = Upstreams.of(upstream, {**({} if upstream else defaults), **os.environ})

    def warn(text: str) -> None:
        say(f"warning: {text}")

    return run_program(locked.loaded, entry.agent, command, locked.selection, upstreams, progress or Progress(), warn)


def _locked_app(loaded: LoadedWorkspace, agent: str | None) -> LockEntry:
    lock = read_lock(loaded.root)
    apps = {each.agent: each for each in (lock.bindings if lock else ()) if each.adapter == CellKind.APP.value}
    if not apps:
        raise refusal(FILE, "it binds no app" if lock else "there is no lock", "no-lock", "run `pact resolve`")
    if agent not in apps and (agent or len(apps) > 1):
        cause = f"the lock binds no app `{agent}`" if agent else "the lock binds several apps"
        raise refusal("--agent", cause, "unknown-agent", suggestion(agent or "", apps))
    return apps[agent or next(iter(apps))]
