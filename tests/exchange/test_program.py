"""Exported programs, run with no PACT, against the requests and answers of `pact run`."""

import asyncio
import json
import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import distribution, packages_distributions
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.requirements import Requirement

from pact.errors import PactError
from pact_adapters.exporters.python.literals import constant, docstring, verbatim
from pact_grid.asking import ask
from pact_grid.coordinator.execution import Options
from pact_grid.exchange.exporting import ExportChoice, export_agent
from pact_grid.plan.matrix import Selection
from pact_grid.resolve.resolver import resolve
from pact_grid.resolve.result import ResolveRequest
from pact_grid.resolve.staleness import under_lock
from pact_grid.workspaces import open_workspace
from tests.support import light_mcp, stand_in_engine
from tests.support.commands import workspace, write
from tests.support.grids import store_of
from tests.support.model_server import ModelServer, completion, failure, question
from tests.support.programs import ADAPTERS, answered, answers_of, commands_in, drained, exported, imported
from tests.support.scripts import calling, relaying, tool_results

AWKWARD = 'Say "it", \'it\' or """it""" \\n {x} {{ y }} {% z %} $HOME\n\nimport os\n\n\n\n\tZürich \u2028 \\'
QUESTIONS = [("bot", "Hi"), ("clerk", "Find 7"), ("prompted", "Find 7"), ("clerk", "Go on"), ("clerk", "Break it")]
QUESTIONS += [("bot", "Ponder")]
SETTINGS = {"temperature": 0.3, "top_p": 0.9, "max_tokens": 40, "seed": 7, "stop": ["END"], "presence_penalty": 0.5}
SETTINGS |= {"frequency_penalty": 0.25, "reasoning_effort": "low"}
SKILL = {"SKILL.md": "---\ndescription: For returns.\n---\nSee more.md.", "more.md": AWKWARD}
SHOP = '''
from datetime import date

def order(number: int, since: date = date(2020, 1, 1)) -> dict:
    """Finds an order."""
    if number == 0:
        raise KeyError("no such order")
    if number < 0:
        raise ConnectionError("the shop is down")
    return {"number": number, "year": since.year, "city": "Zürich"}
'''
WITH_ONLY_ITS_PACKAGES = """
import runpy, sys

absent = sys.argv.pop(1).split()

class Absent:
    def find_spec(name, *_):
        if name.partition(".")[0] in absent:
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Absent)
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def lock(root, **selection):
    request = ResolveRequest(allow_unproven=True)
    assert resolve(open_workspace(root), store_of(root), request, Selection(**selection), Options("off"))[1]


def asked(root, agent, text):
    loaded, selection, *_ = under_lock(open_workspace(root), agent, Selection())
    return ask(loaded, agent, text, selection)


def started(root, name, given):
    """Runs a program in a process that can import only what its `pip install` line would bring."""
    waiting, installed = [Requirement(each) for each in commands_in((root / name).read_text())[-2][2:]], set()
    while waiting:
        if (package := distribution(waiting.pop().name)).name not in installed:
            installed.add(package.name)
            needs = map(Requirement, package.requires or ())
            waiting += [each for each in needs if not each.marker or each.marker.evaluate({"extra": ""})]
    absent = ["pact", "pact_adapters", "pact_catalog", "pact_grid", "pact_hardware"]
    owners = {module: names for module, names in packages_distributions().items() if module.isidentifier()}
    absent += [module for module, names in owners.items() if installed.isdisjoint(names)]
    command = [sys.executable, "-c", WITH_ONLY_ITS_PACKAGES, " ".join(absent), name]
    return subprocess.run(command, cwd=root, input=given, capture_output=True, text=True)


def printed(text, capsys, *words):
    """What the program prints for these words, or else the error that it exits with."""
    try:
        imported(text).agent.main([*map(str, words)])
    except SystemExit as ended:
        return f"exit: {ended.code}"
    return capsys.readouterr().out.removesuffix("\n")


def lost(export):
    return {fate.path.removeprefix("/agents/bot/") for fate in export.report.lost}


def tagged(name, **arguments):
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


def clerk(request):
    """It passes the evals. Asked for an order, it calls tools, gives a wrong answer, and then a right one."""
    said = [message["content"] for message in request["messages"]]
    if question(request).startswith("case"):
        return '{"found": true}' if len(said[0]) > 150 else question(request)
    if "not allowed" in question(request):
        return '```json\n{"found": true}\n```'
    if question(request) == "Go on":
        reply = calling(("order", {"number": len(said)}))
        reply["choices"][0]["message"]["tool_calls"][0]["id"] += str(len(said))
        return reply
    if question(request) == "Ponder":
        return completion("<think>Well, on the one hand", "length")
    if question(request) == "Break it":
        return calling(("order", {"number": -1}))
    if "Find 7" not in said:
        return "<think>Hm.</think>\n\nHello."
    if tool_results(request) or "<tool_response>" in question(request):
        return '{"found": "yes"}'
    if "tools" not in request:
        return f"Looking.\n{tagged('order', number=7)}{tagged('order', number=0)}"
    calls = [("order", {"number": 7, "since": "2024-05-01"}), ("order", {"number": 0}), ("order", {"number": "x"})]
    return calling(*calls, ("read_skill", {"name": "returns", "file": "more.md"}))


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Three locked agents, and what `pact run` sent and answered for each."""
    root, server = tmp_path_factory.mktemp("shop"), ModelServer(clerk)
    # Frameworks have ideas of their own about a model of this name.
    entry = {"endpoint": server.url, "name": "o3mini", "api_key_env": "SHOP_KEY"}
    models = {"m": entry | {"capabilities": {"structured_output": True}}}
    models["small"] = entry | {"capabilities": {"tool_calling": "prompt"}}
    few_shot = {"instructions": AWKWARD, "examples": [{"input": AWKWARD, "output": "it"}], "settings": SETTINGS}
    workspace(root, models, 3, {"model": "exactly m", **few_shot}, matrix={})
    with_tools = {
        "instructions": "Help.",
        "max_steps": 5,
        "tools": {"order": {"ref": "shop.py:order", "read_only": True}},
    }
    with_tools |= {
        "skills": {"returns": SKILL},
        "contract": {"evals": ["found"], "io": {"output": {"found": "boolean"}}},
    }
    files = {"shop.py": SHOP, "evals/found/cases.csv": [{"input": "case", "expected": '{"found": true}'}]}
    files |= {"agents/clerk.yaml": with_tools | {"model": "exactly m"}}
    write(root, files | {"agents/prompted.yaml": with_tools | {"model": "exactly small"}})
    runs = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SHOP_KEY", "the-run's-key")
        lock(root)
        for agent, text in QUESTIONS:
            drained(server)
            runs[agent, text] = asked(root, agent, text), drained(server)
    server.close()
    return SimpleNamespace(root=root, loaded=open_workspace(root), runs=runs)


@pytest.mark.parametrize("adapter", ADAPTERS)
def test_a_program_sends_the_requests_of_the_locked_run(shop, adapter, serve, monkeypatch, capsys):
    env = {"AGENT_BASE_URL": (server := serve(clerk)).url, "SHOP_KEY": "sk-shop", "AGENT_FOLDER": str(shop.root)}
    for name, value in (env | {"LANGSMITH_TRACING_V2": "true", "OPENAI_API_KEY": "sk-other"}).items():
        monkeypatch.setenv(name, value)
    programs = {
        agent: export_agent(shop.loaded, "python", ExportChoice(agent, adapter=adapter)).text
        for agent in dict(QUESTIONS)
    }

    said = [printed(programs[agent], capsys, text) for agent, text in QUESTIONS]

    responses, requests = zip(*shop.runs.values(), strict=True)
    answers = ["Hello.", '{"found": true}', '{"found": true}']
    assert [each.output for each in responses[:3]] == answers and list(map(len, requests)) == [1, 3, 3, 3, 1, 1]
    assert responses[3].ended == "max_steps" and "the shop is down" in responses[4].error and responses[5].output == ""
    causes = ["NoAnswer: max_steps", f"NoAnswer: tool: {responses[4].error}", "the answer is flagged: cut-off"]
    assert said == [*answers, *(f"exit: {cause}" for cause in causes)]
    assert server.requests == [request for each in requests for request in each]
    assert {each["Authorization"] for each in server.headers} == {"Bearer sk-shop"}
    assert adapter == "reference" or os.environ["LANGSMITH_TRACING_V2"] == "false"
    assert not re.search(r"(?m)^ *(from|import) pact", programs["bot"])


@pytest.mark.filterwarnings("ignore:Legacy A2A tracing")
def test_the_code_that_a_program_carries_lacks_no_name(shop, tmp_path):
    program = imported(exported(shop.root, "langgraph", agent="bot").text)
    sources = {path: text for path, text in program.CODE.items() if path.endswith(".py")}

    for path in sources:
        program.carried.load(path.removesuffix(".py").removesuffix("/__init__").replace("/", "."))
    write(tmp_path, sources)
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--select", "F821", tmp_path]
    assert subprocess.run(command, capture_output=True, text=True).stdout == "All checks passed!\n"


def same_as_a_run(root, server, text="Hi", **options):
    """Gives the answer and the requests, which are those of `pact run` too."""
    drained(server)
    answer, requests = asked(root, "bot", text).output, drained(server)
    assert answered(exported(root, **options).text, text) == answer
    assert drained(server) == requests
    return answer, requests


def test_every_kind_of_tool_is_called_as_a_run_calls_it(tmp_path, serve, monkeypatch):
    post = serve(lambda body: failure(422, "no stamp") if body.get("heavy") else f"sent with sk-post-office: {body}")
    counter = "from mcp.server import MCPServer\nserver, seen = MCPServer('c'), []\n"
    counter += (
        "@server.tool()\ndef count(word: str) -> int:\n    seen.append(word)\n    return len(seen)\nserver.run()\n"
    )
    shout = "import os, sys\ntext = sys.stdin.read()\nif 'no' in text: sys.exit('I will not')\n"
    shout += "print(text.upper(), os.getenv('POST_KEY'))"
    url = post.url + "/chat/{route}"
    tools = {
        "post": {"http": {"url": url, "api_key_env": "POST_KEY"}, "parameters": {"type": "object"}},
        "shout": {"command": "$PYTHON shout.py", "parameters": {"word": "string"}},
        "counter": {"mcp": {"command": "$PYTHON counter.py"}},
        "long": {"ref": "lib.long:long", "parameters": {"size": "integer"}},
        "weather": {"canned": [{"arguments": {"city": "Oslo"}, "result": {"snow": True}}]},
    }
    calls = [("post", {"route": "completions", "to": "Åse"}), ("post", {"route": "completions", "heavy": True})]
    calls += [
        ("post", {"route": "../x"}),
        ("post", {"route": ".."}),
        ("shout", {"word": "hi"}),
        ("shout", {"word": "no"}),
    ]
    calls += [("count", {"word": "a"}), ("count", {"word": "b"}), ("long", {"size": 100_001})]
    calls += [("weather", {"city": " oslo"}), ("weather", {"city": "Rome"}), ("nothing", {}), ("shout", '{"word": ')]
    calls += [("weather", {"city": "Oslo", "days": 2**64})]
    server = serve(relaying(lambda _: calls))
    workspace(tmp_path, server.url, agent={"tools": tools})
    write(
        tmp_path, {"counter.py": counter, "shout.py": shout, "lib/long.py": "async def long(size): return 'x' * size"}
    )
    write(tmp_path, {"profiles/default.yaml": {"tool_result_characters": 100_000}} | light_mcp.files())
    monkeypatch.setenv("POST_KEY", "sk-post-office")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])

    results = same_as_a_run(tmp_path, server)[0].split(" | ")

    assert "sent with [secret]" in results[0] and results[1].startswith("Error: HTTP 422")
    assert results[4:8] == ['{"WORD":"HI"} None', "Error: I will not", "1", "2"]
    assert results[8] == "x" * 100_000 + "… [cut off; it has 100,001 characters]"
    assert results[9] == '{"snow": true}'
    assert post.requests[:2] == post.requests[2:] and post.headers[2]["Authorization"] == "Bearer sk-post-office"


@pytest.mark.parametrize(
    ("agent", "replies", "answer"),
    [
        ({"choices": ["Yes", "No"], "instructions": None}, ["Maybe", ' "no"'], "No"),
        ({"choices": ["Yes", "No"], "loop": "react", "instructions": None}, ["Maybe", "yes"], "Yes"),
        ({"contract": {"io": {"output": {"type": "string", "maxLength": 3}}}}, ["Too long", "Ok"], "Ok"),
        ({"contract": {"io": {"output": {"n": "number"}}}}, ['{"n": NaN}', "{}", '{"n": 1}'], '{"n": 1}'),
        ({"skills": {"returns": SKILL}, "settings": {"temperature": None}}, ["Fine"], "Fine"),
    ],
)
def test_answers_are_held_to_their_form_as_in_a_run(tmp_path, serve, agent, replies, answer):
    server = serve(lambda request: replies[sum(each["role"] == "assistant" for each in request["messages"])])
    workspace(tmp_path, server.url, agent=agent)
    assert same_as_a_run(tmp_path, server)[0] == answer


def test_a_result_goes_without_the_same_secrets_as_in_a_run(tmp_path, serve, monkeypatch):
    for number, name in enumerate(("db_passwd", "SHOP_CREDENTIALS", "TOKENIZER_NAME", "SSH_KEY_PATH")):
        monkeypatch.setenv(name, f"made-up-{number}")
    server = serve(relaying(lambda _: [("look", {})]))
    workspace(tmp_path, server.url, agent={"tools": {"look": {"command": ["echo", *map("made-up-{}".format, "0123")]}}})
    assert same_as_a_run(tmp_path, server)[0] == "[secret] [secret] made-up-2 made-up-3"


def test_the_verdict_gives_its_bar_unrounded(tmp_path, serve):
    workspace(tmp_path, serve().url, 3, suite={"min_score": 0.995})
    lock(tmp_path)
    assert "where 99.5% is needed" in exported(tmp_path).report.notes[0]


def test_a_program_gives_up_where_a_run_does(tmp_path, serve):
    server = serve(lambda request: calling(("look", {})) if question(request) == "Look" else "Maybe")
    workspace(tmp_path, server.url, agent={"choices": ["Yes"], "tools": {"look": {"canned": "Nothing."}}})
    for text, ended in (("Look", "cycle"), ("Well?", "invalid_output")):
        assert asked(tmp_path, "bot", text).ended == ended
        requests = drained(server)
        with pytest.raises(RuntimeError, match=ended):
            answered(exported(tmp_path).text, text)
        assert drained(server) == requests


def test_the_docstring_serves_the_model_as_the_locked_run_did(tmp_path, weights, serve, monkeypatch):
    entry = weights({"context": 1024}, says="Yes")
    cases = [{"input": "Well?", "expected": "Yes"}]
    workspace(tmp_path, {"m": entry}, cases, {"choices": ["Yes", "No"]})
    lock(tmp_path)
    monkeypatch.setenv("PACT_VLLM", "/nowhere")
    monkeypatch.setenv("AGENT_BASE_URL", (server := serve(lambda _: "yes")).url)
    arguments = stand_in_engine.starts(entry)[0]["arguments"]
    arguments[arguments.index("--port") + 1] = "8000"
    del arguments[(guard := arguments.index("--middleware")) : guard + 2]

    for words in ("those of the run", "from no run's log"):
        program = exported(tmp_path).text
        command = commands_in(program)[0]
        assert command[command.index("vllm") + 1 :] == arguments and "VLLM_NO_USAGE_STATS=1" in command
        assert "guard" not in str(command)
        assert all(each in " ".join(program.split()) for each in (words, "vllm 0.14.1+cpu", "Verdict: PASS"))
        assert answered(program, "Well?") == "Yes" and drained(server) == stand_in_engine.requests_to(entry)
        shutil.rmtree(tmp_path / ".pact", ignore_errors=True)


def test_each_model_of_a_team_gets_a_server_on_a_port_of_its_own(tmp_path, weights):
    team = {"pattern": "pipeline", "members": [{"name": "a"}, {"name": "b", "model": "n"}]}
    program = exported(workspace(tmp_path, {"m": weights(), "n": weights()}, agent=team)).text

    assert [each[each.index("--port") + 1] for each in commands_in(program)[:2]] == ["8000", "8001"]
    assert imported(program).SERVERS["n"]["url"] == "http://127.0.0.1:8001/v1"


def test_weights_are_fetched_at_their_revision_and_what_the_engine_ignores_is_done(tmp_path, serve, monkeypatch):
    from huggingface_hub import constants

    stand_in_engine.weights(tmp_path / "hub/models--maker--tiny/snapshots" / (commit := "c0ffee00" * 5))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("AGENT_BASE_URL", (server := serve(lambda _: "One. Two.")).url)
    models = {"m": {"weights": "maker/tiny", "revision": commit, "serving": {"gpus": 0}}}
    root = workspace(tmp_path / "w", models, agent={"settings": {"stop": ["."], "temperature": 0.5}})

    program = exported(root).text

    download, engine = commands_in(program)[:2]
    download = download[download.index("hf") :]
    assert download[:7] == ["hf", "download", "maker/tiny", "--revision", commit, "--local-dir", "weights/maker_tiny"]
    assert [each for each in commands_in(program)[2] if "hugging" in each] == ["huggingface-hub>=1.16.4"]
    assert "transformers serve weights/maker_tiny" in " ".join(engine) and "GUARD" not in str(engine).upper()
    assert answered(program, "Count") == "One"
    (request,) = server.requests
    assert request["model"] == "weights/maker_tiny" and "stop" not in request and "generation_config" in request


def test_the_command_exports_a_locked_variant_with_no_loss(tmp_path, serve, command):
    server = serve(lambda request: question(request) if len(request["messages"]) > 2 else "wrong")
    variants = {"few-shot": {"examples": [{"input": "a", "output": "a"}]}, "terse": {"instructions": "Echo."}}
    contract = {"evals": ["main"], "slo": {"cost": {"p95": 1}}}
    models = {"m": {"endpoint": server.url, "cost": {"input": 1, "output": 1}}}
    agent = {"variants": variants, "contract": contract, "description": AWKWARD, "owner": 'x"""\n    rm x'}
    workspace(tmp_path, models, 3, agent, profiles={"default": {"settings": {"seed": 1}, "suite": {"repeats": 1}}})
    lock(tmp_path)

    result = command("export", "--to", "python", "-o", "bot.py", "--json")

    program = (tmp_path / "bot.py").read_text()
    assert (result.code, result.json["lost"], result.json["source"]) == (0, [], "bot/few-shot")
    assert "Verdict: PASS" in program and [each[0] for each in commands_in(program)] == ["pip", "python"]
    packages = "aiohttp jsonschema lark msgspec orjson pydantic pyyaml rfc8785 typing-extensions"
    assert [each.partition("=")[0] for each in commands_in(program)[0][2:]] == packages.split()
    assert (done := started(tmp_path, "bot.py", given="Zürich\n")).stdout == "Zürich\n", done.stderr
    assert "no verdict" in exported(tmp_path, variant="terse").report.notes[0]
    assert "no verdict through goose" in exported(tmp_path, "goose").report.notes[0]
    workspace(tmp_path, models, 3, agent | {"instructions": "Shout it."})
    assert "has changed" in (about := imported(exported(tmp_path).text).__doc__) and "PASS" not in about


@pytest.mark.parametrize(
    ("agent", "path"),
    [
        ({"contract": {"slo": {"ttft": {"p95": "1s"}}}}, "contract/slo/ttft"),
        ({"tools": {"pay": {"description": "Pays."}}}, "tools/pay"),
        (
            {"pattern": "pipeline", "members": [{"name": "a", "tools": {"pay": {"description": "Pays."}}}]},
            "members/0/tools/pay",
        ),
    ],
)
def test_what_a_program_does_not_do_is_lost(tmp_path, serve, agent, path):
    workspace(tmp_path, serve().url, agent=agent)
    refused, allowed = exported(tmp_path), exported(tmp_path, allow_loss=True)
    assert refused.text is None and lost(refused) == {path}
    assert f"It goes without: /agents/bot/{path}." in allowed.text and "Hi" in answered(allowed.text, "Hi")


def test_a_field_of_the_users_own_is_lost(tmp_path):
    assert lost(exported(workspace(tmp_path, "http://127.0.0.1:9/v1", agent={"x-odd": 1}))) == {"x-odd"}


def test_an_agent_class_that_would_go_without_a_guardrail_gives_way_to_the_harness(tmp_path, serve):
    workspace(tmp_path, serve().url, agent={"guardrails": {"g": {"at": "output", "when": "true", "say": "No."}}})
    export = exported(tmp_path, "langchain:native", allow_loss=True)
    assert lost(export) == {"model"} and "cannot carry guardrails" in export.report.lost[0].reason
    assert answered(export.text, "Hi") == "No."


def test_policies_budgets_and_the_form_of_results_hold(tmp_path, serve):
    server = serve(relaying(lambda request: [(question(request), {})]))
    tools = {"pay": {"canned": "Paid."}, "odd": {"command": "echo 1", "returns": {"id": "string"}}}
    agent = {"tools": tools | {"look": {"canned": "Seen."}}, "budget": {"tokens": 20}}
    program = exported(workspace(tmp_path, server.url, agent=agent, policies={"deny_tools": ["pay"]})).text
    for tool, words in (("pay", "policy_violation"), ("odd", "does not keep `returns`"), ("look", "token_budget")):
        with pytest.raises(RuntimeError, match=words):
            answered(program, tool)


def test_a_call_that_needs_approval_runs_only_after_a_yes(tmp_path, serve):
    server = serve(relaying(lambda _: [("pay", {"to": "Bo"})]))
    workspace(tmp_path, server.url, agent={"tools": {"pay": {"canned": "Paid.", "approval": True}}})
    program, refused = exported(tmp_path).text, "Error: a person refused this call"

    async def if_for_bo(call):
        return call == 'pay({"to": "Bo"})'

    said = [answered(program, "Pay", approve=each) for each in (None, if_for_bo, lambda _: False, lambda _: "no")]
    assert said == [refused, "Paid.", refused, refused]


TALLY = """
class Tally:
    def __init__(self, state=None):
        self.state = state or {"sum": 0}

    def add(self) -> int:
        self.state["sum"] += 1
        return self.state["sum"]
"""


def test_a_conversation_goes_on_from_a_file_or_from_data_with_its_state_and_variables(tmp_path, serve, command, capsys):
    server = serve(lambda r: last["content"] if (last := r["messages"][-1])["role"] == "tool" else calling(("add", {})))
    agent = {"environment": {"ref": "tally.py:Tally"}, "instructions": "It is {{ day }}.", "variables": ["day"]}
    workspace(tmp_path, server.url, [{"input": "a", "expected": "1", "day": "Sunday"}], agent)
    export = exported(write(tmp_path, {"tally.py": TALLY, "state.json": '{"sum": 40}'}))
    words = "--conversation", "talk.json", "--state=state.json"
    write(tmp_path, {"tally.py": f"{TALLY}# Edited after the export."})

    assert "need tally.py" in str(export.report.notes) and "`day` has no value" in printed(export.text, capsys, "Add")
    assert printed(export.text, capsys, *words, "--var", "day=Monday", "--add", "one") == "41"
    assert printed(export.text, capsys, *words, "More") == "42"
    said = [each["content"] for each in server.requests[-1]["messages"] if each["role"] in ("system", "user")]
    assert said == ["It is Monday.", "--add one", "More"]
    chat = imported(export.text).chat(json.loads((tmp_path / "talk.json").read_text()), state={"sum": 40})
    assert asyncio.run(chat.answer("Again")) == "43" and chat.last.state == {"sum": 43}
    assert answers_of(export.text, "Last", earlier=json.loads(json.dumps(chat.saved)), state={"sum": 40}) == ["44"]
    assert answered(export.text, "Add", earlier=["Hi", {"assistant": "Hello."}], variables={"day": "Friday"}) == "1"


def test_a_file_goes_to_the_model_as_in_a_run_if_the_contract_allows_it(tmp_path, serve, capsys):
    model = {"endpoint": (server := serve(lambda _: "A dot.")).url, "capabilities": {"vision": True}}
    workspace(tmp_path, {"m": model}, agent={"contract": {"io": {"media": ["image/*"]}}})
    write(tmp_path, {"dot.png": b"\x89PNG\r\n\x1a\n", "a.pdf": b"%PDF-1.4"})
    ask(open_workspace(tmp_path, gradable=False), "bot", "What?", attachments=[tmp_path / "dot.png"])
    program = exported(tmp_path).text

    assert printed(program, capsys, "--attach", tmp_path / "dot.png", "What?") == "A dot."
    assert server.requests[0] == server.requests[1] and "data:image/png" in str(server.requests[1])
    assert "does not allow `application/pdf`" in printed(program, capsys, "--attach", tmp_path / "a.pdf", "What?")


def test_an_http_tool_goes_through_the_environments_proxy(tmp_path, serve, monkeypatch):
    proxy, server = serve(lambda _: "By proxy."), serve(relaying(lambda _: [("post", {})]))
    tool = {"http": {"url": "http://post.invalid/v1/chat/completions"}}
    program = exported(workspace(tmp_path, server.url, agent={"tools": {"post": tool}})).text
    monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))

    assert "By proxy." in answered(program, "Post") and proxy.headers[0]["Host"] == "post.invalid"


def test_a_program_that_lives_on_answers_many_at_once_and_outlasts_a_refused_key(tmp_path, serve):
    async def slowly(request):
        await asyncio.sleep(0.02)
        return failure(401, "no such key") if question(request) == "First" else question(request)

    program = imported(exported(workspace(tmp_path, (server := serve(slowly)).url)).text)

    async def serve_all():
        with pytest.raises(RuntimeError, match="no such key"):
            await program.answer("First")
        return await asyncio.gather(*map(program.answer, "abcd"))

    assert asyncio.run(serve_all()) == list("abcd") and server.most_in_flight > 1


@pytest.mark.parametrize(
    ("agent", "adapter", "words"),
    [
        ({}, "vercel-ai", "JavaScript"),
        ({}, "claude-agent-sdk:native", "messages API"),
        ({}, "goose:native", "unknown adapter"),
        ({"remote": {"a2a": "http://127.0.0.1:9"}, "instructions": None, "model": None}, None, "a remote agent"),
        ({"loop": "direct", "tools": {"look": {"canned": "Nothing."}}}, None, "runs none"),
    ],
)
def test_what_no_program_can_stand_for_is_refused(tmp_path, agent, adapter, words):
    workspace(tmp_path, "http://127.0.0.1:9/v1", agent=agent)
    with pytest.raises(PactError, match=words):
        exported(tmp_path, adapter, allow_loss=True)


TEXTS = st.text() | st.lists(st.sampled_from([*"\"'\\\n\r\0 {", '"""', "'''", "word " * 30, "x" * 130])).map("".join)
SCALARS = TEXTS | st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False)


@settings(max_examples=30)
@given(
    st.recursive(
        SCALARS, lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(TEXTS, inner), max_leaves=8
    ),
    TEXTS,
)
def test_values_and_text_are_read_back_as_they_were_written(value, text):
    program = {}
    exec(f"{docstring(text)}\n{constant('VALUE', value)}\nCODE = {verbatim(lines := text + chr(10))}", program)
    assert (program["__doc__"], program["VALUE"], program["CODE"]) == (lines, value, lines)


def test_a_program_in_the_wrong_folder_says_so_before_it_calls_a_model(shop, serve, monkeypatch, capsys, tmp_path):
    server = serve(clerk)
    for name, value in {"AGENT_BASE_URL": server.url, "SHOP_KEY": "sk-shop", "AGENT_FOLDER": str(tmp_path)}.items():
        monkeypatch.setenv(name, value)

    said = printed(export_agent(shop.loaded, "python", ExportChoice("clerk")).text, capsys, "Find 7")

    assert "the tool `order` needs this file" in said and "AGENT_FOLDER" in said and not server.requests
