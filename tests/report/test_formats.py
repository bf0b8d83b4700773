import asyncio
import csv
import io
from collections import Counter
from itertools import combinations

import pyarrow.parquet as pq
import pytest
from junitparser import JUnitXml
from markdown_it import MarkdownIt

from pact_grid import notebook
from pact_grid.report.pull_request import report_markdown
from pact_grid.results.recommendations import fewest_models
from tests.support.commands import workspace, write
from tests.support.grids import number, run
from tests.support.model_server import question

HOSTILE = "=1+1 <b>x</b> [a](http://b.c) | *d* @e ]]> \x1b[31m;=2"


def priced(url, price):
    return {"endpoint": url, "cost": {"input": price, "output": price}}


@pytest.fixture
def by_rate(serve):
    """The model `m90` is right on 90 cases of a hundred."""
    return serve(lambda request: question(request) if number(request) % 100 < int(request["model"][1:]) else "no").url


def test_the_cheapest_proven_pass_is_recommended_with_todays_cost(tmp_path, by_rate):
    models = {f"m{rate}": priced(by_rate, price) for rate, price in ((100, 9), (97, 3), (82, 2), (50, 1))}
    workspace(tmp_path, models | {"m99": by_rate}, 100, {"volume": 1000})

    (advice,) = run(tmp_path).recommendations

    assert (advice.chosen.model, advice.chosen.proven, advice.today.model, advice.volume) == ("m97", True, "m100", 1000)
    assert advice.today.cost_per_request_usd == pytest.approx(3 * advice.chosen.cost_per_request_usd, rel=0.05)
    assert advice.sentence.startswith("Ship base on m97: it scores 97.0% on main")


@pytest.mark.parametrize(
    ("rates", "words"),
    [
        ([89], "The pass is proven"),
        ([89, *range(70, 79)], "as the best of 10 it could be luck"),
        ([82], "more cases would settle it"),
        ([50, 70], "No recommendation: nothing has passed. The nearest is base on m70"),
    ],
)
def test_the_sentence_says_how_sure_it_is(tmp_path, by_rate, rates, words):
    workspace(tmp_path, {f"m{rate}": by_rate for rate in rates}, 100)

    assert words in run(tmp_path).recommendations[0].sentence


def test_a_part_of_the_contract_recommends_nothing(tmp_path, by_rate, command):
    workspace(tmp_path, {"m100": by_rate}, 30, {"contract": {"evals": ["main", "hard"]}})
    write(tmp_path, {"evals/hard/suite.yaml": {"cases": [{"input": "case 1", "expected": "x"}]}})

    (advice,) = command("grid", "run", "--suite", "main", "--json").json["recommendations"]

    assert advice["chosen"] is None and "also needs hard" in advice["sentence"]


def test_the_fewest_models_are_found_where_taking_the_widest_first_fails():
    fit = {"a": "wx", "b": "wx", "c": "x", "d": "wy", "e": "wy", "f": "y"}

    assert fewest_models(fit) == {"x": ("a", "b", "c"), "y": ("d", "e", "f")}


def test_pass_at_k_and_pass_hat_k_are_the_means_over_all_draws(tmp_path, serve, command):
    asked = Counter()

    def sometimes(request):
        asked[number(request)] += 1
        return question(request) if asked[number(request)] <= number(request) else "no"

    workspace(tmp_path, serve(sometimes).url, 5, suite={"repeats": 4})
    (cell,) = run(tmp_path).cells

    for k in range(1, 5):
        draws = [draw for right in range(5) for draw in combinations([n < right for n in range(4)], k)]
        assert cell.pass_at_k[k] == pytest.approx(sum(map(any, draws)) / len(draws))
        assert cell.pass_hat_k[k] == pytest.approx(sum(map(all, draws)) / len(draws))
    flaky = command("sql", "SELECT input FROM flaky ORDER BY 1", "--json").json
    assert (cell.flaky, [row["input"] for row in flaky]) == (3, ["case 1", "case 2", "case 3"])


def test_markup_and_formulas_stay_text_in_every_format(tmp_path, serve, command):
    name = HOSTILE.replace("\x1b", "").replace("/", "")
    cases = [{"input": HOSTILE, "expected": "-1"}]
    workspace(tmp_path, {name: serve(lambda _: "@SUM(A1)").url}, cases, name=HOSTILE)
    first, second = run(tmp_path).run, run(tmp_path, fresh=True).run

    for arguments in (["report"], ["diff", first, second]):
        html = MarkdownIt("gfm-like", {"linkify": False}).render(command(*arguments, "--format", "md").out)
        assert "&lt;b&gt;x" in html and not any(tag in html for tag in ("<b>", "<a ", "<em>", "@e"))
        assert "\x1b" not in command(*arguments).out
    (suite,) = JUnitXml.fromstring(command("report", "--format", "junit").out.encode())
    assert [(test.name, test.is_passed) for test in suite] == [(f"base on {name} through reference", False)]
    text = command("report", "--format", "csv", "--table", "trials").out
    (row,) = csv.DictReader(io.StringIO(text))
    assert (row["output"], row["expected"], row["model"][:3]) == ("'@SUM(A1)", "'-1", "'=1") and ";=" not in text
    assert command("report", "-o", "t.parquet", "--table", "trials").err == "wrote t.parquet\n"
    assert pq.read_table(tmp_path / "t.parquet")["input"].to_pylist() == [HOSTILE]


def test_junit_is_green_only_for_a_pass_and_markdown_fits_a_comment(tmp_path, by_rate, command):
    workspace(tmp_path, {"m100": by_rate, "m50": by_rate, "m81": by_rate}, 100, suite={"confidence": 0.95})
    report = run(tmp_path)

    assert command("report", "-o", "out.xml", "--gate").code == 1
    xml = JUnitXml.fromfile(str(tmp_path / "out.xml"))
    assert (xml.tests, xml.failures, xml.errors) == (3, 1, 1)
    long = report_markdown(report.model_copy(update={"cells": report.cells * 1000}))
    assert len(long) < 65_536 and "more lines left out" in long


def test_an_unfinished_run_is_green_in_no_gate_though_its_cell_passes(tmp_path, by_rate, command):
    workspace(tmp_path, {"m100": by_rate})

    ran = command("grid", "run", "--max-calls", 9, "--gate", "--json")

    assert (ran.cell["verdict"], ran.code, command("report", "-o", "out.xml", "--gate").code) == ("PASS", 3, 3)
    xml = JUnitXml.fromfile(str(tmp_path / "out.xml"))
    assert (xml.tests, xml.errors, [test.is_passed for suite in xml for test in suite]) == (2, 1, [True, False])


@pytest.mark.parametrize("target", ["evals/main/cases.csv", "workspace.yaml", "agents/new.md", "missing/report.md"])
def test_a_report_is_not_written_into_the_workspace(tmp_path, by_rate, command, target):
    run(workspace(tmp_path, {"m100": by_rate}))
    before = command("check").out

    assert command("report", "-o", target).code == 2
    assert command("check").out == before


def test_a_notebook_runs_a_grid_inside_its_own_event_loop(tmp_path, by_rate):
    workspace(tmp_path, {"m100": by_rate, "m5": by_rate})

    async def cell_of_a_notebook():
        earlier, results = notebook.run(tmp_path), notebook.run(tmp_path, models="m5")
        await asyncio.sleep(0)
        return earlier, results

    earlier, results = asyncio.run(cell_of_a_notebook())

    assert results.cells["score"].to_pylist() == [0.5] and results.trials.num_rows == results.calls.num_rows == 10
    assert notebook.read(tmp_path, earlier.report.run).sql("SELECT count(*) AS n FROM trials").to_pylist() == [
        {"n": 20}
    ]
