"""Each sub-recipe becomes an agent, a member of its parent, and a tool by which the parent's model asks it."""

import os
from pathlib import Path

from pact.exchange.importer import Given
from pact.exchange.source import Part
from pact.ir.functions import as_text
from pact_adapters.importers.goose_recipe.graphs import delegating_tool, delegation
from pact_adapters.importers.goose_recipe.recipe import Recipe
from pact_adapters.importers.goose_recipe.templates import filled
from pact_adapters.importers.servers import new_tool_name

MOST_SUB_RECIPES = 100


def add_sub_recipes(parent: Recipe) -> None:
    entries = list(parent.source["sub_recipes"])
    if len(entries) > MOST_SUB_RECIPES:
        raise parent.source["sub_recipes"].refusal(f"has more than {MOST_SUB_RECIPES} entries", "split the recipe")
    if members := dict(filter(None, (_add(parent, entry) for entry in entries))):
        parent.agent |= {"members": list(members.values()), "graph": delegation(members)}


def _add(parent: Recipe, entry: Part) -> tuple[str, str] | None:
    """Adds one sub-recipe, and gives the names of its tool and its agent."""
    entry.items()
    draft, written = parent.draft, filled(entry["path"].text() or "", parent.values)
    if not written or not os.path.isfile(path := parent.folder / written):  # noqa: PTH113 (a path may be too long)
        entry.explain("the agent runs without this sub-recipe, whose file is not there")
        return None
    draft.require_inside(path, entry["path"])
    tool = new_tool_name(entry["name"].text() or path.stem, parent.agent.get("tools", ()))
    name, at = f"{parent.name}-{tool}", f"{parent.at}/tools/{tool}"
    texts = {key: value.text() if value.is_a(str) else as_text(value.value) for key, value in entry["values"].items()}
    values = {key: text for key in texts if (text := filled(texts[key] or "", parent.values)) is not None}
    root = draft.read(Given(path).tree)
    root.source.file = Path(os.path.relpath(path, parent.folder)).as_posix()
    member = Recipe(draft, root, name, path.parent, values)
    member.translate()
    member.add_limits()
    for nested in member.source["sub_recipes"]:
        nested.explain("in Goose too, a sub-recipe cannot call another")
    description = parent.text(entry["description"]) or member.agent.get("description", "")
    schema = member.agent.get("contract", {}).get("io", {}).get("input")
    draft.home(entry, "agents", parent.name, "tools", tool).update(delegating_tool(description, schema))
    entry["values"].explain("the member is written with these, but for any that its parent's model must pass on")
    entry["sequential_when_repeated"].explain("calls of one turn run at once")
    entry["path"].take(f"/agents/{name}")
    entry["description"].take(f"{at}/description")
    if entry["name"].text() == tool:
        entry["name"].take(at)
    return tool, name
