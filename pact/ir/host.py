"""What a host owns, and how it takes the place of a workspace's `host: true` entries."""

from collections.abc import Iterator, Mapping
from typing import Any, Self, TypeVar

from pydantic import model_validator

from pact.host_variable import HOST_VARIABLE
from pact.ir.agent import Agent, SingleAgent, Variant
from pact.ir.document import Document, invalid
from pact.ir.model import Model
from pact.ir.skill import SKILL_FILE, SkillSource, is_hosted
from pact.ir.tool import Tool
from pact.ir.workspace import Workspace

BIND_IT = f"name a host that has it, with `--host FILE` or {HOST_VARIABLE}"

Holder = TypeVar("Holder", bound=Workspace | SingleAgent)
_At = tuple[str | int, ...]


class HostEntries(Document):
    """The tools, skills and models of a host, by the names that workspaces know them by."""

    index_file = "host"

    tools: dict[str, Tool] = {}
    """The host's tools, written as in a workspace."""
    skills: dict[str, SkillSource] = {}
    """The host's skills, each written as in a workspace or given as the path of its folder."""
    models: dict[str, Model] = {}
    """The host's models, written as in a catalogue."""

    @model_validator(mode="after")
    def _nothing_borrowed(self) -> Self:
        hollow = [name for name, tool in self.tools.items() if tool.host or not tool.is_live]
        hollow += [name for name, skill in self.skills.items() if is_hosted(skill)]
        hollow += [name for name, model in self.models.items() if model.host]
        if hollow:
            fix = "say how it is reached, as with a tool's `ref` or a model's `endpoint`; `host` is for workspaces"
            raise invalid(f"the host must itself provide `{hollow[0]}`", fix, "bad-host")
        return self


def holders(holder: Workspace | SingleAgent, at: _At = ()) -> Iterator[tuple[_At, Workspace | SingleAgent]]:
    """Everything that may declare tools and skills, with its path."""
    yield at, holder
    for field, key, inner in _inside(holder):
        yield from holders(inner, (*at, field, key))


def _inside(holder: Workspace | SingleAgent) -> Iterator[tuple[str, str | int, SingleAgent]]:
    if isinstance(holder, Workspace):
        yield from (("agents", name, agent) for name, agent in holder.agents.items())
    if isinstance(holder, Agent):
        yield from (("variants", name, variant) for name, variant in holder.variants.items())
    if isinstance(holder, Variant):
        members = enumerate(holder.members or ())
        yield from (("members", at, each) for at, each in members if isinstance(each, SingleAgent))


def bound(holder: Holder, owned: HostEntries) -> Holder:
    """Puts the host's tools and skills in place of those declared with `host: true`, which they keep as a mark."""
    update: dict[str, Any] = {}
    if isinstance(holder.tools, Mapping):
        update["tools"] = {name: _tool(tool, owned.tools.get(name)) for name, tool in holder.tools.items()}
    if isinstance(holder.skills, Mapping):
        update["skills"] = {name: _skill(skill, owned.skills.get(name)) for name, skill in holder.skills.items()}
    for field, key, inner in _inside(holder):
        written = getattr(holder, field)
        update.setdefault(field, list(written) if field == "members" else dict(written))[key] = bound(inner, owned)
    update |= {"members": tuple(update["members"])} if "members" in update else {}
    changed = {field: value for field, value in update.items() if value != getattr(holder, field)}
    return holder.model_copy(update=changed) if changed else holder  # type: ignore[return-value]


def _tool(declared: Tool, owned: Tool | None) -> Tool:
    """The host's tool. The workspace may describe it, stand in for it and add an approval, but never lift one."""
    if not (declared.is_unbound and owned):
        return declared
    fields = ("returns", "timeout", *(() if owned.mcp else ("description", "parameters", "canned")))
    own = {field: value for field in fields if (value := getattr(declared, field))}
    return owned.model_copy(update=own | {"host": True, "approval": declared.approval or owned.approval})


def _skill(declared: Any, owned: Any) -> Any:
    if not is_hosted(declared) or owned is None:
        return declared
    return (owned if isinstance(owned, dict) else {SKILL_FILE: owned}) | {"host": True}
