"""An MCP server, as any format describes one, to the `mcp` of a tool."""

import re
from collections.abc import Callable, Collection

from pact.exchange.importer import Draft, portable_name
from pact.exchange.source import Part
from pact.exchange.target_map import TargetMap
from pact.portable import unused
from pact.secrets.keys import NEVER_COPIED, keys_among
from pact_adapters.importers.manifest_fields import add_once, is_plain_url, needed

TextOf = Callable[[Part], str | None]
_BEARER = re.compile(r"Bearer \$(?:\{([A-Za-z_]\w*)\}|([A-Za-z_]\w*))")


def new_tool_name(wanted: str, taken: Collection[str]) -> str:
    return unused(portable_name(wanted, "tool"), taken)


def can_call(draft: Draft, server: Part, url: str) -> bool:
    """Whether PACT can call a server at `url`. If not, the report says why."""
    if is_plain_url(url):
        return True
    if ("?" in url or "@" in url) and "${" not in url and "{{" not in url:
        _leave_out(draft, server, "its URL holds a login or a query")
    server.explain("the agent runs without this server: PACT needs an http URL with no variable, login or query")
    return False


def can_run(draft: Draft, server: Part, command: Part, arguments: Part, text_of: TextOf = Part.text) -> bool:
    """Whether a server's command is free of keys. If not, the report says why it is left out."""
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
    """Copies the names of a command's variables. It gets their values from PACT's environment."""
    values.explain("only the names are used: the server gets the values from your environment")
    for name, value in values.items():
        add_once(mcp, "env", name)
        if value.value == f"${{{name}}}":
            value.take(mcp.to("env"))
    if names := ", ".join(f"`{name}`" for name, _ in values.items()):
        draft.note(f"set {names} for the server `{mcp.at.split('/')[-2]}`")
    else:
        values.take(mcp.at)


def add_server(draft: Draft, agent: TargetMap, entry: Part, wanted: str) -> TargetMap:
    """Adds an entry to an agent's `tools`, and gives its map. What is not taken from `entry` stays with it."""
    name = new_tool_name(wanted, agent.data.get("tools", ()))
    draft.note(f"an eval calls the server `{name}` only with `--allow-tool {name}`, or from a recording")
    return agent.below("tools", name).at_home(entry)


def copy_names(mcp: TargetMap, field: str, listed: Part) -> None:
    if names := [each.text() for each in listed if each]:
        mcp.put(names, field)
    listed.take(mcp.to(field) if names else mcp.at)


def copy_bearer(mcp: TargetMap, headers: Part) -> None:
    headers.explain("it is not sent: PACT sends only a bearer key, from the variable in `api_key_env`")
    for name, value in headers.items():
        if name.lower() == "authorization" and (bearer := _BEARER.fullmatch(value.text() or "")):
            mcp.put(bearer[1] or bearer[2], "api_key_env")
            value.take(mcp.to("api_key_env"))
