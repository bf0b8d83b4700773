"""`--case`, `--limit` and `--failed` run a part of a suite, which proves nothing about the whole."""

from xml.etree import ElementTree

import pytest

from pact.errors import PactError
from pact_grid import notebook
from tests.support.commands import workspace
from tests.support.grids import number
from tests.support.model_server import failure, question

CASES = [{"id": f"c{n}", "input": f"case {n}", "expected": f"case {n}"} for n in range(40)]


def asked(server):
    """The cases that it was asked since the last look, less the probe before a reuse."""
    found = sorted(number(each) for each in server.requests if question(each).startswith("case "))
    server.requests.clear()
    return found


def test_a_part_that_is_all_right_passes_no_gate(tmp_path, serve, command):
    suite = {"min_score": 0.5, "checks": [{"metric": "equals", "min_score": 0.5}]}
    workspace(tmp_path, serve().url, CASES, suite=suite)
    whole = command("grid", "run", "--gate", "--json")
    part = command("grid", "run", "--limit", 30, "--gate", "--json")

    assert (whole.code, whole.cell["proven"], part.code) == (0, True, 1)
    found = [part.cell[name] for name in ("verdict", "proven", "score", "cases", "part_of")]
    assert found == ["UNDECIDED", False, 1, 30, 40]
    assert "PASS" not in part.out + command("report").out
    junit = ElementTree.fromstring(command("report", "--format", "junit").out)
    assert (junit.get("tests"), junit.get("errors")) == ("2", "2")
    assert "[no-figures]" in command("catalog", "record").err
    for runs in ((whole, part), (part, whole)):
        diff = command("diff", *(each.json["run"] for each in runs), "--gate", "--json")
        assert (diff.code, diff.json["regressions"]) == (3, 0)
        assert diff.json["uncompared"] == [f"run {part.json['run']} has only a part of suite main"]
    command("keygen", "-o", "key")
    command("seal", "--key", "key")
    verified = command("verify", "--trust", "key.pub")
    assert verified.code == 0 and "UNDECIDED" in verified.out and "PASS" not in verified.out


def test_a_limit_is_one_sample_whatever_the_order_of_rows_and_a_whole_run_reuses_it(tmp_path, serve, command):
    server = serve()
    workspace(tmp_path, server.url, CASES)
    command("grid", "run", "--limit", 10)
    sample = asked(server)
    workspace(tmp_path, server.url, CASES[::-1])

    assert len(sample) == 10 and min(sample) < 20 <= max(sample)
    plan = command("grid", "plan", "--limit", 10, "--json").json
    assert (plan["trials"], plan["reused"]) == (10, 10)
    assert command("grid", "run", "--limit", 40, "--gate").code == 0
    assert asked(server) == sorted(set(range(40)) - set(sample))


def test_failed_takes_each_case_as_its_cell_last_ran_it(tmp_path, serve, command):
    wrong = {3: "no", 5: "no", 7: failure(400)}
    server, other = serve(lambda r: wrong.pop(number(r), question(r))), serve(lambda r: "case 9")
    workspace(tmp_path, {"m": server.url, "other": other.url}, CASES[:10])
    again = "grid", "run", "--fresh", "--model", "m"
    assert "[no-runs]" in command(*again, "--failed").err
    command("grid", "run")
    command(*again, "--case", "c5", "--case", "c0")
    asked(server)

    command(*again, "--failed")

    assert asked(server) == [3, 7]
    assert "--suite=main --case=c3 --case=c7" in command("report", "--format", "html").out
    none = command(*again, "--failed")
    assert none.code == 2 and "none of the cases failed" in none.err
    assert command("grid", "plan", "--failed", "--model", "other", "--json").json["trials"] == 9


def test_named_cases_all_run_and_their_failure_is_not_the_suites(tmp_path, serve):
    workspace(tmp_path, serve(lambda request: "no").url, CASES, suite={"confidence": 0.95})

    (cell,) = notebook.run(tmp_path, cases=[f"c{n}" for n in range(30)]).report.cells

    assert (cell.verdict, cell.proven, cell.failed) == ("UNDECIDED", False, 30)


@pytest.mark.parametrize(
    ("choice", "said"),
    [
        ({"cases": "C1"}, "did you mean `c1`"),
        ({"cases": ["c0"]}, "in the `train` split"),
        ({"limit": 0}, "less than 1"),
    ],
)
def test_a_bad_choice_is_refused(tmp_path, choice, said):
    cases = [case | {"split": "test" if n else "train"} for n, case in enumerate(CASES[:3])]
    workspace(tmp_path, "http://127.0.0.1:9/v1", cases)

    with pytest.raises(PactError, match=said):
        notebook.run(tmp_path, **choice)
