"""Agentic components. Each becomes an agent of the workspace, and a team names its members."""

from collections.abc import Callable

from pact.exchange.importer import Draft, portable_name
from pact.exchange.loss import Keys
from pact.exchange.source import Part
from pact.exchange.target_map import TargetMap
from pact.ir.functions import as_text
from pact.ir.graph import SELF
from pact_adapters.importers.agent_spec.components import (
    PLACEHOLDER,
    Components,
    has_default,
    kind_of,
    object_schema,
    properties,
    unsupported,
)
from pact_adapters.importers.agent_spec.models import copy_model
from pact_adapters.importers.agent_spec.tools import AgentSpecTools
from pact_adapters.importers.manifest_fields import add_once, needed, new_agent, take_name
from pact_adapters.importers.teams import delegate, hand_over

AddFlow = Callable[["AgentSpecAgents", TargetMap, Part], None]
"""Writes a flow as an agent's graph, and in turn adds the agents that the flow holds."""
_MOST_DEPTH = 20
_HANDOFF_FLAGS = {"True": "optional", "False": "never", "None": "optional"}


class AgentSpecAgents:
    """Adds a file's agentic components to the workspace, each once."""

    def __init__(self, draft: Draft, components: Components, add_flow: AddFlow) -> None:
        self.draft, self.components, self._add_flow = draft, components, add_flow
        self._names: dict[tuple[Keys, bool], str] = {}
        self._open: list[Keys] = []

    def add(self, written: Part, to: str = "/agents", prompted: bool = False) -> str:
        """Adds an agent, and gives its name. With `prompted`, a flow's node says its system prompt instead."""
        component = self.components.open(written, to)
        if component.keys in self._open or len(self._open) > _MOST_DEPTH:
            raise written.refusal(f"holds itself, or lies over {_MOST_DEPTH} deep", "take it out")
        if (component.keys, prompted) not in self._names:
            self._names[component.keys, prompted], agent = self.named_for(component)
            self._open.append(component.keys)
            self._translate(component, agent, prompted)
            self._open.pop()
        return self._names[component.keys, prompted]

    def named_for(self, component: Part) -> tuple[str, TargetMap]:
        name = portable_name(component["name"].text() or self.draft.name)
        name, agent = new_agent(self.draft, f"agent-{name}" if name == SELF else name)
        take_name(component["name"], name, agent.at)
        agent.copy_text(component["description"], "description")
        return name, agent

    def layers(self, component: Part, to: str) -> list[tuple[Part, Part, Part]]:
        """An agent, and what specialises it: each with its prompt and its tools."""
        if kind_of(component) == "Agent":
            return [(component, component["system_prompt"], component["tools"])]
        base = self.components.open(component["agent"], to)
        if kind_of(base) != "Agent":
            raise unsupported(base, "only an agent can be specialised", "name an `Agent`")
        more = self.components.open(component["agent_specialization_parameters"], to)
        return [*self.layers(base, to), (more, more["additional_instructions"], more["additional_tools"])]

    def prompt_of(self, component: Part, to: str) -> tuple[str, list[Part]]:
        parts = [self.components.follow(prompt, to) for _, prompt, _ in self.layers(component, to)]
        return "\n\n".join(filter(None, (part.text() for part in parts))), parts

    def _translate(self, component: Part, agent: TargetMap, prompted: bool) -> None:
        match kind_of(component):
            case "Agent" | "SpecializedAgent":
                self._single(component, agent, prompted)
            case "ManagerWorkers":
                lead = self._enlist(agent, component["group_manager"])
                for worker in component["workers"]:
                    self._enlist(agent, worker)
                delegate(self.draft, agent.data, lead)
            case "Swarm":
                self._swarm(component, agent)
            case "Flow":
                self._add_flow(self, agent, component)
                return
            case "A2AAgent":
                url = self.components.follow(component["agent_url"], agent.at)
                needed(url)
                agent.copy_text(url, "remote", "a2a")
                component["connection_config"].explain("PACT connects with its own limits, and sends no headers")
            case _:
                fix = "import an Agent, SpecializedAgent, Swarm, ManagerWorkers, Flow or A2AAgent"
                raise unsupported(component, "PACT cannot run it as an agent", fix)
        if outputs := properties(component["outputs"]):
            schema = object_schema(outputs, agent.to("contract", "io", "output"), optional_defaults=False)
            agent.put(schema, "contract", "io", "output")

    def _single(self, component: Part, agent: TargetMap, prompted: bool) -> None:
        layers, toolkit = self.layers(component, agent.at), AgentSpecTools(self.draft, self.components, agent)
        if not prompted:
            self._instruct(component, [layer for layer, _, _ in layers], agent)
        copy_model(self.draft, self.components, layers[0][0]["llm_config"], agent)
        for layer, _, tools in layers:
            for written in tools:
                tool = self.components.open(written, agent.to("tools"))
                toolkit.add(tool, toolkit.needs_approval(tool))
            for box in layer["toolboxes"]:
                toolkit.add_box(box)
            layer["transforms"].explain("PACT does not summarise a conversation")
            asks = layer["human_in_the_loop"]
            if asks.value is False or (asks.value is True and len(self._open) == 1 and not component["outputs"].value):
                asks.take(agent.at)
            asks.explain("it cannot ask the user in mid-turn: its reply ends its work")

    def _instruct(self, component: Part, layers: list[Part], agent: TargetMap) -> None:
        """Writes the instructions. They are the same for every case, so only a default can fill a placeholder."""
        text, parts = self.prompt_of(component, agent.to("instructions"))
        inputs = {title: each for layer in (*layers, component) for title, each in properties(layer["inputs"]).items()}
        defaults = {title: as_text(each["default"].value) for title, each in inputs.items() if has_default(each)}
        if text:
            agent.put(PLACEHOLDER.sub(lambda slot: defaults.get(slot[1], slot[0]), text), "instructions")
        for part in parts:
            if PLACEHOLDER.search(part.text() or ""):
                part.explain("instructions take no inputs: defaults are filled in, and other placeholders stay as text")
            else:
                part.take(agent.to("instructions"))
        for title in sorted(set(PLACEHOLDER.findall(text)) - defaults.keys()):
            self.draft.note(f"write a value in place of `{{{{{title}}}}}` in `{agent.to('instructions')}`")

    def _enlist(self, team: TargetMap, written: Part) -> str:
        return add_once(team, "members", self.add(written, team.to("members")))

    def _swarm(self, swarm: Part, team: TargetMap) -> None:
        handoff = swarm["handoff"]
        mode = _HANDOFF_FLAGS.get(str(handoff.value), handoff.value)
        if mode not in ("always", "optional", "never"):
            raise handoff.refusal("is no mode of handing over", "use `always`, `optional` or `never`")
        starter, recipients = self._enlist(team, swarm["first_agent"]), dict[str, list[str]]()
        for pair in swarm["relationships"]:
            if len(list(pair)) != 2:
                raise pair.refusal("must be a pair", "list the caller, then the recipient")
            if mode == "never" and self.add(pair[0], team.to("graph")) != starter:
                pair[1].explain("only the first agent gives tasks to others")
                self.draft.note(f"in `{swarm['name'].text()}`, only `{starter}` gives tasks to others")
                continue
            recipients.setdefault(self._enlist(team, pair[0]), []).append(self._enlist(team, pair[1]))
        if mode == "never":
            delegate(self.draft, team.data, starter)
        else:
            hand_over(self.draft, team.data, starter, recipients)
        if mode == "optional":
            cause = "a member can hand the conversation over, but not send a message and wait for the reply"
            handoff.explain(cause)
            self.draft.note(cause)
        else:
            handoff.take(team.to("graph"))
