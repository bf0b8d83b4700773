import gc
import os
import re
import shlex
import shutil
import signal
import sys
from pathlib import Path

import certifi
import huggingface_hub.constants
import pytest
from hypothesis import settings

from pact_grid import cli
from pact_grid.isolation import processes, python_child
from pact_grid.tap import model_client as line
from pact_hardware.ceiling import NoCeiling, prove_ceilings_hold
from tests.support import fork_server, stand_in_engine
from tests.support.commands import COMMAND_MODULES, FORKED_PACT, Finished, as_fork, forked_pact, start_fork_server
from tests.support.model_server import ModelServer, echo

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


# A process comes to hold millions of objects of the frameworks' modules, which each full collection would walk.
gc.set_threshold(50_000, 10, 10)

TESTS = Path(__file__).parent
SLOWEST = [
    "jobs on a cluster",
    "runs on a cluster",
    "frameworks",
    "litellm",
    "hostile/test_bad_input.py",
    "test_guides.py",
    "resolve/test_resolve.py",
    "optimize/test_campaign.py",
    "grid/test_on_ray.py",
    "grid/test_offline.py",
    "teams/test_pausing.py",
]
"""These begin, so that no process is left with a long group when the others are done.

Ray gives up on a start that takes too long, so the embedded ones come after the busiest minute.
"""

SHARING = {
    "frameworks": (
        "adapters/",
        "agents/test_case_tools.py::test_a_loop_runs_them",
        "agents/test_environments.py::test_it_works_through_frameworks",
        "agents/test_tools.py::test_an_integer_over_64_bits",
        "evidence/test_planted_key.py",
        "teams/test_patterns.py",
        "exchange/test_live_objects.py",
        "exchange/test_makers_examples.py",
        "exchange/test_program.py",
        "exchange/test_programs_on_strict_servers.py",
        "exchange/test_pydantic_ai_specs.py",
    ),
    "litellm": (
        "grid/test_adapting.py::test_further_fields",
        "grid/test_connections.py",
        "grid/test_providers.py",
        "grid/test_token_limits.py",
        "grid/test_keys.py",
        "grid/test_endpoint_faults.py",
        "grid/test_changed_servers.py",
        "agents/test_conversation.py",
        "exchange/test_programs_on_providers.py",
        "optimize/test_dspy.py",
    ),
}
"""Files and tests that import the same slow libraries."""

COLLECTED_MODULES = ["pact.evals.deepeval.checks", "a2a.types", "hypothesis", "mcp.client.stdio", "openpyxl", "optuna"]
COLLECTED_MODULES += ["playwright.sync_api", "pydantic_ai", "pytest", "ray", "scipy.stats", "pact_adapters.exporters.*"]
COLLECTED_MODULES += ["pact_grid.authoring.*", "pact_grid.optimize.gepa", "pact_grid.page.*", *COMMAND_MODULES]
"""The slow imports of the test files. Every worker collects every file."""


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(specs):
    """The workers are forks of one process, which imports for them all. They share the server for commands too."""
    python = shlex.join(fork_server.python_at(start_fork_server(COLLECTED_MODULES)))
    os.environ[FORKED_PACT] = str(forked_pact())
    for spec in specs:
        spec.python = python


def group_of(item):
    """Tests share a process, and so what is slow to start: a cluster, a library, or a file's fixtures."""
    path = item.path.relative_to(TESTS).as_posix()
    if "cluster" in item.fixturenames:
        return "jobs on a cluster" if "cluster_for_jobs" in item.fixturenames else "runs on a cluster"
    own = "litellm" if re.search("litellm|^test_a_provider", item.name) else path
    return next((group for group, paths in SHARING.items() if f"{path}::{item.name}".startswith(paths)), own)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker(pytest.mark.xdist_group(group_of(item)))
    places = {group: place for place, group in enumerate(SLOWEST)}
    # Every command surveys every node, so the tests that add nodes for good come last.
    items.sort(key=lambda item: (places.get(group_of(item), len(places)), "gpu_nodes" in item.fixturenames))


def pytest_collection_finish():
    gc.collect()
    gc.freeze()


def pytest_sessionfinish():
    # Or Python would walk all that the tests have imported, several times, as it exits.
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _files_kept_only_on_failure(request, tmp_path_factory):
    """Each worker deletes its own while others still work. Pytest would do it alone, at the end of a later run."""
    yield
    if hasattr(request.config, "workerinput") and not request.session.testsfailed:
        shutil.rmtree(tmp_path_factory.getbasetemp(), ignore_errors=True)


@pytest.fixture(scope="session")
def quick_start(tmp_path_factory):
    """Variables that spare every process and HTTP client what no test on loopback uses: authorities, and threads."""
    first, end, _ = certifi.contents().partition("-----END CERTIFICATE-----")
    (authority := tmp_path_factory.mktemp("tls") / "one.pem").write_text(first + end)
    return {"SSL_CERT_FILE": str(authority), "OPENBLAS_NUM_THREADS": "1"}


@pytest.fixture(autouse=True)
def _no_real_model(request, monkeypatch, quick_start):
    """Only a test marked `engines` can reach the hub or a real engine."""
    if not request.node.get_closest_marker("engines"):
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        monkeypatch.setenv("HF_HUB_CACHE", "/nowhere")
        # The library reads those two once, as it is imported.
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", "/nowhere")
        monkeypatch.setenv("PACT_VLLM", "/nowhere")
        monkeypatch.setenv("PACT_LLAMA_CPP", "/nowhere")
        monkeypatch.setenv("PACT_TRANSFORMERS", "/nowhere")
        for name in ("OPENAI_BASE_URL", "OPENAI_API_BASE", "ANTHROPIC_BASE_URL", "AZURE_OPENAI_ENDPOINT"):
            monkeypatch.delenv(name, raising=False)
        for name, value in quick_start.items():
            monkeypatch.setenv(name, value)


@pytest.fixture(scope="session", autouse=True)
def _forked_children():
    """The processes for Python tools and checks are spared their imports. Those of a `pact` from `start` are not."""
    python_child.watched = lambda words: processes.watched(as_fork(words))


@pytest.fixture
def real_children(monkeypatch):
    """For a test of how those processes start or end."""
    monkeypatch.setattr(python_child, "watched", processes.watched)


@pytest.fixture
def serve():
    """Starts scripted models on loopback, and stops them after the test."""
    servers = []

    def start(script=echo, port=0):
        servers.append(ModelServer(script, port))
        return servers[-1]

    yield start
    for server in servers:
        server.close()


@pytest.fixture
def engine(tmp_path_factory, monkeypatch):
    """The stand-in is this machine's `vllm`, for this process and those that it starts."""
    for name, value in stand_in_engine.install(tmp_path_factory.mktemp("engine")).items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def weights(tmp_path_factory, engine):
    """Makes a catalogue entry for the stand-in to serve."""

    def make(serving=None, **script):
        entry = stand_in_engine.weights(tmp_path_factory.mktemp("weights"), **script)
        return entry | {"serving": {"memory": "64MiB", "replicas": 1} | (serving or {})}

    return make


@pytest.fixture(scope="session")
def ceilings():
    try:
        prove_ceilings_hold()
    except NoCeiling as error:
        pytest.skip(f"needs a memory cgroup: {error}")


@pytest.fixture
def impatient(monkeypatch):
    """Shortens the tap's waits, for workers in this process."""
    monkeypatch.setattr(line, "DOWN_AFTER", 0.5)
    monkeypatch.setattr(line, "FIRST_BACKOFF", 0.01)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """`pact ARGUMENTS` in this process, from `tmp_path`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["pact", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        return Finished(ended.value.code, *capsys.readouterr())

    return call
