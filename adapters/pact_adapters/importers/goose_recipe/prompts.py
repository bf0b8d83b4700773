"""A recipe's instructions, prompt and parameters, as a system message, a hook on the input, and that input's schema."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from pact.digests import digest, hex_of
from pact_adapters.importers.goose_recipe.templates import filled, variables

SOURCE = "x-goose-source"
"""The templates that an agent's texts were made from, by the digests of those. An export puts them back."""
HOOK = "prompt"
_TYPES = {"number": "number", "boolean": "boolean", "object": "object", "array": "array"}
# No YAML text holds these two, so they can stand for braces until a text's own `{{` are escaped.
_OPEN, _CLOSE = "\ufffe", "\uffff"


def mark(*texts: str | None) -> str:
    return hex_of(digest([(text or "").rstrip("\n") for text in texts]), 12)


def input_schema(asked: list[dict[str, Any]]) -> dict[str, Any] | None:
    """The schema of a case's input. One parameter is the whole input; several are a JSON object."""
    fields: dict[str, Any] = {}
    for each in asked:
        kind = _TYPES.get(str(each.get("input_type")), "string") if len(asked) > 1 else "string"
        field = fields[str(each["key"])] = {"type": kind}
        field |= {"description": str(each["description"])} if each.get("description") else {}
        if each.get("input_type") == "select" and isinstance(each.get("options"), list) and each["options"]:
            field |= {"enum": [str(option) for option in each["options"]]}
    if len(asked) > 1:
        return {"type": "object", "properties": fields, "required": list(fields)}
    return next(iter(fields.values()), None)


@dataclass(frozen=True)
class RecipePrompts:
    """What the model is sent for a recipe's `instructions` and `prompt`."""

    instructions: str
    message: str | None
    """A hook's template for the user's message."""
    asked: tuple[str, ...]
    """The parameters that come from a case's input."""
    unfilled: tuple[str, ...]
    """Those of `instructions` and `prompt` that the model gets as templates, with the values after the prompt."""

    @classmethod
    def of(
        cls, instructions: str, prompt: str, values: Mapping[str, str], unknown: list[str], passed: Collection[str]
    ) -> "RecipePrompts":
        """Fills in the texts. `unknown` parameters have no value, and the model is told those that are `passed` on."""
        in_system, in_prompt = (_mentioned(text, [*values, *unknown]) for text in (instructions, prompt))
        asked = [key for key in unknown if key in {*in_system, *in_prompt, *passed}]
        reads = {key: "text" if len(asked) == 1 else f"json(text).{key}" for key in asked}
        slots = {key: f"{_OPEN} {reads[key]} {_CLOSE}" for key in asked}
        # Where the system message keeps a placeholder, it keeps it as it was written.
        system = filled(instructions, values, {key: f"{{{{ {key} }}}}" for key in asked})
        message = filled(prompt, values, slots)
        told = {*passed, *(in_system if system is None else set(in_system) & set(asked))}
        told |= set(in_prompt) if message is None else set()
        lines = [f"{key}: {value}" for key, value in {**values, **slots}.items() if key in told]
        parts = [(prompt if message is None else message).rstrip("\n"), "\n".join(lines)]
        if any(parts) and not asked:
            parts.append(f"{_OPEN} text {_CLOSE}")
        text = re.sub(r"\{{2,}|\{(?=\ufffe)", lambda run: f"{{{{ '{run[0]}' }}}}", "\n\n".join(filter(None, parts)))
        unfilled = ("instructions",) if system is None or set(in_system) & set(asked) else ()
        return cls(
            instructions if system is None else system,
            text.replace(_OPEN, "{{").replace(_CLOSE, "}}") or None,
            tuple(asked),
            (*unfilled, "prompt") if message is None else unfilled,
        )


def _mentioned(text: str, keys: list[str]) -> list[str]:
    found = variables(text)
    return [key for key in keys if (key in text if found is None else key in found)]
