"""The half of the Pydantic AI adapters that imports the framework."""

from collections.abc import AsyncIterable
from dataclasses import dataclass, field
from typing import Any, cast

from openai import AsyncOpenAI
from pydantic_ai import Agent, RunContext, UsageLimits
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.direct import model_request, model_request_stream
from pydantic_ai.messages import (
    BinaryContent,
    ModelMessage,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    SystemPromptPart,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestContext, ModelRequestParameters
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers.openai import OpenAIProvider
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool
from pydantic_core import SchemaValidator, core_schema

from pact.harness.adapter import ToolRunner
from pact.harness.events import Reply, ToolCall, Turn
from pact.ir.functions import as_text
from pact.ir.media import parts_in
from pact_adapters.framework import MODEL, UNBOUNDED, MalformedArguments
from pact_adapters.reference import response_format

_PROFILE = OpenAIModelProfile(
    json_schema_transformer=None,
    supports_json_schema_output=True,
    openai_supports_strict_tool_definition=False,
    openai_chat_supports_max_completion_tokens=False,
)
_RENAMED = {"stop": "stop_sequences", "reasoning_effort": "openai_reasoning_effort"}
_ANYTHING = SchemaValidator(core_schema.any_schema())


class PydanticAiBridge:
    """Sends a turn through `direct.model_request`."""

    def __init__(self, client: AsyncOpenAI) -> None:
        self._model = _model(client)

    async def turn(self, turn: Turn) -> Reply:
        parameters = ModelRequestParameters(
            function_tools=_definitions(turn),
            output_mode="native" if turn.output else "text",
            output_object=OutputObjectDefinition(turn.output, name="answer") if turn.output else None,
        )
        options: dict[str, Any] = {"model_settings": _settings(turn), "model_request_parameters": parameters}
        if turn.settings.get("stream"):
            async with model_request_stream(self._model, _messages(turn), instrument=False, **options) as stream:
                await _drain(None, stream)
                response = stream.get()
        else:
            response = await model_request(self._model, _messages(turn), instrument=False, **options)
        calls = (ToolCall(call.tool_name, as_text(call.args), call.tool_call_id) for call in response.tool_calls)
        return Reply(response.text or "", tool_calls=tuple(calls))


@dataclass
class _Run:
    """The `deps` of one run of the agent."""

    turn: Turn
    tools: ToolRunner
    malformed: MalformedArguments = field(default_factory=MalformedArguments)


class PydanticAiAgentBridge:
    """Runs a turn with an `Agent` that all trials share."""

    def __init__(self, client: AsyncOpenAI) -> None:
        options: dict[str, Any] = {"name": MODEL, "deps_type": _Run, "retries": UNBOUNDED}
        # A toolset and a capability cost it time in every run, even with nothing to do.
        self._plain: Agent[_Run, str] = Agent(_model(client), **options)
        self._with_tools = Agent(_model(client), toolsets=[_Tools()], capabilities=[_Mending()], **options)

    async def run(self, turn: Turn, tools: ToolRunner) -> str:
        settings = _settings(turn)
        if turn.output:
            settings["extra_body"] = {"response_format": response_format(turn.output)}
        result = await (self._with_tools if turn.tools else self._plain).run(
            message_history=_messages(turn),
            deps=_Run(turn, tools),
            model_settings=settings,
            usage_limits=UsageLimits(request_limit=None),
            event_stream_handler=_drain if turn.settings.get("stream") else None,
        )
        return result.output


class _Tools(AbstractToolset[_Run]):
    """Offers the run's tools to the agent, and has the harness run them."""

    @property
    def id(self) -> None:
        return None

    async def get_tools(self, ctx: RunContext[_Run]) -> dict[str, ToolsetTool[_Run]]:
        return {
            each.name: ToolsetTool(toolset=self, tool_def=each, max_retries=UNBOUNDED, args_validator=_ANYTHING)
            for each in _definitions(ctx.deps.turn)
        }

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[_Run], tool: ToolsetTool[_Run]
    ) -> str:
        return await ctx.deps.tools(name, ctx.deps.malformed.restored(ctx.tool_call_id, tool_args))


class _Mending(AbstractCapability[_Run]):
    """Hides malformed arguments from the agent."""

    async def after_model_request(
        self, ctx: RunContext[_Run], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        for call in response.tool_calls:
            call.args = ctx.deps.malformed.mended(call.tool_call_id, as_text(call.args))
        return response


def _model(client: AsyncOpenAI) -> OpenAIChatModel:
    return OpenAIChatModel(MODEL, provider=OpenAIProvider(openai_client=client), profile=_PROFILE)


def _settings(turn: Turn) -> ModelSettings:
    renamed = {_RENAMED.get(name, name): value for name, value in turn.settings.items() if name != "stream"}
    return cast(ModelSettings, renamed)


def _definitions(turn: Turn) -> list[ToolDefinition]:
    return [
        ToolDefinition(name=tool["name"], description=tool["description"], parameters_json_schema=tool["parameters"])
        for tool in turn.tools
    ]


def _messages(turn: Turn) -> list[ModelMessage]:
    messages: list[ModelMessage] = []
    names: dict[str, str] = {}
    for message in turn.messages:
        role, content = message["role"], message["content"]
        if role == "assistant":
            calls = [
                ToolCallPart(call["function"]["name"], call["function"]["arguments"], call["id"])
                for call in message.get("tool_calls", ())
            ]
            names |= {call.tool_call_id: call.tool_name for call in calls}
            messages.append(ModelResponse([TextPart(content), *calls]))
            continue
        part: ModelRequestPart
        if role == "tool":
            part = ToolReturnPart(names[message["tool_call_id"]], content, message["tool_call_id"])
        else:
            part = SystemPromptPart(content) if role == "system" else UserPromptPart(_prompt(content))
        earlier = messages.pop().parts if messages and isinstance(messages[-1], ModelRequest) else ()
        messages.append(ModelRequest([*cast(list[ModelRequestPart], earlier), part]))
    return messages


def _prompt(content: str | list[dict[str, Any]]) -> str | list[str | BinaryContent]:
    if isinstance(content, str):
        return content
    return [p if isinstance(p, str) else BinaryContent(p.data, media_type=p.content_type) for p in parts_in(content)]


async def _drain(_: object, events: AsyncIterable[object]) -> None:
    async for _event in events:
        pass
