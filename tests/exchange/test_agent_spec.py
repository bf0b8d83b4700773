"""The files in `sources/agent-spec` were serialised by pyagentspec 26.3.1."""

import json
from itertools import pairwise

import pytest

from pact.errors import PactError
from tests.support.commands import write
from tests.support.manifests import SOURCES, imported, reasons, source
from tests.support.model_server import question
from tests.support.teams import heard_by, speaker


def part(kind, name, **fields):
    return {"component_type": kind, "id": name, "name": name, **fields}


def ref(name):
    return {"$component_ref": name}


def typed(*titles, **types):
    return [{"title": title, "type": kind} for title, kind in (dict.fromkeys(titles, "string") | types).items()]


LLM = part("VllmConfig", "llm", url="localhost:8000", model_id="small")


def agent(name="bot", **fields):
    return part("Agent", name, **{"llm_config": LLM, "system_prompt": name} | fields)


def flow(name, inputs, outputs, *nodes, edges=None):
    """Its data goes by name. By default the nodes run in their order."""
    nodes = [part("StartNode", f"{name}-in", inputs=inputs), *nodes, part("EndNode", f"{name}-out", outputs=outputs)]
    names = [node["id"] for node in nodes]
    control = [
        part("ControlFlowEdge", f"{name}{n}", from_node=ref(a), to_node=ref(b), from_branch=(branch or [None])[0])
        for n, (a, b, *branch) in enumerate(edges or pairwise(names))
    ]
    fields = {"start_node": ref(names[0]), "nodes": [*map(ref, names)], "control_flow_connections": control}
    return part("Flow", name, **fields, **{"$referenced_components": dict(zip(names, nodes, strict=True))})


def writing(name, prompt, output, **fields):
    return part("LlmNode", name, **{"llm_config": LLM, "prompt_template": prompt, "outputs": typed(output)} | fields)


def calling(name, inputs, outputs, **fields):
    return part("ToolNode", name, tool=part("ServerTool", name, inputs=inputs, outputs=outputs, **fields))


@pytest.fixture
def ask(tmp_path, serve, command):
    """Imports a component, and runs it on a scripted model. `canned` stands in for the host's tools."""

    def run(document, text, script=question, *flags, **canned):
        server = serve(script)
        document = json.dumps(document).replace("localhost:8000", f"127.0.0.1:{server.port}")
        result, name = imported(tmp_path, document, "spec.json"), json.loads(document)["name"]
        for tool, results in canned.items():
            result.edit(
                f"agents/{name}/agent.yaml", lambda a, t=tool, r=results: a["tools"][t].update(canned=r, host=False)
            )
        return command("run", name, text, "--json", "-C", result.root, *flags), server

    return run


def test_an_agent_keeps_its_model_tools_and_outputs(tmp_path):
    result = imported(tmp_path, (SOURCES / "agent-spec/agent.json").read_bytes(), "agent.json")
    desk = result.workspace["agents"]["library-desk"]
    assert desk["instructions"] == "You work at the Harbour library."
    assert desk["settings"] == {"temperature": None}
    assert result.workspace["models"]["catalog"][desk["model"]] == {
        "name": "large",
        "endpoint": "https://models.example.com/api/v1",
        "api_key_env": "LARGE_API_KEY",
    }
    assert desk["tools"]["Waive_fine"] == {
        "description": "Cancels a fine.",
        "parameters": {
            "type": "object",
            "properties": {"card": {"type": "string"}, "amount": {"type": "number", "default": 0}},
            "required": ["card"],
        },
        "host": True,
        "approval": True,
    }
    assert desk["tools"]["due_date"]["http"] == {"url": "http://localhost:8080/loans/{loan}", "method": "GET"}
    assert desk["tools"]["shelves"]["mcp"] == {"command": ["shelves-mcp", "--read-only"], "only": ["find_book"]}
    assert desk["contract"]["io"]["output"]["required"] == ["reply", "days"]
    assert (desk["x-agent-spec"]["name"], desk["x-agent-spec"]["metadata"]) == ("Library Desk", {"team": "circulation"})
    assert "defaults are filled in" in reasons(result.report.preserved)["/system_prompt"]


def test_a_placeholder_with_no_default_is_named(tmp_path):
    result = imported(tmp_path, agent(system_prompt="You know {{ subject }}.", inputs=typed("subject")))
    assert "`{{subject}}`" in result.notes
    assert "/system_prompt" in reasons(result.report.preserved)


def test_a_specialised_agent_has_both_prompts_and_all_tools(tmp_path):
    more = part("AgentSpecializationParameters", "p", additional_instructions="In French.")
    more["additional_tools"] = [part("ClientTool", "b")]
    base = agent(tools=[part("ServerTool", "a")])
    found = imported(tmp_path, part("SpecializedAgent", "s", agent=base, agent_specialization_parameters=more)).agent
    assert (found["instructions"], [*found["tools"]]) == ("bot\n\nIn French.", ["a", "b"])


@pytest.mark.parametrize(
    ("config", "entry"),
    [
        (part("OpenAiConfig", "m", model_id="gpt-4o"), {"provider": "openai/gpt-4o"}),
        (part("LlmConfig", "m", model_id="opus", provider="anthropic"), {"provider": "anthropic/opus"}),
        (
            part("GeminiConfig", "m", model_id="flash", auth=part("GeminiVertexAIAuthConfig", "a")),
            {"provider": "vertex_ai/flash"},
        ),
        (
            part("OllamaConfig", "m", model_id="tiny", url="box:11434", retry_policy={"max_attempts": 5}),
            {"name": "tiny", "endpoint": "http://box:11434/v1", "limits": {"retries": 5}},
        ),
    ],
)
def test_each_kind_of_model(tmp_path, config, entry):
    assert [*imported(tmp_path, agent(llm_config=config)).workspace["models"]["catalog"].values()] == [entry]


def test_a_model_that_cannot_be_called_is_not_replaced(tmp_path):
    result = imported(tmp_path, agent(llm_config=part("OciGenAiConfig", "m", model_id="x", compartment_id="c")))
    assert "model" not in result.agent and "pass `--model`" in result.notes


@pytest.mark.parametrize(
    "request_",
    [
        {"http_method": "POST", "data": {"renamed": "{{q}}"}},
        {"http_method": "POST", "data": {"q": "{{q}}", "limit": 3}},
        {"http_method": "POST", "query_params": {"q": "{{q}}"}},
        {"http_method": "GET", "query_params": {"q": "{{q}}"}, "headers": {"Accept": "text/csv"}},
        {"http_method": "GET", "url": "http://{{q}}/search"},
        {"http_method": "GET", "url": "http://localhost/search?q={{q}}"},
    ],
)
def test_a_request_that_would_differ_is_left_to_a_host(tmp_path, request_):
    tool = part("RemoteTool", "find", **{"url": "http://localhost/search", "inputs": typed("q")} | request_)
    result = imported(tmp_path, agent(tools=[tool]))
    assert result.agent["tools"]["find"].keys() == {"parameters", "host"}
    assert "/tools/0/url" in reasons(result.report.preserved)


def test_tools_of_one_server_share_it_unless_one_needs_approval(tmp_path):
    tools = [part("MCPTool", name, client_transport=ref("shop"), requires_confirmation=name == "c") for name in "abc"]
    tools.append(part("MCPTool", "d", client_transport=part("SSETransport", "old", url="http://localhost/sse")))
    shop = part("StreamableHTTPTransport", "shop", url="http://localhost/mcp")
    found = imported(tmp_path, agent(tools=tools) | {"$referenced_components": {"shop": shop}}).agent["tools"]
    assert found == {
        "shop": {"mcp": {"url": "http://localhost/mcp", "only": ["a", "b"]}},
        "shop_2": {"mcp": {"url": "http://localhost/mcp", "only": ["c"]}, "approval": True},
        "d": {"host": True},
    }


def test_no_secret_reaches_the_workspace(tmp_path):
    stdio = part("StdioTransport", "s", command="run", env={"DSN": "hush-1"})
    tools = [
        part("MCPTool", "a", client_transport=stdio),
        part("RemoteTool", "b", url="http://me:hush-2@localhost/", sensitive_headers={"Cookie": "hush-3"}),
    ]
    document = agent(llm_config=LLM | {"api_key": ref("k")}, tools=tools) | {"$referenced_components": {"k": "hush-4"}}
    result = imported(tmp_path, document)
    assert "hush" not in result.text and len(result.report.lost) == 4
    assert result.agent["tools"]["s"]["mcp"]["env"] == ["DSN"]


def test_a_swarm_hands_over_only_along_its_relationships(ask):
    replies = {"front": "HANDOFF loans", "loans": "HANDOFF rooms", "rooms": "HANDOFF front"}
    done, server = ask(source("agent-spec/swarm.yaml"), "A room?", lambda request: replies[speaker(request)])
    assert [*map(speaker, server.requests)] == ["front", "loans", "rooms"]
    assert "knows loans" in heard_by(server, "front") and "rooms" not in heard_by(server, "front")
    assert question(server.requests[2]) == "A room?"
    assert done.json["output"] == "HANDOFF front"


def test_a_manager_writes_its_workers_task_and_has_the_last_word(ask):
    def script(request):
        if speaker(request) == "rooms":
            return "Room 4."
        return "Take room 4." if "Room 4." in question(request) else "ASK rooms: find one\nfor two"

    done, server = ask(source("agent-spec/manager.yaml"), "A room?", script)
    assert done.json["output"] == "Take room 4."
    assert server.requests[1]["messages"] == [
        {"role": "system", "content": "rooms"},
        {"role": "user", "content": "find one\nfor two"},
    ]


def test_a_swarm_that_may_also_send_messages_says_what_is_missing(tmp_path):
    result = imported(tmp_path, source("agent-spec/swarm.yaml") | {"handoff": "optional"})
    assert "not send a message" in reasons(result.report.preserved)["/handoff"]


FINES = [{"arguments": {"book": "a"}, "result": 2}, {"arguments": {"book": "b"}, "result": {"fine": 5}}]


def reading(topic, *books):
    read = json.dumps({"topic": topic, "books": books})
    return lambda request: read if question(request).startswith("Read:") else question(request)


def test_a_flow_branches_maps_and_reduces(ask):
    done, server = ask(source("agent-spec/flow.yaml"), "Late.", reading("fines", "a", "b"), fine_for=FINES)
    assert done.json["output"] == 'Say that 7 is owed, like {"owed": 1}.'
    last = server.requests[-1]
    assert (len(last["messages"]), last["temperature"], last["max_tokens"]) == (1, 0.2, 64)


def test_the_default_branch_gives_the_flows_default(ask):
    done, _ = ask(source("agent-spec/flow.yaml"), "Hello.", reading("Fines"), fine_for=FINES)
    assert done.json["output"] == "Passed on."


@pytest.mark.parametrize(
    ("script", "ended"), [(reading("fines", "a", "lost"), "node_failed"), (lambda _: "no JSON", "invalid_output")]
)
def test_what_would_raise_in_a_flow_is_never_an_answer(ask, script, ended):
    fines = [*FINES, {"result": "No such book.", "error": True}]
    done, _ = ask(source("agent-spec/flow.yaml"), "Late.", script, fine_for=fines)
    assert done.json["ended"] == ended


def test_several_inputs_and_outputs_are_json(ask):
    inputs = [*typed("city"), {"title": "days", "type": "integer", "default": 3}]
    inner = flow("inner", typed("city"), typed("b"), writing("two", "{{{city}}} {{ not a slot }}", "b"))
    nodes = writing("one", "{{days}} in {{city}}", "a"), part("FlowNode", "nested", subflow=inner, outputs=typed("b"))
    nodes[1]["inputs"] = typed("city")
    done, _ = ask(flow("trip", inputs, typed("a", "b"), *nodes), '{"city": "{{ input }} \\"Oslo\\""}')
    assert json.loads(done.json["output"]) == {
        "a": '3 in {{ input }} "Oslo"',
        "b": '{{{ input }} "Oslo"} {{ not a slot }}',
    }


def test_a_flow_goes_round_with_the_latest_values(ask):
    check = part("BranchingNode", "check", inputs=typed("text"), mapping={"a'''": "done"})
    edges = [("f-in", "more"), ("more", "check"), ("check", "f-out", "done"), ("check", "more", "default")]
    document = flow("f", typed("text"), typed("text"), writing("more", "{{text}}'", "text"), check, edges=edges)
    assert ask(document, "a")[0].json["output"] == "a'''"


def test_a_caught_failure_takes_its_own_branch(ask):
    risky = flow("risky", typed("x"), typed("y"), calling("lookup", typed("x"), typed("y")))
    outputs = [{"title": "y", "type": "string", "default": "none"}, *typed("caught_exception_info")]
    catch = part("CatchExceptionNode", "try", subflow=risky, inputs=typed("x"), outputs=outputs)
    sorry = part("OutputMessageNode", "sorry", message="{{y}}: {{caught_exception_info}}")
    edges = [("f-in", "first"), ("first", "try"), ("try", "hi"), ("try", "sorry", "caught_exception_branch")]
    nodes = writing("first", "?", "z"), catch, sorry, part("OutputMessageNode", "hi", message="{{y}}!")
    document = flow("f", typed("x"), [], *nodes, edges=[*edges, ("sorry", "f-out"), ("hi", "f-out")])
    results = [{"arguments": {"x": "good"}, "result": "fine"}, {"result": "broke", "error": True}]
    assert [ask(document, x, lookup=results)[0].json["output"] for x in ("good", "bad")] == ["fine!", "none: broke"]


def test_parallel_flows_each_give_their_outputs(ask):
    inner = [flow(f"for-{x}", typed("q"), typed(x), writing(f"say-{x}", x + " {{q}}", x)) for x in "ab"]
    both = part("ParallelFlowNode", "both", subflows=inner, inputs=typed("q"), outputs=typed("a", "b"))
    done, _ = ask(flow("f", typed("q"), typed("a", "b"), both), "?")
    assert json.loads(done.json["output"]) == {"a": "a ?", "b": "b ?"}


def test_agents_in_a_flow_hear_the_user_and_each_other(ask):
    nodes = [part("AgentNode", f"ask-{name}", agent=agent(name)) for name in ("one", "two")]
    done, server = ask(flow("f", [], [], *nodes), "Hello.", lambda request: f"I am {speaker(request)}.")
    assert question(server.requests[1]) == "Hello.\n\nI am one."
    assert done.json["output"] == "I am one.\n\nI am two."


def test_a_tool_node_that_needs_confirmation_waits(ask):
    nodes = writing("w", "{{x}}", "z"), calling("erase", typed("x"), typed("y"), requires_confirmation=True)
    done, _ = ask(flow("f", typed("x"), typed("y"), *nodes), "all", erase="Erased.")
    assert done.code == 3 and "Erased." not in done.out and "x=all" in done.out


def holding_itself():
    return part("ManagerWorkers", "team", group_manager=agent(), workers=[ref("team")])


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (flow("f", [], [], part("InputMessageNode", "n")), "cannot wait for the user"),
        (flow("f", [], [], part("RegexNode", "n")), "no such node"),
        (flow("f", [], [], writing("n", "{{unfed}}", "y")), "gets no value for `unfed`"),
        (flow("f", [], [], writing("n", "?", "y"), edges=[("f-in", "n")]), "no control edge"),
        (agent(llm_config=ref("elsewhere")), "not in the file"),
        (ref("a") | {"$referenced_components": {"a": ref("a")}}, "leads back to itself"),
        (ref("team") | {"$referenced_components": {"team": holding_itself()}}, "holds itself"),
        ({"$referenced_components": {"llm": LLM}}, "only components"),
        (part("OciAgent", "a"), "cannot run it"),
        (agent(tools="search"), "must be a list"),
    ],
)
def test_what_cannot_be_expressed_is_refused_at_its_line(tmp_path, document, cause):
    with pytest.raises(PactError, match=cause) as refused:
        imported(tmp_path, document)
    assert refused.value.diagnostics[0].place.line
    assert not list(tmp_path.glob("*/w"))


def test_flows_that_multiply_are_refused(tmp_path, command):
    flows = {"f0": flow("f0", [], [])}
    for n in range(1, 19):
        flows[f"f{n}"] = flow(f"f{n}", [], [], *(part("FlowNode", f"{x}{n}", subflow=ref(f"f{n - 1}")) for x in "ab"))
    write(tmp_path, {"big.yaml": ref("f18") | {"$referenced_components": flows}})
    done = command("import", "big.yaml", "--dest", "w")
    assert done.code == 2 and "over 2,000" in done.err
