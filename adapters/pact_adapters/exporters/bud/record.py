"""An AgentRecord: the entry by which Bud's registry finds and calls an agent.

Its `id` is `NAMESPACE:NAME`, or `a2a:NAME`. Skills, members and an imported manifest's `capabilities` become `skills`
and `capabilities`, and `--url` its `invocation`. Its `revision` is the digest of the exported agent. `status`,
`registryKind` and `runtimeBackend` are left empty for the registry.
"""

import json
from typing import Any

from pact.digests import digest
from pact.exchange.exporter import Subject
from pact_adapters.exporters.agent_view import AgentView, slug, url_of, version_of
from pact_adapters.importers.manifest_fields import first

_OF_THE_REGISTRY = ("status", "registryKind", "runtimeBackend")


class BudRecordExporter:
    """The format `bud-record`: writes an agent's AgentRecord as JSON."""

    def export(self, subject: Subject) -> str:
        view, agent = AgentView.of(subject), subject.agent
        agent.explain("a record lets an agent be found and called, and does not define it")
        name, preserved = slug(subject.name, 64), agent["x-bud"]
        # `bud` is the registry's own namespace, and `a2a` is for the agents that it calls by that protocol.
        coordinate = {
            "id": f"{agent['namespace'].take_text('/id') or 'a2a'}:{name}",
            "version": version_of(subject, "/version"),
            "revision": digest(subject.root.value),
        }
        advertised = view.advertised("/capabilities")
        aliases = first(preserved["metadata"]["aliases"], preserved["aliases"])
        record: dict[str, Any] = {
            "apiVersion": "bud.dev/agent-record/v1",
            "kind": "AgentRecord",
            **coordinate,
            "name": name,
            "description": agent["description"].take_text("/description") or "",
            **dict.fromkeys(_OF_THE_REGISTRY, ""),
            "aliases": [
                str(each.take("/aliases")) for each in ([aliases] if aliases.is_a(str) else aliases.children())
            ],
            "skills": [each.name for each in advertised if each.kind == "skill"],
            "capabilities": [each.name for each in advertised if each.kind == "capability"]
            + [f"agent-tool:{each.name}" for each in advertised if each.kind == "member"],
            "invocation": {"protocol": "a2a", "url": url_of(subject), "selector": coordinate},
        }
        for _, skill in agent["skills"].items():
            if skill.value == {"host": True}:
                skill.take("/skills")
        for key, extension in view.own_extensions().items():
            record[key] = extension.preserve(f"/{key}", "it has no effect in the registry")
        subject.notes.append(f"the registry sets {', '.join(_OF_THE_REGISTRY)}, and may give its own revision")
        return json.dumps(record, indent=2, ensure_ascii=False) + "\n"
