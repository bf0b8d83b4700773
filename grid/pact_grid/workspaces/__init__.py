"""Opens a workspace with the built-in catalogue, and finds its store."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from pact.errors import PactError, refusal
from pact.host_variable import HOST_VARIABLE
from pact.ir.agent import Agent
from pact.ir.contract import Slo
from pact.ir.workspace import Workspace
from pact.loader import Host, LoadedWorkspace, find_workspace, load
from pact.loader.expansion import key_of
from pact_catalog import built_in_models

STORE = ".pact"


def open_workspace(
    path: Path, profile: str | None = None, store: Path | None = None, gradable: bool = True, host: Host | None = None
) -> LoadedWorkspace:
    """The workspace at or around `path`, bound to `host` or else to the one that the environment names.

    A `store` inside it is not read as part of it.
    """
    return load(path, built_in_models(), profile, (store,) if store else (), gradable, host or named_host())


def named_host() -> Host | None:
    return Host.read(Path(name)) if (name := os.environ.get(HOST_VARIABLE)) else None


def open_agent(
    path: Path, agent: str, profile: str | None = None, store: Path | None = None
) -> tuple[LoadedWorkspace, str]:
    """`agent` is a name in the workspace around `path`, or an agent's own file or folder. Cases may lack answers."""
    own = path / agent
    if not (own.is_file() or (own / "agent.yaml").is_file()):
        return open_workspace(path, profile, store, gradable=False), agent
    loaded = open_workspace(own, profile, store, gradable=False)
    folder = own.resolve().parent if own.is_file() and own.stem == "agent" else own.resolve()
    return loaded, next(iter(loaded.workspace.agents)) if len(loaded.workspace.agents) == 1 else key_of(folder)


def with_agent(loaded: LoadedWorkspace, name: str, **fields: Any) -> LoadedWorkspace:
    """As if those fields of one agent had been written so."""
    agents = loaded.written.agents | {name: loaded.written.agents[name].model_copy(update=fields)}
    return loaded.with_workspace(loaded.written.model_copy(update={"agents": agents}))


def with_models_of(ours: LoadedWorkspace, lender: LoadedWorkspace | None) -> LoadedWorkspace:
    """The agents and cases of a workspace that comes with PACT, on a user's models and their limits."""
    if lender is None:
        return ours
    serving = {name: getattr(lender.profile, name) for name in ("limits", "local_limits", "gpu_limits", "serving")}
    return replace(
        lender,
        workspace=ours.workspace.model_copy(update={"models": lender.workspace.models}),
        profile=ours.profile.model_copy(update=serving),
        cases=ours.cases,
    )


def without_limits(loaded: LoadedWorkspace, agents: Iterable[str]) -> LoadedWorkspace:
    """As if those agents had no SLO and no limit on memory, which would turn reuse off and slow a run down."""
    for name in agents:
        contract = loaded.written.agents[name].contract.model_copy(update={"slo": Slo(), "hardware": None})
        loaded = with_agent(loaded, name, contract=contract)
    return loaded


def require_outside_workspace(path: Path, output: Path) -> None:
    """Refuses an `output` that the workspace around `path` would read. The workspace need not be valid."""
    try:
        source = find_workspace(path).resolve()
    except PactError:
        return
    target, own = output.resolve(), {"workspace", "agent", "pact.lock", *Workspace.model_fields, *Agent.model_fields}
    inside = target.relative_to(source).parts[:1] if target.is_relative_to(source) else ()
    if target == source or any(name in own or Path(name).stem in own for name in inside):
        raise refusal(str(output), "this is part of the workspace", "would-overwrite", "choose another path")


def require_folder(loaded: LoadedWorkspace) -> None:
    if not loaded.source.is_dir() or loaded.tree.place_of(("agents",)).file.startswith("agent."):
        fix = "save it as `workspace.yaml` in a folder, or an agent as `agents/NAME/agent.yaml` below one"
        raise refusal(str(loaded.source), "only a workspace that is a folder can take more files", "not-a-tree", fix)


def store_path(path: Path, store: Path | None = None) -> Path:
    """`store`, or `.pact/` of the workspace at or around `path`, which need not be valid."""
    if store is not None:
        return store.resolve()
    if (path / STORE / "runs").is_dir():
        return path.resolve() / STORE
    source = find_workspace(path)
    return (source if source.is_dir() else source.parent) / STORE
