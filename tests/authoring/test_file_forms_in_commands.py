"""The commands that read, copy or add to a suite, on files of cases in other people's forms."""

import gzip
import json

import pytest

from pact_grid.workspaces import open_workspace
from tests.support.commands import workspace, write
from tests.support.loading import cases_of, refusal_of
from tests.support.packs import exported, imported, packed, small


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def chat(*texts):
    return {
        "messages": [{"role": role, "content": text} for role, text in zip(("user", "assistant"), texts, strict=False)]
    }


def saved(root, url, name, content, **columns):
    workspace(root, url, suite={"columns": columns})
    (root / "evals/main/cases.csv").unlink()
    return write(root, {f"evals/main/cases{name}": content})


def cases(root):
    return cases_of(open_workspace(root, gradable=False))


QUIZ = [
    {"q": {"stem": "Metal?", "options": ["oak", "zinc"]}, "key": 1},
    {"q": {"stem": "Wood?", "options": ["oak", "zinc"]}, "key": 0},
]
FORMS = {
    "gzip": (".jsonl.gz", gzip.compress(lines({"input": "a", "expected": "b"}).encode()), {}),
    "wrapped": (".json", '{"v": 1, "rows": [{"input": "a", "t": {"n": 1.10}}]}', {"expected": "t.n"}),
    "chat": (".jsonl", lines(chat("a", "b")), {}),
    "ideal": (".jsonl", lines({"input": "a", "ideal": ["b", "c"]}), {"expected": "ideal"}),
    "printed": (".csv", "input,all\na,['b' 'c']\n", {"right_answers": "all", "expected": None}),
    "choices": (".jsonl", lines(*QUIZ), {"input": "q.stem", "choices": "q.options", "expected": "key"}),
    "no header": (
        ".tsv",
        'Metal"?\toak\tzinc\tB\n',
        {"header": ["input", "A", "B", "expected"], "choices": ["A", "B"]},
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_copy_of_the_workspace_has_the_same_cases(tmp_path, command, form):
    name, content, columns = FORMS[form]
    root = saved(tmp_path / "first", "http://localhost:1/v1", name, content, **columns)

    command("-C", root, "explode", "--dest", tmp_path / "tree")
    command("-C", root, "collapse", "-o", tmp_path / "one/workspace.yaml")
    imported(packed(root), tmp_path / "unpacked")

    assert [cases(tmp_path / copy) for copy in ("tree", "one", "unpacked")] == [cases(root)] * 3


@pytest.mark.parametrize("form", FORMS)
def test_a_promoted_case_is_asked_and_graded_as_its_source_was(tmp_path, serve, command, form):
    name, content, columns = FORMS[form]
    saved(tmp_path, serve(lambda request: "no idea").url, name, content, **columns)
    command("grid", "run")

    command("promote", "--to", "again")

    def graded(suite):
        found = map(json.loads, open_workspace(tmp_path).cases[suite].as_written())
        return sorted(
            (c["input"], c["expected"], [c.get("fields", {}).get(f) for f in ("choices", "right_answers")])
            for c in found
        )

    assert graded("again") == graded("main")


@pytest.mark.parametrize("form", FORMS)
def test_cases_are_promoted_beside_a_file_which_stays_as_it_is(tmp_path, serve, command, form):
    name, content, columns = FORMS[form]
    saved(tmp_path, serve(lambda request: "no idea").url, name, content, **columns)
    before, original = cases(tmp_path), (tmp_path / f"evals/main/cases{name}").read_bytes()
    other = [{"input": "Stone?", "choices": ["oak", "slate"], "expected": "slate"}]
    write(
        tmp_path,
        {"evals/other/cases.yaml": other, "agents/two/agent.yaml": {"model": "m", "contract": {"evals": ["other"]}}},
    )
    command("grid", "run", "--suite", "other")

    command("promote", "--to", "main")

    *kept, added = cases(tmp_path)
    assert (kept, (tmp_path / f"evals/main/cases/01-cases{name}").read_bytes()) == (before, original)
    assert (added.input, added.expected) == ("Stone?\n\nA. oak\nB. slate", "B")


@pytest.mark.parametrize(
    ("name", "content", "columns", "labels"),
    [
        (".jsonl.gz", gzip.compress(lines({"input": "a"}).encode()), {}, ["zinc"]),
        (".jsonl", lines(chat("a", "b"), chat("c")), {}, ["b", "zinc"]),
        (".jsonl", lines(QUIZ[1], QUIZ[0] | {"key": None}), FORMS["choices"][2], ["A", "B"]),
    ],
    ids=["gzip", "chat", "choices"],
)
def test_label_fills_in_only_what_is_missing(tmp_path, serve, command, name, content, columns, labels):
    before = cases(saved(tmp_path, serve(lambda request: "zinc").url, name, content, **columns))

    command("label", "--from", "m")

    assert [(case.input, case.expected) for case in cases(tmp_path)] == [
        (case.input, label) for case, label in zip(before, labels, strict=True)
    ]


@pytest.mark.parametrize(
    ("content", "columns", "cause"),
    [
        ('{"licence": "MIT", "rows": [{"input": "a"}]}', {}, "more than its rows"),
        ('[{"input": "a", "gold": {"text": null}}]', {"expected": "gold.text"}, "inside another column"),
    ],
)
def test_label_refuses_what_it_could_not_write_before_it_asks(tmp_path, serve, command, content, columns, cause):
    saved(tmp_path, (server := serve()).url, ".json", content, **columns)

    done = command("label", "--from", "m")

    assert (done.code, cause in done.err, server.requests) == (2, True, [])
    assert (tmp_path / "evals/main/cases.json").read_text() == content


def test_a_key_in_a_gzipped_table_does_not_travel(tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", key := "sk-test-0123456789abcdefPLANTED")
    table = gzip.compress(f"input,expected\n{key * 9},b\n".encode())

    fault = refusal_of(exported, small(tmp_path, {"evals/b/cases.csv.gz": table}))

    assert (fault.rule, fault.place.line) == ("secret", 2)


def test_an_import_reads_a_gzipped_source(tmp_path, command):
    write(tmp_path, {"goldens.jsonl.gz": gzip.compress(lines({"input": "a", "expected_output": "b"}).encode())})
    workspace(tmp_path / "ours", "http://localhost:1/v1")

    done = command("import", "goldens.jsonl.gz", "--dest", "ours")

    assert done.code == 0, done.err
    (case,) = map(json.loads, open_workspace(tmp_path / "ours").cases["goldens"].as_written())
    assert (case["input"], case["expected"]) == ("a", "b")
