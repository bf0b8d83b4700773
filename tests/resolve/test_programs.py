"""A captured program's steps: the search for their bindings, the proof on the whole program, and `pact exec`."""

import json
import re
import shutil
import signal
import sys
from collections import Counter

import psutil
import pytest

from pact_grid import api
from tests.support import stand_in_engine
from tests.support.commands import finish, forked_pact, pact, start, write
from tests.support.model_server import ModelServer, completion, failure, question
from tests.support.programs import answers_of, exported

DESK = """
import http.client, json, os, sys
_, _, host, path = os.environ["OPENAI_BASE_URL"].split("/", 3)
connection = http.client.HTTPConnection(host)

def ask(system, text):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": text}]
    connection.request("POST", f"/{path}/chat/completions", json.dumps({"model": "big", "messages": messages}))
    return json.load(connection.getresponse())["choices"][0]["message"]["content"]

for ticket in sys.stdin.read().splitlines() if sys.argv[1:] == ["-"] else open("tickets.txt").read().splitlines():
    team = ask("Name the team.", ticket)
    address = json.loads(ask("Find the address.", ticket))["address"]
    print(team, ask("Write a reply.", f"The team {team} writes to {address} about this: {ticket}"))
"""
TICKETS = [f"Ticket {number} is from user{number}@example.com" for number in range(120)]
STEPS = {"Name the team.": "team", "Find the address.": "address", "Write a reply.": "reply"}


def right(step, text):
    number, address = int(re.search(r"Ticket (\d+)", text)[1]), re.search(r"from (\S+)", text)[1]
    answers = {"team": ("billing", "sales")[number % 2], "address": json.dumps({"address": address})}
    return answers.get(step, f"Dear {address}, we have looked into your ticket {number}, and all is well."), number


class Models(ModelServer):
    """`big` is always right. `small` is where `faults[step](number, answer)` gives nothing."""

    def __init__(self):
        super().__init__(self._answer)
        self.faults = {}

    def _answer(self, request):
        if not (step := STEPS.get(request["messages"][0]["content"])):
            meets = "all is well" in question(request).partition("The answer to grade")[2]
            return completion(json.dumps({"reason": "So.", "meets": meets}), usage=(len(question(request)) // 4, 40))
        answer, number = right(step, question(request))
        wrong = request["model"] == "small" and self.faults.get(step, lambda *_: None)(number, answer)
        return wrong or completion(answer, usage=(100, 10))

    def asked(self):
        steps = ((each["model"], STEPS.get(each["messages"][0]["content"])) for each in self.requests)
        return Counter(each for each in steps if each[1])


@pytest.fixture(scope="module")
def captured(tmp_path_factory):
    models, root = (
        Models(),
        write(tmp_path_factory.mktemp("desk"), {"desk.py": DESK, "tickets.txt": "\n".join(TICKETS)}),
    )
    done = pact(root, "capture", "--dest", "ws", "--upstream", models.url, "--", sys.executable, "-S", "desk.py")
    assert done.code == 0, done.err
    prices = {"big": {"input": 10, "output": 100}, "small": {"input": 1, "output": 10}}
    write(root, {"ws/models/catalog.yaml": {name: {"endpoint": models.url, "cost": prices[name]} for name in prices}})
    yield root, models
    models.close()


@pytest.fixture
def desk(captured, tmp_path):
    root, models = captured
    models.faults = {"reply": lambda *_: "No idea what you mean by that, sorry."}
    models.requests.clear()
    return shutil.copytree(root, tmp_path / "desk"), models


def resolved(root, **request):
    project = api.Project(root / "ws")
    found, lock = api.resolve(
        project.load(), project.store(), api.ResolveRequest(**request), api.Selection(models=["small"])
    )
    return found.agents[0], lock


def moved(finding):
    return [step.moved for step in finding.program.steps]


@pytest.fixture(scope="module")
def locked(captured, tmp_path_factory):
    root, models = shutil.copytree(captured[0], tmp_path_factory.mktemp("locked") / "desk"), captured[1]
    models.faults = {"reply": lambda *_: "No idea what you mean by that, sorry."}
    models.requests.clear()
    return root, *resolved(root), models.asked()


def test_the_steps_that_agree_move_and_nothing_that_was_captured_is_asked_again(locked):
    _, finding, lock, asked = locked

    (entry,) = lock.bindings
    assert (entry.agent, entry.proven, entry.score, moved(finding)) == ("app", True, 1, [True, True, False])
    assert [(each.variant, each.model) for each in entry.steps.values()] == [("base", "small")] * 2
    assert (asked["small", "reply"], [model for model, _ in asked].count("big")) == (16, 0)
    program = entry.program
    assert (program.usd_per_1000_before, program.usd_per_1000_after) == pytest.approx((3 * 2, 2 + 2 * 0.2))
    assert (program.captured_model_calls_before, program.captured_model_calls_after) == (3000, 1000)


@pytest.mark.parametrize("step", ["name", "find", "write"])
def test_the_estimate_of_a_bound_program_is_near_what_its_run_spends(desk, step):
    (root, models), project = desk, api.Project(desk[0] / "ws")
    models.faults = {"reply": lambda _, answer: completion(f"{answer} Thanks.", usage=(100, 10))}
    path = root / "ws/agents/app/agent.yaml"
    path.write_text(path.read_text().replace(f"{step}: {step}", f"{step}: {{agent: {step}, model: small}}"))
    selection = api.Selection(agents=["app"])

    estimate = api.plan_grid(project.load(), project.store(), selection, api.Options(ray="off"))
    report = api.run_grid(project.load(), project.store(), selection, api.Options(ray="off"))

    # How much a judge writes cannot be known beforehand.
    assert 0.7 < estimate.cost_usd / report.spent_usd < (2 if step == "write" else 1.3)


def test_a_step_that_moved_is_run_and_exported_with_its_binding_and_the_programs_verdict(locked, desk):
    (root, models), (team, _, reply) = desk, (each.step for each in locked[1].program.steps)
    shutil.copy(locked[0] / "ws/pact.lock", root / "ws")

    def preface(step):
        text = api.export_agent(api.Project(root / "ws").load(), "python", api.ExportChoice(step)).text
        return " ".join(text.split('"""')[1].split())

    assert api.ask_agent(api.Project(root / "ws"), team, TICKETS[1])[0].output == "sales"
    assert models.asked() == {("small", "team"): 1}
    assert "on small" in preface(team) and "`app`, whose verdict with this binding is: PASS, proven" in preface(team)
    assert "on big" in preface(reply) and "It has no verdict" in preface(reply)
    path = root / f"ws/agents/{team}/agent.yaml"
    path.write_text(path.read_text().replace("Name the team.", "Name a team."))
    assert "on small" in preface(team) and "It has no verdict: the agent has changed" in preface(team)


def test_a_step_that_is_run_or_exported_refuses_an_input_without_the_programs_fixed_text(desk):
    root, models = desk[0] / "ws", desk[1]
    form = api.Project(root).load().workspace.agents["write"].step.user
    whole = f"The team sales writes to user1@example.com about this: {TICKETS[1]}"
    program = exported(root, agent="write").text
    greeted = [{"role": "user", "content": "Hello."}, {"role": "assistant", "content": "Hello."}]

    assert " about this: " in form and repr(form) in " ".join(program.split('"""')[1].split())
    for text, earlier in ((TICKETS[1], ()), (whole, greeted)):
        with pytest.raises(RuntimeError, match=r"measured only on messages of the form .*about this") as refused:
            answers_of(program, text, earlier=earlier)
        assert refused.value.reason == "input"
        with pytest.raises(api.PactError, match="unlike-the-step"):
            api.ask(api.Project(root).load(), "write", text, earlier=earlier)
    assert models.requests == []
    assert answers_of(program, whole, TICKETS[2])[0].startswith("Dear user1@")
    assert api.ask(api.Project(root).load(), "write", whole).output.startswith("Dear user1@")


def test_a_step_gets_back_the_last_newline_that_a_shell_drops(desk):
    root, models = desk[0] / "ws", desk[1]
    write(root, {"agents/name/step.yaml": {"system": "Name the team.", "user": "Ticket {{ text }}\n"}})

    assert api.ask(api.Project(root).load(), "name", TICKETS[1]).output == "sales"
    assert question(models.requests[-1]) == f"{TICKETS[1]}\n"


def test_the_log_of_the_whole_program_keeps_the_placeholders(locked):
    root, _, lock, _ = locked

    assert "@example.com" not in api.Project(root / "ws").store().log(lock.bindings[0].run).read_text()


@pytest.mark.parametrize(
    ("file", "old", "new", "cause"),
    [
        ("ws/agents/{step}/agent.yaml", "Name the team.", "Name a team.", "its strategy or tools changed"),
        ("desk.py", "print(team", "print(0, team", "its strategy or tools changed"),
        ("ws/evals/{step}/suite.yaml", "0.9", "0.99", "the model, contract or suite of a step's agent changed"),
        ("ws/models/catalog.yaml", "small", "tiny", "unknown model `small`"),
    ],
)
def test_the_lock_is_stale_once_what_a_step_rests_on_changes(locked, tmp_path, file, old, new, cause):
    root = shutil.copytree(locked[0], tmp_path / "desk", ignore=shutil.ignore_patterns(".pact"))
    assert api.stale_parts(api.Project(root / "ws").load()) == {"app": []}

    path = root / file.format(step=locked[1].program.steps[0].step)
    path.write_text(path.read_text().replace(old, new))

    assert api.stale_parts(api.Project(root / "ws").load()) == {"app": [cause]}


def test_steps_that_pass_alone_and_fail_together_do_not_both_move(desk):
    root, models = desk
    models.faults["team"] = lambda number, _: number % 4 == 0 and "legal"
    models.faults["address"] = lambda number, _: number % 4 == 1 and '{"address": "none"}'
    for path in root.glob("ws/evals/*/suite.yaml"):
        path.write_text(path.read_text().replace("0.9", "0.55"))

    finding, lock = resolved(root)

    assert (lock.bindings[0].proven, sum(moved(finding))) == (True, 1)
    assert "with it the whole program is not proven" in [step.why for step in finding.program.steps]


def test_a_step_stays_whose_answers_agree_and_yet_break_the_program(desk):
    root, models = desk
    models.faults["address"] = lambda _, answer: f"```json\n{answer}\n```"
    suite = root / "ws/evals/find/suite.yaml"
    suite.write_text(suite.read_text().replace("exact: true", "exact: false"))

    finding, lock = resolved(root)

    assert (lock.bindings[0].proven, moved(finding)) == (True, [True, False, False])
    assert (finding.program.steps[1].agreement, finding.program.steps[1].why) == (1, "the program fails with it")


def test_optimize_learns_a_variant_for_a_step_and_locks_it_only_once_accepted(desk):
    root, models = desk
    models.faults["team"] = lambda *_: len(models.requests[-1]["messages"]) == 2 and "legal"
    write(root, {"ws/workspace.yaml": {"models": {"judge": "big"}}})
    for step in ("find", "write"):
        path = root / f"ws/agents/{step}/agent.yaml"
        path.write_text(path.read_text().replace("model: big", "model: exactly big"))

    finding, lock = resolved(root, optimize=True)
    assert (lock, finding.recommended.proven, finding.recommended.level <= 0.025) == (None, True, True)

    finding, lock = resolved(root, accept_learned=True)
    assert (moved(finding), lock.bindings[0].accept_learned) == ([True, False, False], True)


def test_a_model_that_is_down_is_no_reason_for_a_step_to_stay(desk):
    root, models = desk
    models.faults = dict.fromkeys(STEPS.values(), lambda *_: failure(400))

    finding, lock = resolved(root)

    assert (lock, "in error" in finding.stopped) == (None, True)
    assert {step.agreement for step in finding.program.steps} == {None}


def test_a_judge_that_cannot_be_read_gives_no_agreement_and_the_keys_that_it_owes(desk, serve):
    root = desk[0]
    with (root / "ws/models/catalog.yaml").open("a") as catalog:
        catalog.write(f"vague: {{endpoint: '{serve(lambda _: 'Fine.').url}'}}\n")
    write(root, {"ws/workspace.yaml": {"models": {"judge": "vague"}}})
    for step in ("name", "find"):
        path = root / f"ws/agents/{step}/agent.yaml"
        path.write_text(path.read_text().replace("model: big", "model: exactly big"))

    done = pact(root, "resolve", "ws", "--model", "small")

    assert "agrees on 0 of 16 calls, with 16 in error" in done.err
    assert re.search(r"base on small +– +16 .*asked for `reason`, `meets`", done.out), done.out


def test_exec_sends_bound_calls_to_their_model_and_passes_on_the_streams_and_the_exit_code(locked, desk):
    root, models = locked[0], desk[1]
    models.faults["team"] = lambda number, _: number == 1001 and failure(400)
    script = f"{sys.executable} -S desk.py -; echo done >&2; exit 7"
    process = start(root, "exec", "-C", "ws", "--", "sh", "-c", script, program=[forked_pact()], stdin=-1)

    out, err = process.communicate("Ticket 1000 is from a@b.org\nTicket 1001 is from c@d.org\n", timeout=60)

    assert (process.returncode, [line.split()[0] for line in out.splitlines()]) == (7, ["billing", "sales"])
    assert re.fullmatch("warning: a call went to the program's own model: .*\ndone\n", err)
    asked = {("small", "team"): 2, ("big", "team"): 1, ("small", "address"): 2, ("big", "reply"): 2}
    assert models.asked() == asked


@pytest.mark.parametrize(("edit", "model"), [("ticket)", "small"), ("ticket + ' In French.')", "big")])
def test_exec_moves_no_step_once_the_source_is_edited_but_takes_new_data(locked, desk, monkeypatch, edit, model):
    (root, models), said = desk, list[str]()
    shutil.copy(locked[0] / "ws/pact.lock", root / "ws")
    monkeypatch.chdir(write(root, {"desk.py": DESK.replace("ticket)", edit), "tickets.txt": TICKETS[0]}))

    assert api.exec_program(api.Project(root / "ws"), [sys.executable, "-S", "desk.py"], say=said.append) == 0

    assert models.asked() == {(model, "team"): 1, (model, "address"): 1, ("big", "reply"): 1}
    assert any("no step is moved" in each for each in said) == (model == "big")


def test_exec_passes_on_a_signal(locked):
    script = "trap 'echo caught; exit 5' TERM; echo ready; while :; do sleep 0.05; done"
    process = start(locked[0], "exec", "-C", "ws", "--", "sh", "-c", script, program=[forked_pact()])
    assert process.stdout.readline() == "ready\n"

    process.send_signal(signal.SIGTERM)

    done = finish(process, 30)
    assert (done.code, done.out, done.err) == (5, "caught\n", "")


def test_exec_applies_the_lock_of_a_step_that_has_no_app(desk, monkeypatch):
    root, models = desk
    for folder in ("agents", "evals"):
        shutil.rmtree(root / "ws" / folder / "app")
    project, said = api.Project(root / "ws"), []
    api.resolve(project.load(), project.store(), selection=api.Selection(agents=["name"], models=["small"]))
    monkeypatch.chdir(write(root, {"tickets.txt": TICKETS[0]}))
    models.requests.clear()

    assert api.exec_program(project, [sys.executable, "-S", "desk.py"], say=said.append) == 0

    assert models.asked() == {("small", "team"): 1, ("big", "address"): 1, ("big", "reply"): 1}
    assert said == ["warning: the lock has each step's own proof, and none of the whole program"]


def test_exec_outlives_its_engine_starts_it_again_and_leaves_no_process(desk, tmp_path):
    root = desk[0]
    fatal, env = "Ticket 1001 is from c@d.org", stand_in_engine.install(tmp_path / "engine")
    entry = stand_in_engine.weights(tmp_path / "weights", says="billing", die_on=fatal)
    with (root / "ws/models/catalog.yaml").open("a") as catalog:
        catalog.write(f"served: {json.dumps(entry)}\n")
    for path in root.glob("ws/evals/*/suite.yaml"):
        path.write_text(path.read_text().replace("0.9", "0.2"))
    (locked,) = pact(root, "resolve", "ws", "--model", "served", "--engine", "vllm", "--json", env=env).json["bindings"]
    assert [step["engine"] for step in locked["program"]["steps"]] == ["vllm", None, None]
    desk_on = f"{sys.executable} -S desk.py -"
    is_back = f"echo 'Ticket 3 is from x' | {desk_on} | grep -q ^billing"
    script = f"echo '{fatal}' | {desk_on}; until {is_back}; do sleep 0.3; done"

    done = pact(root, "exec", "-C", "ws", "--", "sh", "-c", script, env=env, timeout=60)

    assert (done.code, done.out.split()[0]) == (0, "sales")
    assert [psutil.pid_exists(each["pid"]) for each in stand_in_engine.starts(entry)] == [False] * 3


def test_exec_without_a_lock_starts_nothing(desk):
    with pytest.raises(api.PactError, match="there is no lock"):
        api.exec_program(api.Project(desk[0] / "ws"), ["touch", str(desk[0] / "started")])

    assert not (desk[0] / "started").exists()


def test_a_program_that_takes_one_input_for_each_run_is_graded_by_its_steps(desk):
    root, models = desk
    write(root, {"few.txt": "\n".join(f"Ticket {number} is from Ann" for number in range(6))})
    command = "--", sys.executable, "-S", "desk.py", "-"
    assert pact(root, "capture", "--dest", "one", "--upstream", models.url, "--inputs", "few.txt", *command).code == 0
    shutil.copy(root / "ws/models/catalog.yaml", root / "one/models")
    path, project = root / "one/agents/app/agent.yaml", api.Project(root / "one")
    step = next(iter(project.load().workspace.agents["app"].app.steps))
    path.write_text(path.read_text().replace(f"{step}: {step}", f"{step}: {{agent: {step}, model: small}}"))
    models.faults["team"] = lambda *_: "legal"
    models.requests.clear()

    (cell,) = api.run_grid(project.load(), project.store(), api.Selection(agents=["app"])).cells

    assert (cell.verdict, cell.passed, cell.errors) == ("FAIL", 0, 0)
    assert models.asked() == {("small", "team"): cell.failed, ("big", "reply"): cell.failed}


def test_a_program_on_azure_is_captured_and_moved_and_its_client_that_cannot_be_seen_is_named(desk, monkeypatch):
    (root, models), said = desk, list[str]()
    source = DESK.replace('OPENAI_BASE_URL"]', 'AZURE_OPENAI_ENDPOINT"]').replace('"model": "big", ', "")
    source = source.replace("{path}/chat/completions", "{path}/openai/deployments/prod/chat/completions?api-version=1")
    source += f"def translate(): return OpenAI(base_url='{models.url}')\n"
    place = f"desk.py:{len(source.splitlines())} (127.0.0.1:{models.port})"
    shutil.rmtree(root / "ws")
    monkeypatch.chdir(write(root, {"desk.py": source}))
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", models.url.removesuffix("/v1"))
    answer = models.script
    monkeypatch.setattr(
        models, "script", lambda request: request.setdefault("model", "prod") and with_model(answer(request))
    )

    def with_model(reply):
        return reply | {"model": "gpt-4o-2024-08-06"} if isinstance(reply, dict) else reply

    found = api.capture(root / "ws", command := [sys.executable, "-S", "desk.py"])

    assert ([step.model for step in found.steps], found.unseen) == (["prod"] * 3, [place])
    assert f"PACT cannot see the calls of {place}" in api.show_captured(found).plain
    model = api.Project(root / "ws").load().catalog["prod"]
    assert (model.endpoint, model.cost.input) == (models.url.replace("/v1", "/openai/v1"), 2.5)
    with (root / "ws/models/catalog.yaml").open("a") as catalog:
        catalog.write(f"small: {{endpoint: '{models.url}', cost: {{input: 0.1, output: 0.1}}}}\n")
    done = pact(root, "resolve", "ws", "--model", "small")
    assert (done.code, re.findall(r"moves|stays", done.out)) == (0, ["moves", "moves", "stays"]), done.out
    assert place in done.out and "What the whole program costs is unknown." in done.out

    write(root, {"tickets.txt": TICKETS[0]})
    models.requests.clear()
    assert api.exec_program(api.Project(root / "ws"), command, say=said.append) == 0
    assert models.asked() == {("small", "team"): 1, ("small", "address"): 1, ("prod", "reply"): 1}
    assert said == [f"warning: PACT cannot see the calls of {place}, so they go where they went before"]

    with (root / "ws/agents/app/agent.yaml").open("a") as agent:
        agent.write("  slo: {cost: {mean: 1}}\n")
    with pytest.raises(api.PactError, match="so `cost` cannot be measured"):
        resolved(root)
