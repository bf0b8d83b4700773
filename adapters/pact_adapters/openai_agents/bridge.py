"""The half of the OpenAI Agents SDK's adapters that imports the framework."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import orjson
from agents import (
    Agent,
    AgentOutputSchemaBase,
    FunctionTool,
    ItemHelpers,
    ModelSettings,
    ModelTracing,
    OpenAIChatCompletionsModel,
    RunConfig,
    Runner,
    Tool,
    TResponseInputItem,
)
from agents.run import CallModelData, ModelInputData
from agents.tool_context import ToolContext
from openai import AsyncOpenAI
from openai.types.shared import Reasoning

from pact.harness.adapter import ToolRunner
from pact.harness.events import Reply, ToolCall, Turn
from pact.harness.replies import arguments_in
from pact_adapters.framework import MODEL, UNBOUNDED

_NAMED_SETTINGS = ("temperature", "top_p", "max_tokens", "frequency_penalty", "presence_penalty")


class OpenAiAgentsBridge:
    """Sends a turn through the SDK's model class, or runs it with `Runner`."""

    def __init__(self, client: AsyncOpenAI) -> None:
        self._model = OpenAIChatCompletionsModel(MODEL, client)
        self._config = RunConfig(
            tracing_disabled=True, tool_not_found_behavior="return_error_to_model", call_model_input_filter=_mended
        )
        self._agent = lru_cache(256)(self._build)

    async def turn(self, turn: Turn) -> Reply:
        request: Any = None, list(_items(turn)), _settings(turn), _tools(turn), _output(turn), [], ModelTracing.DISABLED
        if turn.settings.get("stream"):
            events = self._model.stream_response(*request)
            (output,) = [event.response.output async for event in events if event.type == "response.completed"]
        else:
            output = (await self._model.get_response(*request)).output
        text = "".join(ItemHelpers.extract_text(item) or "" for item in output)
        calls = (ToolCall(item.name, item.arguments, item.call_id) for item in output if item.type == "function_call")
        return Reply(text, tool_calls=tuple(calls))

    def _build(self, described: bytes) -> Agent[ToolRunner]:
        turn = Turn((), *orjson.loads(described))
        return Agent(
            MODEL, model=self._model, model_settings=_settings(turn), tools=_tools(turn), output_type=_output(turn)
        )

    async def run(self, turn: Turn, tools: ToolRunner) -> str:
        agent = self._agent(orjson.dumps([turn.settings, turn.tools, turn.output]))
        items = list(_items(turn))
        options: dict[str, Any] = {"context": tools, "max_turns": UNBOUNDED, "run_config": self._config}
        if not turn.settings.get("stream"):
            return str((await Runner.run(agent, items, **options)).final_output or "")
        result = Runner.run_streamed(agent, items, **options)
        async for _ in result.stream_events():
            pass
        return str(result.final_output or "")


@dataclass
class _Schema(AgentOutputSchemaBase):
    """An output schema that leaves the answer as text: the harness checks it, and corrects the model."""

    schema: dict[str, Any]

    def is_plain_text(self) -> bool:
        return False

    def name(self) -> str:
        return "answer"

    def json_schema(self) -> dict[str, Any]:
        return self.schema

    def is_strict_json_schema(self) -> bool:
        return False

    def validate_json(self, json_str: str) -> str:
        return json_str


def _output(turn: Turn) -> _Schema | None:
    return _Schema(turn.output) if turn.output else None


def _settings(turn: Turn) -> ModelSettings:
    rest = {name: value for name, value in turn.settings.items() if name != "stream"}
    named = {name: rest.pop(name) for name in _NAMED_SETTINGS if name in rest}
    # Which efforts exist is the server's to say.
    reasoning = Reasoning.model_construct(effort=effort) if (effort := rest.pop("reasoning_effort", None)) else None
    return ModelSettings(**named, reasoning=reasoning, extra_args=rest)


def _tools(turn: Turn) -> list[Tool]:
    """The turn's tools, not strict: a strict schema would make optional arguments required."""
    return [
        FunctionTool(tool["name"], tool["description"], tool["parameters"], _call_tool, strict_json_schema=False)
        for tool in turn.tools
    ]


async def _call_tool(call: ToolContext[ToolRunner], arguments: str) -> str:
    return await call.context(call.tool_name, arguments_in(arguments))


def _mended(call: CallModelData[ToolRunner]) -> ModelInputData:
    """Replaces earlier arguments that are no JSON object, since the server would refuse them."""
    items: list[Any] = call.model_data.input
    items = [
        item | {"arguments": "{}"} if "arguments" in item and not arguments_in(item["arguments"]) else item
        for item in items
    ]
    return ModelInputData(items, call.model_data.instructions)


def _input(part: dict[str, Any]) -> Any:
    match part["type"]:
        case "text":
            return {"type": "input_text", "text": part["text"]}
        case "image_url":
            return {"type": "input_image", "image_url": part["image_url"]["url"], "detail": "auto"}
        case "file":
            return {"type": "input_file", **part["file"]}
    # Its own `input_audio` and `video_url` are spelled as ours are.
    return part


def _items(turn: Turn) -> Iterator[TResponseInputItem]:
    for message in turn.messages:
        role, content, calls = message["role"], message["content"], message.get("tool_calls", ())
        if role == "tool":
            yield {"type": "function_call_output", "call_id": message["tool_call_id"], "output": content}
        elif not calls:
            yield {"role": role, "content": list(map(_input, content)) if isinstance(content, list) else content}
        elif content:
            # Only this form of message shares a chat message with the calls that follow it.
            text: Any = {"type": "output_text", "text": content, "annotations": []}
            yield {"type": "message", "id": "", "role": "assistant", "status": "completed", "content": [text]}
        for call in calls:
            name, arguments = call["function"]["name"], call["function"]["arguments"]
            yield {"type": "function_call", "call_id": call["id"], "name": name, "arguments": arguments}
