"""What an agent runs with, taken from an export's subject for a format that has no profiles, loops or skills."""

from collections.abc import Mapping
from typing import Any

from pact.errors import refusal
from pact.exchange.exporter import Subject
from pact.exchange.source import Part
from pact.harness.prompt import opening


def require_strategy(subject: Subject) -> None:
    if subject.agent["remote"] or subject.agent["app"]:
        cause = "a remote agent or an app has no instructions to export"
        raise refusal(f"the agent `{subject.name}`", cause, "not-portable", "name another agent or variant")


def system_message(subject: Subject, to: str) -> str:
    """The instructions, and the skills where the model gets those in full."""
    require_strategy(subject)
    agent, runs = subject.agent, subject.strategy
    text = agent["instructions"].take(to) or ""
    if agent["loop"].value == ("react" if agent["tools"] else "direct"):
        agent["loop"].take("")
    if runs.skills and not runs.runs_tools:
        agent["skills"].take(to)
        return str(opening(runs, None)[0]["content"])
    agent["skills"].explain("export each on its own, with `--to goose-skill`")
    return str(text)


def settings(subject: Subject, places: Mapping[str, str], at: str) -> dict[str, Any]:
    """The settings that it was measured with, by the format's names for them, which `places` has by ours."""
    decoding = subject.strategy.settings.model_dump(mode="json", exclude_none=True)
    for each in subject.agent["settings"].children():
        each.explain("the format has no such setting")
    layers = [subject.agent["settings"], *(each["settings"] for each in subject.root["profiles"].children())]
    for name, theirs in places.items():
        for layer in layers:
            layer[name].take(f"{at}/{theirs}")
    if unsent := [name for name in decoding if name not in places and not any(layer[name] for layer in layers)]:
        subject.notes.append(f"PACT's default for {' and '.join(f'`{name}`' for name in unsent)} is not exported")
    return {theirs: decoding[name] for name, theirs in places.items() if name in decoding}


def object_schema(agent: Part, to: str) -> dict[str, Any] | None:
    """The schema of its answers, if that is of `type: object`."""
    output = agent["contract"]["io"]["output"]
    output.explain("the format takes only a schema of `type: object`")
    return dict(output.take(to)) if output["type"].value == "object" else None
