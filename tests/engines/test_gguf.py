"""GGUF weights as far as they go without an engine: their header, their files, a hub on loopback, and the plan."""

import hashlib
import json
import os
import re
import struct
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pact.errors import PactError
from pact_grid.engines.weights import WeightsError, describe_weights, fetch_weights
from pact_grid.results.history import History
from tests.support.commands import workspace, write
from tests.support.grids import log_of, run

COMMIT = "c" * 40


def gguf(file_type=2, template="{{ messages }}"):
    def text(value):
        return struct.pack("<Q", len(value)) + value.encode()

    shape = {"block_count": 3, "context_length": 2048, "embedding_length": 64, "attention.head_count": 8}
    pairs = [
        text("general.architecture") + struct.pack("<I", 8) + text("llama"),
        *(text(f"llama.{name}") + struct.pack("<II", 4, value) for name, value in shape.items()),
        text("llama.attention.head_count_kv") + struct.pack("<IIQ3I", 9, 4, 3, 2, 0, 1),
        text("tokenizer.ggml.tokens") + struct.pack("<IIQ", 9, 8, 2) + text("a") + text("b"),
        text("tokenizer.chat_template") + struct.pack("<I", 8) + text(template),
        text("general.file_type") + struct.pack("<II", 4, file_type),
    ]
    return b"GGUF" + struct.pack("<IQQ", 3, 0, len(pairs)) + b"".join(pairs)


@pytest.fixture
def llama_server(tmp_path_factory, monkeypatch):
    """It only tells its version."""
    command = write(tmp_path_factory.mktemp("llama"), {"server": "#!/bin/sh\necho 'version: 9000 (abc)' >&2\n"})
    (command / "server").chmod(0o755)
    monkeypatch.setenv("PACT_LLAMA_CPP", str(command / "server"))


def test_auto_gives_gguf_to_llama_cpp_and_each_precision_is_another_model(tmp_path, llama_server, weights, command):
    write(tmp_path, {"models/a/m.gguf": gguf(15), "b/m.gguf": gguf(7)})
    workspace(tmp_path, {"a": {"weights": "./models/a/m.gguf"}, "b": {"weights": "./b/m.gguf"}, "plain": weights()})
    (tmp_path / ".pactignore").write_text("models/a\n")

    report = run(tmp_path, max_calls=0)

    engines = [(cell.engine, cell.quantization) for cell in report.cells]
    assert engines == [("llama.cpp", "Q4_K_M"), ("llama.cpp", "Q8_0"), ("vllm", None)]
    assert len({cell.key for cell in History(log_of(tmp_path)).plan.cells}) == 3
    assert "base a q4_k_m llama.cpp" in " ".join(command("report").out.split())
    for engine, model in (("vllm", "a"), ("transformers", "a")):
        refused = command("grid", "plan", "--engine", engine, "--model", model)
        assert (refused.code, "[wrong-format]" in refused.err) == (2, True)


def test_what_llama_cpp_would_ignore_is_refused(tmp_path, llama_server):
    write(tmp_path, {"m.gguf": gguf()})
    workspace(tmp_path, {"m": {"weights": "./m.gguf"}}, agent={"settings": {"reasoning_effort": "low"}})
    assert run(tmp_path).cells[0].reasons == ("the engine `llama.cpp` cannot carry `reasoning_effort`",)

    with pytest.raises(PactError, match="precision in the file"):
        run(workspace(tmp_path, {"m": {"weights": "./m.gguf", "serving": {"dtype": "float16"}}}))


def test_llama_cpp_calls_tools_natively_where_the_template_shows_them(tmp_path, llama_server):
    write(tmp_path, {"a.gguf": gguf(template=" " * 5000 + "{{ tools }}{{ messages }}"), "b.gguf": gguf()})
    run(workspace(tmp_path, {"a": {"weights": "./a.gguf"}, "b": {"weights": "./b.gguf"}}), max_calls=0)

    bindings = History(log_of(tmp_path)).plan.bindings.values()
    assert {binding.model: binding.emulated for binding in bindings} == {"a": (), "b": ("tools",)}


def test_without_the_engine_the_fix_is_its_own(tmp_path):
    with pytest.raises(PactError, match=r"llama.cpp is not installed.*\n.*pact engine install llama.cpp"):
        run(workspace(write(tmp_path, {"m.gguf": gguf()}), {"m": {"weights": "./m.gguf"}}))


def test_a_split_model_is_all_its_parts_whichever_is_named(tmp_path):
    write(tmp_path, {"m-00001-of-00002.gguf": gguf(), "m-00002-of-00002.gguf": b"rest"})

    found = describe_weights(source := str(tmp_path / "m-00002-of-00002.gguf"), None)

    assert (found.stored_bytes, found.context, found.cache_values) == (len(gguf()) + 4, 2048, 2 * 3 * 2 * 8)
    assert fetch_weights(source, found.revision).name == "m-00001-of-00002.gguf"


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("m.gguf", b"version https://git-lfs.example/spec/v1\n", "Git LFS pointer"),
        ("m.gguf", b"", "empty file"),
        ("m.gguf", gguf()[:200], "damaged or cut off"),
        ("m.gguf", gguf().replace(struct.pack("<IIQ", 9, 8, 2), struct.pack("<IIQ", 9, 8, 2**60)), "damaged"),
        ("m.gguf", b"GGUF" + struct.pack(">IQQ", 3, 0, 1), "little-endian"),
        ("m-00001-of-00002.gguf", gguf(), "one of its parts"),
    ],
    ids=range(6),
)
def test_a_file_that_is_no_whole_model_says_so(tmp_path, name, content, words):
    with pytest.raises(WeightsError, match=words):
        describe_weights(str(write(tmp_path, {name: content}) / name), None)
    with pytest.raises(WeightsError, match="name the file"):
        describe_weights(str(tmp_path), None)


class Hub(BaseHTTPRequestHandler):
    files = {"m-Q4_0.gguf": gguf(), "m-Q4_0_4_4.gguf": b"", "m-BF16.gguf": b"", "mmproj-Q4_0.gguf": b""}

    def do_GET(self):
        self.server.asked.append((self.command, self.path.rpartition("/")[2], "Range" in self.headers))
        siblings = [{"rfilename": name, "size": len(content)} for name, content in self.files.items()]
        counted = {"parameters": {"BF16": 8}, "total": 8}
        body = json.dumps({"id": "owner/m", "sha": COMMIT, "siblings": siblings, "safetensors": counted}).encode()
        body = body if self.path.startswith("/api/") else self.files[self.path.rpartition("/")[2]]
        self.send_response(200)
        etag = hashlib.sha256(body).hexdigest()
        for name, value in {"Content-Length": len(body), "X-Repo-Commit": COMMIT, "ETag": etag}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    do_HEAD = do_GET


FROM_THE_HUB = """
import dataclasses, json, huggingface_hub.constants
from pact_grid.engines.weights import WeightsError, describe_weights, fetch_weights
before = describe_weights("owner/m:q4_0", None)
file = fetch_weights("owner/m:q4_0", before.revision)
try:
    describe_weights("owner/m:F16", None)
except WeightsError as error:
    refused = str(error)
huggingface_hub.constants.HF_HUB_OFFLINE = True
print(json.dumps([*map(dataclasses.asdict, (before, describe_weights("owner/m:q4_0", None))), file.name, refused]))
"""


def against(handler, program, home):
    """What the program prints, and what it asked of the hub."""
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as hub:
        hub.asked = []
        threading.Thread(target=hub.serve_forever).start()
        environment = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "HUGGING"))}
        environment |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(home)}
        try:
            return subprocess.check_output([sys.executable, "-c", program], env=environment, timeout=60), hub.asked
        finally:
            hub.shutdown()


@pytest.mark.parametrize("source", ["owner/m", "owner/m:q4_0"])
def test_a_download_tells_how_far_it_is(tmp_path, source):
    class Large(Hub):
        files = dict.fromkeys(("config.json", "tokenizer_config.json"), b"{}")
        files |= {"model.safetensors": bytes(25 * 2**20), "m-Q4_0.gguf": bytes(25 * 2**20)}

    program = f"from pact_grid.engines.weights import fetch_weights\nfetch_weights({source!r}, {COMMIT!r}, print)"

    said = against(Large, program, tmp_path)[0].decode()

    shares = [int(share) for share in re.findall(r"downloading: (\d+)% of 25 MiB", said)]
    assert shares == sorted(shares) and shares[-2] > 0 and any(0 < share < 99 for share in shares) and shares[-1] == 100


def test_how_weights_decode_is_known_before_they_are_downloaded(tmp_path):
    class Sampling(Hub):
        files = {"config.json": b"{}", "model.safetensors": b"", "generation_config.json": b'{"do_sample": true}'}

    program = "from pact_grid.engines.weights import *; print(describe_weights('owner/m', None).samples_from_all)"

    assert against(Sampling, program, tmp_path)[0] == b"True\n"


def test_one_quantisation_of_a_repository_is_planned_from_its_header_fetched_alone_and_then_known_offline(tmp_path):
    printed, asked = against(Hub, FROM_THE_HUB, tmp_path)

    before, after, name, refused = json.loads(printed)
    assert (before["quantization"], before["revision"], before["on_disk"]) == ("Q4_0", COMMIT, False)
    assert (after, name) == (before | {"on_disk": True}, "m-Q4_0.gguf")
    assert [each[1:] for each in asked if each[0] == "GET" and "gguf" in each[1]] == [(name, True), (name, False)]
    assert "no GGUF models for `F16`; it has `m-BF16.gguf`" in refused
