"""Retrievers that rank by an embedder, the mark for what they find, and an app's calls for embeddings."""

import re
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pact.errors import PactError
from pact.evals.cases import Case
from pact.evals.check import build_check
from pact.harness.events import Answer, Passage
from pact.harness.passages import are_passages_of, pieces
from pact.ir.resources import Retriever
from pact.ir.suite import CheckUse
from tests.support.commands import workspace, write
from tests.support.grids import log_of, resume, run
from tests.support.scripts import answers

TOPICS = ("dog|puppy", "pool|swim", "car|park")
DOCUMENTS = {"pets.md": "A dog costs 5.", "spa.md": "The pool closes at 6.", "travel.md": "Parking is free."}
CASES = "input,expected,expected_document\nMy puppy?,costs 5,pets.md\nSwimming?,at 6,spa.md\n"
APP = """
import json, os, sys, urllib.request
def post(route, **body):
    url = os.environ["OPENAI_BASE_URL"] + route
    return json.load(urllib.request.urlopen(url, json.dumps(body).encode()))
data = post("/embeddings", model="theirs", input=["a car", "a dog"])["data"]
packed = post("/embeddings", model="theirs", input="a pool", encoding_format="base64")["data"]
post("/chat/completions", messages=[{"role": "user", "content": "Hi"}])
print([each["embedding"] for each in data + packed])
"""


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))


class Topics:
    """An embedder with one dimension for each topic. It lists the vectors backwards, each with its index."""

    def __init__(self, server):
        self.texts, self.name, self.topics, self.url = [], "v1", TOPICS, server.url
        server.pages["/v1/embeddings"] = self

    def __call__(self, request):
        self.texts += request["input"]
        rows = [[float(bool(re.search(topic, text, re.I))) for topic in self.topics] for text in request["input"]]
        data = [{"index": at, "embedding": row} for at, row in enumerate(rows)]
        return {"data": data[::-1], "model": self.name, "usage": {"prompt_tokens": 1000 * len(rows)}}


@pytest.fixture
def hotel(tmp_path, serve, monkeypatch):
    """Writes a workspace whose model repeats its system message, and gives its embedder."""
    monkeypatch.setenv("EMBEDDER_KEY", "a-key-0123456789abcdef")
    server = serve(lambda request: request["messages"][0]["content"])
    embedder = Topics(server)

    def make(documents=DOCUMENTS, cases=CASES, entry=None, agent=None, named="e", **retriever):
        retriever = {"documents": documents, "top": 1, "rank_by": "embedder"} | retriever
        priced = {"endpoint": server.url, "cost": {"input": 1, "output": 0}, "api_key_env": "EMBEDDER_KEY"}
        models = {"m": {"endpoint": server.url, "cost": {"input": 0, "output": 0}}, "e": priced | (entry or {})}
        checks = ["contains", "retrieved"] if "expected_" in cases else ["contains"]
        agent = agent or {"retrievers": {"faq": retriever}}
        workspace(tmp_path, models, cases, agent, {"checks": checks}, matrix={"models": ["m"]})
        if named:
            write(tmp_path, {"models/embedder.txt": named})
        return embedder

    return make


def scores(report):
    return {check.id: check.score for check in report.cells[0].checks}


def test_the_embedder_finds_what_shares_no_word_and_its_calls_are_paid_for(tmp_path, hotel):
    embedder = hotel()

    report = run(tmp_path)

    assert scores(report) == {"contains": 1, "retrieved": 1}
    assert sorted(embedder.texts) == sorted([*DOCUMENTS.values(), "My puppy?", "Swimming?"])
    assert (report.spent_usd, report.cells[0].cost_usd) == (pytest.approx(0.005), 0)


def test_finding_the_passage_is_marked_apart_from_the_answer(tmp_path, hotel):
    embedder = hotel(cases="input,expected,expected_passage\nThe pool?,at 7,pool closes\n", rank_by="words")

    assert (scores(run(tmp_path)), embedder.texts) == ({"contains": 0, "retrieved": 1}, [])


def test_a_second_run_embeds_nothing_and_verifying_needs_no_embedder(tmp_path, hotel, command):
    embedder = hotel()
    run(tmp_path)
    embedder.texts.clear()

    report = run(tmp_path, fresh=True)
    embedder.topics = None

    assert (scores(report)["retrieved"], embedder.texts, report.spent_usd) == (1, [], 0)
    assert command("keygen", "-o", key := tmp_path / "key").code == command("seal", "--key", key).code == 0
    assert command("verify", "--trust", f"{key}.pub").code == 0
    traced = command("trace", "--case", "puppy").out
    assert "[pets.md] A dog costs 5." in traced and "search documents: embedder" in traced
    command("report", "--format", "html", "-o", page := tmp_path / "page.html")
    assert "passage found" in page.read_text()


def test_answers_are_reused_until_the_server_embeds_with_another_model(tmp_path, hotel):
    embedder = hotel()
    run(tmp_path)
    assert run(tmp_path).cells[0].reused == 2
    embedder.name, embedder.topics = "v2", ("puppy|pool", "swim|dog", "car")

    report = run(tmp_path)

    assert (report.cells[0].reused, scores(report)["retrieved"]) == (0, 0)


def test_another_revision_of_the_embedder_reuses_no_answer_and_no_vector(tmp_path, hotel):
    embedder = hotel()
    run(tmp_path)
    hotel(entry={"revision": "2"})

    assert (run(tmp_path).cells[0].reused, len(embedder.texts)) == (0, 10)


def test_a_budget_holds_for_the_embedder_and_the_run_resumes(tmp_path, hotel):
    embedder = hotel()

    assert (run(tmp_path, max_calls=1).model_calls, len(embedder.texts)) == (1, 1)
    assert scores(resume(tmp_path)) == {"contains": 1, "retrieved": 1}


def test_no_text_is_longer_than_the_embedder_reads_and_none_is_lost(tmp_path, hotel):
    filler = "Nothing is said here at all. " * 20
    cases = f"input,expected,expected_passage\n{filler}Swimming?,at 6,The pool closes at 6\n"
    embedder = hotel({"all.md": f"{filler}The pool closes at 6. {filler}A dog costs 5."}, cases, {"context": 100})

    assert scores(run(tmp_path)) == {"contains": 1, "retrieved": 1}
    assert max(map(len, embedder.texts)) <= 100


def test_ranking_by_words_cuts_a_paragraph_only_if_asked(tmp_path, hotel):
    text, cases = "A dog costs 5. The pool closes at 6.", "input,expected\nPool?,at 6\n"
    for most, shown in ((None, text), (25, "The pool closes at 6.")):
        hotel(text, cases, rank_by="words", passage_characters=most)
        run(tmp_path)
        assert answers(tmp_path)[0].endswith(f"help:\n\n{shown}")


@given(st.text("ab. \n。"), st.integers(1, 12))
def test_pieces_fit_and_lose_only_white_space(text, most):
    cut = list(pieces(text, lambda each: len(each) <= most))

    assert all(0 < len(each) <= most for each in cut)
    assert "".join("".join(cut).split()) == "".join(text.split())


def test_pieces_hold_as_many_whole_sentences_as_fit():
    assert [*pieces("A b. C d. E f. G h. I j. K l.", lambda each: len(each) <= 22)] == [
        "A b. C d. E f. G h.",
        "I j. K l.",
    ]


def test_a_response_without_vectors_is_an_error_and_no_mark(tmp_path, hotel):
    hotel(entry={"limits": {"retries": 0}}).topics = ()

    assert run(tmp_path).cells[0].errors == 2
    assert "lacks a vector" in log_of(tmp_path).read_text()


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ({"named": "m"}, "`m` is the embedder"),
        ({"cases": CASES.replace("spa.md", "spa.txt")}, "did you mean `spa.md`"),
        ({"cases": "input,expected,expected_passage\nPool?,6,closes at 7\n"}, "which no retriever has"),
        ({"agent": {"description": "Bare."}}, "`bot` has none"),
        ({"entry": {"endpoint": None, "api_key_env": None, "weights": "./absent"}}, "need `tokenizer.json`"),
    ],
)
def test_what_could_never_work_is_refused_before_any_call(tmp_path, hotel, written, said):
    embedder = hotel(**written)

    with pytest.raises(PactError, match=said):
        run(tmp_path)
    assert embedder.texts == []


@pytest.mark.parametrize(
    ("metric", "documents", "quotes", "score"),
    [
        ("retrieved", ["a"], ["RETURNS take\n15 days"], 1),
        ("retrieved", [], ["5 days"], 0),
        ("retrieved", [], ["15 days. Post is free"], 1),
        ("retrieved", [], ["15 days. Post is dear"], 0),
        ("retrieved", [], ["is free. 退货"], 0),
        ("retrieved", [], ["需要五天"], 1),
        ("retrieved", ["b"], ["15 days"], 0.5),
        ("retrieved", ["a", "c"], [], 0.5),
        ("not_retrieved", ["a", "c"], [], 1),
    ],
)
def test_the_share_of_documents_and_quotations_that_were_found(metric, documents, quotes, score):
    found = Passage("a", "Post is free."), Passage("a", "Returns take 15 days."), Passage("b", "退货需要五天。")
    case = Case("1", "key", "Returns?", fields={"expected_document": documents, "expected_passage": quotes})

    assert build_check(CheckUse(metric=metric)).mark(case, Answer("", retrieved=found)).score == score


def test_a_log_cannot_claim_a_passage_that_the_documents_lack():
    retriever = Retriever(documents=DOCUMENTS, top=1)

    assert are_passages_of(retriever, [["spa.md", "closes at 6."]])
    assert not are_passages_of(retriever, [["pets.md", "closes at 6."]])
    assert not are_passages_of(retriever, list(DOCUMENTS.items()))


@pytest.mark.parametrize("named", ["e", None])
def test_an_apps_calls_for_embeddings_reach_the_embedder(tmp_path, hotel, named):
    app = {"instructions": None, "app": {"command": [sys.executable, "app.py"]}}
    hotel(cases="input,expected\nGo,1\n", agent=app, named=named)
    write(tmp_path, {"app.py": APP})

    run(tmp_path)

    if named:
        assert answers(tmp_path) == ["[[0.0, 0.0, 1.0], [1.0, 0.0, 0.0], 'AAAAAAAAgD8AAAAA']"]
    else:
        assert "names no embedder" in log_of(tmp_path).read_text()


@pytest.mark.engines
def test_the_built_in_embedder_finds_by_meaning(tmp_path, hotel):
    hotel(DOCUMENTS | {"long.md": "Invoices are sent monthly " * 300}, named="all-minilm-l6-v2")

    assert scores(run(tmp_path)) == {"contains": 1, "retrieved": 1}
