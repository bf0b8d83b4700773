"""Reads from a model's chat template whether its reply starts within its reasoning, and how it calls tools."""

import json
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

from pact.harness.reasoning import left_open
from pact.ir.families import FAMILIES, THINKING_SWITCHES, ReasoningMarks, ToolForm

_END_OF_INPUT = "zqENDqz"
"""In letters, which every tokenizer gives back as they are."""
_GENERATION_TAG = re.compile(r"\{%-?\s*(?:end)?generation\s*-?%\}")
"""An extension of Transformers' own, which marks text for training and adds none."""
_ALWAYS_GIVEN = {"messages": (), "tools": None, "add_generation_prompt": True, "bos_token": "", "eos_token": ""}
_WAYS_TO_SAY_OFF = (False, "none", "off", "disabled", "no_think")
_PROMPT_SWITCH = re.compile(r"/no_?think|/think(?![>\]\w])")
_TOOL, _DESCRIPTION, _ARGUMENT, _RESULT = "probe_tool", "probe description", "probe argument", "probe result"
_PARAMETERS = {
    "type": "object",
    "properties": {"text": {"type": "string", "description": "Any."}},
    "required": ["text"],
}
_CALL_ID = "a1b2c3d4e"
"""Mistral's templates insist on nine letters and digits."""


@dataclass(frozen=True)
class ChatTemplate:
    """The Jinja template that an engine turns messages into a prompt with."""

    source: str
    for_tools: str | None = None
    """The template named `tool_use`, which takes its place in a request with tools."""

    @property
    def options(self) -> frozenset[str]:
        """The variables that it may take from a request's `chat_template_kwargs`."""
        return _compiled(self.source)[1]

    @property
    def thinking_switch(self) -> str | None:
        """The option that turns the model's reasoning on and off."""
        return next((name for name in THINKING_SWITCHES if name in self.options), None)

    def opens(self, messages: Sequence[Mapping[str, Any]], options: Mapping[str, Any]) -> ReasoningMarks | None:
        """The marks of the reasoning that the prompt for these messages leaves open."""
        template = _compiled(self.source)[0]
        try:
            prompt = template.render({**_ALWAYS_GIVEN, **options, "messages": stand_in_for(messages)})
        except Exception:  # A template is a program, and may raise anything. The engine reports that.
            return None
        return opened_in(prompt)

    def may_open(self) -> bool:
        """Whether it opens the reasoning by default, or once that is switched on."""
        switched_on = dict.fromkeys(THINKING_SWITCHES, True) | {"reasoning_effort": "high"}
        return bool(self.opens((), {}) or self.opens([{"role": "system", "content": "/think"}], switched_on))

    def always_opens(self) -> ReasoningMarks | None:
        """The marks that it opens, if neither an option nor a word in the prompt turns that off."""
        stays_open = (self.opens((), {name: off}) for name in self.options for off in _WAYS_TO_SAY_OFF)
        return self.opens((), {}) if not _PROMPT_SWITCH.search(self.source) and all(stays_open) else None

    def drops_tools(self) -> bool:
        """Whether it surely leaves a request's tools out of the prompt."""
        return bool(prompt := _with_a_call(self.for_tools or self.source)) and _DESCRIPTION not in prompt

    def carries_tools(self) -> bool:
        """Whether it surely shows the model its tools, its earlier calls and their results."""
        prompt = _with_a_call(self.for_tools or self.source)
        return all(text in prompt for text in (_DESCRIPTION, _ARGUMENT, _RESULT))

    def tool_form(self) -> ToolForm | None:
        """The form in which it writes a call, if it carries tools and a known family has that form."""
        prompt = _with_a_call(self.for_tools or self.source) if self.carries_tools() else ""
        forms = (form for family in FAMILIES.values() for form in family.tool_forms)
        return next((form for form in forms if re.search(form.opening + _TOOL, prompt)), None)


@cache
def _with_a_call(source: str) -> str:
    """The prompt for a conversation with a tool, a call and its result. It is empty if the template refuses that."""
    tool = {"type": "function", "function": {"name": _TOOL, "description": _DESCRIPTION, "parameters": _PARAMETERS}}
    # Most templates want the arguments as a mapping, and some as text.
    for arguments in ({"text": _ARGUMENT}, json.dumps({"text": _ARGUMENT})):
        call = {"id": _CALL_ID, "type": "function", "function": {"name": _TOOL, "arguments": arguments}}
        messages = [
            {"role": "user", "content": "Call it."},
            {"role": "assistant", "content": "", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": _CALL_ID, "name": _TOOL, "content": _RESULT},
        ]
        with suppress(Exception):  # A template is a program, and may raise anything.
            return str(_compiled(source)[0].render({**_ALWAYS_GIVEN, "tools": [tool], "messages": messages}))
    return ""


def stand_in_for(messages: Sequence[Mapping[str, Any]]) -> list[dict[str, str]]:
    """What can switch reasoning on or off in these messages: the instructions, and a last input that may do so."""
    texts = {each.get("role"): each["content"] for each in messages if isinstance(each.get("content"), str)}
    turns = [{"role": "system", "content": texts["system"]}] if "system" in texts else []
    said = texts["user"] if "think" in texts.get("user", "").lower() else ""
    return [*turns, {"role": "user", "content": said + _END_OF_INPUT}]


def opened_in(prompt: str) -> ReasoningMarks | None:
    """The marks of the reasoning that is open at the end of the prompt for a `stand_in_for`."""
    return left_open(prompt.rpartition(_END_OF_INPUT)[2])


@cache
def _compiled(source: str) -> tuple[Any, frozenset[str]]:
    """The template, set up as Transformers does, and its options. One that cannot be read gives an empty prompt."""
    from jinja2 import TemplateSyntaxError, meta
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    jinja = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"])
    jinja.globals |= {"strftime_now": time.strftime, "raise_exception": _refuse}
    jinja.filters["tojson"] = json.dumps
    try:
        tree = jinja.parse(_GENERATION_TAG.sub("", source))
        return jinja.from_string(tree), frozenset(meta.find_undeclared_variables(tree) - _ALWAYS_GIVEN.keys())
    except TemplateSyntaxError:
        return jinja.from_string(""), frozenset()


def _refuse(cause: str) -> None:
    raise ValueError(cause)
