"""`escalate`: what a stage hands on, and what a cell of several models reports."""

import math

import pytest

from pact.errors import PactError
from pact.harness.cascade import confidence_of
from pact_grid.asking import ask
from pact_grid.exchange.training_rows import transcript_rows
from pact_grid.plan.matrix import Selection
from pact_grid.report.trials import PastRun
from pact_grid.runner.runs import plan_grid
from pact_grid.workspaces import open_workspace
from tests.support.cascades import sure
from tests.support.commands import workspace, write
from tests.support.embedder import WordEmbedder
from tests.support.grids import number, records, resume, run, store_of
from tests.support.model_server import completion, failure, question
from tests.support.scripts import answers, calling, streamed, tool_results

TO_BIG = {"to": "big", "below": 0.8}


def unsure_of_a_quarter(request):
    return sure(question(request), 0.9) if number(request) % 4 else sure("wrong", 0.5)


class Pair:
    """A workspace on the model `small`, whose agent hands on to `big`. Their calls cost $10 and $100."""

    def __init__(self, root, serve):
        self.root, self.small, self.big = root, serve(unsure_of_a_quarter), serve(question)
        self.embedder = WordEmbedder(self.big)

    def write(self, cases=8, suite=None, **agent):
        models = {
            "small": {"endpoint": self.small.url, "cost": {"input": 1e6, "output": 0}},
            "big": {"endpoint": self.big.url, "cost": {"input": 1e7, "output": 0}},
            "e": self.embedder.entry,
        }
        workspace(self.root, models, cases, {"escalate": TO_BIG} | agent, suite, matrix={"models": ["small"]})
        write(self.root, {"models/embedder.txt": "e"})

    def cell(self, *arguments, **fields):
        self.write(*arguments, **fields)
        return run(self.root).cells[0]

    def confidences(self):
        return sorted((record["confidences"] for record in records(self.root)), key=str)


@pytest.fixture
def pair(tmp_path, serve, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    return Pair(tmp_path, serve)


def test_what_the_small_model_is_unsure_of_is_handed_on_and_both_are_paid_for(tmp_path, pair, command):
    cell = pair.cell()

    assert (cell.score, cell.escalated, cell.escalates_to, cell.cost_usd) == (1, 0.25, ("big",), 8 * 10 + 2 * 100)
    assert pair.confidences() == [[0.5, None]] * 2 + [[0.9]] * 6
    assert all(each["logprobs"] for each in pair.small.requests)
    assert [("logprobs" in each, len(each["messages"])) for each in pair.big.requests] == [(False, 2)] * 2
    assert "hands 25.0% on to big" in command("report").out
    assert "confidence 0.5, then not weighed" in command("trace", "--case", "case 4").out
    again = run(tmp_path).cells[0]
    assert (again.reused, again.escalated, again.cost_usd) == (8, 0.25, cell.cost_usd)
    assert command("keygen", "-o", key := tmp_path / "key").code == command("seal", "--key", key).code == 0
    assert command("verify", "--trust", f"{key}.pub").code == 0
    assert pair.cell(escalate=TO_BIG | {"below": 0.5}).score == 0.75


def test_a_resume_does_not_ask_the_first_stage_again(tmp_path, pair):
    pair.big.script = lambda _: failure(400)
    assert pair.cell().errors == 2

    pair.big.script = question
    cell = resume(tmp_path).cells[0]

    assert (cell.score, cell.escalated, cell.cost_usd) == (1, 0.25, 280)
    assert sum(question(each).startswith("case") for each in pair.small.requests) == 8


@pytest.mark.parametrize(
    "broken",
    ["neither", "", completion("case 0", "length"), calling(("nothing", {})), "too long"],
    ids=["outside the choices", "empty", "cut off", "an unknown tool", "too long a prompt"],
)
def test_a_reply_that_breaks_the_contract_is_handed_on_with_no_log_probabilities(pair, broken):
    refusal = "This model's maximum context length is 8 tokens", "context_length_exceeded"
    pair.small.script = lambda r: "case 1" if number(r) else failure(400, *refusal) if broken == "too long" else broken

    cell = pair.cell(2, escalate={"to": "big"}, choices=["case 0", "case 1"], settings={"max_tokens": 9})

    assert (cell.score, cell.escalated, cell.flags, cell.cost_usd is None) == (1, 0.5, {}, False)
    assert {(len(each["messages"]), "logprobs" in each) for each in pair.small.requests} == {(2, False)}


def test_a_server_that_gives_no_log_probabilities_is_an_error_and_no_score(pair):
    pair.small.script = question

    cell = pair.cell(2)

    assert (cell.verdict, cell.errors, pair.big.requests) == ("UNDECIDED", 2, [])
    assert "`small` gave no log probabilities" in cell.error_causes[0]


def test_a_provider_that_is_known_to_give_none_is_refused_before_any_call(tmp_path):
    models = {"small": {"provider": "anthropic/claude-haiku-4-5"}, "big": "http://127.0.0.1:9/v1"}
    workspace(tmp_path, models, agent={"escalate": TO_BIG}, matrix={})

    (cell,) = plan_grid(open_workspace(tmp_path), store_of(tmp_path), Selection(dry=True)).cells

    assert "gives no log probabilities" in cell.unsupported[0]


def test_the_calls_of_an_unsure_reply_never_run_and_a_stage_that_was_trusted_keeps_the_input(tmp_path, pair):
    def small(request):
        if results := tool_results(request):
            return results[0]
        return sure(calling(("pay", {"by": "small"})), 0.9 if number(request) else 0.5)

    pair.small.script = small
    pair.big.script = lambda request: " ".join(tool_results(request)) or calling(("pay", {"by": "big"}))
    canned = [{"arguments": {"by": by}, "result": f"paid by {by}"} for by in ("small", "big")]

    cell = pair.cell(2, tools={"pay": {"description": "Pays.", "canned": canned}})

    assert (answers(tmp_path), cell.escalated) == (["paid by big", "paid by small"], 0.5)
    assert (len(pair.small.requests), len(pair.big.requests)) == (3, 2)


CASES = """input,expected,split
card lost,lost,train
change pin,pin,train
new pin,pin,train
fee abroad,fee,train
card lost today,lost,test
card pin,pin,test
pin lost,fee,test
"""


def test_a_chain_goes_from_the_examples_to_the_own_model_and_only_that_has_a_shortlist(pair):
    pair.small.script = lambda request: sure("pin", 0.9 if question(request) == "card pin" else 0.1)
    pair.big.script = lambda _: "fee"
    examples = {"from": "train", "nearest": 3, "answer": "nearest"}

    cell = pair.cell(
        CASES, examples=examples, shortlist=True, choices=["lost", "pin", "fee"], escalate=[{"below": 0.2}, TO_BIG]
    )

    assert (cell.model, cell.score, cell.escalated, cell.escalates_to) == ("small", 1, 2 / 3, ("small", "big"))
    assert pair.confidences() == [[0, 0.1, None], [0, 0.9], [pytest.approx(2 / math.sqrt(6), abs=1e-4)]]
    assert "lost, pin, fee" in str(pair.big.requests) and "lost, pin, fee" not in str(pair.small.requests)


def test_examples_that_hand_on_to_a_named_model_need_no_other(pair):
    pair.big.script = lambda request: "pin" if question(request) == "card pin" else "fee"

    cell = pair.cell(CASES, examples={"nearest": 1, "answer": "nearest"}, escalate={"to": "big", "below": 0.2})

    assert (cell.model, cell.score, cell.cost_usd, pair.small.requests) == ("e", 1, 200, [])


def test_in_real_use_a_reply_that_is_handed_on_is_never_shown(tmp_path, pair):
    pair.write()
    pair.big.script, shown = lambda request: streamed(question(request)), []

    assert ask(open_workspace(tmp_path), "bot", "case 0", write=shown.append).output == "case 0"
    assert "".join(shown).strip() == "case 0"


def test_a_reply_that_was_handed_on_is_nothing_to_train_on(tmp_path, pair):
    pair.write(1)

    (trial,) = PastRun(store_of(tmp_path), run(tmp_path).run).trials()

    assert [row["messages"][-1]["content"] for row in transcript_rows(trial.replayed())] == ["case 0"]


def test_an_estimate_counts_every_stage(tmp_path, pair):
    def tokens(**agent):
        pair.write(**agent)
        return plan_grid(open_workspace(tmp_path), store_of(tmp_path), Selection()).input_tokens

    assert tokens() == pytest.approx(2 * tokens(escalate=[]), abs=1)


def test_a_first_token_cannot_be_timed(pair):
    cell = pair.cell(contract={"evals": ["main"], "slo": {"ttft": {"p95": "1s"}}})

    assert cell.verdict == "UNSUPPORTED" and "`ttft` cannot be measured" in cell.reasons[0]


@pytest.mark.parametrize(
    ("escalate", "said"),
    [
        ({"to": "bgi"}, "unknown model `bgi`"),
        ({"below": 0.5}, "has no `to`"),
        ([TO_BIG, {"below": 0.5}], "only the first"),
        ({"to": "big", "below": 80}, "below"),
        ({"to": "big", "under": 0.5}, "unknown field `under`"),
    ],
)
def test_a_stage_that_cannot_work_is_refused(tmp_path, pair, escalate, said):
    pair.write(escalate=escalate)

    with pytest.raises(PactError, match=said) as raised:
        open_workspace(tmp_path)

    assert "agents/bot/agent.yaml" in str(raised.value)


def test_confidence_is_the_probability_of_the_answer_without_the_reasoning():
    tokens = [("<think>no", -9), ("</think>", -1), ("n", math.log(0.5)), ("o", math.log(0.4))]

    assert confidence_of(tokens, "no") == 0.2
    assert confidence_of(tokens) == pytest.approx(0.2 * math.exp(-10))
