"""A script can tell a bad answer from a good one by the exit code, of `pact run` and of an exported program."""

import json

import pytest

from tests.support.commands import workspace, write
from tests.support.embedder import WordEmbedder
from tests.support.model_server import completion
from tests.support.programs import answered, exported


@pytest.mark.parametrize(
    ("reply", "flag"),
    [
        (completion("It is", "length"), "cut-off"),
        (completion("It is", "content_filter"), "filtered"),
        (completion(""), "empty"),
    ],
)
def test_an_answer_that_is_not_whole_is_printed_and_exits_with_1(
    tmp_path, serve, command, capsys, monkeypatch, reply, flag
):
    workspace(tmp_path, serve(lambda _: reply).url, agent={"settings": {"max_tokens": 2}})
    text = reply["choices"][0]["message"]["content"]

    done = command("run", "bot", "What is it?")
    monkeypatch.setattr("sys.argv", ["bot.py", "What is it?"])
    with pytest.raises(SystemExit, match=f"the answer is flagged: {flag}"):
        exec(exported(tmp_path).text, {"__name__": "__main__"})

    assert (done.code, done.out, f"flagged: {flag}" in done.err) == (1, f"{text}\n", True)
    assert capsys.readouterr().out == f"{text}\n"


@pytest.mark.parametrize(("reply", "code"), [("yes", 0), ("Perhaps.", 1)])
def test_an_answer_outside_the_contract_exits_with_1_and_says_so(tmp_path, serve, command, reply, code):
    contract = {"io": {"output": {"type": "string", "enum": ["yes", "no"]}}}
    workspace(tmp_path, serve(lambda _: reply).url, agent={"contract": contract})

    done = command("run", "bot", "Is it?", "--json")

    assert (done.code, done.json["cause"]) == (code, "the answer does not keep `contract.io`" if code else None)


def test_a_message_that_is_too_long_for_slots_gets_the_cause_and_the_fix(tmp_path, serve, command, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    server, long = serve(lambda _: "unused"), "rain " * 501
    rows = [(f"rain in {city}", city, "train") for city in ("Oslo", "Cork", "Graz")] + [(long, "none", "test")]
    cases = [{"input": text, "expected": json.dumps({"city": city}), "split": split} for text, city, split in rows]
    agent, models = {"examples": {"nearest": 3, "answer": "slots"}}, {"m": server.url, "e": WordEmbedder(server).entry}
    write(workspace(tmp_path, models, cases, agent, matrix={"models": ["m"]}), {"models/embedder.txt": "e"})
    said = "at most 500 words and marks of punctuation, and the message has more; shorten it, or add `escalate`"

    done = command("run", "bot", long)
    command("grid", "run")

    assert (done.code, said in done.err, said in " ".join(command("trace").out.split())) == (1, True, True)
    with pytest.raises(RuntimeError, match=said):
        answered(exported(tmp_path).text, long)
