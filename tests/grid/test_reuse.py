import os
import shutil

import pytest

from pact.errors import PactError
from pact_grid.coordinator.progress import Progress
from pact_grid.runner.runs import plan_grid
from pact_grid.store.listing import list_runs
from pact_grid.workspaces import open_workspace
from tests.support.commands import echo_cases, workspace, write
from tests.support.grids import log_of, number, results, resume, run, store_of, two_in_three
from tests.support.model_server import failure, question


def test_a_rerun_only_probes_the_server_and_gives_the_same_cells(tmp_path, serve):
    server = serve(two_in_three)
    first = run(workspace(tmp_path, server.url, cases=12))

    again = run(tmp_path)

    assert (len(server.requests), again.model_calls, again.cells[0].reused) == (12 + 1, 1, 12)
    assert again.cells[0].passed == 8
    assert results(again) == results(first)


def test_editing_one_variant_reruns_only_its_cells(tmp_path, serve):
    server = serve()
    variants = {"terse": {"instructions": "Be terse."}, "kind": {"instructions": "Be kind."}}
    run(workspace(tmp_path, server.url, agent={"variants": variants}))
    server.requests.clear()

    report = run(workspace(tmp_path, server.url, agent={"variants": variants | {"kind": {"instructions": "Be nice."}}}))

    assert [request["messages"][0]["content"] for request in server.requests[1:]] == ["Be nice."] * 10
    assert {cell.variant: cell.reused for cell in report.cells} == {"base": 10, "terse": 10, "kind": 0}


def test_a_changed_check_or_expectation_regrades_with_no_call_but_the_probe(tmp_path, serve):
    server = serve(lambda request: f"I say {question(request)}.")
    assert run(workspace(tmp_path, server.url)).cells[0].passed == 0

    assert run(workspace(tmp_path, server.url, suite={"checks": ["contains"]})).cells[0].passed == 10
    write(tmp_path, {"evals/main/cases.csv": [*echo_cases(9), {"input": "case 9", "expected": "another"}]})
    assert run(tmp_path).cells[0].passed == 9
    assert len(server.requests) == 10 + 2


def test_an_inserted_case_is_the_only_one_asked(tmp_path, serve):
    server = serve()
    run(workspace(tmp_path, server.url))

    run(workspace(tmp_path, server.url, cases=[{"input": "new", "expected": "new"}, *echo_cases(10)]))

    assert [question(request) for request in server.requests[10 + 1 :]] == ["new"]


def test_fresh_asks_again_and_its_answers_are_the_ones_reused_later(tmp_path, serve):
    server = serve()
    run(workspace(tmp_path, server.url))
    server.script = lambda _: "wrong"

    fresh, later = run(tmp_path, fresh=True), run(tmp_path)

    assert (fresh.model_calls, fresh.cells[0].reused, fresh.cells[0].verdict) == (10, 0, "FAIL")
    assert (later.model_calls, later.cells[0].verdict) == (1, "FAIL")


@pytest.mark.parametrize(
    ("agent", "model"),
    [
        ({"settings": {"temperature": 0.7}}, {}),
        ({"settings": {"max_tokens": 9}}, {}),
        ({"settings": {"stop": ["!"]}}, {}),
        ({}, {"name": "another"}),
        ({}, {"revision": "2"}),
    ],
)
def test_no_answer_is_reused_when_only_a_setting_changes(tmp_path, serve, agent, model):
    url = serve().url
    run(workspace(tmp_path, url, cases=3))

    report = run(workspace(tmp_path, {"m": {"endpoint": url} | model}, cases=3, agent=agent))

    assert (report.model_calls, report.cells[0].reused) == (3, 0)


def test_five_repeats_are_five_answers_also_when_reused(tmp_path, serve):
    server = serve(lambda request: question(request) if len(server.requests) in (1, 4) else "wrong")
    assert run(workspace(tmp_path, server.url, cases=1)).cells[0].passed == 1

    five, again = run(workspace(tmp_path, server.url, cases=1, suite={"repeats": 5})), run(tmp_path)

    assert len(server.requests) == 5 + 2
    assert [(r.cells[0].cases, r.cells[0].passed, r.cells[0].failed) for r in (five, again)] == [(1, 2, 3)] * 2


def test_an_error_is_not_reused(tmp_path, serve):
    server = serve(lambda request: failure(400) if number(request) < 3 else question(request))
    assert run(workspace(tmp_path, server.url)).cells[0].errors == 3
    server.script = question

    report = run(tmp_path)

    assert (report.model_calls, report.cells[0].passed) == (1 + 3, 10)


def test_a_plan_counts_what_is_reused_and_left_and_spends_nothing(tmp_path, serve):
    server = serve()
    model = {"m": {"endpoint": server.url, "cost": {"input": 0, "output": 10}}}
    run(workspace(tmp_path, model, cases=4))
    workspace(tmp_path, model, suite={"repeats": 2}, agent={"variants": {"other": {"instructions": "Say it."}}})

    plan = plan_grid(open_workspace(tmp_path), store_of(tmp_path))

    assert (len(plan.cells), plan.trials, plan.reused, plan.to_run) == (2, 40, 4, 36)
    assert (plan.cost_usd, plan.max_cost_usd) == (pytest.approx(36 * 256 * 10 / 1e6), None)
    assert (len(server.requests), len(store_of(tmp_path).runs())) == (4, 1)
    assert run(tmp_path).model_calls == 1 + 36


@pytest.mark.parametrize(
    ("old", "new"), [(b'"output":"case X"', b'"output":"case 0"'), (b'["equals",false,', b'["equals",true ,')]
)
def test_a_changed_log_line_is_never_reused_even_with_its_size_and_time_kept(tmp_path, serve, old, new):
    first = run(workspace(tmp_path, serve(lambda _: "case X").url, cases=1))
    log = log_of(tmp_path)
    before, content = log.stat(), log.read_bytes()
    assert old in content
    log.write_bytes(content.replace(old, new))
    os.utime(log, ns=(before.st_atime_ns, before.st_mtime_ns))

    report = run(tmp_path)

    assert (report.model_calls, report.cells[0].verdict) == (1, "FAIL")
    assert [each.state for each in list_runs(store_of(tmp_path))] == ["finished", "damaged"]
    with pytest.raises(PactError, match=r"run.jsonl:4: .*damaged-log"):
        store_of(tmp_path).report(first.run)


@pytest.mark.parametrize("harmed", ["reuse.sqlite", "runs/*/tables/report.json", "runs/*/tables/stamp"])
def test_what_is_derived_is_rebuilt_from_the_logs(tmp_path, serve, harmed):
    first = run(workspace(tmp_path, serve(two_in_three).url))
    next((tmp_path / ".pact").glob(harmed)).write_bytes(b"\xffrubbish" * 200)

    assert store_of(tmp_path).report(first.run) == first
    assert run(tmp_path).model_calls == 1


def test_a_deleted_runs_answers_are_asked_again(tmp_path, serve):
    run(workspace(tmp_path, serve().url))
    shutil.rmtree(log_of(tmp_path).parent)

    assert run(tmp_path).model_calls == 10


def test_a_run_deleted_while_its_answers_are_reused_leaves_them_to_a_resume(tmp_path, serve):
    run(workspace(tmp_path, serve().url))
    earlier = log_of(tmp_path).parent

    class Tidying(Progress):
        def planned(self, run, estimate):
            shutil.rmtree(earlier)

    report = run(tmp_path, progress=Tidying())

    assert (report.finished, report.cells[0].verdict) == (False, "UNDECIDED")
    assert "earlier run" in report.stopped
    assert resume(tmp_path).cells[0].passed == 10
