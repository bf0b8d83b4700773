"""An agent's tools, MCP servers, skills and guardrails, as a Bud manifest has them."""

import re
from collections.abc import Iterator, Sequence

import yaml

from pact.exchange.exporter import Subject, restore
from pact.exchange.source import Part
from pact.exchange.target_map import TargetMap
from pact.ir.skill import SKILL_FILE, is_hosted, read_skill
from pact_adapters.exporters.agent_view import make_room, slug
from pact_adapters.importers.bud.guardrails import POINTS, USUAL_MESSAGE, GuardrailTest, usual_action
from pact_adapters.importers.bud.resources import TOOL_LISTS
from pact_adapters.importers.manifest_fields import add_once
from pact_adapters.importers.restrictions import denied_by

_STAGES = {point: stage for stage, point in POINTS.items()}


def write_tools(agent: Part, policy: TargetMap, preserved: Part) -> None:
    keys = {key: next((each for each in spellings if preserved[each]), key) for key, spellings in TOOL_LISTS.items()}

    def add(key: str, name: str, part: Part) -> None:
        add_once(policy, keys[key], name)
        part.take(policy.to(keys[key]))

    for name, tool in agent["tools"].items():
        if re.search(r"\s", name):
            tool.explain("Bud allows no space in a tool's name")
            continue
        add("available", name, tool["host"] if tool.children() else tool)
        if not tool["mcp"]:
            tool.explain("Bud only names a tool, which its host must have")
        if tool["approval"].value:
            add("requireApproval", name, tool["approval"])
    for _, guardrail in agent["guardrails"].items():
        if name_denied := denied_by(guardrail):
            add("deny", name_denied, guardrail)
            # Bud knows a server's tool only with the server's name before it.
            for server, tool in agent["tools"].items() if "__" not in name_denied else ():
                if tool["mcp"] and not agent["tools"][name_denied]:
                    add("deny", f"{server}__{name_denied}", guardrail)
    make_room(policy.data, preserved, *keys.values())


def write_servers(subject: Subject, agent: Part, runtime: TargetMap, preserved: Part) -> None:
    key = "mcp_servers" if preserved["mcp_servers"] else "mcpServers"
    make_room(runtime.data, preserved, key)
    by_name = preserved[key].is_a(dict) and key not in runtime.data
    for name, tool in agent["tools"].items():
        if not (mcp := tool["mcp"]):
            continue
        server = runtime.below(key, name) if by_name else runtime.appended(key)
        server.data.update(type="stdio" if mcp["command"] else "streamable_http", name=name)
        if mcp["command"]:
            command, *arguments = subject.command(mcp["command"], server.to("cmd"))
            server.data.update(cmd=command, args=arguments)
        for field, theirs in (("url", "uri"), ("env", "env_keys"), ("only", "available_tools")):
            server.copy(mcp[field], theirs)
        mcp["api_key_env"].explain("Bud refuses a manifest with a bearer header")
        if tool["timeout"] and tool["timeout"].value % 1 == 0:
            server.put(int(tool["timeout"].take(server.to("timeout"))), "timeout")
        restore(tool, "bud", server.data, server.at, extensions=True)


def write_skills(agent: Part, policy: TargetMap) -> None:
    for name, written in agent["skills"].items():
        if is_hosted(written.value):
            policy.data.setdefault("use", []).append(name)
            written["host"].take(policy.to("use"))
            continue
        skill, entry = read_skill(written.value), policy.appended("define")
        entry.data.update(name=slug(name, 64), description=skill.description, instructions=skill.body)
        if skill.files:
            entry.put([{"path": path, "contents": text} for path, text in skill.files.items()], "supportingFiles")
        for file in _files(written):
            is_index = file is written or str(file.keys[-1]).casefold() == SKILL_FILE.casefold()
            if not file.is_a(str):
                file.lose("Bud's supporting files are text")
            elif is_index and (further := _front_matter(file.value) - {"name", "description"}):
                file.lose(f"its text is kept, but not `{min(further)}` of its front matter")
            else:
                file.take(entry.at)


def _files(folder: Part) -> Iterator[Part]:
    if folder.is_a(dict) and not folder["$file"]:
        for child in folder.children():
            yield from _files(child)
    else:
        yield folder


def _front_matter(text: str) -> set[str]:
    """The keys of a skill's front matter."""
    _, *rest = re.split(r"(?m)^\ufeff?---[ \t]*\r?$", text, maxsplit=2)
    try:
        return set(yaml.load(rest[0].replace("\xa0", " "), yaml.BaseLoader) or ()) if rest else set()
    except yaml.YAMLError:
        return set()


def write_guardrails(agent: Part, stages: TargetMap, preserved: Part, holders: Sequence[TargetMap]) -> None:
    for name, guardrail in agent["guardrails"].items():
        if denied_by(guardrail):
            continue
        if guardrail["ref"] or not (test := GuardrailTest.of(guardrail["when"].value)):
            guardrail.explain("a Bud guardrail only looks for a text or a pattern")
            continue
        point = guardrail["at"].value
        entry = stages.appended(_STAGES[point])
        entry.data.update(name=slug(name, 64), match=test.match, pattern=test.pattern)
        entry.data.update(caseSensitive=test.case_sensitive, message=guardrail["say"].value or USUAL_MESSAGE)
        for field in ("at", "when", "say"):
            guardrail[field].take(entry.at)
        restore(guardrail, "bud", entry.data, entry.at, extensions=True)
        entry.data.setdefault("action", usual_action(point))
    make_room(stages.data, preserved, *(str(stage.keys[-1]) for stage in preserved.children()))
    for holder, left in zip(holders, (agent["x-bud"], agent["x-bud"]["spec"]), strict=True):
        make_room(holder.data, left, "inputGuardrails", "outputGuardrails")
