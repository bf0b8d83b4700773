import csv
import io
import json

import pytest
from scipy.stats import binomtest

from pact_grid import api
from tests.support.commands import workspace
from tests.support.grids import number, run, store_of
from tests.support.model_server import question

ODD = "it's {a} \x1b[2J"


def case(n):
    topic = ("refunds", "billing", "billing", "")[n % 4]
    return {"id": f"c{n}", "input": f"case {n}", "expected": f"case {n}", "Topic": topic, "serial": n, ODD: ODD}


def answer(request):
    """The small model fails all refunds, and one case of billing."""
    is_wrong = request["model"] == "small" and (number(request) % 4 == 0 or number(request) == 1)
    return "wrong" if is_wrong else question(request)


@pytest.fixture
def ran(tmp_path, serve):
    url = serve(answer).url
    return lambda cases, **suite: run(workspace(tmp_path, {"big": url, "small": url}, cases, suite=suite))


def figures(cell):
    return [(each["value"], each["score"], each["cases"], each["loses"]) for each in cell["slices"]]


@pytest.mark.parametrize("repeats", [1, 2])
def test_slices_show_where_a_cell_loses_to_the_baseline(ran, command, tmp_path, repeats):
    report = ran([*map(case, range(40))], repeats=repeats)
    big, small = command("report", "--by", "topic", "--json").json["cells"]
    assert figures(big) == [("billing", 1, 20, False), ("", 1, 10, False), ("refunds", 1, 10, False)]
    assert figures(small) == [("billing", 0.95, 20, False), ("", 1, 10, False), ("refunds", 0, 10, True)]
    assert small["slices"][0]["interval"] == pytest.approx(binomtest(19, 20).proportion_ci(method="wilson"))
    assert small["slices"][2]["against"]["p_value"] == pytest.approx(binomtest(0, 10).pvalue)
    shown = " ".join(command("report", "--by", "topic").out.split())
    assert "against base on big" in shown and "refunds 0.0% 0–28% 10 -100.0 points loses" in shown
    assert "-5.0 points may be noise" in shown and "(empty)" in shown
    cases = api.slice_cases(store_of(tmp_path), report, "topic", "main", "refunds")
    assert {each.case_id: each.scores for each in cases} == {f"c{n}": {0: 1, 1: 0} for n in range(0, 40, 4)}


def test_any_column_can_be_named_and_an_unknown_one_is_refused(ran, command, tmp_path):
    ran([*map(case, range(8))])
    assert figures(command("report", "--by", ODD, "--json").json["cells"][0]) == [(ODD, 1, 8, False)]
    assert "\x1b" not in command("report", "--by", ODD).out
    assert len(command("report", "--by", "expected", "--json").json["cells"][0]["slices"]) == 8
    turned = command("report", "--by", "topic", "--baseline", "small", "--json").json["cells"]
    assert [cell["slices"][0]["against"] and cell["slices"][0]["against"]["better"] for cell in turned] == [1, None]
    refused = command("report", "--by", "topik")
    assert refused.code == 2 and "`topik`" in refused.err and "`Topic`" in refused.err
    rows = api.query(store_of(tmp_path), "SELECT count(*) AS n FROM trials WHERE fields['Topic'] = 'refunds'")
    assert rows.to_pylist() == [{"n": 4}]
    exported = csv.DictReader(io.StringIO(command("report", "--format", "csv", "--table", "trials").out))
    assert json.loads(next(exported)["fields"]) == {"Topic": "refunds", "serial": "0", ODD: ODD}


def test_the_rarest_of_many_values_are_one_slice(ran, command):
    ran([*map(case, range(210))])
    slices = command("report", "--by", "serial", "--json").json["cells"][1]["slices"]
    assert (len(slices), slices[-1]["value"], slices[-1]["cases"]) == (201, None, 10)
    assert not any(each["loses"] for each in slices)
    assert "189 more" in command("report", "--by", "serial").out


def test_copies_of_one_input_prove_no_loss_and_a_stopped_cell_counts_only_what_it_read(ran, command):
    ran([case(0) | {"id": f"copy {n}"} for n in range(20)])
    (found,) = command("report", "--by", "topic", "--json").json["cells"][1]["slices"]
    assert (found["cases"], found["against"]["cases"], found["loses"]) == (20, 1, False) and found["interval"][1] > 0.7
    ran([*map(case, range(100))], confidence=0.9, min_score=0.3)
    for cell in command("report", "--by", "topic", "--json").json["cells"]:
        assert cell["stopped_early"] and sum(each["cases"] for each in cell["slices"]) == cell["cases"]


def test_a_single_check_that_never_failed_is_named_and_not_counted(tmp_path, serve, command):
    workspace(tmp_path, serve().url, 4, suite={"checks": ["equals", {"metric": "regex", "pattern": "1"}]})

    rows = [line.split()[:2] for line in command("grid", "run").out.splitlines()]

    assert ["equals", "100.0%"] in rows and ["1", "more"] not in rows
