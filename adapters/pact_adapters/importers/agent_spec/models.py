"""LLM configurations."""

import re
from typing import Any

from pact.exchange.importer import Draft
from pact.exchange.source import Part
from pact.exchange.target_map import TargetMap
from pact.secrets.keys import NEVER_COPIED
from pact_adapters.importers.agent_spec.components import REFERENCE, Components, kind_of
from pact_adapters.importers.manifest_fields import copy_settings, first, is_plain_url, needed
from pact_adapters.importers.models import litellm_id, note_no_model

_SERVERS = ("VllmConfig", "OllamaConfig", "OpenAiCompatibleConfig")
_PROVIDERS = {"OpenAiConfig": "openai", "GeminiConfig": "gemini"}
_SETTINGS = ("temperature", "top_p", "max_tokens", "stop", "seed", "frequency_penalty", "presence_penalty")


def copy_model(draft: Draft, components: Components, written: Part, agent: TargetMap) -> None:
    to = agent.to("model")
    config = components.open(written, to)
    generation = components.follow(config["default_generation_parameters"], agent.to("settings"))
    copy_settings(agent, {name: generation[name] for name in (*_SETTINGS, "reasoning_effort")})
    for _, parameter in generation.items():
        if parameter:
            parameter.explain("PACT has no such setting, so the server's default holds")
        else:
            parameter.take(agent.to("settings"))
    _withhold(components, config["api_key"])
    if (found := _source(components, config, to)) is None:
        config.explain("PACT cannot call this kind of model")
        note_no_model(draft, agent.at.split("/")[-1])
        return
    name, entry = found
    if config["api_type"].value == "chat_completions":
        config["api_type"].take(to)
    config["api_type"].explain("PACT calls chat completions")
    for key in ("key_file", "cert_file", "ca_file"):
        config[key].explain("PACT connects with no client certificate, and trusts the system's authorities")
    if config["api_key"]:
        entry["api_key_env"] = re.sub(r"\W+", "_", name.split("/")[0], flags=re.ASCII).upper() + "_API_KEY"
        entry["api_key_env"] = re.sub(r"^(?=\d)", "_", entry["api_key_env"])
        draft.note(f"put the key for `{name}` in `{entry['api_key_env']}`")
        config["api_key"][REFERENCE].take(to)
    agent.data["model"] = draft.model(name, **entry, **_limits(config["retry_policy"], to))


def _source(components: Components, config: Part, to: str) -> tuple[str, dict[str, Any]] | None:
    kind, url = kind_of(config), components.follow(config["url"], to)
    model, provider = components.follow(config["model_id"], to), first(config["api_provider"], config["provider"])
    if kind in _SERVERS or (kind == "LlmConfig" and url):
        address = needed(url).strip()
        address = address if "://" in address else f"http://{address}"
        # As pyagentspec does, but a path that the file gives is kept.
        address = address.rstrip("/") + "/v1" if address.rstrip("/").count("/") == 2 else address
        if not is_plain_url(address):
            return None
        url.take(to)
        found = needed(model), {"endpoint": address}
    elif kind in _PROVIDERS or (kind == "LlmConfig" and provider):
        vertex = kind == "GeminiConfig" and "Vertex" in kind_of(components.open(config["auth"], to))
        name = needed(model).removeprefix("gemini/").removeprefix("vertex_ai/")
        found = litellm_id("vertex_ai" if vertex else _PROVIDERS.get(kind) or needed(provider), name), {}
        if kind == "GeminiConfig":
            auth = components.open(config["auth"], to)
            auth.explain("LiteLLM takes Google's credentials from the environment")
            _withhold(components, auth["credentials"])
            _withhold(components, auth["api_key"])
        provider.take(to)
    else:
        return None
    model.take(to)
    return found


def _withhold(components: Components, secret: Part) -> None:
    """Marks a secret as lost, under whichever name it lies in `$referenced_components`."""
    if held := components.defined(secret):
        held.lose(NEVER_COPIED)


def _limits(policy: Part, to: str) -> dict[str, Any]:
    limits = TargetMap(to)
    limits.copy(policy["max_attempts"], "limits", "retries")
    limits.copy(policy["request_timeout"], "limits", "timeout")
    policy.explain("PACT decides which failures it retries, and how long it waits")
    return limits.data
