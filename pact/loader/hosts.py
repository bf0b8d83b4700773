"""A host: the runtime that owns the tools, skills and models which workspaces declare with `host: true`."""

import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pact.errors import Diagnostic, PactError, Place, refusal
from pact.ir.host import HostEntries, holders
from pact.ir.skill import SKILL_FILE, SkillSource
from pact.ir.workspace import Workspace
from pact.loader.code_files import named_files
from pact.loader.expansion import Expander
from pact.loader.nodes import SourceNode, node_of
from pact.loader.shapes import shape_of
from pact.loader.validation import validate

_THE_HOSTS_TO_SAY = ("mcp", "http", "ref", "command", "read_only", "idempotent", "revision")


@dataclass(frozen=True)
class Host:
    """The tools, skills and models that a runtime provides to workspaces. Build one with `read` or `of`."""

    owned: HostEntries
    root: Path
    """Its paths start here, and its commands run here."""
    tree: SourceNode = field(repr=False)
    source: Path | None = None
    """The file or folder that it was read from."""
    files: tuple[str, ...] = ()
    """Those below `root` that were read, or that its tools run."""

    @classmethod
    def read(cls, path: Path) -> "Host":
        """Reads a file of `tools`, `skills` and `models`, or a folder that expands to one. It runs no code."""
        if not path.exists():
            raise refusal(str(path), "there is no such file or folder for the host", "bad-host", "check the path")
        source = path.resolve()
        expander = Expander(source if source.is_dir() else source.parent)
        try:
            return _host(expander.expand(source, shape_of(HostEntries)), expander, source)
        except PactError as error:
            # Its places are shown beside the workspace's, which start from another folder.
            folder = path if path.is_dir() else path.parent
            raise PactError(*(each.below(folder.as_posix()) for each in error.diagnostics)) from None

    @classmethod
    def of(
        cls,
        tools: Mapping[str, Mapping[str, Any] | Callable[..., Any]] | None = None,
        skills: Mapping[str, Mapping[str, Any] | str | Path] | None = None,
        models: Mapping[str, Mapping[str, Any]] | None = None,
        root: Path = Path(),
    ) -> "Host":
        """Builds a host from entries like those of its file. A function may stand for a tool, or for its `ref`."""
        given = {"tools": {name: _tool(name, tool) for name, tool in (tools or {}).items()}}
        given["skills"] = {name: str(each) if isinstance(each, Path) else each for name, each in (skills or {}).items()}
        given["models"] = dict(models or {})
        return _host(node_of(given, Place("the host")), Expander(root.resolve()), None)


def _tool(name: str, tool: Mapping[str, Any] | Callable[..., Any]) -> Any:
    entry = {"ref": tool} if callable(tool) else tool
    if not isinstance(entry, Mapping) or not callable(function := entry.get("ref")):
        return entry
    module, own_name = getattr(function, "__module__", ""), getattr(function, "__qualname__", "")
    if getattr(sys.modules.get(module), own_name, None) is not function:
        fix = "define it at the top of a module, or serve it over `http` or `mcp`"
        raise refusal("the host", f"a worker could not import the tool `{name}` by its name", "bad-host", fix)
    return {**entry, "ref": f"{module}:{own_name}"}


def _host(tree: SourceNode, expander: Expander, source: Path | None) -> Host:
    root, diagnostics = expander.root, expander.diagnostics
    if (skills := tree.child("skills")) and isinstance(skills.value, dict):
        skills.value = {name: _skill(node, expander) for name, node in skills.value.items()}
    if (owned := validate(tree, HostEntries, diagnostics, [])) is not None:
        expander.files += named_files(owned.data(), root, tree, diagnostics)
    if owned is None or diagnostics:
        raise PactError(*diagnostics)
    models = {
        name: model.model_copy(update={field: str((root / path).resolve()) for field, path in paths.items()})
        for name, model in owned.models.items()
        if (paths := model.local_paths())
    }
    owned = owned.model_copy(update={"models": owned.models | models})
    return Host(owned, root, tree, source, tuple(dict.fromkeys(expander.files)))


def _skill(node: SourceNode, expander: Expander) -> SourceNode:
    """Reads a skill that is given by its path. One line of text is a path, since a skill has at least three."""
    if not isinstance(node.value, str) or "\n" in node.value:
        return node
    path = (expander.root / Path(node.value).expanduser()).resolve()
    path = path.parent if path.name == SKILL_FILE else path
    if not path.is_file() and not (path / SKILL_FILE).is_file():
        fix = f"give the path of a folder that has a `{SKILL_FILE}`, from the host's own"
        expander.diagnostics.append(Diagnostic(node.place, f"there is no skill at `{node.value}`", "bad-skill", fix))
        return SourceNode(Expander.UNREAD, node.place)
    inside = path.is_relative_to(expander.root) and path != expander.root
    reader = expander if inside else Expander(path.parent)
    read = reader.expand(path, shape_of(SkillSource))
    expander.diagnostics += [] if inside else reader.diagnostics
    return SourceNode(read.value, node.place)


def host_override_faults(workspace: Workspace, tree: SourceNode) -> Iterator[Diagnostic]:
    """A fault wherever a workspace sets what only the host may: a tool's source or safety, or a model's fields."""
    for name, model in workspace.models.catalog.items():
        for said in (each for each in model.written() if model.host and each not in ("host", "description")):
            yield _the_hosts(tree.place_of(("models", "catalog", name, said)), name, said)
    for at, holder in holders(workspace):
        for name, tool in holder.tools.items() if isinstance(holder.tools, Mapping) else ():
            for said in (each for each in _THE_HOSTS_TO_SAY if tool.host and getattr(tool, each)):
                yield _the_hosts(tree.place_of((*at, "tools", name, said)), name, said)


def _the_hosts(place: Place, name: str, said: str) -> Diagnostic:
    return Diagnostic(place, f"`{name}` is the host's, and so is its `{said}`", "invalid-value", f"remove `{said}`")
