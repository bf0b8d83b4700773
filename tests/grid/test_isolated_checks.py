"""A check that exits, hangs or is slow costs its own trial at most."""

import pytest

from pact.evals.cases import Case
from pact.evals.check import Check, build_check
from pact.ir.suite import CheckUse
from tests.support.commands import workspace
from tests.support.files import write
from tests.support.grids import records, run
from tests.support.model_server import question

CHECKS = """
import os, signal, threading

def holds(case, answer):
    print("looking at", case.input)
    if case.input == "case 1":
        os._exit(0)
    if case.input == "case 2":
        os.kill(os.getpid(), signal.SIGKILL)
    if case.input == "case 3":
        threading.Event().wait()
    return case.input != "case 4"
"""
PATIENT = """
import pathlib, time

def holds(case, answer):
    while not pathlib.Path(__file__).with_name("answered").exists():
        time.sleep(0.01)
    return True
"""


@pytest.mark.usefixtures("real_children")
def test_a_check_that_exits_or_hangs_is_its_own_trials_error(tmp_path, serve, capfd):
    checks = [{"metric": "python", "ref": "checks.py:holds", "timeout": "1500ms"}]
    write(workspace(tmp_path, serve().url, 8, suite={"checks": checks}), {"checks.py": CHECKS})

    (cell,) = run(tmp_path).cells

    assert (cell.passed, cell.failed, cell.errors) == (4, 1, 3)
    assert sorted(cause.partition("`checks.py:holds` ")[2] for cause in cell.error_causes) == [
        "failed: its process ended with signal 9",
        "failed: its process ended with status 0",
        "gave no mark within 1.5 s; raise its `timeout`",
    ]
    assert "looking at" not in capfd.readouterr().out


def test_an_error_in_a_check_names_its_function_and_line(tmp_path, serve):
    checks = [{"metric": "python", "ref": "checks.py:holds"}]
    code = "def holds(case, answer):\n    limit = case.fields['most']\n    return len(answer.text) < limit\n"
    write(workspace(tmp_path, serve().url, 2, suite={"checks": checks}), {"checks.py": code})

    (cell,) = run(tmp_path).cells

    assert cell.error_causes == ("the check `checks.py:holds` failed at checks.py:2: KeyError('most')",)


def test_a_pattern_that_backtracks_without_end_is_its_own_trials_error(tmp_path, serve, monkeypatch):
    monkeypatch.setattr(Check, "time_limit", lambda self: 1)
    server = serve(lambda request: "a" * 67 + "!" if question(request) == "case 1" else "plain words")
    workspace(tmp_path, server.url, 4, suite={"checks": [{"metric": "regex", "pattern": r"^(\w+\s?)+$"}]})

    run(tmp_path)

    assert sorted(record["status"] for record in records(tmp_path)) == ["error", "passed", "passed", "passed"]


@pytest.mark.parametrize(
    ("check", "fields", "isolated"),
    [
        ({"metric": "regex", "pattern": r"order \d+"}, {}, False),
        ({"metric": "regex", "pattern": "(a|aa)+$"}, {}, True),
        ({"metric": "regex", "pattern": ".*.*.*x"}, {}, True),
        ({"metric": "json_schema", "schema": {"type": "string"}}, {}, False),
        ({"metric": "json_schema", "schema": {"items": {"pattern": "(a+)+$"}}}, {}, True),
        ({"metric": "assertions"}, {"assertions": [{"contains": "a"}]}, False),
        ({"metric": "assertions"}, {"assertions": [{"group": [{"matches": "(a+)+$"}]}]}, True),
        ({"metric": "equals"}, {}, False),
    ],
)
def test_only_what_could_run_long_needs_a_process(check, fields, isolated):
    case = Case("id", "key", "input", "expected", fields=fields)

    assert build_check(CheckUse.model_validate(check)).needs_isolation(case) is isolated


def test_a_slow_check_leaves_the_model_its_full_load(tmp_path, serve):
    """No check ends until the model has answered every case, which takes more than one round of trials."""

    def script(request):
        if len(server.requests) == 20:
            (tmp_path / "answered").touch()
        return question(request)

    server, checks = serve(script), [{"metric": "python", "ref": "checks.py:holds", "timeout": "20s"}]
    workspace(tmp_path, {"m": {"endpoint": server.url, "limits": {"concurrency": 2}}}, 20, suite={"checks": checks})
    write(tmp_path, {"checks.py": PATIENT})

    assert run(tmp_path).cells[0].passed == 20
