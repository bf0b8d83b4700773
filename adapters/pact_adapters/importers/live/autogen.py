"""AutoGen's `AssistantAgent`, and the teams of AgentChat.

Besides what `translation` maps for every framework, it maps `max_tool_iterations`, `reflect_on_tool_use`,
`McpWorkbench`, `AgentTool`, `max_turns`, stopping on a text or a count of messages.

A team that is no `RoundRobinGroupChat`, `SelectorGroupChat` or `Swarm` is refused.
"""

import inspect
from typing import Any

from pact.exchange.source import Part
from pact_adapters.importers.live.calling import handler
from pact_adapters.importers.live.importer import OF_OPENAI, ObjectImporter
from pact_adapters.importers.live.models import of_client
from pact_adapters.importers.live.object_tree import Opaque, OpaqueGuard, Verbatim, code, differing, is_a, overrides
from pact_adapters.importers.live.teams import delegating, handing_off, taking_turns
from pact_adapters.importers.live.translation import AgentTranslation, ObjectTranslation

_ASSISTANT, _TEAM = "autogen_agentchat.AssistantAgent", "autogen_agentchat.BaseGroupChat"
_OF_AN_AGENT = (
    *("model_client", "system_messages", "tools", "workbench", "handoffs", "handoff_tools"),
    *("output_content_type", "structured_message_factory", "max_tool_iterations", "reflect_on_tool_use"),
)
_OF_A_TEAM = (
    *("name", "description", "participants", "participant_names", "participant_descriptions", "model_client"),
    *("team_id", "participant_topic_types", "group_topic_type", "group_chat_manager_topic_type", "output_topic_type"),
    *("base_group_chat_manager_class", "group_chat_manager_name", "message_factory", "termination_condition"),
)


class AutoGenImporter(ObjectImporter):
    """The format `autogen`: reads an `AssistantAgent` or a team."""

    classes = (_ASSISTANT, _TEAM)
    reasons = OF_OPENAI | {
        "termination_condition": "the team does not stop for this",
        "handoffs": "only the members of a `Swarm` hand off, and only to each other",
        "model_context": "the model is sent the whole conversation",
        "memory": "see `memory` and `retrievers`",
        "tool_call_summary_format": "the tools' results are the answer as they are",
        "max_tool_iterations": "an agent that delegates goes on until it answers",
    }

    def describe(self, value: Any) -> dict[str, Any]:
        return dict(_runner(value))

    def fill(self, root: Part, into: ObjectTranslation) -> None:
        _translated(root, into)


def _translated(part: Part, into: ObjectTranslation, hands_off: bool = False) -> AgentTranslation:
    agent = into.agent(part)
    agent.text("description", [part["description"]])
    client = part["model_client"]
    if not part["participants"] or client:
        agent.model(client, enforces_schemas=bool(part["output_content_type"]))
        agent.settings(client["create_args"])
    if part["participants"]:
        _team(agent, part)
        return agent
    agent.text("instructions", part["system_messages"])
    agent.setting("stream", part["model_client_stream"])
    members = []
    for name, tool in part["tools"].items():
        agent.tool(name, tool)
        members += [_translated(tool["agent"], into)] if tool["agent"].is_a(dict) else []
    for server in part["workbench"]:
        if server.is_a(dict):
            agent.mcp("server", server)
    agent.output(part["output_content_type"], converses=bool(members) or hands_off)
    if members:
        delegating(agent, members)
    elif "tools" in agent.document:
        rounds = part["max_tool_iterations"].take(f"{agent.at}/loop")
        reflects = part["reflect_on_tool_use"].take(f"{agent.at}/loop")
        agent.document |= {"loop": _loop(rounds, reflects), "max_steps": 2 * rounds + 1}
    return agent


def _loop(rounds: int, reflects: bool) -> dict[str, Any]:
    """AutoGen's loop: after its last round of tools it answers with their results, or asks once more without them."""
    again = {"to": "think", "when": "act.visits < rounds"}
    nodes = {
        "think": {"answers": True, "next": [{"to": "act", "when": "think.tool_calls"}]},
        "act": {"kind": "tools", "next": [again, "reflect"] if reflects else [again]},
    }
    loop = {"vars": {"rounds": rounds}, "start": "think"}
    if reflects:
        return loop | {"nodes": nodes | {"reflect": {"tools": False, "answers": True}}}
    return loop | {"nodes": nodes, "output": "{{ if(think.tool_calls, act.text, think.text) }}"}


def _team(team: AgentTranslation, part: Part) -> None:
    kind, at = part["kind"].value, f"{team.at}/graph"
    parts = {each["name"].value: each for each in part["participants"] if each.is_a(dict)}
    members = {
        name: _translated(each, team.whole, kind == "Swarm" and bool(each["handoffs"])) for name, each in parts.items()
    }
    if not members or kind not in ("RoundRobinGroupChat", "SelectorGroupChat", "Swarm"):
        raise part["kind"].refusal(
            f"is `{kind}`, whose members are code or work together in a way that PACT cannot follow",
            "import each `AssistantAgent` by its own name, and give the team a `pattern`",
        )
    part["kind"].take(at)
    if kind == "Swarm":
        targets: dict[AgentTranslation, list[AgentTranslation]] = {}
        for name, each in parts.items():
            for handoff in (handoff for handoff in each["handoffs"] if handoff["target"].value in members):
                targets.setdefault(members[name], []).append(members[handoff["target"].take(at)])
        part["termination_condition"].explain("the first reply that is no handoff is the answer")
        handing_off(team, next(iter(members.values())), targets)
        return
    conditions = list(part["termination_condition"])
    # The task counts as a message.
    limits = [max(each["max_messages"].take(at) - 1, 1) for each in conditions if each["max_messages"]]
    limits += [part["max_turns"].take(at)] if part["max_turns"] else []
    words = [each["text"].take(at) for each in conditions if each["text"].is_a(str)]
    selector = part["selector_prompt"].take(at) if part["selector_prompt"].is_a(str) else None
    taking_turns(team, list(members.values()), min(limits, default=None), words, selector)
    if selector:
        team.document["graph"]["vars"]["repeats"] = bool(part["allow_repeated_speaker"].take(at))


def _runner(value: Any) -> Any:
    if is_a(value, _ASSISTANT):
        return _assistant(value)
    if is_a(value, "autogen_agentchat.UserProxyAgent"):
        return OpaqueGuard("a person has a say here, and PACT's team would go on without it")
    if not is_a(value, _TEAM):
        return Opaque(f"`{type(value).__name__}` is code, not an agent with a model, so it takes no part")
    from autogen_agentchat.teams import RoundRobinGroupChat

    kind = next(each for each in type(value).__mro__ if each.__module__.startswith("autogen_agentchat."))
    return differing(value, RoundRobinGroupChat(value._participants), _OF_A_TEAM) | {
        "kind": kind.__name__,
        "name": None if value.name == getattr(kind, "DEFAULT_NAME", None) else value.name,
        "description": value.description,
        "model_client": _client(value._model_client) if hasattr(value, "_model_client") else None,
        "participants": [_runner(each) for each in value._participants],
        "termination_condition": _any_of(value._termination_condition),
    }


def _any_of(condition: Any) -> list[Any]:
    if is_a(condition, "autogen_agentchat.OrTerminationCondition"):
        return [one for each in condition._conditions for one in _any_of(each)]
    if type(condition).__name__ == "TextMentionTermination" and condition._sources is None:
        return [{"text": condition._termination_text}]
    if type(condition).__name__ == "MaxMessageTermination" and not condition._include_agent_event:
        return [{"max_messages": condition._max_messages}]
    return [] if condition is None else [code(condition)]


def _assistant(agent: Any) -> dict[str, Any]:
    from autogen_agentchat.agents import AssistantAgent
    from autogen_agentchat.base import Handoff

    static = [each for each in agent._workbench if is_a(each, "autogen_core.StaticWorkbench")]
    others = [_workbench(each) for each in agent._workbench if each not in static]
    tools = {each.name: _tool(each) for workbench in static for each in workbench._tools}
    rounds = {"max_tool_iterations": agent._max_tool_iterations, "reflect_on_tool_use": agent._reflect_on_tool_use}
    output, handoffs = agent._output_content_type, agent._handoffs.values()
    return differing(agent, AssistantAgent("_", agent._model_client), _OF_AN_AGENT) | {
        "name": agent.name,
        "description": agent.description,
        "model_client": _client(agent._model_client),
        "system_messages": [each.content for each in agent._system_messages],
        "output_content_type": output and Verbatim(output.model_json_schema()),
        "tools": tools,
        "tool_overrides": [each for workbench in static for each in workbench._tool_overrides.values()],
        "workbench": others,
        "handoffs": [differing(each, Handoff(target=each.target)) | {"target": each.target} for each in handoffs],
        **(rounds if tools or others else {}),
    }


def _client(client: Any) -> Any:
    if not isinstance(given := getattr(client, "_create_args", None), dict):
        return code(client)
    described = {"name": given.get("model"), "create_args": {k: v for k, v in given.items() if k != "model"}}
    if is_a(client._client, "openai.AsyncOpenAI"):
        described |= of_client(client._client) | {"add_name_prefixes": client._add_name_prefixes or None}
    else:
        described["provider"] = type(client._client).__module__.partition(".")[0]
    return described | overrides(client)


def _workbench(workbench: Any) -> Any:
    if not is_a(workbench, "autogen_ext.McpWorkbench"):
        return code(workbench)
    params = workbench.server_params
    kind = "sse" if "Sse" in type(params).__name__ else None
    return differing(params) | differing(workbench, type(workbench)(params)) | {"type": kind}


def _tool(tool: Any) -> dict[str, Any]:
    from autogen_core import CancellationToken

    if is_a(tool, "autogen_agentchat.TaskRunnerTool"):
        return {"agent": _runner(tool._task_runner)}

    async def call(arguments: dict[str, Any], _: Any) -> str:
        return str(tool.return_value_as_string(await tool.run_json(arguments, CancellationToken())))

    function = getattr(tool, "_func", tool.run)
    return {
        "description": tool.schema.get("description"),
        "parameters": Verbatim(tool.schema.get("parameters") or {"type": "object"}),
        "strict": tool.schema.get("strict") or None,
        "function": handler(function if inspect.isroutine(function) else None, call),
    }
