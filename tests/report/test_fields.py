"""A mark for each check and field, from the suite to every place that shows it."""

import json
from xml.etree.ElementTree import fromstring

import pytest
from scipy.stats import binomtest

from pact_grid.store.sql import query
from tests.support.commands import workspace
from tests.support.grids import number, records, resume, run, store_of


def right(n):
    return {"total": n, "to": {"city": f"town {n}"}, "items": ["a", "b"]}


def orders(count):
    return [{"id": f"c{n}", "input": f"case {n}", "expected": json.dumps(right(n))} for n in range(count)]


def answer(request):
    """`to.city` is wrong in a fifth of the cases. When told to slip, so is `total` in half of those."""
    if request["model"] == "judge":
        return json.dumps({"meets": "town 1" not in str(request), "reason": "so it reads"})
    n = number(request)
    wrong = {"to": {}} if n % 5 == 0 else {}
    wrong |= {"total": -1} if n % 10 == 0 and "Slip" in str(request) else {}
    return json.dumps(right(n) | {"items": ["b", "a"]} | wrong)


@pytest.fixture
def ran(tmp_path, serve):
    server = serve(answer)

    def start(count=20, says="Extract.", suite=None, more=(), budget=None, **check):
        checks = [{"metric": "json_fields", "unordered": ["items"]} | check, *more]
        models, settings = {"m": server.url, "judge": server.url}, {"min_score": 0.5, "checks": checks} | (suite or {})
        workspace(tmp_path, models, orders(count), {"instructions": says}, settings, matrix={"models": ["m"]})
        return run(tmp_path, **budget or {})

    start.server = server
    return start


def test_a_field_that_breaks_behind_an_unchanged_score_fails_the_gate(ran, command):
    before, after = ran(200), ran(200, "Slip.")
    assert [(each.cells[0].verdict, each.cells[0].score) for each in (before, after)] == [("PASS", 0.8)] * 2
    shown = command("diff", before.run, after.run, "--gate")
    assert shown.code == 1 and "Worse on `total`." in shown.out
    (moved,) = command("diff", before.run, after.run, "--json").json["cells"][0]["checks"]
    assert [moved[name] for name in ("id", "before", "after", "worse", "better")] == ["total", 1, 0.9, 20, 0]
    assert moved["p_value"] == pytest.approx(binomtest(0, 20).pvalue) and moved["worse_cases"][:2] == ["c0", "c10"]
    assert command("diff", after.run, before.run, "--gate").code == 0


def test_a_missed_bar_shows_everywhere(ran, command, tmp_path):
    report = ran(min_score={"to.city": 0.9, "total": 0.9})
    cell = command("report", "--json").json["cells"][0]
    assert (cell["verdict"], cell["reasons"]) == ("FAIL", ["`to.city` scores 80.0%, and needs 90%"])
    scores = {each["id"]: (each["score"], each["verdict"]) for each in cell["checks"]}
    assert scores == {"json_fields": (0.8, None), "items": (1, None), "to.city": (0.8, "FAIL"), "total": (1, "PASS")}
    assert cell["checks"][2]["interval"] == pytest.approx(binomtest(16, 20).proportion_ci(method="wilson"))
    lines = [line.split() for line in command("report").out.splitlines()]
    assert ["base", "on", "m", "to.city", "80.0%", "58–92%", "90%", "FAIL"] in lines
    junit = fromstring(command("report", "--format", "junit").out)
    assert (junit.get("tests"), junit.get("failures")) == ("3", "2")
    assert [each.get("name").split()[-1] for each in junit.iterfind(".//failure/..")] == ["reference", "to.city"]
    rows = query(store_of(tmp_path), "SELECT id, passed, score FROM marks WHERE case_id = 'c5' ORDER BY id")
    assert [tuple(row.values()) for row in rows.to_pylist()] == [
        ("items", True, 1),
        ("json_fields", False, pytest.approx(2 / 3)),
        ("to.city", False, 0),
        ("total", True, 1),
    ]
    lowered = ran(min_score={"to.city": 0.5, "total": 0.9})
    assert (lowered.cells[0].verdict, lowered.cells[0].reused) == ("PASS", 20)
    gate = command("diff", report.run, lowered.run, "--gate")
    assert gate.code == 3 and "the min_score of `to.city` in suite main was lowered" in gate.out


def test_a_judge_with_an_id_sees_every_answer_and_one_without_only_those_that_pass(ran):
    rubric = {"metric": "rubric", "criteria": "It is kind.", "judge": "judge"}
    (cell,) = ran(10, more=[rubric, rubric | {"id": "tone", "min_score": 0.95}]).cells
    found = {each.id: (each.cases, each.failed) for each in cell.checks}
    assert (found["rubric"], found["tone"], cell.verdict) == ((8, 1), (10, 1), "FAIL")


def test_a_bar_holds_an_early_stop_back_through_a_resume_and_a_rerun(ran, tmp_path):
    settings = {"count": 300, "suite": {"min_score": 0.3, "confidence": 0.95}, "min_score": {"total": 0.9}}
    assert ran(budget={"max_calls": 30}, **settings).cells[0].verdict == "UNDECIDED"
    (cell,) = resume(tmp_path).cells
    assert (cell.verdict, cell.proven, cell.stopped_early) == ("PASS", True, True) and 0.9**cell.cases < 0.05
    assert len(records(tmp_path)) < 200
    again = ran(**settings)
    assert (again.cells[0].checks, again.cells[0].reused >= cell.cases) == (cell.checks, True)
    assert again.model_calls <= 1, "at most the probe of the server"


def test_resolve_locks_nothing_that_misses_a_bar_and_proves_every_bar(ran, command):
    ran(60, min_score={"to.city": 0.9})
    missed = command("resolve", "--ray", "off", "--model", "m")
    assert missed.code == 1 and "`to.city` scores 80.0%" in missed.out
    for bar, proven in ((0.99, False), (0.9, True)):
        ran(60, min_score={"total": bar})
        found = command("resolve", "--ray", "off", "--model", "m", "--json").out
        assert ('"proven": true' in found) == proven


def test_bars_that_a_constant_answer_meets_prove_nothing(tmp_path, serve):
    url = serve(lambda _: '{"kind": "routine"}').url
    expected = (json.dumps({"kind": "routine" if n % 20 else "urgent", "serial": n}) for n in range(60))
    cases = [{"input": f"case {n}", "expected": text} for n, text in enumerate(expected)]
    checks = [{"metric": "json_fields", "min_score": {"kind": 0.7}}]
    (cell,) = run(workspace(tmp_path, url, cases, suite={"min_score": 0, "checks": checks})).cells
    assert (cell.verdict, cell.proven, [*cell.doubts]) == ("PASS", False, ["constant"])


def test_a_failed_check_goes_by_its_id(ran, command, tmp_path):
    ran(2, id="order", more=[{"metric": "regex", "pattern": "town"}, {"metric": "regex", "pattern": "x", "id": "sign"}])
    rows = query(store_of(tmp_path), "SELECT failed_checks FROM trials ORDER BY case_id").to_pylist()
    assert [row["failed_checks"] for row in rows] == [["order", "regex", "sign"], ["sign"]]
    lines = [line.split()[:2] for line in command("trace", "--case", "c1").out.splitlines()]
    assert [line for line in lines if line[:1] in (["passed"], ["failed"])] == [
        ["passed", "order,"],
        ["passed", "regex,"],
        ["failed", "sign,"],
    ]
