"""What Agent Spec, Bud and OSSA say alike of an agent: its model, its settings and its tools."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pact.exchange.importer import Draft, unused
from pact.exchange.loss import pointer
from pact.exchange.source import Part
from pact.ir.model import plain_url
from pact_adapters.importers.models import leave_open

VARIABLE = re.compile(r"\$\{(?:env\.)?([A-Za-z_]\w*)(?::-([^}]*))?\}", re.ASCII)
"""`${NAME}` or `${NAME:-default}`."""


@dataclass(frozen=True)
class Sheet:
    """A map of the result that is being filled in, and the pointer to it."""

    at: str
    data: dict[str, Any] = field(default_factory=dict)

    def to(self, *keys: str | int) -> str:
        return self.at + pointer(keys)

    def below(self, *keys: str) -> "Sheet":
        data = self.data
        for key in keys:
            data = data.setdefault(key, {})
        return Sheet(self.to(*keys), data)

    def appended(self, key: str) -> "Sheet":
        """A new entry of the list at `key`."""
        entries = self.data.setdefault(key, [])
        entries.append({})
        return Sheet(self.to(key, len(entries) - 1), entries[-1])

    def put(self, value: Any, *keys: str) -> None:
        self.below(*keys[:-1]).data[keys[-1]] = value

    def copy(self, part: Part, *keys: str) -> None:
        if part:
            self.put(part.take(self.to(*keys)), *keys)

    def copy_text(self, part: Part, *keys: str) -> None:
        if part and (text := part.take_text(self.to(*keys))):
            self.put(text, *keys)

    def at_home(self, draft: Draft, part: Part) -> "Sheet":
        """Makes it the document that preserves what is left of `part`."""
        keys: list[str | int] = []
        document: Any = draft.workspace
        for step in self.at.split("/")[1:]:
            keys.append(int(step) if isinstance(document, list) else step.replace("~1", "/").replace("~0", "~"))
            document = document[keys[-1]]
        draft.home(part, *keys)
        return self


def new_agent(draft: Draft, name: str) -> tuple[str, Sheet]:
    agents = Sheet("", draft.workspace).below("agents")
    name = unused(name, agents.data)
    return name, agents.below(name)


def take_name(written: Part, name: str, to: str) -> None:
    """One that had to change is preserved as it was written."""
    if written.text() == name:
        written.take(to)
    written.explain(f"it is called `{name}`")


def first(*parts: Part) -> Part:
    """Of several spellings of one field, the one that is given."""
    return next(filter(None, parts), parts[0])


def needed(part: Part) -> str:
    if not (text := part.text()):
        raise part.refusal("is missing", "add it")
    return text


def amount(part: Part) -> float | None:
    if part and not ((part.is_a(int) or part.is_a(float)) and part.value > 0):
        raise part.refusal("must be a number above 0", "mend it, or remove it")
    return part.value if part else None


def copy_settings(agent: Sheet, given: Mapping[str, Part]) -> None:
    leave_open(agent.data)
    for name, part in given.items():
        agent.copy(part, "settings", name)


def is_plain_url(url: str) -> bool:
    try:
        return bool(plain_url(url)) and not re.search(r"\s|\$[{\w]|\{\{", url)
    except ValueError:
        return False


def note_hosted(draft: Draft) -> None:
    agents = draft.workspace["agents"].values()
    strategies = [*agents, *(each for agent in agents for each in agent.get("members", ()) if isinstance(each, dict))]
    for kind, fix in (("tools", "a source or `canned` results"), ("skills", "a `SKILL.md`")):
        entries = [entry for each in strategies if isinstance(each.get(kind), dict) for entry in each[kind].items()]
        if names := sorted({name for name, entry in entries if isinstance(entry, dict) and entry.get("host")}):
            draft.note(f"a host owns these {kind}; without one, put {fix} in place of `host`: {', '.join(names)}")
