import getpass
import hashlib
import json
import os
import re
import socket
from pathlib import Path

import jsonschema
import pytest

from pact_grid.engines import digests
from pact_grid.report.run_records import run_records
from tests.support.commands import shared, workspace
from tests.support.grids import log_of, run
from tests.support.model_server import failure, question


@pytest.fixture
def model(weights, monkeypatch, tmp_path_factory):
    monkeypatch.delenv("PACT_HASH_WEIGHTS")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    return weights(size=20 * 2**20)


def test_the_shared_parts_keep_their_schema(tmp_path, model, serve, command):
    parts = json.loads(shared("sources/run-record.schema.json").read_text())["$defs"]
    priced = {"endpoint": serve().url, "cost": {"input": 1, "output": 2}}
    run(workspace(tmp_path, {"served": model, "hosted": priced}, agent={"settings": {"stop": "x", "top_p": 0.5}}))

    served, hosted = command("grid", "records").json

    for record in (served, hosted):
        named = {"host": "host", "hardware": "trackHardware", "decoding": "decoding", "metrics": "modelMetrics"}
        pairs = [(record[key], name) for key, name in named.items()] + [(a, "artifact") for a in record["artifacts"]]
        for value, name in pairs:
            jsonschema.validate(value, {"$ref": f"#/$defs/{name}", "$defs": parts})
    assert (len(served["artifacts"]), hosted["metrics"]["apiCostMicrounits"]) == (4, 10 * (10 * 1 + 2 * 2))


def test_a_record_says_what_ran_and_names_neither_host_nor_user_nor_path(tmp_path, model, serve, impatient):
    failures = [failure(500)]
    flaky = serve(lambda request: failures.pop() if failures else question(request))
    agent = {"examples": [{"input": "Case 3", "output": "case 3"}], "settings": {"temperature": 0.25}}
    run(workspace(tmp_path, {"served": model, "hosted": flaky.url}, agent=agent))

    served, hosted = records = run_records(log_of(tmp_path))

    zeros = {"name": "model.safetensors", "sha256": hashlib.sha256(bytes(20 * 2**20)).hexdigest(), "bytes": 20 * 2**20}
    assert zeros in served["manifests"]["weights"]
    assert [part["name"] for part in served["manifests"]["tokenizer"]] == ["tokenizer_config.json"]
    assert all(served["digests"].values()) and hosted["digests"]["weights"] is None
    assert served["digests"]["prompt"] == hosted["digests"]["prompt"]
    assert (served["decoding"]["temperatureMicros"], served["decoding_unset"]) == (
        250_000,
        ["seed", "top_p", "max_tokens"],
    )
    assert [each["hardware"]["measurementMethod"] for each in records] == ["measured-peak-rss", "not-claimed"]
    assert [each["attempts"]["retries"] for each in records] == [0, 1]
    assert served["benchmark"]["cases_among_examples"] == 1
    private = [
        str(tmp_path.parent),
        '"/',
        *(rf"\b{re.escape(name)}\b" for name in (socket.gethostname(), getpass.getuser())),
    ]
    assert not re.search("|".join(private), json.dumps(records))


def test_weights_are_read_once_and_a_rerun_keeps_their_digests(tmp_path, model, monkeypatch):
    read, file_digest = [], hashlib.file_digest
    monkeypatch.setattr(
        digests.hashlib, "file_digest", lambda f, n: read.append(Path(f.name).name) or file_digest(f, n)
    )
    workspace(tmp_path, {"m": model})

    def record(**options):
        run(tmp_path, **options)
        return run_records(log_of(tmp_path))[0], read.count("model.safetensors")

    (first, _), (reused, _), (fresh, reads) = record(), record(), record(fresh=True)
    with open(f"{model['weights']}/model.safetensors", "r+b") as file:  # noqa: PTH123
        os.pwrite(file.fileno(), b"x", 0)
    changed, rereads = record()

    assert (reused["attempts"]["reused_from"], reused["digests"]) == ([first["run"]], first["digests"])
    assert (reads, rereads, fresh["digests"]["tokenizer"]) == (1, 2, changed["digests"]["tokenizer"])
    assert changed["digests"]["weights"] != fresh["digests"]["weights"]
