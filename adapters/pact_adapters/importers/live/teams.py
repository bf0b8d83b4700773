"""Graphs for the ways in which frameworks' agents work together.

Names, descriptions and the user's other text reach them as members and vars, never as part of an expression.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from pact.ir.strategy import built_in_graph
from pact_adapters.importers.live.translating import Agent

NO_SCHEMA = "an agent that hands off or delegates does so in its reply, which therefore is held to no schema"
_LISTED = "{{ join([member.name + ': ' + member.description for member in %s]) }}"
_ASKED = r"(?is)^\W*ask\W+([\w.-]*\w)"
_TASK = r"(?is)^\W*ask\W+[\w.-]*\w[\s:*]*(.*)"


def handing_off(team: Agent, first: Agent, targets: Mapping[Agent, Sequence[Agent]]) -> None:
    """PACT's `swarm`, but each member may hand the conversation only to its own `targets`."""
    members = [first]
    for member in members:
        members += [each for each in dict.fromkeys(targets.get(member, ())) if each not in members]
    nodes: dict[str, Any] = {}
    for number, member in enumerate(members):
        node = nodes[f"member{number}"] = {"agent": member.name, "context": "case"}
        if others := [members.index(each) for each in targets.get(member, ())]:
            listed = _LISTED % f"[{', '.join(f'members[{other}]' for other in others)}]"
            said = f"lower(match(member{number}.text, handoff))"
            node["prompt"] = f"If one of these should take this over, reply only with HANDOFF and its name:\n{listed}"
            node["next"] = [{"to": f"member{other}", "when": f"{said} == members[{other}].name"} for other in others]
    pattern = built_in_graph("swarm").vars["handoff"]
    _join(team, members, {"vars": {"handoff": pattern}, "start": "member0", "nodes": nodes})
    team.whole.note("an agent hands off by writing HANDOFF, not by a tool call; the next sees only the conversation")


def delegating(lead: Agent, members: Sequence[Agent]) -> None:
    """The lead may use its tools, answer, or give a member a task and go on from the report."""
    prompt = (
        "To give one of these a task, reply only with ASK, its name, a colon and the task. Otherwise answer.\n"
        + _LISTED % "members"
        + "{{ if(reports, '\\n\\nThey have reported:\\n' + join(reports)) }}"
    )
    nodes = {
        "lead": {
            "agent": "self",
            "context": "case",
            "prompt": prompt,
            "set": {
                "chosen": "[member.name for member in members if member.name == lower(match(lead.text, asked))][0]"
            },
            "next": [{"to": "work", "when": "chosen"}],
        },
        "work": {
            "agent": "{{ chosen }}",
            "prompt": "{{ match(lead.text, task) }}",
            "set": {"reports": "reports + [chosen + ': ' + work.text]"},
            "next": "lead",
        },
    }
    variables: dict[str, Any] = {"asked": _ASKED, "task": _TASK, "chosen": None, "reports": []}
    _join(lead, members, {"vars": variables, "start": "lead", "nodes": nodes})
    lead.whole.note("an agent gives another a task by writing ASK, not by a tool call")


def taking_turns(
    team: Agent, members: Sequence[Agent], most: int | None, words: Sequence[str] = (), selector: str | None = None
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
    _join(team, members, graph)
    if most:
        team.document["max_steps"] = most * len(graph["nodes"])
    team.whole.note("members hear each other's answers in one message, and not each other's tool calls")


def _join(team: Agent, members: Sequence[Agent], graph: dict[str, Any]) -> None:
    team.document |= {"graph": graph, "members": list(dict.fromkeys(member.name for member in members))}
    for member in members:
        # A member would inherit them.
        own = member.document.setdefault("settings", {})
        own |= {field: None for field in team.document.get("settings", ()) if field not in own}
