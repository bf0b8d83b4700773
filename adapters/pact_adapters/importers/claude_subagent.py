"""A subagent of Claude Code: Markdown with front matter."""

import re
from pathlib import Path

from pact.errors import Place
from pact.exchange.importer import Draft, Given, portable_name
from pact.exchange.source import Part
from pact.ir.skill import SKILL_FILE
from pact.loader.nodes import Node
from pact_adapters.importers.agent_files.markdown import (
    CLAUDE_ALIASES,
    finish_agent,
    kind_of,
    markdown_tree,
    named_agent,
    put_text,
)
from pact_adapters.importers.agent_files.skills import copy_skill
from pact_adapters.importers.models import provider_id
from pact_adapters.importers.servers import Server, can_call, can_run, copy_command, copy_environment

_WITHOUT_EFFECT = {
    "tools": "Claude Code's own tools have no counterpart, so the agent has only those of `mcpServers`",
    "disallowedTools": "the agent has none of these tools",
    "permissionMode": "no call waits for a yes, unless you give its tool `approval: true`",
    "hooks": "these commands are not run",
    "memory": "nothing is remembered from one trial to the next",
    "isolation": "no worktree is made",
    "initialPrompt": "it is not sent: a case's input is the first message",
}


class ClaudeSubagent:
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
        _servers(draft, head, owner)
        _skills(draft, head["skills"], owner)
        if not head["tools"]:
            draft.notes.append("in Claude Code it would inherit the session's tools; here it does not")
        finish_agent(draft)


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
        if (described := _configured(draft, name, owner)) and _server(draft, head, name, described):
            entry.take(f"/agents/{draft.name}/tools")
        else:
            entry.explain("the agent runs without this server, which no `.mcp.json` of its project describes for PACT")


def _configured(draft: Draft, name: str, owner: Path) -> Part | None:
    """A server that the subagent only names."""
    path = (owner.parent if owner.name == ".claude" else owner) / ".mcp.json"
    servers = Given(path).tree.child("mcpServers") if path.is_file() else None
    if not servers or not (server := servers.child(name)):
        return None
    root = draft.read(Node({"mcpServers": Node({name: server}, servers.place)}, Place(path.name)))
    draft.home(root, "agents", draft.name)
    return root["mcpServers"][name]


def _tools_of(server: str, listed: Part) -> list[str]:
    """Those that are listed as `mcp__SERVER__TOOL`. `*` is all of them."""
    named = (re.fullmatch(rf"mcp__{re.escape(server)}(?:__(.+))?", tool) for tool in _names(listed))
    return [found[1] or "*" for found in named if found]


def _server(draft: Draft, head: Part, name: str, entry: Part) -> bool:
    kind = entry["type"].text() or ("stdio" if entry["command"] else "http")
    allowed, denied = _tools_of(name, head["tools"]), _tools_of(name, head["disallowedTools"])
    only = [] if "*" in allowed else [tool for tool in allowed if tool not in denied]
    words = [word.text() or "" for word in (entry["command"], *entry["args"])]
    if denied and ("*" in denied or not only):
        entry.explain("the agent runs without this server: PACT cannot deny a tool, only list those to offer")
    elif kind == "stdio" and words[0] and "${" not in " ".join(words):
        if not can_run(draft, entry, entry["command"], entry["args"]):
            return False
        server = Server.add(draft, draft.name, entry, name)
        copy_command(server.mcp, entry["command"], entry["args"])
        copy_environment(draft, server.mcp, entry["env"])
        server.put("only", only, entry["type"])
        return True
    elif kind != "http":
        entry.explain("the agent runs without this server: PACT needs a URL of `type: http`, or a command with no `${`")
    elif can_call(draft, entry, entry["url"].text() or ""):
        server = Server.add(draft, draft.name, entry, name)
        server.put("url", entry["url"].text(), entry["url"], entry["type"])
        server.send(entry["headers"])
        server.put("only", only)
        return True
    return False


def _skills(draft: Draft, listed: Part, owner: Path) -> None:
    agent, names = draft.workspace["agents"][draft.name], _names(listed)
    paths = {name: owner / "skills" / name / SKILL_FILE for name in names if name == portable_name(name)}
    found = {name: Given(path) for name, path in paths.items() if path.is_file()}
    for name, skill in found.items():
        copy_skill(draft, skill, draft.read(markdown_tree(skill)), name)
        agent.setdefault("skills", []).append(name)
    if missing := [name for name in names if name not in found]:
        listed.explain(f"the agent runs without {', '.join(missing)}: there is no such folder in `skills/`")
    else:
        listed.take(f"/agents/{draft.name}/skills")
    if found and "tools" in agent:
        draft.notes.append("an agent with tools reads a skill when it needs it; Claude Code loads these at the start")
