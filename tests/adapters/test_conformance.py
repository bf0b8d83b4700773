"""`pact conform`, on our adapters and on those of another package."""

import csv
import json
import os
import shutil
from pathlib import Path

import pytest

from pact.harness.adapter import FEATURES
from pact_adapters.conformance import GOLDEN, probes
from pact_grid.asking import ask
from pact_grid.conformance.suite import ConformScope, conform
from pact_grid.coordinator.execution import Options
from pact_grid.plan.matrix import Selection
from pact_grid.runner.runs import run_grid
from pact_grid.workspaces import open_workspace
from tests.support.commands import pact, workspace, write
from tests.support.grids import store_of
from tests.support.model_server import ModelServer, question

FRAMEWORKS = ["pydantic-ai", "langchain", "langgraph", "autogen", "openai-agents", "claude-agent-sdk", "vercel-ai"]
FRAMEWORKS += ["goose"]
OUTSIDE = {name.lower(): name for name in ("Plain", "Forgetful", "Mangling", "Strict", "Seedless", "Candid", "Chatty")}
OUTSIDE |= {"chatty:native": "Toolless", "toolless": "Toolless", "idle": "Idle", "mute": "Mute", "odd": "Odd"}
OUTSIDE |= {"stateful": "Stateful", "heedless": "Heedless"}


@pytest.fixture(scope="module")
def outside(tmp_path_factory):
    """The environment in which the other package is installed."""
    points = "".join(f"{name} = outside_adapters:{kind}\n" for name, kind in OUTSIDE.items())
    package = {
        "outside_adapters.py": Path(__file__).with_name("outside_adapters.py").read_text(),
        "outside-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: outside\nVersion: 1.0\n",
        "outside-1.0.dist-info/entry_points.txt": f"[pact.adapters]\n{points}",
    }
    site = write(tmp_path_factory.mktemp("outside"), package)
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))}


def golden_answers():
    rows = (row for path in GOLDEN.glob("evals/*/cases.csv") for row in csv.DictReader(path.open(encoding="utf-8")))
    return {row.get("input") or json.loads(row["turns"])[-1]: row["expected"] for row in rows}


@pytest.fixture(scope="module")
def conformed(outside, tmp_path_factory):
    """On a model that knows every answer, but not after examples, nor when it is told to be chatty."""
    known = golden_answers()

    def script(request):
        texts = [message["content"] for message in request["messages"]]
        return "?" if "Be chatty." in texts or "cold" in texts else known.get(question(request), "Noted.")

    server = ModelServer(script)
    try:
        root = workspace(tmp_path_factory.mktemp("conformed"), server.url)
        names = [f"--adapter={name}" for name in OUTSIDE]
        result = pact(root, "conform", *names, "--ray", "off", "--json", env=outside)
    finally:
        server.close()
    assert result.code == 1, result.err
    return result.json | {"adapters": {each["adapter"]: each for each in result.json["adapters"]}, "root": root}


def test_the_vectors_cover_every_feature_with_at_least_twelve_golden_agents():
    assert {probe.feature for probe in probes().values()} == {*FEATURES, None}
    assert {probe.agent for probe in probes().values()} == (golden := open_workspace(GOLDEN).workspace.agents).keys()
    assert len(golden) >= 12


def test_each_of_our_adapters_does_what_its_lattice_claims_given_only_the_canonical_form(tmp_path, serve, monkeypatch):
    built = write(tmp_path / "built", {"canonical.json": open_workspace(GOLDEN).canonical})
    monkeypatch.setattr("pact_grid.conformance.suite.GOLDEN", built / "canonical.json")
    # L2 stands between the levels of vectors. A wide margin lets a few cases pass it.
    root = workspace(tmp_path / "own", serve().url, cases=8)
    scope = ConformScope(agents=["bot"], epsilon=0.45)

    result = conform(open_workspace(root), store_of(root), scope, Options(ray="off"))

    found = {each.adapter: each for each in result.adapters}
    turns, natives = ["reference", *FRAMEWORKS], [f"{name}:native" for name in FRAMEWORKS if name != "goose"]
    assert found.keys() == {*turns, *natives}
    assert {name: found[name].stopped_by for name in turns} == dict.fromkeys(turns, ())
    assert {name: found[name].level for name in found} == dict.fromkeys(turns, "L4") | dict.fromkeys(natives, "L2")
    higher = {name: True for name, probe in probes().items() if probe.level != "L1"}
    for name in turns:
        assert {each.probe: each.behaves for each in found[name].probes if each.level != "L1"} == higher, name
    for name in natives:
        assert any("cannot carry `authored_loop`" in stop for stop in found[name].stopped_by), found[name].stopped_by
    assert result.passed


def test_an_adapter_of_another_package_goes_as_far_as_its_lattice(conformed):
    plain = conformed["adapters"]["plain"]

    assert (plain["level"], plain["stopped_by"]) == ("L3", ["the adapter `plain` cannot carry `stream`"])
    assert [(each["cases"], each["worse"]) for each in plain["against_reference"]] == [(114, 0)]
    skipped = {each["feature"] or each["probe"] for each in plain["probes"] if each["behaves"] is None}
    assert skipped == {"stream", "slo-clock"}


@pytest.mark.parametrize(
    ("adapter", "level", "cause"),
    [
        ("forgetful", "L0", "instructions: the instructions did not reach the model"),
        ("mangling", "L0", "optional_arguments: "),
        ("strict", "L0", "optional_arguments: it added `tools.search.parameters.required[]`"),
        ("seedless", "L0", "seed: `seed` was not sent, not 7"),
        ("idle", None, "plain: the adapter `idle` cannot carry `instructions`"),
        ("mute", None, "plain: RuntimeError: it cannot"),
        ("odd", None, "its lattice has `telepathy: native`"),
        ("chatty", "L1", "golden agents: not shown within 0.05"),
        ("chatty", "L1", "golden agents: the harness is worse than the framework's own agent"),
        ("stateful", "L3", "kill-and-resume: killed in call 2 and resumed, the messages were user, not"),
        ("heedless", "L3", "slo-clock: "),
    ],
)
def test_a_broken_adapter_fails_and_is_told_why(conformed, adapter, level, cause):
    found = conformed["adapters"][adapter]

    assert found["level"] == level
    assert any(stop.startswith(cause) for stop in found["stopped_by"]), found["stopped_by"]


def test_a_loss_that_the_lattice_declares_is_shown_and_does_not_fail(conformed):
    candid = conformed["adapters"]["candid"]

    assert candid["level"] == "L4"
    assert [(each["feature"], each["claim"]) for each in candid["probes"] if not each["behaves"]] == [
        ("seed", "degraded")
    ]


def test_the_wire_diff_has_what_an_adapter_added(conformed):
    (change,) = (each for each in conformed["adapters"]["chatty"]["wire"] if not each["harmless"])

    assert (change["change"], change["path"], change["harmless"]) == ("added", "messages[]", False)
    assert json.loads(change["sent"]) == {"role": "system", "content": "Be chatty."}


def test_a_strategy_that_is_worse_than_the_raw_model_is_flagged(conformed):
    assert {each["agent"] for each in conformed["against_raw"] if each["worse"]} == {"examples"}
    assert "100 points worse than the raw model" in pact(conformed["root"], "report").out


def test_a_model_that_passes_nothing_shows_no_equivalence(outside, tmp_path, serve):
    workspace(tmp_path, serve(lambda _: "?").url, cases=120)

    result = pact(tmp_path, "conform", "--adapter=chatty", "--agent=bot", "--format=md", env=outside)

    assert result.code == 1
    assert "| chatty | the model passes too few cases" in result.out


def test_a_feature_that_an_adapter_lacks_is_unsupported_before_the_run(outside, tmp_path, serve):
    server = serve()
    workspace(tmp_path, server.url, agent={"tools": {"clock": {"canned": "noon"}}})

    plan = pact(tmp_path, "grid", "plan", "--adapter=toolless", "--json", env=outside)
    run = pact(tmp_path, "grid", "run", "--adapter=toolless", "--json", env=outside)

    assert "the adapter `toolless` cannot carry `tools`" in plan.cell["unsupported"]
    assert (run.cell["verdict"], run.cell["score"], server.requests) == ("UNSUPPORTED", None, [])


def test_a_five_line_agent_runs_on_all_eight_with_only_its_canonical_form(tmp_path, serve):
    server = serve()
    agent = "description: Echoes.\ninstructions: Repeat it.\nmodel: m\nsettings:\n  max_tokens: 20\n"
    source = write(
        tmp_path / "source", {"agents/bot/agent.yaml": agent, "models/catalog.yaml": {"m": {"endpoint": server.url}}}
    )
    (canonical := tmp_path / "canonical.json").write_bytes((written := open_workspace(source)).canonical)
    shutil.rmtree(source)

    loaded = open_workspace(canonical)
    answers = {name: ask(loaded, "bot", "Hello", Selection(adapters=[name])).output for name in FRAMEWORKS}

    assert answers == dict.fromkeys(FRAMEWORKS, "Hello")
    assert loaded.digest == written.digest


def test_equal_requests_share_one_answer_and_repeats_do_not(tmp_path, serve):
    server = serve()
    workspace(tmp_path, server.url, cases=4, suite={"repeats": 2})
    adapters = ["reference", "pydantic-ai", "langchain", "openai-agents"]

    report = run_grid(open_workspace(tmp_path), store_of(tmp_path), Selection(adapters=adapters), Options(ray="off"))

    assert [cell.passed for cell in report.cells] == [8] * 4
    assert report.model_calls == len(server.requests) == 8
    assert len({cell.input_tokens for cell in report.cells}) == 1
