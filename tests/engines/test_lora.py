"""A LoRA as one more model, and what `trained_on` does to a proof."""

import json
import shlex
import struct
from dataclasses import replace
from itertools import pairwise

import pytest

from pact.errors import PactError
from pact.evals.cases import Case, case_from
from pact.evals.training_overlap import CaseFinder
from pact.ir.quantities import GIB
from pact_grid.engines.engine import command_for, find_install
from pact_grid.engines.lora import fetch_lora
from pact_grid.engines.preparation import ProgressLines, prepare_ahead
from pact_grid.engines.weights import WeightsError
from pact_grid.exchange.serving import servers_of
from pact_grid.plan.bindings import bind, wanted_models
from pact_grid.plan.survey import survey_node
from pact_grid.plan.training_data import trained_cases
from pact_grid.workspaces import open_workspace
from tests.engines.test_precision import calls, llama, model  # noqa: F401
from tests.support.commands import workspace, write
from tests.support.grids import log_of
from tests.support.model_server import echo

pytestmark = pytest.mark.usefixtures("engine")


def save_lora(folder, value=1, values=8, **config):
    header = json.dumps({"q.lora_A.weight": {"dtype": "U8", "shape": [values], "data_offsets": [0, values]}}).encode()
    files = {"adapter_config.json": json.dumps({"peft_type": "LORA", "r": 12, "lora_alpha": 24} | config)}
    write(
        folder, files | {"adapter_model.safetensors": struct.pack("<Q", len(header)) + header + bytes([value]) * values}
    )


@pytest.fixture
def tuned(tmp_path, model, llama):  # noqa: F811
    """A workspace with the models `base` and `tuned`. Gives a function that binds one."""
    base = model()
    del base["serving"]
    workspace(tmp_path, {"base": base, "tuned": base | {"lora": "lora"}})
    write(llama, {"converter/convert_lora_to_gguf.py": ""})
    save_lora(tmp_path / "lora")

    def binding(engine="auto", name="tuned"):
        loaded = open_workspace(tmp_path)
        node = replace(survey_node(wanted_models(loaded, [name])), memory=64 * GIB)
        return bind(loaded, name, {}, [node], engine, None).binding

    return binding


@pytest.mark.parametrize("name", ["vllm", "llama.cpp"])
def test_its_bytes_count_in_the_identity_and_the_memory_and_its_path_in_neither(tmp_path, tuned, name):
    base, first = tuned(name, "base"), tuned(name)
    save_lora(tmp_path / "lora")
    assert tuned(name).identity() == first.identity() != base.identity()
    assert str(tmp_path / "lora") not in first.model_dump_json() and first.source != base.source
    save_lora(tmp_path / "lora", values=2**20)
    assert tuned(name).identity() != first.identity()
    assert tuned(name).launch.memory >= base.launch.memory + 4 * 2**20
    with pytest.raises(WeightsError, match="changed since the run was planned"):
        fetch_lora(first.launch)


@pytest.mark.parametrize(
    ("config", "asked", "words"),
    [
        ({}, "transformers", "transformers: it serves no LoRA"),
        ({"use_rslora": True}, "llama.cpp", "llama.cpp: it does not honour `use_rslora`"),
        ({"rank_pattern": {"q": 4}}, "vllm", "vllm: it does not honour `rank_pattern`"),
        ({"use_dora": True}, "auto", "does not honour `use_dora`"),
        ({"init_lora_weights": "pissa_niter_4"}, "auto", "does not honour `init_lora_weights`"),
        ({"peft_type": "IA3"}, "auto", "is of no LoRA"),
    ],
)
def test_an_engine_that_cannot_serve_it_refuses(tmp_path, tuned, config, asked, words):
    save_lora(tmp_path / "lora", **config)
    with pytest.raises(PactError, match=words):
        tuned(asked)


def test_auto_passes_over_an_engine_that_cannot_serve_it(tmp_path, tuned, llama):  # noqa: F811
    assert tuned().launch.engine == "llama.cpp"
    (llama / "converter/convert_lora_to_gguf.py").unlink()
    assert (tuned().launch.engine, tuned(name="base").launch.engine) == ("vllm", "llama.cpp")


def test_a_folder_that_is_not_whole_is_refused_with_the_cause(tmp_path, tuned):
    tensors = tmp_path / "lora/adapter_model.safetensors"
    tensors.write_bytes(tensors.read_bytes()[:-1])
    with pytest.raises(PactError, match="is cut short"):
        tuned()
    tensors.unlink()
    save_lora(tmp_path / "lora/checkpoint-90")
    with pytest.raises(PactError, match="such as `checkpoint-90`"):
        tuned()


def test_llama_cpp_converts_it_once_for_its_bytes_and_an_export_does_too(tmp_path, tuned, llama):  # noqa: F811
    loaded = open_workspace(tmp_path)
    for value in (1, 1, 2):
        save_lora(tmp_path / "lora", value)
        prepare_ahead(tuned().launch, loaded.catalog["tuned"].weights, ProgressLines("tuned", len))
    assert calls(llama) == ["bf16", "f32", "f32"]
    *_, converting, serving = map(
        shlex.split, map(" ".join, servers_of(loaded, {"tuned": tuned()}, False)["tuned"].commands)
    )
    assert converting[1:3] == ["convert_lora_to_gguf.py", "lora"]
    assert serving[serving.index("--lora") + 1] == converting[converting.index("--outfile") + 1]


def test_on_vllm_the_name_that_is_asked_for_is_the_lora_s(tmp_path, tuned):
    words = command_for(find_install("vllm"), tuned("vllm").launch, tmp_path, 1).arguments
    given = dict(pairwise(words))
    assert json.loads(given["--lora-modules"]) == {"name": str(tmp_path), "path": str(tmp_path / "lora")}
    assert (given["--served-model-name"], given["--max-lora-rank"]) == ("base", "16")


def test_one_test_case_in_trained_on_voids_the_proof_and_the_lock(tmp_path, serve, command):
    def train_on(*inputs):
        rows = ({"messages": [{"role": "user", "content": text}]} for text in inputs)
        write(tmp_path, {"train.jsonl": "".join(json.dumps(row) + "\n" for row in rows)})

    workspace(tmp_path, {"m": {"endpoint": serve(echo).url, "trained_on": "train.jsonl"}}, 40)
    train_on("case 70")
    assert command("resolve", "--ray", "off").code == 0
    train_on("case 70", "CASE  7.")
    assert "the file that its model was trained on changed" in command("resolve", "--check").out

    (cell,) = command("grid", "run", "--ray", "off", "--json").json["cells"]
    assert (cell["verdict"], cell["proven"], list(cell["doubts"])) == ("PASS", False, ["trained"])
    refused = command("resolve", "--ray", "off")
    assert refused.code == 1 and "trained on 1 of the test's cases" in " ".join(refused.out.split())
    command("resolve", "--ray", "off", "--allow-unproven")
    assert json.loads((tmp_path / "pact.lock").read_text())["bindings"][0]["proven"] is False

    train_on(*(f"case {number}" for number in range(40)))
    assert command("grid", "run", "--ray", "off", "--json").json["cells"][0]["verdict"] == "UNDECIDED"
    for text in ("", '{"input_ids": [5, 6]}'):
        write(tmp_path, {"train.jsonl": text})
        assert "no row of text" in command("grid", "run", "--ray", "off").err


@pytest.mark.parametrize(
    ("row", "found"),
    [
        ({"conversations": [{"from": "human", "value": "Error: “no card”"}]}, {0}),
        ({"text": '<|im_start|>user\nError: "no card"<|im_end|>'}, {0}),
        ({"prompt": 'Route it.\nMessage: error: "no card"\nQueue:', "completion": "refund"}, {0}),
        ({"messages": json.dumps([{"role": "user", "content": 'Error: "no card"'}])}, {0}),
        ({"instruction": "Route this. I lost my card on the bus last night, thanks"}, {2}),
        ({"prompt": "Message: i lost my card, on the bus, last-night"}, {2}),
        (
            {"messages": [{"role": "user", "content": "a refund please"}, {"role": "assistant", "content": "refund"}]},
            set(),
        ),
    ],
)
def test_a_case_is_found_in_the_rows_of_the_usual_trainers(row, found):
    inputs = 'Error: "no card"', "Refund", "I lost my card on the bus last night."
    assert CaseFinder(Case(text, text, text) for text in inputs).found_in(row) == found


def test_it_is_locked_and_the_lock_goes_stale_when_it_is_trained_again(tmp_path, weights, command):
    workspace(tmp_path, {"m": weights() | {"lora": "./lora"}}, 20)
    save_lora(tmp_path / "lora")
    assert command("resolve", "--engine", "vllm", "--ray", "off").code == 0
    assert str(tmp_path / "lora").encode() not in log_of(tmp_path).read_bytes()
    assert command("resolve", "--check").code == 0
    save_lora(tmp_path / "lora", 2)
    assert "its LoRA's files changed" in command("resolve", "--check").out


def test_a_lora_that_the_server_does_not_apply_gets_no_score(tmp_path, weights, command):
    workspace(tmp_path, {"m": weights(ignores_lora=True) | {"lora": "./lora"}})
    save_lora(tmp_path / "lora")
    done = command("grid", "run", "--engine", "vllm", "--ray", "off", "--json")
    assert done.json["cells"][0]["score"] is None and "with its LoRA exactly as without" in done.out


def test_a_request_to_a_program_is_trained_on_where_the_case_of_one_of_its_steps_is(tmp_path):
    steps = [{"id": f"k{n}", "input": f"order {n}", "expected": "sent"} for n in (1, 2)]
    requests = [{"input": f"ticket {n}", "calls": [{"step": "bot", "key": f"k{n}", "answer": "sent"}]} for n in (1, 2)]
    app = {"app": {"command": ["true"], "steps": {"bot": "bot"}}, "model": "m", "contract": {"evals": ["app"]}}
    workspace(
        tmp_path,
        {"m": {"endpoint": "http://127.0.0.1:9/v1", "trained_on": "train.csv"}},
        steps,
        {"step": {"system": "Repeat it."}},
    )
    write(tmp_path, {"agents/app/agent.yaml": app, "evals/app/suite.yaml": {"checks": ["steps_agree"]}})
    write(tmp_path, {"evals/app/cases.jsonl": "\n".join(map(json.dumps, requests)), "train.csv": "prompt\norder 2\n"})
    cases = (loaded := open_workspace(tmp_path)).cases["app"]

    marks = bytes.fromhex(trained_cases(loaded, ["m"], "app", cases))

    assert {case_from(cases[position]).input: mark for position, mark in enumerate(marks)} == {
        "ticket 1": 0,
        "ticket 2": 1,
    }
