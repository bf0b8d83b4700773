"""Markdown with front matter: whose file it is, and what all such agents have.

A file in `.agents/agents/` or `.goose/agents/` is Goose's, one in `.claude/agents/` is a subagent, and `SKILL.md` is a
skill. Markdown elsewhere is a subagent if it has a field of Claude Code's, such as `tools`, and a skill if it has
`license`, `compatibility` or `allowed-tools`. What is left is a subagent if Claude Code would take it (a `description`,
a `name` like `code-reviewer`, no other maker's model), and else a Goose agent.
"""

import json
import re
from contextlib import suppress
from typing import Literal

from pact.errors import PactError, Place, refusal
from pact.exchange.importer import FRONT_MATTER, Draft, Given, portable_name
from pact.exchange.source import Part, Source
from pact.exchange.target_map import TargetMap
from pact.ir.skill import SKILL_FILE
from pact.loader.nodes import SourceNode
from pact.loader.yaml_nodes import read_yaml
from pact_adapters.importers.models import leave_open, note_no_model

CLAUDE_ALIASES = ("sonnet", "opus", "haiku", "inherit")
_CLAUDE_FIELDS = {"tools", "disallowedTools", "mcpServers", "skills", "maxTurns", "permissionMode", "effort"}
_CLAUDE_FIELDS |= {"hooks", "memory", "color", "background", "isolation", "initialPrompt"}
_SKILL_FIELDS = {"allowed-tools", "license", "compatibility"}
_LOOSE_LINE = re.compile(r"^([\w-]+): +([^\s\"'|>\[{].*)$", re.MULTILINE)
_NEXT_FIELD = "|".join(("name", "model", r"x-[\w-]+", *sorted(_CLAUDE_FIELDS)))
_LOOSE_DESCRIPTION = re.compile(rf"^(description): +([^\s\"'|>].*(?:\n(?!(?:{_NEXT_FIELD}):).*)*)", re.MULTILINE)

Kind = Literal["goose-skill", "goose-agent", "claude-subagent"]


def markdown_tree(given: Given) -> SourceNode:
    """As `Given.tree`, but as lax as Claude Code's own files: unquoted text may hold `: `, `#` and further lines."""
    name = str(given.path)
    if not (found := FRONT_MATTER.match(given.text)):
        fix = "start it with a line `---`, then `name: …` and `description: …`, then `---`"
        raise refusal(Place(name, 1), "the file has no front matter", "bad-source", fix)
    head = _front_matter(found[1], name)
    body = SourceNode(given.text[found.end() :].strip(), Place(name, found[0].count("\n") + 1))
    return SourceNode({"frontmatter": head, "body": body}, head.place)


def _front_matter(text: str, name: str) -> SourceNode:
    for attempt in (text, _LOOSE_LINE.sub(_quoted, text)):
        with suppress(PactError):
            return read_yaml(attempt, name)
    return read_yaml(_LOOSE_LINE.sub(_quoted, _LOOSE_DESCRIPTION.sub(_quoted, text)), name)


def _quoted(field: re.Match[str]) -> str:
    """A field with its value in quotes, if it needs them. What follows stays on its line."""
    if not re.search(r":( |$)| #|\n", text := field[2].rstrip()):
        return field[0]
    return f"{field[1]}: {json.dumps(text, ensure_ascii=False)}" + "\n" * field[0].count("\n")


def kind_of(given: Given) -> Kind | None:
    """The format of a Markdown file, by its name, else its folder, else its fields. None if it is no agent's."""
    path = given.path.absolute()
    if path.name.casefold() == SKILL_FILE.casefold():
        return "goose-skill"
    if path.suffix.lower() != ".md" or not FRONT_MATTER.match(given.text):
        return None
    head = Source(markdown_tree(given)).root["frontmatter"]
    fields = set(head.value) if head.is_a(dict) else set()
    if not fields & {"name", "description"}:
        return None
    owner = next((folder.parent.name for folder in path.parents if folder.name == "agents"), None)
    if owner in (".claude", ".goose", ".agents", "goose"):
        return "claude-subagent" if owner == ".claude" else "goose-agent"
    name, model = head["name"].value, str(head["model"].value or "inherit")
    if fields & _CLAUDE_FIELDS:
        return "claude-subagent"
    if not name:
        return None
    if fields & _SKILL_FIELDS:
        return "goose-skill"
    is_claudes = model in CLAUDE_ALIASES or model.startswith("claude-")
    fits = is_claudes and "description" in fields and re.fullmatch(r"[a-z0-9-]+", str(name))
    return "claude-subagent" if fits and not fields & {"provider", "avatar"} else "goose-agent"


def named_agent(draft: Draft, fields: Part, name: Part) -> TargetMap:
    """The agent that `fields` stand for. It has its file's name, unless that says nothing."""
    fields.items()
    if draft.name in ("agent", "recipe", "spec") and name.text():
        draft.name = portable_name(name.text() or "")
    if name.text() == draft.name:
        name.take(f"/agents/{draft.name}")
    return TargetMap(f"/agents/{draft.name}", draft.home(fields, "agents", draft.name))


def copy_texts(agent: TargetMap, **sources: Part) -> None:
    """Copies each text to the field of its name, unless it is blank."""
    for field, source in sources.items():
        if (text := source.take_text(agent.to(field))) and text.strip():
            agent.put(text, field)


def copy_goose_model(draft: Draft, agent: TargetMap, found: str | None, *parts: Part) -> None:
    """Gives the agent the model with the LiteLLM id `found`, which `parts` name, if there is one."""
    for part in parts:
        part.explain("PACT cannot tell which model this is")
        if found:
            agent.put(draft.model(found), "model")
            part.take(agent.to("model"))


def finish_agent(draft: Draft) -> None:
    """Leaves the settings open that the source does not give, and notes a missing model."""
    leave_open(agent := draft.workspace["agents"][draft.name])
    if "model" not in agent:
        note_no_model(draft, draft.name)
