"""Oracle's Open Agent Specification, as JSON or YAML."""

from pact.exchange.importer import Draft, Given
from pact.exchange.target_map import TargetMap
from pact_adapters.importers.agent_spec.agents import AgentSpecAgents
from pact_adapters.importers.agent_spec.components import REFERENCE, REFERENCED, Components
from pact_adapters.importers.agent_spec.flows import add_flow
from pact_adapters.importers.manifest_fields import note_hosted


class AgentSpecImporter:
    """The format `agent-spec`: reads an agent, a team or a flow."""

    def recognises(self, given: Given) -> bool:
        if not given.is_document:
            return False
        root = given.look()
        return any(root[key] for key in ("component_type", "agentspec_version", REFERENCE, REFERENCED))

    def read(self, given: Given, draft: Draft) -> None:
        root = draft.read(given.tree)
        if root[REFERENCED] and not (root["component_type"] or root[REFERENCE]):
            fix = f"copy its `{REFERENCED}` into the file that refers to them, and import that"
            raise root.refusal("holds only components for another file", fix)
        name = AgentSpecAgents(draft, Components(root), add_flow).add(root)
        agent = TargetMap("", draft.workspace).below("agents", name).at_home(root)
        root["agentspec_version"].take(agent.at)
        note_hosted(draft)
