"""From an edit to the variant that it stands for."""

from collections.abc import Iterator, Sequence
from typing import Any

from pact.digests import digest, hex_of
from pact.evals.cases import Case
from pact.evals.check import quoted
from pact.ir.agent import BASE, Variant
from pact.ir.learning import Edit
from pact.ir.strategy import Strategy
from pact.ir.strategy_builder import edited_fields, variant_of, written_variant
from pact.ir.workspace import Workspace
from pact_grid.optimize.splits import folded, labels_of

_QUOTE = 20
"""The fewest characters that count as a quotation."""


def name_of(edit: Edit) -> str:
    """A short digest that tells one edit from another."""
    return hex_of(digest(edit.model_dump(mode="json", exclude_none=True)), 12)


def variant_for(workspace: Workspace, agent: str, baseline: str, edit: Edit) -> Variant:
    """The baseline as it is written, with the edit over it."""
    own = Variant() if baseline == BASE else written_variant(workspace.agents[agent], baseline)
    fields: dict[str, Any] = {name: getattr(own, name) for name in own.model_fields_set - {"learned", "description"}}
    fields |= edited_fields(workspace, agent, variant_of(workspace, agent, baseline), edit)
    if edit.tools is not None and not isinstance(own.tools, dict):
        fields["tools"] = tuple(fields["tools"])
    return Variant(**{name: value for name, value in fields.items() if value is not None})


def speakers(strategy: Strategy) -> dict[str, Strategy]:
    """The agent and its members at any depth, by their paths, but for teams that have no model turn of their own."""
    return {path: each for path, each in strategy.walk() if each.loop.has_lead}


def quotations(edit: Edit, before: str, cases: Sequence[Case]) -> Iterator[str]:
    """Finds cases that an edit's prose has learned by heart, which lifts its score on them and on nothing else."""
    texts = []
    for _, each in edit.walk():
        texts += [each.instructions or "", *(each.skills or {}).values(), *(each.tool_descriptions or {}).values()]
    prose, before, labels = folded("\n".join(texts)), folded(before), labels_of(cases)
    for case in cases:
        for part, text in (("input", case.input), ("answer", "" if labels else case.expected)):
            if len(words := folded(text)) >= _QUOTE and words in prose and words not in before:
                yield f"it quotes the {part} of the {case.split} case {quoted(case.input, 50)}"
