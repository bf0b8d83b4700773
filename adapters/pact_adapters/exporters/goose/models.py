"""A model as Goose names it."""

from pact.exchange.exporter import Subject
from pact.exchange.source import Part
from pact.ir.agent import split_pin
from pact_adapters.importers.models import provider_and_model

PROVIDERS = (
    *("openai", "anthropic", "groq", "mistral", "openrouter", "xai", "cerebras", "google", "gcp_vertex_ai"),
    *("aws_bedrock", "azure_openai", "databricks", "github_copilot", "litellm", "ollama", "snowflake"),
)


def goose_model(subject: Subject, agent: Part, to: str) -> tuple[str, str] | None:
    """The provider and the name by which Goose knows the agent's model, if it does."""
    if not agent["model"]:
        return None
    entry = subject.model(agent)
    entry["api_key_env"].explain("Goose has a key for each provider in its own configuration")
    if entry["endpoint"]:
        entry["endpoint"].explain("Goose has this in its own configuration: set `OPENAI_HOST`")
        found: tuple[str, str] | None = "openai", entry["name"].take(to) or split_pin(agent["model"].value)[0]
    elif found := provider_and_model(PROVIDERS, entry["provider"].value or ""):
        entry["provider"].take(to)
    else:
        for part in (agent["model"], entry):
            part.explain("Goose has no provider for it, and will use its default model")
        return None
    agent["model"].take(to)
    return found
