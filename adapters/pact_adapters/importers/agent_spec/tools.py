"""Tools and toolboxes. One that PACT cannot call as the file says is left to a host."""

import re

from pact.exchange.importer import Draft
from pact.exchange.source import Part
from pact.exchange.target_map import TargetMap
from pact.portable import unused
from pact.secrets.keys import NEVER_COPIED
from pact_adapters.importers.agent_spec.components import (
    PLACEHOLDER,
    Components,
    Properties,
    kind_of,
    object_schema,
    properties,
)
from pact_adapters.importers.manifest_fields import add_once, is_plain_url, needed, take_name
from pact_adapters.importers.servers import can_run, copy_command, copy_environment

_NO_TRANSPORT = "PACT reaches MCP servers by stdio or streamable HTTP, with no `cwd`, headers, OAuth or certificate"
_NO_REQUEST = "PACT fills only a URL's path, and sends the other arguments under their own names, with no headers"
_FROM_THE_SERVER = "the server describes its own tools"


class AgentSpecTools:
    """Writes the `tools` of one agent."""

    def __init__(self, draft: Draft, components: Components, agent: TargetMap) -> None:
        self._draft, self._components, self._agent = draft, components, agent
        self._to = agent.to("tools")
        self._entries: dict[object, str] = {}

    def add(self, tool: Part, approval: bool) -> str:
        """Adds an opened tool component, and gives the name by which a graph's node calls it."""
        if tool["client_transport"] and (server := self._server(tool, tool["name"], approval, whole=False)):
            return self._offer(server, tool)
        if tool.keys not in self._entries:
            self._entries[tool.keys], entry = self._entry(tool["name"], approval)
            self._declare(tool, entry)
        if approval:
            self._agent.put(True, "tools", self._entries[tool.keys], "approval")
        return self._entries[tool.keys]

    def add_box(self, written: Part) -> None:
        box = self._components.open(written, self._to)
        if kind_of(box) != "MCPToolBox":
            box.explain("PACT has no such toolbox, so the agent goes without")
            return
        gated, chosen = self.needs_approval(box), list(box["tool_filter"])
        if not box["tool_filter"] and not self._server(box, box["name"], gated, whole=True):
            self._draft.note(f"the agent goes without the tools of `{box['name'].text()}`: {_NO_TRANSPORT}")
        for each in chosen:
            spec = self._components.open(each, self._to) if each.is_a(dict) else each
            approval = gated or self.needs_approval(spec)
            if server := self._server(box, box["name"], approval, whole=False):
                self._offer(server, spec)
            elif spec.is_a(dict):
                self.add(spec, approval)
            else:
                self._entry(spec, approval)[1].put(True, "host")
        if not chosen:
            box["tool_filter"].take(self._to)

    def needs_approval(self, tool: Part) -> bool:
        flag = tool["requires_confirmation"]
        if flag and not flag.is_a(bool):
            raise flag.refusal("must be `true` or `false`", "mend it")
        return bool(flag.take(self._to))

    def _entry(self, written: Part, approval: bool) -> tuple[str, TargetMap]:
        tools = self._agent.below("tools")
        name = unused(re.sub(r"[^\w-]+", "_", needed(written), flags=re.ASCII)[:60], tools.data, "_")
        take_name(written, name, tools.to(name))
        entry = tools.below(name)
        entry.data.update({"approval": True} if approval else {})
        return name, entry

    def _declare(self, tool: Part, entry: TargetMap) -> None:
        entry.copy_text(tool["description"], "description")
        inputs = inputs_of(tool)
        if tool["inputs"].children():
            entry.put(object_schema(inputs, entry.to("parameters")), "parameters")
        elif inputs:
            entry.put(dict.fromkeys(inputs, "string"), "parameters")
        tool["outputs"].explain("the model gets the result as the tool gives it")
        if kind_of(tool) in ("RemoteTool", "ApiNode"):
            url = self._components.follow(tool["url"], self._to)
            self._withhold(tool)
            if _copy_request(tool, url, inputs, entry):
                return
            url.explain(_NO_REQUEST)
            tool["url_allow_list"].restricts("the host that binds the tool is not told it")
            self._draft.note(f"`{tool['name'].text()}` is left to a host: {_NO_REQUEST}")
        entry.put(True, "host")

    def _server(self, owner: Part, written_name: Part, approval: bool, whole: bool) -> str | None:
        """The entry for an MCP server, if PACT can reach it. All its tools that are gated alike share one."""
        transport = self._components.open(owner["client_transport"], self._to)
        kind, url = kind_of(transport), self._components.follow(transport["url"], self._to)
        self._withhold(transport)
        further = any(transport[key].value for key in ("cwd", "headers", "sensitive_headers", "auth"))
        by_url = kind == "StreamableHTTPTransport" and is_plain_url(url.text() or "")
        if further or not (by_url or kind == "StdioTransport"):
            transport.explain(_NO_TRANSPORT)
            return None
        if not (by_url or can_run(self._draft, transport, transport["command"], transport["args"])):
            return None
        if (key := (transport.keys, approval, whole)) not in self._entries:
            named = written_name if kind_of(owner) == "MCPToolBox" or not transport["name"] else transport["name"]
            self._entries[key], entry = self._entry(named, approval)
            entry.copy(transport["session_parameters"]["read_timeout_seconds"], "timeout")
            if by_url:
                entry.copy(url, "mcp", "url")
            else:
                copy_command(entry.below("mcp"), transport["command"], transport["args"])
                copy_environment(self._draft, entry.below("mcp"), transport["env"])
        return self._entries[key]

    def _offer(self, server: str, tool: Part) -> str:
        mcp, written = self._agent.below("tools", server, "mcp"), tool["name"] if tool.is_a(dict) else tool
        name = add_once(mcp, "only", needed(written))
        written.take(mcp.to("only"))
        self._agent.copy_text(tool["description"], "tool_descriptions", name)
        tool["inputs"].explain(_FROM_THE_SERVER)
        tool["outputs"].explain(_FROM_THE_SERVER)
        return f"{server}/{name}"

    def _withhold(self, component: Part) -> None:
        if (headers := self._components.defined(component["sensitive_headers"])) and headers.value:
            headers.lose(NEVER_COPIED)


def inputs_of(tool: Part) -> Properties:
    """The inputs that a tool lists, or else those that a request's placeholders imply."""
    request = str([tool[key].value for key in ("url", "data", "query_params", "headers")])
    return properties(tool["inputs"]) or dict.fromkeys(PLACEHOLDER.findall(request), tool["inputs"][0])


def _copy_request(tool: Part, url: Part, inputs: Properties, entry: TargetMap) -> bool:
    """Writes a tool's `http`, if PACT would send the same arguments to the same places. Says whether it did."""
    written, method = url.text() or "", (tool["http_method"].text() or "").upper()
    address, in_path = PLACEHOLDER.sub(r"{\1}", written), set(PLACEHOLDER.findall(written))
    used, spare = ("query_params", "data") if method in ("GET", "DELETE") else ("data", "query_params")
    entries = tool[used].items() if tool[used].is_a(dict) else []
    sent = {key: PLACEHOLDER.fullmatch(str(each.value)) for key, each in entries}
    same = (
        method in ("GET", "POST", "PUT", "PATCH", "DELETE")
        and is_plain_url(address)
        and "{" not in PLACEHOLDER.sub("", written) + "/".join(address.split("/")[:3])
        and not any(tool[key].value for key in (spare, "headers", "sensitive_headers"))
        and (tool[used].is_a(dict) or not tool[used])
        and all(slot and slot[1] == key for key, slot in sent.items())
        and sent.keys() == inputs.keys() - in_path
        and not tool["url_allow_list"]
    )
    if same:
        entry.put({"url": address, "method": method}, "http")
        for part in (url, tool["http_method"], tool[used]):
            part.take(entry.to("http"))
        entry.copy(tool["retry_policy"]["request_timeout"], "timeout")
        tool["retry_policy"].explain("PACT does not retry a tool")
    return bool(same)
