"""Oracle's Open Agent Specification, as JSON or YAML."""

from pact.exchange.importer import Draft, Given
from pact.exchange.sheet import Sheet
from pact_adapters.importers.agent_spec.agents import Agents
from pact_adapters.importers.agent_spec.components import REFERENCE, REFERENCED, Components
from pact_adapters.importers.manifest_fields import note_hosted


class AgentSpec:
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
        name = Agents(draft, Components(root)).add(root)
        agent = Sheet("", draft.workspace).below("agents", name).at_home(draft, root)
        root["agentspec_version"].take(agent.at)
        note_hosted(draft)
