"""`pact sql` counts an answer once, however many runs have reused it."""

import pytest

from pact_grid import api
from tests.support.commands import workspace
from tests.support.grids import run, store_of, two_in_three


@pytest.fixture
def count(tmp_path, serve):
    """Three runs on six answers: the first had three cases, and the last a check that passes all."""
    models = {"m": {"endpoint": serve(two_in_three).url, "cost": {"input": 1e5, "output": 0}}}
    run(workspace(tmp_path, models, 3))
    run(workspace(tmp_path, models, 6))
    run(workspace(tmp_path, models, 6, suite={"checks": [{"metric": "regex", "pattern": "."}]}))
    return lambda sql: api.query(store_of(tmp_path), f"SELECT {sql}")[0].to_pylist()


def test_a_reused_trial_counts_once_with_its_latest_grade_and_a_call_once(count, tmp_path):
    assert count("count(*) FROM trials WHERE status = 'passed'") == count("count(*) FROM trials") == [6]
    assert count("id FROM marks") == ["regex"] * 6
    assert count("sum(cost_usd) FROM calls") == [pytest.approx(6)]
    assert count("count(*) FROM trials WHERE 'é' != 'run' AND output != 'the run' -- run") == [6]

    run(tmp_path, fresh=True)
    assert count("count(*) FROM trials") == [12]


def test_a_query_about_runs_sees_all_of_each_runs_trials(count, tmp_path):
    first = store_of(tmp_path).runs()[0]

    assert count("count(*) FROM trials GROUP BY RUN ORDER BY min(RUN)") == [3, 6, 6]
    assert count(f"""count(*) FROM trials t WHERE 'é' != '' AND t."run" = '{first}'""") == [3]
    assert count("count(*) FROM calls WHERE reused") == count("count(reused_from) FROM trials") == [9]
    assert api.query(store_of(tmp_path), "FROM calls", store_of(tmp_path).runs()[-1:]).num_rows == 6
