"""Reads from a model's chat template whether its reply starts in the middle of its reasoning."""

import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from pact.harness.reasoning import left_open
from pact.ir.families import THINKING_SWITCHES, ReasoningMarks

_END_OF_INPUT = "\ue000"
_GENERATION_TAG = re.compile(r"\{%-?\s*(?:end)?generation\s*-?%\}")
"""An extension of Transformers' own, which marks text for training and adds none."""
_ALWAYS_GIVEN = {"messages": (), "tools": None, "add_generation_prompt": True, "bos_token": "", "eos_token": ""}
_WAYS_TO_SAY_OFF = (False, "none", "off", "disabled", "no_think")
_PROMPT_SWITCH = re.compile(r"/no_?think|/think(?![>\]\w])")


@dataclass(frozen=True)
class ChatTemplate:
    """The Jinja template that an engine turns messages into a prompt with."""

    source: str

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
        texts = {each.get("role"): each["content"] for each in messages if isinstance(each.get("content"), str)}
        turns = [{"role": "system", "content": texts["system"]}] if "system" in texts else []
        turns.append({"role": "user", "content": texts.get("user", "") + _END_OF_INPUT})
        try:
            prompt = template.render({**_ALWAYS_GIVEN, **options, "messages": turns})
        except Exception:  # A template is a program, and may raise anything. The engine reports that.
            return None
        return left_open(prompt.rpartition(_END_OF_INPUT)[2])

    def may_open(self) -> bool:
        """Whether it opens the reasoning by default, or once that is switched on."""
        switched_on = dict.fromkeys(THINKING_SWITCHES, True) | {"reasoning_effort": "high"}
        return bool(self.opens((), {}) or self.opens([{"role": "system", "content": "/think"}], switched_on))

    def always_opens(self) -> ReasoningMarks | None:
        """The marks that it opens, if neither an option nor a word in the prompt turns that off."""
        stays_open = (self.opens((), {name: off}) for name in self.options for off in _WAYS_TO_SAY_OFF)
        return self.opens((), {}) if not _PROMPT_SWITCH.search(self.source) and all(stays_open) else None


@cache
def _compiled(source: str) -> tuple[Any, frozenset[str]]:
    """The template, set up as Transformers does, and its options. One that cannot be read gives an empty prompt."""
    from jinja2 import TemplateSyntaxError, meta
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    jinja = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"])
    jinja.globals |= {"strftime_now": time.strftime, "raise_exception": _refuse}
    try:
        tree = jinja.parse(_GENERATION_TAG.sub("", source))
        return jinja.from_string(tree), frozenset(meta.find_undeclared_variables(tree) - _ALWAYS_GIVEN.keys())
    except TemplateSyntaxError:
        return jinja.from_string(""), frozenset()


def _refuse(cause: str) -> None:
    raise ValueError(cause)
