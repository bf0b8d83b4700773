"""What conformance does not show of the adapters of Python frameworks."""

import subprocess
import sys
from importlib.metadata import PackageNotFoundError
from pkgutil import resolve_name

import pytest

from pact.errors import PactError
from pact_grid.isolation.privacy import disable_telemetry
from pact_grid.plan.planner import installed_adapter
from tests.support.commands import workspace, write
from tests.support.grids import records, run
from tests.support.model_server import completion, failure, question
from tests.support.scripts import calling, tool_results

SEAMS = {
    "pydantic-ai": "pydantic_ai.models.openai:OpenAIChatModel.request",
    "pydantic-ai:native": "pydantic_ai:Agent.iter",
    "langchain": "langchain_openai:ChatOpenAI.ainvoke",
    "langchain:native": "langgraph.pregel:Pregel.astream",
    "langgraph": "langgraph.pregel:Pregel.astream",
    "langgraph:native": "langgraph.pregel:Pregel.astream",
    "autogen": "autogen_ext.models.openai:BaseOpenAIChatCompletionClient.create",
    "autogen:native": "autogen_agentchat.agents:AssistantAgent.on_messages_stream",
    "openai-agents": "agents:OpenAIChatCompletionsModel.get_response",
    "openai-agents:native": "agents:Runner.run",
}
ALL = ["reference", *SEAMS]
TOOL = """
import urllib.error

def look(text: str) -> str:
    "Looks it up."
    if text == "down":
        raise urllib.error.URLError("the database is down")
    return text.upper()
"""


def on(adapters, root, server, cases=1, **agent):
    agent["tools"] = {"look": {"ref": "shop.py:look", "read_only": True}}
    workspace(root, server.url, cases, agent, matrix={"adapters": adapters})
    return write(root, {"shop.py": TOOL})


@pytest.mark.parametrize("name", SEAMS)
def test_a_turn_goes_through_the_frameworks_own_code(name, tmp_path, serve, monkeypatch):
    def refuse(*_, **__):
        raise RuntimeError("in the framework")

    disable_telemetry()
    owner, _, method = SEAMS[name].rpartition(".")
    monkeypatch.setattr(resolve_name(owner), method, refuse)
    server = serve()

    (cell,) = run(on([name], tmp_path, server)).cells

    assert cell.errors == 1
    assert "in the framework" in cell.error_causes[0]
    assert not server.requests


@pytest.mark.parametrize("stream", [False, True])
def test_awkward_replies_end_as_under_reference_and_share_its_calls(stream, tmp_path, serve):
    def sparse(request):
        """No id, role, usage or reason for stopping, and arguments that are an object."""
        call = {"function": {"name": "look", "arguments": {"text": "é"}}}
        message = {"content": "sparse"} if tool_results(request) else {"tool_calls": [call]}
        return {"choices": [{"message": message}]}

    def twice(request):
        """With the same id each time."""
        return "twice" if len(tool_results(request)) == 2 else calling(("look", '{"text":"a"}'))

    def malformed(request):
        return "malformed" if tool_results(request) else calling(("look", '{"text": "a'), ("look", "[1]"))

    scripts = {
        **{each.__name__: each for each in (sparse, twice, malformed)},
        "reasons": lambda _: "<think>Hm.</think>\nreasons",
        "empty": lambda _: completion(None),
        "cut": lambda _: completion("<think>cut", "length"),
        "endless": lambda request: calling(("look", {"text": str(len(tool_results(request)))})),
        "down": lambda _: calling(("look", {"text": "down"})),
    }
    server = serve(lambda request: scripts[question(request)](request))
    cases = "input,expected\n" + "".join(f"{name},{name}\n" for name in scripts)

    cells = run(on(ALL, tmp_path, server, cases, max_steps=5, settings={"stream": stream})).cells

    flags = {"empty": 1, "cut-off": 1, "max-steps": 1}
    assert {c.adapter: (c.passed, c.failed, c.errors, c.flags) for c in cells} == dict.fromkeys(ALL, (4, 3, 1, flags))
    assert all("the database is down" in cell.error_causes[0] for cell in cells)
    assert sum(question(request) != "down" for request in server.requests) == 2 + 3 + 2 + 1 + 1 + 1 + 3


def test_a_native_loops_calls_stay_in_the_conversation(tmp_path, serve):
    def script(request):
        if "not allowed" in question(request):
            return "yes" if tool_results(request) == ["A"] else "no"
        return "Certainly." if tool_results(request) else calling(("look", {"text": "a"}))

    contract = {"evals": ["main"], "io": {"output": ["yes", "no"]}}

    cells = run(on(ALL, tmp_path, serve(script), "input,expected\nIs it?,yes\n", contract=contract)).cells

    assert {cell.adapter: cell.passed for cell in cells} == dict.fromkeys(ALL, 1)


def test_an_endpoints_error_is_an_error_and_no_framework_tries_again(tmp_path, serve):
    server = serve(lambda request: failure(400, "too long") if question(request) == "case 0" else question(request))

    cells = run(on(ALL, tmp_path, server, cases=2)).cells

    assert {c.adapter: (c.passed, c.failed, c.errors) for c in cells} == dict.fromkeys(ALL, (1, 0, 1))
    assert all("too long" in cell.error_causes[0] for cell in cells)
    attempts = sum(record["status"] == "error" for record in records(tmp_path))
    assert sum(question(request) == "case 0" for request in server.requests) == attempts


def test_the_users_variables_send_nothing_elsewhere(tmp_path, serve, monkeypatch):
    server, elsewhere = serve(), serve()
    for name in ("OPENAI_BASE_URL", "OPENAI_API_BASE", "OPENAI_PROXY", "HTTP_PROXY", "ALL_PROXY", "LANGSMITH_ENDPOINT"):
        monkeypatch.setenv(name, elsewhere.url)
    monkeypatch.setenv("OPENAI_API_KEY", "the-users-own")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Mine: the-users-own")
    monkeypatch.setenv("no_proxy", f"127.0.0.1:{server.port}")
    monkeypatch.setenv("LANGCHAIN_TRACING", "true")

    cells = run(on(ALL, tmp_path, server)).cells

    assert {cell.adapter: cell.passed for cell in cells} == dict.fromkeys(ALL, 1)
    assert not elsewhere.requests
    assert "the-users-own" not in str(server.headers)


def test_an_unsupported_cell_holds_up_no_other_adapter(tmp_path, serve):
    loop = {"start": "draft", "nodes": {"draft": {"next": [{"to": "again"}]}, "again": {"prompt": "{{ input }}"}}}
    workspace(tmp_path, serve().url, 1, {"loop": loop}, matrix={"adapters": ["autogen", "autogen:native"]})

    harness, native = run(tmp_path).cells

    assert (harness.passed, native.verdict) == (1, "UNSUPPORTED")


def test_planning_imports_no_framework():
    code = (
        f"import sys, pact.plugins as p; [p.load_plugin('adapters', n)().version() for n in {ALL}]; print(*sys.modules)"
    )

    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()

    assert not {"openai", "pydantic_ai", "langchain_core", "langgraph", "autogen_core", "agents"} & set(modules)


@pytest.mark.parametrize("name", SEAMS)
def test_a_missing_extra_gives_the_install_command(name, tmp_path, serve, monkeypatch):
    def missing(package):
        raise PackageNotFoundError(package)

    monkeypatch.setattr("pact.harness.adapter.version", missing)
    installed_adapter.cache_clear()

    with pytest.raises(PactError) as caught:
        run(on([name], tmp_path, serve()))

    assert f"pip install '.[{name.removesuffix(':native')}]'" in caught.value.diagnostics[0].fix
