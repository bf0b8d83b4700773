"""What all frameworks' agents have in common, from a described object to PACT's documents.

It maps instructions, the model, settings, tools and the output schema. These behave differently in PACT:

- Requests are chat completions, with no `strict`, and with tools in the order of their names. Several system messages
  become one.
- An output schema is `contract.io`, never an output tool. An agent that hands off or delegates loses it.
- A limit on turns is `max_steps`, at which the trial fails. Where the object has none, it is 25.
- Handoffs, an agent as a tool and a sub-agent are a graph. For OpenAI Agents' handoffs, the agent to run is
  `AGENT-team`.
- In a group chat, or with agents in a row, each member gets the earlier answers in one message.

A tool that reads its run's or graph's state, other than its context, is offered without its code. So is one that names
an agent or a chat model, since PACT could not replace that model; this is not seen across modules, nor in an MCP
server. One whose approval is decided by code always needs approval. A provider's own tool, or one on an SSE server, is
lost.
"""

import sys
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from pact.exchange.importer import Draft, portable_name
from pact.exchange.loss import pointer
from pact.exchange.source import Part
from pact.exchange.target_map import TargetMap
from pact.ir.settings import Settings
from pact.portable import unused
from pact.secrets.keys import variable_holding
from pact_adapters.importers.live.calling import Handler
from pact_adapters.importers.live.code_copy import CodeCopy
from pact_adapters.importers.live.models import catalogued, is_plain
from pact_adapters.importers.live.object_tree import Opaque, OpaqueGuard, OpaqueSecret
from pact_adapters.importers.live.user_code import JAVASCRIPT, is_local
from pact_adapters.importers.manifest_fields import is_setting
from pact_adapters.importers.models import leave_open, note_no_model
from pact_adapters.importers.restrictions import NOT_ENFORCED
from pact_adapters.importers.servers import copy_environment, new_tool_name

_NO_SCHEMA = "an agent that hands off or delegates does so in its reply, which therefore is held to no schema"


def is_data(part: Part) -> bool:
    nodes = part.node.walk() if part.node else ()
    return bool(part) and not any(isinstance(node.value, Opaque) for node in nodes)


class ObjectTranslation:
    """The agents that one imported object becomes."""

    def __init__(self, draft: Draft, copy: CodeCopy, renamed: bool) -> None:
        """`renamed` says that the user chose the draft's name."""
        self.draft, self.copy, self._renamed = draft, copy, renamed
        self.agents: list[AgentTranslation] = []
        self.main = ""
        """What the user runs."""

    def agent(self, part: Part, name: str | None = None) -> "AgentTranslation":
        """Adds an agent for `part`. The first is the named object itself."""
        own, first = part["name"], not self.agents
        if own.is_a(str) and not (first and self._renamed):
            name = portable_name(own.value)
        made = self.add(portable_name(name or self.draft.name), part)
        if own.is_a(str):
            own.take(made.at)
        if first:
            self.draft.name = self.main = made.name
        return made

    def add(self, name: str, part: Part | None = None) -> "AgentTranslation":
        agents = self.draft.workspace.setdefault("agents", {})
        name = unused(name, agents)
        document = agents.setdefault(name, {}) if part is None else self.draft.home(part, "agents", name)
        self.agents.append(AgentTranslation(self, name, document))
        return self.agents[-1]


class AgentTranslation:
    """Writes one agent's document from the parts of a described object."""

    def __init__(self, whole: ObjectTranslation, name: str, document: dict[str, Any]) -> None:
        self.whole, self.name, self.document = whole, name, document
        self.at = f"/agents/{name}"

    def text(self, field: str, parts: Iterable[Part], separator: str = "\n\n") -> None:
        """Joins those of `parts` that are text."""
        texts = [part.take(f"{self.at}/{field}") for part in parts if part.is_a(str)]
        if any(texts):
            self.document[field] = separator.join(filter(None, [self.document.get(field), *texts]))

    def model(self, model: Part, enforces_schemas: bool = False) -> None:
        leave_open(self.document)
        if known := catalogued(model, self.whole.draft, enforces_schemas):
            self.document["model"] = known
        else:
            model["name"].explain("PACT knows no way to call this model")
            note_no_model(self.whole.draft, self.name)

    def settings(self, given: Part, **named: str) -> None:
        """Copies the settings in `given`. `named` has the framework's names for those that it calls otherwise."""
        for field in Settings.model_fields if given.is_a(dict) else ():
            self.setting(field, given[named.get(field, field)])

    def setting(self, field: str, part: Part) -> None:
        if not is_setting(field, part):
            part.explain(f"PACT's `{field}` cannot have this value")
        elif part:
            self.document.setdefault("settings", {})[field] = part.take(f"{self.at}/settings/{field}")

    def output(self, schema: Part, converses: bool = False) -> None:
        if converses:
            schema.lose(_NO_SCHEMA)
        elif is_data(schema) and schema.value:
            self.document["contract"] = {"io": {"output": schema.take(f"{self.at}/contract/io/output")}}

    def turns(self, most: Part) -> None:
        """Sets `max_steps` from a limit on turns. A turn is two of PACT's steps: the model's, and its tools'."""
        if most.is_a(int) and most.value > 0:
            self.document["max_steps"] = 2 * most.take(f"{self.at}/max_steps")

    def tool(self, name: str, tool: Part, approval: str = "", timeout: str = "") -> None:
        """Adds a tool with `description`, `parameters` and `function`. The other arguments name further fields."""
        if not is_data(tool["parameters"]):
            return
        at, function = self.at + pointer(("tools", name)), tool["function"]
        entry = self.document.setdefault("tools", {})[name] = {}
        for field in (field for field in ("description", "parameters") if is_data(tool[field])):
            entry[field] = tool[field].take(f"{at}/{field}")
        if isinstance(function.value, Handler):
            entry["ref"] = self.whole.copy.ref(tool.keys, function.take(f"{at}/ref").needs_context)
        elif not function.is_a(dict):
            self.whole.draft.note(f"the tool `{name}` has no code here: give it `canned` results or a `ref`")
        if (seconds := tool[timeout]).is_a(int) or seconds.is_a(float):
            entry["timeout"] = f"{seconds.take(f'{at}/timeout')}s"
        self.approval([name], tool[approval])

    def guardrail(self, point: str, written: Part) -> None:
        """Adds a guardrail, and a tool to run its `function`, which says whether to stop a text."""
        if not isinstance(written["function"].value, Handler):
            return
        name = unused(f"{point}_guardrail", self.document.get("guardrails", {}), "_")
        entry = unused(f"{self.name}-{name}", self.whole.draft.workspace.setdefault("tools", {}))
        at = f"{self.at}/guardrails/{name}"
        ref = self.whole.copy.ref(written.keys, written["function"].take(at).needs_context, name)
        self.whole.draft.workspace["tools"][entry] = {"parameters": {"text": "string"}, "ref": ref}
        self.document.setdefault("guardrails", {})[name] = {"at": point, "ref": entry}
        self.whole.draft.note(f"a guardrail runs your code, so an eval needs `--allow-tool {entry}`")

    def approval(self, tools: Iterable[str], needed: Part) -> None:
        """Has `tools` wait for approval, if that is `needed`. Where code decides, every call waits."""
        for name in tools if needed.value else ():
            self.document["tools"][name]["approval"] = True
            if is_data(needed) and not needed.is_a(dict):
                needed.take(self.at + pointer(("tools", name, "approval")))
            else:
                needed.lose("PACT asks for approval of every call, where this chose among them")

    def mcp(self, name: str, server: Part, only: Part | None = None) -> str | None:
        """Adds a server with `command`, `args` and `env`, or `url` and `headers`. Gives the name of its entry."""
        name = new_tool_name(name, self.document.get("tools", ()))
        at = f"{self.at}/tools/{name}/mcp"
        if only is not None and only.value == []:
            only.take(f"{self.at}/tools")
            server.lose("none of the server's tools is allowed")
            return None
        if server["type"].value == "sse":
            server.lose("PACT speaks to MCP servers by stdio or streamable HTTP, not SSE")
            return None
        if not (way := self._process(server, at) if server["command"] else _address(server, at)):
            server.lose("the server is not offered: it has no command or address that is free of code and keys")
            self.whole.draft.note(f"the MCP server `{name}` is left out: add it, with any key in a variable")
            return None
        server["type"].take(at)
        if only and only.is_a(list) and is_data(only):
            way["only"] = only.take(f"{at}/only")
        self.document.setdefault("tools", {})[name] = {"mcp": way}
        return name

    def _process(self, server: Part, at: str) -> dict[str, Any] | None:
        parts, copy = [server["command"], *server["args"]], self.whole.copy
        if not all(part.is_a(str) for part in parts):
            return None
        words = [part.value for part in parts]
        folder = copy.origin.base / (server["cwd"].value if server["cwd"].is_a(str) else "")
        for number, word in enumerate(words):
            file = (folder / word).resolve() if Path(word).suffix in (".py", *JAVASCRIPT) and len(word) < 250 else None
            if file and file.is_file() and is_local(file, copy.origin.base):
                words[number] = copy.add(file)
        for field in ("command", "args"):
            server[field].take(f"{at}/command")
        way: dict[str, Any] = {"command": ["$PYTHON" if words[0] == sys.executable else words[0], *words[1:]]}
        if server["env"].is_a(dict):
            copy_environment(self.whole.draft, TargetMap(at, way), server["env"])
            server["env"].lose("only the names are copied: set these variables where PACT runs")
        return way


def _address(server: Part, at: str) -> dict[str, Any] | None:
    if not server["url"] or not is_plain(server["url"]):
        return None
    way = {"url": server["url"].take(f"{at}/url")}
    for name, header in server["headers"].items() if server["headers"].is_a(dict) else ():
        bearer = name.lower() == "authorization" and isinstance(header.value, OpaqueSecret)
        if bearer and (variable := variable_holding(header.value.text.removeprefix("Bearer "))):
            way["api_key_env"] = variable
            header.take(f"{at}/api_key_env")
    return way


def account_for_the_rest(
    part: Part, reasons: Mapping[str, str], restrictions: Collection[str], why: str | None = None
) -> None:
    """Marks the code that nobody took as lost. `reasons` says, by attribute, what is different without it."""
    if part.keys in part.source.fates:
        return
    if part.keys and (own := part.source.reasons.get(part.keys) or reasons.get(str(part.keys[-1]))):
        part.explain(why := own)
    left = part.node and part.node.value
    reason = "; ".join(filter(None, (left.reason if isinstance(left, Opaque) else None, why)))
    if isinstance(left, OpaqueGuard) or (
        part.keys and part.keys[-1] in restrictions and part.keys[-2:-1] != ("tools",)
    ):
        part.restricts(reason or NOT_ENFORCED)
    if isinstance(left, Opaque):
        part.lose(reason)
    for child in part.children():
        account_for_the_rest(child, reasons, restrictions, why)
