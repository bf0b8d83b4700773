"""Precision as an axis: which engine and precision a cell gets, the prepare step, and all that tells cells apart."""

import json
import subprocess
import sys
import time
from contextlib import closing
from dataclasses import replace

import pytest

from pact.errors import PactError
from pact.ir.quantities import GIB, show_peak
from pact_grid.engines.digests import digests_of
from pact_grid.engines.engine import Install, find_install
from pact_grid.engines.gguf_conversion import GgufConversion
from pact_grid.engines.preparation import Preparation
from pact_grid.engines.weights import describe_weights
from pact_grid.plan.bindings import bind, wanted_models
from pact_grid.plan.survey import survey_node
from pact_grid.protocol.plan import Cell
from pact_grid.results.history import History
from pact_grid.workspaces import open_workspace
from tests.engines.test_gguf import gguf
from tests.support import stand_in_llama_cpp
from tests.support.commands import workspace, write
from tests.support.grids import log_of

WITH_BF16, WITHOUT = frozenset({"f16c", "avx512_bf16"}), frozenset({"f16c", "avx2"})


@pytest.fixture
def llama(tmp_path_factory, monkeypatch):
    """The folder of the stand-ins, on a processor that has bf16."""
    for name, value in stand_in_llama_cpp.install(home := tmp_path_factory.mktemp("llama")).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("pact_grid.plan.survey.instruction_sets", lambda: WITH_BF16)
    return home


@pytest.fixture
def model(tmp_path_factory, llama):
    return lambda **config: stand_in_llama_cpp.weights(tmp_path_factory.mktemp("weights"), **config)


def calls(llama):
    return (llama / "calls").read_text().split()


def launch_of(root, precision=None, engine="auto", decoding=None, **machine):
    loaded = open_workspace(root)
    node = replace(survey_node(wanted_models(loaded, ["m"])), memory=64 * GIB, **machine)
    return bind(loaded, "m", decoding or {}, [node], engine, None, None, precision).binding.launch


def named(cells):
    return [(cell["model"], cell["precision"]) for cell in cells]


@pytest.mark.parametrize(
    ("config", "flags", "expected"),
    [
        ({}, WITH_BF16, ("llama.cpp", "bf16")),
        ({}, WITHOUT, ("llama.cpp", "f32")),
        ({"torch_dtype": "float16"}, WITHOUT, ("llama.cpp", "f16")),
        ({"torch_dtype": "float32"}, WITH_BF16, ("llama.cpp", "f32")),
        ({"torch_dtype": None}, WITH_BF16, ("llama.cpp", "f32")),
        ({"architectures": ["NovelForCausalLM"]}, WITHOUT, ("transformers", "f32")),
        ({"quantization_config": {"quant_method": "awq"}}, WITH_BF16, ("transformers", "awq")),
    ],
)
def test_auto_takes_the_fastest_engine_at_a_precision_that_keeps_the_values(tmp_path, model, config, flags, expected):
    launch = launch_of(workspace(tmp_path, {"m": model(**config)}), cpu_flags=flags)
    assert (launch.engine, launch.precision) == expected


def test_a_gpu_gets_vllm_unless_a_quantisation_is_asked_for(tmp_path, model):
    engines = {"vllm": Install("vllm", "1", ("gpu",)), "llama.cpp": Install("llama-server", "1", ("gpu", "cpu"))}
    machine = {"engines": engines, "gpu_ids": ("0",), "gpu_memory": 80 * GIB, "gpu_room": {}}
    workspace(tmp_path, {"m": model(torch_dtype="float32")})

    own, narrow = launch_of(tmp_path, **machine), launch_of(tmp_path, "q8_0", **machine)

    # Left to itself, vLLM would halve float32 weights.
    assert (own.engine, own.precision, own.settings["dtype"]) == ("vllm", "f32", "float32")
    assert (narrow.engine, narrow.precision, bool(narrow.gpus)) == ("llama.cpp", "q8_0", True)


def test_the_row_names_what_an_old_gpu_or_a_flag_makes_of_the_weights(tmp_path, model):
    machine = {"engines": {"vllm": Install("vllm", "1", ("gpu",))}, "gpu_ids": ("0",), "gpu_memory": 16 * GIB}
    old = launch_of(workspace(tmp_path, {"m": model()}), gpu_lacks_bf16=True, **machine)
    assert (old.precision, old.settings["dtype"]) == ("f16", "float16")

    workspace(tmp_path, {"m": model() | {"serving": {"flags": {"vllm": ["--quantization=FP8"]}}}})
    assert launch_of(tmp_path, **machine).precision == "fp8"
    assert launch_of(tmp_path, "fp8", **machine) == launch_of(tmp_path, **machine)
    with pytest.raises(PactError, match="has vllm serve `m` at fp8"):
        launch_of(tmp_path, "bf16", **machine)


def test_auto_passes_over_an_engine_that_lacks_what_the_cell_needs(tmp_path, model, engine):
    workspace(tmp_path, {"m": model()})
    assert launch_of(tmp_path).engine == "llama.cpp"
    assert launch_of(tmp_path, decoding={"reasoning_effort": "low"}).engine == "vllm"
    for entry in ({"capabilities": {"vision": True}}, {"serving": {"flags": {"vllm": ["--seed", 7]}}}):
        assert launch_of(workspace(tmp_path, {"m": model() | entry})).engine == "vllm"


@pytest.mark.parametrize(
    ("config", "flags", "words"),
    [
        ({}, ["--precision", "q4km"], "did you mean `q4_k_m`?"),
        ({}, ["--precision", "q8_0", "--engine", "transformers"], "use `--engine llama.cpp`"),
        ({"architectures": ["Novel"]}, ["--precision", "q8_0"], "does not know the architecture `Novel`"),
        ({"architectures": ["Novel"]}, ["--engine", "llama.cpp"], "use `--engine transformers`"),
    ],
)
def test_what_cannot_be_served_is_refused_with_its_fix(tmp_path, model, command, config, flags, words):
    workspace(tmp_path, {"m": model(**config)})
    refused = command("grid", "run", *flags)
    assert (refused.code, words in refused.err, (tmp_path / ".pact/runs").exists()) == (2, True, False), refused.err


def test_the_matrix_multiplies_only_the_models_that_we_serve(tmp_path, model, command):
    models = {"m": model(), "hosted": "http://127.0.0.1:9/v1", "packed": {"weights": "./m.gguf"}}
    matrix = {"models": list(models), "precisions": ["BFloat16", "Q8_0", "bf16"]}
    workspace(write(tmp_path, {"m.gguf": gguf(7)}), models, matrix=matrix)

    cells = command("grid", "plan", "--json").json["cells"]

    assert named(cells) == [("m", "bf16"), ("m", "q8_0"), ("hosted", None), ("packed", "bf16"), ("packed", "q8_0")]
    assert [bool(cell["unsupported"]) for cell in cells] == [False, False, False, True, False]
    assert named(command("grid", "plan", "--model", "m", "--precision", "half", "--json").json["cells"]) == [
        ("m", "f16")
    ]
    workspace(tmp_path, models, matrix={"precisions": ["q9"]})
    with pytest.raises(PactError, match=r"workspace.yaml:\d+.*unknown precision `q9`"):
        open_workspace(tmp_path)


def test_each_precision_is_a_cell_of_its_own_from_the_run_to_the_export(tmp_path, llama, model, command):
    workspace(tmp_path, {"m": model()}, 40, matrix={"precisions": ["q4_k_m", "bf16", "q8_0"]})

    report = command("grid", "run", "--ray", "off", "--json").json

    found = {cell["precision"]: (cell["model"], cell["engine"], cell["score"]) for cell in report["cells"]}
    assert found == {"q4_k_m": ("m", "llama.cpp", 0), "bf16": ("m", "llama.cpp", 1), "q8_0": ("m", "llama.cpp", 1)}
    assert sorted(calls(llama)) == ["Q4_K_M", "Q8_0", "bf16"] and report["model_calls"] == 120
    assert all(cell["trials_per_second"] and cell["peak_rss_bytes"] for cell in report["cells"])
    history = History(log_of(tmp_path)).fold()
    assert [cell.tally.settings.level for cell in history.cells] == pytest.approx([0.05 * (1 - 1 / 7) / 3] * 3)
    assert report["recommendations"][0]["today"]["precision"] == "bf16"
    rows = [line.split()[:4] for line in command("report").out.splitlines() if line.startswith("base")]
    assert rows[-1] == ["base", "m", "q4_k_m", "llama.cpp"]
    assert 'name="base on m (q8_0) through reference"' in command("report", "--format", "junit").out
    passed = "SELECT precision, count(*) AS n FROM trials WHERE status = 'passed' GROUP BY ALL ORDER BY 1"
    assert command("sql", passed, "--json").json == [{"precision": "bf16", "n": 40}, {"precision": "q8_0", "n": 40}]

    narrow = command("grid", "run", "--ray", "off", "--precision", "Q4_K_M", "--json").json
    assert narrow["model_calls"] == 0
    (pair,) = command("diff", report["run"], narrow["run"], "--json").json["cells"]
    assert named([pair["before"], pair["after"]]) == [("m", "q4_k_m")] * 2

    assert "base on m (q4_k_m): FAIL" in command("resolve", "--ray", "off").err
    lock = json.loads((tmp_path / "pact.lock").read_text())
    assert (named(lock["bindings"]), command("resolve", "--check").code) == ([("m", "q8_0")], 0)
    answer = command("run", "bot", "hello", "--json").json
    assert (answer["precision"], answer["output"], len(calls(llama))) == ("q8_0", "hello", 3)
    program = " ".join(command("export", "--to", "python").out.replace("\\\n", "").split())
    assert "llama-quantize m-bf16.gguf m-q8_0.gguf Q8_0" in program and "--model m-q8_0.gguf" in program
    prose = " ".join(program.split('"""')[1].split())
    assert "`pip install torch transformers sentencepiece`" in prose and "../converter/convert_hf_to_gguf.py" in prose
    assert "to be served at q8_0" in command("export", "--to", "goose-recipe", "--json").out

    write(tmp_path, {"workspace.yaml": {"name": "test", "matrix": {"precisions": ["bf16"]}}})
    assert "the precision `q8_0` is no longer in the matrix" in command("resolve", "--check").out
    twice = command("resolve", "--ray", "off", "--precision", "Q4_K_M", "--precision", "q8_0")
    assert "2 candidates tried" in twice.out and "Use base on m (q8_0)" in twice.out
    assert command("resolve", "--check").code == 0

    lock["bindings"][0]["precision"] = "q4_k_m"
    (tmp_path / "pact.lock").write_text(json.dumps(lock))
    assert "its precision changed" in command("resolve", "--check").out


def test_an_export_says_where_this_machine_has_what_its_docstring_names(tmp_path, llama, model, command, monkeypatch):
    workspace(tmp_path, {"m": model()})
    export = "export", "--to", "python", "--model", "m", "--precision", "q8_0"

    done = command(*export)

    converter = f"{llama}/python/bin/python -E {llama}/converter/convert_hf_to_gguf.py"
    assert str(llama) not in done.out and done.err.splitlines()[-3:] == [
        f"  for `python convert_hf_to_gguf.py`, use `{converter}`",
        f"  for `llama-quantize`, use `{llama}/bin/llama-quantize`",
        f"  for `llama-server`, use `{llama}/bin/llama-server`",
    ]
    monkeypatch.setenv("PATH", str(llama / "bin"), prepend=":")
    assert [line for line in command(*export).err.splitlines() if "use `" in line] == done.err.splitlines()[-3:-2]


def test_what_a_campaign_rejected_at_one_precision_is_tried_at_another(tmp_path, model, command):
    workspace(tmp_path, {"m": model()}, 24)

    for precision in ("Q4_K_M", "q4_0"):
        done = command(
            "optimize", "--optimizer", "examples", "--budget", "80", "--ray", "off", "--precision", precision
        )
        assert f"m ({precision.lower()}): NOT ACCEPTED" in done.out, done.err

    first, second = (record.searches[0] for record in open_workspace(tmp_path).workspace.campaigns.values())
    assert {first.precision, second.precision} == {"q4_k_m", "q4_0"}
    assert first.rejected and first.rejected == second.rejected


def test_the_peaks_of_a_small_model_s_precisions_can_be_told_apart():
    assert [show_peak(each * 2**20) for each in (402, 686, 720, 1536)] == ["402 MiB", "686 MiB", "720 MiB", "1.5 GiB"]


def preparation(root, precision):
    launch, install = launch_of(root, precision), find_install("llama.cpp")
    source = (root / open_workspace(root).catalog["m"].weights).resolve()
    return Preparation(launch, install, source, digests_of(source, "llama.cpp", install))


def until(statuses, wanted):
    """Goes on until it says that, or ends."""
    return any(time.sleep(0.01) or wanted in status for status in statuses)


def test_two_at_once_prepare_once_and_other_weights_anew(tmp_path, llama, model):
    workspace(tmp_path, {"m": model()})
    write(llama, {"hold": ""})
    first, second = preparation(tmp_path, "q8_0"), preparation(tmp_path, "q8_0")
    with closing(first.progress()) as one, closing(second.progress()) as other:
        assert until(one, "converting to GGUF at bf16: 25%") and until(other, "waiting for another process")
        (llama / "hold").unlink()
        assert not until(one, "never") and not until(other, "never")
    assert (second.result.read_text(), calls(llama)) == ("Q8_0\n", ["bf16", "Q8_0"])

    assert preparation(workspace(tmp_path, {"m": model()}), "q8_0").result == first.result
    assert preparation(workspace(tmp_path, {"m": model(size=2048)}), "q8_0").result != first.result


def test_half_a_file_is_never_served_after_a_kill(tmp_path, llama, model, command):
    workspace(tmp_path, {"m": model()}, 2)
    write(llama, {"hold": ""})
    flags = ["grid", "run", "--ray", "off", "--precision", "bf16", "--json"]
    with subprocess.Popen([sys.executable, "-m", "pact_grid", *flags], cwd=tmp_path, stderr=subprocess.PIPE) as killed:
        assert any(b"m (bf16): converting to GGUF at bf16" in line for line in killed.stderr)
        killed.kill()
    (llama / "hold").unlink()

    assert command(*flags).json["cells"][0]["score"] == 1
    assert calls(llama) == ["bf16", "bf16"] and not [*llama.glob("cache/pact/prepared/*/partial-*")]


def test_weights_that_the_converter_refuses_go_to_another_engine_from_then_on(tmp_path, llama, model, command):
    workspace(tmp_path, {"m": model()}, 2)
    write(llama, {"fault": "NotImplementedError: BPE pre-tokenizer was not recognized\n"})

    (cell,) = command("grid", "run", "--ray", "off", "--json").json["cells"]

    assert (cell["verdict"], "pre-tokenizer was not recognized" in cell["error_causes"][0]) == ("UNDECIDED", True)
    assert launch_of(tmp_path).engine == "transformers"


def test_a_run_and_a_lock_of_the_first_release_keep_their_float32(tmp_path, model, engine, command, monkeypatch):
    workspace(tmp_path, {"m": model()}, 40)
    options = ["--ray", "off", "--engine", "vllm"]
    with monkeypatch.context() as first_release:
        # It computed in float32 on every processor, and its cells, and so its locks, had no precision.
        first_release.setattr("pact_grid.plan.survey.instruction_sets", lambda: WITHOUT)
        first_release.setattr("pact_grid.plan.planner.Cell", lambda **fields: Cell(**fields | {"precision": None}))
        assert command("resolve", *options).code == 0
    before = command("report", "--json").json

    assert named(before["cells"]) == [("m", None)] and command("resolve", "--check").code == 0
    assert "--dtype float32" in " ".join(command("export", "--to", "python").out.replace("\\\n", "").split())
    assert command("run", "bot", "hello", "--json").json["precision"] == "f32"
    after = command("grid", "run", "--precision", "q8_0", "--precision", "bf16", "--max-calls", "0", "--json").json
    (pair,) = command("diff", before["run"], after["run"], "--json").json["cells"]
    assert pair["after"]["precision"] == "bf16"


@pytest.mark.parametrize(
    ("values", "config", "mebibytes"),
    [
        (361_821_120, {"hidden_size": 960, "vocab_size": 49152}, {"bf16": 691, "q8_0": 368, "q4_k_m": 258}),
        (352_379_904, {"hidden_size": 1024, "vocab_size": 100352}, {"bf16": 675, "q8_0": 360, "q4_k_m": 226}),
    ],
    ids=["smollm2-360m", "granite-350m"],
)
def test_the_estimates_enclose_the_sizes_that_llama_cpp_wrote(model, values, config, mebibytes):
    weights = describe_weights(model(size=2 * values, **config)["weights"], None)
    for precision, size in mebibytes.items():
        estimate = GgufConversion().prepared(weights, precision).stored_bytes
        assert weights.least_bytes(precision) >> 20 <= size < estimate >> 20 < 1.2 * size
