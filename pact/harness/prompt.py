"""What a strategy puts before the case: instructions, skills, examples and tools."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from typing import Any

from pact.harness.events import Message
from pact.harness.memory import memory_tools
from pact.harness.replies import respelled
from pact.ir.json_schema import choices_of
from pact.ir.learning import Example, ExampleCall
from pact.ir.strategy import Strategy
from pact.ir.tool import Function
from pact.ir.variables import filled

READ_SKILL = "read_skill"
_DONE = "Done."
"""Stands for the result, or the last reply, that an example with tool calls does not give."""
_NO_PARAMETERS = {"type": "object", "properties": {}}


def opening(
    strategy: Strategy,
    output: dict[str, Any] | None,
    found: str = "",
    of_case: Sequence[str] = (),
    values: Mapping[str, str] | None = None,
) -> tuple[Message, ...]:
    """The system message and the examples. A loop that runs tools is told only what each skill is for.

    `found` is what its retrievers found, `of_case` the case's own system messages, and `values` its variables'.
    """
    parts = [filled(strategy.instructions, values) if values else strategy.instructions]
    for text in of_case:
        if text.split() not in map(str.split, parts):
            parts.append(text)
    if strategy.skills and strategy.runs_tools:
        listed = "".join(f"\n- {name}: {skill.description}" for name, skill in strategy.skills.items())
        parts.append(f"You have these skills. Call `{READ_SKILL}` to read one before you use it.{listed}")
    else:
        parts += [f"## Skill: {name}\n{skill.description}\n\n{skill.body}" for name, skill in strategy.skills.items()]
    parts.append(found)
    if output and offered_tools(strategy):
        parts.append(f"When you give your final answer: {output_instruction(output)}")
    system = "\n\n".join(filter(None, parts))
    messages = [{"role": "system", "content": system}] if system else []
    return (*messages, *example_turns(strategy.examples, strategy.functions))


def example_turns(examples: Iterable[Example], tools: Mapping[str, Function] = {}) -> Iterator[Message]:
    """Examples as earlier turns. Servers refuse a call with no result, and some a result with no reply after it."""
    ids = (f"ex{number:07d}" for number in count())  # Some templates take only nine letters and digits.
    for example in examples:
        yield {"role": "user", "content": example.input}
        if calls := [(next(ids), call) for call in example.tool_calls]:
            functions = ((at, _shown_call(call, tools.get(call.name))) for at, call in calls)
            made = [{"id": at, "type": "function", "function": function} for at, function in functions]
            yield {"role": "assistant", "content": "", "tool_calls": made}
            yield from ({"role": "tool", "tool_call_id": at, "content": call.result or _DONE} for at, call in calls)
        yield {"role": "assistant", "content": example.output or (_DONE if calls else "")}


def _shown_call(call: ExampleCall, tool: Function | None) -> dict[str, str]:
    return {"name": call.name, "arguments": respelled(_in_order(call.arguments, tool and tool.parameters))}


def _in_order(value: Any, schema: Any) -> Any:
    """With an object's keys in the one order that engines' grammars allow: the required ones first, and as declared.

    A model that followed an example with another order could never go back for an argument that it had passed.
    """
    if isinstance(schema, dict) and isinstance(value, list):
        return [_in_order(each, schema.get("items")) for each in value]
    if not (isinstance(schema, dict) and isinstance(value, dict)):
        return value
    declared, required = schema.get("properties") or {}, schema.get("required") or ()
    names = sorted((name for name in declared if name in value), key=lambda name: name not in required)
    return {name: _in_order(value[name], declared.get(name)) for name in (*names, *value)}


def output_instruction(schema: dict[str, Any]) -> str:
    if choices := choices_of(schema):
        return f"Reply with exactly one of: {', '.join(choices)}"
    what = "text" if schema.get("type") == "string" else "JSON"
    return f"Reply with only {what} that keeps this JSON Schema:\n{json.dumps(schema, ensure_ascii=False)}"


def offered_tools(strategy: Strategy) -> dict[str, dict[str, Any]]:
    tools = {
        name: {"name": name, "description": function.description, "parameters": function.parameters or _NO_PARAMETERS}
        | ({"strict": True} if function.strict else {})
        for name, function in strategy.functions.items()
    }
    if strategy.skills and strategy.runs_tools:
        fields = {"name": {"type": "string", "enum": list(strategy.skills)}, "file": {"type": "string"}}
        tools[READ_SKILL] = {
            "name": READ_SKILL,
            "description": "Read a skill's instructions, or with `file`, one of the files that they mention.",
            "parameters": {"type": "object", "properties": fields, "required": ["name"]},
        }
    return tools | memory_tools(strategy.memory)


def skill_text(strategy: Strategy, arguments: dict[str, Any]) -> str:
    skill = strategy.skills[arguments["name"]]
    if (file := arguments.get("file", "").removeprefix("./")) in skill.files:
        return skill.files[file]
    files = f"\n\nIts files: {', '.join(sorted(skill.files))}" if skill.files else ""
    return skill.body + files
