"""Endpoints of which the catalogue knows only the URL: judges' schemas, streams, logged calls and open reasoning."""

import json

import pytest

from pact_grid.protocol.plan import Binding
from pact_grid.tap.emulation import lower
from tests.agents.test_logged_conversations import FERRY, LOG, logged
from tests.support.commands import workspace
from tests.support.grids import run
from tests.support.model_server import completion, echo, failure, question
from tests.support.scripts import streamed

RULING = '{"reason": "Fine.", "meets": true}'
ONE_AT_A_TIME = {"limits": {"concurrency": 1}}


def judged(root, serve, script, **entry):
    judge = serve(script)
    suite = {"checks": [{"metric": "rubric", "criteria": "It is polite.", "judge": "j"}]}
    workspace(root, {"m": serve().url, "j": {"endpoint": judge.url} | ONE_AT_A_TIME | entry}, 3, suite=suite, matrix={})
    return run(root).cells[0], ["response_format" in request for request in judge.requests]


@pytest.mark.parametrize(
    "script",
    [
        lambda request: RULING if "response_format" in request else "It is polite.",
        lambda _: f"Well:\n```json\n{RULING}\n```",
    ],
    ids=["needs it", "ignores it"],
)
def test_a_judge_is_sent_its_schema(tmp_path, serve, script):
    cell, with_schema = judged(tmp_path, serve, script)

    assert (cell.passed, cell.adapted, with_schema) == (3, {}, [True] * 3)


@pytest.mark.parametrize(
    ("status", "said", "refused"),
    [(400, "Invalid input", 1), (422, "Bad body", 1), (500, "response_format.type: Input should be 'text'", 2)],
)
def test_a_judges_schema_that_is_refused_is_left_out_for_the_run(tmp_path, serve, status, said, refused):
    cell, with_schema = judged(tmp_path, serve, lambda r: failure(status, said) if "response_format" in r else RULING)

    assert (cell.passed, cell.adapted) == (3, {"j": ("no_judge_schema",)})
    assert with_schema == [True] * refused + [False] * 3


def test_a_judge_keeps_its_schema_through_an_outage(tmp_path, serve, impatient):
    left = iter([failure(500), failure(500)])

    cell, with_schema = judged(tmp_path, serve, lambda _: next(left, RULING))

    assert (cell.passed, with_schema) == (3, [True] * 5)


def test_a_judge_that_is_said_to_take_no_schema_is_sent_none(tmp_path, serve):
    cell, with_schema = judged(tmp_path, serve, lambda _: RULING, capabilities={"structured_output": False})

    assert (cell.passed, with_schema) == (3, [False] * 3)


def test_an_agents_own_schema_is_never_left_out(tmp_path, serve):
    server = serve(lambda r: failure(400, "response_format is not supported") if "response_format" in r else "{}")
    model = {"endpoint": server.url, "capabilities": {"structured_output": True}}
    agent = {"contract": {"evals": ["main"], "io": {"output": {"type": "object"}}}}

    assert (run(workspace(tmp_path, {"m": model}, 1, agent)).cells[0].errors, len(server.requests)) == (1, 1)


def test_tools_by_prompt_are_offered_as_small_models_know_them_and_as_before_in_a_stored_plan(tmp_path, serve):
    server = serve()
    model = {"endpoint": server.url, "capabilities": {"tool_calling": "prompt"}}
    run(workspace(tmp_path, {"m": model}, 1, {"tools": {"ferry": FERRY}}))
    stored = Binding(model="m", emulated=("tools",), concurrency=1, worker_concurrency=1, timeout=1, retries=0)

    former = lower({"messages": LOG[:1], "tools": [{"type": "function", "function": {"name": "ferry"}}]}, stored)

    assert '<tools>\n{"type": "function", "function": {"name": "ferry"' in server.requests[0]["messages"][0]["content"]
    assert former["messages"][0]["content"].startswith('You can call these tools:\n{"name": "ferry"}\n\nTo call one')


def test_a_stream_goes_without_the_options_that_its_server_refuses(tmp_path, serve, command):
    refusal = "Validation error at #/stream_options: Extra inputs are not permitted"
    server = serve(lambda r: failure(400, refusal) if "stream_options" in r else streamed("Ye", "s"))
    workspace(tmp_path, server.url)

    answer, warning = command("run", "bot", "Well?", "--stream", "--json").err.splitlines()[:2]

    assert answer == "Yes" and warning.startswith("warning: ") and "`stream_options`" in warning


def test_a_logged_call_gets_the_reasoning_that_its_server_demands(tmp_path, serve):
    def demanding(request):
        lacks = any(turn.get("tool_calls") and not turn.get("reasoning_content") for turn in request["messages"])
        return failure(400, "reasoning_content is missing in assistant tool call message") if lacks else "late"

    (cell,) = run(logged(tmp_path, serve(demanding).url, LOG, agent={"tools": {"ferry": FERRY}})).cells

    assert (cell.passed, cell.adapted) == (1, {"m": ("blank_reasoning",)})


@pytest.mark.parametrize("streams", [False, True])
def test_a_reply_that_the_server_aborted_is_an_error_that_says_so(tmp_path, serve, impatient, streams):
    server = serve(lambda r: (streamed if streams else completion)(echo(r), finish="abort"))

    (cell,) = run(workspace(tmp_path, server.url, 1, {"settings": {"stream": streams}})).cells

    assert (cell.errors, cell.passed) == (1, 0) and "`finish_reason` `abort`" in cell.error_causes[0]


@pytest.mark.parametrize(
    ("owner", "prompt_end", "reply", "passed"),
    [
        ("vllm", "<think>Ċ", "Perhaps {}", 0),
        ("vllm", "<think>Ċ", "Hm.</think>{}", 2),
        ("vllm", "<think>ĊĊ</think>ĊĊ", "Perhaps {}", 2),
        ("another", "<think>Ċ", "Perhaps {}", 2),
    ],
)
def test_thoughts_that_a_template_opened_and_a_limit_cut_off_are_no_answer(
    tmp_path, serve, owner, prompt_end, reply, passed
):
    server = serve(lambda request: completion(reply.format(question(request)), finish="length"))
    server.pages["/v1/models"] = {"data": [{"id": "m", "owned_by": owner}]}
    server.pages["/tokenize"] = lambda asked: {"token_strs": [json.dumps(asked["messages"]), "assistant", prompt_end]}

    (cell,) = run(workspace(tmp_path, server.url, 2, {"settings": {"max_tokens": 2}}, {"checks": ["contains"]})).cells

    assert (cell.passed, cell.failed) == (passed, 2 - passed)
