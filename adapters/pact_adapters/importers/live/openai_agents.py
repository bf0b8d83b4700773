"""The OpenAI Agents SDK's `Agent`, with all that it hands off to or uses as a tool.

Besides what `translation` maps for every framework, it maps handoffs, `as_tool`, MCP servers, `needs_approval`, tools'
timeouts, lists in `tool_filter`. An input or output guardrail that reads text and calls no model becomes a guardrail
that runs its code.
"""

import inspect
import json
import os
from types import SimpleNamespace
from typing import Any, get_origin, get_type_hints

from pact.exchange.source import Part
from pact_adapters.importers.live.calling import CALL_ID, first_parameter, handler
from pact_adapters.importers.live.importer import OF_OPENAI, ObjectImporter
from pact_adapters.importers.live.models import of_client
from pact_adapters.importers.live.object_tree import Opaque, Verbatim, code, differing, enclosed, is_a
from pact_adapters.importers.live.teams import delegating, handing_off
from pact_adapters.importers.live.translation import AgentTranslation, ObjectTranslation
from pact_adapters.importers.restrictions import TOOL_PATTERN, deny

_GUARDRAILS = ("input_guardrails", "output_guardrails", "tool_input_guardrails", "tool_output_guardrails")
_OF_AN_AGENT_TOOL = ("custom_output_extractor", "run_config", "max_turns", "hooks", "session", "input_builder")


class OpenAiAgentsImporter(ObjectImporter):
    """The format `openai-agents`: reads an `Agent`, with those that it reaches."""

    classes = ("agents.Agent",)
    reasons = OF_OPENAI | {
        "instructions": "the agent has no instructions",
        "prompt": "a stored prompt lies with OpenAI, and is not fetched",
        **dict.fromkeys(_GUARDRAILS, "PACT cannot run its code as a guardrail"),
        "tool_use_behavior": "the model always answers after its tools",
        "tool_filter": "all of the server's tools are offered; pick among them with `only`",
        "is_enabled": "it is always on offer",
        "strict_json_schema": OF_OPENAI["strict"],
    }
    restrictions = (*_GUARDRAILS, "tool_filter", "is_enabled")

    def describe(self, agent: Any) -> dict[str, Any]:
        reached, described = [agent], []
        for each in reached:
            described.append(_agent(each, reached))
        return described[0] | {"other_agents": described[1:]}

    def fill(self, root: Part, into: ObjectTranslation) -> None:
        parts = [root, *root["other_agents"]]
        agents = [into.agent(part) for part in parts]
        pairs = list(zip(agents, parts, strict=True))
        targets = {
            agent: [agents[each["agent"].value] for each in part["handoffs"] if each["agent"]] for agent, part in pairs
        }
        for agent, part in pairs:
            _fill(agent, part, converses=bool(targets[agent] or _sub_agents(part)))
        teams: dict[AgentTranslation, AgentTranslation] = {}

        def with_its_handoffs(agent: AgentTranslation) -> AgentTranslation:
            if targets[agent] and agent not in teams:
                teams[agent] = into.add(f"{agent.name}-team")
                handing_off(teams[agent], agent, targets)
            return teams.get(agent, agent)

        for agent, part in pairs:
            members = {each.keys: with_its_handoffs(agents[each["agent"].value]) for each in _sub_agents(part)}
            for tool in _sub_agents(part):
                member = members[tool.keys]
                tool["agent"].take(f"{agent.at}/members")
                tool["needs_approval"].restricts("a task would go to this agent without approval")
                member.text("description", [tool["description"]], " ")
            if members:
                delegating(agent, list(members.values()))
        first = with_its_handoffs(agents[0])
        into.main = first.name
        # The first agent's guardrails see the input before its team does.
        for written in root["input_guardrails"]:
            first.guardrail("input", written)
        for agent, part in pairs:
            for written in part["input_guardrails"] if agent is not agents[0] else ():
                agent.guardrail("input", written)
            for written in part["output_guardrails"]:
                agent.guardrail("output", written)
            team = next((team for team in teams.values() if agent.name in team.document["members"]), None)
            if team is None:
                continue
            for handoff in (each for each in part["handoffs"] if each["agent"]):
                handoff["agent"].take(f"{team.at}/graph")
                agents[handoff["agent"].value].text("description", [handoff["tool_description"]], " ")


def _sub_agents(agent: Part) -> list[Part]:
    return [tool for _, tool in agent["tools"].items() if tool["agent"]]


def _fill(agent: AgentTranslation, part: Part, converses: bool) -> None:
    agent.text("description", [part["handoff_description"]])
    agent.text("instructions", [part["instructions"]])
    agent.model(part["model"], enforces_schemas=bool(part["output_type"]))
    agent.settings(settings := part["model_settings"])
    agent.settings(settings["extra_args"])
    agent.setting("reasoning_effort", settings["reasoning"]["effort"])
    agent.output(part["output_type"], converses)
    for name, tool in part["tools"].items():
        if tool["is_enabled"].value is False and not tool["agent"]:
            tool.lose("it is not enabled")
        else:
            agent.tool(name, tool, "needs_approval", "timeout_seconds")
    for server in part["mcp_servers"]:
        only = server["tool_filter"]["allowed_tool_names"]
        if entry := agent.mcp(server["name"].value or "server", server["params"], only):
            server["name"].take(f"{agent.at}/tools/{entry}")
            agent.approval([entry], server["needs_approval_policy"])
            for blocked in server["tool_filter"]["blocked_tool_names"]:
                if TOOL_PATTERN.fullmatch(str(blocked.value)):
                    blocked.take(f"{agent.at}/guardrails/{deny(agent.document, blocked.value)}")
        else:
            server["tool_filter"].lose("the server is not offered")


def _agent(agent: Any, reached: list[Any]) -> dict[str, Any]:
    """Describes an agent. Another agent is named by its place in `reached`, which grows."""
    from agents import Agent, AgentOutputSchema, AgentOutputSchemaBase

    def place(other: Any) -> int:
        if all(each is not other for each in reached):
            reached.append(other)
        return next(number for number, each in enumerate(reached) if each is other)

    settings, output, schema = differing(agent.model_settings), agent.output_type, None
    if is_a(settings.get("reasoning"), "pydantic.BaseModel"):
        settings["reasoning"] = settings["reasoning"].model_dump(exclude_none=True)
    output = output if isinstance(output, AgentOutputSchemaBase) else AgentOutputSchema(output or str)
    if not output.is_plain_text():
        schema = Verbatim(output.json_schema())
    read = {
        "name": agent.name,
        "model": _model(agent.model),
        "model_settings": settings,
        "output_type": schema,
        "tools": {each.name: _tool(each, place) for each in agent.tools},
        "handoffs": [_handoff(each, place) for each in agent.handoffs],
        "mcp_servers": [_server(each) for each in agent.mcp_servers],
        "input_guardrails": [_guardrail(each, agent, False) for each in agent.input_guardrails],
        "output_guardrails": [_guardrail(each, agent, schema is not None) for each in agent.output_guardrails],
    }
    return differing(agent, Agent(name=""), [*read, "implicit_model_settings"]) | read


def _guardrail(guardrail: Any, agent: Any, typed: bool) -> Any:
    """Describes a guardrail. `typed` says that it is given an object, where one of PACT's is given text."""
    function = guardrail.guardrail_function

    async def call(arguments: dict[str, Any], context: Any) -> str:
        ruling = function(SimpleNamespace(context=context), agent, arguments["text"])
        return json.dumps(bool((await ruling if inspect.isawaitable(ruling) else ruling).tripwire_triggered))

    runs = code(function) if typed else handler(function, call, first_parameter(function), "context")
    return {"function": runs}


def _model(model: Any) -> Any:
    from agents.models import _openai_shared as shared
    from agents.models.default_models import get_default_model

    if model is None or isinstance(model, str):
        name = model or get_default_model()
        if name.startswith("litellm/"):
            return {"provider": "litellm", "name": name.removeprefix("litellm/")}
        key = shared.get_default_openai_key() or os.environ.get("OPENAI_API_KEY")
        where = {"provider": "openai", "base_url": os.environ.get("OPENAI_BASE_URL"), "api_key": key}
        if client := shared.get_default_openai_client():
            where = of_client(client)
        return {
            "name": name.removeprefix("openai/"),
            "responses_api": shared.get_use_responses_by_default() or None,
        } | where
    if is_a(model, "agents.LitellmModel"):
        return {"provider": "litellm", "name": model.model, "api_base": model.base_url, "api_key": model.api_key}
    if is_a(model, "agents.OpenAIChatCompletionsModel", "agents.OpenAIResponsesModel"):
        responses = is_a(model, "agents.OpenAIResponsesModel")
        changed = differing(model, skip=["client", "model", "model_is_explicit"])
        options = {name: each for name, each in changed.items() if each}
        return options | {"name": model.model, "responses_api": responses or None} | of_client(model._client)
    return code(model)


def _tool(tool: Any, place: Any) -> Any:
    from agents import default_tool_error_function

    if not is_a(tool, "agents.FunctionTool"):
        return Opaque(f"`{type(tool).__name__}` needs OpenAI's Responses API, so it is not offered")
    invoke = getattr(tool.on_invoke_tool, "_invoke_tool_impl", tool.on_invoke_tool)
    of_agents = ("is_agent_tool", "agent_instance", "agent_tool_default_identity", "resolve_agent_tool_run_config")
    described = differing(tool, skip=("name", "on_invoke_tool", "params_json_schema", "tool_origin", *of_agents))
    if tool._failure_error_function is default_tool_error_function:
        described = {name: each for name, each in described.items() if not name.endswith("failure_error_function")}
    if tool._agent_instance is not None:
        options = {name: each for name, each in enclosed(invoke).items() if name in _OF_AN_AGENT_TOOL}
        own = list(tool.params_json_schema.get("properties", ())) != ["input"]
        options["input_schema"] = Verbatim(tool.params_json_schema) if own else None
        return described | options | {"agent": place(tool._agent_instance)}

    async def call(arguments: dict[str, Any], context: Any) -> str:
        run = SimpleNamespace(context=context, tool_name=tool.name, tool_call_id=CALL_ID, _function_tool_arguments=None)
        return str(await invoke(run, json.dumps(arguments)))

    function = getattr(tool, "__wrapped__", invoke)
    context = first_parameter(function) if function is invoke or _takes_context(function) else None
    return described | {
        "strict_json_schema": tool.strict_json_schema or None,
        "parameters": Verbatim(tool.params_json_schema),
        "function": handler(function, call, context, "context"),
    }


def _takes_context(function: Any) -> bool:
    from agents import RunContextWrapper

    if not inspect.signature(function).parameters:
        return False
    hint = get_type_hints(function if inspect.isroutine(function) else function.__call__).get(first_parameter(function))
    return inspect.isclass(kind := get_origin(hint) or hint) and issubclass(kind, RunContextWrapper)


def _handoff(given: Any, place: Any) -> Any:
    from agents import handoff

    if is_a(given, "agents.Agent"):
        return {"agent": place(given)}
    if (target := given._agent_ref and given._agent_ref()) is None:
        return Opaque("code chooses the agent that takes over, so there is no such handoff")
    hook = enclosed(given.on_invoke_handoff.args[0]).get("on_handoff")
    return differing(given, handoff(target), ["on_invoke_handoff", "default_tool_identity"]) | {
        "agent": place(target),
        "on_handoff": hook,
    }


def _server(server: Any) -> Any:
    from agents.mcp import MCPServerSse, MCPServerStdio, MCPServerStreamableHttp

    if not isinstance(server, MCPServerStdio | MCPServerSse | MCPServerStreamableHttp):
        return code(server)
    stdio = isinstance(server, MCPServerStdio)
    params = differing(server.params) if stdio else dict(server.params)
    default = MCPServerStdio({"command": ""}) if stdio else MCPServerStreamableHttp({"url": ""})
    described = differing(server, default, ["params", "name", "cache_tools_list"])
    if isinstance(server.tool_filter, dict):
        described["tool_filter"] = Verbatim(server.tool_filter)
    name = None if server.name.startswith(("stdio: ", "sse: ", "streamable_http: ")) else server.name
    return described | {"name": name, "params": params | {"type": "sse" if isinstance(server, MCPServerSse) else None}}
