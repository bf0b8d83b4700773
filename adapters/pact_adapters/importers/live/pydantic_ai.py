"""Pydantic AI's `Agent`.

Besides what `translation` maps for every framework, it maps `FunctionToolset`, `MCPToolset`, `requires_approval`,
tools' timeouts.
"""

import inspect
from types import SimpleNamespace
from typing import Any

from pact.exchange.source import Part
from pact_adapters.importers.live.calling import CALL_ID, first_parameter, handler
from pact_adapters.importers.live.importer import OF_OPENAI, ObjectImporter
from pact_adapters.importers.live.models import of_client
from pact_adapters.importers.live.object_tree import Opaque, Verbatim, code, differing, guard, is_a
from pact_adapters.importers.live.translation import AgentTranslation, ObjectTranslation
from pact_adapters.importers.restrictions import names_a_restriction

_DERIVED = ("output_schema", "output_toolset", "root_capability", "cap_instructions", "cap_native_tools")
_READ = ("model", "instructions", "function_toolset", "user_toolsets", "output_type")


class PydanticAiImporter(ObjectImporter):
    """The format `pydantic-ai`: reads an `Agent`."""

    classes = ("pydantic_ai.Agent",)
    reasons = OF_OPENAI | {
        "instructions": "the model is not told what it would give",
        "system_prompt_functions": "the model is not told what it would give",
        "deps_type": "only tools can be given `deps`, in `pact_tools.py`",
        "output_validators": "answers are held only to their schema",
        "max_tool_retries": "PACT tells the model of every failed call, up to `max_steps`",
        "max_output_retries": "see `output_retries` in a profile",
        "prepare": "the tool is always offered, as it is defined",
    }
    restrictions = ("output_validators", "prepare", "prepare_tools", "args_validator", "process_tool_call")

    def describe(self, agent: Any) -> dict[str, Any]:
        from pydantic_ai import Agent

        default = Agent()
        usual = {type(each): each for each in default._root_capability.capabilities}
        own = agent._root_capability.capabilities
        return differing(agent, default, (*_DERIVED, *_READ, "system_prompt_dynamic_functions")) | {
            "model": _model(agent.model),
            "instructions": [each.instruction for each in agent._instructions],
            "system_prompt_functions": [each.function for each in agent._system_prompt_functions],
            "capabilities": [
                _capability(each) for each in own if type(each) not in usual or differing(each, usual[type(each)])
            ],
            "tools": {name: _tool(each) for name, each in agent._function_toolset.tools.items()},
            "toolsets": [_toolset(each) for each in agent._user_toolsets],
            **_output(agent),
        }

    def fill(self, root: Part, into: ObjectTranslation) -> None:
        agent = into.agent(root)
        agent.text("description", [root["description"]])
        agent.text("instructions", root["system_prompts"])
        agent.text("instructions", root["instructions"], "\n")
        agent.model(root["model"], enforces_schemas=root["output_mode"].value == "native")
        for given in (root["model"]["settings"], root["model_settings"]):
            agent.settings(given, stop="stop_sequences", reasoning_effort="openai_reasoning_effort")
        agent.output(root["output_type"])
        if root["output_mode"].value == "native":
            root["output_mode"].take(f"{agent.at}/contract/io/output")
        root["output_mode"].explain("PACT asks for the schema in its own words or by `response_format`, not by a tool")
        for holder in (root, *root["toolsets"]):
            _equip(agent, holder, root["tool_timeout"])


def _equip(agent: AgentTranslation, holder: Part, timeout: Part) -> None:
    for name, tool in holder["tools"].items():
        agent.tool(name, tool, "requires_approval", "timeout")
        if timeout and not tool["timeout"] and name in agent.document.get("tools", ()):
            agent.document["tools"][name]["timeout"] = f"{timeout.take(f'{agent.at}/tools')}s"
    if holder["transport"] and (entry := agent.mcp(holder["id"].value or "server", holder["transport"])):
        holder["id"].take(f"{agent.at}/tools/{entry}")


def _capability(capability: Any) -> Opaque:
    """Describes a capability. One that is or runs the user's code may stop a call or an answer."""
    kind = type(capability)
    runs_own_code = not kind.__module__.startswith("pydantic_ai.") or kind.__name__ in ("Hooks", "PrepareTools")
    return guard(capability) if runs_own_code or names_a_restriction(kind.__name__) else code(capability)


def _model(model: Any) -> Any:
    if model is None or isinstance(model, str):
        provider, _, name = (model or "").partition(":")
        return {"provider": provider, "name": name} if name else {"name": model}
    if is_a(model, "pydantic_ai.WrapperModel"):
        return _model(model.wrapped) | {"wrapper": code(model)}
    if is_a(model, "pydantic_ai.FallbackModel"):
        return _model(model.models[0]) | {"fallbacks": [each.model_name for each in model.models[1:]]}
    described = {"name": model.model_name, "settings": model.settings, "provider": model.system}
    if is_a(client := getattr(model, "client", None), "openai.AsyncOpenAI"):
        described |= of_client(client) | {"responses_api": is_a(model, "pydantic_ai.OpenAIResponsesModel") or None}
    else:
        described["provider_url"] = model.base_url
    return described | {"profile": model._profile}


def _toolset(toolset: Any) -> Any:
    from pydantic_ai import FunctionToolset

    if type(toolset) is FunctionToolset:
        tools = {name: _tool(each) for name, each in toolset.tools.items()}
        return differing(toolset, FunctionToolset(), ["tools", "requires_approval"]) | {"tools": tools}
    if is_a(toolset, "pydantic_ai.MCPToolset"):
        transport = toolset.client.transport
        fields = ("command", "args", "env", "cwd", "url", "headers")
        where = {field: getattr(transport, field, None) for field in fields}
        where["type"] = "sse" if "SSE" in type(transport).__name__ else None
        where["auth"] = getattr(transport, "auth", None)
        default = type(toolset)("http://localhost/mcp")
        skipped = ("client", "client_source", "static_headers", "telemetry_url_derived_id", "id", "id_explicit")
        return differing(toolset, default, skipped) | {"id": toolset.id, "transport": where}
    return Opaque(f"`{type(toolset).__name__}` makes its tools in code, so they are not offered")


def _tool(tool: Any) -> dict[str, Any]:
    from pydantic_ai import Tool, ToolReturn
    from pydantic_ai.messages import ToolReturnPart

    schema = tool.function_schema

    async def call(arguments: dict[str, Any], deps: Any) -> str:
        run = SimpleNamespace(deps=deps, tool_name=tool.name, tool_call_id=CALL_ID)
        result = await schema.call(schema.validator.validate_python(arguments), run)
        returned = result.return_value if isinstance(result, ToolReturn) else result
        return ToolReturnPart(tool.name, returned).model_response_str()

    shaping = ("name", "function_schema", "takes_ctx", "docstring_format", "require_parameter_descriptions")
    return differing(tool, Tool(lambda: None), (*shaping, "description")) | {
        "description": tool.description,
        "parameters": Verbatim(schema.json_schema),
        "function": handler(tool.function, call, first_parameter(tool.function) if tool.takes_ctx else None, "deps"),
    }


def _output(agent: Any) -> dict[str, Any]:
    from pydantic_ai import DeferredToolRequests

    given = agent.output_type if isinstance(agent.output_type, list | tuple) else [agent.output_type]
    kinds = [each for each in given if each is not DeferredToolRequests]
    if kinds == [str]:
        return {}
    inner = [getattr(each, "outputs", getattr(each, "output", each)) if _is_marker(each) else each for each in kinds]
    flat = [one for each in inner for one in (each if isinstance(each, list | tuple) else [each])]
    if any(inspect.isroutine(each) or is_a(each, "pydantic_ai.TextOutput") for each in flat):
        return {"output_type": Opaque("code makes the answer from the model's reply, which is held to no schema")}
    if agent._output_schema.text_processor and not agent._output_schema.object_def:
        return {"output_type": Opaque("the answer may be free text, so it is held to no schema")}
    options = [differing(each, type(each)(int), ["output", "outputs"]) for each in kinds if _is_marker(each)]
    schema = {"output_type": Verbatim(agent.output_json_schema(flat)), "output_mode": agent._output_schema.mode}
    return schema | {"output_options": [each for each in options if each]}


def _is_marker(value: Any) -> bool:
    return is_a(value, "pydantic_ai.ToolOutput", "pydantic_ai.NativeOutput", "pydantic_ai.PromptedOutput")
