"""SmolLM2 on the real servers."""

import ast
import json
import os
import shutil
import time
from contextlib import suppress

import psutil
import pytest

from tests.support.commands import ROOT, finish, pact, shared, start, workspace, write
from tests.support.engine_guard import statuses

pytestmark = [pytest.mark.engines, pytest.mark.timeout(1500)]
needs_vllm = pytest.mark.skipif(
    not os.environ.get("PACT_VLLM"), reason="needs PACT_VLLM, which `make test-engines` sets where vLLM can be had"
)

SMALLEST = {"small": {"weights": "HuggingFaceTB/SmolLM2-135M-Instruct"}}


def peak_from_outside(process):
    """The most that the server's processes and Ray's worker held together, as `ps` would show it."""
    peak = 0
    while process.poll() is None:
        counted = {}
        with suppress(psutil.Error):
            for child in psutil.Process(process.pid).children(recursive=True):
                words = child.cmdline()
                if "serve" in words and words[0] != "/bin/sh":
                    counted |= {each.pid: each for each in (child, *child.children(recursive=True))}
                elif "".join(words).startswith("ray::WorkerActor"):
                    counted[child.pid] = child
            peak = max(peak, sum(each.memory_info().rss for each in counted.values()))
        time.sleep(0.5)
    return peak


def bank_router(folder):
    return shutil.copytree(shared("workspaces/bank-router"), folder / "bank", copy_function=shutil.copyfile)


@pytest.mark.parametrize(("engine", "reference"), [("transformers", 60), pytest.param("vllm", 58, marks=needs_vllm)])
def test_bank_router_scores_as_published_and_its_memory_is_what_the_system_shows(tmp_path, engine, reference):
    root = bank_router(tmp_path)
    arguments = ["grid", "run", "--engine", engine, "--model", "smollm2-135m", "--variant", "few-shot", "--json"]
    arguments += ["--store", tmp_path / "store", "--ray", "local"]

    outside = peak_from_outside(process := start(root, *arguments))
    first, again = finish(process), pact(root, *arguments)

    assert first.code == 0, first.err
    assert (first.cell["engine"], first.cell["trials"]) == (engine, 120)
    assert abs(first.cell["passed"] - reference) <= 6
    assert first.cell["peak_rss_bytes"] == pytest.approx(outside, rel=0.15)
    assert (again.json["model_calls"], again.cell["passed"]) == (0, first.cell["passed"])
    assert "starting" not in again.err


@pytest.mark.parametrize("engine", ["transformers", pytest.param("vllm", marks=needs_vllm)])
def test_an_engine_answers_no_route_without_its_key(tmp_path, engine):
    routes = ["/v1/chat/completions", "/invocations", "/tokenize", "/load_model", "/reset"]

    assert statuses(workspace(tmp_path, SMALLEST, 1), engine, routes) == [401] * len(routes) + [200]


def test_transformers_samples_and_is_cut_at_a_stop(tmp_path):
    settings = {"temperature": 1.5, "seed": 1, "max_tokens": 8, "stop": "e"}
    cases = [{"input": "Write a poem.", "expected": "-"}]
    workspace(tmp_path, SMALLEST, cases, agent={"settings": settings}, suite={"repeats": 4})

    result = pact(tmp_path, "grid", "run", "--engine", "transformers", "--ray", "off", "--json", timeout=900)

    assert (result.code, result.cell["emulated"]) == (0, ["stop"])
    outputs = [row["output"] for row in pact(tmp_path, "sql", "SELECT output FROM trials", "--json").json]
    assert len(set(outputs)) > 1
    assert not any("e" in output for output in outputs)


def test_a_two_line_agent_answers_as_a_stream(tmp_path):
    write(tmp_path, {"geographer.yaml": "instructions: Answer in one short sentence.\nmodel: smollm2-135m\n"})
    question = "What is the capital of France?"

    result = pact(tmp_path, "run", "geographer.yaml", question, "--engine", "transformers", "--set", "stream=true")

    assert result.code == 0, result.err
    assert "Paris" in result.out


@needs_vllm
def test_constraining_answers_to_the_labels_lifts_a_model_that_scores_nothing(tmp_path):
    root = bank_router(tmp_path)
    agent = root / "agents/router/agent.yaml"
    labels = "card_arrival, exchange_rate, lost_or_stolen_card, change_pin, request_refund, terminate_account"
    agent.write_text(f"{agent.read_text()}  io:\n    output: [{labels}]\n")
    only = ["--engine", "vllm", "--model", "smollm2-135m", "--variant", "base", "--store", tmp_path / "store"]

    result = pact(root, "grid", "run", *only, "--json", timeout=900)

    assert result.code == 0, result.err
    assert result.cell["passed"] >= 30
    assert (result.json["model_calls"], result.cell["emulated"], result.cell["flags"]) == (120, [], {})


@needs_vllm
def test_the_structured_example_keeps_its_schema_on_vllm(tmp_path):
    only = ["--engine", "vllm", "--model", "smollm2-135m", "--store", tmp_path]

    result = pact(ROOT / "examples/extraction", "grid", "run", *only, "--json", timeout=900)

    assert result.code == 0, result.err
    for cell in result.json["cells"]:
        assert (cell["emulated"], cell["errors"]) == ([], 0)
        assert cell["flags"].get("invalid-output", 0) == cell["flags"].get("cut-off", 0) < cell["trials"]


@needs_vllm
def test_constrained_and_free_requests_share_a_batch(tmp_path):
    cases = [{"input": f"Is {number} even? Explain.", "expected": "yes"} for number in range(12)]
    agent = {"instructions": "Answer.", "model": "smollm2-135m", "settings": {"max_tokens": 24}}
    agents = {
        "free": agent | {"contract": {"evals": ["even"]}},
        "held": agent | {"contract": {"evals": ["even"], "io": {"output": ["yes", "no"]}}},
    }
    write(tmp_path, {"workspace.yaml": json.dumps({"agents": agents, "evals": {"even": {"cases": cases}}})})

    result = pact(tmp_path, "grid", "run", "--engine", "vllm", "--ray", "off", "--json", timeout=900)

    assert result.code == 0, result.err
    assert pact(tmp_path, "sql", "SELECT count(*) AS sent FROM calls", "--json").json == [{"sent": 24}]
    held = pact(tmp_path, "sql", "SELECT DISTINCT output FROM trials WHERE agent = 'held'", "--json").json
    assert {row["output"] for row in held} <= {"yes", "no"}


def test_a_program_that_is_exported_from_a_lock_on_the_hubs_weights_has_its_verdict(tmp_path):
    agent = {"instructions": "Answer briefly.", "model": "smollm2-135m", "settings": {"max_tokens": 12}}
    suite = {"checks": ["contains"], "cases": [{"input": "What is the capital of France?", "expected": "Paris"}]}
    write(tmp_path, {"workspace.yaml": {"agents": {"a": agent | {"contract": {"evals": "s"}}}, "evals": {"s": suite}}})
    flags = ["--model", "smollm2-135m", "--engine", "transformers", "--ray", "off"]
    assert pact(tmp_path, "resolve", *flags, "--allow-unproven", timeout=900).code == 0

    program = pact(tmp_path, "export", "--to", "python").out

    preface = ast.get_docstring(ast.parse(program))
    assert "Verdict: PASS" in preface and "s 100.0% of 1" in preface and "no verdict" not in preface
