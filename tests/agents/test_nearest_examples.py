"""Examples that are picked for each input, shortlists, and answers that need no language model."""

import asyncio
import json

import numpy as np
import pytest

from pact.errors import PactError
from pact.evals.overlap import copy_key
from pact.harness.neighbours import Neighbours, with_lists_cut
from pact.harness.prompt import example_turns
from pact.ir.learning import Example
from pact.ir.tool import Function
from pact.loader.example_pools import are_examples_of, example_pool
from pact_grid.workers.vector_index import VectorIndex
from pact_grid.workspaces import open_workspace
from tests.support.commands import workspace, write
from tests.support.embedder import WordEmbedder
from tests.support.grids import resume, run
from tests.support.scripts import answers, calling, tool_results

CASES = """input,expected,split
my card is lost,lost,train
card stolen today,lost,train
change my pin,pin,train
what fee applies,fee,train
where is the branch,branch,validation
my card is lost again,lost,test
which fee applies abroad,fee,test
"""
NEAREST = {"from": "train", "nearest": 2}


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


class Bank:
    """A workspace whose model gives the answer of the last example that it is shown."""

    def __init__(self, root, serve):
        self.root, self.requests = root, []
        self.reply = lambda request: request["messages"][-2:][0]["content"]
        self.server = serve(lambda request: self.requests.append(request) or self.reply(request))
        self.embedder = WordEmbedder(self.server)

    def write(self, cases=CASES, suite=None, **agent):
        models = {"m": self.server.url, "e": self.embedder.entry}
        workspace(self.root, models, cases, {"examples": NEAREST} | agent, suite, matrix={"models": ["m"]})
        write(self.root, {"models/embedder.txt": "e"})

    def asked(self, question):
        return next(each for each in self.requests if each["messages"][-1]["content"] == question)


@pytest.fixture
def bank(tmp_path, serve):
    return Bank(tmp_path, serve)


def test_the_nearest_training_cases_are_shown_with_the_most_similar_last(tmp_path, bank):
    bank.write()

    assert run(tmp_path).cells[0].score == 1
    said = [each["content"] for each in bank.asked("my card is lost again")["messages"]]
    assert said[3:] == ["my card is lost", "lost", "my card is lost again"] and len(said) == 6
    assert "where is the branch" not in bank.embedder.texts


def test_a_second_run_embeds_nothing_and_verifying_needs_no_embedder(tmp_path, bank, command):
    bank.write()
    run(tmp_path)
    bank.embedder.texts.clear()

    assert run(tmp_path).cells[0].reused == 2
    assert run(tmp_path, fresh=True).cells[0].score == 1
    assert command("keygen", "-o", key := tmp_path / "key").code == command("seal", "--key", key).code == 0
    assert command("verify", "--trust", f"{key}.pub").code == 0
    assert [text for text in bank.embedder.texts if text in CASES] == []
    assert "what fee applies → fee" in command("trace", "--case", "abroad").out


def test_a_log_cannot_claim_an_example_that_the_pool_lacks():
    pool = ('{"input":"a","output":"1"}', '{"input":"b","output":"2"}')

    assert are_examples_of(pool, [{"input": "b", "output": "2"}], 1)
    assert not are_examples_of(pool, [{"input": "b", "output": "1"}], 1)
    assert not are_examples_of(pool, [*map(json.loads, pool)], 1)


def test_a_changed_file_is_a_changed_cell_and_a_resume_keeps_the_planned_one(tmp_path, bank):
    bank.write(examples={"from": "shots.csv", "nearest": 1})
    write(tmp_path, {"shots.csv": "input,output\nlost card,lost\nthe fee,fee\n"})
    assert not run(tmp_path, max_calls=1).finished
    write(tmp_path, {"shots.csv": "input,output\nlost card,lost\nthe fee,free\n"})

    assert resume(tmp_path).cells[0].score == 1
    (cell,) = run(tmp_path).cells
    assert (cell.reused, cell.score) == (0, 0.5)


def test_a_files_rows_have_an_output_or_calls_and_none_is_left_out_unseen(tmp_path, bank):
    rows = [{"input": "play jazz", "tool_calls": [{"name": "play", "arguments": {"what": "jazz"}}]}]
    rows += [{"input": "hi", "output": "Hello"}]
    bank.write(examples={"from": "shots.jsonl", "nearest": 1})
    (file := tmp_path / "shots.jsonl").write_text("\n".join(map(json.dumps, rows)))

    (cases,) = open_workspace(tmp_path).example_files.values()
    assert [*map(json.loads, example_pool([cases], [], "").lines)] == rows[::-1]
    file.write_text(file.read_text() + '\n{"input": "bye", "answr": "Bye"}')
    with pytest.raises(PactError, match=r"shots\.jsonl:3: the row cannot be an example"):
        open_workspace(tmp_path)


def test_a_test_case_is_never_an_example(tmp_path, bank):
    bank.write(examples={"from": "shots.csv", "nearest": 3})
    write(tmp_path, {"shots.csv": "input,output\nMy cárd is  lost — again!,lost\nlost pin,pin\n"})

    report = run(tmp_path)

    assert report.cells[0].score == 0 and "leaves out 1 row" in report.warnings[0]
    assert all("!" not in json.dumps(each["messages"]) for each in bank.requests)


@pytest.mark.parametrize(
    ("text", "other", "is_copy"),
    [
        ("I can't top-up, why?", "i can’t top up why", True),
        ("I can't pay at the café", "I cant pay at the cafe.", True),
        ("What is 3.5 + 1?", "What is 35 + 1?", False),
        ("Add 1 and -2", "Add 1 and 2", False),
        ("a + b", "a * b", False),
    ],
)
def test_a_copy_may_differ_in_punctuation_but_not_in_signs_or_numbers(text, other, is_copy):
    assert (copy_key(text) == copy_key(other)) == is_copy


def test_a_near_copy_among_the_examples_is_reported(tmp_path, bank):
    bank.write(examples={"from": "shots.csv", "nearest": 2})
    write(tmp_path, {"shots.csv": 'input,output\n"Hi, which fee applies abroad",fee\nmy pin is lost,pin\n'})

    assert run(tmp_path).cells[0].flags == {"near-copy": 1}


def test_searches_that_share_a_pass_find_what_a_full_sort_does():
    vectors = np.random.default_rng(0).standard_normal((300, 8), np.float32)
    index = VectorIndex(vectors, [str(row % 3) for row in range(300)])

    async def search():
        return await asyncio.gather(*(index.nearest(vectors[row], 4, [row]) for row in range(100)))

    for row, found in enumerate(asyncio.run(search())):
        cosines = vectors @ vectors[row] / np.linalg.norm(vectors, axis=1) / np.linalg.norm(vectors[row])
        _itself, *others = np.argsort(-cosines)
        rival = next(each for each in others if each % 3 != others[0] % 3)
        assert (found.rows, found.rival) == (others[:4], pytest.approx(cosines[rival], abs=1e-5))


def test_a_shortlist_offers_only_the_examples_labels(tmp_path, bank):
    bank.write(instructions="Say one of: fee, lost, pin.", shortlist=True, examples={"nearest": 1})

    assert run(tmp_path).cells[0].score == 1
    told = json.dumps(bank.asked("which fee applies abroad"))
    assert "Say one of: fee." in told and "lost" not in told


def test_examples_show_their_tool_calls_and_a_shortlist_offers_only_those_tools(tmp_path, bank):
    rows = [("play some jazz", "play", "jazz", "train"), ("rain in Oslo", "weather", "Oslo", "train")]
    rows += [("play some folk", "play", "folk", "test")]
    cases = [
        {"input": text, "expected_tools": json.dumps([{"name": name, "arguments": {"what": what}}]), "split": split}
        for text, name, what, split in rows
    ]
    tool = {"description": "Does it.", "parameters": {"type": "object"}, "canned": "ok"}
    tools = {"play": tool, "weather": tool}
    bank.write(cases, {"checks": ["tool_called"]}, tools=tools, shortlist=True, examples={"nearest": 1})
    bank.reply = lambda request: "Playing." if "ok" in tool_results(request) else calling(("play", {"what": "folk"}))

    assert run(tmp_path).cells[0].score == 1
    request = bank.asked("play some folk")
    (call,) = request["messages"][2]["tool_calls"]
    assert (call["function"]["name"], json.loads(call["function"]["arguments"])) == ("play", {"what": "jazz"})
    assert [each["function"]["name"] for each in request["tools"]] == ["play"]


def test_an_examples_arguments_are_shown_in_the_order_that_a_grammar_allows():
    place = {"properties": {"x": {}, "y": {}}}
    schema = {"properties": {"a": {}, "b": {"items": place}, "c": {}}, "required": ["c"]}
    call = {"name": "go", "arguments": {"other": 0, "b": [{"y": 2, "x": 1}], "a": 3, "c": 4}}
    tools = {"go": Function(description="Goes.", parameters=schema)}

    _, made, *_ = example_turns([Example(input="Go", tool_calls=[call])], tools)

    assert made["tool_calls"][0]["function"]["arguments"] == '{"c": 4, "a": 3, "b": [{"x": 1, "y": 2}], "other": 0}'


def test_the_examples_answer_with_no_language_model(tmp_path, bank):
    bank.write(examples=NEAREST | {"answer": "nearest"})

    (cell,) = run(tmp_path).cells

    assert (cell.model, cell.verdict, bank.requests, answers(tmp_path)) == ("e", "PASS", [], ["fee", "lost"])


def test_a_variants_examples_replace_the_agents_whole(tmp_path, bank):
    bank.write(examples=NEAREST | {"answer": "vote"}, variants={"asks": {"examples": {"nearest": 1}}})

    assert [(cell.variant, cell.model) for cell in run(tmp_path).cells] == [("base", "e"), ("asks", "m")]


def test_the_margin_is_to_the_nearest_other_answer_or_the_runner_up():
    examples = tuple(Example(input="", output=label) for label in "abb")
    near = Neighbours(examples, (0.8, 0.79, 0.79), 0.79)

    assert near.answer("nearest", "") == (examples[0], pytest.approx(0.01))
    assert near.answer("vote", "") == (examples[1], pytest.approx(0.2417, abs=1e-4))
    assert near._replace(similarities=(0.8, 0.7, 0.7)).answer("vote", "")[0] == examples[0]


@pytest.mark.parametrize(
    ("instructions", "cut"),
    [
        ("One of a, b, c or d. Prefer a.", "One of b, d. Prefer a."),
        ("Labels:\n- a: first\n  and more\n- b: second\n- c: third\nBe brief.", "Labels:\n- b: second\nBe brief."),
        ("Never confuse a and c.", "Never confuse a and c."),
    ],
)
def test_only_lists_of_labels_are_cut_from_the_instructions(instructions, cut):
    assert with_lists_cut(instructions, "abcd", "bd") == cut


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ({"cases": 3}, "no training case"),
        ({"examples": {"from": "absent.csv", "nearest": 1}}, "no table of examples at `absent.csv`"),
        ({"examples": {"from": "train"}}, "`nearest`"),
        ({"examples": {"nearest": 1, "answer": "best"}}, "vote"),
        ({"examples": [{"input": "a", "output": "b"}], "shortlist": True}, "`shortlist` needs examples that are"),
    ],
)
def test_what_could_never_work_is_refused_before_any_call(tmp_path, bank, written, said):
    bank.write(**written)

    with pytest.raises(PactError, match=said):
        run(tmp_path)
    assert bank.embedder.texts == []
