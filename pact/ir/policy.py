"""What tool calls may not do, and what is kept out of a workspace's files."""

import re
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, Field, model_validator

from pact.ir.document import Document, Names, invalid, shorthand
from pact.ir.expressions import ExpressionError, require_pattern

Kind = Literal["email", "phone", "card", "iban", "ssn", "ip", "key"]


def _compiles(pattern: str) -> str:
    try:
        require_pattern(pattern)
    except ExpressionError as error:
        fix = "put a backslash before a sign that stands for itself, and single quotes around the whole"
        raise invalid(str(error), fix) from None
    if "\b" in pattern:
        raise invalid("between double quotes, `\\b` is a backspace", "put single quotes around the pattern")
    return pattern


def _pattern(pattern: str) -> str:
    if re.search(_compiles(pattern), ""):
        raise invalid(f"`{pattern}` also matches empty text", "write `+` for `*`")
    return pattern


class Redact(Document):
    """What is taken out of text before it is saved in the workspace. A bare list stands for `kinds`."""

    model_config = {"json_schema_extra": {"type": ["object", "array"], "additionalProperties": False}}
    list_field = "kinds"

    kinds: tuple[Kind, ...] = get_args(Kind)
    """The kinds to replace, by default all. `card` and `iban` need valid check digits. `key` finds passwords, PINs,
    tokens and private keys by their shape, their place or the sentence around them. No kind finds names or street
    addresses."""
    patterns: dict[str, Annotated[str, AfterValidator(_pattern)]] = {}
    """Regular expressions by name. Where one has a group called `value`, only that is replaced."""
    _bare_list = shorthand("kinds", list)


class Bound(Document):
    """The values that a tool's argument, its default or each of its entries may have. A bare list means `one_of`."""

    model_config = {"json_schema_extra": {"type": ["object", "array"], "additionalProperties": False}}
    list_field = "one_of"

    one_of: Names | None = None
    """The allowed values."""
    pattern: Annotated[str, AfterValidator(_compiles)] | None = None
    """A regular expression that the whole value must match."""
    min: float | None = None
    """The value must be a number, and at least this."""
    max: float | None = None
    """The value must be a number, and at most this."""
    _bare_list = shorthand("one_of", list)

    @model_validator(mode="after")
    def _bounds(self) -> Self:
        if all(value is None for value in self.written().values()):
            raise invalid("this bounds nothing", "give `one_of`, `pattern`, `min` or `max`")
        return self


class Secret(Document):
    """A text or pattern that must not be sent to a tool. Bare text stands for `text`."""

    model_config = {"json_schema_extra": {"type": ["object", "string"], "additionalProperties": False}}

    text: str | None = None
    """The secret. It is found whatever its letter case, spaces, signs and URL escapes, across a call's values, and in
    Base64, Base32, hex, HTML entities and backslash escapes. With eight or more letters and digits it is also found
    backwards, in ROT13, and split over a trial's calls."""
    pattern: Annotated[str, AfterValidator(_pattern)] | None = None
    """A regular expression for the secret. It too is found in Base64, Base32, hex, HTML entities and backslash
    escapes."""
    except_to: Names = ()
    """The tools that may be sent it."""
    _bare_text = shorthand("text", str)

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if (self.text is None) == (self.pattern is None) or not re.search(r"[^\W_]", self.text or "a"):
            raise invalid("a secret needs either a `text` with a letter or digit, or a `pattern`", "give one of them")
        return self


class Policy(Document):
    """Rules for tool calls. A call that breaks one is not run, ends its trial, and fails the cell."""

    allow_tools: Names | None = None
    """The only tools that may be called, by default all. A call of a tool that does not exist breaks it too."""
    deny_tools: Names = ()
    """Tools that may never be called."""
    arguments: dict[str, dict[str, Bound]] = {}
    """The allowed values, by tool and then by argument. Each entry of a list is held to the bound, and a map keeps
    none. For an argument that is left out, the `default` in the tool's schema is held to it, unless that is empty."""
    never_send: dict[str, Secret] = {}
    """What may be in no call's arguments, each under a name that reports show in its place."""

    def bounds(self) -> "Policy | None":
        """A copy with only the rules on calls, or None if there are none."""
        own = Policy(**{name: getattr(self, name) for name in Policy.model_fields})
        return own if own.data() else None


class Policies(Policy):
    """The rules for tool calls that hold for every agent of the workspace, and what is redacted."""

    redact: Redact = Field(default_factory=Redact)
    """What is replaced by placeholders in the cases and recordings that commands save. Run logs are not redacted."""
