"""Opens one agent for `pact run`, as `pact.lock` binds it."""

from dataclasses import dataclass

from pact.loader import LoadedWorkspace
from pact_grid.plan.matrix import Selection
from pact_grid.project.project import Project
from pact_grid.resolve.staleness import under_lock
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
