"""What LangChain's `create_agent` makes, and a chain of a prompt and a model.

Besides what `translation` maps for every framework, it maps `HumanInTheLoopMiddleware`; a prompt's examples and its
one variable.
"""

from string import Formatter
from typing import Any

from pact.exchange.importer import Named
from pact.exchange.source import Part
from pact_adapters.importers.live import langchain_parts as parts
from pact_adapters.importers.live.importer import OF_OPENAI, ObjectImporter
from pact_adapters.importers.live.object_tree import Opaque, OpaqueGuard, code, enclosed, guard, is_a
from pact_adapters.importers.live.translation import AgentTranslation, ObjectTranslation

REASONS = OF_OPENAI | {
    "checkpointer": "PACT keeps a conversation for one trial",
    "context_schema": "only tools can be given a context, in `pact_tools.py`",
    "store": "see `memory`",
    "state": "PACT's agents pass only messages",
    "return_direct": "the model answers after this tool too",
    "use_responses_api": OF_OPENAI["responses_api"],
    "middleware": "the agent runs without it",
    "tool_node": "each call goes straight to its tool, and the model is told of any failure",
    "provider_tools": "a provider's own tools are not offered",
    "output_mode": "PACT asks for the schema in its own words or by `response_format`, not by a tool",
}
RESTRICTIONS = ("interrupt_before_nodes", "interrupt_after_nodes", "wrap_tool_call", "awrap_tool_call")
_STOP_NOTHING = ("langchain.SummarizationMiddleware", "langchain.TodoListMiddleware")
_CHAIN = "langchain_core.RunnableSequence"


class LangChainImporter(ObjectImporter):
    """The format `langchain`: reads an agent of `create_agent`, or a chain."""

    classes = ("langgraph.CompiledStateGraph", _CHAIN)
    reasons = REASONS
    restrictions = RESTRICTIONS

    def holds(self, named: Named) -> bool:
        return super().holds(named) and (is_a(value := self.find(named).value, _CHAIN) or is_agent(value))

    def describe(self, value: Any) -> dict[str, Any]:
        return _chain(value.steps) if is_a(value, _CHAIN) else described_agent(value)

    def fill(self, root: Part, into: ObjectTranslation) -> None:
        if not root["model"]:
            raise root.refusal("is a chain with no chat model, or with several", "name a chain that has one")
        fill_agent(agent := into.agent(root), root)
        _fill_prompt(agent, root["prompt"])


def is_agent(graph: Any) -> bool:
    node = graph.builder.nodes.get("model")
    return getattr(getattr(node and node.runnable, "func", None), "__module__", "") == "langchain.agents.factory"


def described_agent(graph: Any) -> dict[str, Any]:
    """Describes an agent of `create_agent`, which keeps its arguments only in the closures of its nodes."""
    from langchain.agents.factory import _supports_provider_strategy

    nodes = {name: each.runnable for name, each in graph.builder.nodes.items()}
    given = enclosed(nodes["model"].func)
    hooks = {name: _hook(each) for name, each in nodes.items() if name not in ("model", "tools")}
    wrapper = given["wrap_model_call_handler"] or enclosed(nodes["model"].afunc)["awrap_model_call_handler"]
    hooks["wrap_model_call"] = wrapper and OpaqueGuard("it may stop a call, or change its instructions, model or tools")
    described = {
        "model": parts.chat_model(given["model"]),
        "system_prompt": parts.text_of(given["system_message"]),
        "provider_tools": [each for each in given["default_tools"] if isinstance(each, dict)],
        "middleware": hooks,
    }
    if (strategy := given["initial_response_format"]) is not None:
        native = is_a(strategy, "langchain.ProviderStrategy") or (
            is_a(strategy, "langchain.AutoStrategy") and _supports_provider_strategy(given["model"])
        )
        described |= {"response_format": parts.schema_of(strategy.schema), "output_mode": None if native else "tool"}
    return parts.compiled(graph) | described | parts.tool_node(nodes.get("tools"))


def fill_agent(agent: AgentTranslation, part: Part) -> None:
    agent.text("instructions", [part["system_prompt"]])
    agent.model(model := part["model"], bool(part["response_format"]) and not part["output_mode"])
    for given in (model, model["model_kwargs"], model["bound"]):
        agent.settings(given, stream="streaming")
    agent.output(part["response_format"])
    for name, tool in part["tools"].items():
        agent.tool(name, tool)
    for pause in part["interrupt_before_nodes"] if part["interrupt_before_nodes"].is_a(list) else ():
        if pause.value == "tools":
            agent.approval(agent.document.get("tools", ()), pause)
    for _, hook in part["middleware"].items():
        for name, needed in hook["interrupt_on"].items():
            agent.approval({name} & agent.document.get("tools", {}).keys(), needed)


def _hook(node: Any) -> Any:
    middleware = getattr(node.func or node.afunc, "__self__", node)
    if not is_a(middleware, "langchain.HumanInTheLoopMiddleware"):
        return code(middleware) if is_a(middleware, *_STOP_NOTHING) else guard(middleware)
    return {"interrupt_on": {name: each.get("when") or True for name, each in middleware.interrupt_on.items()}}


def _chain(steps: list[Any]) -> dict[str, Any]:
    models = [step for step in steps if is_a(step, parts.CHAT_MODEL, parts.BINDING)]
    if len(models) != 1:
        return {"steps": steps}
    prompt = next((step for step in steps if is_a(step, "langchain_core.ChatPromptTemplate")), None)
    plain_text = [step for step in steps if type(step).__name__ == "StrOutputParser"]
    return {
        "model": parts.chat_model(models[0]),
        "provider_tools": getattr(models[0], "kwargs", {}).get("tools"),
        "prompt": prompt and [_message(each, prompt.partial_variables) for each in prompt.messages],
        "steps": [step for step in steps if all(step is not each for each in (prompt, *models, *plain_text))],
    }


def _message(message: Any, filled: dict[str, Any]) -> Any:
    """Describes a prompt's message: its role, and its text in pieces, between which the one variable goes."""
    role = type(message).__name__.partition("Message")[0].lower()
    if is_a(message, "langchain_core.BaseMessage"):
        return {"role": role, "text": [parts.text_of(message)]}
    template = getattr(message, "prompt", None)
    if template is None or getattr(template, "template_format", None) != "f-string":
        return code(message)
    pieces, variables = [""], set()
    for literal, name, _, _ in Formatter().parse(template.template):
        known = isinstance(filled.get(name or ""), str)
        pieces[-1] += literal + (filled[name or ""] if known else "")
        if name and not known:
            pieces.append("")
            variables.add(name)
    if len(variables) > (role == "human"):
        return Opaque(f"it needs `{'`, `'.join(sorted(variables))}`, and PACT has only the user's input to fill in")
    return {"role": role, "text": pieces}


def _fill_prompt(agent: AgentTranslation, prompt: Part) -> None:
    messages = [each for each in prompt if each["text"][0].is_a(str)]
    for message, following in zip(messages, [*messages[1:], None], strict=False):
        role, text = message["role"].value, message["text"].value
        if role == "system":
            agent.text("instructions", message["text"])
            message["role"].take(f"{agent.at}/instructions")
        elif role == "human" and len(text) == 1 and following and following["role"].value == "ai":
            message.take(f"{agent.at}/examples")
            answer = following.take(f"{agent.at}/examples")["text"][0]
            agent.document.setdefault("examples", []).append({"input": text[0], "output": answer})
        elif role == "human" and len(text) > 1 and following is None:
            message.take(agent.at if text == ["", ""] else f"{agent.at}/loop")
            if text != ["", ""]:
                node = {"context": "none", "prompt": "{{ join(pieces, input) }}", "answers": True}
                agent.document["loop"] = {"vars": {"pieces": text}, "start": "answer", "nodes": {"answer": node}}
        else:
            message.explain("the model is not sent this message")
