"""An agent that we do not run ourselves. It is a target for evals, never a portable agent."""

import re
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from pact.errors import suggestion
from pact.ir.document import Document, Names, invalid, shorthand
from pact.ir.model import Limits
from pact.ir.precision import Precision
from pact.ir.quantities import Seconds
from pact.ir.tool import INPUT_SLOT, Command, Url, Variable

SLOT = re.compile(r"\{\{\s*([^{}]*?)\s*\}\}")
REQUEST_SLOTS = ("input", "messages", "conversation")
WHOLE_REPLY = "$"


class Remote(Document):
    """An agent behind a URL, with its own model."""

    a2a: Url | None = None
    """The base URL, below which its Agent Card lies."""
    http: Url | None = None
    request: Any = None
    """For `http`: the JSON to post, with `{{ input }}`, `{{ messages }}` and `{{ conversation }}` filled in."""
    answer: str | None = None
    """For `http`: the path of the answer in the JSON that comes back, like `data.reply`. `$` is the whole reply."""
    headers: dict[str, str] | None = None
    """For `http`: further ones to send. A key goes in `api_key_env`."""
    api_key_env: Variable | None = None
    api_key_header: str | None = None
    """For `http`: the header whose whole value is the key, in place of `Authorization: Bearer`."""
    revision: str | None = None
    """Lets its answers be reused, until this changes."""
    limits: Limits = Field(default_factory=Limits)

    @property
    def gets_messages(self) -> bool:
        """Whether it is sent a case's whole conversation, and not only the user's turns."""
        return bool(self.http) and (self.request is None or "messages" in SLOT.findall(repr(self.request)))

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if bool(self.a2a) == bool(self.http):
            raise invalid("a remote agent needs either `a2a` or `http`", "give one URL")
        if self.a2a and (self.request is not None or self.answer or self.headers or self.api_key_header):
            raise invalid("`request`, `answer`, `headers` and `api_key_header` are for `http`", "remove them")
        if self.api_key_header and not self.api_key_env:
            raise invalid("`api_key_header` needs `api_key_env`", "name the variable that holds the key")
        return self

    @field_validator("request")
    @classmethod
    def _carries_the_input(cls, request: Any) -> Any:
        slots = SLOT.findall(repr(request))
        for slot in slots:
            if slot not in REQUEST_SLOTS:
                raise invalid(f"there is no `{slot}` to fill in", suggestion(slot, REQUEST_SLOTS))
        if request is not None and not {"input", "messages"} & set(slots):
            raise invalid("the agent would never get the case", 'put "{{ input }}", with its quotes, where it belongs')
        return request


class AppStep(Document):
    """A group of an app's calls. With a `variant` or a `model` it is bound; otherwise its calls go where they went."""

    model_config = {"json_schema_extra": {"type": ["object", "string"], "additionalProperties": False}}

    agent: str
    """The agent that stands for these calls. Its `step` says how they are told from others."""
    variant: str | None = None
    model: str | None = None
    precision: Precision | None = None
    _bare_agent = shorthand("agent", str)

    @property
    def is_bound(self) -> bool:
        return bool(self.variant or self.model or self.precision)


class App(Document):
    """A program that reads an input, calls an OpenAI-compatible API, and prints its answer."""

    command: Command
    """A word that is `{{ input }}` takes the input. It also comes on standard input."""
    env: Names = ()
    """The environment variables that it gets, besides the few that any process needs and the base URL."""
    revision: str | None = None
    """Lets its answers be reused, until this changes."""
    timeout: Seconds | None = None
    processes: int | None = Field(None, gt=0, le=1024)
    """How many may run at once beside one worker."""
    folder: str | None = None
    """Where it runs, from the workspace's folder. By default, there."""
    batch: bool = False
    """Whether one run of it works through all its requests, and takes no input from a case."""
    stdin: str | None = None
    """For `batch`: a file that it gets on standard input, from the workspace's folder."""
    steps: dict[str, AppStep] = {}

    @field_validator("command")
    @classmethod
    def _input_stands_alone(cls, command: tuple[str, ...]) -> tuple[str, ...]:
        """Inside a word, as in `sh -c`, or as the program, a case's text could become code."""
        if any(INPUT_SLOT.search(word) and not (at and INPUT_SLOT.fullmatch(word)) for at, word in enumerate(command)):
            raise invalid("`{{ input }}` must be a whole argument", "set it apart, or read standard input")
        return command
