"""An agent's system message and its hook on the input, as a recipe's templates and parameters."""

import re
from typing import Any

from pact.exchange.source import Part
from pact_adapters.importers.goose_recipe.prompts import SOURCE, input_schema, mark
from pact_adapters.importers.goose_recipe.templates import escaped, variables

_KINDS = ("number", "boolean")
_SLOT = re.compile(r"\{\{(.*?)\}\}", re.DOTALL)
_READS = re.compile(r"\s*(?:text|json\(text\)\.([A-Za-z_]\w*)|'([{}]+)')\s*")


class RecipeTemplates:
    """Makes a recipe's templates. Those of an import are put back for as long as the agent says what they gave."""

    def __init__(self, agent: Part) -> None:
        self._agent, self._source = agent, agent[SOURCE]
        listed = self._source["parameters"].children()
        self.parameters: dict[str, dict[str, Any]] = {str(p["key"].value): p.value for p in listed if p["key"]}
        self._asked = [key for key, parameter in self.parameters.items() if parameter.get("default") is None]

    def template(self, value: Any) -> Any:
        """A value of the agent's with each text as a template, since Goose reads the whole file as one."""
        if isinstance(value, dict):
            return {key: self.template(child) for key, child in value.items()}
        if isinstance(value, list):
            return [self.template(child) for child in value]
        return self._source["texts"][mark(value)].text() or escaped(value) if isinstance(value, str) else value

    def texts(self, system: str) -> dict[str, str]:
        """The recipe's `instructions` and `prompt`."""
        hooks = [hook for _, hook in self._agent["hooks"].items() if hook["at"].value == "input"]
        hook = hooks[0] if len(hooks) == 1 and not (hooks[0]["when"] or hooks[0]["ref"]) else None
        message = hook["replace"].value if hook else None
        if kept := self._source["wording"][mark(system, message)]:
            texts = {field: kept[field].text() or "" for field in ("instructions", "prompt")}
        else:
            prompt = self._prompt(message or ("" if system else "{{ text }}"))
            texts = {"instructions": escaped(system), "prompt": prompt}
        if hook and (kept or texts["prompt"]):
            for field in ("at", "replace"):
                hook[field].take("/prompt")
        self._agent["hooks"].explain("a recipe's prompt can stand for one hook, which only places the input in a text")
        if not any(texts.values()):
            texts["prompt"] = self._prompt("{{ text }}")
        return {field: text for field, text in texts.items() if text}

    def finish(self, recipe: dict[str, Any]) -> dict[str, Any]:
        """Keeps the parameters that a text uses, and escapes other placeholders: Goose refuses either alone."""
        used: set[str] = set()
        known = {*self.parameters, "recipe_dir"}

        def checked(value: Any) -> Any:
            if isinstance(value, dict):
                return {escaped(key): checked(child) for key, child in value.items()}
            if not isinstance(value, str):
                return list(map(checked, value)) if isinstance(value, list) else value
            if (names := variables(value)) is None or not names <= known:
                return escaped(value)
            used.update(names)
            return value

        recipe = dict(checked(recipe))
        if parameters := [parameter for key, parameter in self.parameters.items() if key in used]:
            recipe["parameters"] = checked(parameters)
        for entry in self._source["parameters"].children():
            if str(entry["key"].value) in used:
                entry.take("/parameters")
            entry.explain("no text of the agent's has this parameter any longer")
        for field in ("wording", "texts", "extensions"):
            self._source[field].take("")
        self._take_input([each for each in parameters if each.get("default") is None])
        return recipe

    def _take_input(self, asked: list[dict[str, Any]]) -> None:
        schema = self._agent["contract"]["io"]["input"]
        names = schema["properties"].value or {}
        some = [each for each in asked if each["key"] in names]
        if schema.value in (input_schema(some), *(input_schema([each]) for each in asked)):
            schema.take("/parameters")

    def _prompt(self, message: str) -> str:
        """The `prompt` for a hook's template. Empty where the hook does more than place the input or its fields."""
        pieces = _SLOT.split(message)
        slots = [_READS.fullmatch(piece) for piece in pieces[1::2]]
        text, literal = "", pieces[0]
        for slot, after in zip(slots, pieces[2::2], strict=True):
            if slot is None:
                return ""
            if slot[2]:
                literal += slot[2] + after
                continue
            key = slot[1] or (self._asked[0] if len(self._asked) == 1 else "input")
            self._declare(key, whole=not slot[1])
            text, literal = f"{text}{escaped(literal)}{{{{ {key} | indent(2) }}}}", after
        return text + escaped(literal)

    def _declare(self, key: str, whole: bool) -> None:
        schema = self._agent["contract"]["io"]["input"]
        field = schema if whole else schema["properties"][key]
        kind = "select" if field["enum"] else field["type"].value if field["type"].value in _KINDS else "string"
        parameter = {"key": key, "input_type": kind, "requirement": "required"}
        parameter["description"] = field["description"].value or ""
        self.parameters.setdefault(key, parameter | ({"options": field["enum"].value} if field["enum"] else {}))
