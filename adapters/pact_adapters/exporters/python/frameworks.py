"""The frameworks that a program can be written for. Each has a template of its name."""

import re
from dataclasses import dataclass, field

from pact.errors import refusal, suggestion
from pact.harness.adapter import NATIVE
from pact.plugins import plugin_names

_NO_TRACES = {"LANGSMITH_TRACING_V2": "false"}
_NULL = "sends null for the empty text beside a tool call"


@dataclass(frozen=True)
class Framework:
    """What a program for one framework installs, switches off, and spells differently."""

    packages: tuple[str, ...]
    quiet: dict[str, str] = field(default_factory=dict)
    """The environment that keeps it from calling anything but the model."""
    spelling: str | None = None
    """What a run takes out of its requests with tools, and a program leaves in."""
    takes_http_client: bool = True
    """Whether a program can stand between it and the server, as the tap does."""
    takes_any_tool_name: bool = True
    """Whether it passes on a name with a dot, say. A run hands every framework a plainer one."""


FRAMEWORKS = {
    "reference": Framework(("openai",)),
    "autogen": Framework(
        ("autogen-agentchat", "autogen-ext[openai]"),
        {"AUTOGEN_DISABLE_RUNTIME_TRACING": "true"},
        f"adds `tool_choice: auto`, and {_NULL}",
        takes_any_tool_name=False,
    ),
    "goose": Framework(
        ("goose-sdk",),
        {},
        f"adds `strict: false` to each tool, and {_NULL}",
        takes_http_client=False,
        takes_any_tool_name=False,
    ),
    "langchain": Framework(("langchain", "langchain-openai"), _NO_TRACES, _NULL),
    "langgraph": Framework(("langgraph", "langchain-openai"), _NO_TRACES, _NULL),
    "openai-agents": Framework(("openai-agents",), {"OPENAI_AGENTS_DISABLE_TRACING": "1"}, _NULL),
    "pydantic-ai": Framework(
        ("pydantic-ai-slim[openai]",),
        {"PYDANTIC_AI_NO_BANNER": "1", "PYDANTIC_AI_NO_VERSION_CHECK": "1"},
        f"adds `tool_choice: auto`, and {_NULL}",
    ),
}
_CANNOT = {
    "claude-agent-sdk": "it speaks Anthropic's messages API, and only PACT's translation makes the requests of a run",
    "vercel-ai": "it is a library for JavaScript",
}
_GOOSE_REROUTES = re.compile(r"(?:^|[-/])(?:o\d+(?:$|-)|gpt-[5-9](?:$|[-.]))", re.IGNORECASE)


def framework_of(adapter: str) -> tuple[str, bool]:
    """An adapter's framework, and whether that framework's own agent class runs the loop."""
    known, name = plugin_names("adapters"), adapter.removesuffix(NATIVE)
    if adapter not in known:
        raise refusal("--adapter", f"unknown adapter `{adapter}`", "unknown-adapter", suggestion(adapter, known))
    if name not in FRAMEWORKS:
        cause = f"no Python program can stand for `{adapter}`: {_CANNOT.get(name, 'there is no template for it')}"
        raise refusal("--adapter", cause, "cannot-export", f"name one of {', '.join(FRAMEWORKS)}")
    return name, name != adapter


def require_reachable(framework: str, model: str) -> None:
    """Refuses a model that Goose would reroute. Other frameworks get a neutral name, and the real one in the body."""
    if framework == "goose" and _GOOSE_REROUTES.search(model):
        cause = f"Goose would call `{model}` through the Responses API, and not as a run does"
        raise refusal("--adapter", cause, "cannot-export", "name another adapter")
