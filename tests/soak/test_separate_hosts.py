"""A laptop, a head and two workers that share no address, home, model cache or disk."""

import json
import os
import secrets
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

from pact_grid.engines.llama_cpp import LlamaCpp
from pact_grid.protocol.user_cache import user_cache
from tests.soak.hosts import HOME, Network
from tests.support.commands import wait_until, write
from tests.support.grids import records, results, times_graded

pytestmark = [pytest.mark.engines, pytest.mark.soak, pytest.mark.timeout(1500)]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CASES = 400
DASHBOARD = "http://127.0.0.1:8265"


@pytest.fixture
def network():
    if os.geteuid() or not Path("/dev/net/tun").exists() or not shutil.which("ip"):
        pytest.skip("needs root on Linux, with `ip` and /dev/net/tun")
    if LlamaCpp().find() is None:
        pytest.skip("needs `pact engine install llama.cpp`")
    made = Network(delay=0.01, env={"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(16)})
    yield made
    made.close()


def start_ray(host, *flags):
    own = "--node-ip-address", host.address, "--object-store-memory", 80 * 2**20, "--resources", '{"TPU": 0}'
    silent = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
    assert host.start("ray", "start", *own, "--disable-usage-stats", *flags, **silent).wait(300) == 0


def add_worker(network, head):
    """Only workers have the engine and the weights."""
    weights = Path(snapshot_download(MODEL, allow_patterns=["*.json", "*.safetensors", "*.txt"])).parents[1]
    (host := network.add()).lend(user_cache(), ".cache/pact")
    host.lend(weights, f".cache/huggingface/hub/{weights.name}")
    start_ray(host, "--address", f"{head.address}:6379", "--num-cpus", 1, "--memory", 4 * 2**30)
    return host


def serves(host):
    return any("llama-server" in command for command in host.commands())


def test_a_cut_link_and_a_late_node_give_the_report_of_an_undisturbed_run(network):
    laptop, head = network.add(), network.add()
    start_ray(head, "--head", "--num-cpus", 0, "--dashboard-host", head.address)
    first = add_worker(network, head)
    laptop.tunnel_to(head, 8265)
    words = ["red", "blue", "green", "black", "white"]
    examples = [{"input": f"Ticket 0 says {word}. Say the colour.", "output": word} for word in words]
    # The last case of every five expects what no answer holds, so the report has passes and fails.
    cases = [
        {"input": f"Ticket {n + 1} says {words[n % 5]}. Say the colour.", "expected": [*words[:4], "zebra"][n % 5]}
        for n in range(CASES)
    ]
    agent = {"instructions": "Say the colour.", "model": "small", "settings": {"max_tokens": 3}, "examples": examples}
    root = write(
        laptop.home,
        {
            "workspace.yaml": {"name": "apart"},
            "models/catalog.yaml": {"small": {"weights": MODEL}},
            "agents/bot/agent.yaml": agent | {"contract": {"evals": ["main"]}},
            "evals/main/suite.yaml": {"min_score": 0.5, "checks": ["contains"]},
            "evals/main/cases.csv": cases,
        },
    )
    submit = "pact", "grid", "submit", "--address", DASHBOARD, "--fresh", "--json"
    calm = json.loads(laptop.run(*submit, "--wait"))
    stores = head.home / ".pact/stores"

    def graded():
        return max(stores.glob("*/runs/[!.]*/run.jsonl")).read_bytes().count(b'"type":"attempt"')

    laptop.run(*submit)
    wait_until(graded, seconds=300)
    network.cut.add(first)
    cut_at, graded_then = time.monotonic(), graded()
    late = add_worker(network, head)
    wait_until(lambda: serves(late), seconds=300)
    time.sleep(max(cut_at + 30 - time.monotonic(), 0))
    network.cut.clear()
    laptop.run("pact", "grid", "logs", "--follow", folder=HOME)
    disturbed = json.loads(laptop.run("pact", "grid", "fetch", "--json"))

    assert 0 < graded_then < CASES
    assert (calm["cells"][0]["engine"], calm["cells"][0]["verdict"]) == ("llama.cpp", "PASS")
    assert results(disturbed) == results(calm)
    assert list(times_graded(root).values()) == [1] * CASES and records(root, "engine")
    wait_until(lambda: not any(map(serves, (first, late, head))))
