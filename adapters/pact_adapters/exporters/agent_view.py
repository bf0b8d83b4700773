"""What the exporters read alike of an agent: its members, its model, its settings and its system message."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from pact.errors import refusal
from pact.exchange.exporter import Subject
from pact.exchange.source import Part
from pact.exchange.target_map import TargetMap
from pact.harness.prompt import opening
from pact.ir.document import is_extension
from pact.ir.graph import SELF, Graph
from pact.ir.skill import read_skill
from pact.ir.strategy import Strategy
from pact.plugins import plugin_names
from pact_adapters.importers.goose_recipe.prompts import SOURCE
from pact_adapters.importers.manifest_fields import first, is_plain_url
from pact_adapters.importers.teams import delegation

NO_URL = "https://agent.invalid/"
"""A name that is reserved never to resolve."""


class AdvertisedSkill(NamedTuple):
    """Something that an agent offers to those who look for one."""

    kind: str
    name: str
    description: str
    tags: tuple[str, ...] = ()


@dataclass(frozen=True)
class AgentView:
    """The agent that is exported, or one of its members: as it is written, and as it runs."""

    subject: Subject
    name: str
    part: Part
    strategy: Strategy
    """As it runs, with the defaults of the profile."""
    team: "AgentView | None" = None

    @classmethod
    def of(cls, subject: Subject) -> "AgentView":
        return cls(subject, subject.name, subject.agent, subject.strategy)

    def members(self) -> list["AgentView"]:
        agents = self.subject.root["agents"]
        parts = [agents[each.value] if each.is_a(str) else each for each in self.part["members"]]
        pairs = zip(parts, self.strategy.members, strict=False)
        return [AgentView(self.subject, member.name, part, member, self) for part, member in pairs]

    def lineage(self) -> list["AgentView"]:
        """Itself, then the teams above it, from which it has the model and the settings that it does not give."""
        return [self, *(self.team.lineage() if self.team else ())]

    def enlist(self, number: int, to: str) -> None:
        """Accounts for the name of a member that the result holds."""
        member = self.part["members"][number]
        (member if member.is_a(str) else member["name"]).take(to)

    def lead(self) -> str | None:
        """Its lead (`self` or a member), if its graph is the one that an import gives a lead and its workers."""
        names = (SELF, *(member.name for member in self.strategy.members)) if self.part["graph"] else ()
        return next((name for name in names if is_graph(self.part["graph"], delegation(name))), None)

    def own_extensions(self) -> dict[str, Part]:
        """Its `x-` fields, less what an import preserved: that may hold prompts and inner addresses."""
        imported = {SOURCE, *(f"x-{format}" for format in plugin_names("importers"))}
        return {key: part for key, part in self.part.items() if is_extension(key) and key not in imported}

    def require_definition(self, format: str) -> None:
        for field in ("remote", "app"):
            if self.part[field]:
                fix = "export a variant with instructions, or use `--to a2a` or `--to bud-record`"
                raise self.part[field].refusal(f"has its own strategy, which {format} cannot define", fix)

    def take_usual_loop(self, to: str) -> None:
        """Marks its loop as mapped, if that is the one of every runtime: tools are called until the model answers."""
        if self.part["loop"].value == "react" or (self.part["loop"].value == "direct" and not self.part["tools"]):
            self.part["loop"].take(to)

    def copy_settings(self, target: TargetMap, places: Mapping[str, tuple[str, ...]]) -> None:
        """Writes the settings that it runs with, so that the profile's defaults hold elsewhere too."""
        settings = self.strategy.settings.model_dump(mode="json", exclude_none=True)
        for name in filter(settings.__contains__, places):
            target.put(settings[name], *places[name])
            for holder in (*(each.part for each in self.lineage()), *self.subject.root["profiles"].children()):
                holder["settings"][name].take(target.to(*places[name]))

    def omit_settings(self, reason: str) -> None:
        self.part["settings"].explain(reason)
        if unwritten := [name for name in self.strategy.settings.decoding() if not self.part["settings"][name]]:
            self.subject.notes.append(f"`{self.name}` goes without its default {', '.join(unwritten)}: {reason}")

    def take_model(self, to: str) -> None:
        """Marks its model as mapped, for a result that names the model of the catalogue's `provider`."""
        self.subject.model(self.part)["provider"].take(to)
        self.part["model"].take(to)

    def served_name(self) -> str:
        """What a server would call the model. A folder's path says nothing elsewhere, and a LoRA is not its base."""
        entry = self.subject.model(self.part)
        for part in (self.part["model"], entry):
            part.explain("the format names a provider's model, and cannot say where another is")
        name = first(entry["provider"], entry["name"], entry["weights"]).value
        return str(entry.keys[-1] if not name or entry["lora"] or name.startswith((".", "/", "~")) else name)

    def advertised(self, to: str) -> list[AdvertisedSkill]:
        """Its skills, members and imported capabilities. The result names its members at `to`."""
        found = []
        for name, skill in self.part["skills"].items():
            written = skill["description"].value if skill["host"] else read_skill(skill.value).description
            found.append(AdvertisedSkill("skill", name, str(written or "")))
            skill.lose("only its name and what it is for are published")
        for number, member in enumerate(self.members()):
            found.append(AdvertisedSkill("member", member.name, member.strategy.description))
            self.enlist(number, to)
        for format in ("x-bud", "x-ossa"):
            for each in first(self.part[format]["spec"]["capabilities"], self.part[format]["capabilities"]).children():
                if (name := (each["name"] if each.is_a(dict) else each).value) and isinstance(name, str):
                    tags = tuple(str(tag.value) for tag in each["tags"].children())
                    found.append(AdvertisedSkill("capability", name, str(each["description"].value or ""), tags))
        return list({(each.kind, each.name): each for each in found}.values())


def is_graph(graph: Part, written: dict[str, Any]) -> bool:
    """Whether an agent's graph is the one that an importer has `written`."""
    try:
        return bool(graph.value == Graph.model_validate(written).data())
    except ValueError:
        return False


def url_of(subject: Subject) -> str:
    if subject.url is None:
        subject.notes.append(f"`{NO_URL}` stands in for where the agent will be served: pass `--url`")
        return NO_URL
    if not is_plain_url(subject.url):
        fix = "write it like `https://agents.example.com/support`, with no login and no query"
        raise refusal("--url", "this is no URL that can be published", "bad-flag", fix)
    return subject.url


def version_of(subject: Subject, to: str) -> str:
    if version := subject.agent["version"].take_text(to):
        return version
    subject.notes.append("the agent has no `version`, so `0.0.0` stands in")
    return "0.0.0"


def slug(name: str, longest: int) -> str:
    """A name of lower-case letters, digits and inner hyphens."""
    return re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:longest].rstrip("-") or "agent"


def make_room(into: dict[str, Any], preserved: Part, *keys: str) -> None:
    """Makes an empty list for each preserved one to go back into. Such a list has its positions as keys."""
    for key in keys:
        if preserved[key].is_a(dict) and all(name.isdecimal() for name, _ in preserved[key].items()):
            into.setdefault(key, [])


def pruned(data: dict[str, Any], *keys: str) -> None:
    for key in keys:
        if data.get(key) == {}:
            del data[key]


def require_strategy(subject: Subject) -> None:
    if subject.agent["remote"] or subject.agent["app"]:
        cause = "a remote agent or an app has no instructions to export"
        raise refusal(f"the agent `{subject.name}`", cause, "not-portable", "name another agent or variant")


def system_message(subject: Subject, to: str) -> str:
    """The instructions, and the skills where the model gets those in full."""
    require_strategy(subject)
    agent, runs = subject.agent, subject.strategy
    text = agent["instructions"].take(to) or ""
    if agent["loop"].value == ("react" if agent["tools"] else "direct"):
        agent["loop"].take("")
    if runs.skills and not runs.runs_tools:
        agent["skills"].take(to)
        return str(opening(runs, None)[0]["content"])
    agent["skills"].explain("export each on its own, with `--to goose-skill`")
    return str(text)


def measured_settings(subject: Subject, places: Mapping[str, str], at: str) -> dict[str, Any]:
    """The settings that it was measured with, by the format's names for them, which `places` has by ours."""
    decoding = subject.strategy.settings.model_dump(mode="json", exclude_none=True)
    for each in subject.agent["settings"].children():
        each.explain("the format has no such setting")
    layers = [subject.agent["settings"], *(each["settings"] for each in subject.root["profiles"].children())]
    for name, theirs in places.items():
        for layer in layers:
            layer[name].take(f"{at}/{theirs}")
    if unsent := [name for name in decoding if name not in places and not any(layer[name] for layer in layers)]:
        subject.notes.append(f"PACT's default for {' and '.join(f'`{name}`' for name in unsent)} is not exported")
    return {theirs: decoding[name] for name, theirs in places.items() if name in decoding}


def object_schema(agent: Part, to: str) -> dict[str, Any] | None:
    """The schema of its answers, if that is of `type: object`."""
    output = agent["contract"]["io"]["output"]
    output.explain("the format takes only a schema of `type: object`")
    return dict(output.take(to)) if output["type"].value == "object" else None
