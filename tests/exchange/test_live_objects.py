"""An imported object, run by PACT, against the same object run by its own framework."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import yaml

from pact.errors import PactError
from pact_adapters.vercel import packages
from pact_grid.asking import ask
from pact_grid.exchange.importing import import_source
from pact_grid.workspaces import open_workspace
from tests.support import light_mcp
from tests.support.commands import pact, write
from tests.support.model_server import question
from tests.support.scripts import calling, relaying

KEY = "shop-key-4f9a81c7d2"
pytestmark = pytest.mark.filterwarnings("ignore:create_react_agent has been moved", "ignore:Resolved model mismatch")


class Project:
    """The user's folder, with a scripted model."""

    def __init__(self, root, server):
        self.root, self.server, self.dest = root, server, root.parent / "workspace"

    def imported(self, source, **options):
        """`source` is `module:name`, or a module's text, which defines `agent`."""
        if "\n" in source:
            write(self.root, {"mine.py": textwrap.dedent(source)})
        self.report = import_source("mine:agent" if "\n" in source else source, self.dest, **options)
        self.lost = {fate.path: fate.reason for fate in self.report.lost}
        self.preserved = {fate.path: fate.reason for fate in self.report.preserved}

    def agent(self, name):
        return yaml.safe_load((self.dest / "agents" / name / "agent.yaml").read_text("utf-8"))

    def ask(self, agent, text="How much tea?"):
        self.server.requests.clear()
        return ask(open_workspace(self.dest, gradable=False), agent, text)

    def written(self):
        return "\n".join(file.read_text("latin-1") for file in self.dest.rglob("*") if file.is_file())


@pytest.fixture
def project(tmp_path, monkeypatch, serve):
    server = serve(relaying(lambda request: [(request["tools"][0]["function"]["name"], {"item": "tea", "crates": 2})]))
    root = shutil.copytree(Path(__file__).with_name("objects"), tmp_path / "project")
    monkeypatch.chdir(root)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("SHOP_URL", server.url)
    monkeypatch.setenv("SHOP_KEY", KEY)
    yield Project(root, server)
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]


@pytest.fixture
def npm(project):
    if not (packages.folder() / "node_modules").is_dir():
        pytest.skip("needs `python -m pact_adapters.vercel`")
    (project.root.parent / "node_modules").symlink_to(packages.folder() / "node_modules")


def meaning(request):
    """Less what says nothing, and `strict`, which the report names."""
    tools = [{k: v for k, v in tool["function"].items() if k != "strict"} for tool in request.get("tools", ())]
    messages = [(message["role"], message.get("content") or "") for message in request["messages"]]
    rest = {key.replace("max_completion", "max"): value for key, value in request.items()}
    idle = [("stream", False), ("tool_choice", "auto")]
    return {key: value for key, value in rest.items() if (key, value) not in idle} | {
        "tools": tools,
        "messages": messages,
    }


def system(request):
    return request["messages"][0]["content"]


@pytest.mark.parametrize("framework", ["pydantic-ai", "openai-agents", "langchain", "langgraph", "autogen"])
def test_an_imported_agent_sends_what_the_object_does_and_its_tool_runs(project, framework):
    module = f"on_{framework.replace('-', '_')}"
    project.imported(f"{module}:agent")
    expected, sent = sys.modules[module].answer("How much tea?"), list(project.server.requests)
    shutil.rmtree(project.root)
    project.root.mkdir()
    os.chdir(project.root)

    assert project.ask("clerk").output == expected and "24" in expected
    assert list(map(meaning, project.server.requests)) == list(map(meaning, sent))
    assert project.server.headers[-1]["Authorization"] == f"Bearer {KEY}" and KEY not in project.written()
    assert (project.report.format, project.lost) == (framework, {})
    assert project.preserved.keys() <= {"/tools/count/strict_json_schema"}


def test_autogen_answers_with_the_tools_result_by_default(project):
    project.imported("on_autogen.py:brief")
    original = sys.modules["on_autogen"]
    expected, sent = original.answer("How much tea?", original.brief), list(project.server.requests)

    assert project.ask("clerk").output == expected
    assert list(map(meaning, project.server.requests)) == list(map(meaning, sent)) and len(sent) == 1


def test_a_vercel_agent_sends_what_the_object_does_and_its_tool_runs(project, npm):
    project.imported("on_vercel.mjs:agent")
    script = "console.log((await (await import('./on_vercel.mjs')).agent.generate({prompt: 'How much tea?'})).text)"
    said = subprocess.run(["node", "--input-type=module", "-e", script], capture_output=True, text=True, check=True)
    sent = list(project.server.requests)
    (project.root / "shop.mjs").unlink()

    assert project.ask("clerk").output == said.stdout.splitlines()[-1] == '{"item":"tea","left":24}'
    assert list(map(meaning, project.server.requests)) == list(map(meaning, sent))
    assert (list(project.lost), project.preserved, project.agent("clerk")["max_steps"]) == (["/onStepFinish"], {}, 8)
    assert KEY not in project.written()


def test_claudes_options_keep_their_tools_names_and_permissions(project):
    project.imported("on_claude:agent", name="clerk")
    model = project.dest / "models/catalog/anthropic-claude-haiku-4-5.yaml"
    assert yaml.safe_load(model.read_text()) == {"provider": "anthropic/claude-haiku-4-5"}
    model.write_text(f"endpoint: {project.server.url}")

    assert json.loads(project.ask("clerk").output) == {"item": "tea", "left": 24}
    sent = meaning(project.server.requests[0])
    assert sent["messages"][0] == ("system", "You work in a shop.\nNever write {{ input }}.")
    assert [(tool["name"], tool["description"], tool["parameters"]["required"]) for tool in sent["tools"]] == [
        ("mcp__shop__count", "Counts an item.", ["item", "crates"]),
        ("mcp__shop__discard", "Throws an item away.", ["item"]),
    ]
    assert (project.lost, project.preserved) == ({}, {})
    project.server.script = lambda _: calling(("mcp__shop__discard", {"item": "tea"}))
    assert project.ask("clerk").waiting


def test_claudes_own_tools_and_prompt_are_reported_and_sub_agents_become_members(project):
    project.imported("""
        from claude_agent_sdk import AgentDefinition, ClaudeAgentOptions, HookMatcher
        agent = ClaudeAgentOptions(
            model="sonnet", system_prompt={"type": "preset", "preset": "claude_code", "append": "Be brief."},
            hooks={"PreToolUse": [HookMatcher(hooks=[print])]}, env={"ANY": "hunter2-hunter2"},
            agents={"reader": AgentDefinition("Reads.", "You read.", tools=["Read"])},
            mcp_servers={"web": {"type": "http", "url": "http://localhost:1/mcp?key=1"}})
    """)
    assert {"/tools", "/model", "/hooks/PreToolUse/0", "/env/ANY", "/mcp_servers/web"} <= project.lost.keys()
    assert project.preserved["/system_prompt/preset"] and project.preserved["/agents/reader/tools"]
    assert (project.agent("agent")["instructions"], project.agent("agent")["members"]) == ("Be brief.", ["reader"])
    assert "hunter2" not in project.written()


def test_code_and_unknown_attributes_are_reported(project):
    project.imported(
        """
        from pydantic import BaseModel
        from pydantic_ai import Agent
        from on_pydantic_ai import model
        class Count(BaseModel):
            left: int
        agent = Agent(model, output_type=Count, retries=4, model_settings={"extra_headers": {"X-Team": "hunter2"}})
        agent.instructions(lambda: "It is Monday.")
        agent.output_validator(lambda count: count)
        agent.added_in_a_later_version = [7]
        other = Agent(model)
        @agent.tool_plain
        async def delegate(task: str) -> str:
            return (await other.run(task)).output
        @agent.tool
        def spent(ctx) -> int:
            return ctx.usage.requests
    """,
        allow_loss=True,
    )
    functions = {"/tools/delegate/function", "/tools/spent/function"}
    assert (
        project.lost.keys()
        == {"/instructions/0", "/output_validators/0", "/model_settings/extra_headers/X-Team"} | functions
    )
    assert "ctx.usage" in project.lost["/tools/spent/function"]
    agent = project.agent("agent")
    assert agent["x-pydantic-ai"]["added_in_a_later_version"] == [7] and agent["x-pydantic-ai"]["max_tool_retries"] == 4
    assert agent["contract"]["io"]["output"]["required"] == ["left"] and "hunter2" not in project.written()
    assert not any("ref" in tool for tool in agent["tools"].values())


@pytest.mark.parametrize(
    "source",
    [
        """
        from pydantic_ai import Agent, RunContext
        from on_pydantic_ai import model
        agent = Agent(model, name="clerk", deps_type=int)
        @agent.tool
        def count(ctx: RunContext[int], item: str, crates: int) -> int:
            return ctx.deps * crates
        """,
        """
        from agents import RunContextWrapper, function_tool
        import on_openai_agents
        @function_tool
        def count(ctx: RunContextWrapper[int], item: str, crates: int) -> int:
            return ctx.context * crates
        agent = on_openai_agents.agent.clone(tools=[count])
        """,
        """
        from on_langchain import ToolRuntime, create_agent, model
        def count(item: str, crates: int, runtime: ToolRuntime[int]) -> int:
            "Counts."
            return runtime.context * crates
        agent = create_agent(model, [count], name="clerk")
        """,
    ],
    ids=["pydantic-ai", "openai-agents", "langchain"],
)
def test_a_tool_that_reads_its_context_is_an_error_until_it_is_given_one(project, source):
    project.imported(source)
    response = project.ask("clerk")
    assert response.output is None and "_tools.context" in response.error

    with (project.dest / "code/clerk/pact_tools.py").open("a") as file:
        file.write("_tools.context = 21\n")
    assert project.ask("clerk").output == "42"


def test_handoffs_go_only_where_they_may_and_an_agent_as_a_tool_gets_its_task(project):
    project.imported("""
        from agents import Agent, handoff
        from on_openai_agents import model, settings
        sums = Agent(name="Sums", instructions="sums", model=model)
        billing = Agent(name="Billing", instructions="billing", handoff_description="Bills {{ input }}", model=model,
                        model_settings=settings, tools=[sums.as_tool("add", "Adds up.")])
        legal = Agent(name="Legal", instructions="legal", model=model)
        watched = handoff(billing, on_handoff=lambda _: None)
        agent = Agent(name="Desk", instructions="desk", model=model, handoffs=[watched])
        billing.handoffs = [agent, legal]
    """)
    replies = {"desk": "HANDOFF billing", "sums": "5"}
    project.server.script = lambda request: (
        replies.get(system(request)) or ("It is 5." if "sums reported: 5" in question(request) else "ASK sums: 2 + 3")
    )

    assert project.ask("desk-team").output == "It is 5."
    desk, billing, sums, _ = project.server.requests
    assert "billing: Bills {{ input }}" in question(desk) and "legal" not in question(desk)
    assert "sums: Adds up." in question(billing) and billing["top_p"] == 0.5
    assert sums["messages"][1:] == [{"role": "user", "content": "2 + 3"}] and "top_p" not in sums
    assert list(project.lost) == ["/handoffs/0/on_handoff"]


def speaker(request):
    return system(request) if system(request) in ("poet", "critic") else None


TEAM = """
    from autogen_agentchat.conditions import MaxMessageTermination, TextMentionTermination
    from autogen_agentchat.teams import RoundRobinGroupChat, SelectorGroupChat, Swarm
    from on_autogen import AssistantAgent, answer, model
    members = [AssistantAgent(name, model, system_message=name) for name in ("poet", "critic")]
    agent = %s
"""


@pytest.mark.parametrize(
    "team",
    [
        "RoundRobinGroupChat(members, termination_condition=TextMentionTermination('critic 4'))",
        "RoundRobinGroupChat(members, termination_condition=TextMentionTermination('no') | MaxMessageTermination(4))",
        "SelectorGroupChat(members, model, max_turns=3, allow_repeated_speaker=True, selector_prompt='Of {roles}?')",
    ],
)
def test_an_autogen_team_takes_the_same_turns(project, team):
    project.imported(TEAM % team)
    requests = project.server.requests
    project.server.script = lambda r: f"{speaker(r)} {len(requests)}" if speaker(r) else "critic"
    original = sys.modules["mine"]
    expected, speakers = original.answer("Write.", original.agent), list(map(speaker, requests))

    assert project.ask("agent", "Write.").output == expected
    assert list(map(speaker, requests)) == speakers and len(speakers) > 2
    assert project.lost == {}


def test_a_swarm_hands_off(project):
    project.imported(TEAM % "Swarm([AssistantAgent('desk', model, handoffs=['poet', 'user']), *members])")
    project.server.script = lambda request: "A poem." if system(request) == "poet" else "HANDOFF poet"

    assert project.ask("agent").output == "A poem."
    assert list(project.preserved) == ["/participants/0/handoffs/1"]


def test_langchains_approvals_hold_and_other_middleware_is_lost(project):
    project.imported(
        """
        from langchain.agents.middleware import HumanInTheLoopMiddleware, before_model, dynamic_prompt
        from on_langchain import count, create_agent, model
        @before_model
        def trim(state, runtime): ...
        @dynamic_prompt
        def today(request): ...
        agent = create_agent(model, [count], middleware=[HumanInTheLoopMiddleware({"count": True}), trim, today])
    """,
        allow_loss=True,
    )
    assert project.lost.keys() >= {"/middleware/trim.before_model", "/middleware/wrap_model_call"}
    assert project.ask("agent").waiting


def test_an_openai_agents_guardrails_run_as_ours(project):
    project.imported("""
        from agents import Agent, GuardrailFunctionOutput, input_guardrail, output_guardrail
        from on_openai_agents import model
        @input_guardrail
        def no_wine(context, agent, text):
            return GuardrailFunctionOutput(None, "wine" in text)
        @output_guardrail
        async def no_beer(context, agent, text):
            return GuardrailFunctionOutput(None, "beer" in text)
        agent = Agent(name="clerk", model=model, input_guardrails=[no_wine], output_guardrails=[no_beer])
    """)
    project.server.script = question

    assert [project.ask("clerk", text).output for text in ("wine", "beer", "tea")] == ["", "", "tea"]
    assert "tools" not in project.server.requests[0] and not project.lost


UNENFORCEABLE = {
    "/input_guardrails": """
        from agents import Agent, Runner, input_guardrail
        from on_openai_agents import agent as judge
        @input_guardrail
        async def judged(context, agent, text):
            return await Runner.run(judge, text)
        agent = Agent(name="clerk", input_guardrails=[judged])
    """,
    "/tools/count/is_enabled": """
        from on_openai_agents import agent, count
        count.is_enabled = lambda context, agent: False
    """,
    "/tools/ask/needs_approval": """
        from on_openai_agents import Agent, agent as clerk
        agent = Agent(name="lead", tools=[clerk.as_tool("ask", "Asks.", needs_approval=True)])
    """,
    "/hooks/PreToolUse/0": """
        from claude_agent_sdk import HookMatcher
        from on_claude import agent
        agent.hooks = {"PreToolUse": [HookMatcher(matcher="mcp__shop__.*", hooks=[print])]}
    """,
    "/middleware/PIIMiddleware": """
        from langchain.agents.middleware import PIIMiddleware
        from on_langchain import create_agent, model
        agent = create_agent(model, middleware=[PIIMiddleware("email", strategy="block")])
    """,
    "/output_validators": """
        from on_pydantic_ai import agent
        agent.output_validator(lambda text: text)
    """,
}


@pytest.mark.parametrize("path", UNENFORCEABLE)
def test_code_that_can_stop_an_agent_is_not_dropped_unasked(project, path):
    with pytest.raises(PactError, match=f"`{path}.*` would not hold"):
        project.imported(UNENFORCEABLE[path])
    assert not project.dest.exists()


def test_an_openai_agents_tool_filters_hold(project):
    project.imported("""
        from agents.mcp import MCPServerStdio
        from on_openai_agents import agent, count
        count.is_enabled = False
        filters = {"db": {"blocked_tool_names": ["drop"]}, "shut": {"allowed_tool_names": []}}
        agent.mcp_servers = [MCPServerStdio({"command": n}, name=n, tool_filter=each) for n, each in filters.items()]
    """)
    agent = project.agent("clerk")
    assert agent["tools"] == {"db": {"mcp": {"command": ["db"]}}}
    assert agent["guardrails"] == {"deny-drop": {"at": "tool_call", "when": "tool == 'drop'"}}


def test_claudes_denied_tools_are_stopped_even_where_nothing_asks(project):
    project.imported("""
        from claude_agent_sdk import AgentDefinition, ClaudeAgentOptions
        agent = ClaudeAgentOptions(
            mcp_servers={"db": {"command": "db"}}, permission_mode="bypassPermissions",
            disallowed_tools=["mcp__db__drop", "Agent(writer)"],
            agents={
                "reader": AgentDefinition("Reads.", "You read.", tools=["mcp__db__get"]),
                "clerk": AgentDefinition("Files.", "You file.", disallowedTools=["mcp__db__put"]),
                "writer": AgentDefinition("Writes.", "You write."),
            })
    """)
    lead = project.agent("agent")
    assert (lead["members"], lead["guardrails"]["deny-drop"]["when"]) == (["reader", "clerk"], "tool == 'drop'")
    assert project.agent("reader")["tools"]["db"]["mcp"]["only"] == ["get"]
    assert project.agent("clerk")["guardrails"]["deny-put"]["when"] == "tool == 'put'"


def test_a_prompts_file_is_read_only_from_the_projects_folder(project):
    write(project.root.parent, {"prompt.txt": "Be brief."})
    source = """
        from claude_agent_sdk import ClaudeAgentOptions
        agent = ClaudeAgentOptions(system_prompt={"type": "file", "path": "../prompt.txt"})
    """
    with pytest.raises(PactError, match="outside the source's folder"):
        project.imported(source)
    project.imported(source, allow_dirs=[project.root.parent])
    assert project.agent("agent")["instructions"] == "Be brief."


def test_a_chain_sends_the_same_messages(project):
    project.imported("""
        from langchain_core.output_parsers import StrOutputParser
        from langchain_core.prompts import ChatPromptTemplate
        from on_langchain import model
        turns = [("system", "Say {{it}} in {tongue}."), ("human", "Yes"), ("ai", "Oui"), ("human", "Text: {text}!")]
        agent = ChatPromptTemplate(turns).partial(tongue="French") | model | StrOutputParser()
    """)
    project.server.script = question
    sys.modules["mine"].agent.invoke({"text": "No"})
    (sent,) = project.server.requests

    assert project.ask("agent", "No").output == "Text: No!"
    assert meaning(project.server.requests[0]) == meaning(sent) and not project.lost | project.preserved


GRAPH = """
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition
    from on_langgraph import count, create_react_agent, model
    agent = StateGraph(MessagesState)
"""


def test_a_graphs_own_nodes_are_lost_and_their_model_and_tools_kept(project):
    project.imported(
        GRAPH
        + """
    bound = model.bind_tools([count])
    agent.add_node("chat", lambda state: {"messages": [bound.invoke(state["messages"])]}).add_node(ToolNode([count]))
    agent.add_edge(START, "chat").add_edge("tools", "chat").add_conditional_edges("chat", tools_condition)
    """
    )
    assert project.lost.keys() == {"/nodes/chat/code", "/nodes/tools", "/branches/chat/0"}
    assert "24" in project.ask("agent").output


def test_agents_in_a_row_become_a_team(project):
    project.imported(
        GRAPH
        + """
    for name in ("poet", "critic"):
        agent.add_node(name, create_react_agent(model, [], prompt=name))
    agent.add_edge(START, "poet").add_edge("poet", "critic")
    """
    )
    project.server.script = lambda request: f"{system(request)} read: {question(request)}"
    assert project.ask("agent", "Write.").output.endswith("poet: poet read: Write.")
    assert list(map(system, project.server.requests)) == ["poet", "critic"]


def test_a_local_mcp_server_comes_along(project):
    server = "from light_mcp import MCPServer\nimport shop\nserver = MCPServer()\n"
    server += "@server.tool()\ndef count(item: str, crates: int):\n    return shop.stock(item, crates)\nserver.run()\n"
    write(project.root, {"server.py": server} | light_mcp.MODULE)
    project.imported("""
        import sys, shop, on_openai_agents
        from agents.mcp import MCPServerStdio
        env = {"SHOP_URL": shop.URL, "SHOP_KEY": shop.KEY}
        server = MCPServerStdio({"command": sys.executable, "args": ["server.py"], "env": env})
        agent = on_openai_agents.agent.clone(tools=[], mcp_servers=[server])
    """)
    (project.root / "server.py").unlink()
    assert "24" in project.ask("clerk").output and KEY not in project.written()


def test_keys_in_the_code_are_not_copied_and_its_data_is(project):
    write(project.root, {"stock.txt": "24", "keys.json": '{"api_key": "hunter2"}'})
    project.imported("""
        from pathlib import Path
        from on_pydantic_ai import Agent, OpenAIChatModel, OpenAIProvider, shop
        MINE, KEYS = "a-key-of-my-own", "keys.json"
        maps_key = "fedcba9876543210"
        def count(item: str, crates: int) -> str:
            return Path(__file__).with_name("stock.txt").read_text()
        agent = Agent(OpenAIChatModel("small", provider=OpenAIProvider(base_url=shop.URL, api_key=MINE)), tools=[count])
    """)
    assert not [key for key in ("a-key-of-my-own", "fedcba9876543210", "hunter2") if key in project.written()]
    assert "/model/api_key" in project.lost and any("mine.py:5: a key" in note for note in project.report.notes)
    assert project.ask("agent").output == "24"


@pytest.mark.parametrize(("own", "included"), [(None, ("code",)), (["stock.txt"], ("stock.txt",))])
def test_the_copied_code_goes_to_a_cluster_or_a_note_says_how(project, own, included):
    write(project.dest, {"workspace.yaml": {"name": "w"} | ({"include": own} if own else {}), "stock.txt": "24"})
    for name in ("one", "two"):
        project.imported("on_pydantic_ai:agent", name=name)
    assert open_workspace(project.dest, gradable=False).workspace.include == included
    assert ("`include`" in str(project.report.notes)) == bool(own)


def test_a_key_in_a_servers_command_is_neither_imported_nor_copied(project):
    project.imported("""
        import on_openai_agents
        from agents.mcp import MCPServerStdio
        server = MCPServerStdio({"command": "docker", "args": ["run", "-e", "DB_PASS=hushhush", "shop"]})
        agent = on_openai_agents.agent.clone(mcp_servers=[server])
    """)
    assert "hushhush" not in project.written() and "/mcp_servers/0/params" in project.lost


def test_two_agents_keep_their_own_modules_of_one_name(project):
    for name in ("one", "two"):
        write(project.root, {"own.py": f"def count(item: str, crates: int):\n    return '{name}'"})
        project.imported(f"""
            from on_pydantic_ai import Agent, OpenAIChatModel, model
            import own
            agent = Agent(OpenAIChatModel("{name}", provider=model.provider), name="{name}", tools=[own.count])
        """)
        shutil.rmtree(project.root / "__pycache__", ignore_errors=True)
    assert [project.ask(name).output for name in ("one", "two")] == ["one", "two"]


def test_a_capability_that_every_agent_has_is_reported_once_it_is_changed(project):
    project.imported("""
        from pydantic_ai.capabilities import ToolSearch
        from on_pydantic_ai import Agent, model
        agent = Agent(model, capabilities=[ToolSearch(max_results=3)])
    """)
    assert "ToolSearch" in project.lost["/capabilities/0"]


def test_a_module_of_a_package_keeps_its_relative_imports(project):
    tools = "def count(item: str, crates: int) -> int:\n    from .sizes import CRATE\n    return CRATE * crates"
    main = "from agents import function_tool\nfrom on_openai_agents import agent\nfrom .tools import count\n"
    main += "agent.tools = [function_tool(count)]"
    files = {"__init__.py": "", "agents.py": main, "tools.py": tools, "sizes.py": "CRATE = 5", "unused.py": ""}
    write(project.root / "src/store", files)
    project.imported("src/store/agents.py:agent")
    shutil.rmtree(project.root / "src")

    assert project.ask("clerk").output == "10" and "code/clerk/src/store/unused.py" not in project.report.files


def test_an_eval_calls_the_tool_when_it_is_allowed_to(command, project):
    project.imported("on_langgraph:agent")
    suite = {"checks": ["contains"], "cases": [{"input": f"Tea {n}?", "expected": "24"} for n in range(3)]}
    write(project.dest, {"evals/stock.yaml": suite, "agents/clerk/contract.yaml": {"evals": ["stock"]}})

    done = command("grid", "run", project.dest, "--allow-tool", "count", "--json")
    assert [(cell["verdict"], cell["passed"]) for cell in json.loads(done.out)["cells"]] == [("PASS", 3)]


def test_the_code_runs_once_quietly_and_brings_in_no_other_framework(project):
    code = """
        import atexit, os, sys
        print("printed"), os.write(1, b"written")
        open("ran", "a").write(os.environ["OPENAI_AGENTS_DISABLE_TRACING"])
        others = {"agents", "autogen_core", "langchain_core", "langgraph", "pydantic_ai"}
        atexit.register(lambda: open("ran", "a").write(str(sorted(others & set(sys.modules)))))
        from on_claude import agent
    """
    write(project.root, {"mine.py": textwrap.dedent(code)})
    done = pact(project.root, "import", "mine.py:agent", "--dest", project.dest, "--json")

    assert json.loads(done.out)["format"] == "claude-agent-sdk" and "printed" in done.err and "written" in done.err
    assert (project.root / "ran").read_text() == "1[]"


@pytest.mark.parametrize(
    ("files", "source", "said"),
    [
        ({"a.py": "import b", "b.py": f"\nraise OSError('{KEY}')"}, "a:agent", "b.py:2: OSError: withheld"),
        ({"x/a.py": "\n\nagent = ("}, "x/a.py:agent", "x/a.py:3: SyntaxError"),
        ({"a.py": "import sys\nsys.exit(4)"}, "a:agent", "a.py:2: SystemExit: 4"),
        ({"a.py": "agent = 1"}, "a:agnet", "did you mean `agent`?"),
        ({"a.py": "agent = 1"}, "a:agent", "no object that can be imported"),
        ({}, "absent:agent", "No module named 'absent'"),
        ({}, "absent.py:agent", "there is no such file"),
        (
            {"a.py": textwrap.dedent(GRAPH) + "agent.add_node('n', lambda s: s).add_edge(START, 'n')"},
            "a:agent",
            "only code",
        ),
        ({"a.mjs": "\nthrow new Error('no');"}, "a.mjs:agent", "a.mjs:2: Error: no"),
        ({"a.mjs": "\n\nexport const = 1;"}, "a.mjs:agent", "a.mjs:3: SyntaxError"),
        ({"a.mjs": "export const agent = 1;"}, "a.mjs:agnet", "did you mean `agent`?"),
    ],
)
def test_a_fault_has_its_place_and_nothing_is_written(project, files, source, said):
    if ".mjs" in source and not shutil.which("node"):
        pytest.skip("needs Node.js")
    write(project.root, files)
    with pytest.raises(PactError) as refused:
        project.imported(source)
    assert said in str(refused.value) and not project.dest.exists()
