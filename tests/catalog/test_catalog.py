import subprocess
import sys

import pytest

from pact.ir.model import Model
from pact_catalog import built_in_models
from pact_catalog.hosted import described
from pact_grid.tap.provider import quiet_litellm
from pact_grid.workspaces import open_workspace
from tests.support import stand_in_engine
from tests.support.commands import workspace, write
from tests.support.grids import run, two_in_three
from tests.support.loading import BASE, CASES, faults, loaded

URL = "http://127.0.0.1:9/v1"
BOT, CATALOG = "agents/bot/agent.yaml", "models/catalog.yaml"


def test_every_built_in_figure_has_its_provenance():
    models = built_in_models()
    figures = [figure for model in models.values() for figure in model.benchmarks.values()]

    assert all(
        any(name.startswith(family) for name in models) for family in ("smollm", "qwen", "llama", "gemma", "phi")
    )
    assert figures and all(f.source and f.date and f.harness and f.contamination for f in figures)


def test_a_hosted_models_price_and_context_are_litellms_without_importing_it():
    program = """
import sys
from pact_catalog import built_in_models, hosted
model = hosted.described(built_in_models()["openai/gpt-4o-mini"])
print(model.context, model.cost.input, model.cost.output, "litellm" in sys.modules)"""
    *figures, imported = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout.split()
    known = quiet_litellm().get_model_info("openai/gpt-4o-mini")

    expected = [known["max_input_tokens"], known["input_cost_per_token"] * 1e6, known["output_cost_per_token"] * 1e6]
    assert list(map(float, figures)) == pytest.approx(expected) and imported == "False"
    assert "anthropic/gpt-4o-mini" not in built_in_models()


def test_an_entrys_own_word_wins_over_the_table():
    model = described(Model(provider="openai/gpt-4o-mini", context=1000, capabilities={"vision": False}))

    assert (model.context, model.capabilities["vision"]) == (1000, False) and model.price()


def test_an_override_keeps_the_figures_only_of_the_same_model(tmp_path):
    same = {"weights": "HuggingFaceTB/SmolLM2-135M-Instruct", "benchmarks": {"IFEval": 1}, "cost": {"hourly": 1}}
    catalog = loaded(
        tmp_path, BASE | CASES | {CATALOG: {"smollm2-135m": same, "smollm2-360m": {"endpoint": URL}}}
    ).catalog

    kept, other = catalog["smollm2-135m"], catalog["smollm2-360m"]
    assert (kept.context, kept.benchmarks["IFEval"].score, kept.benchmarks["PIQA"].score) == (8192, 1, 66.3)
    assert (other.context, other.benchmarks) == (None, {})


def test_hardware_by_the_hour_has_a_price_only_with_a_throughput():
    entry = {"weights": "a/b", "cost": {"hourly": 1.8}}

    assert Model.model_validate(entry).price() is None
    # 4 requests of 125 tokens a second write 1.8 million tokens an hour.
    price = Model.model_validate(entry | {"slo": {"throughput": 125, "concurrency": 4}}).price()
    assert price.output == pytest.approx(1)


def test_list_explains_each_exclusion(tmp_path, command):
    sourced = {"score": 85, "source": "card", "date": "2026-01-02", "harness": "h", "contamination": "none"}
    figures = {"good": sourced, "bare": {"score": 90}, "low": sourced | {"score": 70}}
    workspace(tmp_path, {name: {"endpoint": URL, "benchmarks": {"MMLU": figure}} for name, figure in figures.items()})

    loose = command("catalog", "list", "--where", "MMLU > 80", "--json").json
    strict = command("catalog", "list", "--where", "MMLU > 80", "--strict", "--json").json
    text = command("catalog", "list", "--where", "MMLU > 80").out

    assert [[model["id"] for model in found["models"]] for found in (loose, strict)] == [["good", "bare"], ["good"]]
    why = {each["id"]: each["reasons"][0] for each in strict["excluded"]}
    assert "provenance" in why["bare"] and "is 70" in why["low"] and "unknown" in why["phi-4-mini"]
    assert loose["models"][0]["price"] is None and "`MMLU` is 70" in text
    assert "2026-01-02" in command("catalog", "show", "good").out


def test_the_catalogue_is_there_outside_a_workspace(command):
    found = command("catalog", "list", "--provider", "anthropic", "--where", "cost.input > 0 && vision", "--json").json
    shown = command("catalog", "show", "llama-3.2-1b", "--where", "MMLU > 60")

    assert found["models"] and all(model["id"].startswith("anthropic/") for model in found["models"])
    assert "Excluded by --where: `MMLU` is 49.3" in shown.out
    for arguments, fix in [
        (["show", "qwen3-4"], "`qwen3-4b`"),
        (["list", "--where", "contxt > 1"], "`context`"),
        (["list", "--where", "MMLU >"], "write it like"),
        (["list", "--provider", "antropic"], "`anthropic`"),
    ]:
        refused = command("catalog", *arguments)
        assert refused.code == 2 and fix in refused.err


def test_list_says_when_no_model_has_a_figure(command):
    def listed(where):
        return command("catalog", "list", "--where", where).out

    assert "No model has the figure `MMUL`; did you mean `MMLU`?" in listed("MMUL > 60 || vision")
    assert "No model has the figure" not in listed("mmlu > 99 && audio && e2e.p95 < 1s")


@pytest.mark.parametrize(
    ("files", "place", "words"),
    [
        ({BOT: "model: qwen3-4b\ncontract:\n  capabilities: MMLU > 80 and x"}, f"{BOT}:3", "from `and x` on"),
        ({BOT: "model: qwen3-4b\ncontract:\n  capabilities: contxt >= 8k"}, f"{BOT}:3", "did you mean `context`"),
        ({BOT: "model: qwen3-4b\ncontract:\n  capabilities: reasoning > good"}, f"{BOT}:3", "weak < moderate"),
        ({BOT: "model: qwen3-4b\ncontract:\n  platform: raspberry"}, f"{BOT}:3", "linux-aarch64"),
        ({BOT: "model: openai/gpt-none"}, f"{BOT}:1", "unknown model"),
        ({CATALOG: "m:\n  weights: a/b\n  cost: {input: 1}"}, f"{CATALOG}:3", "`hourly`"),
        ({CATALOG: "m:\n  weights: a/b\n  slo: {e2e: {p200: 1s}}"}, f"{CATALOG}:3", "no statistic"),
        ({CATALOG: "m:\n  weights: a/b\n  slo: {ttft: soon}"}, f"{CATALOG}:3", "a duration"),
    ],
)
def test_a_mistake_has_its_place_and_fix(tmp_path, files, place, words):
    (fault,) = faults(tmp_path, BASE | CASES | files)

    assert str(fault.place) == place and words in str(fault)


def test_a_model_that_the_contract_excludes_is_unsupported_and_not_called(tmp_path, serve, command):
    server, contexts = serve(), {"long": {"context": "32k"}, "short": {"context": "8k"}, "unknown": {}}
    contract = {"evals": ["main"], "capabilities": "context >= 16k"}
    models = {name: {"endpoint": server.url, **entry} for name, entry in contexts.items()}

    report = run(workspace(tmp_path, models, agent={"contract": contract}))

    assert [cell.verdict for cell in report.cells] == ["PASS", "UNSUPPORTED", "UNSUPPORTED"]
    assert "8,000" in report.cells[1].reasons[0] and {request["model"] for request in server.requests} == {"long"}
    assert "Excluded by the contract of `bot`" in command("catalog", "show", "short").out


def test_weights_are_served_with_the_context_that_the_contract_demands(tmp_path, weights):
    entry = weights() | {"context": 2048}
    agent = {"contract": {"evals": ["main"], "capabilities": "context >= 1500"}}

    run(workspace(tmp_path, {"m": entry}, 2, agent, profiles={"default": {"serving": {"context": 512}}}))

    (arguments,) = (start["arguments"] for start in stand_in_engine.starts(entry))
    assert arguments[arguments.index("--max-model-len") + 1] == "1500"


def test_a_run_is_written_back_as_figures_that_lapse_with_the_model(tmp_path, serve, command):
    entry = {"endpoint": serve(two_in_three).url, "cost": {"hourly": 2}}
    report = run(workspace(tmp_path, {"m": entry}, 30))
    assert report.cells[0].cost_usd is None

    assert [command("catalog", "record").code for _ in range(2)] == [0, 0]

    model = open_workspace(tmp_path).catalog["m"]
    assert (model.benchmarks["main"].score, model.benchmarks["main"].source) == (66.67, f"run {report.run}")
    assert model.price().output > 0 and len(list((tmp_path / "models/figures").iterdir())) == 1
    where = ["--strict", "--where", "main > 60 && throughput > 0 && cost.output > 0", "--json"]
    assert [each["id"] for each in command("catalog", "list", *where).json["models"]] == ["m"]
    write(tmp_path, {CATALOG: {"m": entry | {"name": "another"}}})
    assert open_workspace(tmp_path).catalog["m"].benchmarks == {} and command("catalog", "record").code == 2
