"""A provider as a model of the catalogue, and the settings that it is called with.

- `providers`: chat models of `openai`, `anthropic`, `azure`, `bedrock`, `cerebras`, `cohere`, `deepseek`, `fireworks`,
  `google`, `groq`, `mistral`, `ollama`, `openrouter`, `perplexity`, `togetherai`, `vertex`, `xai` → a model and a
  variant each. `openai` with `apiBaseUrl` is an `endpoint`, and the others are LiteLLM ids. `apiKeyEnvar` is
  `api_key_env`. A provider's own `prompts` are the labels of those that it runs.
- A provider's `temperature`, `max_tokens`, `top_p`, `stop`, `seed`, penalties, `reasoning_effort`, `passthrough` →
  `settings`, the last as `extra_body`. The defaults of promptfoo's `openai` provider, 0 and 1,024, are written out for
  every provider.

Other providers are left out, with a note. A provider's further settings are preserved and not sent. Where that would
change the answers, as with `tools` or `response_format`, the import needs `--allow-loss`, and the suite gets a
`caveat`.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from pact.exchange.importer import Draft
from pact.exchange.source import Part
from pact.ir.settings import Settings
from pact.loader.expansion import DOCUMENTS
from pact.secrets.keys import NEVER_COPIED
from pact_adapters.importers.manifest_fields import is_setting, one_or_many
from pact_adapters.importers.models import litellm_id
from pact_adapters.importers.promptfoo.files import FILE, ConfigFiles, Unmappable, is_followed
from pact_adapters.importers.promptfoo.remotes import FROM_ENV, PROMPT, is_http, read_remote, slots_in

_VENDORS = {"openai", "anthropic", "azure", "bedrock", "cerebras", "cohere", "deepseek", "fireworks", "google"}
_VENDORS |= {"groq", "mistral", "ollama", "openrouter", "perplexity", "togetherai", "vertex", "xai"}
_ID = re.compile(r"(\w+):(?:(chat|messages|responses|converse):)?([\w@][\w./:@-]*)")
_NO_CHAT = re.compile(
    r"(completion|embeddings?|assistant|image|video|realtime|live|moderation|transcription|agents?|kb|chatkit|tts)\b"
    r"|codex-(sdk|app)|claude-(code|agent)"
)
_REASONS = re.compile(r"(^|/)(o[134]|gpt-[56])")
_SETTINGS = {name: name for name in Settings.model_fields if name not in ("stream", "extra_body")}
_SETTINGS |= dict.fromkeys(
    ("max_completion_tokens", "max_output_tokens", "maxOutputTokens", "num_predict"), "max_tokens"
)
_SETTINGS |= {"topP": "top_p", "stop_sequences": "stop", "passthrough": "extra_body"}


@dataclass(frozen=True)
class PromptfooProvider:
    """One provider of a config: its model's id in the catalogue, and its settings."""

    model: str
    name: str
    settings: dict[str, Any]
    parts: tuple[Part, ...]
    """Those that its name and settings are made of."""
    remote: dict[str, Any] | None = None
    """In place of a model and settings, for an HTTP provider."""
    prompts: tuple[str, ...] | None = None
    """The labels of the only prompts that it is given."""

    def takes(self, prompt: str) -> bool:
        """Whether it is given the prompt with this label. `group` stands for `group:…` too, and `*` for any ending."""
        patterns = (pattern for label in self.prompts or () for pattern in (label, f"{label}:*"))
        return self.prompts is None or any(fnmatchcase(prompt, pattern) for pattern in patterns)


def entries_of(listed: Part, files: ConfigFiles) -> Iterator[Part]:
    for entry in one_or_many(listed):
        is_file = entry.is_a(str) and entry.value.startswith(FILE) and entry.value.endswith(DOCUMENTS)
        if is_file and is_followed(entry.value):
            for root in map(files.tree, files.existing(entry.take("/models/catalog"), entry)):
                yield from root if root.is_a(list) else [root]
        else:
            yield entry


def body_of(entry: Part) -> tuple[Any, Part]:
    """A provider's id, and the map of its options. That may be written `ID: {options}`."""
    if entry.is_a(dict) and not entry["id"] and len(children := entry.children()) == 1:
        return children[0].keys[-1], children[0]
    return (entry["id"] if entry.is_a(dict) else entry).value, entry


def only_variable_sent(entries: list[Part]) -> str | None:
    """The variable that takes the prompt's place, where every provider posts just that one to a URL."""
    bodies = [body_of(entry) for entry in entries]
    names = {name for _, body in bodies for name in slots_in(body["config"])}
    is_sent_alone = len(names) == 1 and all(is_http(provider_id) for provider_id, _ in bodies)
    return next(iter(names - {PROMPT}), None) if is_sent_alone else None


def read_provider(entry: Part, env: Part, draft: Draft, inputs: set[str]) -> PromptfooProvider:
    """Adds its model to the catalogue. `env` is the config's.

    `inputs` are the names by which an HTTP provider's body may ask for the case's input.
    """
    provider_id, body = body_of(entry)
    config = body["config"]
    if is_http(provider_id):
        # A key inside a text is not found by its name, so such a text is not preserved if the provider is left out.
        for part in (config["request"], config["body"]):
            if part.is_a(str):
                part.lose(NEVER_COPIED)
    if key := next((key for key in ("transform", "env") if body[key]), None):
        raise Unmappable(f"it has its own `{key}`")
    only = tuple(str(label.value) for label in one_or_many(body["prompts"])) if body["prompts"] else None
    own = body["label"], body["prompts"]
    if is_http(provider_id):
        remote, parts = read_remote(provider_id, config, inputs, draft)
        named = entry["id"] if entry.is_a(dict) else entry
        return PromptfooProvider("", body["label"].text() or "http", {}, (*own, named, *parts), remote, only)
    match = _ID.fullmatch(provider_id) if isinstance(provider_id, str) else None
    if not match or match[1] not in _VENDORS or _NO_CHAT.match(match[3]):
        raise Unmappable("it is no chat model of a provider that is known")
    vendor, api, name = match.groups()
    base = config["apiBaseUrl"] or (
        env["OPENAI_API_BASE_URL"] or env["OPENAI_BASE_URL"] if vendor == "openai" else None
    )
    hosted_elsewhere = config["apiHost"] or any(re.search("HOST|URL", key) for key, part in env.items() if part != base)
    if hosted_elsewhere or (base and (vendor != "openai" or "{" in (base.text() or ""))):
        raise Unmappable("its address is no plain `apiBaseUrl` of an `openai` provider")
    key_name = FROM_ENV.fullmatch(config["apiKey"].text() or "")
    variable = key_name[1] if key_name else config["apiKeyEnvar"].text()
    entry_fields = {"api_key_env": variable} if variable else {}
    if base:
        model = draft.model(name, endpoint=base.text(), **entry_fields)
        base.take(f"/models/catalog/{model}/endpoint")
    else:
        completes = vendor == "ollama" and api != "chat"
        model = draft.model(f"ollama/{name}" if completes else litellm_id(vendor, name), **entry_fields)
    (entry["id"] if entry.is_a(dict) else entry).take(f"/models/catalog/{model}")
    config["apiKey" if key_name else "apiKeyEnvar"].take(f"/models/catalog/{model}/api_key_env")
    if base and not variable and config["apiKeyRequired"].value is not False:
        draft.notes.append(f"If the model `{model}` needs a key, name its variable in `api_key_env`.")
    reasons = vendor in ("openai", "azure") and bool(_REASONS.search(name))
    settings, parts = _settings(config, reasons)
    return PromptfooProvider(model, body["label"].text() or model, settings, (*own, *parts), prompts=only)


def _settings(config: Part, reasons: bool) -> tuple[dict[str, Any], list[Part]]:
    """A provider's settings, and their parts. promptfoo's defaults differ from ours, so they are written out."""
    bare = reasons or config["omitDefaults"].value is True
    settings: dict[str, Any] = {"temperature": None if bare else 0, "max_tokens": None if bare else 1024}
    parts = [config["omitDefaults"]]
    for key, part in config.items():
        is_sent = key in _SETTINGS and not (reasons and key in ("temperature", "max_tokens"))
        if is_sent and part and "{{" not in str(part.value) and is_setting(_SETTINGS[key], part):
            settings[_SETTINGS[key]] = part.value
            parts.append(part)
        elif key != "omitDefaults" and not key.startswith("api"):
            part.explain("it is not sent to the model")
    return settings, parts
