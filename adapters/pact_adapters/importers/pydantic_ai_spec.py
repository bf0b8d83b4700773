"""An agent spec of Pydantic AI, in YAML or JSON."""

import re
from typing import Any
from urllib.parse import urlsplit

from pact.exchange.importer import Draft, Given, unused
from pact.exchange.source import Part
from pact.ir.document import is_extension
from pact.ir.profile import built_in_profile, built_in_tiers
from pact_adapters.importers.agent_files.markdown import finish_agent, named_agent
from pact_adapters.importers.models import provider_id
from pact_adapters.importers.restrictions import mark_restrictions, names_a_restriction
from pact_adapters.importers.servers import McpServerDraft, can_call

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
            agent["description"] = instructions_in(spec["description"].take_text(f"/agents/{draft.name}/description"))
        _instructions(draft, agent, spec["instructions"])
        model = _model(spec["model"])
        _Settings(draft, agent, model).read(spec)
        if model:
            agent["model"] = draft.model(model.pop("id"), **model)
            for part in _model_parts(spec["model"]):
                part.take(f"/agents/{draft.name}/model")
            if label := _named(spec["model"]["provider"])[1]["name"]:
                draft.workspace["models"]["catalog"][agent["model"]][KEPT] = {"name": label.value}
                label.settle("preserved", f"/models/catalog/{agent['model']}/{KEPT}/name", "PACT has no use for it")
        if spec["output_schema"].items():
            agent["contract"] = {
                "io": {"output": spec["output_schema"].take(f"/agents/{draft.name}/contract/io/output")}
            }
            draft.notes.append("every answer is validated against `output_schema`; Pydantic AI does not")
            _output_retries(draft, spec["retries"])
        finish_agent(draft)


def instructions_in(written: Any) -> str:
    """As one system message. `\\{{` is Handlebars for `{{`."""
    text = "\n\n".join(map(str, written if isinstance(written, list) else [written]))
    return text.replace(r"\ {{~!}}", "\\").replace(r"\{{", "{{").strip()


def _instructions(draft: Draft, agent: dict[str, Any], source: Part) -> None:
    texts = [part.text() or "" for part in (source if source.is_a(list) else [source])]
    if text := instructions_in(texts):
        agent["instructions"] = text
    if any(map(_PLACEHOLDER.search, texts)):
        source.explain("the model gets these with their `{{ }}` unfilled, since a trial has no `deps`")
        draft.notes.append("write values in place of the `{{ }}` in `instructions`")
    else:
        source.take(f"/agents/{draft.name}/instructions")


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
    """Its entry in the catalogue, with its `id`. Empty where PACT cannot call it."""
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
    """They are a profile's, and the default profile would change a workspace's other agents."""
    count = retries["output"] if retries.is_a(dict) else retries
    if count.is_a(int) and 0 <= count.value <= 20 and count.value != built_in_profile().output_retries:
        name = unused(draft.name, ["default", *built_in_tiers()])
        draft.workspace["profiles"] = {name: {"output_retries": count.value}}
        retries.explain(f"those for the output hold under `--profile {name}`; only `max_steps` limits a tool's")


class _Settings:
    """`model_settings`, and `capabilities`, which win over them."""

    def __init__(self, draft: Draft, agent: dict[str, Any], model: dict[str, Any]) -> None:
        self._draft, self._agent, self._model = draft, agent, model

    def read(self, spec: Part) -> None:
        given = spec["model_settings"]
        for name, part in given.items():
            if name in SETTINGS:
                self._set(SETTINGS[name], part.value, part)
            elif name in LIMITS and self._model:
                self._limit(LIMITS[name], part.value, part)
        if given["thinking"].is_a(str):
            self._set("reasoning_effort", given["thinking"].value, given["thinking"])
        for capability in spec["capabilities"]:
            self._capability(capability)
        if (effort := given["openai_reasoning_effort"]).is_a(str):
            self._set("reasoning_effort", effort.value, effort)

    def _capability(self, capability: Part) -> None:
        name, arguments = _named(capability)
        capability.explain(f"the agent runs without `{name}`")
        if names_a_restriction(name) or name in ("Hooks", "PrepareTools"):
            capability.restricts(f"PACT does not run `{name}`")
        alone = arguments.items() if arguments.is_a(dict) else [("", arguments)]
        field, value = alone[0] if len(alone) == 1 else (None, arguments)
        if name == "MCP":
            self._server(capability, arguments)
        elif name == "Thinking" and field in ("", "effort") and value.is_a(str):
            self._set("reasoning_effort", value.value, capability)
        elif name == "RetryOnModelErrors" and field == "max_attempts" and value.is_a(int) and self._model:
            self._limit("retries", value.value - 1, capability)

    def _server(self, capability: Part, arguments: Part) -> None:
        url = arguments["url"] if arguments.is_a(dict) else arguments
        if arguments["allowed_tools"].value == []:
            return capability.explain("none of this server's tools is allowed, so the agent runs without it")
        if not can_call(self._draft, capability, url.text() or ""):
            return
        mark_restrictions(arguments)
        wanted = arguments["id"].text() or urlsplit(url.text() or "").hostname or ""
        server = McpServerDraft.add(self._draft, self._draft.name, arguments, wanted)
        server.put("url", url.text(), url, capability["name"])
        server.put_list("only", arguments["allowed_tools"])
        capability.explain("PACT itself connects to the server, and offers its tools by their own names")
        for secret in (arguments["headers"], arguments["authorization_token"]):
            secret.explain("it is not sent: name the variable that holds a bearer key in `api_key_env`")
        if wanted == server.name:
            arguments["id"].take(server.at)

    def _set(self, name: str, value: Any, source: Part) -> None:
        self._agent.setdefault("settings", {})[name] = value
        source.take(f"/agents/{self._draft.name}/settings/{name}")

    def _limit(self, name: str, value: Any, source: Part) -> None:
        self._model.setdefault("limits", {})[name] = value
        source.take("/models/catalog")
