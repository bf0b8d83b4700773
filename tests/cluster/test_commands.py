"""Long commands go to a cluster as a run does, and their results come back."""

import pytest

from tests.support import stand_in_engine
from tests.support.campaigns import colours, learns_from_examples
from tests.support.commands import workspace

pytestmark = pytest.mark.usefixtures("cluster_for_jobs")


def test_a_campaign_runs_on_the_cluster_and_its_variant_is_written_here(cluster, tmp_path, serve, command):
    server = serve(learns_from_examples)
    colours(tmp_path, {"m": {"endpoint": server.url, "api_key_env": "NODE_NAME"}})

    result = cluster.pact(tmp_path, "optimize", "--address", cluster.url, "--budget", 300, "--workers", 2, "--json")

    assert (result.code, result.json["accepted"], result.json["model_calls"]) == (0, True, len(server.requests))
    assert {headers["Authorization"] for headers in server.headers} == {"Bearer cpu"}
    assert command("check", "--json").json["agents"] == {"bot": ["base", "auto-m"]}
    assert [cell["passed"] for cell in command("report", "--json").json["cells"]] == [0, 30]


def test_a_search_runs_on_the_cluster_and_its_lock_is_written_here(cluster, tmp_path, serve, command):
    poor, good = serve(lambda _: "wrong"), serve()
    prices = {"poor": (poor, 1), "good": (good, 2)}
    models = {
        name: {"endpoint": server.url, "api_key_env": "NODE_NAME", "cost": {"input": price, "output": price}}
        for name, (server, price) in prices.items()
    }
    workspace(tmp_path, models, 30)

    result = cluster.pact(tmp_path, "resolve", "--address", cluster.url, "--no-recommend", "--json")

    assert result.code == 0, result.err
    assert [binding["model"] for binding in result.json["bindings"]] == ["good"]
    assert (tmp_path / "pact.lock").read_text() == result.out and command("resolve", "--check").code == 0
    assert [cell["passed"] for cell in command("report", "--json").json["cells"]] == [0, 30]


def test_what_a_search_learns_on_the_cluster_is_written_here(cluster, tmp_path, serve, command):
    colours(tmp_path, serve(learns_from_examples).url)
    flags = ["--optimize", "--accept-learned", "--budget", 300, "--workers", 1, "--json"]

    result = cluster.pact(tmp_path, "resolve", "--address", cluster.url, *flags)

    assert result.code == 0, result.err
    assert [binding["variant"] for binding in result.json["bindings"]] == ["auto-m"]
    assert (tmp_path / "evals/main/splits.csv").exists() and command("resolve", "--check").code == 0


def test_the_serving_node_is_measured_and_the_record_is_kept_here(cluster, tmp_path, tmp_path_factory, command):
    entry = stand_in_engine.weights(tmp_path_factory.mktemp("weights")) | {"serving": {"memory": "64MiB"}}
    workspace(tmp_path, {"m": entry}, 4)

    result = cluster.pact(tmp_path, "measure", "--address", cluster.url, "--json")

    assert result.code == 0, result.err
    assert f"on node {cluster.ids['cpu']}" in result.err
    (found,) = result.json
    assert (found["evidence"], found["cases"]) == ("measured-peak-rss", 4)
    assert (tmp_path / f".pact/measurements/{found['run']}.json").exists()
    assert command("report", found["run"], "--json").cell["passed"] == 4
