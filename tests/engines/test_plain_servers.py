"""Real servers as plain endpoints, of which the workspace knows only the URL, the model's name and the key."""

import os

import pytest

from tests.support.commands import pact, workspace, write
from tests.support.engine_guard import while_serving

pytestmark = [pytest.mark.engines, pytest.mark.timeout(1500)]

GRANITE = {"weights": "ibm-granite/granite-4.0-350m"}
TRACK = {"description": "Says where a parcel is.", "parameters": {"number": "string"}, "canned": "It is in Tromso."}
AGENTS = {
    "tracker": {
        "instructions": "Look the parcel up with the tool, and then say where it is.",
        "tools": {"track": TRACK},
    },
    "geographer": {"instructions": "Answer in one short sentence."},
}
SUITES = {
    "tracker": {
        "checks": ["contains", {"metric": "tool_called", "name": "track"}],
        "cases": [{"input": "Where is parcel 4471?", "expected": "Tromso"}],
    },
    "geographer": {
        "checks": [{"metric": "rubric", "criteria": "It names the capital.", "judge": "m"}],
        "cases": [{"input": f"What is the capital of {country}?"} for country in ("France", "Peru")],
    },
}


def served_by(engine, variable):
    return pytest.param(engine, marks=pytest.mark.skipif(not os.environ.get(variable), reason=f"needs {variable}"))


@pytest.mark.parametrize("engine", [served_by("vllm", "PACT_VLLM"), served_by("llama.cpp", "PACT_LLAMA_CPP")])
def test_a_tool_is_called_and_a_judges_rulings_are_read(tmp_path, monkeypatch, engine):
    def run_on(address):
        monkeypatch.setenv("SERVER_KEY", address.key)
        model = {"endpoint": address.url, "name": address.name, "api_key_env": "SERVER_KEY"}
        agents = {name: agent | {"model": "m", "contract": {"evals": [name]}} for name, agent in AGENTS.items()}
        files = {"workspace.yaml": {"agents": agents, "evals": SUITES}, "models/catalog.yaml": {"m": model}}
        return pact(write(tmp_path / "user", files), "grid", "run", "--ray", "off", "--json", timeout=900)

    result = while_serving(workspace(tmp_path / "server", {"m": GRANITE}, 1), engine, run_on)

    found = {cell["agent"]: (cell["passed"], cell["errors"], cell["adapted"]) for cell in result.json["cells"]}
    assert found == {"tracker": (1, 0, {}), "geographer": (2, 0, {})}
