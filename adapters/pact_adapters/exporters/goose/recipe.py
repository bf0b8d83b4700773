"""A recipe of Goose, with a file for each of its sub-recipes.

It reverses the mapping of `importers.goose_recipe`. The templates in `x-goose-source` are put back unless the texts
have changed since. Any other `{{` is escaped, and servers come in the order of their names. The members of any team
become sub-recipes, beside the file that `-o` names, and its pattern is lost.
"""

import math
import re
from typing import Any, cast

import yaml

from pact.exchange.exporter import Subject, restore
from pact.exchange.importer import portable_name
from pact.exchange.source import Part
from pact.ir.scalars import scalar
from pact.ir.tool import Tool
from pact_adapters.exporters.agent_view import (
    is_graph,
    measured_settings,
    object_schema,
    system_message,
)
from pact_adapters.exporters.goose.models import goose_model
from pact_adapters.exporters.goose.templates import RecipeTemplates
from pact_adapters.importers.goose_recipe.graphs import ON_FAILURE, SHELL, delegating_tool, delegation, retrying
from pact_adapters.importers.goose_recipe.prompts import SOURCE
from pact_adapters.importers.goose_recipe.templates import MARK

_FORMAT = "goose-recipe"
_NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_ORDER = ("version", "title", "description", "parameters", "instructions", "prompt")


class GooseRecipeExporter:
    """The format `goose-recipe`: writes an agent as a recipe, and its members as sub-recipes."""

    def export(self, subject: Subject) -> str:
        system = system_message(subject, "/instructions")
        settings = measured_settings(subject, {"temperature": "temperature"}, "/settings")
        text = _Recipe(subject, subject.agent, subject.name).text(system, settings)
        if "recipe_dir" in text:
            subject.notes.append("`recipe_dir` will be this file's folder: put the files that the recipe names there")
        return text


class _Recipe:
    """Writes the recipe of one agent or member."""

    def __init__(self, subject: Subject, agent: Part, name: str) -> None:
        self._subject, self._agent, self._name = subject, agent, name
        self._is_member = agent.keys != subject.agent.keys
        self._templates = RecipeTemplates(agent)

    def text(self, system: str, settings: dict[str, Any]) -> str:
        agent, subject = self._agent, self._subject
        if model := goose_model(subject, agent, "/settings/goose_model"):
            settings = {"goose_provider": model[0], "goose_model": model[1]} | settings
        fields: dict[str, Any] = {"settings": settings}
        fields |= {"description": agent["description"].take("/description")} if agent["description"] else {}
        if schema := object_schema(agent, "/response/json_schema"):
            fields["response"] = {"json_schema": schema}
        if retry := self._retry():
            fields["retry"] = retry
        if agent["max_steps"] and not agent["members"] and (retry or agent["loop"].value in (None, "direct", "react")):
            settings["max_turns"] = math.ceil(agent["max_steps"].take("/settings/max_turns") / 2)
        recipe = self._templates.template(fields) | self._templates.texts(system)
        servers = [(name, tool) for name, tool in agent["tools"].items() if tool["mcp"]]
        recipe["extensions"] = [self._extension(*each, f"/extensions/{n}") for n, each in enumerate(servers)]
        agent["tools"].explain("of tools, a recipe holds only MCP servers, and not how an eval treats them")
        recipe["sub_recipes"] = [] if self._is_member else self._sub_recipes()
        recipe[SOURCE] = None  # It is the templates' to put back, and not to be carried along.
        for part in (agent,) if self._is_member else (agent, subject.root):
            restore(part, _FORMAT, recipe, "", extensions=True)
        # With no `extensions` at all, Goose gives a recipe the user's own.
        optional = [SOURCE, "settings", "sub_recipes"] + (["extensions"] if agent[SOURCE]["extensions"] else [])
        recipe = {field: value for field, value in recipe.items() if value or field not in optional}
        recipe = self._templates.finish({"title": self._name, "description": ""} | recipe)
        ordered = {field: recipe[field] for field in _ORDER if field in recipe} | recipe
        return yaml.dump(ordered, Dumper=_Dumper, allow_unicode=True, sort_keys=False, width=math.inf)

    def _extension(self, name: str, tool: Part, at: str) -> dict[str, Any]:
        mcp, kept = tool["mcp"], tool[f"x-{_FORMAT}"]
        entry: dict[str, Any]
        if mcp["command"]:
            command, *arguments = self._subject.command(mcp["command"], f"{at}/cmd")
            entry = {"type": "stdio", "cmd": command, "args": arguments}
            names = [each for each in mcp["env"].take(f"{at}/env_keys") or () if not kept["envs"][each]]
        else:
            entry = {"type": "streamable_http", "uri": mcp["url"].take(f"{at}/uri")}
            names = [key] if (key := mcp["api_key_env"].take(f"{at}/headers")) else []
            entry |= {"headers": {"Authorization": f"Bearer ${{{key}}}"}} if key else {}
        entry |= {"env_keys": names} if names and not kept["env_keys"] else {}
        entry |= {"available_tools": mcp["only"].take(f"{at}/available_tools")} if mcp["only"] else {}
        entry |= {"timeout": math.ceil(tool["timeout"].take(f"{at}/timeout"))} if tool["timeout"] else {}
        entry = dict(self._templates.template(entry))
        restore(tool, _FORMAT, entry, at, extensions=True)
        return {"type": entry["type"], "name": name} | entry

    def _retry(self) -> dict[str, Any] | None:
        """The recipe's `retry`, where the agent's loop is the one that an import makes of that."""
        loop, tools = self._agent["loop"], self._agent["tools"]
        names = [name for name, node in loop["nodes"].items() if node["ref"]]
        checks, count = [name for name in names if name != ON_FAILURE], loop["vars"]["retries"]
        runs = {name: tools[name]["command"]["run"].value or [] for name in names}
        if not (checks and count.is_a(int) and all(run[:-1] == SHELL for run in runs.values())):
            return None
        checks.sort(key=lambda name: (len(name), name))
        if not is_graph(loop, retrying(checks, ON_FAILURE in names, count.value)):
            return None
        loop.take("/retry")
        retry = {"max_retries": count.value, "checks": [{"type": "shell", "command": runs[n][-1]} for n in checks]}
        retry |= {"on_failure": runs[ON_FAILURE][-1]} if ON_FAILURE in names else {}
        for name in names:
            tools[name]["command"]["run"].take("/retry")
            field = "on_failure_timeout_seconds" if name == ON_FAILURE else "timeout_seconds"
            if (limit := tools[name]["timeout"]) and retry.setdefault(field, math.ceil(limit.value)) == limit.value:
                limit.take(f"/retry/{field}")
        return retry

    def _sub_recipes(self) -> list[dict[str, Any]]:
        agent, entries = self._agent, []
        recipes = agent["graph"]["vars"]["recipes"]
        is_delegation = recipes.is_a(dict) and is_graph(agent["graph"], delegation(recipes.value))
        tools = {str(member): tool for tool, member in recipes.value.items()} if is_delegation else {}
        if is_delegation:
            agent["graph"].take("/sub_recipes")
        for field in ("graph", "pattern", "team", "vars"):
            agent[field].explain("the members become sub-recipes, which Goose's model calls as it sees fit")
        for number, written in enumerate(agent["members"]):
            at, is_named = f"/sub_recipes/{number}", written.is_a(str)
            name = (written if is_named else written["name"]).take(f"{at}/name")
            member = self._subject.root["agents"][name] if is_named else written
            entry = {"path": self._member_file(member, tools.get(name, name))}
            if name in tools:
                tool = agent["tools"][tools[name]]
                entry |= self._templates.template(self._description(tool, member, at))
                restore(tool, _FORMAT, entry, at, extensions=True)
            entries.append({"name": tools.get(name, name)} | entry)
        return entries

    def _description(self, tool: Part, member: Part, at: str) -> dict[str, str]:
        description = tool["description"].take(f"{at}/description") or ""
        usual = Tool.model_validate(delegating_tool(description, member["contract"]["io"]["input"].value)).data()
        for field in ("parameters", "canned"):
            if tool[field].value == usual[field]:
                tool[field].take(at)
        return {"description": description} if description != (member["description"].value or "") else {}

    def _member_file(self, member: Part, name: str) -> str:
        path = f"{portable_name(self._name)}-{portable_name(name)}.yaml"
        while path in self._subject.files:
            path = f"more-{path}"
        temperature = member["settings"]["temperature"]
        settings = {"temperature": temperature.take("/sub_recipes")} if temperature else {}
        text = _Recipe(self._subject, member, name).text(member["instructions"].take("/sub_recipes") or "", settings)
        self._subject.files[path] = text.encode()
        return path


class _Dumper(yaml.SafeDumper):
    """Writes templates as blocks, the one style that leaves their quotes alone: Goose fills in the raw file."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def choose_scalar_style(self) -> Any:
        event = cast(yaml.ScalarEvent, self.event)
        text = event.value
        if event.style == "|" and text.strip() and not (_NEEDS_ESCAPE.search(text) or self.simple_key_context):
            return "|"
        return super().choose_scalar_style()


def _represent_text(dumper: _Dumper, text: str) -> yaml.ScalarNode:
    style = "|" if "\n" in text or MARK.search(text) else None if scalar(text) is text else "'"
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)
