"""Does in the tap what a model's server would ignore, so that every adapter and app gets it alike."""

import re
from collections.abc import Sequence
from typing import Any

from pact.harness.events import OpaqueParts, TrialError
from pact.harness.opaque_parts import with_parts
from pact.harness.prompt import output_instruction
from pact.harness.prompted_tools import with_instruction, with_tools_in_prompt
from pact.harness.replies import stop_index
from pact.harness.respelling import has_ruling_schema
from pact.harness.written_calls import read_written_calls
from pact.ir.families import ReasoningMarks
from pact.ir.json_schema import choices_of
from pact_grid.protocol.plan import Binding
from pact_grid.tap.chat_templates import ChatTemplate
from pact_grid.tap.provider import REQUEST_FIELDS


def lower(request: dict[str, Any], binding: Binding, opaque: Sequence[OpaqueParts] = ()) -> dict[str, Any]:
    """The request as it goes upstream, with its further fields, and with those of `opaque` that this model made."""
    if binding.remote:
        return {name: request[name] for name in ("messages", "conversation")}
    sent = with_parts(request, opaque, binding.maker) if opaque else dict(request)
    for name in binding.refused:
        if sent.pop(name, None):
            raise TrialError("request", f"the engine of `{binding.model}` would ignore `{name}`")
    if binding.extra or "extra_body" in sent:
        further = binding.extra | sent.pop("extra_body", {})
        _add_fields(sent, further, binding)
    if binding.thinking_switch and sent.get("reasoning_effort"):
        _switch_thinking(sent, binding.thinking_switch)
    for name in ("max_tokens", "max_completion_tokens") if binding.context else ():
        if isinstance(cap := sent.get(name), int) and cap >= (binding.context or 0):
            del sent[name]  # No answer can reach it, and vLLM would refuse the request.
    if "stop" in binding.emulated:
        sent.pop("stop", None)
    if "tools" in binding.emulated:
        sent = with_tools_in_prompt(sent, in_first_wording=binding.tools_wording == 1)
    is_tried = binding.may_constrain and has_ruling_schema(sent)
    if (form := sent.get("response_format")) and form.get("type") != "text" and not is_tried:
        _constrain(sent, form.get("json_schema", {}).get("schema") or {"type": "object"}, binding)
    if sent.get("stream"):
        sent["stream_options"] = {"include_usage": True}
    return sent


def lift(request: dict[str, Any], response: dict[str, Any], binding: Binding) -> None:
    """Makes the response what a server with those features would have given."""
    choice = response["choices"][0]
    if (end := _stop_in(request, choice, binding)) is not None:
        choice["message"]["content"], choice["finish_reason"] = choice["message"]["content"][:end], "stop"
    if binding.chat_template and may_lack_opening(sent := lower(request, binding), choice):
        marks = ChatTemplate(binding.chat_template).opens(sent["messages"], template_options(sent))
        restore_opening(request, choice, marks)
    if "tools" in binding.emulated:
        read_written_calls(request, choice)


def is_cut_off(request: dict[str, Any], binding: Binding, response: dict[str, Any]) -> bool:
    """Whether a limit on tokens ended the reply, before any stop text that the tap looks for."""
    choices = (choice for choice in response["choices"] if isinstance(choice, dict))
    return any(each.get("finish_reason") == "length" and _stop_in(request, each, binding) is None for each in choices)


def _switch_thinking(sent: dict[str, Any], switch: str) -> None:
    """Sets the template's own switch, which older releases of vLLM do not. They also refuse an effort of `none`."""
    thinks = sent["reasoning_effort"] != "none"
    sent["chat_template_kwargs"] = {switch: thinks} | (sent.get("chat_template_kwargs") or {})
    if not thinks:
        del sent["reasoning_effort"]


def template_options(sent: dict[str, Any]) -> dict[str, Any]:
    """What a request gives its chat template besides the messages."""
    effort = {name: sent[name] for name in ("reasoning_effort",) if name in sent}
    return effort | (sent.get("chat_template_kwargs") or {})


def may_lack_opening(sent: dict[str, Any], choice: dict[str, Any]) -> bool:
    """Whether a reply's text could be reasoning that the prompt opened, since the server has set none apart."""
    message = choice["message"]
    is_parsed = any(message.get(field) for field in ("reasoning", "reasoning_content", "tool_calls"))
    is_parsed |= sent.get("include_reasoning") is False
    is_constrained = "structured_outputs" in sent or (sent.get("response_format") or {}).get("type", "text") != "text"
    return bool(message.get("content")) and not (is_parsed or is_constrained)


def may_end_early(request: dict[str, Any], choice: dict[str, Any]) -> bool:
    return bool(request.get("stop")) or choice.get("finish_reason") == "length"


def restore_opening(request: dict[str, Any], choice: dict[str, Any], marks: ReasoningMarks | None) -> None:
    """Puts the mark that the prompt ended with before reasoning that could not be told from an answer without it."""
    if marks:
        text = choice["message"]["content"]
        needs_it = marks.kind != "template" if re.search(marks.closing, text) else may_end_early(request, choice)
        if needs_it and not text.lstrip().startswith(marks.openings):
            choice["message"]["content"] = marks.openings[0] + text


def _add_fields(sent: dict[str, Any], further: dict[str, Any], binding: Binding) -> None:
    """Adds the fields that the request lacks. LiteLLM would take those that it does not know for its own options."""
    further = {name: value for name, value in further.items() if name not in sent}
    unknown = further.keys() - (REQUEST_FIELDS - {"extra_body"}) if binding.provider else set()
    apart = {name: further.pop(name) for name in sorted(unknown)}
    sent |= further | ({"extra_body": apart} if apart else {})


def _stop_in(request: dict[str, Any], choice: dict[str, Any], binding: Binding) -> int | None:
    if "stop" not in binding.emulated or not (stops := request.get("stop")):
        return None
    return stop_index(choice["message"].get("content") or "", [stops] if isinstance(stops, str) else stops)


def _constrain(sent: dict[str, Any], schema: dict[str, Any], binding: Binding) -> None:
    choices, constrained = choices_of(schema), binding.can_constrain(schema)
    if not constrained or choices:
        del sent["response_format"]
    if constrained and choices and binding.constrains == "grammar":
        sent["grammar"] = "root ::= " + " | ".join(map(_in_gbnf, choices))
    elif constrained and choices:
        sent["structured_outputs"] = {"choice": choices}
    elif not constrained or binding.launch:
        # A hosted model is shown its schema by its own server. An engine only masks tokens.
        sent["messages"] = with_instruction(sent["messages"], output_instruction(schema))


def _in_gbnf(text: str) -> str:
    return '"' + re.sub(r'["\\\x00-\x1f]', lambda found: f"\\x{ord(found[0]):02X}", text) + '"'
