"""SmolLM2-135M on the real `llama-server`."""

import asyncio
import json
import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from pact.harness.events import event_from
from pact_grid.engines.engine import find_install
from pact_grid.engines.host import EngineHost
from pact_grid.engines.installers.cache import user_cache
from pact_grid.engines.llama_cpp_tools import converter_command, quantizer_command
from pact_grid.engines.weights import describe_weights, fetch_weights
from pact_grid.report.trials import PastRun
from pact_grid.results.history import History
from pact_grid.store.sql import query
from pact_grid.tap.shared_cache import SharedCache
from tests.support.commands import pact, shared, workspace, write
from tests.support.engine_guard import statuses
from tests.support.grids import run, store_of
from tests.support.guides import STARTER

pytestmark = [
    pytest.mark.engines,
    pytest.mark.skipif(
        not os.environ.get("PACT_LLAMA_CPP"), reason="needs PACT_LLAMA_CPP, as `make test-engines` sets"
    ),
]

SMALLEST = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder, source = tmp_path_factory.mktemp("gguf"), fetch_weights(SMALLEST, describe_weights(SMALLEST, None).revision)
    install, whole = find_install("llama.cpp"), folder / "BF16.gguf"
    subprocess.run([*converter_command(install), source, "--outtype", "bf16", "--outfile", whole], check=True)
    for kind in ("Q8_0", "Q4_0"):
        subprocess.run([*quantizer_command(install), whole, folder / f"{kind}.gguf", kind], check=True)
    yield {name: {"weights": str(folder / f"{kind}.gguf")} for name, kind in {"wide": "Q8_0", "narrow": "Q4_0"}.items()}
    shutil.rmtree(folder)


def outputs(root):
    rows = query(store_of(root), "SELECT variant, output FROM trials ORDER BY repeat_index").to_pylist()
    return {row["variant"]: [each["output"] for each in rows if each["variant"] == row["variant"]] for row in rows}


def test_the_converted_model_scores_as_its_source_does(tmp_path, models):
    root = shutil.copytree(shared("workspaces/bank-router"), tmp_path / "bank", copy_function=shutil.copyfile)
    write(root, {"models/catalog.yaml": models})

    result = pact(root, "measure", "--model", "wide", "--variant", "few-shot", "--cases", "40", "--json")

    assert result.code == 0, result.err
    (found,) = result.json
    assert (found["engine"], found["quantization"], found["cases"]) == ("llama.cpp", "Q8_0", 40)
    assert pact(root, "report", found["run"], "--json").json["model_calls"] == 40
    assert found["interval"][0] < 60 / 120 < found["interval"][1]
    assert found["first_token_seconds"] < found["trial_seconds"] and found["decode_tokens_per_second"]


def test_it_answers_no_route_without_its_key(tmp_path, models, monkeypatch):
    monkeypatch.setenv("LLAMA_API_KEY", "for-another-server")
    workspace(tmp_path, {"m": models["narrow"]}, 1)

    assert statuses(tmp_path, "llama.cpp", ["/v1/chat/completions", "/completion", "/tokenize"]) == [401, 401, 401, 200]


def test_fewer_bits_take_less_memory_with_the_context_full_and_a_low_ceiling_is_hit(tmp_path, models, ceilings):
    workspace(tmp_path, models, cases=2, agent={"settings": {"max_tokens": 4}})
    both = ["--model", "wide", "--model", "narrow", "--context", "300", "--concurrency", "2"]

    wide, narrow = pact(tmp_path, "measure", *both, "--ceiling", "1GiB", "--json").json
    (killed,) = pact(tmp_path, "measure", "--model", "wide", "--ceiling", "200MiB", "--json").json

    for found in (wide, narrow):
        assert (found["evidence"], found["fits"], found["concurrency"]) == ("enforced-hard-ceiling", True, 2)
        assert 260 < found["longest_request"] <= 300
    sizes = [Path(model["weights"]).stat().st_size for model in models.values()]
    assert wide["peak_bytes"] - narrow["peak_bytes"] == pytest.approx(sizes[0] - sizes[1], rel=0.25)
    assert (killed["fits"], killed["peak_bytes"]) == (False, None)


def test_each_setting_that_it_is_said_to_carry_changes_the_answer(tmp_path, models, monkeypatch):
    monkeypatch.setenv("LLAMA_API_KEY", "would lock us out")
    hot, labels = {"temperature": 1.5, "seed": 1}, ['say "ja"', "c:\\né"]
    settings = {
        "hot": hot,
        "same-seed": hot | {"stream": True},
        "narrow": hot | {"top_p": 0.001},
        "stopped": {"stop": "e"},
        "repeating": {"frequency_penalty": -2},
        "present": {"presence_penalty": -2},
    }
    variants = {name: {"settings": each} for name, each in settings.items()} | {"chosen": {"choices": labels}}
    agent = {"instructions": "Be brief.", "settings": {"max_tokens": 12}, "variants": variants}
    alone = models["wide"] | {"serving": {"concurrency": 1}}  # In a batch, rounding tips a close choice of words.
    workspace(tmp_path, {"m": alone}, [{"input": "Write a poem.", "expected": "-"}], agent, {"repeats": 2})

    report = run(tmp_path)

    said = outputs(tmp_path)
    assert report.finished and not any(cell.emulated for cell in report.cells)
    assert len(set(said["hot"])) == 2 and said["same-seed"] == said["hot"]
    assert said["narrow"] == said["base"] and said["base"] not in (said["repeating"], said["present"])
    assert said["stopped"][0] == said["base"][0].partition("e")[0] != said["base"][0]
    assert set(said["chosen"]) <= set(labels) and report.model_calls == 2 * len(said)


def test_an_answer_is_held_to_a_schema_and_a_cut_off_file_is_named_as_the_cause(tmp_path, models):
    shape = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
    contract = {"evals": ["main"], "io": {"output": shape | {"additionalProperties": False}}}
    with Path(models["narrow"]["weights"]).open("rb") as whole:
        write(tmp_path, {"half.gguf": whole.read(30 * 2**20)})
    workspace(tmp_path, {"m": models["narrow"], "half": {"weights": "./half.gguf"}}, 1, {"contract": contract})

    held, half = run(tmp_path).cells

    assert (held.emulated, held.flags) == ((), {})
    assert [list(json.loads(text)) for text in outputs(tmp_path)["base"] if text] == [["ok"]]
    assert "corrupted or incomplete" in half.error_causes[0]


def test_slots_read_a_prefix_once_and_an_answer_that_overfills_their_cache_still_gets_all_of_it(tmp_path, models):
    workspace(tmp_path, {"m": models["wide"] | {"serving": {"context": 1024}}}, 1)
    (binding,) = History(store_of(tmp_path).log(run(tmp_path).run)).plan.bindings.values()

    async def ask(cache, text, **settings):
        return await cache.send(json.dumps({"messages": [{"role": "user", "content": text}], **settings}).encode())

    async def both():
        engine = EngineHost(binding.launch, models["wide"]["weights"])
        cache = SharedCache(await engine.start(), 120, 16, 1024)
        try:
            short = await asyncio.gather(*(ask(cache, f"{'Hello. ' * 100}{n}", max_tokens=2) for n in range(8)))
            return short, await asyncio.gather(*(ask(cache, f"{n}", max_tokens=300, ignore_eos=True) for n in range(4)))
        finally:
            await cache.close()
            await engine.stop()

    scratch_before = set(user_cache().glob("scratch/*"))
    short, long = asyncio.run(both())

    assert max(each["timings"]["prompt_n"] for each in short) < 20 < 200 < short[0]["usage"]["prompt_tokens"]
    assert [each["usage"]["completion_tokens"] for each in long] == [300] * 4
    assert set(user_cache().glob("scratch/*")) <= scratch_before


def test_a_reply_has_the_log_probabilities_of_a_constrained_answer(tmp_path, models):
    agent = {"choices": ["yes", "no"], "settings": {"extra_body": {"logprobs": True, "top_logprobs": 2}}}
    workspace(tmp_path, {"m": models["wide"]}, 1, agent)

    (trial,) = PastRun(store_of(tmp_path), run(tmp_path).run).trials()

    reply = event_from(trial.record.body.events[0]).reply
    assert "".join(each.token for each in reply.logprobs) == reply.text in ("yes", "no")
    assert all(each.logprob <= 0 and len(each.alternatives) == 2 for each in reply.logprobs)


def test_a_search_lifts_the_starters_agent_by_the_margin_on_cases_that_it_never_saw(tmp_path, command):
    command("init", "--model", "smollm2-135m")
    search = ["--optimizer", "examples", "--variant", "base", "--margin", 0.2, "--budget", 160]

    (found,) = command("optimize", *search, "--engine", "llama.cpp", "--json").json["targets"]

    before, after, store = found["before"], found["after"], store_of(tmp_path)
    assert found["accepted"] and after["score"] - before["score"] >= 0.2, found
    assert found["asked"] == 1 and after["score"] > found["controls"]["constant"]
    assert store.report(found["test_run"]).model_calls == before["trials"] + after["trials"] == 60
    tested = [trial.case.input for trial in PastRun(store, found["test_run"]).trials()]
    searched = "".join(store.searches().log(run).read_text() for run in store.searches().runs())
    assert [text for text in STARTER if text not in searched] == [text for text in STARTER if text in tested]
    assert (tmp_path / "evals/queues/splits.csv").read_text().count(",test") == 30


def test_a_lora_is_converted_and_changes_the_answers_unless_it_is_zero(tmp_path):
    def lora(name, scale):
        first, second = np.random.default_rng(0).normal(size=(2, 8 * 576)).astype("<f4")
        tensor, size = "base_model.model.model.layers.29.self_attn.o_proj.lora_{}.weight", first.nbytes
        shapes = {"A": ([8, 576], [0, size]), "B": ([576, 8], [size, 2 * size])}
        parts = {tensor.format(n): {"dtype": "F32", "shape": s, "data_offsets": at} for n, (s, at) in shapes.items()}
        header = json.dumps(parts).encode()
        data = len(header).to_bytes(8, "little") + header + first.tobytes() + (second * scale).tobytes()
        config = json.dumps({"peft_type": "LORA", "r": 8, "lora_alpha": 8})
        write(tmp_path / name, {"adapter_config.json": config, "adapter_model.safetensors": data})
        return {"weights": SMALLEST, "lora": name}

    models = {"base": {"weights": SMALLEST}, "zero": lora("zero", 0), "noise": lora("noise", 50)}
    workspace(tmp_path, models, 1, agent={"settings": {"max_tokens": 4}})

    pact(tmp_path, "grid", "run", "--engine", "llama.cpp", "--ray", "off")

    said = {row["model"]: row["output"] for row in query(store_of(tmp_path), "SELECT * FROM trials").to_pylist()}
    assert said["base"] == said["zero"] != said["noise"] is not None
