"""A framework's model, as an entry of the catalogue. Its description has `name`, and `provider` or `base_url`."""

from typing import Any
from urllib.parse import urlsplit

from pact.exchange.importer import Draft
from pact.exchange.source import Part
from pact.secrets.keys import variable_holding
from pact_adapters.importers.live.object_tree import OpaqueSecret
from pact_adapters.importers.manifest_fields import is_plain_url
from pact_adapters.importers.models import prefix_of

_HOSTS = {"api.openai.com": "openai", "api.anthropic.com": "anthropic"}


def of_client(client: Any) -> dict[str, Any]:
    """The description of an `openai` client."""
    url = str(client.base_url).rstrip("/")
    where = {"provider": "azure", "azure_endpoint": url} if "Azure" in type(client).__name__ else {"base_url": url}
    return where | {"api_key": client.api_key or None, "default_headers": dict(client._custom_headers)}


def catalogued(model: Part, draft: Draft, enforces_schemas: bool) -> str | None:
    """Adds a model to the catalogue, and gives its id. None where PACT has no way to call it."""
    name, url, provider, key = (model[field] for field in ("name", "base_url", "provider", "api_key"))
    if not name.is_a(str) or (url and not is_plain(url)):
        return None
    entry: dict[str, Any] = {}
    prefix = _HOSTS.get(urlsplit(url.value).hostname or "") if url else _prefix(provider.value)
    if url and not prefix:
        entry = {"endpoint": url.value} | ({"capabilities": {"structured_output": True}} if enforces_schemas else {})
    elif not prefix:
        return None
    if variable := isinstance(key.value, OpaqueSecret) and variable_holding(key.value.text):
        entry["api_key_env"] = variable
    known = draft.model(name.value if prefix in (None, "litellm") else f"{prefix}/{name.value}", **entry)
    at = f"/models/catalog/{known}"
    name.take(f"{at}/{'provider' if prefix else 'name'}")
    for part in (url, provider):
        part.take(f"{at}/{'provider' if prefix else 'endpoint'}")
    for field, part in model.items():
        if field.lower().endswith(("url", "api_base", "endpoint")) and field != "base_url":
            part.explain("PACT calls the provider at the address that LiteLLM has for it")
    if variable:
        key.take(f"{at}/api_key_env")
    else:
        key.lose("a key is never copied; if the server needs it, name its variable in the model's `api_key_env`")
    return known


def _prefix(provider: Any) -> str | None:
    """LiteLLM's prefix for a provider. A framework that calls through LiteLLM has the whole id as the name."""
    return "litellm" if provider == "litellm" else prefix_of(str(provider))


def is_plain(url: Part) -> bool:
    """Whether it is a URL with no room for a key. Any other is lost."""
    if not (plain := url.is_a(str) and is_plain_url(url.value)):
        url.lose("this is no plain HTTP address, and may hold a key")
    return plain
