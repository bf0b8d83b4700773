"""Graphs for the ways in which frameworks' agents work together.

Names, descriptions and the user's other text reach them as members and vars, never as part of an expression.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from pact.ir.graph import SELF
from pact_adapters.importers.live.translation import AgentTranslation
from pact_adapters.importers.models import leave_open
from pact_adapters.importers.teams import delegate, hand_over


def handing_off(
    team: AgentTranslation, first: AgentTranslation, targets: Mapping[AgentTranslation, Sequence[AgentTranslation]]
) -> None:
    """PACT's `swarm`, but each member may hand the conversation only to its own `targets`."""
    members = [first]
    for member in members:
        members += [each for each in dict.fromkeys(targets.get(member, ())) if each not in members]
    recipients = {member.name: [each.name for each in targets[member]] for member in members if targets.get(member)}
    hand_over(team.whole.draft, team.document, first.name, recipients)
    _join(team, members)


def delegating(lead: AgentTranslation, members: Sequence[AgentTranslation]) -> None:
    """The lead may use its tools, answer, or give a member a task and go on from the report."""
    delegate(lead.whole.draft, lead.document, SELF)
    _join(lead, members)


def taking_turns(
    team: AgentTranslation,
    members: Sequence[AgentTranslation],
    most: int | None,
    words: Sequence[str] = (),
    selector: str | None = None,
) -> None:
    """All hear what each says, for `most` turns or until one of `words`. The last thing said is the answer.

    They speak in their order, unless the team's model is asked the `selector` prompt.
    """
    goes_on = "![word for word in words if turn.text contains word] && (most == null || len(said) < most)"
    speaker = "last" if selector else "cycle(members, len(said)).name"
    turn = {
        "agent": f"{{{{ {speaker} }}}}",
        "context": "case",
        "prompt": "{{ join(said, '\\n\\n') }}",
        "set": {"said": f"said + [{speaker} + ': ' + turn.text]"},
        "next": [{"to": "choose" if selector else "turn", "when": goes_on}],
    }
    graph: dict[str, Any] = {"vars": {"most": most, "words": list(words), "said": []}, "start": "turn"}
    graph["nodes"] = {"turn": turn}
    if selector:
        allowed = "[member.name for member in members if repeats || len(members) == 1 || member.name != last]"
        prompt = "selector"
        for slot, value in {
            "roles": "join([member.name + ': ' + member.description for member in members])",
            "participants": f"join({allowed}, ', ')",
            "history": "join(['user: ' + input] + said, '\\n\\n')",
        }.items():
            prompt = f"replace({prompt}, '[{{]{slot}[}}]', {value})"
        graph["nodes"]["choose"] = {"context": "none", "prompt": f"{{{{ {prompt} }}}}", "choices": allowed}
        chosen = "if(choose.failed, if(last, last, members[0].name), choose.text)"
        graph["nodes"]["choose"] |= {"set": {"last": chosen}, "next": "turn"}
        graph["vars"] |= {"selector": selector, "repeats": False, "last": ""}
        graph["start"] = "choose"
    team.document["graph"] = graph
    _join(team, members)
    if most:
        team.document["max_steps"] = most * len(graph["nodes"])
    team.whole.draft.note("members hear each other's answers in one message, and not each other's tool calls")


def _join(team: AgentTranslation, members: Sequence[AgentTranslation]) -> None:
    team.document["members"] = list(dict.fromkeys(member.name for member in members))
    for member in members:
        leave_open(member.document, team.document)
