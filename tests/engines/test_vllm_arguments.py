"""Our command lines for vLLM, read by the current release's own parser."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from pact_grid.engines.engine import Demand, Install
from pact_grid.engines.vllm import Vllm
from pact_grid.engines.weights import Weights
from pact_grid.protocol.plan import Launch

pytestmark = pytest.mark.engines

GPUS = (0, 0.25, 1, 4)
PARSE = """
import json, sys
from vllm import envs
from vllm.entrypoints.common.cli_args import make_arg_parser, validate_parsed_serve_args
from vllm.utils.argparse_utils import FlexibleArgumentParser

parser, found = make_arg_parser(FlexibleArgumentParser()), []
for arguments, environment in json.load(sys.stdin):
    parsed = parser.parse_args(arguments)
    validate_parsed_serve_args(parsed)
    # The parser also takes the start of a flag's name, which would hide a flag that has been renamed.
    unknown = [word for word in arguments if word.startswith("--") and word not in parser._option_string_actions]
    unknown += [name for name in environment if name.startswith("VLLM_") and name not in envs.environment_variables]
    found.append(vars(parsed) | {"unknown": unknown})
print(json.dumps(found, default=str))
"""


def command(gpus):
    weights = Weights("abc", 2**30, 2, 1024, 8, 8192, on_disk=True)
    setup = Vllm().setup(Demand(weights, "gpu" if gpus else "cpu", 2048, None if gpus else "float32", {}))
    room = {"memory": setup.memory, "cpus": 1, "gpus": gpus}
    launch = Launch(engine="vllm", version="any", revision="abc", settings=setup.settings, start_timeout=1, **room)
    made = Vllm().command(Install("vllm", "any", ("cpu", "gpu")), launch, Path("/weights"), 8123)
    assert made.arguments[:2] == ["vllm", "serve"]
    return made.arguments[2:], made.environment


@pytest.fixture(scope="module")
def parsed():
    if not (release := os.environ.get("VLLM_RELEASE")):
        pytest.skip("needs VLLM_RELEASE, the environment that `scripts/install-vllm-parser` prints")
    quiet = {"VLLM_TARGET_DEVICE": "cpu", "VLLM_NO_USAGE_STATS": "1", "HF_HUB_OFFLINE": "1"}
    # Only the modules that it imports get compiled, and only once.
    quiet["PYTHONDONTWRITEBYTECODE"] = ""
    lines = json.dumps([command(gpus) for gpus in GPUS])
    done = subprocess.run(
        [f"{release}/bin/python", "-c", PARSE], input=lines, env=os.environ | quiet, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return dict(zip(GPUS, json.loads(done.stdout.splitlines()[-1]), strict=True))


def test_every_flag_and_variable_is_known_by_its_whole_name(parsed):
    for found in parsed.values():
        assert found["unknown"] == []
        assert (found["model_tag"], found["host"], found["port"]) == ("/weights", "127.0.0.1", 8123)
        assert found["max_model_len"] == 2048


@pytest.mark.parametrize(("gpus", "memory", "parallel"), [(0.25, 0.225, 1), (1, 0.9, 1), (4, 0.9, 4)])
def test_a_gpu_engine_keeps_to_what_it_reserved(parsed, gpus, memory, parallel):
    found = parsed[gpus]
    assert (found["gpu_memory_utilization"], found["tensor_parallel_size"]) == (memory, parallel)
    assert (found["distributed_executor_backend"], found["dtype"]) == ("mp", "auto")
    assert found["kv_cache_memory_bytes"] == (2**30 if gpus < 1 else None)


def test_a_cpu_engine_is_eager_with_small_blocks(parsed):
    assert (parsed[0]["enforce_eager"], parsed[0]["block_size"], parsed[0]["dtype"]) == (True, 32, "float32")
