"""A subagent of Claude Code: Markdown with front matter."""

from pathlib import Path
from typing import Any

from pact.errors import Place
from pact.exchange.importer import Draft, Given, portable_name
from pact.exchange.source import Part
from pact.ir.skill import SKILL_FILE
from pact.loader.nodes import SourceNode
from pact_adapters.importers.agent_files.markdown import (
    CLAUDE_ALIASES,
    finish_agent,
    kind_of,
    markdown_tree,
    named_agent,
    put_text,
)
from pact_adapters.importers.agent_files.skills import copy_skill
from pact_adapters.importers.claude_permissions import UNASKED, deny_named, mark_hooks, offered
from pact_adapters.importers.models import provider_id
from pact_adapters.importers.servers import McpServerDraft, can_call, can_run, copy_command, copy_environment

_WITHOUT_EFFECT = {
    "tools": "Claude Code's own tools have no counterpart, so the agent has only those of `mcpServers`",
    "disallowedTools": "the agent is not offered these tools, or a guardrail stops their calls",
    "hooks": "these commands are not run",
    "memory": "nothing is remembered from one trial to the next",
    "isolation": "no worktree is made",
    "initialPrompt": "it is not sent: a case's input is the first message",
}


class ClaudeSubagentImporter:
    def recognises(self, given: Given) -> bool:
        return kind_of(given) == "claude-subagent"

    def read(self, given: Given, draft: Draft) -> None:
        root = draft.read(markdown_tree(given))
        head = root["frontmatter"]
        agent, at = named_agent(draft, head, head["name"]), f"/agents/{draft.name}"
        put_text(draft, "description", head["description"])
        put_text(draft, "instructions", root["body"])
        for field, reason in _WITHOUT_EFFECT.items():
            head[field].explain(reason)
        model = head["model"].text() or ""
        if found := provider_id(None, model):
            agent["model"] = draft.model(found)
            head["model"].take(f"{at}/model")
        elif model in CLAUDE_ALIASES:
            head["model"].explain("which model this stands for depends on Claude Code's version and session")
        if head["effort"].is_a(str):
            agent["settings"] = {"reasoning_effort": head["effort"].take(f"{at}/settings/reasoning_effort")}
        if head["maxTurns"].is_a(int):
            # A turn is two steps: the model's, and its tools'.
            agent["max_steps"] = 2 * head["maxTurns"].take(f"{at}/max_steps")
        # `.claude/`, or a plugin's folder.
        owner = next((up.parent for up in given.path.absolute().parents if up.name == "agents"), given.path.parent)
        draft.folders.append(_project(owner))
        _servers(draft, head, owner)
        _permissions(head["permissionMode"], agent, at)
        mark_hooks(head["hooks"], "tools" in agent)
        _skills(draft, head["skills"], owner)
        if not head["tools"]:
            draft.notes.append("in Claude Code it would inherit the session's tools; here it does not")
        finish_agent(draft)


def _project(owner: Path) -> Path:
    """The folder that has the subagent's `.mcp.json`."""
    return owner.parent if owner.name == ".claude" else owner


def _permissions(mode: Part, agent: dict[str, Any], at: str) -> None:
    """In every mode but one, Claude Code runs no tool of an MCP server unasked."""
    if mode.text() not in (None, UNASKED):
        for tool in agent.get("tools", {}).values():
            tool["approval"] = True
    if mode.value == UNASKED:
        mode.take(f"{at}/tools")
    mode.explain("every call of a tool waits for approval")


def _names(listed: Part) -> list[str]:
    """A list, or text with commas."""
    names = [each.text() or "" for each in listed] if listed.is_a(list) else (listed.text() or "").split(",")
    return [name.strip() for name in names if name.strip()]


def _servers(draft: Draft, head: Part, owner: Path) -> None:
    for entry in [head["mcpServers"]] if head["mcpServers"].is_a(dict) else head["mcpServers"]:
        if entry.is_a(dict):
            for name, server in entry.items():
                _server(draft, head, name, server)
            continue
        name = entry.text() or ""
        if (described := _configured(draft, entry, owner)) and _server(draft, head, name, described):
            entry.take(f"/agents/{draft.name}/tools")
        else:
            entry.explain("the agent runs without this server, which no `.mcp.json` of its project describes for PACT")


def _configured(draft: Draft, entry: Part, owner: Path) -> Part | None:
    """A server that the subagent only names."""
    name, path = entry.text() or "", _project(owner) / ".mcp.json"
    draft.require_inside(path, entry)
    servers = Given(path).tree.child("mcpServers") if path.is_file() else None
    if not servers or not (server := servers.child(name)):
        return None
    root = draft.read(SourceNode({"mcpServers": SourceNode({name: server}, servers.place)}, Place(path.name)))
    draft.home(root, "agents", draft.name)
    return root["mcpServers"][name]


def _server(draft: Draft, head: Part, name: str, entry: Part) -> bool:
    denied = _names(head["disallowedTools"])
    only = offered(name, _names(head["tools"]) if head["tools"] else None, denied)
    if only is None:
        entry.explain("the agent runs without this server, of whose tools `tools` and `disallowedTools` leave it none")
        return False
    if not (server := _connected(draft, name, entry)):
        return False
    server.put("only", only)
    if not only:
        deny_named(draft.workspace["agents"][draft.name], name, denied)
    return True


def _connected(draft: Draft, name: str, entry: Part) -> McpServerDraft | None:
    kind = entry["type"].text() or ("stdio" if entry["command"] else "http")
    words = [word.text() or "" for word in (entry["command"], *entry["args"])]
    if kind == "stdio" and words[0] and "${" not in " ".join(words):
        if not can_run(draft, entry, entry["command"], entry["args"]):
            return None
        server = McpServerDraft.add(draft, draft.name, entry, name)
        copy_command(server.mcp, entry["command"], entry["args"])
        copy_environment(draft, server.mcp, entry["env"])
        entry["type"].take(server.mcp.at)
        return server
    if kind != "http":
        entry.explain("the agent runs without this server: PACT needs a URL of `type: http`, or a command with no `${`")
    elif can_call(draft, entry, entry["url"].text() or ""):
        server = McpServerDraft.add(draft, draft.name, entry, name)
        server.put("url", entry["url"].text(), entry["url"], entry["type"])
        server.send(entry["headers"])
        return server
    return None


def _skills(draft: Draft, listed: Part, owner: Path) -> None:
    agent, names = draft.workspace["agents"][draft.name], _names(listed)
    paths = {name: owner / "skills" / name / SKILL_FILE for name in names if name == portable_name(name)}
    found = {name: Given(path) for name, path in paths.items() if path.is_file()}
    for name, skill in found.items():
        draft.require_inside(skill.path, listed)
        copy_skill(draft, skill, draft.read(markdown_tree(skill)), name)
        agent.setdefault("skills", []).append(name)
    if missing := [name for name in names if name not in found]:
        listed.explain(f"the agent runs without {', '.join(missing)}: there is no such folder in `skills/`")
    else:
        listed.take(f"/agents/{draft.name}/skills")
    if found and "tools" in agent:
        draft.notes.append("an agent with tools reads a skill when it needs it; Claude Code loads these at the start")
