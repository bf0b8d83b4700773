"""The log of a capture: each call as soon as it has ended, with no key in it, and each run of the program."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
import orjson

from pact.ir.policy import Redact
from pact.secrets import is_placeholder, is_word
from pact.secrets.keys import variable_holding
from pact_grid.authoring.redaction import Redactor
from pact_grid.store.store import Store
from pact_grid.tap.server import PassedCall
from pact_grid.tap.upstream import served_name
from pact_grid.workspaces import STORE

LOG = f"{STORE}/captured.jsonl"
OURS = "pact"
"""The field of a line that says what a log of requests and replies would not."""
BOOKKEEPING = frozenset(
    (
        *("model", "messages", "stream", "stream_options", "n", "user", "metadata", "store", "service_tier"),
        *("safety_identifier", "prompt_cache_key", "prompt_cache_retention", "api_key", "azure_ad_token"),
    )
)
"""The fields of a request that are no setting of its step's."""


class Server(msgspec.Struct, frozen=True, tag="call", omit_defaults=True):
    """Where a call went."""

    route: str
    base: str = ""
    key_variable: str | None = None
    run: str = ""
    deployed: str = ""
    """At Azure a model has a name of the user's. This is the model behind that, as the reply names it."""


class Run(msgspec.Struct, tag="run", omit_defaults=True):
    """One run of the program. It is logged with its first call, and again when it has ended."""

    id: str
    command: list[str]
    folder: str
    env: list[str] = []
    input: str | None = None
    """Its one request. Without it, the program went through a batch."""
    stdin: str | None = None
    """What a batch read there."""
    output: str = ""
    code: int | None = None


class Source(msgspec.Struct, tag="source"):
    """A file of calls, which is read again whenever the workspace is written."""

    path: str
    upstream: str | None = None


class Missed(msgspec.Struct, tag="missed"):
    """A call that gives no case."""

    cause: str


Note = Server | Run | Source | Missed


class CaptureLog:
    """Appends whole lines, so that several captures may share it and a kill loses none."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._redactor = Redactor(Redact(kinds=("key",)))
        self._settings = lru_cache(64)(lambda written: self._redactor(orjson.loads(written)))
        self._variable = lru_cache(64)(variable_holding)

    def note(self, note: Run | Source | Missed) -> None:
        written = msgspec.to_builtins(note)
        for name in ("command", "input", "stdin", "output") if isinstance(note, Run) else ():
            written |= {name: self._redactor(written[name])} if name in written else {}
        self._append({OURS: written})

    def know(self, keys: list[str] | tuple[str, ...]) -> None:
        """Takes these out of all that is logged from now on."""
        for key in keys:
            if not (is_placeholder(key) or is_word(key)):
                self._redactor.know(key)

    def prepare(self, request: dict[str, Any]) -> None:
        """Searches a request for keys while its server works on it. The search is remembered."""
        list(map(self._message, request["messages"]))

    def add(self, call: PassedCall, run: str) -> None:
        self.know(call.keys)
        request, (choice, *_) = call.request, call.completion["choices"]
        said = [*request["messages"], choice["message"]]
        *messages, reply = self._redactor.thoroughly(lambda: list(map(self._message, said)))
        settings = {name: value for name, value in request.items() if name not in BOOKKEEPING or name == "n"}
        request = {"model": request.get("model"), "messages": messages} | self._settings(orjson.dumps(settings))
        response = {name: call.completion.get(name) for name in ("model", "usage")}
        response["choices"] = [{"message": reply, "finish_reason": choice.get("finish_reason")}]
        variable = next(filter(None, map(self._variable, call.keys)), None)
        deployed = served_name(call.completion) if call.variable else ""
        server = Server(call.route, plain_base(call.base), variable, run, deployed)
        self._append({"request": request, "response": response, OURS: msgspec.to_builtins(server)})

    def _message(self, message: dict[str, Any]) -> dict[str, Any]:
        """What a case may need of a message. Ids and binaries look like keys, and are none."""
        redact, content = self._redactor, message.get("content")
        if isinstance(content, list):
            content = [part if "data:" in str(part)[:200] and "text" not in part else redact(part) for part in content]
        kept = {"role": message.get("role"), "content": content if isinstance(content, list) else redact(content)}
        if calls := message.get("tool_calls"):
            kept["tool_calls"] = [{"id": call.get("id"), "function": redact(call.get("function"))} for call in calls]
        return kept | {name: message[name] for name in ("tool_call_id",) if name in message}

    def _append(self, line: dict[str, Any]) -> None:
        # With the newline first, a line that a full disk or a crash cut off spoils no other.
        rest = b"\n" + orjson.dumps(line)
        while rest:
            rest = rest[os.write(self._descriptor, rest) :]


def plain_base(url: str) -> str:
    """Without a login or a query, which may hold a key."""
    scheme, _, rest = url.partition("?")[0].partition("://")
    host, slash, path = rest.partition("/")
    return f"{scheme}://{host.rpartition('@')[2]}{slash}{path}".rstrip("/")


@contextmanager
def appending(dest: Path) -> Iterator[CaptureLog]:
    with Store(dest / STORE).writing(), open(dest / LOG, "ab", 0, opener=_private) as file:
        yield CaptureLog(file.fileno())


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
