"""An MCP server's entry, as each of these formats has one, to an entry of `tools`."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from pact.exchange.importer import Draft, portable_name
from pact.exchange.loss import pointer
from pact.exchange.source import Part
from pact.ir.model import plain_url

_BEARER = re.compile(r"Bearer \$(?:\{([A-Za-z_]\w*)\}|([A-Za-z_]\w*))")
_VARIABLE = re.compile(r"\$\{?\w+\}?|\{\{.*\}\}")
_SECRET = re.compile(r"key|token|secret|passw|credential|cookie|auth|(^|_)pat($|_)", re.IGNORECASE)
_LOGIN = re.compile(r"://[^/\s]*:[^/\s]*@")
_NEVER_COPIED = "it may be a secret, which is never copied"


def new_tool_name(wanted: str, taken: Collection[str]) -> str:
    name = portable_name(wanted, "tool")
    while name in taken:
        name += "-2"
    return name


def is_callable(text: str, entry: Part) -> bool:
    """Whether PACT can call that URL. If not, the report says why."""
    try:
        if not _VARIABLE.search(plain_url(text)):
            return True
    except ValueError:
        if re.search(r"[?@]", text) and not _VARIABLE.search(text):
            entry.lose(f"its URL holds a login or a query; {_NEVER_COPIED}")
    entry.explain("the agent runs without this server: PACT needs an http URL with no variable, login or query")
    return False


def drop_secrets(values: Part) -> None:
    """Of a map of environment variables or headers."""
    for name, value in values.items() if values.is_a(dict) else ():
        text = str(value.value or "")
        if text and not _VARIABLE.search(text) and (_SECRET.search(name) or _LOGIN.search(text)):
            value.lose(_NEVER_COPIED)


@dataclass
class Server:
    draft: Draft
    at: str
    tool: dict[str, Any]

    @classmethod
    def add(cls, draft: Draft, agent: str, entry: Part, wanted: str) -> "Server":
        """What is not taken from `entry` stays with the tool."""
        name = new_tool_name(wanted, draft.workspace["agents"][agent].get("tools", ()))
        keys = "agents", agent, "tools", name
        tool = draft.home(entry, *keys)
        tool["mcp"] = {}
        draft.notes.append(f"an eval calls the server `{name}` only with `--allow-tool {name}`, or from a recording")
        return cls(draft, pointer(keys), tool)

    @property
    def name(self) -> str:
        return self.at.rpartition("/")[2]

    def put(self, field: str, value: Any, *sources: Part) -> None:
        if value:
            self.tool["mcp"][field] = value
        for source in sources:
            source.take(f"{self.at}/mcp" + f"/{field}" * bool(value))

    def put_list(self, field: str, source: Part) -> None:
        self.put(field, [each.text() for each in source if each], source)

    def run(self, command: Part, arguments: Part, text_of: Callable[[Part], str | None] = Part.text) -> None:
        self.put("command", [text_of(word) or "" for word in (command, *arguments)], command, arguments)

    def pass_on(self, values: Part) -> None:
        """A workspace names a command's variables, and holds no values."""
        drop_secrets(values)
        if names := [name for name, _ in values.items()]:
            self.put("env", list(dict.fromkeys((*self.tool["mcp"].get("env", ()), *names))))
            values.explain("only the names are used: the server gets the values from your environment")
            self.draft.notes.append(f"set {', '.join(names)} for the server `{self.name}`")

    def send(self, headers: Part) -> None:
        drop_secrets(headers)
        headers.explain("it is not sent: PACT sends only a bearer key, from the variable in `api_key_env`")
        for name, value in headers.items():
            if name.lower() == "authorization" and (bearer := _BEARER.fullmatch(value.text() or "")):
                self.put("api_key_env", bearer[1] or bearer[2], value)
