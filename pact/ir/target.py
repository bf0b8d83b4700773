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
    """The base URL of an A2A agent. Its Agent Card must name the same host. A case cannot give it an assistant's
    turn."""
    http: Url | None = None
    """The URL to post JSON to."""
    request: Any = None
    """For `http`: the JSON to post, with `{{ input }}`, `{{ messages }}` and `{{ conversation }}` (an id) filled in. By
    default, those three by name."""
    answer: str | None = None
    """For `http`: the answer's path in the reply, like `data.reply`, or `$` for all of it. By default `output`, or the
    whole of a `text/plain` reply."""
    headers: dict[str, str] | None = None
    """For `http`: further headers. One that looks like a key is refused, and belongs in `api_key_env`."""
    api_key_env: Variable | None = None
    """The environment variable that holds the key, which is sent as `Authorization: Bearer`."""
    api_key_header: str | None = None
    """For `http`: the header whose whole value is the key, in place of `Authorization: Bearer`."""
    revision: str | None = None
    """Any text. With it, the agent's answers are reused until it changes."""
    limits: Limits = Field(default_factory=Limits)
    """Limits on the requests to it, as for a model."""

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
    """The agent that stands for these calls. Its `step` says how they are recognised."""
    variant: str | None = None
    """The variant of that agent that answers them."""
    model: str | None = None
    """The model that answers them."""
    precision: Precision | None = None
    """The precision at which that model is served."""
    _bare_agent = shorthand("agent", str)

    @property
    def is_bound(self) -> bool:
        return bool(self.variant or self.model or self.precision)


class App(Document):
    """A program that reads an input, calls an OpenAI-compatible API, and prints its answer."""

    command: Command
    """The command, which starts once for each turn and prints the answer. It gets the input on standard input and in
    any argument that is `{{ input }}`, and earlier turns as JSON in `PACT_HISTORY`."""
    env: Names = ()
    """The environment variables that it gets, besides the few that any process needs and the base URL."""
    revision: str | None = None
    """Any text. With it, the app's answers are reused until it changes, or a file that the command names or imports, or
    one under `include`."""
    timeout: Seconds | None = None
    """How long one turn may take, by default 600 s."""
    processes: int | None = Field(None, gt=0, le=1024)
    """How many may run at once beside one worker, by default 8."""
    folder: str | None = None
    """The folder that it runs in, as a path from the workspace's. By default, the workspace's own."""
    batch: bool = False
    """Whether one run of it works through all its requests, and takes no input from a case."""
    stdin: str | None = None
    """For `batch`: a file that it gets on standard input, from the workspace's folder."""
    steps: dict[str, AppStep] = {}
    """For a captured program: its steps by name, each with what it is bound to."""

    @field_validator("command")
    @classmethod
    def _input_stands_alone(cls, command: tuple[str, ...]) -> tuple[str, ...]:
        """Inside a word, as in `sh -c`, or as the program, a case's text could become code."""
        if any(INPUT_SLOT.search(word) and not (at and INPUT_SLOT.fullmatch(word)) for at, word in enumerate(command)):
            raise invalid("`{{ input }}` must be a whole argument", "set it apart, or read standard input")
        return command
