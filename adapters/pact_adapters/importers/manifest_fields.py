"""What manifests say alike of an agent: names, amounts, URLs, settings, and what they leave to a host."""

import re
from collections.abc import Mapping

from pact.exchange.importer import Draft
from pact.exchange.source import Part
from pact.exchange.target_map import TargetMap
from pact.ir.model import plain_url
from pact.ir.settings import Settings
from pact.portable import unused
from pact_adapters.importers.models import leave_open

VARIABLE = re.compile(r"\$\{(?:env\.)?([A-Za-z_]\w*)(?::-([^}]*))?\}", re.ASCII)
"""`${NAME}` or `${NAME:-default}`."""


def new_agent(draft: Draft, name: str) -> tuple[str, TargetMap]:
    agents = TargetMap("", draft.workspace).below("agents")
    name = unused(name, agents.data)
    return name, agents.below(name)


def take_name(written: Part, name: str, to: str) -> None:
    """Marks a name as mapped, unless it had to change: then it is preserved as it was written."""
    if written.text() == name:
        written.take(to)
    written.explain(f"it is called `{name}`")


def first(*parts: Part) -> Part:
    """Of several spellings of one field, the one that is given."""
    return next(filter(None, parts), parts[0])


def one_or_many(part: Part) -> list[Part]:
    """A list's entries, or the one value that stands for a list."""
    if part.is_a(list):
        return list(part)
    return [part] if part else []


def add_once(target: TargetMap, key: str, name: str) -> str:
    """Adds `name` to the list at `key`, unless it is there. Gives the name."""
    target.put(list(dict.fromkeys((*target.data.get(key, ()), name))), key)
    return name


def is_setting(name: str, part: Part) -> bool:
    """Whether PACT's setting `name` can have the value of `part`."""
    try:
        Settings.model_validate({name: part.value})
    except ValueError:
        return False
    return True


def needed(part: Part) -> str:
    if not (text := part.text()):
        raise part.refusal("is missing", "add it")
    return text


def amount(part: Part) -> float | None:
    if part and not ((part.is_a(int) or part.is_a(float)) and part.value > 0):
        raise part.refusal("must be a number above 0", "mend it, or remove it")
    return part.value if part else None


def copy_settings(agent: TargetMap, given: Mapping[str, Part]) -> None:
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
