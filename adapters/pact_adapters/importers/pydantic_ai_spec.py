"""An agent spec of Pydantic AI, in YAML or JSON.

- `description`, `instructions` → the same. A list is joined. `{{ }}` stays unfilled, since a trial has no `deps`.
- `model` → `model`; an OpenAI-compatible `base_url` is its `endpoint`, and `api_key: {env}` its `api_key_env`.
- `model_settings`: `temperature`, `top_p`, `max_tokens`, `seed`, the penalties, `stop_sequences` → `settings`.
- `thinking`, `openai_reasoning_effort`, or `Thinking` with only an effort → `settings.reasoning_effort`.
- `timeout`, `max_retries`, or `RetryOnModelErrors` with only `max_attempts` → the model's `limits`.
- `MCP` → `tools`, with `allowed_tools` as `only`.
- `output_schema` → `contract.io.output`. PACT validates every answer against it, and Pydantic AI does not.
- `retries` for the output → `output_retries` of a profile with the agent's name, which `--profile` selects. A built-in
  profile's name gets `-2`.

A capability that guards the agent, such as `Hooks` or a guardrail, needs `--allow-loss`.
"""

import re
from typing import Any
from urllib.parse import urlsplit

from pact.exchange.importer import Draft, Given
from pact.exchange.source import Part
from pact.exchange.target_map import TargetMap
from pact.ir.document import is_extension
from pact.ir.profile import built_in_profile, built_in_tiers
from pact.portable import unused
from pact_adapters.importers.agent_files.markdown import finish_agent, named_agent
from pact_adapters.importers.manifest_fields import one_or_many
from pact_adapters.importers.models import provider_id
from pact_adapters.importers.restrictions import mark_restrictions, names_a_restriction
from pact_adapters.importers.servers import add_server, can_call, copy_names

SETTINGS = {
    **{name: name for name in ("temperature", "top_p", "max_tokens", "seed", "frequency_penalty", "presence_penalty")},
    "stop_sequences": "stop",
}
LIMITS = {"timeout": "timeout", "max_retries": "retries"}
"""Settings that PACT has in a model's `limits`."""
KEPT = "x-pydantic-ai-spec"
_OWN_FIELDS = {"model_settings", "output_schema", "deps_schema", "end_strategy", "tool_timeout"}
_FIELDS = {*_OWN_FIELDS, "$schema", "model", "name", "description", "instructions", "retries", "metadata"}
_FIELDS |= {"capabilities", "instrument"}
_FOREIGN = {"title", "recipe", "apiVersion", "kind", "component_type", "prompts", "providers", "tests"}
_PLACEHOLDER = re.compile(r"(?<!\\)\{\{(?!~!\}\})")
_WITHOUT_EFFECT = {
    "model_settings": "PACT has no such setting, so it is not sent",
    "deps_schema": "a trial has no `deps`",
    "end_strategy": "every call that the model makes is run",
    "tool_timeout": "it is for function tools, and a spec has none",
    "retries": "`output_retries` of the profile holds, and only `max_steps` limits a tool's retries",
}


class PydanticAiSpecImporter:
    """The format `pydantic-ai-spec`: reads one agent."""

    def recognises(self, given: Given) -> bool:
        if not given.is_document or not (root := given.look()).is_a(dict):
            return False
        fields, model = {name for name, _ in root.items() if not is_extension(name)}, root["model"]
        if (model.is_a(str) and re.fullmatch(r"[\w/-]+:\S+", model.value)) or (model["provider"] and model["name"]):
            return not fields & _FOREIGN and (fields <= _FIELDS or bool(fields & {*_OWN_FIELDS, "instructions"}))
        telling = fields & {*_OWN_FIELDS, "capabilities"} or ("instructions" in fields and not model)
        return bool(telling) and fields <= _FIELDS

    def read(self, given: Given, draft: Draft) -> None:
        spec = draft.read(given.tree)
        agent = named_agent(draft, spec, spec["name"])
        if not any(spec[field] for field in ("model", "instructions", "capabilities", *_OWN_FIELDS)):
            raise spec.refusal("has neither `model` nor `instructions`", "name the file's format with `--from`")
        for field, reason in _WITHOUT_EFFECT.items():
            spec[field].explain(reason)
        if (description := spec["description"].text()) and not _PLACEHOLDER.search(description):
            agent.put(instructions_in(spec["description"].take_text(agent.to("description"))), "description")
        _instructions(draft, agent, spec["instructions"])
        model = _model(spec["model"])
        _settings(draft, agent, model, spec)
        if model:
            agent.put(name := draft.model(model.pop("id"), **model), "model")
            for part in _model_parts(spec["model"]):
                part.take(agent.to("model"))
            if label := _named(spec["model"]["provider"])[1]["name"]:
                draft.workspace["models"]["catalog"][name][KEPT] = {"name": label.value}
                label.settle("preserved", f"/models/catalog/{name}/{KEPT}/name", "PACT has no use for it")
        if spec["output_schema"].items():
            agent.copy(spec["output_schema"], "contract", "io", "output")
            draft.notes.append("every answer is validated against `output_schema`; Pydantic AI does not")
            _output_retries(draft, spec["retries"])
        finish_agent(draft)


def instructions_in(written: Any) -> str:
    """A spec's instructions as one system message. `\\{{` is Handlebars for `{{`."""
    text = "\n\n".join(map(str, written if isinstance(written, list) else [written]))
    return text.replace(r"\ {{~!}}", "\\").replace(r"\{{", "{{").strip()


def _instructions(draft: Draft, agent: TargetMap, source: Part) -> None:
    texts = [part.text() or "" for part in one_or_many(source)]
    if text := instructions_in(texts):
        agent.put(text, "instructions")
    if any(map(_PLACEHOLDER.search, texts)):
        source.explain("the model gets these with their `{{ }}` unfilled, since a trial has no `deps`")
        draft.notes.append("write values in place of the `{{ }}` in `instructions`")
    else:
        source.take(agent.to("instructions"))


def _named(spec: Part) -> tuple[str, Part]:
    """A capability's or a provider's name and arguments: `Name`, `{Name: arguments}` or `{name, arguments}`."""
    if not spec.is_a(dict):
        return spec.text() or "", spec["arguments"]
    if set(spec.value) == {"name", "arguments"}:
        return spec["name"].text() or "", spec["arguments"]
    if len(spec.items()) != 1:
        raise spec.refusal("must have one key, which names a class", "indent its arguments below that name")
    return spec.items()[0]


def _model(source: Part) -> dict[str, Any]:
    """The model's entry in the catalogue, with its `id`. Empty where PACT cannot call it."""
    source.explain("PACT cannot call this provider, or not with these arguments")
    prefix, _, name = ((source["name"] if source.is_a(dict) else source).text() or "").partition(":")
    prefix, name = (prefix, name) if name else ("", prefix)
    provider, arguments = _named(source["provider"])
    key, url = arguments["api_key"]["env"].text(), arguments["base_url"].text()
    entry = {"api_key_env": key} if key else {}
    if {field for field, _ in arguments.items()} - {"api_key", "base_url", "name"}:
        return {}
    if url:
        speaks_chat = prefix in ("openai", "openai-chat", "openai-compatible", "ollama", "vllm", "litellm")
        return {"id": name, "endpoint": url, **entry} if speaks_chat else {}
    # `openai-chat:…` through another provider is that provider's model.
    found = provider_id(provider or prefix, name)
    return {"id": found, **entry} if found else {}


def _model_parts(source: Part) -> list[Part]:
    arguments = _named(source["provider"])[1]
    if not arguments.items():
        return [source]
    return [source["name"], arguments["base_url"], arguments["api_key"]["env"]]


def _output_retries(draft: Draft, retries: Part) -> None:
    """Puts the retries in a profile of their own: the default one would change a workspace's other agents."""
    count = retries["output"] if retries.is_a(dict) else retries
    if count.is_a(int) and 0 <= count.value <= 20 and count.value != built_in_profile().output_retries:
        name = unused(draft.name, ["default", *built_in_tiers()])
        draft.workspace["profiles"] = {name: {"output_retries": count.value}}
        retries.explain(f"those for the output hold under `--profile {name}`; only `max_steps` limits a tool's")


def _settings(draft: Draft, agent: TargetMap, model: dict[str, Any], spec: Part) -> None:
    """Copies `model_settings`, and `capabilities`, which win over them. Limits go to the `model`'s entry."""
    given = spec["model_settings"]
    for name, part in given.items():
        if name in SETTINGS:
            agent.put(part.take(agent.to("settings", SETTINGS[name])), "settings", SETTINGS[name])
        elif name in LIMITS and model:
            model.setdefault("limits", {})[LIMITS[name]] = part.take("/models/catalog")
    if given["thinking"].is_a(str):
        agent.copy(given["thinking"], "settings", "reasoning_effort")
    for capability in spec["capabilities"]:
        _capability(draft, agent, model, capability)
    if given["openai_reasoning_effort"].is_a(str):
        agent.copy(given["openai_reasoning_effort"], "settings", "reasoning_effort")


def _capability(draft: Draft, agent: TargetMap, model: dict[str, Any], capability: Part) -> None:
    name, arguments = _named(capability)
    capability.explain(f"the agent runs without `{name}`")
    if names_a_restriction(name) or name in ("Hooks", "PrepareTools"):
        capability.restricts(f"PACT does not run `{name}`")
    alone = arguments.items() if arguments.is_a(dict) else [("", arguments)]
    field, value = alone[0] if len(alone) == 1 else (None, arguments)
    if name == "MCP":
        _server(draft, agent, capability, arguments)
    elif name == "Thinking" and field in ("", "effort") and value.is_a(str):
        agent.put(value.value, "settings", "reasoning_effort")
        capability.take(agent.to("settings", "reasoning_effort"))
    elif name == "RetryOnModelErrors" and field == "max_attempts" and value.is_a(int) and model:
        model.setdefault("limits", {})["retries"] = value.value - 1
        capability.take("/models/catalog")


def _server(draft: Draft, agent: TargetMap, capability: Part, arguments: Part) -> None:
    url = arguments["url"] if arguments.is_a(dict) else arguments
    if arguments["allowed_tools"].value == []:
        return capability.explain("none of this server's tools is allowed, so the agent runs without it")
    if not can_call(draft, capability, url.text() or ""):
        return
    mark_restrictions(arguments)
    wanted = arguments["id"].text() or urlsplit(url.text() or "").hostname or ""
    tool = add_server(draft, agent, arguments, wanted)
    tool.copy_text(url, "mcp", "url")
    capability["name"].take(tool.to("mcp", "url"))
    copy_names(tool.below("mcp"), "only", arguments["allowed_tools"])
    capability.explain("PACT itself connects to the server, and offers its tools by their own names")
    for secret in (arguments["headers"], arguments["authorization_token"]):
        secret.explain("it is not sent: name the variable that holds a bearer key in `api_key_env`")
    if tool.at == agent.to("tools", wanted):
        arguments["id"].take(tool.at)
