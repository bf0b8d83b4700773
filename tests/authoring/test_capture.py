import asyncio
import json
import os
import shutil
import signal
import sys

import openpyxl
import psutil
import pytest
import yaml

from pact_grid import api
from pact_grid.isolation.foreground import run_in_foreground
from pact_grid.protocol.job_variables import NO_AUTO_START
from pact_grid.report.junit import report_junit
from tests.support.commands import finish, forked_pact, start, wait_until
from tests.support.files import write
from tests.support.grids import store_of
from tests.support.model_server import completion, failure, question

KEY = "Zq7-not-shaped-like-any-key"
TOPICS = {"billing": "I was charged twice for", "shipping": "Where is the parcel with", "account": "I cannot see"}
ROUTE = "You work for Acme.\nClassify the message as billing, shipping or account.\n"
EXTRACT = "You work for Acme.\nExtract the order's number as JSON."
REPLY = "You work for Acme. Today is {}.\nWrite a short, kind reply. Our address is help@acme.example."
PROGRAM = f"""
import json, os, sys, urllib.request

def ask(system, user, **more):
    body = dict(model="big", messages=[dict(role="system", content=system), dict(role="user", content=user)], **more)
    headers = {{"Authorization": "Bearer " + os.environ["SHOP_KEY"], "Content-Type": "application/json"}}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    request = urllib.request.Request(url, json.dumps(body).encode(), headers)
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]

for day, message in enumerate(sys.argv[1:] or sys.stdin.read().splitlines()):
    topic = ask({ROUTE!r}, message, temperature=0, max_tokens=5)
    order = ask({EXTRACT!r}, message, response_format=dict(type="json_object"))
    system = {REPLY!r}.format(f"2026-03-{{day % 2 + 10}}")
    print(ask(system, f"Topic: {{topic}}\\nCustomer message: {{message}}"), flush=True)
"""


def messages(count):
    return [f"{list(TOPICS.values())[number % 3]} order {1000 + number}" for number in range(count)]


def large(request):
    system, text = request["messages"][0]["content"], question(request)
    if "Classify" in system:
        return next((topic for topic, words in TOPICS.items() if words in text), "account")
    if "Extract" in system:
        return json.dumps({"order": text.split()[-1]})
    return f"We are sorry about that, and will look at order {text.split()[-1]} today."


def pair(answer, *turns, system="Answer the customer.", **fields):
    said = [turn if isinstance(turn, dict) else {"role": "user", "content": turn} for turn in turns]
    opening = [{"role": "system", "content": system}] if system else []
    reply = answer if isinstance(answer, dict) else completion(answer)
    return {"request": {"model": "big", "messages": opening + said, **fields}, "response": reply}


def said(text):
    return {"role": "assistant", "content": text}


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def from_log(folder, records, **options):
    (folder / "log.jsonl").write_text(lines(records))
    return api.capture(folder / "ws", files=[folder / "log.jsonl"], **options)


def rows(folder, suite):
    return [json.loads(line) for line in (folder / f"ws/evals/{suite}/cases.jsonl").read_text().splitlines()]


def document(folder, path):
    return yaml.safe_load((folder / "ws" / path).read_text())


def everything_in(folder):
    return "".join(path.read_text(errors="replace") for path in folder.rglob("*") if path.is_file())


def run(root, selection=None):
    return api.run_grid(api.open_workspace(root), store_of(root), selection or api.Selection(), api.Options(ray="off"))


def with_small(folder, server):
    with (folder / "ws/models/catalog.yaml").open("a") as catalog:
        catalog.write(f"small: {{endpoint: {server.url}, capabilities: {{structured_output: true}}}}\n")
    return folder / "ws"


@pytest.fixture
def program(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", KEY)
    monkeypatch.chdir(write(tmp_path, {"shop.py": PROGRAM}))
    return [sys.executable, "-IS", "shop.py"]


def test_a_program_becomes_steps_whose_agents_send_what_it_sent(tmp_path, program, serve, capfd):
    big, small, asked = serve(large), serve(large), messages(12)
    result = api.capture(tmp_path / "ws", [*program, *asked, asked[0]], upstream=big.url)

    assert capfd.readouterr().out.splitlines()[1] == "We are sorry about that, and will look at order 1001 today."
    assert {headers["Authorization"] for headers in big.headers} == {f"Bearer {KEY}"}
    found = [(step.name, step.answers, step.calls, step.duplicates, step.differences) for step in result.steps]
    assert found == [("classify", "label", 13, 1, []), ("extract", "fields", 13, 1, []), ("write", "prose", 13, 1, [])]
    assert document(tmp_path, "agents/write/agent.yaml")["instructions"] == REPLY.format("{{ today }}")
    template = "Topic: {{ topic }}\nCustomer message: {{ customer_message }}"
    assert document(tmp_path, "evals/write/suite.yaml")["columns"] == {"input": template}
    assert document(tmp_path, "models/catalog.yaml") == {
        "big": {"endpoint": big.url, "api_key_env": "SHOP_KEY", "capabilities": {"structured_output": True}}
    }
    assert KEY not in everything_in(tmp_path / "ws")
    splits = {row["id"]: row["split"] for row in rows(tmp_path, "app")}
    for step in ("classify", "extract", "write"):
        assert {row["request"]: row["split"] for row in rows(tmp_path, step)} == splits
    assert len(splits) == 12

    sent, judge = [request | {"model": "small"} for request in big.requests], '{"reason": "", "meets": true}'
    big.requests.clear()
    big.script = lambda _: judge
    steps = api.Selection(agents=["classify", "extract", "write"], models=["big", "small"])
    report = run(with_small(tmp_path, small), steps)
    assert len(small.requests) == 3 * [*splits.values()].count("test")
    assert [request for request in small.requests if request not in sent] == []
    assert all("meet all the criteria" in question(request) for request in big.requests)
    assert {(cell.score, cell.measures) for cell in report.cells} == {(1, "agreement")}
    assert "100.0% agreement" in report_junit(report)
    assert {cell.cost_per_trial_usd for cell in report.cells if cell.model == "big"} == {None}


def test_the_captured_model_is_asked_once_the_agent_sends_something_else(tmp_path, serve):
    big = serve(lambda _: "no")
    from_log(tmp_path, [pair("yes", "Is it so?")], upstream=big.url)
    assert (run(tmp_path / "ws").cells[0].score, big.requests) == (1, [])
    agent = tmp_path / "ws/agents/answer/agent.yaml"
    agent.write_text(agent.read_text().replace("the customer", "curtly"))
    assert (run(tmp_path / "ws").cells[0].score, len(big.requests)) == (0, 1)


def test_runs_on_one_input_each_add_up_and_none_is_made_twice(tmp_path, program, serve):
    big, asked = serve(large), messages(3)
    api.capture(tmp_path / "ws", [*program, asked[0]], upstream=big.url)
    (tmp_path / "inputs.txt").write_text("\n".join(asked))
    api.capture(tmp_path / "ws", [*program, "{{ input }}"], upstream=big.url, inputs=tmp_path / "inputs.txt")

    app = document(tmp_path, "agents/app/agent.yaml")["app"]
    assert (app["command"], app["folder"], "batch" in app) == ([*program, "{{ input }}"], "..", False)
    assert [(row["input"], row["expected"][-11:-7]) for row in rows(tmp_path, "app")] == [(m, m[-4:]) for m in asked]
    assert len(big.requests) == 9

    (tmp_path / "ws/evals/write/cases.jsonl").write_text("{}")
    with pytest.raises(api.PactError, match="has changed since the capture"):
        api.capture(tmp_path / "ws", [*program, "One more message"], upstream=big.url)
    assert len(big.requests) == 9


def test_a_later_capture_keeps_what_the_user_edited_or_writes_nothing(tmp_path, serve):
    records, small = [pair("Yes", text) for text in messages(9)], serve(large)
    from_log(tmp_path, records[:3])
    root = write(with_small(tmp_path, small), {"evals/answer/suite.yaml": "min_score: 0.5  # Ours.\nchecks: [equals]"})
    edited = {path: path.read_text() for path in (root / "models/catalog.yaml", root / "evals/answer/suite.yaml")}

    for count in (6, 9):
        from_log(tmp_path, records[:count])
        assert len(rows(tmp_path, "answer")) == count
    with pytest.raises(api.PactError, match="has changed since the capture"):
        from_log(tmp_path, [*records, pair("Yes", "Hello", model="other")])
    assert ({path: path.read_text() for path in edited}, len(rows(tmp_path, "answer"))) == (edited, 9)


def test_a_request_keeps_its_split_when_more_calls_change_the_template(tmp_path):
    def splits():
        return [row["split"] for row in sorted(rows(tmp_path, "answer"), key=lambda row: int(row["expected"]))]

    greeted = [pair(str(number), f"Please help: {text}") for number, text in enumerate(messages(30))]
    from_log(tmp_path, greeted)
    before, template = splits(), document(tmp_path, "agents/answer/step.yaml")["user"]
    result = from_log(tmp_path, greeted + [pair(str(number), f"Flat {number} is cold") for number in range(30, 90)])

    assert template.startswith("Please help: ") and [step.variables for step in result.steps] == [["input"]]
    assert splits()[:30] == before and len({*before}) == 3


def test_a_request_keeps_its_split_when_it_gains_a_call(tmp_path):
    records = [pair("Yes", text) for text in messages(12)]
    from_log(tmp_path, records)
    before = {row["input"]: row["split"] for row in rows(tmp_path, "answer")}
    trained = next(text for text, split in before.items() if split == "train")
    records.append(pair("billing", trained, system=ROUTE))
    with pytest.raises(api.PactError, match="all requests that reach `classify`"):
        from_log(tmp_path, records)
    assert [*api.open_workspace(tmp_path / "ws").cases] == ["answer"]
    from_log(tmp_path, [*records, pair("account", "Who am I?", system=ROUTE)])

    assert {row["input"]: row["split"] for row in rows(tmp_path, "answer")} == before
    assert {row["input"]: row["split"] for row in rows(tmp_path, "classify")} == {trained: "train", "Who am I?": "test"}


def test_too_few_test_requests_are_reported_at_once_and_resolve_spends_nothing(tmp_path, program, serve, command):
    big = serve(large)
    captured = command("capture", "--dest", "ws", "--upstream", big.url, "--", *program, *messages(8))
    tests = [row["split"] for row in rows(tmp_path, "app")].count("test")
    big.requests.clear()
    refused = command("resolve", str(with_small(tmp_path, big)), "--model", "small")

    for text in (" ".join(each.err.split()) for each in (captured, refused)):
        # 0.9 ** 51 is the first power under a tenth of 5%.
        assert "at least 35 test requests" in text and f"capture about {2 * (51 - tests)} more requests" in text
    assert ("pact resolve" in captured.err, refused.code, big.requests) == (False, 2, [])


def test_a_kill_loses_no_finished_call(tmp_path, program, serve):
    def until_the_eighth(request):
        if len(big.requests) == 8:
            os.killpg(process.pid, signal.SIGKILL)
        return large(request)

    big = serve(until_the_eighth)
    process = start(tmp_path, "capture", "--dest", "ws", "--upstream", big.url, "--", *program, *messages(5))
    wait_until(lambda: process.poll() is not None)
    process.communicate()
    assert [step.calls for step in api.capture(tmp_path / "ws").steps] == [3, 2, 2]


@pytest.mark.parametrize("batch", [False, True])
def test_a_request_that_was_cut_short_gives_way_to_its_repeat(tmp_path, program, serve, batch):
    def unsteady(request):
        return {1: "account", 2: failure(503), 7: failure(503)}.get(len(big.requests), large(request))

    big, asked = serve(large), messages(4)
    (inputs := tmp_path / "inputs.txt").write_text("\n".join(asked))

    def capture(folder):
        words = asked if batch else ["{{ input }}"]
        return api.capture(folder / "ws", program + words, upstream=big.url, inputs=None if batch else inputs)

    capture(calm := tmp_path / "calm")
    big.script = unsteady
    big.requests.clear()
    codes = [capture(tmp_path).exit_code for _ in range(3 if batch else 2)]

    assert codes == ([1, 1, 0] if batch else [1, 0])
    for suite in ("classify", "extract", "app"):
        assert rows(tmp_path, suite) == rows(calm, suite)


KILLED_AT_A_MOVE = """
import os, sys
from pathlib import Path
from pact_grid import api

def count(event, _):
    if event == "os.rename" and not moves.pop():
        os._exit(9)

api.capture(Path("warm"), files=[Path("more.jsonl")])
for number in range(1, 100):
    if not os.fork():
        moves = [False] + [True] * (number - 1)
        sys.addaudithook(count)
        api.capture(Path(f"ws{number}"), files=[Path("more.jsonl")])
        os._exit(0)
    if not os.wait()[1]:
        sys.exit(print(number))
"""


def test_a_capture_that_is_killed_as_it_writes_is_finished_by_the_next(tmp_path):
    def files_in(root):
        found = (path for path in root.rglob("*") if path.is_file() and ".pact" not in path.parts)
        return {path.relative_to(root).as_posix(): path.read_text() for path in found if path.name != "workspace.yaml"}

    from_log(tmp_path, [pair("Yes", "Is it so?")])
    more = write(tmp_path, {"more.jsonl": lines([pair("billing", "I paid twice", system=ROUTE)])}) / "more.jsonl"
    for number in range(1, 30):
        shutil.copytree(tmp_path / "ws", tmp_path / f"ws{number}")
    unharmed = int(finish(start(tmp_path, "-c", KILLED_AT_A_MOVE, program=[sys.executable])).out)
    whole = files_in(tmp_path / f"ws{unharmed}")

    assert unharmed > len(whole) > 6
    edited = shutil.copytree(tmp_path / f"ws{unharmed - 1}", tmp_path / "edited")
    with pytest.raises(api.PactError, match="has changed since the capture"):
        api.capture(write(edited, {"evals/answer/cases.jsonl": "{}"}))
    for number in range(1, unharmed):
        api.capture(killed := tmp_path / f"ws{number}", files=[more])
        assert files_in(killed) == whole
        assert all((tmp_path / f"ws{unharmed}/.pact" / path.name).exists() for path in killed.glob(".pact/*"))


@pytest.mark.parametrize("code", [0, 1])
def test_an_interrupt_ends_the_inputs_also_where_the_program_catches_it(tmp_path, program, serve, code):
    def interrupt_the_second_input(request):
        if len(big.requests) != 5:
            return large(request)
        process.terminate()
        return asyncio.sleep(60)

    big, catching = serve(interrupt_the_second_input), f"signal.signal(signal.SIGTERM, lambda *_: sys.exit({code}))"
    write(tmp_path, {"shop.py": f"import signal, sys\n{catching}\n{PROGRAM}", "inputs.txt": "\n".join(messages(3))})
    arguments = "capture", "--dest", "ws", "--upstream", big.url, "--inputs", "inputs.txt", "--", *program
    process = start(tmp_path, *arguments, program=[forked_pact()])

    assert (finish(process).code, len(big.requests)) == (128 + signal.SIGTERM, 5)
    api.capture(tmp_path / "ws", program, upstream=big.url, inputs=tmp_path / "inputs.txt")
    assert [len(row["calls"]) for row in rows(tmp_path, "app")] == [3, 3, 3]


def test_secrets_are_redacted_alike_in_all_of_a_request(tmp_path):
    key = "sk-" + "a1B2c3D4" * 4
    texts = [f"I am user{number}@example.org and my PIN is 482{number}" for number in range(6)]
    system = f"Answer the customer. Call the API with {key} or write to help@acme.example."
    result = from_log(tmp_path, [pair(f"Hello {text.split()[2]}", text, system=system) for text in texts])

    instructions = "Answer the customer. Call the API with {{ value }} or write to help@acme.example."
    assert document(tmp_path, "agents/answer/agent.yaml")["instructions"] == instructions
    (row,) = rows(tmp_path, "answer")
    assert (row["input"], row["expected"]) == ("I am [email-1] and my PIN is [key-2]", "Hello [email-1]")
    assert result.redacted == {"email": 6, "key": 12}
    assert not any(secret in everything_in(tmp_path / "ws") for secret in (key, "user1@", "is 4821"))
    api.capture(tmp_path / "ws", redact=["key"])
    assert rows(tmp_path, "answer")[0]["expected"] == "Hello user0@example.org"


def test_a_conversation_stays_in_one_split_and_its_examples_go_to_the_agent(tmp_path):
    shown, records = ["Hello?", said("Good day.")], []
    for number in range(20):
        first, reply = f"My name is number {number}", f"Welcome to you, dear number {number}"
        records += [pair(reply, *shown, first), pair("It is noon, I think.", *shown, first, said(reply), "The time?")]
    from_log(tmp_path, records)

    assert document(tmp_path, "agents/answer/agent.yaml")["examples"] == [{"input": "Hello?", "output": "Good day."}]
    cases = rows(tmp_path, "answer")
    splits = {row["input"]: row["split"] for row in cases if "input" in row}
    assert {row["turns"][0]["content"]: row["split"] for row in cases if "turns" in row} == splits
    assert (len(splits), len({*splits.values()})) == (20, 3)


def test_a_step_that_sees_only_the_latest_message_stays_with_the_conversation(tmp_path):
    records = []
    for number in range(20):
        first, reply, second = (
            f"I am customer {number}",
            f"Welcome, dear customer {number}",
            f"Where is parcel {number}?",
        )
        records += [pair("account", first, system=ROUTE), pair(reply, first), pair("shipping", second, system=ROUTE)]
        records.append(pair("It is on its way to you.", first, said(reply), second))
    from_log(tmp_path, records)

    routed = {row["input"]: row["split"] for row in rows(tmp_path, "classify")}
    talks = [row for row in rows(tmp_path, "answer") if "turns" in row]
    assert {turn["content"]: row["split"] for row in talks for turn in row["turns"][::2]} == routed
    assert len({*routed.values()}) == 3


def test_tool_calls_are_expected_and_the_tools_keep_their_order(tmp_path, serve):
    schema = {"type": "object", "properties": {"city": {"type": "string"}}}
    tools = [{"type": "function", "function": {"name": n, "description": "It.", "parameters": schema}} for n in "ba"]
    tools[0]["function"]["strict"] = True
    call = {"id": "c1", "type": "function", "function": {"name": "b", "arguments": '{"city": "Oslo"}'}}
    turns = [
        "Rain in Oslo?",
        said("") | {"tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": "no"},
    ]
    records = [pair(completion(None, tool_calls=[call]), turns[0], tools=tools, tool_choice="auto")]
    records.append(pair("It stays dry.", *turns, tools=tools, tool_choice="auto"))
    big, small = serve(lambda _: '{"reason": "", "meets": true}'), serve(lambda _: "It stays dry.")
    from_log(tmp_path, records, upstream=big.url)

    report = run(with_small(tmp_path, small), api.Selection(models=["big", "small"]))
    assert {cell.model: cell.score for cell in report.cells} == {"big": 1, "small": 0.5}
    sent = sorted(small.requests, key=lambda request: len(request["messages"]))
    assert sent == [record["request"] | {"model": "small"} for record in records]


def as_batch(records):
    given = [{"custom_id": f"r{n}", "url": "/v1/chat/completions", "body": r["request"]} for n, r in enumerate(records)]
    got = [
        {"custom_id": f"r{n}", "response": {"status_code": 200, "body": r["response"]}} for n, r in enumerate(records)
    ]
    return {"out.jsonl": lines(got[::-1]), "in.jsonl": lines(given)}


def as_traces(records):
    def span(number, record):
        system, asked = record["request"]["messages"]
        answer = record["response"]["choices"][0]["message"]["content"]
        attributes = {
            "gen_ai.request.model": "big",
            "gen_ai.system_instructions": json.dumps([{"type": "text", "content": system["content"]}]),
            "gen_ai.input.messages": json.dumps(
                [{"role": "user", "parts": [{"type": "text", "content": asked["content"]}]}]
            ),
            "gen_ai.output.messages": json.dumps(
                [{"role": "assistant", "parts": [{"type": "text", "content": answer}]}]
            ),
        }
        return {"traceId": f"a{number}", "spanId": "1", "attributes": attributes}

    return {
        "t.json": json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span(*e) for e in enumerate(records)]}]}]})
    }


def in_protocol(request, response):
    def convert(records):
        texts = [
            [*(m["content"] for m in r["request"]["messages"]), r["response"]["choices"][0]["message"]["content"]]
            for r in records
        ]
        return {
            "log.jsonl": lines({"request": request(s, u) | {"model": "big"}, "reply": response(a)} for s, u, a in texts)
        }

    return convert


FORMS = {
    "a list": lambda records: {"log.json": json.dumps(records, indent=2)},
    "bodies as text": lambda records: {"log.jsonl": lines({k: json.dumps(v) for k, v in r.items()} for r in records)},
    "a batch": as_batch,
    "traces": as_traces,
    "responses": in_protocol(
        lambda system, user: {"instructions": system, "input": user},
        lambda text: {"output": [{"type": "message", "role": "assistant", "content": [{"text": text}]}]},
    ),
    "messages": in_protocol(
        lambda system, user: {"system": system, "messages": [{"role": "user", "content": user}]},
        lambda text: {"content": [{"type": "text", "text": text}], "stop_reason": "end_turn"},
    ),
    "a stream": in_protocol(
        lambda system, user: pair("", user, system=system)["request"],
        lambda text: [{"choices": [{"delta": {"content": text}, "finish_reason": "stop"}]}],
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_of_log_gives_the_same_cases(tmp_path, form):
    files = FORMS[form]([pair(topic, text, system=ROUTE) for topic, text in TOPICS.items()])
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert api.capture(tmp_path / "ws", files=[tmp_path / name for name in files]).skipped == {}
    assert {row["expected"]: row["input"] for row in rows(tmp_path, "classify")} == TOPICS
    assert document(tmp_path, "agents/classify/step.yaml")["system"] == ROUTE


def test_two_spellings_of_a_models_name_are_one_model(tmp_path):
    from_log(tmp_path, [pair("Yes", "Hi"), pair("No", "Ho", model="BIG")])
    assert [row["labelled_by"] for row in rows(tmp_path, "answer")] == ["big", "big"]


def test_what_gives_no_case_is_counted_by_its_cause(tmp_path):
    failed = pair("", "Hi") | {"response": {"error": {"message": "busy"}}}
    (tmp_path / "log.jsonl").write_text(
        lines([pair("Yes", "Hi"), failed, pair("", "Ho"), pair("A", "He", n=2)]) + '{"req'
    )
    assert api.capture(tmp_path / "ws", files=[tmp_path / "log.jsonl"]).skipped == {
        "it got an error or no reply": 1,
        "its answer is empty, or was stopped by a filter": 1,
        "it asks for several answers at once": 1,
        "its line is cut off": 1,
    }


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("input,expected\na,b\n", "log.jsonl:1: not valid JSON"),
        ('{"a": 1}\n', "it holds no request or reply"),
        (lines([pair("A", "B")]) + "{oops}\n", "log.jsonl:2: not valid JSON"),
        (as_batch([pair("A", "B")])["out.jsonl"], "no input file of a batch"),
    ],
)
def test_a_file_that_is_no_log_is_refused_with_the_cause(tmp_path, command, text, cause):
    (tmp_path / "log.jsonl").write_text(text)
    refused = command("capture", "--dest", "ws", "--from", "log.jsonl")
    assert (refused.code, cause in refused.err) == (2, True), refused.err
    assert not (tmp_path / "ws").exists()


def test_label_puts_the_disagreements_first_and_a_review_takes_them_off(tmp_path, serve, command):
    from_log(tmp_path, [pair([*TOPICS][number % 3], text, system=ROUTE) for number, text in enumerate(messages(12))])
    tested = [row for row in rows(tmp_path, "classify") if row["split"] == "test"]
    wrong = [row["input"] for row in tested if row["expected"] != "billing"]
    run(with_small(tmp_path, serve(lambda _: "billing")), api.Selection(models=["small"]))

    assert f"{len(wrong)} disagreements, now first, in evals/classify/cases.xlsx" in command("-C", "ws", "label").out
    book = openpyxl.load_workbook(path := tmp_path / "ws/evals/classify/cases.xlsx")
    header, *cells = book.active.values
    shown = [(row[0], row[header.index("disagreement")]) for row in cells]
    assert (shown[: len(wrong)], len(shown)) == ([(text, "small: billing") for text in wrong], 12)

    book.active.cell(2, header.index("reviewed") + 1).value = "yes"
    book.save(path)
    (suite,) = command("-C", "ws", "label", "--json").json["suites"]
    assert [row["input"] for row in suite["disagreements"]] == wrong[1:]


def test_a_program_keeps_its_own_ray(monkeypatch):
    monkeypatch.setattr(psutil.Process, "environ", lambda _: {})
    program = ["sh", "-c", 'test -z "$RAY_ENABLE_AUTO_CONNECT"']

    assert asyncio.run(run_in_foreground(program, os.environ | NO_AUTO_START)) == 0
