"""From checking a workspace to its report, in a network namespace that has only loopback."""

import json
import subprocess
import sys

import pytest

from tests.support.commands import PACT, Finished, workspace
from tests.support.stand_in_engine import requests_to, starts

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


def test_the_whole_pipeline_runs_on_local_weights_with_no_network(tmp_path, weights, monkeypatch):
    monkeypatch.delenv("HF_HUB_OFFLINE")
    workspace(tmp_path, {"m": (model := weights())}, 20)

    offline(tmp_path, "check")
    offline(tmp_path, "resolve", "--ray", "off")
    offline(tmp_path, "build")
    ran = offline(tmp_path, "grid", "run", "--fresh", "--ray", "local", "--json")
    offline(tmp_path, "report", "-o", "report.html")

    (binding,) = json.loads((tmp_path / "pact.lock").read_text())["bindings"]
    assert (binding["verdict"], ran.cell["verdict"], len(requests_to(model))) == ("PASS", "PASS", 40)
    assert "starting Ray" in ran.err and len(starts(model)) == 2
    assert (tmp_path / ".pact/canonical.json").exists() and ran.json["run"] in (tmp_path / "report.html").read_text()
