"""Hosted models' prices, context and features, from the table that comes with LiteLLM."""

from collections.abc import Mapping
from datetime import date
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import orjson

from pact.ir.model import Model, Pricing

_TABLE = "model_prices_and_context_window_backup.json"
_CHAT = ("chat", "responses")
EMBEDDING = ("embedding",)
_PRICES = {
    "input_cost_per_token": "input",
    "output_cost_per_token": "output",
    "cache_read_input_token_cost": "cached_input",
    "cache_creation_input_token_cost": "cache_write",
}
_FEATURES = {
    "supports_video_input": "video",
    "supports_pdf_input": "documents",
    "supports_function_calling": "tool_calling",
    "supports_response_schema": "structured_output",
    "supports_vision": "vision",
    "supports_audio_input": "audio",
    "supports_reasoning": "thinking",
}


@cache
def _table(modes: tuple[str, ...] = _CHAT) -> Mapping[str, Mapping[str, Any]]:
    """LiteLLM's table of one kind of model, read as a file: importing LiteLLM takes seconds."""
    package = find_spec("litellm")
    assert package and package.origin
    entries = orjson.loads(Path(package.origin).with_name(_TABLE).read_bytes())
    return {name: entry for name, entry in entries.items() if entry.get("mode") in modes}


def _provider(entry: Mapping[str, Any]) -> str:
    """An entry's provider, as it is written before the slash: the table splits some by their interface."""
    name: str = entry.get("litellm_provider", "")
    return "vertex_ai" if name.startswith("vertex_ai") else name.removesuffix("_converse")


def table_entry(litellm_id: str, modes: tuple[str, ...] = _CHAT) -> Mapping[str, Any] | None:
    """A model's entry in the table, which lists some providers' models without the provider."""
    provider, _, name = litellm_id.partition("/")
    bare = _table(modes).get(name)
    return _table(modes).get(litellm_id) or (bare if bare and _provider(bare) == provider else None)


def providers() -> set[str]:
    return set(map(_provider, _table().values()))


def models_of(provider: str) -> list[str]:
    """The ids of its chat models, less fine-tunes and those that it has retired."""
    today = date.today().isoformat()
    return sorted(
        {
            f"{provider}/{name.removeprefix(f'{provider}/')}"
            for name, entry in _table().items()
            if _provider(entry) == provider and entry.get("deprecation_date", today) >= today and "ft:" not in name
        }
    )


def table_price(litellm_id: str, modes: tuple[str, ...] = _CHAT) -> Pricing | None:
    """A model's price. The table's 0, for one that is billed in another way such as by subscription, is none."""
    entry = table_entry(litellm_id, modes) or {}
    prices = {name: round(entry[key] * 1e6, 9) for key, name in _PRICES.items() if entry.get(key) is not None}
    if not prices.keys() >= {"input", "output"} or not prices["input"] + prices["output"]:
        return None
    # Where writing to a cache costs nothing more, some entries say 0.
    return Pricing(**prices | {"cache_write": prices.get("cache_write") or None})


def described(model: Model, modes: tuple[str, ...] = _CHAT) -> Model:
    """A model with what the table knows, wherever its own entry is silent."""
    if not model.provider or not (entry := table_entry(model.provider, modes)):
        return model
    features: dict[str, bool | float | str] = {
        name: bool(entry[key]) for key, name in _FEATURES.items() if key in entry
    }
    if features.get("tool_calling") and entry.get("supports_parallel_function_calling"):
        features["tool_calling"] = "parallel"
    known = {
        "context": model.context or entry.get("max_input_tokens"),
        "cost": model.cost or table_price(model.provider, modes),
    }
    return model.model_copy(update=known | {"capabilities": features | model.capabilities})
