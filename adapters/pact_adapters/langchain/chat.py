"""LangChain's chat model, which LangGraph uses too."""

import json
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, cast

from langchain_core.language_models import LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage, convert_to_messages
from langchain_core.messages import ToolCall as ParsedCall
from langchain_core.messages.content import (
    ContentBlock,
    create_audio_block,
    create_file_block,
    create_image_block,
)
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable
from langchain_openai import ChatOpenAI
from openai import AsyncOpenAI
from pydantic import SecretStr

from pact.harness.adapter import ToolRunner
from pact.harness.events import Message, Reply, ToolCall, Turn
from pact.ir.media import Binary, parts_in
from pact_adapters.framework import MODEL, MalformedArguments
from pact_adapters.reference import as_functions, body_fields

# Not a field of the model: LangChain takes half a millisecond to describe each new copy of one.
_MALFORMED: ContextVar[MalformedArguments] = ContextVar("malformed")


class _Model(ChatOpenAI):
    """A `ChatOpenAI` that hides malformed arguments from LangChain."""

    def _create_chat_result(self, response: Any, generation_info: dict[str, Any] | None = None) -> ChatResult:
        for call in response.choices[0].message.tool_calls or ():
            call.function.arguments = _MALFORMED.get().mended(call.id, call.function.arguments)
        return super()._create_chat_result(response, generation_info)

    def _convert_chunk_to_generation_chunk(self, chunk: dict[str, Any], *rest: Any) -> ChatGenerationChunk | None:
        # The tap streams each call whole.
        for choice in chunk.get("choices") or ():
            for call in choice["delta"].get("tool_calls") or ():
                call["function"]["arguments"] = _MALFORMED.get().mended(call["id"], call["function"]["arguments"])
        return super()._convert_chunk_to_generation_chunk(chunk, *rest)


@dataclass
class LangChainContext:
    """One turn, or one run of an agent. A graph is compiled once, and takes this as its context."""

    turn: Turn
    model: _Model
    malformed: MalformedArguments
    tools: ToolRunner | None

    def messages(self) -> list[BaseMessage]:
        return convert_to_messages(map(_in_blocks, self.turn.messages))

    def bound(self) -> Runnable[LanguageModelInput, AIMessage]:
        options, tools = self.turn.settings | body_fields(self.turn), as_functions(self.turn.tools)
        return self.model.bind_tools(tools, **options) if tools else self.model.bind(**options)

    def reply(self, message: AIMessage) -> Reply:
        written = self.malformed.written
        calls = (
            ToolCall(call["name"], written.get(call["id"] or "") or json.dumps(call["args"]), call["id"] or "")
            for call in message.tool_calls
        )
        return Reply(cast(str, message.content), tool_calls=tuple(calls))

    async def result(self, call: ParsedCall) -> ToolMessage:
        assert self.tools
        text = await self.tools(call["name"], self.malformed.restored(call["id"], call["args"]))
        return ToolMessage(text, tool_call_id=call["id"])


class LangChainBridge:
    """Sends a turn through one chat model that all trials share."""

    def __init__(self, client: AsyncOpenAI) -> None:
        self.model = _Model(
            model=MODEL,
            base_url=str(client.base_url),
            api_key=SecretStr(client.api_key),
            openai_proxy=None,
            # With `client` set, it builds none of its own for blocking calls.
            client=client.chat.completions,
            async_client=client.chat.completions,
            root_async_client=client,
            http_socket_options=(),
            use_responses_api=False,
            output_version="v0",
            stream_chunk_timeout=None,
            cache=False,
        )

    def start(self, turn: Turn, tools: ToolRunner | None = None) -> LangChainContext:
        _MALFORMED.set(malformed := MalformedArguments())
        return LangChainContext(turn, self.model, malformed, tools)

    async def turn(self, turn: Turn) -> Reply:
        run = self.start(turn)
        return run.reply(await run.bound().ainvoke(run.messages()))


def _in_blocks(message: Message) -> Message:
    content = message["content"]
    return message | {"content": list(map(_block, parts_in(content)))} if isinstance(content, list) else message


def _block(part: str | Binary) -> ContentBlock:
    if isinstance(part, str):
        # `create_text_block` would add a random id, which goes on the wire.
        return {"type": "text", "text": part}
    if part.kind == "file":
        return create_file_block(base64=part.encoded, mime_type=part.content_type, filename=part.name)
    create = create_image_block if part.kind == "image" else create_audio_block
    return create(base64=part.encoded, mime_type=part.content_type)
