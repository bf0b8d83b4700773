"""Other tools' names for the providers of models, with LiteLLM's."""

import re

from pact.exchange.importer import Draft
from pact.ir.profile import built_in_profile

_ALIKE = {name: name for name in ("openai", "anthropic", "groq", "mistral", "openrouter", "xai", "cerebras")}
GOOSE = _ALIKE | {
    "google": "gemini",
    "gcp_vertex_ai": "vertex_ai",
    "aws_bedrock": "bedrock",
    "azure_openai": "azure",
    "databricks": "databricks",
    "github_copilot": "github_copilot",
    "litellm": "litellm_proxy",
    "ollama": "ollama_chat",
    "snowflake": "snowflake",
}
PYDANTIC_AI = _ALIKE | {
    **{name: name for name in ("azure", "bedrock", "deepseek", "heroku", "huggingface", "nebius", "sambanova")},
    "google": "gemini",
    "google-cloud": "vertex_ai",
    "cohere": "cohere_chat",
    "fireworks": "fireworks_ai",
    "github-copilot": "github_copilot",
    "moonshotai": "moonshot",
    "ollama": "ollama_chat",
    "together": "together_ai",
    "vercel": "vercel_ai_gateway",
    # Other APIs of the providers above, and their earlier names.
    "openai-chat": "openai",
    "openai-responses": "openai",
    "google-gla": "gemini",
    "google-vertex": "vertex_ai",
}
_MAKERS = {"anthropic": r"claude-", "openai": r"gpt-\d|o\d", "gemini": r"gemini-"}


def provider_id(providers: dict[str, str], provider: str | None, model: str) -> str | None:
    """LiteLLM's id. With no provider, that of the model's maker, where its name tells who that is."""
    makers = (maker for maker, names in _MAKERS.items() if re.match(names, model))
    prefix = providers.get(provider.lower()) if provider else next(makers, None)
    return f"{prefix}/{model}" if prefix and model else None


def provider_and_model(providers: dict[str, str], litellm_id: str) -> tuple[str, str] | None:
    prefix, _, model = (litellm_id if "/" in litellm_id else provider_id({}, None, litellm_id) or "").partition("/")
    prefix = "ollama_chat" if prefix == "ollama" else prefix
    return next(((name, model) for name, theirs in providers.items() if theirs == prefix), None)


def note_defaults(draft: Draft) -> None:
    """What the source left to its host, and PACT does not."""
    agent = draft.workspace["agents"][draft.name]
    if "model" not in agent:
        draft.notes.append(f"`{draft.name}` has no model: give it one, or pass `--model`")
    usual = built_in_profile().settings.decoding()
    if unset := [f"`{name}: {value:g}`" for name, value in usual.items() if name not in agent.get("settings", {})]:
        draft.notes.append(f"the profile adds {' and '.join(unset)}; `null` in `settings` leaves one to the server")
