"""An MCP server, as any format describes one, to the `mcp` of a tool."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from pact.exchange.importer import Draft, portable_name, unused
from pact.exchange.loss import pointer
from pact.exchange.source import Part
from pact.exchange.target_map import TargetMap
from pact.secrets.keys import NEVER_COPIED, keys_among
from pact_adapters.importers.manifest_fields import is_plain_url, needed

TextOf = Callable[[Part], str | None]
_BEARER = re.compile(r"Bearer \$(?:\{([A-Za-z_]\w*)\}|([A-Za-z_]\w*))")


def new_tool_name(wanted: str, taken: Collection[str]) -> str:
    return unused(portable_name(wanted, "tool"), taken)


def can_call(draft: Draft, server: Part, url: str) -> bool:
    """If not, the report says why."""
    if is_plain_url(url):
        return True
    if ("?" in url or "@" in url) and "${" not in url and "{{" not in url:
        _leave_out(draft, server, "its URL holds a login or a query")
    server.explain("the agent runs without this server: PACT needs an http URL with no variable, login or query")
    return False


def can_run(draft: Draft, server: Part, command: Part, arguments: Part, text_of: TextOf = Part.text) -> bool:
    """If not, the report says why."""
    if found := keys_among([text_of(word) or "" for word in (command, *arguments)]):
        _leave_out(draft, server, "its command holds a key or a login")
    return not found


def _leave_out(draft: Draft, server: Part, cause: str) -> None:
    server.lose(f"{cause}; {NEVER_COPIED}")
    draft.note(f"the MCP server at {server.where} is left out, since {cause}: add it with that in a variable")


def copy_command(mcp: TargetMap, command: Part, arguments: Part, text_of: TextOf = Part.text) -> None:
    needed(command)
    mcp.put([text_of(word) or "" for word in (command, *arguments)], "command")
    for part in (command, arguments):
        part.take(mcp.to("command"))


def copy_environment(draft: Draft, mcp: TargetMap, values: Part) -> None:
    """A workspace names a command's variables, and the command gets their values from PACT's environment."""
    values.explain("only the names are used: the server gets the values from your environment")
    for name, value in values.items():
        mcp.put(list(dict.fromkeys((*mcp.data.get("env", ()), name))), "env")
        if value.value == f"${{{name}}}":
            value.take(mcp.to("env"))
    if names := ", ".join(f"`{name}`" for name, _ in values.items()):
        draft.note(f"set {names} for the server `{mcp.at.split('/')[-2]}`")
    else:
        values.take(mcp.at)


@dataclass
class McpServerDraft:
    """A new entry of an agent's `tools`."""

    name: str
    at: str
    tool: dict[str, Any]

    @classmethod
    def add(cls, draft: Draft, agent: str, entry: Part, wanted: str) -> "McpServerDraft":
        """What is not taken from `entry` stays with the tool."""
        name = new_tool_name(wanted, draft.workspace["agents"][agent].get("tools", ()))
        keys = "agents", agent, "tools", name
        draft.note(f"an eval calls the server `{name}` only with `--allow-tool {name}`, or from a recording")
        return cls(name, pointer(keys), draft.home(entry, *keys))

    @property
    def mcp(self) -> TargetMap:
        return TargetMap(self.at, self.tool).below("mcp")

    def put(self, field: str, value: Any, *sources: Part) -> None:
        if value:
            self.mcp.put(value, field)
        for source in sources:
            source.take(self.mcp.to(field) if value else self.mcp.at)

    def put_list(self, field: str, source: Part) -> None:
        self.put(field, [each.text() for each in source if each], source)

    def send(self, headers: Part) -> None:
        headers.explain("it is not sent: PACT sends only a bearer key, from the variable in `api_key_env`")
        for name, value in headers.items():
            if name.lower() == "authorization" and (bearer := _BEARER.fullmatch(value.text() or "")):
                self.put("api_key_env", bearer[1] or bearer[2], value)
