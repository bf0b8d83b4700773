"""A subagent of Claude Code: Markdown with front matter.

- The text below it; `description` → `instructions`; `description`.
- `model` → `model`.
- `maxTurns`, `effort` → `max_steps`, at two steps a turn; `settings.reasoning_effort`.
- `mcpServers` of type `stdio` and `http`, written in place or named in the project's `.mcp.json` → `tools`.
- `mcp__SERVER__TOOL` in `tools` → that server's `only`. A server that `tools` does not name is left out.
- `disallowedTools` → the tool or server is not offered, or a guardrail stops the tool's calls.
- `permissionMode` → `approval` on every tool, unless it is `bypassPermissions`.
- `skills`, from `skills/` beside the folder `agents/` → `skills`. An agent with tools reads one when it needs it;
  Claude Code loads them at the start.

`memory` and `hooks` are preserved, with no effect. A hook that could stop a prompt or a server's tool needs
`--allow-loss`. A `description` may hold `: ` and further lines with no quotes, as Claude Code's own do.
"""

from pathlib import Path

from pact.errors import Place
from pact.exchange.importer import Draft, Given, portable_name
from pact.exchange.source import Part
from pact.exchange.target_map import TargetMap
from pact.ir.skill import SKILL_FILE
from pact.loader.nodes import SourceNode
from pact_adapters.importers.agent_files import markdown
from pact_adapters.importers.agent_files.skills import copy_skill
from pact_adapters.importers.claude_permissions import UNASKED, deny_named, mark_hooks, offered
from pact_adapters.importers.models import provider_id
from pact_adapters.importers.servers import add_server, can_call, can_run, copy_bearer, copy_command, copy_environment

_NO_TRANSPORT = "the agent runs without this server: PACT needs a URL of `type: http`, or a command with no `${`"
_WITHOUT_EFFECT = {
    "tools": "Claude Code's own tools have no counterpart, so the agent has only those of `mcpServers`",
    "disallowedTools": "the agent is not offered these tools, or a guardrail stops their calls",
    "hooks": "these commands are not run",
    "memory": "nothing is remembered from one trial to the next",
    "isolation": "no worktree is made",
    "initialPrompt": "it is not sent: a case's input is the first message",
}


class ClaudeSubagentImporter:
    """The format `claude-subagent`: reads one agent, with its MCP servers and skills."""

    def recognises(self, given: Given) -> bool:
        return markdown.kind_of(given) == "claude-subagent"

    def read(self, given: Given, draft: Draft) -> None:
        root = draft.read(markdown.markdown_tree(given))
        head = root["frontmatter"]
        agent = markdown.named_agent(draft, head, head["name"])
        markdown.copy_texts(agent, description=head["description"], instructions=root["body"])
        for field, reason in _WITHOUT_EFFECT.items():
            head[field].explain(reason)
        model = head["model"].text() or ""
        if found := provider_id(None, model):
            agent.put(draft.model(found), "model")
            head["model"].take(agent.to("model"))
        elif model in markdown.CLAUDE_ALIASES:
            head["model"].explain("which model this stands for depends on Claude Code's version and session")
        if head["effort"].is_a(str):
            agent.copy(head["effort"], "settings", "reasoning_effort")
        if head["maxTurns"].is_a(int):
            # A turn is two steps: the model's, and its tools'.
            agent.put(2 * head["maxTurns"].take(agent.to("max_steps")), "max_steps")
        # `.claude/`, or a plugin's folder.
        owner = next((up.parent for up in given.path.absolute().parents if up.name == "agents"), given.path.parent)
        draft.folders.append(_project(owner))
        _servers(draft, agent, head, owner)
        _permissions(head["permissionMode"], agent)
        mark_hooks(head["hooks"], "tools" in agent.data)
        _skills(draft, agent, head["skills"], owner)
        if not head["tools"]:
            draft.notes.append("in Claude Code it would inherit the session's tools; here it does not")
        markdown.finish_agent(draft)


def _project(owner: Path) -> Path:
    """The folder that has the subagent's `.mcp.json`."""
    return owner.parent if owner.name == ".claude" else owner


def _permissions(mode: Part, agent: TargetMap) -> None:
    """Has every tool wait for approval, in all modes but the one in which Claude Code runs them unasked."""
    if mode.text() not in (None, UNASKED):
        for tool in agent.data.get("tools", {}).values():
            tool["approval"] = True
    if mode.value == UNASKED:
        mode.take(agent.to("tools"))
    mode.explain("every call of a tool waits for approval")


def _names(listed: Part) -> list[str]:
    """The names in a list, or in a text with commas."""
    names = [each.text() or "" for each in listed] if listed.is_a(list) else (listed.text() or "").split(",")
    return [name.strip() for name in names if name.strip()]


def _servers(draft: Draft, agent: TargetMap, head: Part, owner: Path) -> None:
    for entry in [head["mcpServers"]] if head["mcpServers"].is_a(dict) else head["mcpServers"]:
        if entry.is_a(dict):
            for name, server in entry.items():
                _server(draft, agent, head, name, server)
            continue
        described = _configured(draft, entry, owner)
        if described and _server(draft, agent, head, entry.text() or "", described):
            entry.take(agent.to("tools"))
        else:
            entry.explain("the agent runs without this server, which no `.mcp.json` of its project describes for PACT")


def _configured(draft: Draft, entry: Part, owner: Path) -> Part | None:
    """The entry in `.mcp.json` of a server that the subagent only names."""
    name, path = entry.text() or "", _project(owner) / ".mcp.json"
    draft.require_inside(path, entry)
    servers = Given(path).tree.child("mcpServers") if path.is_file() else None
    if not servers or not (server := servers.child(name)):
        return None
    root = draft.read(SourceNode({"mcpServers": SourceNode({name: server}, servers.place)}, Place(path.name)))
    draft.home(root, "agents", draft.name)
    return root["mcpServers"][name]


def _server(draft: Draft, agent: TargetMap, head: Part, name: str, entry: Part) -> bool:
    denied = _names(head["disallowedTools"])
    only = offered(name, _names(head["tools"]) if head["tools"] else None, denied)
    if only is None:
        entry.explain("the agent runs without this server, of whose tools `tools` and `disallowedTools` leave it none")
        return False
    kind = entry["type"].text() or ("stdio" if entry["command"] else "http")
    words = [word.text() or "" for word in (entry["command"], *entry["args"])]
    by_command = kind == "stdio" and words[0] and "${" not in " ".join(words)
    if by_command and can_run(draft, entry, entry["command"], entry["args"]):
        mcp = add_server(draft, agent, entry, name).below("mcp")
        copy_command(mcp, entry["command"], entry["args"])
        copy_environment(draft, mcp, entry["env"])
        entry["type"].take(mcp.at)
    elif kind == "http" and can_call(draft, entry, entry["url"].text() or ""):
        mcp = add_server(draft, agent, entry, name).below("mcp")
        mcp.copy_text(entry["url"], "url")
        entry["type"].take(mcp.to("url"))
        copy_bearer(mcp, entry["headers"])
    else:
        if not by_command and kind != "http":
            entry.explain(_NO_TRANSPORT)
        return False
    if only:
        mcp.put(only, "only")
    else:
        deny_named(agent.data, name, denied)
    return True


def _skills(draft: Draft, agent: TargetMap, listed: Part, owner: Path) -> None:
    names = _names(listed)
    paths = {name: owner / "skills" / name / SKILL_FILE for name in names if name == portable_name(name)}
    found = {name: Given(path) for name, path in paths.items() if path.is_file()}
    for name, skill in found.items():
        draft.require_inside(skill.path, listed)
        copy_skill(draft, skill, draft.read(markdown.markdown_tree(skill)), name)
        agent.data.setdefault("skills", []).append(name)
    if missing := [name for name in names if name not in found]:
        listed.explain(f"the agent runs without {', '.join(missing)}: there is no such folder in `skills/`")
    else:
        listed.take(agent.to("skills"))
    if found and "tools" in agent.data:
        draft.notes.append("an agent with tools reads a skill when it needs it; Claude Code loads these at the start")
