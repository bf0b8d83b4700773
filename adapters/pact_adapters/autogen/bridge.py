"""The half of the AutoGen adapters that imports the framework."""

import warnings
from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import Any, cast

from autogen_agentchat.agents import AssistantAgent
from autogen_core import CancellationToken, FunctionCall, Image
from autogen_core.model_context import UnboundedChatCompletionContext
from autogen_core.models import (
    AssistantMessage,
    CreateResult,
    FunctionExecutionResult,
    FunctionExecutionResultMessage,
    LLMMessage,
    ModelInfo,
    SystemMessage,
    UserMessage,
)
from autogen_core.tools import StaticWorkbench, TextResultContent, ToolResult, ToolSchema
from autogen_ext.models.openai import BaseOpenAIChatCompletionClient
from openai import AsyncOpenAI

from pact.harness.adapter import ToolRunner
from pact.harness.events import Message, Reply, ToolCall, Turn
from pact.ir.media import parts_in
from pact_adapters.framework import MODEL, UNBOUNDED, MalformedArguments
from pact_adapters.reference import body_fields

_ABILITIES = ModelInfo(
    vision=True,
    function_calling=True,
    json_output=True,
    structured_output=True,
    multiple_system_messages=True,
    family="unknown",
)

# Both are about what the model said, which the report flags.
warnings.filterwarnings("ignore", "Finish reason mismatch|No text content or tool calls are available")


class AutoGenBridge:
    """Sends a turn through AutoGen's client, or runs it with an `AssistantAgent`."""

    def __init__(self, client: AsyncOpenAI) -> None:
        self._client = client

    async def turn(self, turn: Turn) -> Reply:
        model = BaseOpenAIChatCompletionClient(self._client, **_options(turn))
        messages, tools = list(map(_message, turn.messages)), cast(Sequence[ToolSchema], turn.tools)
        if turn.settings.get("stream"):
            result = cast(CreateResult, [part async for part in model.create_stream(messages, tools=tools)][-1])
        else:
            result = await model.create(messages, tools=tools)
        if isinstance(result.content, str):
            return Reply(result.content)
        calls = (ToolCall(call.name, call.arguments, call.id) for call in result.content)
        return Reply(result.thought or "", tool_calls=tuple(calls))

    async def run(self, turn: Turn, tools: ToolRunner) -> str:
        model = _MendingClient(self._client, turn)
        workbench = _Workbench(turn, tools, model.malformed)
        agent = AssistantAgent(
            MODEL,
            model,
            workbench=workbench,
            model_context=UnboundedChatCompletionContext(list(map(_message, turn.messages))),
            system_message=None,
            model_client_stream=bool(turn.settings.get("stream")),
            max_tool_iterations=UNBOUNDED,
        )
        try:
            return (await agent.on_messages([], CancellationToken())).chat_message.to_text()
        finally:
            if workbench.error:
                raise workbench.error


class _MendingClient(BaseOpenAIChatCompletionClient):
    """A client that hides malformed arguments from the agent."""

    def __init__(self, client: AsyncOpenAI, turn: Turn) -> None:
        super().__init__(client, **_options(turn))
        self.malformed = MalformedArguments()

    async def create(self, messages: Sequence[LLMMessage], **options: Any) -> CreateResult:
        return self._mended(await super().create(messages, **options))

    async def create_stream(self, messages: Sequence[LLMMessage], **options: Any) -> AsyncGenerator[str | CreateResult]:
        async for part in super().create_stream(messages, **options):
            yield part if isinstance(part, str) else self._mended(part)

    def _mended(self, result: CreateResult) -> CreateResult:
        for call in () if isinstance(result.content, str) else result.content:
            call.arguments = self.malformed.mended(call.id, call.arguments)
        return result


class _Workbench(StaticWorkbench):
    """Offers the turn's tools to the agent, and has the harness run them."""

    def __init__(self, turn: Turn, tools: ToolRunner, malformed: MalformedArguments) -> None:
        super().__init__([])
        self._turn, self._run, self._malformed = turn, tools, malformed
        self.error: Exception | None = None

    async def list_tools(self) -> list[ToolSchema]:
        return cast(list[ToolSchema], list(self._turn.tools))

    async def call_tool(
        self,
        name: str,
        arguments: Mapping[str, Any] | None = None,
        cancellation_token: CancellationToken | None = None,
        call_id: str | None = None,
    ) -> ToolResult:
        try:
            text = await self._run(name, self._malformed.restored(call_id, arguments))
        except Exception as error:  # The agent would wait for ever on a workbench that raises.
            self.error, text = error, ""
        return ToolResult(name=name, result=[TextResultContent(content=text)])


def _options(turn: Turn) -> dict[str, Any]:
    fields = body_fields(turn) | {"model": MODEL}
    return {"create_args": fields, "model_info": _ABILITIES, "include_name_in_message": False}


def _message(message: Message) -> LLMMessage:
    role, content = message["role"], message["content"]
    if role == "system":
        return SystemMessage(content=content)
    if role == "user":
        if isinstance(content, list):
            content = [part if isinstance(part, str) else Image.from_base64(part.encoded) for part in parts_in(content)]
        return UserMessage(content=content, source=role)
    if role == "tool":
        result = FunctionExecutionResult(content=content, call_id=message["tool_call_id"], name="")
        return FunctionExecutionResultMessage(content=[result])
    if calls := [FunctionCall(id=call["id"], **call["function"]) for call in message.get("tool_calls", ())]:
        return AssistantMessage(content=calls, thought=content, source=MODEL)
    return AssistantMessage(content=content, source=MODEL)
