"""One recipe as one agent, with its sub-recipes as members."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pact.exchange.importer import Draft, Given
from pact.exchange.source import Part
from pact.exchange.target_map import TargetMap
from pact.ir.functions import as_text
from pact.secrets.keys import NEVER_COPIED, is_key
from pact_adapters.importers import servers
from pact_adapters.importers.agent_files.markdown import copy_goose_model
from pact_adapters.importers.goose_recipe.graphs import (
    ON_FAILURE,
    SHELL,
    delegating_tool,
    delegation,
    retrying,
    retrying_steps,
)
from pact_adapters.importers.goose_recipe.prompts import HOOK, SOURCE, RecipePrompts, input_schema, mark
from pact_adapters.importers.goose_recipe.templates import MARK, filled, require_few, variables
from pact_adapters.importers.models import provider_id

_UNKNOWN = "it depends on a parameter that has no default, or on a template that PACT does not work out"
_UNFILLED = "the model gets this with its placeholders, and their values at the end of the user's message"
_NO_TRANSPORT = "PACT has only `stdio` and `streamable_http` servers"
MOST_SUB_RECIPES = 100


def recipe_in(root: Part) -> Part:
    """A file's recipe, which Goose Desktop saves below `recipe`."""
    return root["recipe"] if root["recipe"].is_a(dict) else root


class Recipe:
    """Translates one recipe into one agent."""

    def __init__(self, draft: Draft, root: Part, name: str, folder: Path, given: Mapping[str, str] = {}) -> None:
        """`given` are a parent's values for its parameters."""
        self.draft, self.name, self.folder, self.at = draft, name, folder, f"/agents/{name}"
        self.source = recipe_in(root)
        require_few(self.source)
        draft.home(root, "agents", name)
        self.agent = draft.home(self.source, "agents", name)
        self._target = TargetMap(self.at, self.agent)
        if not (self.source["instructions"].text() or self.source["prompt"].text()):
            raise self.source.refusal("has neither `instructions` nor `prompt`", "add one, as Goose demands")
        self._parameters = {self._key(each): each for each in self.source["parameters"]}
        defaults = {key: each["default"].text() for key, each in self._parameters.items()}
        self._withheld = {
            key for key, text in defaults.items() if is_key(text or "", key) and not str(text).isdecimal()
        }
        self.values = {key: text for key, text in defaults.items() if text is not None and key not in self._withheld}
        self.values |= {**given, "recipe_dir": str(folder.resolve())}
        self._given = given

    def translate(self) -> None:
        source = self.source
        if (description := self.text(source["description"])) is not None:
            self.agent |= {"description": description} if description.strip() else {}
            source["description"].take(f"{self.at}/description")
        source["description"].explain(_UNKNOWN)
        self._copy_prompts()
        self._settings(source["settings"])
        for extension in source["extensions"]:
            self._extension(extension)
        if not source["extensions"]:
            self.keep("extensions", "default")
        for field in ("extensions", "parameters", "sub_recipes"):
            if not source[field].children():
                source[field].take(self.at)
        self._response(source["response"]["json_schema"])
        source["activities"].explain("these are buttons in Goose Desktop")

    def text(self, part: Part) -> str | None:
        """A text with the parameters' values filled in. None if it is absent, or those do not settle it."""
        if (template := part.text()) is None or (text := filled(template, self.values)) is None:
            return None
        if variables(template):
            self.keep("texts", self.agent.get(SOURCE, {}).get("texts", {}) | {mark(text): template})
        return text

    def keep(self, field: str, value: Any) -> None:
        self.agent.setdefault(SOURCE, {})[field] = value

    def add_limits(self) -> None:
        """Translates `retry` and `max_turns`. Call it after the sub-recipes, since both depend on the graph."""
        turns, least = self.source["settings"]["max_turns"], self._retry(self.source["retry"])
        turns.explain("in this agent's graph a turn is no fixed number of steps; `max_steps` limits those")
        # A turn is two steps: the model's, and its tools'.
        if turns.is_a(int) and "graph" not in self.agent and 2 * turns.value >= least:
            self.agent["max_steps"] = 2 * turns.take(f"{self.at}/max_steps")

    def _key(self, parameter: Part) -> str:
        parameter.items()
        if not re.fullmatch(r"\w[\w-]{0,99}", key := parameter["key"].text() or ""):
            raise parameter.refusal("needs a `key` of letters, digits and `_`", "give it the name that the texts use")
        return key

    def _copy_prompts(self) -> None:
        source, agent = self.source, self.agent
        written = {field: source[field].text() or "" for field in ("instructions", "prompt")}
        unknown = [key for key in self._parameters if key not in self.values]
        handed = (value for entry in source["sub_recipes"] for _, value in entry["values"].items())
        passed = {key for value in handed for key in variables(str(value.value)) or () if key in unknown}
        prompts = RecipePrompts.of(written["instructions"], written["prompt"], self.values, unknown, passed)
        if prompts.instructions.strip():
            agent["instructions"] = prompts.instructions
        if prompts.message:
            agent["hooks"] = {HOOK: {"at": "input", "replace": prompts.message}}
        if schema := input_schema([self._parameters[key].value | {"key": key} for key in prompts.asked]):
            agent["contract"] = {"io": {"input": schema}}
        if prompts.message or any(map(MARK.search, written.values())):
            self.keep("wording", {mark(agent.get("instructions"), prompts.message): written})
        for field, to in (("instructions", "instructions"), ("prompt", f"hooks/{HOOK}")):
            if field in prompts.unfilled:
                source[field].settle("preserved", f"{self.at}/{SOURCE}/wording", _UNFILLED)
            else:
                source[field].take(f"{self.at}/{to}" if written[field].strip() else self.at)
        self._account_for_parameters(prompts)

    def _without_key(self, parameter: Part) -> Any:
        if self._key(parameter) not in self._withheld:
            return parameter.value
        parameter["default"].lose(NEVER_COPIED)
        return {key: value for key, value in parameter.value.items() if key != "default"} | {"requirement": "required"}

    def _account_for_parameters(self, prompts: RecipePrompts) -> None:
        if entries := list(self.source["parameters"]):
            self.keep("parameters", [self._without_key(entry) for entry in entries])
        for number, entry in enumerate(entries):
            key, kept = self._key(entry), f"{self.at}/{SOURCE}/parameters/{number}"
            if key in prompts.asked:
                entry.settle("preserved", kept, "its value comes from a case's input")
                for field in ("key", "input_type", "requirement", "description"):
                    entry[field].take(f"{self.at}/contract/io/input")
            elif key in self.values:
                fixed = "the value that its parent gives" if key in self._given else "its default"
                entry.settle("preserved", kept, f"the agent is written with {fixed}")
            else:
                entry.settle("preserved", kept, "no text that the model gets has it")
        if self.name == self.draft.name and prompts.message:
            names = ", ".join(f"`{key}`" for key in prompts.asked)
            what = f"is a JSON object of {names}" if len(prompts.asked) > 1 else f"is the value of {names}"
            self.draft.notes.append(f"a case's input {what if names else 'follows the prompt, in the same message'}")

    def _settings(self, settings: Part) -> None:
        settings.items()
        model, provider = settings["goose_model"], settings["goose_provider"]
        known = self.text(provider)
        found = provider_id(known, self.text(model) or "") if known or not provider else None
        copy_goose_model(self.draft, self._target, found, model, provider)
        self._target.copy(settings["temperature"], "settings", "temperature")

    def _extension(self, entry: Part) -> None:
        kind, name = entry["type"].text(), (entry["name"] if entry.is_a(dict) else entry).text() or ""
        if kind == "stdio" and entry["cmd"].text():
            if None in [self.text(word) for word in (entry["cmd"], *entry["args"])]:
                return entry.explain(f"the agent runs without `{name}`: {_UNKNOWN}")
            if not servers.can_run(self.draft, entry, entry["cmd"], entry["args"], self.text):
                return None
            mcp = (tool := servers.add_server(self.draft, self._target, entry, name)).below("mcp")
            servers.copy_command(mcp, entry["cmd"], entry["args"], self.text)
            servers.copy_names(mcp, "env", entry["env_keys"])
            servers.copy_environment(self.draft, mcp, entry["envs"])
            entry["cwd"].explain("the command runs in the workspace's folder")
        elif kind != "streamable_http":
            return entry.explain(f"the agent runs without `{name}`: {_NO_TRANSPORT}")
        elif servers.can_call(self.draft, entry, url := self.text(entry["uri"]) or ""):
            mcp = (tool := servers.add_server(self.draft, self._target, entry, name)).below("mcp")
            mcp.put(url, "url")
            entry["uri"].take(mcp.to("url"))
            servers.copy_bearer(mcp, entry["headers"])
            if entry["env_keys"].value in ([], [mcp.data.get("api_key_env")]):
                entry["env_keys"].take(mcp.at)
        else:
            return None
        servers.copy_names(mcp, "only", entry["available_tools"])
        entry["type"].take(mcp.at)
        if tool.at == self._target.to("tools", name):
            entry["name"].take(tool.at)
        if entry["timeout"].is_a(int) and entry["timeout"].value > 0:
            tool.copy(entry["timeout"], "timeout")

    def _response(self, schema: Part) -> None:
        def resolved(part: Part) -> Any:
            if part.is_a(dict):
                return {key: resolved(child) for key, child in part.items()}
            if part.is_a(str) and (text := self.text(part)) is None:
                raise LookupError
            return list(map(resolved, part)) if part.is_a(list) else text if part.is_a(str) else part.value

        try:
            if schema.items():
                self._target.put(resolved(schema), "contract", "io", "output")
                schema.take(f"{self.at}/contract/io/output")
        except LookupError:
            schema.explain(f"answers are not held to it: {_UNKNOWN}")

    def _retry(self, retry: Part) -> int:
        """Translates `retry` into a loop, and gives the steps that this needs."""
        retry.items()
        checks, count = list(retry["checks"]), retry["max_retries"]
        commands = {f"check-{number}": each["command"] for number, each in enumerate(checks, 1)}
        commands |= {ON_FAILURE: retry["on_failure"]} if retry["on_failure"] else {}
        plain = all(each["type"].value in ("shell", "Shell") and len(each.value) == 2 for each in checks)
        texts = {name: self.text(part) for name, part in commands.items()}
        retry.explain("the agent makes one attempt: PACT retries on shell checks with no open parameter or sub-recipe")
        free = "graph" not in self.agent and texts.keys().isdisjoint(self.agent.get("tools", ()))
        if not (checks and plain and free and all(texts.values()) and count.is_a(int) and count.value > 0):
            return 0
        for name, text in texts.items():
            limit = retry["on_failure_timeout_seconds" if name == ON_FAILURE else "timeout_seconds"]
            timeout = {"timeout": limit.take(f"{self.at}/tools/{name}/timeout")} if limit else {}
            self.agent.setdefault("tools", {})[name] = {"command": [*SHELL, text], **timeout}
        self.agent["loop"] = retrying(list(texts)[: len(checks)], ON_FAILURE in texts, count.value)
        for field in ("max_retries", "checks", "on_failure"):
            retry[field].take(f"{self.at}/loop")
        retry.explain("it has no effect")
        flags = " ".join(f"--allow-tool {name}" for name in texts)
        self.draft.notes.append(f"an eval runs the shell commands of `retry` only with `{flags}`")
        return retrying_steps(len(checks), count.value)


def add_sub_recipes(parent: Recipe) -> None:
    entries = list(parent.source["sub_recipes"])
    if len(entries) > MOST_SUB_RECIPES:
        raise parent.source["sub_recipes"].refusal(f"has more than {MOST_SUB_RECIPES} entries", "split the recipe")
    if members := dict(filter(None, (_add(parent, entry) for entry in entries))):
        parent.agent |= {"members": list(members.values()), "graph": delegation(members)}


def _add(parent: Recipe, entry: Part) -> tuple[str, str] | None:
    """Adds a sub-recipe as a member, with a tool by which the parent's model asks it. Gives the names of both."""
    entry.items()
    draft, written = parent.draft, filled(entry["path"].text() or "", parent.values)
    if not written or not os.path.isfile(path := parent.folder / written):  # noqa: PTH113 (a path may be too long)
        entry.explain("the agent runs without this sub-recipe, whose file is not there")
        return None
    draft.require_inside(path, entry["path"])
    tool = servers.new_tool_name(entry["name"].text() or path.stem, parent.agent.get("tools", ()))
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
