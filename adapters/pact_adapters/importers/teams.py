"""Graphs for delegating and handing over. The built-in `supervisor` has a lead that uses no tools, writes no task and
cannot answer alone, and the built-in `swarm` lets anyone hand over to anyone."""

from typing import Any

from pact.exchange.importer import Draft

_LISTED = "{{{{ join([member.name + ': ' + member.description for member in members if {}]) }}}}"
_NAMED = "[member.name for member in members if {} && lower(member.name) == lower(match({}.text, call))][0]"


def delegation(lead: str) -> dict[str, Any]:
    """The graph of a lead and its workers. `lead` is `self`, or a member's portable name."""
    others = f"member.name != '{lead}'"
    return {
        "description": "The lead answers, or gives one member a task and goes on from its report.",
        "vars": {
            "call": r"(?im)^\W*ask\W+([\w.-]*\w)\W*:",
            "task": r"(?ims)^\W*ask\W+[\w.-]*\w\W*?:\s*(.*)",
            "asked": "",
            "reports": [],
        },
        "start": "lead",
        "nodes": {
            "lead": {
                "agent": lead,
                "context": "case",
                "prompt": "To give one of these a task, reply only with ASK, its name, a colon and the task:\n"
                + _LISTED.format(others)
                + r"{{ if(reports, '\n\nSo far:\n' + join(reports)) }}",
                "set": {"asked": _NAMED.format(others, "lead")},
                "next": [{"to": "work", "when": "asked"}],
            },
            "work": {
                "agent": "{{ asked }}",
                "prompt": "{{ match(lead.text, task) }}",
                "set": {"reports": r"reports + [lead.text + '\n' + asked + ' reported: ' + work.text]"},
                "next": [{"to": "lead"}],
            },
        },
    }


def delegate(draft: Draft, team: dict[str, Any], lead: str) -> None:
    team["graph"] = delegation(lead)
    draft.note("a lead gives a member its task with a line `ASK NAME: …`, where the source has it call a tool")


def hand_over(draft: Draft, team: dict[str, Any], starter: str, recipients: dict[str, list[str]]) -> None:
    allowed = "recipients[active] contains member.name"
    team["graph"] = {
        "description": "Whoever has the conversation answers, or hands it to one of its recipients.",
        "vars": {"call": r"(?im)^\W*hand-?off\W+(?:to\W+)?(\S*\w)", "active": starter, "recipients": recipients},
        "start": "work",
        "nodes": {
            "work": {
                "agent": "{{ active }}",
                "context": "case",
                "prompt": "{{ if(recipients[active], 'If one of these should take this over, "
                r"reply only with HANDOFF and its name:\n') }}" + _LISTED.format(allowed),
                "set": {"active": _NAMED.format(allowed, "work")},
                "next": [{"to": "work", "when": "active"}],
            }
        },
    }
    how = "with a line `HANDOFF NAME`, where the source has it call a tool"
    draft.note(f"a member hands over {how}; each turn of a conversation starts with `{starter}`")
