"""What every format says of a model: its provider, by whichever name, and the settings that it leaves open."""

import re
from collections.abc import Iterable
from typing import Any

from pact.exchange.importer import Draft
from pact.ir.profile import built_in_profile

_OTHER_NAMES = {
    "anthropic": (),
    "azure": ("azure-openai",),
    "bedrock": ("amazon-bedrock", "aws-bedrock"),
    "cohere_chat": ("cohere",),
    "fireworks_ai": ("fireworks",),
    "gemini": ("google", "google-genai", "google-gla"),
    "litellm_proxy": ("litellm",),
    "moonshot": ("moonshotai",),
    "ollama_chat": ("ollama",),
    "openai": ("openai-chat", "openai-responses"),
    "together_ai": ("together", "togetherai"),
    "vercel_ai_gateway": ("gateway", "vercel"),
    "vertex_ai": ("gcp-vertex-ai", "google-cloud", "google-vertex", "google-vertexai", "vertex"),
    **dict.fromkeys(("cerebras", "databricks", "deepseek", "github_copilot", "groq", "heroku", "huggingface"), ()),
    **dict.fromkeys(("mistral", "nebius", "openrouter", "perplexity", "sambanova", "snowflake", "xai"), ()),
}
"""By LiteLLM's prefix."""
_PREFIXES = {name.replace("_", "-"): prefix for prefix, names in _OTHER_NAMES.items() for name in (prefix, *names)}
_MAKERS = {"anthropic": r"claude-", "openai": r"gpt-\d|o\d", "gemini": r"gemini-"}


def prefix_of(provider: str) -> str | None:
    return _PREFIXES.get(provider.lower().replace("_", "-"))


def provider_id(provider: str | None, model: str) -> str | None:
    """LiteLLM's id. With no provider, that of the model's maker, where its name tells who that is."""
    makers = (maker for maker, names in _MAKERS.items() if re.match(names, model))
    prefix = prefix_of(provider) if provider else next(makers, None)
    return f"{prefix}/{model}" if prefix and model else None


def litellm_id(provider: str, model: str) -> str:
    """LiteLLM's id, for a format that takes any provider: one that is not known here may be to LiteLLM."""
    return f"{prefix_of(provider) or provider}/{model}"


def provider_and_model(providers: Iterable[str], litellm_id: str) -> tuple[str, str] | None:
    """Splits an id into the first of a format's `providers` that stands for its provider, and its model."""
    written, _, model = (litellm_id if "/" in litellm_id else provider_id(None, litellm_id) or "").partition("/")
    prefix = prefix_of(written)
    return next(((name, model) for name in providers if prefix and prefix_of(name) == prefix), None)


def leave_open(agent: dict[str, Any], team: dict[str, Any] | None = None) -> None:
    """Unsets the settings that the source leaves to the server, and the profile or the `team` would fill in."""
    inherited = team.get("settings", ()) if team is not None else built_in_profile().settings.decoding()
    for name in inherited:
        agent.setdefault("settings", {}).setdefault(name, None)


def note_no_model(draft: Draft, agent: str) -> None:
    draft.note(f"`{agent}` has no model that PACT can call: set its `model`, or pass `--model`")
