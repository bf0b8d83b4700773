"""A Bud agent's MCP servers and skills. Those that are only names are the host's."""

from collections.abc import Callable
from typing import Any

from pact.exchange.importer import Draft, unused
from pact.exchange.source import Part
from pact.exchange.target_map import TargetMap
from pact.ir.skill import SKILL_FILE
from pact.loader.yaml_text import as_yaml
from pact.portable import fault_in_name
from pact_adapters.importers.manifest_fields import first, is_plain_url, needed
from pact_adapters.importers.servers import can_run, copy_command, copy_environment


def names_in(part: Part) -> list[Part]:
    """A list's entries, or the one name that stands for a list."""
    return [part] if part.is_a(str) else list(part)


def copy_servers(draft: Draft, servers: Part, agent: TargetMap, may_use: Callable[[str], bool]) -> None:
    """Writes the MCP servers, which are given as Goose's extensions: as a list, or by name."""
    for server in servers.children():
        named, command = server["name"], first(server["cmd"], server["command"])
        url, environment = first(server["uri"], server["url"]), first(server["envs"], server["env"])
        kind = server["type"].text() or ("stdio" if command else "streamable_http")
        by_url = kind in ("streamable_http", "http") and is_plain_url(url.text() or "") and not server["headers"].value
        if server["enabled"].value is False or not (by_url or (kind == "stdio" and command)):
            server.explain("it is off, or PACT cannot reach it: only stdio and streamable HTTP without headers")
            draft.note(f"the agent goes without the MCP server `{named.text() or server.keys[-1]}`")
            continue
        name = str(server.keys[-1]) if servers.is_a(dict) else needed(named)
        if not may_use(name):
            server.explain("the agent runs without this server, of whose tools `tools` allows it none")
            continue
        if not (by_url or can_run(draft, server, command, server["args"])):
            continue
        tools = agent.below("tools")
        tool = tools.below(unused(name, tools.data, "_")).at_home(draft, server)
        mcp = tool.below("mcp")
        for part in (named, server["type"]):
            part.take(tool.at)
        if by_url:
            mcp.copy(url, "url")
        else:
            copy_command(mcp, command, server["args"])
            mcp.data.update({"env": [*map(needed, server["env_keys"])]} if server["env_keys"] else {})
            server["env_keys"].take(mcp.to("env"))
            copy_environment(draft, mcp, environment)
        mcp.copy(server["available_tools"], "only")
        tool.copy(server["timeout"], "timeout")


def copy_skills(policy: Part, agent: TargetMap) -> None:
    used = policy["use"] if policy.is_a(dict) else policy
    for name in map(needed, names_in(used)):
        agent.put({"host": True}, "skills", name)
    used.take(agent.to("skills"))
    for skill in policy["define"]:
        name = needed(skill["name"])
        front_matter = as_yaml({"name": name, "description": needed(skill["description"])})
        folder = {SKILL_FILE: f"---\n{front_matter}---\n{needed(skill['instructions'])}"}
        for file in skill["supportingFiles"]:
            _add_file(folder, file["path"], file["contents"].text() or "")
            _take_only(file, ("path", "contents"), agent.to("skills", name))
        agent.put(folder, "skills", name)
        _take_only(skill, ("name", "description", "instructions", "supportingFiles"), agent.to("skills", name))


def _add_file(folder: dict[str, Any], path: Part, contents: str) -> None:
    *above, name = steps = needed(path).removeprefix("./").split("/")
    for step in steps:
        if fault := fault_in_name(step):
            raise path.refusal(f"has the part `{step}`, which {fault}", "name a file inside the skill's folder")
    for step in above:
        folder = folder.setdefault(step, {}) if isinstance(folder, dict) else folder
    if not isinstance(folder, dict) or name in folder:
        raise path.refusal("is taken by another file", "rename it")
    folder[name] = contents


def _take_only(part: Part, known: tuple[str, ...], to: str) -> None:
    for key, value in part.items():
        if key not in known:
            value.lose("a skill is a folder of files, with no room for other fields")
        elif not value.children():
            value.take(to)
