"""Oracle's Open Agent Specification, as JSON or YAML.

Each agentic component becomes an agent of the workspace. `$component_ref` is looked up in the file's
`$referenced_components`; merge a disaggregated export into one file first.

- `Agent`, `SpecializedAgent` → an agent. Defaults fill a prompt's placeholders; others stay as text. `transforms` have
  no effect.
- An agent's `outputs` → `contract.io.output`. Every field is required.
- `VllmConfig`, `OllamaConfig`, `OpenAiCompatibleConfig` → `endpoint`. Always chat completions. An `api_key` becomes a
  variable that a note names.
- `OpenAiConfig`, `GeminiConfig`, `LlmConfig` → `provider`. `OciGenAiConfig` has no mapping.
- `ServerTool`, `ClientTool`, `BuiltinTool` → a host's tool. `requires_confirmation` is `approval`, for every kind.
- `RemoteTool`, `ApiNode` → `http`. Only with no headers, and each argument in the path or under its own name. Otherwise
  a host's.
- `MCPTool`, `MCPToolBox` → `mcp`. Only stdio and streamable HTTP, with no `cwd`, headers or OAuth. Otherwise the tools
  that it names are a host's.
- `ManagerWorkers` → a team with a lead.
- `Swarm` → a team that keeps its `relationships`. With `handoff: optional`, members only hand over. With `never`, only
  the first agent gives out tasks. Each turn starts with it.
- `A2AAgent` → `remote.a2a`. It cannot be a member.
"""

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
