"""An environment for each trial, a simulated user, and the state that they end in."""

import asyncio
import json
import os
import re
import shutil
import signal
from collections import Counter
from math import comb

import pytest
import yaml

from pact.errors import PactError
from pact.evidence.keys import keygen, read_signer
from pact.evidence.trust import read_trust
from pact_grid.evidence.replaying import PinnedCode, audit
from pact_grid.evidence.sealing import seal
from pact_grid.evidence.verifying import verify
from tests.support.commands import ROOT, finish, forked_pact, start, wait_until, workspace, write
from tests.support.forging import entries_of, facts, rechain, said, subject_of
from tests.support.grids import log_of, records, resume, run
from tests.support.model_server import completion, failure, question
from tests.support.scripts import answers, calling, tool_results
from tests.support.shops import BASKET, EMPTY, STOP, clerk, shop, shopper, task


@pytest.fixture
def make(tmp_path, serve):
    """Writes a shop. Its `agent` and `user` are then the two servers."""

    def write_shop(cases, agent_script=clerk, user_script=shopper, **fields):
        write_shop.agent, write_shop.user = serve(agent_script), serve(user_script)
        return shop(tmp_path, write_shop.agent.url, write_shop.user.url, cases, **fields)

    return write_shop


def graded(root):
    (cell,) = run(root).cells
    return cell.passed, cell.failed, cell.errors, cell.reused


def reasons(root):
    return [reason for entry in entries_of(log_of(root)) for reason in _reasons_in(entry.get("body"))]


def _reasons_in(body):
    return filter(None, body.get("reasons", ())) if isinstance(body, dict) else ()


def test_a_conversation_is_graded_by_the_state_that_it_leaves(make):
    wrong = {"user": "You want: plums", "state": EMPTY, "expected_state": EMPTY | {"items": ["figs"]}}
    root = make([task("pears", "figs"), wrong])

    assert graded(root) == (1, 1, 0, 0)
    assert reasons(root) == ['`items.0` is "plums", and should be "figs"']
    assert answers(root) == ["Done: 1", "Done: 1\n\nDone: 2"]
    (offered,) = make.agent.requests[0]["tools"]
    assert (offered["function"]["name"], offered["function"]["description"]) == ("add", "Put an item in.")
    assert list(offered["function"]["parameters"]["properties"]) == ["item"]
    assert "You want" not in json.dumps(make.agent.requests)
    heard = [message["content"] for message in max(make.user.requests, key=lambda r: len(r["messages"]))["messages"]]
    firsts = [text.partition("\n")[0] for text in heard[2:]]
    assert firsts == ["pears", "The agent says: Done: 1", "figs", "The agent says: Done: 2"]


def test_a_case_may_have_a_plain_input_a_first_message_and_its_states_in_files(make):
    files = {"state": "empty.yaml", "expected_state": "full.json"}
    root = make([files | {"input": "figs"}, files | {"input": "figs", "user": "You want: figs"}])
    write(root, {"empty.yaml": EMPTY, "full.json": json.dumps(EMPTY | {"items": ["figs"]})})

    assert graded(root) == (2, 0, 0, 0)
    assert len(make.user.requests) == 1


def test_without_an_environment_columns_called_user_and_state_are_only_columns(tmp_path, serve):
    cases = [{"input": "hi", "expected": "hi", "user": "guest", "state": "Ohio"}]

    assert graded(write(workspace(tmp_path, serve().url, cases), {"models/user.md": "m"})) == (1, 0, 0, 0)
    assert len(records(tmp_path)[0]["calls"]) == 1


def test_a_refusal_is_a_result_for_the_model_even_if_no_call_ever_works(make):
    root = make([task("tigers", reference_calls=[])])

    assert graded(root) == (1, 0, 0, 0)
    assert answers(root) == ["Done: Error: ValueError: we sell no animals"]


@pytest.mark.parametrize("bug", ["self.missing", "1 / 0", "self.items[9]", "next(iter(()))", "self.items = {len}"])
def test_a_broken_environment_gives_an_error_and_no_mark(make, bug):
    root = make(
        [task("tigers", reference_calls=[])], code=BASKET.replace('raise ValueError("we sell no animals")', bug)
    )
    write(root, {"basket.py": (root / "basket.py").read_text().replace("self.items.append(item)", "pass")})

    assert graded(root) == (0, 0, 1, 0)


@pytest.mark.parametrize(
    ("case", "code", "cause"),
    [
        (task("tigers"), BASKET, "the reference call `add` is refused: ValueError: we sell no animals"),
        (task(reference_calls=[{"name": "ad"}]), BASKET, "did you mean `add`"),
        (task(reference_calls=[{"name": "add", "args": {}}]), BASKET, "cannot read `reference_calls`"),
        (task("figs", state={"items": []}), BASKET, "it cannot be made of this `state`: KeyError: 'owner'"),
        (task("figs", state="nowhere.json"), BASKET, "there is no file `nowhere.json`"),
        (task("figs", expected_state=EMPTY), BASKET, "has both"),
        (task("figs"), BASKET.replace("def state", "def _state"), "its `state()` failed"),
        (task("figs"), "import uuid" + BASKET.replace("self.owner}", "uuid.uuid4()}"), "another `owner` each time"),
        (task("figs"), "def Basket(state): ...", "it is no class"),
    ],
)
def test_a_task_that_cannot_be_graded_is_refused_before_any_call(make, case, code, cause):
    with pytest.raises(PactError) as refused:
        run(make([case], code=code))

    assert cause in str(refused.value) and not make.agent.requests + make.user.requests


def test_a_script_needs_a_model_to_play_it_and_final_state_an_environment(make, command):
    root = make([task("figs")])
    cell = command("grid", "run", "--variant", "raw", "--json").cell
    (root / "models/user.md").unlink()

    assert (cell["verdict"], cell["reasons"]) == (
        "UNSUPPORTED",
        ["`final_state` needs an `environment`, and it has none"],
    )
    assert "[no-user]" in command("grid", "run").err


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (lambda _: STOP, "ended before it had asked for anything"),
        (lambda _: completion("I want", "length"), "was cut off"),
        (
            lambda _: failure(400, "maximum context length is 5 tokens", "context_length_exceeded"),
            "refused the request",
        ),
    ],
)
def test_a_user_who_breaks_the_script_makes_an_error_where_doing_nothing_would_pass(make, reply, cause):
    (cell,) = run(make([task("tigers", reference_calls=[])], user_script=reply)).cells

    assert (cell.passed, cell.failed, cell.errors) == (0, 0, 1)
    assert cause in cell.error_causes[0] and not make.agent.requests


def test_a_last_message_is_still_answered_and_so_is_the_question_that_it_leads_to(make):
    def careful(request):
        if question(request) == "figs":
            return "Are you sure?"
        return "Anything else?" if tool_results(request) else calling(("add", {"item": "figs"}))

    hasty = lambda request: ("yes" if "Are you sure?" in question(request) else "figs") + f" {STOP}"  # noqa: E731

    assert graded(make([task("figs")], careful, hasty)) == (1, 0, 0, 0)
    assert len(make.user.requests) == 2


@pytest.mark.parametrize(("profile", "turns", "verdict"), [({"user_turns": 3}, 3, "FAIL"), ({}, 20, "UNDECIDED")])
def test_turns_are_bounded_and_a_default_bound_fails_nobody(make, profile, turns, verdict):
    (cell,) = run(make([task("figs")], lambda _: "Pardon?", lambda _: "figs", profiles={"default": profile})).cells

    assert (len(make.agent.requests), cell.flags, cell.verdict) == (turns, {"max-turns": 1}, verdict)


def test_an_agent_that_runs_out_of_steps_fails_and_its_state_is_still_compared(make):
    root = make([task("figs")], lambda _: calling(("add", {"item": "figs"})), agent={"max_steps": 4})

    assert graded(root) == (0, 1, 0, 0)
    assert reasons(root) == ["the loop reached `max_steps`", '`items.1` is "figs", and should not be there']


def test_the_users_time_tokens_and_cost_are_the_runs_and_not_the_agents(tmp_path, serve, command):
    async def slow(request):
        await asyncio.sleep(0.2)
        return completion(shopper(request), usage=(1000, 1000))

    price = {"cost": {"input": 1, "output": 1}}
    agent, user = {"endpoint": serve(clerk).url} | price, {"endpoint": serve(slow).url}
    shop(tmp_path, agent, user, [task("figs")], agent={"budget": {"tokens": 100}})
    alone = command("grid", "plan", "--json").json
    assert alone["unpriced_models"] == ["u"] and "`u` has no price" in command("grid", "run", "--max-cost", "1").err
    write(tmp_path, {"models/catalog.yaml": {"m": agent, "u": user | price}})
    assert command("grid", "plan", "--json").json["cost_usd"] > alone["cost_usd"]

    report = run(tmp_path)

    (cell,), (record,) = report.cells, records(tmp_path)
    assert (cell.passed, cell.user, cell.input_tokens, cell.cost_usd) == (1, "u", 20, 24e-6)
    assert (report.model_calls, report.spent_usd) == (4, 4024e-6)
    assert [call.get("role") for call in record["calls"]] == ["user", None, None, "user"]
    assert record["seconds"] < sum(call["seconds"] for call in record["calls"]) - 0.39
    assert "simulated user" in command("trace").out
    assert "4000" in command("sql", "select sum(input_tokens + output_tokens) from calls where role = 'user'").out
    assert run(tmp_path, fresh=True, max_calls=3).cells[0].passed == 0


def test_a_served_user_has_an_engine_of_its_own_whose_memory_is_not_the_agents(tmp_path, serve, weights):
    root = shop(
        tmp_path, serve(lambda _: "No.").url, weights(), [task("figs")], profiles={"default": {"user_turns": 1}}
    )

    (cell,) = run(root).cells

    assert [each["binding"] for each in records(root, "engine")] == ["u (user)"]
    assert (cell.trials, cell.peak_rss_bytes) == (1, None)


def test_a_trial_is_reused_until_the_code_the_state_or_the_user_changes(make):
    root, cases = make([task("figs")]), "evals/main/cases.yaml"
    assert [graded(root), graded(root)] == [(1, 0, 0, 0), (1, 0, 0, 1)]

    assert graded(write(root, {cases: [task("figs", reference_calls=[])]})) == (0, 1, 0, 1)
    assert graded(write(root, {cases: [task("figs", state=EMPTY | {"owner": "staff"})]})) == (1, 0, 0, 0)
    assert graded(write(root, {"basket.py": BASKET.replace("append(item)", "append(item * 2)")})) == (1, 0, 0, 0)
    assert graded(write(root, {"profiles/default.yaml": {"user_settings": {"top_p": 0.5}}})) == (1, 0, 0, 0)
    assert graded(write(root, {"models/catalog.yaml": _catalog(make, name="other")})) == (1, 0, 0, 0)


def _catalog(make, **user):
    return {"m": {"endpoint": make.agent.url}, "u": {"endpoint": make.user.url, **user}}


def test_another_user_is_a_change_that_a_diff_and_a_lock_see(make, command):
    root = make([task("figs")], suite={"min_score": 0.01})
    assert command("resolve").code == 0 and command("resolve", "--check").code == 0
    before = run(root).run
    after = run(write(root, {"models/catalog.yaml": _catalog(make, name="other")})).run

    assert "the simulated user of suite main changed" in command("diff", before, after).out
    assert command("resolve", "--check").code == 1


def test_a_campaign_takes_such_tasks_and_a_measurement_leaves_their_user_out(make, weights, command):
    root = make([task(f"item{n}") for n in range(16)])

    assert command("optimize", "--optimizer", "random", "--budget", "300", "--json").json["model_calls"]
    write(root, {"models/catalog.yaml": _catalog(make) | {"m": weights()}})
    assert "its simulated user would be measured too" in command("measure").err


def test_pass_hat_k_is_what_the_scripts_imply(make):
    """The agent obeys on so many of each case's four tries."""
    obeys, tries = {"figs": 4, "pears": 3, "plums": 2, "limes": 0}, Counter()

    def flaky(request):
        tries[item := question(request)] += not tool_results(request)
        return clerk(request) if tool_results(request) or tries[item] <= obeys[item] else "No."

    (cell,) = run(make([*map(task, obeys)], flaky, suite={"repeats": 4})).cells

    assert cell.pass_hat_k == pytest.approx({1: 9 / 16, 2: (6 + 3 + 1) / 24, 3: (4 + 1) / 16, 4: 1 / 4})
    assert cell.pass_hat_k[2] == pytest.approx(sum(comb(n, 2) for n in obeys.values()) / comb(4, 2) / 4)


def test_64_trials_at_once_share_no_state_not_even_in_the_class_or_the_module(tmp_path, serve):
    code = BASKET.replace("class Basket:", "SEEN = []\nclass Basket:\n    kept = []")
    code = code.replace("return self._count()", "SEEN.append(1), self.kept.append(1)\n        return self._count()")
    code = code.replace("len(self.items)", "[len(self.items), len(SEEN), len(self.kept)]")
    halfway = asyncio.Barrier(64)

    async def together(request):
        if tool_results(request):
            await asyncio.wait_for(halfway.wait(), 60)
        return clerk(request)

    agent = {"endpoint": (server := serve(together)).url, "limits": {"concurrency": 64}}
    cases = [task(f"a{n}", f"b{n}", state="empty.yaml") for n in range(32)]
    root = write(shop(tmp_path, agent, serve(shopper).url, cases, code, suite={"repeats": 2}), {"empty.yaml": EMPTY})

    assert graded(root) == (64, 0, 0, 0) and server.most_in_flight == 64
    assert set(answers(root)) == {"Done: [1, 1, 1]\n\nDone: [2, 2, 2]"}


def test_a_bar_that_doing_nothing_meets_proves_nothing_of_an_agent_that_does_no_better(make, command):
    cases = [task(f"item{n}") for n in range(10)] + [task(f"none{n}", reference_calls=[]) for n in range(40)]
    idle = lambda request: f"Sorry, no {question(request)}."  # noqa: E731
    able = lambda request: clerk(request) if "item" in question(request) else idle(request)  # noqa: E731
    root = make(cases, idle, suite={"min_score": 0.5})

    (lazy,) = run(root).cells
    shown = command("report").out
    make.agent.script = able
    (working,) = run(root, fresh=True).cells

    assert (lazy.verdict, lazy.score, lazy.controls, lazy.proven) == ("PASS", 0.8, {"nothing": 0.8}, False)
    assert "doing nothing scores 80.0%" in shown and "doing nothing meets the bar" in shown
    assert (working.score, working.proven) == (1, True)


@pytest.mark.parametrize(
    "suite", [{"min_score": 0.3}, {"min_score": 0, "checks": [{"metric": "final_state", "min_score": 0.3}]}]
)
def test_an_agent_that_scores_below_doing_nothing_is_not_proven_though_it_does_its_tasks(make, suite):
    cases = [task(f"item{n}") for n in range(8)]
    cases += [task(f"{kind}{n}", reference_calls=[]) for kind in ("none", "itemless") for n in range(12)]
    eager = lambda request: clerk(request) if "item" in question(request) else f"Sorry, no {question(request)}."  # noqa: E731

    (cell,) = run(make(cases, eager, suite=suite)).cells

    assert (cell.verdict, cell.score, cell.controls) == ("PASS", 20 / 32, {"nothing": 0.75})
    assert not cell.proven and "doing nothing meets the bar" in cell.doubts["constant"]


def test_a_judge_reads_both_sides_of_the_conversation(make, serve):
    judge = serve(lambda _: '{"reason": "So.", "meets": true}')
    root = make([task("figs", "pears")], suite={"checks": [{"metric": "rubric", "criteria": "Polite.", "judge": "j"}]})

    assert graded(write(root, {"models/catalog.yaml": _catalog(make) | {"j": {"endpoint": judge.url}}}))[0] == 1
    shown = re.sub(r"(\s|</?data-\w+>)+", " ", question(judge.requests[0]))
    assert "user: figs assistant: Done: 1 user: pears" in shown


def test_pact_run_makes_it_with_no_state(make, command):
    make([task("figs")], code=BASKET.replace("self, state", f"self, state={EMPTY}"))

    assert command("run", "bot", "figs").out.strip() == "Done: 1"


def test_it_works_through_frameworks_and_their_own_loops(make):
    adapters = ["reference", "pydantic-ai", "pydantic-ai:native"]

    report = run(make([task("figs", "pears")], matrix={"adapters": adapters}))

    assert {cell.adapter: cell.passed for cell in report.cells} == dict.fromkeys(adapters, 1)


def test_the_members_of_a_team_that_name_it_share_one(make):
    member = {"instructions": "Add it.", "environment": "basket.py:Basket"}
    team = {"environment": None, "pattern": "pipeline", "members": [member | {"name": name} for name in "ab"]}
    adding = lambda request: "Done." if tool_results(request) else calling(("add", {"item": "figs"}))  # noqa: E731

    assert graded(make([task("figs", "figs", user="You want: figs")], adding, agent=team)) == (1, 0, 0, 0)


def test_a_run_that_is_killed_in_mid_conversation_goes_on_from_there(make):
    hangs = [True]

    async def pausing(request):
        if hangs and "Done: 1" in question(request):
            await asyncio.sleep(2.05)  # A trial's steps are logged once it has lasted two seconds.
        while hangs and "Done: 2" in question(request):
            await asyncio.sleep(0.05)
        return shopper(request)

    root = make([task("figs", "pears", "plums")], user_script=pausing)
    process = start(root, "grid", "run", program=[forked_pact()])
    try:
        wait_until(lambda: (records(root, "steps") and len(make.user.requests) == 3) or process.poll() is not None)
    finally:
        os.killpg(process.pid, signal.SIGKILL)
    assert finish(process).code == -signal.SIGKILL
    hangs.clear()

    assert resume(root).cells[0].passed == 1
    assert answers(root) == ["Done: 1\n\nDone: 2\n\nDone: 3"]
    assert sum(question(request) == "figs" for request in make.agent.requests) == 2


@pytest.mark.parametrize(("result", "asked"), [("len(self.items)", 2), ("id(self), __import__('time').time()", 4)])
def test_a_trial_that_broke_off_starts_again_only_if_its_results_cannot_be_had_again(make, result, asked):
    down = [True]
    failing = lambda request: failure(400) if down and question(request) == "pears" else clerk(request)  # noqa: E731
    root = make([task("figs", "pears")], failing, code=BASKET.replace("len(self.items)", result))
    assert run(root).cells[0].errors == 1
    down.clear()

    assert resume(root).cells[0].passed == 1
    assert sum(question(request) == "figs" for request in make.agent.requests) == asked


def test_a_seal_verifies_without_the_environments_code_and_not_with_another_state(make, tmp_path_factory):
    keygen(key := tmp_path_factory.mktemp("keys") / "key")
    run(root := make([task("figs", "pears"), task("plums", reference_calls=[])]))
    (root / "basket.py").write_text("raise SystemExit")

    def verified():
        seal(subject_of(root), read_signer(key))
        return verify(subject_of(root).exhibit(), read_trust(key.with_suffix(".pub")))

    assert (facts(found := verified()), found.replayed) == (("ok", "ok", "ok", "trusted"), 2)

    entries = entries_of(log_of(root))
    passed = next(entry for entry in entries if entry["record"].get("status") == "passed")
    passed["body"]["events"][-1]["changes"] = []
    rechain(log_of(root), entries)

    assert facts(found := verified())[2] == "failed" and "the log has `status`" in said(found)


def test_a_pack_carries_the_code_the_state_and_the_user(make, command, tmp_path_factory):
    write(make([task("figs", state="data/empty.yaml")]), {"data/empty.yaml": EMPTY})
    pack, there = tmp_path_factory.mktemp("out") / "shop.zip", tmp_path_factory.mktemp("there") / "shop"

    assert command("pack", "export", "--suite", "main", "-o", pack).code == 0
    done = command("pack", "import", pack, "--dest", there)

    assert done.code == 0 and "basket.py:Basket" in done.out
    assert graded(there) == (1, 0, 0, 0)


@pytest.mark.parametrize("format", ["ossa", "goose-recipe", "pydantic-ai-spec"])
def test_an_export_reports_the_environment_as_lost(make, command, format):
    make([task("figs")])

    done = command("export", "bot", "--to", format, "-o", "out", "--json")

    assert "/agents/bot/environment" in [each["path"] for each in done.json["lost"]]


def test_the_example_shop_passes_a_clerk_who_knows_each_task_and_fails_one_who_only_talks(tmp_path, serve):
    shutil.copytree(ROOT / "examples/shop", root := tmp_path / "shop", ignore=shutil.ignore_patterns(".pact"))
    cases = yaml.safe_load((root / "evals/tasks/cases.yaml").read_bytes())
    by_script, by_id = {case["user"]: case["id"] for case in cases}, {case["id"]: case for case in cases}

    def customer(request):
        return STOP if request["messages"][2:] else by_script[request["messages"][0]["content"].rpartition("\n")[2]]

    def knowing(request):
        calls = [(call["name"], call["arguments"]) for call in reversed(by_id[question(request)]["reference_calls"])]
        return calling(*calls) if calls and not tool_results(request) else "Done."

    scripts = {"knowing": knowing, "talking": lambda _: "Done.", "customer": customer}
    settings = {"models": {"user": "customer"}, "matrix": {"models": ["knowing", "talking"]}}
    catalog = {name: {"endpoint": serve(script).url} for name, script in scripts.items()}

    cells = run(write(root, {"workspace.yaml": settings, "models/catalog.yaml": catalog})).cells

    assert [(cell.passed, cell.trials, cell.controls) for cell in cells] == [
        (n, 24, {"nothing": 5 / 24}) for n in (24, 5)
    ]


@pytest.mark.parametrize("number", [123456789012345678, 2**63 + 1])
@pytest.mark.parametrize("table", ["cases.yaml", "cases.jsonl"])
def test_a_long_id_stays_a_number_in_states_and_calls_and_a_quoted_one_stays_text(tmp_path, serve, table, number):
    server = serve(lambda request: "Done." if request["messages"][-1]["role"] == "tool" else calling(add))
    add = ("add", {"item": number})
    calls, first = [{"name": "add", "arguments": add[1]}], {"items": [number - 1], "owner": str(number)}
    last = first | {"items": [number - 1, number]}
    ends = [{"reference_calls": calls}, {"expected_state": last}, {"expected_state": "last.json"}]
    cases = [{"input": f"Add it {at}.", "state": first, "expected_tools": calls} | end for at, end in enumerate(ends)]
    code = BASKET.replace("item: str", "item: int").replace(
        "return len(self.items)", "return sum(self.items) % len(self.owner)"
    )
    shop(tmp_path, server.url, server.url, cases, code, suite={"checks": ["final_state", "tool_called"]})
    write(tmp_path, {"last.json": json.dumps(last)})
    if table == "cases.jsonl":
        (tmp_path / "evals/main/cases.yaml").unlink()
        write(tmp_path, {f"evals/main/{table}": "\n".join(map(json.dumps, cases))})

    assert run(tmp_path).cells[0].passed == 3
    assert audit(log_of(tmp_path), "log", PinnedCode(tmp_path), {}).findings == []
