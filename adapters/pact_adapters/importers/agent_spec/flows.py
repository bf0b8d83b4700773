"""A flow as a graph. A node that the graph cannot stand for refuses the whole import.

A case is its one input, a JSON object of its inputs, or where it has none, the conversation. The answer is its one
output, a JSON object of its outputs, or all that it said.

- `LlmNode` → a turn with no context. A member makes it where it has another model or typed outputs.
- `AgentNode` → a member. Earlier nodes' messages, and a system prompt that has inputs, reach it as the user's text.
- `ToolNode`, `ApiNode` → a `ref`. If it fails, so does the trial.
- `BranchingNode`, `OutputMessageNode`, data edges → conditions and vars.
- `FlowNode`, `MapNode`, `ParallelMapNode`, `ParallelFlowNode` → written into the graph, and run one after another.
- `CatchExceptionNode` → it catches a tool that says no, and a refused approval.
- `InputMessageNode`, a plug-in's node → the import is refused, as it is for an input with no edge and no default.

A value that is not text goes into a prompt as JSON. A flow that goes round gets a `max_steps` of 100 times its nodes. A
flow may nest 20 deep, and have 2,000 nodes and inputs once its subflows are written in.
"""

from graphlib import CycleError, TopologicalSorter
from typing import Any

from pact.exchange.loss import Keys
from pact.exchange.source import Part
from pact.exchange.target_map import TargetMap
from pact.ir.graph import END
from pact_adapters.importers.agent_spec import subflows
from pact_adapters.importers.agent_spec.agents import AgentSpecAgents
from pact_adapters.importers.agent_spec.components import (
    PLACEHOLDER,
    Properties,
    as_template,
    has_default,
    is_text,
    kind_of,
    object_schema,
    properties,
    unsupported,
)
from pact_adapters.importers.agent_spec.edges import FlowEdges, FlowNode, GraphDraft, Node, Values, setting
from pact_adapters.importers.agent_spec.models import copy_model
from pact_adapters.importers.agent_spec.subflows import Catch, Leave
from pact_adapters.importers.agent_spec.tools import AgentSpecTools
from pact_adapters.importers.manifest_fields import add_once, needed

_MOST_DEPTH = 20
_ROUNDS = 100
"""A flow has no limit on its steps, and a graph must have one: that many times each node."""


def add_flow(agents: AgentSpecAgents, team: TargetMap, flow: Part) -> None:
    FlowGraph(agents, team).translate(flow)


class FlowGraph:
    """Translates one flow, with the flows inside it, into one agent's graph."""

    def __init__(self, agents: AgentSpecAgents, team: TargetMap) -> None:
        self._agents, self._team = agents, team
        self._draft, self._components = agents.draft, agents.components
        self._graph = GraphDraft(team.to("graph"))
        self._to = self._graph.to
        self._toolkit = AgentSpecTools(self._draft, self._components, team)
        self._said = self._graph.var("said", [])
        self._config: Keys | None = None
        self._settings: dict[str, Any] = {}
        self._open: list[Keys] = []
        self._handled: list[str] = []
        self._has_inputs = False

    def translate(self, flow: Part) -> None:
        graph, start = self._graph, self._graph.name("start")
        answer, inputs = graph.var("answer"), self._components.open(flow["start_node"], self._to)["inputs"]
        given = self._from_the_case(properties(flow["inputs"]) or properties(inputs))

        def leave(_: str, got: Values) -> Node:
            whole = f"object({[*got]}, [{', '.join(got.values())}])" if got else rf"join({self._said}, '\n\n')"
            return setting({answer: next(iter(got.values())) if len(got) == 1 else whole})

        self._inline(flow, start, given, leave, None)
        # A failure that the graph's output reads is one that it allows for.
        output = f"{{{{ {answer} }}}}" + "".join(f"{{{{ if({name}.failed, '') }}}}" for name in self._handled)
        most = len(graph.nodes) * (_ROUNDS if _goes_round(graph.nodes) else 1)
        written = {"vars": graph.vars, "max_steps": most, "start": start, "nodes": graph.nodes, "output": output}
        self._team.put(written, "graph" if self._team.data.get("members") else "loop")
        if not self._team.data.keys() & {"model", "members"}:
            self._draft.note(f"`{self._team.at}` calls no model, but a run needs one: pass `--model`")

    def _from_the_case(self, inputs: Properties) -> Values:
        self._has_inputs, to = bool(inputs), self._team.to("contract", "io", "input")
        if len(inputs) == 1:
            ((title, schema),) = inputs.items()
            if not is_text(schema):
                self._team.copy(schema, "contract", "io", "input")
            return {title: "input" if is_text(schema) else "json(input)"}
        if inputs:
            self._team.put(object_schema(inputs, to), "contract", "io", "input")
            self._draft.note(f"a case for `{self._team.at}` is a JSON object of {', '.join(inputs)}")
        fields = {title: f"json(input)['{title}']" for title in inputs}
        return {
            title: f"if({read} == null, {self._default(title, inputs[title])}, {read})"
            if has_default(inputs[title])
            else read
            for title, read in fields.items()
        }

    def _default(self, title: str, schema: Part) -> str:
        if not has_default(schema):
            raise schema.refusal("gets no value", "connect it, or give it a default")
        return self._graph.var(f"{title}_default", schema["default"].take(self._to))

    def _inline(self, flow: Part, start: str, given: Values, leave: Leave, catch: Catch | None) -> None:
        flow = self._components.open(flow, self._to)
        if flow.keys in self._open or len(self._open) > _MOST_DEPTH:
            raise flow.refusal(f"holds itself, or lies over {_MOST_DEPTH} deep", "write it as a loop of edges")
        self._open.append(flow.keys)
        edges, outputs = FlowEdges(self._components, self._graph, flow, start), properties(flow["outputs"])
        for step in edges.reached:
            if step is edges.start:
                if kind_of(step.part) != "StartNode":
                    raise unsupported(step.part, "a flow starts with a `StartNode`", "put one before it")
                values = {title: given.get(title) or self._default(title, it) for title, it in step.outputs.items()}
                self._graph.nodes[step.name] = step.leaves(values)
            elif kind_of(step.part) == "EndNode":
                got = step.values()
                chosen = {title: got.get(title) or self._default(title, it) for title, it in outputs.items()}
                branch = step.part["branch_name"].take_text(self._to) or "next"
                self._graph.nodes[step.name] = leave(branch, chosen if flow["outputs"] else got)
            else:
                self._step(step, catch)
            self._take_ports(step.part, step.part["name"], step.part["branches"])
        for step in edges.unreached():
            step.part.explain("no path that PACT can take leads here")
        self._take_ports(flow)
        self._open.pop()

    def _take_ports(self, component: Part, *parts: Part) -> None:
        ports = [*component["inputs"], *component["outputs"]]
        for part in (*parts, *(port[key] for port in ports for key in ("title", "type"))):
            part.take(self._to)

    def _step(self, step: FlowNode, catch: Catch | None) -> None:
        nodes = self._graph.nodes
        match kind_of(step.part):
            case "LlmNode":
                nodes[step.name] = self._generation(step)
            case "AgentNode":
                nodes[step.name] = self._member(step)
            case "ToolNode" | "ApiNode":
                self._call(step, catch)
            case "BranchingNode":
                nodes[step.name] = setting({}, self._branches(step))
            case "OutputMessageNode":
                message = self._graph.var(f"{step.name}_text", PLACEHOLDER.split(self._text(step.part["message"])))
                values = [step.value(title) for title in self._graph.vars[message][1::2]]
                pieces = [f"{message}[{2 * n}], {value}" for n, value in enumerate(values)] + [f"{message}[-1]"]
                said = f"{self._said} + [join([{', '.join(pieces)}], '')]"
                nodes[step.name] = setting({self._said: said}, step.goes())
            case "FlowNode":
                subflows.run_once(step, self._inline, catch)
            case "CatchExceptionNode":
                subflows.run_catching(step, self._inline, self._handled)
                self._draft.note(f"`{step.name}` catches a tool that says no; any other failure ends the trial")
            case "ParallelFlowNode":
                subflows.run_in_turn(step, self._inline, catch)
                self._draft.note(f"`{step.name}` runs its flows one after another")
            case "MapNode" | "ParallelMapNode":
                subflows.run_for_each(step, self._components.open(step.part["subflow"], self._to), self._inline, catch)
                self._draft.note(f"`{step.name}` takes its items one after another")
            case "InputMessageNode":
                fix = "make that text an input of the flow"
                raise unsupported(step.part, "a graph cannot wait for the user's text in mid-turn", fix)
            case _:
                raise unsupported(step.part, "a graph has no such node", "put a `ToolNode` in its place")

    def _text(self, written: Part) -> str:
        part = self._components.follow(written, self._to)
        part.take(self._to)
        return needed(part)

    def _generation(self, step: FlowNode) -> Node:
        """The node for an `LlmNode`. It asks a member where it needs another model or a schema."""
        prompt = as_template(self._text(step.part["prompt_template"]), step.value)
        config = self._components.open(step.part["llm_config"], self._to)
        plain = len(step.outputs) == 1 and all(map(is_text, step.outputs.values()))
        if self._config is None:
            self._config = config.keys
            copy_model(self._draft, self._components, config, self._team)
            # On the team, its members would inherit them.
            self._settings = self._team.data.pop("settings")
        node: Node = {"context": "none", "prompt": prompt, "settings": self._settings}
        if not plain or config.keys != self._config:
            name, member = self._agents.named_for(step.part)
            copy_model(self._draft, self._components, config, member)
            if not plain:
                member.put(object_schema(step.outputs, self._to, optional_defaults=False), "contract", "io", "output")
            node = {"agent": add_once(self._team, "members", name), "context": "none", "prompt": prompt}
        values = {title: f"{step.name}.text" if plain else f"{step.name}.value['{title}']" for title in step.outputs}
        return node | step.exit_fields(values)

    def _member(self, step: FlowNode) -> Node:
        agent, prompt = self._components.open(step.part["agent"], self._to), ""
        if step.inputs and kind_of(agent) not in ("Agent", "SpecializedAgent"):
            raise unsupported(agent, "only a single agent can be given inputs", "use a `FlowNode`, or an `Agent`")
        if step.inputs:
            text, parts = self._agents.prompt_of(agent, self._to)
            prompt = as_template(text, step.value) + r"{{ '\n\n' }}"
            for part in parts:
                part.explain("it has inputs, so it is said as the user, and not as the system")
        self._draft.note("an agent in a flow gets what earlier nodes said as part of the user's message")
        name = self._agents.add(step.part["agent"], self._to, prompted=bool(step.inputs))
        if step.outputs.keys() - properties(agent["outputs"]).keys():
            raise step.part["outputs"].refusal("are not its agent's", "list the same in both")
        changes = step.gives({title: f"{step.name}.value['{title}']" for title in step.outputs})
        return {
            "agent": add_once(self._team, "members", name),
            "context": "none" if self._has_inputs else "case",
            "prompt": prompt + rf"{{{{ join({self._said}, '\n\n') }}}}",
            "set": changes | ({} if step.outputs else {self._said: f"{self._said} + [{step.name}.text]"}),
            "next": step.goes(),
        }

    def _call(self, step: FlowNode, catch: Catch | None) -> None:
        tool = step.part if kind_of(step.part) == "ApiNode" else self._components.open(step.part["tool"], self._to)
        name, graph = step.name, self._graph
        if self._toolkit.needs_approval(tool):
            name = graph.name(f"{step.name}_call")
            shown = ", ".join(f"{title}={{{{ {var} }}}}" for title, var in step.values().items())
            refused = self._failure(step, "a person refused this call", catch)
            edges = [{"to": name, "when": f"{step.name}.approved"}, refused]
            graph.nodes[step.name] = {"approval": f"{step.name}({shown})", "next": edges}
        values = {title: f"{name}.value['{title}']" for title in step.outputs}
        if len(values) == 1:
            # A lone output is the result itself, unless that is an object of just this field.
            ((title, field),) = values.items()
            whole = f"{name}.text" if is_text(step.outputs[title]) else f"{name}.value"
            values = {title: f"if({field} != null && len({name}.value) == 1, {field}, {whole})"}
        ref = self._toolkit.add(tool, approval=False)
        node = {"ref": ref, "arguments": step.values()} | step.exit_fields(values)
        edges = [{"to": catch(name) if catch else END, "when": f"{name}.failed"}, node["next"]]
        graph.nodes[name] = node | {"next": edges}

    def _branches(self, step: FlowNode) -> list[Any]:
        keys: dict[str, list[str]] = {}
        for key, branch in step.part["mapping"].items():
            keys.setdefault(needed(branch), []).append(key)
        step.part["mapping"].take(self._to)
        value = step.value(next(iter(step.inputs)))
        edges = [
            {"to": step.goes(branch), "when": f"{self._graph.var(f'{branch}_keys', listed)} contains {value}"}
            for branch, listed in keys.items()
        ]
        return [*edges, step.goes("default") if "default" in step.targets else self._failure(step, "no branch fits")]

    def _failure(self, step: FlowNode, cause: str, catch: Catch | None = None) -> str:
        """A node that fails, where the flow would raise."""
        name = self._graph.node(f"{step.name}_failed", node := {"code": f"raise RuntimeError({cause!r})"})
        node.update({"next": catch(name)} if catch else {})
        return name


def _goes_round(nodes: dict[str, Node]) -> bool:
    edges = {name: node.get("next", []) for name, node in nodes.items()}
    listed = {name: each if isinstance(each, list) else [each] for name, each in edges.items()}
    targets = {name: [edge["to"] if isinstance(edge, dict) else edge for edge in each] for name, each in listed.items()}
    try:
        TopologicalSorter(targets).prepare()
    except CycleError:
        return True
    return False
