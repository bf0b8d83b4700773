"""Tool calls as text, for a model that is told of its tools in the prompt."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from pact.harness.events import Message
from pact.harness.replies import arguments_in

_TOOLS_PROMPT = """You have these tools, as function signatures:
<tools>
{tools}
</tools>

To call one, reply with only a JSON object of its name and arguments within <tool_call></tool_call> tags, \
and wait for its result:
<tool_call>
{{"name": <function-name>, "arguments": <args-json-object>}}
</tool_call>
If you need no tool, or have the result, answer the user."""
"""Close to the form that many small models are trained on. Told otherwise, they often make no call."""
_FIRST_TOOLS_PROMPT = """You can call these tools:
{tools}

To call one, reply with only this, and wait for its result:
<tool_call>{{"name": "TOOL_NAME", "arguments": {{"ARGUMENT": "VALUE"}}}}</tool_call>
If you need no tool, or have the result, answer the user."""
"""What the earliest stored runs sent. They resume and verify by it."""


def with_tools_in_prompt(request: dict[str, Any], in_first_wording: bool = False) -> dict[str, Any]:
    """A chat request whose tools, earlier calls and their results are all text."""
    if "tools" not in request and all(message["role"] != "tool" for message in request["messages"]):
        return request
    messages, choice = _as_text(request["messages"]), request.get("tool_choice", "auto")
    if request.get("tools") and choice != "none":
        tools = [tool["function"] for tool in request["tools"]] if in_first_wording else request["tools"]
        listed = "\n".join(json.dumps(tool, ensure_ascii=False) for tool in tools)
        prompt = (_FIRST_TOOLS_PROMPT if in_first_wording else _TOOLS_PROMPT).format(tools=listed)
        if choice != "auto":
            prompt += f"\nNow call {'a tool' if choice == 'required' else choice['function']['name']}."
        messages = with_instruction(messages, prompt)
    of_tools = ("tools", "tool_choice", "parallel_tool_calls")
    return {name: value for name, value in request.items() if name not in of_tools} | {"messages": messages}


def with_instruction(messages: Sequence[Message], text: str) -> list[Message]:
    """The messages with `text` at the end of the system message, or as one."""
    first, *rest = messages
    if first["role"] == "system" and isinstance(first["content"], str):
        return [first | {"content": f"{first['content']}\n\n{text}"}, *rest]
    return [{"role": "system", "content": text}, first, *rest]


def _as_text(conversation: Iterable[Message]) -> list[Message]:
    messages: list[Message] = []
    after_result = False
    for message in conversation:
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
    return messages


def with_call_tags(text: str, calls: Iterable[tuple[str, Any]]) -> str:
    """An earlier reply as the model is shown it: its text, then each call's name and arguments in tags."""
    written = (json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False) for name, arguments in calls)
    return "\n".join([text, *(f"<tool_call>{call}</tool_call>" for call in written)]).strip()


def in_response_tags(result: str) -> str:
    return f"<tool_response>{result}</tool_response>"
