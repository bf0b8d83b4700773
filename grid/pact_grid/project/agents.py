"""`pact run`: opens one agent as `pact.lock` binds it, and asks it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from pact.loader import LoadedWorkspace
from pact_grid.asking import AskResult, Earlier, ask
from pact_grid.coordinator.progress import Progress
from pact_grid.plan.matrix import Selection
from pact_grid.project.project import Project
from pact_grid.resolve.staleness import under_lock
from pact_grid.store.store import Store
from pact_grid.workspaces import open_agent


@dataclass(frozen=True)
class BoundAgent:
    """An agent with the variant, model and adapter that it is to run on: the arguments of `ask`."""

    loaded: LoadedWorkspace
    name: str
    selection: Selection
    warnings: tuple[str, ...] = ()
    """How the workspace has changed since the lock was written."""


def bind_agent(
    project: Project, agent: str, selection: Selection, profile: str | None = None, use_lock: bool = True
) -> BoundAgent:
    """Opens an agent by its name, file or folder. The lock binds it, unless `selection` chooses otherwise."""
    loaded, name = open_agent(project.folder, agent, profile, project.store_folder)
    if not use_lock:
        return BoundAgent(loaded, name, selection)
    locked = under_lock(loaded, name, selection, profile)
    return BoundAgent(locked.loaded, name, locked.selection, locked.warnings)


def ask_agent(
    project: Project,
    agent: str,
    text: str | TextIO,
    selection: Selection = Selection(),
    profile: str | None = None,
    use_lock: bool = True,
    progress: Progress | None = None,
    write: Callable[[str], None] | None = None,
    attachments: Sequence[Path] = (),
    say: Callable[[str], None] = print,
    variables: Mapping[str, str] | None = None,
    earlier: Earlier = (),
) -> tuple[AskResult, Store]:
    """Does `bind_agent` and then `ask`. Gives the result, and the store that `resume_ask` would take."""
    bound = bind_agent(project, agent, selection, profile, use_lock)
    for warning in bound.warnings:
        say(f"warning: {warning}")
    text = text if isinstance(text, str) else text.read().rstrip("\n")
    store = project.store_in(bound.loaded.root)
    result = ask(
        bound.loaded, bound.name, text, bound.selection, progress, write, attachments, store, variables, earlier
    )
    return result, store
