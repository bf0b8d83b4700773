"""A real model, served on a real cluster through `pact grid submit`."""

import pytest

from pact_grid.engines.transformers import Transformers
from tests.cluster.loopback import GIB, LoopbackCluster
from tests.support.commands import pact, write

pytestmark = [pytest.mark.engines, pytest.mark.timeout(600)]


@pytest.fixture
def cluster():
    if Transformers().find() is None:
        pytest.skip("needs `make install-transformers`")
    started = LoopbackCluster({})
    try:
        started.add("cpu", cpus=2, memory=4 * GIB)
        yield started
    finally:
        started.close()


def test_a_real_model_is_served_through_submit(cluster, tmp_path):
    capitals = {"France": "Paris", "Japan": "Tokyo", "Italy": "Rome", "Germany": "Berlin", "Spain": "Madrid"}
    examples = [
        {"input": f"Capital of {land}?", "output": city} for land, city in [("Peru", "Lima"), ("Cuba", "Havana")]
    ]
    agent = {"instructions": "Name the city.", "model": "smollm2-135m", "settings": {"max_tokens": 4}}
    write(
        tmp_path,
        {
            "workspace.yaml": {"name": "capitals"},
            "agents/atlas/agent.yaml": agent | {"examples": examples, "contract": {"evals": ["main"]}},
            "evals/main/suite.yaml": {"min_score": 0.4, "checks": ["contains"]},
            "evals/main/cases.csv": [{"input": f"Capital of {k}?", "expected": v} for k, v in capitals.items()],
        },
    )

    result = cluster.submit(tmp_path, "--engine", "transformers", "--wait", "--json")

    assert result.code == 0, result.err
    model = f"smollm2-135m ({result.cell['precision']})"
    assert f"starting transformers for {model} on node {cluster.ids['cpu']}" in result.err
    answers = pact(tmp_path, "sql", "--json", "SELECT output FROM trials").json
    assert (result.cell["engine"], result.cell["trials"], result.cell["verdict"]) == ("transformers", 5, "PASS"), (
        answers
    )
    assert result.cell["peak_rss_bytes"] > 135e6 * 4
