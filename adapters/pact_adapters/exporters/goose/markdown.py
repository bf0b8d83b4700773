"""Goose's custom agents and skills: Markdown with front matter.

A skill is the agent's one skill, and a host's is refused. Of an agent with none, a skill is made from the `description`
and `instructions`.
"""

import re
from collections.abc import Iterator
from typing import Any

from pact.errors import refusal
from pact.exchange.exporter import Subject, restore
from pact.ir.document import is_extension
from pact.ir.skill import SKILL_FILE, is_hosted
from pact.loader.yaml_text import as_yaml
from pact_adapters.exporters.agent_view import measured_settings, require_strategy, slug, system_message
from pact_adapters.exporters.goose.models import goose_model

_HEAD = "/frontmatter"


def _markdown(subject: Subject, format: str, name: str, fields: dict[str, Any], body: str) -> str:
    for part in (subject.agent, subject.root):
        restore(part, format, fields, _HEAD, extensions=True)
    return f"---\n{as_yaml({'name': name} | fields)}---\n\n{body}\n"


class GooseAgentExporter:
    """The format `goose-agent`: writes an agent's instructions and model."""

    def export(self, subject: Subject) -> str:
        agent, body = subject.agent, system_message(subject, "/body")
        head = {"description": agent["description"].take(f"{_HEAD}/description")} if agent["description"] else {}
        if model := goose_model(subject, agent, f"{_HEAD}/model"):
            head["provider"], head["model"] = model
        measured_settings(subject, {}, _HEAD)
        for field in ("tools", "settings", "members", "hooks"):
            agent[field].explain("a custom agent has no place for it; a recipe may")
        return _markdown(subject, "goose-agent", subject.name, head, body)


class GooseSkillExporter:
    """The format `goose-skill`: writes the agent's skill with its folder, or makes one of its instructions."""

    def export(self, subject: Subject) -> str:
        require_strategy(subject)
        agent, skills = subject.agent, dict(subject.agent["skills"].items())
        if not skills:
            return self._from_instructions(subject)
        if len(skills) > 1 and subject.name not in skills:
            fix = "export a variant that has one of them"
            raise refusal(f"the agent `{subject.name}`", f"it has {len(skills)} skills", "not-portable", fix)
        name = subject.name if subject.name in skills else next(iter(skills))
        if is_hosted(written := skills[name].take("")):
            fix = "put a `SKILL.md` in place of `host`"
            raise refusal(f"the agent `{subject.name}`", f"a host owns its skill `{name}`", "not-portable", fix)
        if agent["loop"].value == "react":
            agent["loop"].take("")
        files = dict(_files(subject, written)) if isinstance(written, dict) else {SKILL_FILE: written.encode()}
        own = next(path for path in files if path.casefold() == SKILL_FILE.casefold())
        text = re.sub(r"\r\n?", "\n", files.pop(own).decode("utf-8-sig")).lstrip()
        subject.files |= files
        _, head, rest = re.split(r"(?m)^(?=---[ \t]*$)", f"\n{text}", maxsplit=2)
        added = {} if re.search(r"(?m)^['\"]?name\b", head) else {"name": slug(name, 64)}
        for key, part in (*agent.items(), *subject.root.items()):
            if is_extension(key) and f"\n{key}:" not in head:
                added[key] = part.preserve(f"{_HEAD}/{key}")
        return f"{head}{as_yaml(added) if added else ''}{rest}"

    def _from_instructions(self, subject: Subject) -> str:
        agent = subject.agent
        if not (agent["description"].value or "").strip() or not agent["instructions"]:
            fix = "give it `instructions`, and a `description` that says when to use them"
            raise refusal(f"the agent `{subject.name}`", "it has nothing to make a skill of", "not-portable", fix)
        head = {"description": agent["description"].take(f"{_HEAD}/description")}
        subject.notes.append("Goose reads a skill only when its model asks for it")
        body = system_message(subject, "/body")
        return _markdown(subject, "goose-skill", slug(subject.name, 64), head, body)


def _files(subject: Subject, folder: dict[str, Any], above: str = "") -> Iterator[tuple[str, bytes]]:
    for name, content in folder.items():
        path = above + name
        if name in ("", ".", "..") or re.search(r"[/\\]\.\.|\.\.[/\\]|^[/\\]|:", name):
            cause = f"`{path}` cannot name a skill's file"
            raise refusal(f"the agent `{subject.name}`", cause, "bad-name", "rename it")
        if isinstance(content, str):
            yield path, content.encode()
        elif isinstance(content, dict) and "$file" not in content:
            yield from _files(subject, content, f"{path}/")
        elif isinstance(content, dict) and content["$file"] in subject.loaded.files:
            yield path, (subject.loaded.root / content["$file"]).read_bytes()
        else:
            raise refusal(f"the agent `{subject.name}`", f"the skill's `{path}` is no file", "bad-skill", "remove it")
