"""An agent spec of Pydantic AI, for `Agent.from_file`.

It reverses the mapping of `importers.pydantic_ai_spec`, but has no place for an MCP server's `command` or key. An `x-`
field passes Pydantic AI's loader, and not its schema for editors.
"""

from typing import Any

from pact.exchange.exporter import Subject, restore
from pact.exchange.source import Part
from pact.ir.agent import split_pin
from pact.loader.yaml_text import as_yaml
from pact_adapters.exporters.agent_view import measured_settings, object_schema, system_message
from pact_adapters.importers.models import provider_and_model
from pact_adapters.importers.pydantic_ai_spec import KEPT, LIMITS, SETTINGS, instructions_in

_FORMAT = "pydantic-ai-spec"
_PROVIDERS = (
    *("openai", "anthropic", "groq", "mistral", "openrouter", "xai", "cerebras", "azure", "bedrock", "deepseek"),
    *("heroku", "huggingface", "nebius", "sambanova", "google", "google-cloud", "cohere", "fireworks"),
    *("github-copilot", "moonshotai", "ollama", "together", "vercel"),
)
_EFFORTS = ("minimal", "low", "medium", "high", "xhigh", "max")


class PydanticAiSpecExporter:
    """The format `pydantic-ai-spec`: writes an agent's spec as YAML."""

    def export(self, subject: Subject) -> str:
        agent, spec = subject.agent, dict[str, Any]()
        places = {ours: theirs for theirs, ours in SETTINGS.items()}
        is_portable = subject.strategy.settings.reasoning_effort in _EFFORTS
        places["reasoning_effort"] = "thinking" if is_portable else "openai_reasoning_effort"
        settings = measured_settings(subject, places, "/model_settings")
        if model := _model(subject, settings):
            spec["model"] = model
        if agent["description"]:
            spec["description"] = _literal(agent["description"].take("/description"))
        text, kept = system_message(subject, "/instructions"), agent[KEPT]["instructions"]
        if text and not (kept and instructions_in(kept.value) == text):
            spec["instructions"] = _literal(text)
        spec["model_settings"] = settings
        if schema := object_schema(agent, "/output_schema"):
            spec["output_schema"] = schema
            subject.notes.append("Pydantic AI shows the model `output_schema`, and does not validate the answer")
        spec["capabilities"] = []
        for name, tool in agent["tools"].items():
            _server(spec["capabilities"], name, tool)
        for part in (agent, subject.root):
            restore(part, _FORMAT, spec, "", extensions=True)
        if schema and "retries" not in spec:
            spec["retries"] = {"output": subject.loaded.profile.output_retries}
        for profile in subject.root["profiles"].children():
            profile["output_retries"].take("/retries")
        spec = {"name": subject.name} | {field: value for field, value in spec.items() if value not in ({}, [])}
        return as_yaml(spec)


def _literal(text: str) -> str:
    """Escapes `{{`, which would make a text a Handlebars template. A comment keeps its own backslash apart."""
    return text.replace("{{", r"\{{").replace(r"\\{{", r"\ {{~!}}\{{")


def _model(subject: Subject, settings: dict[str, Any]) -> str | dict[str, Any] | None:
    if not subject.agent["model"]:
        return None
    entry, name = subject.model(subject.agent), split_pin(subject.agent["model"].value)[0]
    arguments = {"api_key": {"env": entry["api_key_env"].value}} if entry["api_key_env"] else {}
    model: str | dict[str, Any]
    if entry["endpoint"]:
        label = entry[KEPT]["name"].take("/model") or name
        provider = {"OpenAICompatible": {"name": label, "base_url": entry["endpoint"].value, **arguments}}
        model = {"name": f"openai-chat:{entry['name'].value or name}", "provider": provider}
    elif found := provider_and_model(_PROVIDERS, entry["provider"].value or ""):
        model = {"name": ":".join(found), "provider": {found[0]: arguments}} if arguments else ":".join(found)
    else:
        for part in (subject.agent["model"], entry):
            part.explain("a spec names a provider of Pydantic AI's or an endpoint; `--to python` also serves weights")
        return None
    for part in (subject.agent["model"], *(entry[each] for each in ("endpoint", "name", "provider", "api_key_env"))):
        part.take("/model")
    for theirs, ours in LIMITS.items():
        if limit := entry["limits"][ours]:
            settings[theirs] = limit.take(f"/model_settings/{theirs}")
    return model


def _server(capabilities: list[Any], name: str, tool: Part) -> None:
    mcp, at = tool["mcp"], f"/capabilities/{len(capabilities)}/MCP"
    if not mcp["url"]:
        return tool.explain("a spec can hold only an MCP server with a `url`; pass others to `Agent.from_file`")
    arguments = {"url": mcp["url"].take(f"{at}/url")}
    arguments |= {"allowed_tools": mcp["only"].take(f"{at}/allowed_tools")} if mcp["only"] else {}
    mcp["api_key_env"].explain("a spec could hold only the key itself")
    restore(tool, _FORMAT, arguments, at)
    capabilities.append({"MCP": {"id": name} | arguments})
