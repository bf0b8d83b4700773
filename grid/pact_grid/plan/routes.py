"""Where LiteLLM sends a provider's requests, as far as the environment decides that."""

import os
import re

from pact.digests import digest

_PLACE = re.compile(
    r".*(_BASE|_URL|_ENDPOINT|_HOST|REGION|REGION_NAME|_LOCATION|_PROJECT|_API_VERSION|_API_TYPE"
    r"|_(PROJECT|ACCOUNT|TENANT|SPACE|WORKSPACE)_ID)|AWS_ENDPOINT_URL_.*"
)
_OTHER_PREFIXES = {
    "bedrock": ("AWS",),
    "sagemaker": ("AWS",),
    "huggingface": ("HF_API",),
    "watsonx": ("WX", "WML"),
    "volcengine": ("ARK",),
    "meta": ("LLAMA_API",),
    "friendliai": ("FRIENDLI",),
    "text": ("OPENAI", "CODESTRAL"),
    "custom": ("OPENAI",),
    "aiohttp": ("OPENAI",),
}
"""By the first word of LiteLLM's name for a provider, with which its variables otherwise begin."""
_LOGIN_AND_QUERY = re.compile(r"(?<=//)[^/]*@|\?.*")


def route_of(maker: str, api_base: str | None) -> str:
    """A digest of where requests go, since a URL may hold a key. `api_base` is what LiteLLM says, where it does."""
    word = re.split("[_-]", maker)[0]
    prefixes = (word.upper(), *_OTHER_PREFIXES.get(word, ()))
    places = {name: value for name, value in os.environ.items() if name.startswith(prefixes) and _PLACE.fullmatch(name)}
    places["api_base"] = api_base or ""
    return digest({name: _LOGIN_AND_QUERY.sub("", value).rstrip("/") for name, value in places.items() if value})
