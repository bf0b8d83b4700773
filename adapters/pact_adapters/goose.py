"""Goose's SDK, which has providers and no agent: a turn is `Provider.complete`."""

import json
import os
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from pact.harness.adapter import PATH_HEADER, ModelPort, Support, installed
from pact.harness.events import Message, Reply, ToolCall, Turn
from pact.ir.media import Binary, parts_in
from pact.ir.settings import Settings
from pact_adapters.framework import MODEL, ONE_TURN, UNBOUNDED
from pact_adapters.reference import body_fields

if TYPE_CHECKING:
    from goose import Provider, ProviderMessage

# Goose's option for `temperature` rounds it to 32 bits, and it has none for the rest.
_AS_REQUEST_PARAMETERS = ("structured_output", *Settings.model_fields.keys() - {"stream", "max_tokens", "extra_body"})
_DAY = 86_400


class Goose:
    """The adapter `goose`, which sends each turn through one of Goose's providers."""

    lattice: Mapping[str, Support] = {
        **ONE_TURN,
        **dict.fromkeys(_AS_REQUEST_PARAMETERS, "emulated"),
        # It forgets which tool such a call was for, so the model is told that there is no such tool.
        "malformed_arguments": "degraded",
        # It has no content for audio or video, and refuses any file but a PDF.
        "image": "native",
        "file": "degraded",
    }

    def version(self) -> str:
        return installed("goose", "goose-sdk")

    async def turn(self, turn: Turn, port: ModelPort) -> Reply:
        import goose

        parameters = body_fields(turn)
        streams, most = turn.settings.get("stream", False), parameters.pop("max_tokens", None)
        system = "\n\n".join(message["content"] for message in turn.messages if message["role"] == "system")
        messages = [_message(message) for message in turn.messages if message["role"] != "system"]
        tools = [
            goose.ProviderTool(
                name=t["name"], description=t["description"], input_schema_json=json.dumps(t["parameters"])
            )
            for t in turn.tools
        ]
        async with port.served() as url:
            tap = urlsplit(url)
            model = goose.ProviderModelConfig(
                model_name=MODEL,
                max_tokens=most,
                request_params_json=json.dumps(parameters),
                request_headers={PATH_HEADER: tap.path},
            )
            parts = (await _provider(tap.netloc, streams).complete(model, system, messages, tools)).content
        return Reply(
            "".join(part.text for part in parts if isinstance(part, goose.MessageContent.TEXT)),
            tool_calls=tuple(
                ToolCall("unparseable", "?", part.id)
                if part.tool_error_json
                else ToolCall(part.name, part.arguments_json, part.id)
                for part in parts
                if isinstance(part, goose.MessageContent.TOOL_REQUEST)
            ),
        )


@cache
def _provider(host: str, streams: bool) -> "Provider":
    """Goose's provider for the tap at `host`. It takes 10 ms to build, so all trials share it."""
    import goose

    # Its three retries have no switch. The tap answers them with the first error, and now they do not wait.
    os.environ["GOOSE_PROVIDER_SKIP_BACKOFF"] = "true"
    # It would hand a call of the tap to the user's proxy, and only the environment can tell it not to.
    exempt = os.environ.get("NO_PROXY") or os.environ.get("no_proxy") or ""
    if "127.0.0.1" not in exempt.split(","):
        os.environ["NO_PROXY"] = f"{exempt},127.0.0.1".lstrip(",")
    # Unless told that the model can see, it puts a note in place of each image.
    model = {"name": MODEL, "context_limit": UNBOUNDED, "supports_vision": True}
    declared = {"name": "pact", "display_name": "PACT", "engine": "openai", "models": [model]}
    declared |= {"base_url": f"http://{host}/v1/chat/completions", "api_key_env": ""}
    options = {"requires_auth": False, "supports_streaming": streams, "timeout_seconds": _DAY}
    return goose.declarative_provider_from_json(json.dumps(declared | options))


def _message(message: Message) -> "ProviderMessage":
    from goose import MessageContent, MessageRole, ProviderMessage

    content: list[Any]
    if message["role"] == "tool":
        result = json.dumps({"type": "text", "text": message["content"]})
        content = [MessageContent.TOOL_RESULT(message["tool_call_id"], True, result)]
    else:
        content = list(map(_content, parts_in(message["content"])))
        content += [
            MessageContent.TOOL_REQUEST(call["id"], call["function"]["name"], call["function"]["arguments"])
            for call in message.get("tool_calls", ())
        ]
    return ProviderMessage(role=MessageRole[message["role"].upper()], content=content)


def _content(part: str | Binary) -> object:
    from goose import MessageContent

    if isinstance(part, str):
        return MessageContent.TEXT(part)
    if part.kind == "image":
        return MessageContent.IMAGE(part.content_type, part.data)
    return MessageContent.DOCUMENT(part.content_type, part.data, part.name)
