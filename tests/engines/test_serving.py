"""How weights are sized and what their engine is started with. No engine runs."""

import json
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import pytest

from pact.errors import PactError
from pact.ir.quantities import GIB
from pact_grid.engines.llama_cpp import LlamaCpp
from pact_grid.engines.weights import describe_weights
from pact_grid.exchange.serving import servers_of
from pact_grid.protocol.plan import Launch
from pact_grid.resolve.fingerprints import model_digest
from pact_grid.tap.emulation import lower
from pact_grid.workspaces import open_workspace
from tests.support.files import write
from tests.support.serving import bound, command_of

MISTRAL = json.dumps({"dim": 4096, "n_layers": 32, "n_heads": 32, "n_kv_heads": 8, "max_seq_len": 32768})


@pytest.mark.parametrize(
    ("serving", "longest", "cap", "context", "sent"),
    [
        ({}, 32768, 512, 4096, 512),
        ({}, 32768, 16384, 20480, 16384),
        ({}, 8192, 16384, 8192, None),
        ({"context": 2048}, 32768, 16384, 2048, None),
    ],
)
def test_no_request_asks_for_more_than_the_context_holds(tmp_path, serving, longest, cap, context, sent):
    binding = bound(tmp_path, serving=serving, decoding={"max_tokens": cap}, context=longest).binding

    assert command_of(binding)["--max-model-len"] == str(context)
    assert lower({"messages": [], "max_tokens": cap}, binding).get("max_tokens") == sent


@pytest.mark.parametrize("signs", [{"layer_types": ["linear_attention", "full_attention"]}, {"mamba_d_state": 128}])
def test_a_hybrid_models_cache_has_a_state_for_each_request(tmp_path, signs):
    config = json.dumps({"hidden_size": 2560, "num_attention_heads": 16, "num_hidden_layers": 32} | signs)
    # 24 recurrent layers, each with 32 heads of 128 by 128 values in float32.
    state = 24 * 32 * 128 * 128 * 4

    flags = command_of(bound(tmp_path, {"config.json": config}, {"context": 128}).binding)

    assert 1 < int(flags["--max-num-seqs"]) <= int(flags["--kv-cache-memory-bytes"]) // state


def test_further_flags_reach_the_engine_the_key_the_lock_and_an_export(tmp_path):
    plain = bound(tmp_path).binding
    locked = model_digest(open_workspace(tmp_path), "m")
    flagged = bound(tmp_path, serving={"flags": {"vllm": ["--seed", 7], "llama.cpp": ["-fa", "on"]}}).binding

    assert command_of(flagged)["--seed"] == "7" and "-fa" not in command_of(flagged)
    assert flagged.launch.settings == plain.launch.settings | {"flags": ["--seed", "7"]}
    assert model_digest(open_workspace(tmp_path), "m") != locked
    assert servers_of(open_workspace(tmp_path), {"m": flagged}, True)["m"].commands[-1][-2:] == ("--seed", "7")


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ({"vllm": ["--host", "localhost"]}, "`--host` cannot be passed"),
        ({"vllm": ["--por=8000"]}, "`--por` cannot be passed"),
        ({"vllm": ["--api_key", "mine"]}, "`--api-key` cannot be passed"),
        ({"llama.cpp": ["-c", 512]}, "set `serving.context`"),
        ({"vllm": ["--seed 7"]}, "an item of its own"),
        ({"vlm": ["--seed", 7]}, "did you mean `vllm`"),
    ],
)
def test_flags_that_a_run_rests_on_are_refused(tmp_path, flags, said):
    with pytest.raises(PactError, match=said):
        bound(tmp_path, serving={"flags": flags})


@pytest.mark.parametrize("tokenizer", ["tekken.json", "tokenizer.model.v3"])
def test_mistrals_own_layout_is_read(tmp_path, tokenizer):
    write(tmp_path, {"params.json": MISTRAL, tokenizer: "{}", "consolidated.safetensors": b"1234"})

    found = describe_weights(str(tmp_path), None)

    assert (found.format, found.stored_bytes, found.context) == ("Mistral", 4, 32768)
    assert found.cache_size(1, None) == 128 * 1024


@pytest.mark.parametrize(
    ("config", "tensors", "format"),
    [("config.json", "model.safetensors", "safetensors"), ("params.json", "consolidated.safetensors", "Mistral")],
)
@pytest.mark.parametrize("listed", [True, False])
def test_weights_on_the_hub_are_sized_by_their_files(tmp_path, monkeypatch, config, tensors, format, listed):
    sizes = {config: 2, tensors: 5 * GIB, f"original/{tensors}": 15 * GIB}
    info = SimpleNamespace(siblings=[SimpleNamespace(rfilename=n, size=sizes[n] if listed else None) for n in sizes])
    asked = {huggingface_hub.hf_hub_url("owner/model-AWQ", name): SimpleNamespace(size=sizes[name]) for name in sizes}
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda url, **_: asked[url])
    write(tmp_path, {config: "{}"})
    monkeypatch.setattr(huggingface_hub, "model_info", lambda *_, **__: info)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda _, name, **__: str(tmp_path / name))

    found = describe_weights("owner/model-AWQ", None)

    assert (found.stored_bytes, found.format) == (5 * GIB, format)


@pytest.mark.parametrize(
    ("printed", "version"), [("0.4.1-dev (build 10991, commit 930e2fa59)", "10991-930e2fa59"), ("9222 (1a2b)", "9222")]
)
def test_llama_server_is_known_by_its_build_and_given_flags_that_all_builds_take(
    tmp_path, monkeypatch, printed, version
):
    write(tmp_path, {"llama-server": f"#!/bin/sh\necho 'version: {printed}'\n"})
    (tmp_path / "llama-server").chmod(0o755)
    monkeypatch.setenv("PACT_LLAMA_CPP", str(tmp_path / "llama-server"))
    install, settings = LlamaCpp().find(), {"context": 4096, "slots": 2}
    launch = Launch(engine="llama.cpp", version="", revision="", settings=settings, memory=1, cpus=1, start_timeout=1)

    words = LlamaCpp().command(install, launch, Path("m.gguf"), 1).arguments

    assert install.version == version
    assert dict(pairwise(words))["--repeat-last-n"] == "4096"
    assert not {"--no-mmap", "--load-mode"} & set(words)
