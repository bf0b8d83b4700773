"""Tools, and results that stand in for them."""

import re
import shlex
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, model_validator

from pact.ir.document import Document, Names, Prose, invalid, shorthand
from pact.ir.json_schema import GivenSchema, Schema
from pact.ir.model import plain_url, variable_name
from pact.ir.quantities import Seconds

TOOL_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
INPUT_SLOT = re.compile(r"\{\{\s*input\s*\}\}")


def _words(command: Any) -> Any:
    try:
        return shlex.split(INPUT_SLOT.sub("{{input}}", command)) if isinstance(command, str) else command
    except ValueError as error:
        raise invalid(f"cannot split the command: {error}", "close the quote, or list its words") from None


def _capitals(text: Any) -> Any:
    return text.upper() if isinstance(text, str) else text


def _reference(ref: str) -> str:
    module, _, name = ref.rpartition(":")
    if not module or not name.isidentifier():
        raise invalid(f"`{ref}` names no function", "write it like `tools.py:get_order` or `shop.tools:get_order`")
    return ref


Command = Annotated[
    tuple[str, ...],
    Field(min_length=1),
    BeforeValidator(_words),
    WithJsonSchema({"type": ["array", "string"], "items": {"type": "string"}}),
]
"""Run in the workspace's folder, by no shell."""
Reference = Annotated[str, AfterValidator(_reference)]
"""`FILE.py:NAME`, from the workspace's folder, or `MODULE:NAME`."""
Url = Annotated[str, AfterValidator(plain_url)]
Variable = Annotated[str, AfterValidator(variable_name)]


class Canned(Document):
    """A result that is given without calling the tool."""

    arguments: dict[str, Any] = {}
    """The entry answers a call that has at least these arguments."""
    result: Any
    """What the model is shown that the tool gave."""
    error: bool = False
    """Whether the tool failed, with `result` as its message."""


def canned_list(value: Any) -> Any:
    """Entries, or one entry with `arguments`. Anything else is itself the result, for any arguments."""
    entries = value if isinstance(value, list | tuple) else [value]
    maps = [entry for entry in entries if isinstance(entry, dict)]
    # One key is enough here, so that an entry with a misspelt other is refused, and never shown to the model whole.
    if any("arguments" in entry for entry in maps) or (entries is value and maps and all("result" in e for e in maps)):
        return entries
    return [{"result": value}]


CannedResults = Annotated[tuple[Canned, ...], BeforeValidator(canned_list), WithJsonSchema({})]


class Function(Document):
    """A tool as the model sees it."""

    description: Prose = ""
    """What the model is told that the tool does."""
    parameters: GivenSchema | None = None
    """The JSON Schema of its arguments."""
    strict: bool = False
    """Asks the server to hold a call's arguments to `parameters`. The `reference` adapter sends it."""


class Http(Document):
    """A tool that is an HTTP request. A bare URL stands for `url`."""

    model_config = {"json_schema_extra": {"type": ["object", "string"], "additionalProperties": False}}

    url: Url
    """The URL. `{name}` in its path takes that argument. The others go as a JSON body, or for GET and DELETE as the
    query."""
    method: Annotated[Literal["GET", "POST", "PUT", "PATCH", "DELETE"], BeforeValidator(_capitals)] = "POST"
    """The HTTP method."""
    api_key_env: Variable | None = None
    """The environment variable that holds the key."""
    api_key_header: str | None = None
    """The header that carries the key, in place of `Authorization: Bearer`."""
    _bare_url = shorthand("url", str)


class Mcp(Document):
    """An MCP server, started by `command` or reached at `url`."""

    command: Command | None = None
    """The command that starts the server, which speaks over standard input and output. It runs in the workspace's
    folder, with no shell. `$PYTHON` as its first word is the Python that runs PACT."""
    env: Names = ()
    """The environment variables that the command gets, besides the few that any process needs."""
    url: Url | None = None
    """The URL of a server that speaks streamable HTTP."""
    api_key_env: Variable | None = None
    """The environment variable that holds the key for `url`."""
    only: Names = ()
    """The server's tools to offer. By default, all."""

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise invalid("an MCP server needs either a `command` or a `url`", "give one of them")
        return self


class Program(Document):
    """A tool that is a local program. A bare command stands for `run`."""

    model_config = {"json_schema_extra": {"type": ["object", "string", "array"], "additionalProperties": False}}
    list_field = "run"

    run: Command
    """The command, which runs in the workspace's folder with no shell. It gets the arguments as JSON on standard input,
    and prints the result. To refuse, it exits with a code from 1 to 125, and the model gets the last line of its
    errors."""
    env: Names = ()
    """The environment variables that it gets, besides the few that any process needs."""
    _bare_command = shorthand("run", str, list)


class Tool(Function):
    """A tool that a model may call: an MCP server, an HTTP request, a Python function, a program, or canned results."""

    index_file = "tool"

    parameters: Schema | None = None
    """The schema of its arguments: JSON Schema, or the short form `{city: string}`."""
    mcp: Mcp | None = None
    """An MCP server, which describes its own tools. The model gets a result's texts, links and structured content. A
    binary is only named, as in `[image]`."""
    http: Http | None = None
    """An HTTP request. Most 4xx statuses are refusals that the model is told of. A network error, 3xx, 401, 403, 405,
    407, 408, 415, 429 or 5xx makes the trial an error."""
    ref: Reference | None = None
    """A Python function, plain or async, as `FILE.py:NAME` or `MODULE:NAME`. Its signature and docstring describe it.
    To refuse, it raises `ValueError` or an exception of its own."""
    command: Program | None = None
    """A program in any language."""
    host: bool = False
    """Whether a host provides the tool under this name."""
    returns: Schema | None = None
    """A schema for a live result. A result that breaks it makes the trial an error."""
    canned: CannedResults | None = None
    """What an eval answers with, after a case's own `tool_results`: one result for any call, or entries of `arguments`,
    `result` and `error`, of which the first that fits is taken."""
    read_only: bool = False
    """Says that the tool changes nothing, which lets an eval call it live."""
    idempotent: bool = False
    """Lets a call be made again when a crash left its outcome unknown. `read_only` implies it."""
    approval: bool = False
    """Whether each call that the model makes waits for a person's yes."""
    revision: str | None = None
    """Any text. With it, trials that called the tool live are reused until it changes, or the tool's code, or a file
    under `include`."""
    timeout: Seconds | None = None
    """How long one call may take, by default 60 s. After that the trial is an error."""

    @property
    def is_live(self) -> bool:
        return bool(self.mcp or self.http or self.ref or self.command)

    @property
    def is_unbound(self) -> bool:
        return self.host and not self.is_live

    def variables(self) -> list[str]:
        """The environment variables that a live call needs."""
        way, process = self.mcp or self.http, self.mcp or self.command
        return [*(process.env if process else ()), *([way.api_key_env] if way and way.api_key_env else ())]

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(map(bool, (self.mcp, self.http, self.ref, self.command))) > 1:
            raise invalid("a tool has at most one of `mcp`, `http`, `ref` and `command`", "make it two tools")
        if self.mcp and (self.description or self.parameters or self.canned):
            fix = "remove them; put results in the cases' `tool_results`, or save a run's with `pact record`"
            raise invalid("an MCP server describes its own tools, so this entry takes no more than `mcp`", fix)
        return self


class Recorded(Function):
    """One function of a tool, with the results that were recorded from it."""

    results: tuple[Canned, ...] = ()
    """The recorded results. Each answers a call with exactly its arguments."""


class Recording(Document):
    """What `pact record` saved of one entry of `tools`. Evals then use it in place of the live system."""

    index_file = "recording"

    run: str | None = None
    """The id of the run that the results came from."""
    functions: dict[str, Recorded]
    """The tool's functions by name, each with its results."""
