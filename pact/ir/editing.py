"""What an `Edit` changes in an agent or a member."""

import json
from collections.abc import Mapping
from typing import Any

from pact.ir.agent import SHAPES, Variant
from pact.ir.learning import Edit, NearestExamples
from pact.ir.skill import SKILL_FILE, is_hosted, read_skill
from pact.ir.tool import Tool
from pact.ir.variables import with_placeholders_of


def changes_of(edit: Edit, whole: Variant, tools: Mapping[str, Tool], skills: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of `whole`, which has those `tools` and `skills`, that the edit replaces. It removes no variable."""
    fields = {name: value for name in Edit.model_fields if (value := getattr(edit, name)) is not None}
    if edit.instructions is not None:
        fields["instructions"] = with_placeholders_of(
            whole.instructions or "", edit.instructions, whole.variables or ()
        )
    if edit.examples is not None:
        fields = _around_examples(edit, whole) | fields
    if edit.loop is not None:
        fields = dict.fromkeys((*SHAPES, "vars")) | fields
    if edit.tools is not None:
        kept = {name: tool for name, tool in tools.items() if name in edit.tools}
        fields["tools"] = kept if isinstance(whole.tools, dict) else tuple(kept)
    if described := {**(whole.tool_descriptions or {}), **(edit.tool_descriptions or {})}:
        dropped = set(whole.tools or ()) - set(fields.get("tools", whole.tools) or ())
        fields["tool_descriptions"] = {name: text for name, text in described.items() if name not in dropped}
    if edit.skills is not None:
        fields["skills"] = {name: _with_body(skill, edit.skills.get(name)) for name, skill in skills.items()}
    if members := fields.pop("members", None):
        fields["member_edits"] = Edit(members=whole.member_edits).then(Edit(members=members)).members
    return {name: value for name, value in fields.items() if name != "shortlist" or value or whole.shortlist}


def _around_examples(edit: Edit, whole: Variant) -> dict[str, Any]:
    """Undoes what rested on the former examples: their shortlist, and the stages that followed their answer."""
    picked = edit.examples if isinstance(edit.examples, NearestExamples) else None
    fields: dict[str, Any] = {} if picked and not picked.answer else {"shortlist": False}
    if whole.escalate:
        fields["escalate"] = () if picked and picked.answer else tuple(each for each in whole.escalate if each.to)
    return fields


def _with_body(written: Any, body: str | None) -> Any:
    if body is None or is_hosted(written):
        return written
    skill = read_skill(written)
    text = f"---\ndescription: {json.dumps(skill.description, ensure_ascii=False)}\n---\n{body}\n"
    return {SKILL_FILE: text, **skill.files} if skill.files else text
