"""An A2A 1.0 Agent Card. It is public, so it says what an agent offers, and nothing of how.

The name, `description` and `version` are the agent's, and `provider.organization` is its `owner`. Its skills, its
members and an imported manifest's `capabilities` become `skills`. `contract.io` gives the default modes,
`settings.stream` gives `capabilities.streaming`, and `--url` a JSON-RPC interface. `x-` fields, less what an import
preserved, go in the extension `urn:pact.dev:x-fields:v1`. Without `--url`, `https://agent.invalid/` stands in, and
without a `version`, `0.0.0`.
"""

import json
from typing import Any

from pact.exchange.exporter import Subject
from pact.exchange.target_map import TargetMap
from pact.ir.json_schema import choices_of
from pact_adapters.exporters.agent_view import AdvertisedSkill, AgentView, url_of, version_of

EXTENSION = "urn:pact.dev:x-fields:v1"
_TEXT, _JSON = "text/plain", "application/json"


class AgentCardExporter:
    """The format `a2a`: writes an agent's Agent Card."""

    def export(self, subject: Subject) -> str:
        view, agent, card = AgentView.of(subject), subject.agent, TargetMap("")
        agent.explain("a card says what an agent offers, and not how it works")
        description = agent["description"].take_text("/description")
        if not description:
            subject.notes.append("the agent has no `description`, by which clients would choose it")
        url = url_of(subject)
        card.data.update(
            name=subject.name,
            description=description or f"The agent {subject.name}.",
            version=version_of(subject, "/version"),
            supportedInterfaces=[{"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}],
            capabilities={"streaming": bool(agent["settings"]["stream"].take("/capabilities/streaming"))},
            **_modes(view),
        )
        if owner := agent["owner"].take_text("/provider/organization"):
            card.put({"organization": owner, "url": "/".join(url.split("/")[:3])}, "provider")
        whole = AdvertisedSkill("agent", subject.name, card.data["description"])
        card.put([_skill(each) for each in (whole, *view.advertised("/skills"))], "skills")
        _extend(view, card)
        return json.dumps(card.data, indent=2, ensure_ascii=False) + "\n"


def _modes(view: AgentView) -> dict[str, list[str]]:
    io = view.part["contract"]["io"]
    for schema in (io["input"], io["output"]):
        schema.explain("a card gives only its media type")
    media = [each if "/" in each else f"{each}/*" for each in io["media"].take("/defaultInputModes") or ()]
    return {
        "defaultInputModes": list(dict.fromkeys((_type_of(io["input"].value), *media))),
        "defaultOutputModes": [_type_of(view.strategy.output)],
    }


def _type_of(schema: dict[str, Any] | None) -> str:
    return _TEXT if not schema or schema.get("type") == "string" or choices_of(schema) else _JSON


def _skill(skill: AdvertisedSkill) -> dict[str, Any]:
    return {
        "id": f"{skill.kind}:{skill.name}",
        "name": skill.name,
        "description": skill.description or skill.name,
        "tags": list(dict.fromkeys((skill.kind, *skill.tags))),
    }


def _extend(view: AgentView, card: TargetMap) -> None:
    if fields := view.own_extensions():
        extension = card.below("capabilities").appended("extensions")
        extension.data.update(uri=EXTENSION, params={key: part.value for key, part in fields.items()})
        for key, part in fields.items():
            part.settle("preserved", to=extension.to("params", key), reason="it is a parameter of an extension")
        view.subject.notes.append(f"the card publishes {', '.join(fields)}")
