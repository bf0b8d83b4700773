"""Where engines and workers land on a real cluster of several nodes: see the fixture `cluster`."""

import asyncio
import os
import re
import signal
import threading
from collections import Counter

import pytest

from tests.cluster.loopback import GIB
from tests.support.commands import Finished, finish, wait_until, workspace, write
from tests.support.model_server import question
from tests.support.stand_in_engine import requests_to, starts, weights

FINAL = ("model", "verdict", "score", "interval", "cases", "trials", "passed", "failed", "errors")


def on(cluster, root, command, *flags):
    return finish(cluster.start(root, "grid", command, "--ray", cluster.address, "--json", *flags, env=cluster.env))


@pytest.fixture
def begin(cluster, root):
    """Starts a run that tells of itself in `said.txt`."""
    processes = []

    def run():
        with (root / "said.txt").open("w") as said:
            command = ["grid", "run", "--ray", cluster.address, "--json"]
            processes.append(cluster.start(root, *command, env=cluster.env, stderr=said))
        return processes[-1]

    yield run
    for process in processes:
        process.kill()


def end(process, root):
    out, _ = process.communicate(timeout=240)
    return Finished(process.returncode, out, (root / "said.txt").read_text())


def model(tmp_path, name, gib=0, serving=None, limits=None, **script):
    entry = weights(tmp_path / "weights" / name, int(gib * GIB) or 1024, **script)
    return entry | {"serving": serving or {}, "limits": limits or {}}


def nodes_of(cluster, said, name):
    names = {short: node for node, short in cluster.ids.items()}
    return [names[short] for short in re.findall(rf"starting vllm for {name}(?: \(\w+\))? on node (\w+)", said)]


def flag(started, name):
    return started["arguments"][started["arguments"].index(name) + 1]


@pytest.fixture
def root(tmp_path):
    return tmp_path / "workspace"


@pytest.fixture(autouse=True)
def _without_added_nodes(cluster):
    yield
    for name in cluster.living - {"head", "cpu", "small", "large"}:
        cluster.kill(name)


@pytest.mark.usefixtures("gpu_nodes")
def test_each_engine_reserves_what_its_model_needs_on_a_node_that_has_it(cluster, root, tmp_path):
    models = {
        # With 3 GiB of cache and runtime, in the usable nine tenths of a 40 GiB GPU.
        "quarter": model(tmp_path, "quarter", 5),
        "whole": model(tmp_path, "whole", 30),
        "split": model(tmp_path, "split", 60),
        "pinned": model(tmp_path, "pinned", 3, {"node_labels": {"pool": "small"}}),
        "plain": model(tmp_path, "plain", 0, {"gpus": 0}),
    }
    workspace(root, models)

    result = on(cluster, root, "run")

    assert (result.code, {cell["verdict"] for cell in result.json["cells"]}) == (0, {"PASS"})
    assert {name: nodes_of(cluster, result.err, name) for name in models} == {
        "quarter": ["large"],
        "whole": ["large"],
        "split": ["large"],
        "pinned": ["small"],
        "plain": ["cpu"],
    }
    first = {name: starts(entry)[0] for name, entry in models.items()}
    assert first.pop("plain")["gpus"] == ""
    assert {
        name: (len(s["gpus"].split(",")), flag(s, "--tensor-parallel-size"), flag(s, "--gpu-memory-utilization"))
        for name, s in first.items()
    } == {
        "quarter": (1, "1", "0.2250"),
        "whole": (1, "1", "0.9000"),
        "split": (2, "2", "0.9000"),
        "pinned": (1, "1", "0.4500"),
    }


@pytest.mark.usefixtures("gpu_nodes")
def test_replicas_fill_the_room_that_there_is_and_share_gpus(cluster, begin, root, tmp_path):
    # Half a small GPU each, and work enough for eight replicas.
    entry = model(tmp_path, "m", 3, {"node_labels": {"pool": "small"}}, delay=0.5)
    workspace(root, {"m": entry}, cases=1000, profiles={"default": {"gpu_limits": {"concurrency": 1}}})

    process = begin()
    wait_until(lambda: len(starts(entry)) >= 4)
    process.terminate()

    assert end(process, root).code == 3
    assert Counter(started["gpus"] for started in starts(entry)) == {"0": 2, "1": 2}


@pytest.mark.usefixtures("gpu_nodes")
def test_max_gpus_makes_models_take_turns_and_stops_replicas(cluster, root, tmp_path):
    models = {name: model(tmp_path, name, 30, delay=0.1) for name in "ab"}
    workspace(root, models, cases=16, profiles={"default": {"gpu_limits": {"concurrency": 1}}})

    result = on(cluster, root, "run", "--max-gpus", 1)

    assert result.code == 0
    (one,), (other,) = map(starts, models.values())
    assert abs(one["at"] - other["at"]) > 16 * 0.1


@pytest.mark.usefixtures("gpu_nodes")
def test_endpoints_are_called_from_cpu_nodes_only(cluster, root, serve):
    server = serve()
    workspace(root, {"m": {"endpoint": server.url, "api_key_env": "NODE_NAME"}}, cases=100)

    assert on(cluster, root, "run", "--workers", 2).code == 0
    assert {headers["Authorization"] for headers in server.headers} == {"Bearer cpu"}


@pytest.mark.usefixtures("gpu_nodes")
def test_work_that_no_node_can_hold_is_refused_with_the_reason(cluster, root, tmp_path):
    models = {
        "huge": model(tmp_path, "huge", 200),
        "capped": model(tmp_path, "capped", 60),
        "astray": model(tmp_path, "astray", 1, {"node_labels": {"pool": "none"}}),
    }
    workspace(root, models)

    result = on(cluster, root, "run", "--max-gpus", 1)

    assert result.code == 2
    assert re.search(r"`huge` does not fit: it needs 8 GPUs for about 203\b.* no node has more than 4", result.err)
    assert re.search(r"`capped` does not fit: it needs 2 GPUs .* `--max-gpus` is 1", result.err)
    assert "no node has the labels that `astray` asks for" in result.err
    assert not any(map(starts, models.values()))


@pytest.mark.usefixtures("gpu_nodes")
def test_a_cluster_grows_for_a_first_replica_and_for_a_further_one_whose_node_was_lost(cluster, begin, root, tmp_path):
    labels = {"pact.dev/gpu-memory": "96GiB"}
    kinds = {"huge": {"resources": {"CPU": 1, "GPU": 2}, "labels": labels, "max_workers": 2, "node_config": {}}}
    # Two of its GPUs hold the model. The running nodes have two free as well, but smaller ones.
    entry = model(tmp_path, "m", 150, {"replicas": 2})
    workspace(root, {"m": entry}, cases=16, profiles={"default": {"gpu_limits": {"concurrency": 1}}})
    (hold := tmp_path / "weights/m/hold").touch()
    write(cluster.node_types.parent, {cluster.node_types.name: {"available_node_types": kinds}})

    def add(name, after_waits):
        wait_until(lambda: (root / "said.txt").read_text().count("m waits for a node to be added") == after_waits)
        before = len(requests_to(entry))
        cluster.add(name, cpus=1, gpus=2, memory=16 * GIB, labels=labels, env=cluster.gpu_engine)
        wait_until(lambda: len(requests_to(entry)) > before)

    try:
        process = begin()
        add("added", after_waits=1)
        add("spot", after_waits=1)
        cluster.kill("spot")
        add("replacement", after_waits=2)
        hold.unlink()
        result = end(process, root)
    finally:
        cluster.node_types.unlink()

    assert (result.code, result.cell["passed"], result.cell["errors"]) == (0, 16, 0)
    assert nodes_of(cluster, result.err, "m") == ["added", "spot", "replacement"]


def test_a_node_that_is_killed_mid_run_loses_no_trial_and_doubles_none(cluster, begin, root, tmp_path, serve, command):
    killed = threading.Event()

    async def slow_until_the_kill(request):
        await asyncio.sleep(0 if killed.is_set() else 2)
        return question(request)

    def is_calling(node):
        return any(headers["Authorization"] == f"Bearer {node}" for headers in server.headers[-3:])

    server, labels = serve(slow_until_the_kill), {"pool": "fragile"}
    served = model(tmp_path, "served", 0, {"gpus": 0, "node_labels": labels}, {"concurrency": 4}, delay=0.1)
    hosted = {"endpoint": server.url, "api_key_env": "NODE_NAME", "limits": {"concurrency": 3}}
    cases = [{"input": f"case {n}", "expected": f"case {n}" if n % 4 else "other"} for n in range(120)]
    workspace(root, {"served": served, "hosted": hosted}, cases=cases)
    for name in ("first", "second"):
        cluster.add(name, cpus=1, memory=4 * GIB, labels=labels, env=cluster.cpu_engine)

    process = begin()
    wait_until(lambda: any('"attempt","cell":0,' in log.read_text() for log in root.glob(".pact/runs/*/run.jsonl")))
    # The engine is held mid-run until its node is calling the endpoint too.
    os.kill(starts(served)[0]["pid"], signal.SIGSTOP)
    (victim,) = nodes_of(cluster, (root / "said.txt").read_text(), "served")
    wait_until(lambda: is_calling(victim))
    cluster.kill(victim)
    killed.set()
    result = end(process, root)
    undisturbed = on(cluster, root, "run", "--fresh")
    survivor = "first" if victim == "second" else "second"

    assert nodes_of(cluster, result.err, "served") == [victim, survivor]
    assert "a worker or its node died" in result.err
    assert result.code == undisturbed.code == 0
    cells = [[[cell[key] for key in FINAL] for cell in each.json["cells"]] for each in (result, undisturbed)]
    assert cells[0] == cells[1]
    assert [(cell["passed"], cell["failed"]) for cell in result.json["cells"]] == [(90, 30)] * 2
    counts = "count(*) AS rows, count(DISTINCT (model, case_id)) AS trials"
    found = command("-C", root, "sql", "--json", f"SELECT {counts} FROM trials WHERE run = '{result.json['run']}'")
    assert found.json == [{"rows": 240, "trials": 240}]
