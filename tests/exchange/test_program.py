"""Exported programs, run with no PACT, against the requests and answers of `pact run`."""

import ast
import asyncio
import json
import os
import shlex
import shutil
import subprocess
import sys
from types import SimpleNamespace

import mcp.client.stdio  # noqa: F401 - it keeps the stderr of its first import, which must be a real file
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pact.errors import PactError
from pact_adapters.exporters.python.frameworks import FRAMEWORKS
from pact_adapters.exporters.python.literals import constant, docstring
from pact_grid.asking import ask
from pact_grid.coordinator.execution import Options
from pact_grid.exchange.exporting import ExportChoice, export_agent
from pact_grid.plan.matrix import Selection
from pact_grid.resolve.resolver import resolve
from pact_grid.resolve.result import ResolveRequest
from pact_grid.resolve.staleness import under_lock
from pact_grid.tap.wire import normalised, wire_diff
from pact_grid.workspaces import open_workspace
from tests.support import stand_in_engine
from tests.support.commands import workspace, write
from tests.support.grids import store_of
from tests.support.model_server import ModelServer, completion, failure, question
from tests.support.scripts import calling, relaying, tool_results

ADAPTERS = [*FRAMEWORKS, *(f"{name}:native" for name in FRAMEWORKS if name not in ("reference", "goose"))]
AWKWARD = 'Say "it", \'it\' or """it""" \\n {x} {{ y }} {% z %} $HOME\n\nimport os\n\n\n\n\tZürich \u2028 \\'
QUESTIONS = [("bot", "Hi"), ("clerk", "Find 7"), ("prompted", "Find 7"), ("clerk", "Go on"), ("clerk", "Break it")]
QUESTIONS += [("bot", "Ponder")]
SPELLINGS = {"messages[].content": "null", "tool_choice": "tool_choice", "tools[].function.strict": "strict"}
SPELLINGS |= {"messages[].tool_calls[].function.arguments": ""}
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
WITHOUT_PACT = """
import ast, gc, os, runpy, sys

gc.disable()

class NoPact:
    def find_spec(name, *_):
        if name.startswith("pact"):
            raise ImportError(name)

def stay_home(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] not in ("127.0.0.1", b"127.0.0.1"):
        print("it looked up", arguments[0], file=sys.stderr)
        raise OSError(arguments[0])

sys.meta_path.insert(0, NoPact)
sys.addaudithook(stay_home)
for program, question in zip(sys.argv[1::2], sys.argv[2::2]):
    imports = [node for node in ast.parse(open(program).read()).body if isinstance(node, ast.ImportFrom)]
    exec(compile(ast.Module(imports, []), program, "exec"), {})
    if "openai" in sys.modules:
        sys.modules["openai"].AsyncOpenAI(api_key="none").chat.completions
    sys.argv = [program, *filter(None, [question])]
    if not os.fork():
        try:
            runpy.run_path(program, run_name="__main__")
        except SystemExit as ended:
            print(ended.code, file=sys.stderr, flush=True)
            os._exit(1)
        sys.stdout.flush()
        os._exit(0)
    if code := os.waitstatus_to_exitcode(os.wait()[1]):
        print("exit", code, flush=True)
os._exit(0)
"""


def exported(root, adapter=None, allow_loss=False, **choice):
    return export_agent(
        open_workspace(root, gradable=False), "python", ExportChoice(adapter=adapter, **choice), allow_loss
    )


def lock(root, **selection):
    request = ResolveRequest(allow_unproven=True)
    assert resolve(open_workspace(root), store_of(root), request, Selection(**selection), Options("off"))[1]


def asked(root, agent, text):
    loaded, selection, *_ = under_lock(open_workspace(root), agent, Selection())
    return ask(loaded, agent, text, selection)


def started(root, *programs_and_questions, given="", **env):
    """Each is forked from one process, since a framework takes seconds to import."""
    command = [sys.executable, "-c", WITHOUT_PACT, *map(str, programs_and_questions)]
    return subprocess.run(command, cwd=root, env=os.environ | env, input=given, capture_output=True, text=True)


def answered(text, question):
    """In this process, for the tests of what all frameworks share."""
    program = {"__name__": "program"}
    exec(compile(text, "program", "exec"), program)
    return asyncio.run(program["answer"](question))


def drained(server):
    requests, server.requests = server.requests, []
    return requests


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
    return SimpleNamespace(root=root, runs=runs)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_program_sends_the_requests_of_the_locked_run(shop, framework, serve, tmp_path):
    adapters, server, words = [name for name in ADAPTERS if name.startswith(framework)], serve(clerk), []
    for adapter in adapters:
        for agent in dict(QUESTIONS):
            write(tmp_path, {f"{adapter} {agent}.py": exported(shop.root, adapter, agent=agent).text})
        words += [word for agent, text in QUESTIONS for word in (f"{adapter} {agent}.py", text)]
    env = {"AGENT_BASE_URL": server.url, "SHOP_KEY": "sk-shop", "AGENT_FOLDER": str(shop.root)}
    process = started(tmp_path, *words, LANGSMITH_TRACING="true", OPENAI_API_KEY="sk-other", **env)

    responses, requests = zip(*shop.runs.values(), strict=True)
    answers = ["Hello.", '{"found": true}', '{"found": true}']
    assert [each.output for each in responses[:3]] == answers and list(map(len, requests)) == [1, 3, 3, 3, 1, 1]
    assert responses[3].ended == "max_steps" and "the shop is down" in responses[4].error and responses[5].output == ""
    assert process.stdout.splitlines() == [*answers, "exit 1", "exit 1", ""] * len(adapters), process.stderr
    assert ["the shop is down" in line for line in process.stderr.splitlines()] == [False, True] * len(adapters)
    expected = [request for each in requests for request in each] * len(adapters)
    assert [normalised(request, False) for request in server.requests] == expected
    for sent, wanted in zip(server.requests, expected, strict=True):
        respelt = {change["path"] for change in wire_diff(wanted, sent, sent)} - {"stream", "stream_options"}
        told = FRAMEWORKS[framework].spelling if "tools" in wanted or tool_results(wanted) else None
        assert all(SPELLINGS[path] in (told or "") for path in respelt), respelt
    assert {{k.lower(): v for k, v in each.items()}["authorization"] for each in server.headers} == {"Bearer sk-shop"}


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
    write(tmp_path, {"profiles/default.yaml": {"tool_result_characters": 100_000}})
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
    for text, ended, words in (("Look", "cycle", "same calls"), ("Well?", "invalid_output", "not allowed")):
        assert asked(tmp_path, "bot", text).ended == ended
        requests = drained(server)
        with pytest.raises((RuntimeError, ValueError), match=words):
            answered(exported(tmp_path).text, text)
        assert drained(server) == requests


def commands_in(program):
    lines = ast.get_docstring(ast.parse(program), clean=False).replace("\\\n", "").splitlines()
    return [shlex.split(line) for line in lines if line.startswith("    ")]


def test_the_docstring_serves_the_model_as_the_locked_run_did(tmp_path, weights, serve, monkeypatch):
    entry = weights({"context": 1024}, says="Yes")
    cases = [{"input": "Well?", "expected": "Yes"}]
    workspace(tmp_path, {"m": entry}, cases, {"choices": ["Yes", "No"]})
    lock(tmp_path)
    monkeypatch.setenv("PACT_VLLM", "/nowhere")
    monkeypatch.setenv("AGENT_BASE_URL", (server := serve(lambda _: "yes")).url)
    arguments = stand_in_engine.starts(entry)[0]["arguments"]
    arguments[arguments.index("--port") + 1] = "8000"

    for words in ("those of the run", "from no run's log"):
        program = exported(tmp_path).text
        command = commands_in(program)[0]
        assert command[command.index("vllm") + 1 :] == arguments and "VLLM_NO_USAGE_STATS=1" in command
        assert all(each in " ".join(program.split()) for each in (words, "vllm 0.14.1+cpu", "Verdict: PASS"))
        assert answered(program, "Well?") == "Yes" and drained(server) == stand_in_engine.requests_to(entry)
        shutil.rmtree(tmp_path / ".pact", ignore_errors=True)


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
    assert "transformers serve weights/maker_tiny" in " ".join(engine)
    assert answered(program, "Count") == "One"
    (request,) = server.requests
    assert request["model"] == "weights/maker_tiny" and "stop" not in request and "generation_config" in request


def test_a_provider_is_reached_through_litellm_with_no_key_at_hand(tmp_path):
    workspace(tmp_path, {"m": {"provider": "anthropic/claude-haiku-4-5", "api_key_env": "NO_SUCH_KEY"}})
    config, proxy = commands_in(exported(tmp_path).text)[:2]
    (model,) = json.loads(config[2])["model_list"]
    assert model["litellm_params"] == {"model": "anthropic/claude-haiku-4-5", "api_key": "os.environ/NO_SUCH_KEY"}
    assert proxy[proxy.index("--config") + 1] == config[-1] and "LITELLM_LOCAL_MODEL_COST_MAP=True" in proxy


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
    assert started(tmp_path, "bot.py", "", given="Zürich\n").stdout == "Zürich\n"
    assert "no verdict" in exported(tmp_path, variant="terse").report.notes[0]
    assert "no verdict through goose" in exported(tmp_path, "goose").report.notes[0]
    workspace(tmp_path, models, 3, agent | {"instructions": "Shout it."})
    assert "has changed" in exported(tmp_path).text and "PASS" not in exported(tmp_path).text


@pytest.mark.parametrize(
    ("agent", "path"),
    [
        ({"loop": "reflexion"}, "loop"),
        ({"memory": {"guest": {}}}, "memory"),
        ({"retrievers": {"house": {"documents": "Breakfast is at 8."}}}, "retrievers"),
        ({"guardrails": {"pin": {"at": "output", "when": "text contains 'PIN'"}}}, "guardrails"),
        ({"hooks": {"mask": {"at": "input", "replace": "masked"}}}, "hooks"),
        ({"budget": {"tokens": 100, "repeats": 3}}, "budget/tokens"),
        ({"settings": {"stream": True, "seed": 1}}, "settings/stream"),
        ({"contract": {"slo": {"ttft": {"p95": "1s"}}}}, "contract/slo/ttft"),
        ({"contract": {"io": {"media": ["image/*"]}}}, "contract/io/media"),
        ({"tools": {"pay": {"description": "Pays."}}}, "tools/pay"),
        ({"tools": {"pay": {"canned": "Paid."}}, "contract": {"policy": {"deny_tools": ["pay"]}}}, "contract/policy"),
        ({"tools": {"pay": {"command": "true", "returns": {"id": "string"}}}}, "tools/pay/returns"),
    ],
)
def test_what_a_program_does_not_do_is_lost(tmp_path, serve, agent, path):
    workspace(tmp_path, serve().url, agent=agent)
    refused, allowed = exported(tmp_path), exported(tmp_path, allow_loss=True)
    assert refused.text is None and lost(refused) == {path}
    assert f"It goes without: /agents/bot/{path}." in allowed.text and answered(allowed.text, "Hi") == "Hi"


def test_a_suite_of_conversations_is_lost_to_a_program_that_answers_one_input(tmp_path):
    suite = {"cases": [{"turns": ["Hi", {"assistant": "Hello."}, "Bye"], "expected": "Bye"}]}
    agent = {"model": "m", "contract": {"evals": ["talk"]}}
    model = {"endpoint": "http://127.0.0.1:1/v1"}
    write(tmp_path, {"agents/bot.yaml": agent, "evals/talk/suite.yaml": suite, "models/catalog/m.yaml": model})
    export = exported(tmp_path)
    assert export.text is None and lost(export) == {"contract/evals/0"}


def test_a_call_that_needs_approval_is_refused_with_no_terminal(tmp_path, serve):
    server = serve(relaying(lambda _: [("pay", {})]))
    workspace(tmp_path, server.url, agent={"tools": {"pay": {"canned": "Paid.", "approval": True}}})
    export = exported(tmp_path, allow_loss=True)
    assert lost(export) == {"tools/pay/approval"}
    assert answered(export.text, "Pay") == "Error: a person refused this call"


@pytest.mark.parametrize(
    ("agent", "adapter", "words"),
    [
        ({}, "vercel-ai", "JavaScript"),
        ({}, "claude-agent-sdk:native", "messages API"),
        ({}, "goose", "Responses API"),
        ({}, "goose:native", "unknown adapter"),
        ({"pattern": "pipeline", "members": [{"name": "a"}, {"name": "b"}]}, None, "a team"),
        ({"remote": {"a2a": "http://127.0.0.1:9"}, "instructions": None, "model": None}, None, "a remote agent"),
        ({"loop": "direct", "tools": {"look": {"canned": "Nothing."}}}, None, "runs none"),
    ],
)
def test_what_no_program_can_stand_for_is_refused(tmp_path, agent, adapter, words):
    workspace(tmp_path, {"gpt-5": "http://127.0.0.1:9/v1"}, agent=agent)
    with pytest.raises(PactError, match=words):
        exported(tmp_path, adapter, allow_loss=True)


TEXTS = st.text() | st.lists(st.sampled_from([*"\"'\\\n\r\0 {", '"""', "word " * 30, "x" * 130])).map("".join)
SCALARS = TEXTS | st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False)


@given(
    st.recursive(
        SCALARS, lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(TEXTS, inner), max_leaves=8
    ),
    TEXTS,
)
def test_values_and_text_are_read_back_as_they_were_written(value, text):
    program = {}
    exec(f"{docstring(text)}\n{constant('VALUE', value)}", program)
    assert (program["__doc__"], program["VALUE"]) == (f"{text}\n", value)
