"""From an edit to the variant that it stands for."""

from collections.abc import Iterator, Sequence
from typing import Any

from pact.digests import digest
from pact.evals.cases import Case
from pact.evals.check import quoted
from pact.ir.agent import BASE, SHAPES, Variant
from pact.ir.learning import Edit
from pact.ir.skill import SKILL_FILE, is_hosted, read_skill
from pact.ir.strategy_builder import chosen, in_scope, variant_of
from pact.ir.variables import with_placeholders_of
from pact.ir.workspace import Workspace
from pact.loader.yaml_text import as_yaml
from pact_grid.optimize.splits import folded, labels_of

_QUOTE = 20
"""The fewest characters that count as a quotation."""


def name_of(edit: Edit) -> str:
    """A short digest that tells one edit from another."""
    return digest(edit.model_dump(mode="json", exclude_none=True))[7:19]


def variant_for(workspace: Workspace, agent: str, baseline: str, edit: Edit) -> Variant:
    """The baseline as it is written, with the edit over it. No edit takes a variable out of the instructions."""
    whole = variant_of(workspace, agent, baseline)
    own = Variant() if baseline == BASE else workspace.agents[agent].variants[baseline]
    fields: dict[str, Any] = {name: getattr(own, name) for name in own.model_fields_set - {"learned", "description"}}
    fields |= {name: value for name in Edit.model_fields if (value := getattr(edit, name)) is not None}
    if edit.instructions is not None:
        fields["instructions"] = with_placeholders_of(
            whole.instructions or "", edit.instructions, whole.variables or ()
        )
    if edit.loop is not None:
        fields = {name: value for name, value in fields.items() if name not in (*SHAPES, "vars") or name == "loop"}
    if edit.tools is not None:
        tools = chosen(whole.tools, in_scope(workspace, agent, "tools"))
        kept = {name: tool for name, tool in tools.items() if name in edit.tools}
        fields["tools"] = kept if isinstance(own.tools, dict) else tuple(kept)
    if described := {**(whole.tool_descriptions or {}), **(edit.tool_descriptions or {})}:
        dropped = set(whole.tools or ()) - set(fields.get("tools", whole.tools) or ())
        fields["tool_descriptions"] = {name: text for name, text in described.items() if name not in dropped}
    if edit.skills is not None:
        skills = chosen(whole.skills, in_scope(workspace, agent, "skills"))
        fields["skills"] = {name: _with_body(skill, edit.skills.get(name)) for name, skill in skills.items()}
    return Variant(**fields)


def _with_body(written: Any, body: str | None) -> Any:
    if body is None or is_hosted(written):
        return written
    skill = read_skill(written)
    text = f"---\n{as_yaml({'description': skill.description})}---\n{body}\n"
    return {SKILL_FILE: text, **skill.files} if skill.files else text


def quotations(edit: Edit, before: str, cases: Sequence[Case]) -> Iterator[str]:
    """Finds cases that an edit's prose has learned by heart, which lifts its score on them and on nothing else."""
    texts = edit.instructions or "", *(edit.skills or {}).values(), *(edit.tool_descriptions or {}).values()
    prose, before, labels = folded("\n".join(texts)), folded(before), labels_of(cases)
    for case in cases:
        for part, text in (("input", case.input), ("answer", "" if labels else case.expected)):
            if len(words := folded(text)) >= _QUOTE and words in prose and words not in before:
                yield f"it quotes the {part} of the {case.split} case {quoted(case.input, 50)}"
