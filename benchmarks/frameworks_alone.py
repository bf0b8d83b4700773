"""Each framework as its own users call it: built once, with its stock client, and nothing of ours."""

import json
import subprocess
import warnings
from collections.abc import Awaitable, Callable
from tempfile import TemporaryDirectory
from typing import Any

from pact_adapters.claude.cli import SWITCHES
from pact_adapters.vercel import packages

INSTRUCTIONS, QUESTION = "Repeat it.", "Where is my order?"
_MESSAGES = [("system", INSTRUCTIONS), ("user", QUESTION)]

Ask = Callable[[], Awaitable[object]]


def pydantic_ai(url: str) -> tuple[Ask, Ask]:
    from pydantic_ai import Agent, ModelRequest
    from pydantic_ai.direct import model_request
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    model = OpenAIChatModel("echo", provider=OpenAIProvider(url, "key"))
    agent = Agent(model, instructions=INSTRUCTIONS, name="echo")
    return (
        lambda: model_request(model, [ModelRequest.user_text_prompt(QUESTION, instructions=INSTRUCTIONS)]),
        lambda: agent.run(QUESTION),
    )


def _chat_model(url: str) -> Any:
    from langchain_openai import ChatOpenAI
    from pydantic import SecretStr

    return ChatOpenAI(model="echo", base_url=url, api_key=SecretStr("key"))


def langchain(url: str) -> tuple[Ask, Ask]:
    from langchain.agents import create_agent

    model = _chat_model(url)
    agent: Any = create_agent(model)
    return lambda: model.ainvoke(_MESSAGES), lambda: agent.ainvoke({"messages": _MESSAGES})


def langgraph(url: str) -> tuple[Ask, Ask]:
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import create_react_agent

    async def ask(state: MessagesState) -> MessagesState:
        return {"messages": [await model.ainvoke(state["messages"])]}

    model = _chat_model(url)
    graph: Any = StateGraph(MessagesState).add_node(ask).add_edge(START, "ask").compile()
    with warnings.catch_warnings(action="ignore"):
        agent: Any = create_react_agent(model, [])
    return lambda: graph.ainvoke({"messages": _MESSAGES}), lambda: agent.ainvoke({"messages": _MESSAGES})


def autogen(url: str) -> tuple[Ask, Ask]:
    from autogen_agentchat.agents import AssistantAgent
    from autogen_core.models import ModelInfo, SystemMessage, UserMessage
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    info = ModelInfo(vision=False, function_calling=True, json_output=True, structured_output=True, family="unknown")
    model = OpenAIChatCompletionClient(model="echo", base_url=url, api_key="key", model_info=info)
    return (
        lambda: model.create([SystemMessage(content=INSTRUCTIONS), UserMessage(content=QUESTION, source="user")]),
        # An agent keeps its conversation, so each question needs a new one.
        lambda: AssistantAgent("echo", model, system_message=INSTRUCTIONS).run(task=QUESTION),
    )


def openai_agents(url: str) -> tuple[Ask, Ask]:
    from agents import Agent, ModelSettings, ModelTracing, OpenAIChatCompletionsModel, RunConfig, Runner
    from openai import AsyncOpenAI

    model = OpenAIChatCompletionsModel("echo", AsyncOpenAI(base_url=url, api_key="key"))
    agent, config = Agent("echo", instructions=INSTRUCTIONS, model=model), RunConfig(tracing_disabled=True)
    return (
        lambda: model.get_response(INSTRUCTIONS, QUESTION, ModelSettings(), [], None, [], ModelTracing.DISABLED),
        lambda: Runner.run(agent, QUESTION, run_config=config),
    )


def claude_agent_sdk(url: str) -> tuple[Ask, Ask]:
    """It has only its agent. With the switches and options that our adapter sets: its defaults cost it more."""
    from claude_agent_sdk import ClaudeAgentOptions, query

    home = TemporaryDirectory()

    async def ask() -> object:
        options = ClaudeAgentOptions(
            cwd=home.name,
            env=SWITCHES | {"ANTHROPIC_BASE_URL": url.removesuffix("/v1"), "HOME": home.name},
            model="echo",
            system_prompt=INSTRUCTIONS,
            tools=[],
            setting_sources=[],
            strict_mcp_config=True,
            thinking={"type": "disabled"},
            verbatim_prompts=True,
            extra_args={"no-session-persistence": None},
            stderr=lambda _: None,
        )
        return [message async for message in query(prompt=QUESTION, options=options)]

    return ask, ask


def goose(url: str) -> tuple[Ask]:
    from goose import MessageContent, MessageRole, ProviderMessage, ProviderModelConfig, declarative_provider_from_json

    declared = {"name": "echo", "display_name": "Echo", "engine": "openai", "base_url": f"{url}/chat/completions"}
    options = {"models": [], "api_key_env": "", "requires_auth": False, "supports_streaming": False}
    provider, model = (
        declarative_provider_from_json(json.dumps(declared | options)),
        ProviderModelConfig(model_name="echo"),
    )
    asked: list[Any] = [MessageContent.TEXT(QUESTION)]
    return (
        lambda: provider.complete(model, INSTRUCTIONS, [ProviderMessage(role=MessageRole.USER, content=asked)], []),
    )


_VERCEL = """
const [baseURL, instructions, text] = process.argv.slice(1);
const model = require("@ai-sdk/openai-compatible").createOpenAICompatible({ name: "echo", baseURL })("echo");
const agent = new (require("ai").ToolLoopAgent)({ model, instructions });
const prompt = [{ role: "system", content: instructions }, { role: "user", content: [{ type: "text", text }] }];
process.stdin.on("data", async (way) => {
  await (way == "agent" ? agent.generate({ prompt: text }) : model.doGenerate({ prompt }));
  process.stdout.write(".");
});
"""


def vercel_ai(url: str) -> tuple[Ask, Ask]:
    """A word on its standard input starts each turn, and it ends with us."""
    command = ["node", "-e", _VERCEL, url, INSTRUCTIONS, QUESTION]
    node = subprocess.Popen(command, cwd=packages.folder(), stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)

    async def ask(way: bytes) -> None:
        assert node.stdin and node.stdout
        node.stdin.write(way)
        node.stdout.read(1)

    return lambda: ask(b"turn"), lambda: ask(b"agent")


ALONE: dict[str, Callable[[str], tuple[Ask, ...]]] = {
    each.__name__.replace("_", "-"): each
    for each in (pydantic_ai, langchain, langgraph, autogen, openai_agents, claude_agent_sdk, goose, vercel_ai)
}
"""Given an endpoint: one turn, and one run of the framework's agent if it has one."""
