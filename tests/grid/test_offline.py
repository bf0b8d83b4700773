"""From checking a workspace to its report, in a network namespace that has only loopback."""

import json
import os
import subprocess
import sys

import pytest

from pact_grid.engines.weights import describe_weights, fetch_weights
from tests.support.commands import PACT, Finished, workspace
from tests.support.stand_in_engine import requests_to, starts

SMALLEST = "HuggingFaceTB/SmolLM2-135M-Instruct"
CAPITALS = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo", "Spain": "Madrid", "Germany": "Berlin"}
CAPITALS |= {"Russia": "Moscow", "Egypt": "Cairo", "Greece": "Athens", "China": "Beijing", "Ireland": "Dublin"}
CAPITALS |= {"Norway": "Oslo", "Austria": "Vienna"}
NO_NAMESPACE = 77
OFFLINE = f"""
import os, sys
from pact_hardware.network import is_offline, leave_network
leave_network()
os.execv(sys.argv[1], sys.argv[1:]) if is_offline() else sys.exit({NO_NAMESPACE})
"""


def offline(root, *arguments):
    command = [sys.executable, "-c", OFFLINE, PACT, *arguments]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=120)
    if done.returncode == NO_NAMESPACE:
        pytest.skip("needs a private network namespace (Linux's `unshare`)")
    assert done.returncode == 0, done.stderr
    return Finished(done.returncode, done.stdout, done.stderr)


def pipeline(root, ray, *engine):
    """Gives the lock's binding, and the command that scored the agent anew."""
    offline(root, "check")
    offline(root, "resolve", "--ray", "off", "--model", "m", *engine)
    offline(root, "build")
    ran = offline(root, "grid", "run", "--fresh", "--ray", ray, "--json", *engine)
    offline(root, "report", "-o", "report.html")

    assert (root / ".pact/canonical.json").exists() and ran.json["run"] in (root / "report.html").read_text()
    (binding,) = json.loads((root / "pact.lock").read_text())["bindings"]
    return binding, ran


def test_the_whole_pipeline_runs_on_local_weights_with_no_network(tmp_path, weights, monkeypatch):
    monkeypatch.delenv("HF_HUB_OFFLINE")
    workspace(tmp_path, {"m": (model := weights())}, 20)

    binding, ran = pipeline(tmp_path, "local")

    assert (binding["verdict"], ran.cell["verdict"], len(requests_to(model))) == ("PASS", "PASS", 40)
    assert "starting Ray" in ran.err and len(starts(model)) == 2


@pytest.mark.engines
@pytest.mark.skipif(not os.environ.get("PACT_LLAMA_CPP"), reason="needs PACT_LLAMA_CPP, as `make test-engines` sets")
def test_so_it_does_on_llama_cpp_with_a_real_model_that_was_once_downloaded(tmp_path, monkeypatch):
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    fetch_weights(SMALLEST, describe_weights(SMALLEST, None).revision)
    cases = [{"input": f"What is the capital of {land}?", "expected": city} for land, city in CAPITALS.items()]
    agent = {"instructions": "Answer briefly.", "settings": {"max_tokens": 12}}
    workspace(tmp_path, {"m": {"weights": SMALLEST}}, cases, agent, {"checks": ["contains"], "min_score": 0.5})

    binding, ran = pipeline(tmp_path, "off", "--engine", "llama.cpp")

    assert (binding["engine"], binding["verdict"], binding["proven"]) == ("llama.cpp", "PASS", True)
    assert (ran.cell["engine"], ran.cell["verdict"], ran.json["model_calls"]) == ("llama.cpp", "PASS", len(cases))
