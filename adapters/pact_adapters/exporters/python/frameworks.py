"""The frameworks that a program can run on, and the packages that it needs.

Under `NAME:native`, a part that the framework's agent class cannot carry, such as a guardrail, is a loss, and with
`--allow-loss` the program goes through `NAME`. `claude-agent-sdk` is refused, since it speaks Anthropic's messages API
through a command of its own, and so is `vercel-ai`, a library for JavaScript.
"""

from collections.abc import Collection
from typing import NamedTuple

from pact.errors import refusal, suggestion
from pact.exchange.exporter import Runnable
from pact.harness.adapter import NATIVE
from pact.plugins import plugin_names


class Framework(NamedTuple):
    """What a program for one framework installs and carries."""

    packages: tuple[str, ...] = ()
    bridges: tuple[str, ...] = ()
    """The modules within `pact_adapters` that its adapters load by name."""


FRAMEWORKS = {
    "reference": Framework(),
    "autogen": Framework(("autogen-agentchat", "autogen-ext[openai]", "openai"), ("autogen.bridge",)),
    "goose": Framework(("goose-sdk",)),
    "langchain": Framework(("langchain", "langchain-openai", "openai"), ("langchain.chat", "langchain.agent")),
    "langgraph": Framework(("langgraph", "langchain-openai", "openai"), ("langgraph.bridge",)),
    "openai-agents": Framework(("openai-agents", "openai"), ("openai_agents.bridge",)),
    "pydantic-ai": Framework(("pydantic-ai-slim[openai]", "openai"), ("pydantic_ai.bridge",)),
}
_CANNOT = {
    "claude-agent-sdk": "it speaks Anthropic's messages API, through a command-line program of its own",
    "vercel-ai": "it is a library for JavaScript",
}
# The hub's client only fetches files at a fixed revision, so it need not be the release that a run had. That one may
# be held back by DeepEval's limit on click, and before 1.16.4 its `hf` crashes with a current typer.
_PACKAGE_OF = {"yaml": "pyyaml", "huggingface_hub": "huggingface-hub>=1.16.4"}
_COMES_WITH_ANOTHER = {"httpx2", "pydantic_core", "referencing", "yarl"}


def framework_of(adapter: str) -> Framework:
    known, name = plugin_names("adapters"), adapter.removesuffix(NATIVE)
    if adapter not in known:
        raise refusal("--adapter", f"unknown adapter `{adapter}`", "unknown-adapter", suggestion(adapter, known))
    if name not in FRAMEWORKS:
        cause = f"no Python program can stand for `{adapter}`: {_CANNOT.get(name, 'it is a plug-in')}"
        raise refusal("--adapter", cause, "cannot-export", f"name one of {', '.join(FRAMEWORKS)}")
    return FRAMEWORKS[name]


def packages_for(libraries: Collection[str], run: Runnable) -> list[str]:
    """The packages of the libraries that the carried code imports, less those of parts that this agent never uses.

    Commands that download weights add the package of `hf`.
    """
    bindings = run.plan["bindings"].values()
    embedders = [each for each in bindings if each.get("embeds")]
    is_used = {
        "a2a": False,
        "httpx": False,
        "jinja2": any(each.get("chat_template") for each in bindings),
        "litellm": any(each.get("provider") for each in embedders),
        "mcp": any(tool.mcp for _, tool in run.tools.values()),
        "numpy": bool(embedders),
        "pydantic_monty": any(each.loop.has("code") for _, each in run.strategy.walk()),
        **dict.fromkeys(("huggingface_hub", "onnxruntime", "tokenizers"), any(each.get("onnx") for each in embedders)),
    }
    used = {name for name in libraries if is_used.get(name, name not in _COMES_WITH_ANOTHER)}
    if any("hf" in command for server in run.servers.values() for command in server.commands):
        used.add("huggingface_hub")
    return sorted(_PACKAGE_OF.get(name, name.replace("_", "-")) for name in used)
