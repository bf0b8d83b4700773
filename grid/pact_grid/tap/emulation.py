"""Does in the tap what a model's server would ignore, so that every adapter and app gets it alike."""

import json
import re
from collections.abc import Sequence
from typing import Any

from pact.harness.events import Message, OpaqueParts, TrialError
from pact.harness.opaque_parts import with_parts
from pact.harness.prompt import output_instruction
from pact.harness.prompted_tools import in_response_tags, split_calls, with_call_tags
from pact.harness.reasoning import answer_in
from pact.harness.replies import arguments_in, stop_index
from pact.ir.json_schema import choices_of
from pact_grid.protocol.plan import Binding
from pact_grid.tap.provider import REQUEST_FIELDS
from pact_grid.tap.upstream import wire_call

_TOOLS_PROMPT = """You can call these tools:
{tools}

To call one, reply with only this, and wait for its result:
<tool_call>{{"name": "TOOL_NAME", "arguments": {{"ARGUMENT": "VALUE"}}}}</tool_call>
If you need no tool, or have the result, answer the user."""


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
    if "stop" in binding.emulated:
        sent.pop("stop", None)
    if "tools" in binding.emulated and ("tools" in sent or any(m["role"] == "tool" for m in sent["messages"])):
        _tools_by_prompt(sent)
    if (form := sent.get("response_format")) and form.get("type") != "text":
        _constrain(sent, form.get("json_schema", {}).get("schema") or {"type": "object"}, binding)
    if sent.get("stream"):
        sent["stream_options"] = {"include_usage": True}
    return sent


def lift(request: dict[str, Any], response: dict[str, Any], binding: Binding) -> None:
    """Makes the response what a server with those features would have given."""
    choice = response["choices"][0]
    if (end := _stop_in(request, choice, binding)) is not None:
        choice["message"]["content"], choice["finish_reason"] = choice["message"]["content"][:end], "stop"
    if "tools" in binding.emulated and request.get("tools"):
        _read_tool_calls(choice, {tool["function"]["name"] for tool in request["tools"]})


def is_cut_off(request: dict[str, Any], binding: Binding, response: dict[str, Any]) -> bool:
    """Whether a limit on tokens ended the reply, before any stop text that the tap looks for."""
    choices = (choice for choice in response["choices"] if isinstance(choice, dict))
    return any(each.get("finish_reason") == "length" and _stop_in(request, each, binding) is None for each in choices)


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
        _instruct(sent, output_instruction(schema))


def _in_gbnf(text: str) -> str:
    return '"' + re.sub(r'["\\\x00-\x1f]', lambda found: f"\\x{ord(found[0]):02X}", text) + '"'


def _instruct(sent: dict[str, Any], text: str) -> None:
    first, *rest = sent["messages"]
    if first["role"] == "system" and isinstance(first["content"], str):
        sent["messages"] = [first | {"content": f"{first['content']}\n\n{text}"}, *rest]
    else:
        sent["messages"] = [{"role": "system", "content": text}, first, *rest]


def _tools_by_prompt(sent: dict[str, Any]) -> None:
    messages: list[Message] = []
    after_result = False
    for message in sent["messages"]:
        if message["role"] == "tool":
            result = in_response_tags(message["content"])
            # Many chat templates insist that user and assistant take turns.
            content = f"{messages.pop()['content']}\n{result}" if after_result else result
            messages.append({"role": "user", "content": content})
        elif calls := message.get("tool_calls"):
            written = ((call["function"]["name"], arguments_in(call["function"]["arguments"])) for call in calls)
            content = with_call_tags(str(message.get("content") or ""), written)
            messages.append({"role": "assistant", "content": content})
        else:
            messages.append(message)
        after_result = message["role"] == "tool"
    sent["messages"], tools = messages, sent.pop("tools", None)
    sent.pop("parallel_tool_calls", None)
    choice = sent.pop("tool_choice", "auto")
    if tools and choice != "none":
        listed = "\n".join(json.dumps(tool["function"], ensure_ascii=False) for tool in tools)
        prompt = _TOOLS_PROMPT.format(tools=listed)
        if choice != "auto":
            prompt += f"\nNow call {'a tool' if choice == 'required' else choice['function']['name']}."
        _instruct(sent, prompt)


def _read_tool_calls(choice: dict[str, Any], names: set[str]) -> None:
    """Moves the calls that the model wrote as text to the reply's `tool_calls`."""
    rest, calls = split_calls(answer_in(choice["message"].get("content") or ""), names)
    if calls:
        made = [wire_call(f"call_{number}", name, arguments) for number, (name, arguments) in enumerate(calls)]
        choice["message"] |= {"content": rest, "tool_calls": made}
        choice["finish_reason"] = "length" if choice.get("finish_reason") == "length" else "tool_calls"
