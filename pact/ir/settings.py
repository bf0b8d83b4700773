"""How a model decodes."""

import json
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue

from pact.digests import canonical_json
from pact.ir.document import Document, Form, Names, invalid
from pact.ir.quantities import Count

_OWN_FIELDS = {
    "model": "give the model a `name` in the catalogue",
    "messages": "write the agent's `instructions` and `examples`",
    "tools": "give the agent `tools`",
    "stream_options": "remove it",
    "n": "give the suite `repeats`",
    "max_completion_tokens": "write `settings.max_tokens`, which is sent under this name where a server wants that",
    **dict.fromkeys(("api_key", "azure_ad_token"), "name the key's variable in the model's `api_key_env`"),
}
"""What a request has from elsewhere, each with where to write it."""


def _from_flag(value: Any) -> Any:
    try:
        return json.loads(value) if isinstance(value, str) else value
    except ValueError:
        raise invalid("this must be a mapping of fields", 'write it like `{"top_k": 20}`') from None


def _further_fields(fields: dict[str, JsonValue]) -> dict[str, JsonValue]:
    for name in fields:
        # Gemini's endpoint has a field that is itself called `extra_body`.
        if name in _OWN_FIELDS or (name in Settings.model_fields and name != "extra_body"):
            raise invalid(f"`extra_body` cannot set `{name}`", _OWN_FIELDS.get(name, f"write `settings.{name}`"))
    try:
        canonical_json(fields)
    except ValueError:
        raise invalid("it holds a number that JSON cannot carry exactly", "write that as text") from None
    return fields


ExtraBody = Annotated[dict[str, JsonValue], BeforeValidator(_from_flag), AfterValidator(_further_fields), Form.NONE]
"""Further fields of a request, which go to the server as they are."""


class Settings(Document):
    """How the model decodes. `null` leaves a setting to the server."""

    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    """How randomly tokens are sampled, from 0 to 2. The built-in profile sets 0."""
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    """Tokens are sampled only from the likeliest, up to this share of the probability."""
    max_tokens: Count | None = None
    """The most tokens in one reply. An agent has no such limit unless you or a tier set one."""
    stop: Names | None = None
    """Texts at which the reply ends."""
    seed: Annotated[int, Field(ge=0, lt=2**31)] | None = None
    """The first repeat's seed; each further repeat takes the next number."""
    frequency_penalty: Annotated[float, Field(ge=-2, le=2)] | None = None
    """Penalises a token by how often it has occurred, from -2 to 2."""
    presence_penalty: Annotated[float, Field(ge=-2, le=2)] | None = None
    """Penalises a token that has occurred at all, from -2 to 2."""
    reasoning_effort: str | None = None
    """How much a reasoning model thinks, in its server's words, such as `low` or `high`."""
    stream: bool | None = None
    """Whether each call is streamed, as it also is under an SLO on `ttft` or `tpot`. A stream that breaks off is
    retried, and is then an error."""
    extra_body: ExtraBody | None = None
    """Further fields of each request, such as `chat_template_kwargs`. Each replaces the model's of its name."""

    def decoding(self) -> dict[str, Any]:
        """The settings that have a value."""
        given = {name: getattr(self, name) for name in Settings.model_fields}
        return {
            name: value for name, value in given.items() if value is not None and value is not False and value != {}
        }
