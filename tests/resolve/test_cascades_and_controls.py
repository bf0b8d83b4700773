"""What `resolve` makes of cascades, of answers that need no language model, and of a matrix that has changed."""

import json

import numpy
import pytest

from benchmarks.word_embedder import write_embedder
from tests.support.cascades import sure
from tests.support.commands import workspace, write
from tests.support.grids import number
from tests.support.model_server import question


def locked(root):
    return json.loads((root / "pact.lock").read_text())["bindings"][0]


def test_a_cascade_is_tried_between_its_models_and_is_locked_as_the_cheapest_pass(tmp_path, serve, command):
    small = serve(lambda request: sure(question(request), 0.9) if number(request) % 3 else sure("wrong", 0.5))
    models = {
        "small": {"endpoint": small.url, "cost": {"input": 1, "output": 1}},
        "big": {"endpoint": serve(question).url, "cost": {"input": 10, "output": 10}},
    }
    workspace(tmp_path, models, 30, {"variants": {"cascade": {"escalate": {"to": "big", "below": 0.8}}}})

    done = command("resolve", "--ray", "off")

    assert "2 candidates tried, 1 excluded, 1 not reached" in done.out, done.out + done.err
    assert [locked(tmp_path)[key] for key in ("variant", "model", "other_models")] == ["cascade", "small", ["big"]]
    assert command("run", "bot", "case 3").out == "case 3\n"
    write(tmp_path, {"models/catalog.yaml": models | {"big": {"endpoint": small.url}}})
    assert "its strategy or tools changed" in command("resolve", "--check").out
    assert "it hands on to `big`; --where" in command("resolve", "--ray", "off", "--where", "cost.input < 5").out


@pytest.fixture
def colours(tmp_path, serve, tmp_path_factory, monkeypatch):
    """A suite in which a word of each input is its answer, on a model that is always wrong."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    server, labels = serve(lambda _: "wrong"), ("red", "green", "blue")
    cases = [
        {"input": f"{labels[n % 3]} " * 3 + f"n{n}", "expected": labels[n % 3], "split": "test" if n > 5 else "train"}
        for n in range(30)
    ]
    write_embedder(weights := tmp_path_factory.mktemp("weights") / "e", ["?", *labels], numpy.eye(4))
    workspace(tmp_path, {"m": server.url, "e": {"weights": str(weights)}}, cases, matrix={"models": ["m"]})
    write(tmp_path, {"models/embedder.txt": "e"})
    return server


def test_it_says_that_no_language_model_is_needed_and_locks_that_when_asked(tmp_path, colours, command):
    done = command("resolve", "--ray", "off")

    assert done.code == 1 and not (tmp_path / "pact.lock").exists()
    assert "no language model is needed: the nearest example's answer scores 100.0%, which meets the bar" in done.out
    colours.requests.clear()
    assert "no language model is needed" in command("resolve", "--ray", "off", "--variant", "nearest-example").out
    assert [locked(tmp_path)[key] for key in ("variant", "model", "proven")] == ["nearest-example", "e", True]
    assert (command("run", "bot", "a green one").out, colours.requests) == ("green\n", [])
    assert command("resolve", "--check").code == 0
    assert command("keygen", "-o", key := tmp_path / "key").code == command("seal", "pact.lock", "--key", key).code == 0
    assert command("verify", "pact.lock", "--trust", f"{key}.pub").code == 0
    with (tmp_path / "evals/main/cases.csv").open("a") as file:
        file.write("pink,red,train\n")
    assert "its strategy or tools changed" in command("resolve", "--check").out


def test_a_variant_of_ones_own_that_answers_by_example_is_a_candidate(tmp_path, colours, command):
    write(tmp_path, {"agents/bot/variants/vote.yaml": {"examples": {"nearest": 2, "answer": "vote"}}})

    assert command("resolve", "--ray", "off").code == 0
    assert (locked(tmp_path)["variant"], colours.requests) == ("vote", [])


def test_a_lock_is_stale_once_its_model_has_left_the_matrix(tmp_path, market, command):
    market({"a": 100, "b": 100}, 30)
    command("resolve", "--ray", "off")

    write(tmp_path, {"workspace.yaml": {"name": "test"}})
    assert command("resolve", "--check").code == 0
    write(tmp_path, {"workspace.yaml": {"name": "test", "matrix": {"models": ["b"]}}})
    assert "the model `a` is no longer in the matrix" in command("resolve", "--check").out
    assert command("resolve", "--ray", "off", "--model", "a").code == command("resolve", "--check").code == 0
