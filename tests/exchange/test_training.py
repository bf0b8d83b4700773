"""`pact export --to training`."""

import json

import pytest

from tests.support.commands import workspace
from tests.support.files import write
from tests.support.model_server import question
from tests.support.scripts import calling, tool_results

NOBODY = "http://127.0.0.1:9/v1"
LOOKUP = {
    "description": "Finds an order.",
    "parameters": {"type": "object", "properties": {"id": {"type": "string"}}, "required": ["id"]},
}


def held_out(**fields):
    splits = ("validation", "test")
    return [{"input": f"order of {split}", "expected": "sent", "split": split, **fields} for split in splits]


def train(text, expected="sent", **fields):
    return {"input": text, "expected": expected, "split": "train", **fields}


def with_cases(root, url, cases, **options):
    workspace(root, url, **options)
    (root / "evals/main/cases.csv").unlink()
    write(root, {"evals/main/cases.jsonl": "".join(json.dumps(case) + "\n" for case in cases)})


@pytest.fixture
def export(command, tmp_path_factory):
    def call(*flags):
        file = tmp_path_factory.mktemp("out") / "train.jsonl"
        done = command("export", "--to", "training", "-o", file, "--json", *flags)
        assert done.code == 0, done.err
        return done.json, [json.loads(line) for line in file.read_text().splitlines()]

    return call


def asked(rows):
    return sorted(map(question, rows))


def test_only_train_cases_are_written_and_no_copy_of_a_held_out_one(tmp_path, export):
    copies = [train("Order  of TEST!"), train("Subject: order of validation")]
    with_cases(tmp_path, NOBODY, [train("order 1"), *copies, *held_out()])
    result, rows = export()
    said = [("system", "Repeat it."), ("user", "order 1"), ("assistant", "sent")]
    assert rows == [{"messages": [{"role": role, "content": text} for role, text in said]}]
    assert result["left_out"] == {"it holds the input of a validation or test case": 2}


def test_a_suite_without_splits_is_locked_and_its_runs_give_transcripts(tmp_path, serve, command, export):
    server = serve(lambda request: "no idea" if question(request).endswith("0") else f"It is {question(request)}.")
    workspace(tmp_path, server.url, 30, suite={"checks": ["contains"]})
    command("grid", "run", "--ray", "off")
    result, rows = export()
    for row in rows:
        text = question(row)
        assert row["messages"][-1]["content"] == (text if text.endswith("0") else f"It is {text}.")
    assert (len(rows), len(server.requests), result["locked"]) == (9, 30, ["main"])
    command("grid", "run", "--ray", "off", "--fresh")
    tested = asked(server.requests[30:])
    assert len(tested) == 15 and not set(tested) & set(asked(rows))

    write(tmp_path, {"evals/main/suite.yaml": {"checks": ["equals"]}})
    assert export()[0]["from_transcripts"] == 0


def test_a_transcript_is_one_row_with_its_calls_and_results_as_they_were_sent(tmp_path, serve, export):
    server = serve(lambda request: "sent" if tool_results(request) else calling(("lookup", {"id": "7"})))
    canned = {"tool_results": {"lookup": "shipped"}}
    agent = {"tools": {"lookup": LOOKUP}}
    with_cases(tmp_path, server.url, [train("order 7", **canned), *held_out(**canned)], agent=agent)
    _, (row,) = export("--ask", "--ray", "off")
    last = server.requests[-1]
    assert row["tools"] == last["tools"]
    assert row["messages"] == [*last["messages"], {"role": "assistant", "content": "sent"}]
    assert [message["role"] for message in row["messages"]] == ["system", "user", "assistant", "tool", "assistant"]
    assert export("--ask", "--ray", "off")[1] == [row] and asked(server.requests).count("order 7") == 2


def test_an_expected_call_is_written_only_if_it_is_whole(tmp_path, export):
    whole = {"expected_tools": [{"name": "lookup", "arguments": {"id": {"$any_of": ["7", "07"]}}}]}
    cases = [train("order 7", **whole), train("order 8", expected_tools=["lookup"]), *held_out(**whole)]
    agent = {"tools": {"lookup": LOOKUP}, "loop": "direct"}
    with_cases(tmp_path, NOBODY, cases, agent=agent, suite={"checks": ["tool_called"]})
    _, (row,) = export()
    (call,) = row["messages"][-1]["tool_calls"]
    assert (call["function"]["name"], json.loads(call["function"]["arguments"])) == ("lookup", {"id": "7"})


def test_what_would_fail_the_checks_is_no_answer_and_nothing_is_written(tmp_path, command, tmp_path_factory):
    with_cases(tmp_path, NOBODY, [train("order 1"), *held_out()], suite={"checks": ["not_contains"]})
    (file := tmp_path_factory.mktemp("out") / "train.jsonl").write_text("earlier")
    done = command("export", "--to", "training", "-o", file)
    assert done.code and "no train case gives a row" in done.err
    assert file.read_text() == "earlier" and not (tmp_path / "evals/main/splits.csv").exists()


def test_keys_and_personal_data_are_taken_out_and_labels_stay(tmp_path, export, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", key := "zq81-Plm0-77aB-c3d9")
    agent = {"instructions": f"Answer change_pin, request_refund or other. Sign with {key}."}
    with_cases(tmp_path, NOBODY, [train(f"I am jo@mail.example, {key}", "request_refund"), *held_out()], agent=agent)
    _, (row,) = export()
    assert key not in str(row) and question(row).startswith("I am [email-1], ")
    assert row["messages"][-1]["content"] == "request_refund"
