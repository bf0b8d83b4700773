"""Stand-ins for llama.cpp's server, converter and quantiser, for tests of all that surrounds them.

Their "GGUF" is a line of text that names its precision. The server echoes its input, but at four bits says `wrong`.
The tools note each call in `calls`. While the file `hold` is there they stop half-way, and they fail with what the
file `fault` holds.
"""

import json
import sys
from pathlib import Path

from tests.support import stand_in_engine
from tests.support.chat import question
from tests.support.engine_server import serve_for_ten_minutes
from tests.support.files import ROOT, write

_TOOL = """#!/bin/sh
{arguments}
echo "$precision" >> {home}/calls
printf half > "$target"; echo '[  1/  4] blk.0'
while [ -e {home}/hold ]; do sleep 0.02; done
[ ! -e {home}/fault ] || {{ cat {home}/fault; exit 1; }}
echo "$precision" > "$target"
"""
_SERVER = """#!/bin/sh
case $1 in --version|--list-devices) echo 'version: 9000 (abc)'; exit;; esac
PYTHONPATH="{root}" exec "{python}" -m tests.support.stand_in_llama_cpp "$@"
"""


def install(home):
    """Gives the environment in which PACT finds them, with a cache of their own."""
    programs = {
        "bin/llama-server": _SERVER.format(root=ROOT, python=sys.executable),
        "bin/llama-quantize": _TOOL.format(home=home, arguments="target=$2 precision=$3"),
        "python/bin/python": _TOOL.format(home=home, arguments="precision=$5 target=$7"),
        "python/bin/transformers": "",
    }
    packages = {"torch": "2.0+cpu", "transformers": "5.0", "sentencepiece": "1.0"}
    folder = "python/lib/python3/site-packages"
    write(home, {f"{folder}/{n}-{v}.dist-info/METADATA": f"Name: {n}\nVersion: {v}\n" for n, v in packages.items()})
    write(home, programs | {"converter/convert_hf_to_gguf.py": 'register("LlamaForCausalLM")', "calls": ""})
    for name in programs:
        (home / name).chmod(0o755)
    commands = {"PACT_LLAMA_CPP": "bin/llama-server", "PACT_TRANSFORMERS": "python/bin/transformers"}
    return {name: str(home / path) for name, path in (commands | {"XDG_CACHE_HOME": "cache"}).items()}


def weights(folder, size=1024, **config):
    """Safetensors weights of an architecture that the converter knows. Gives their catalogue entry."""
    entry = stand_in_engine.weights(folder, size)
    config = stand_in_engine.CONFIG | {"architectures": ["LlamaForCausalLM"]} | config
    write(folder, {"config.json": json.dumps(config)})
    return entry | {"serving": {"memory": "64MiB", "replicas": 1}}


def serve(arguments):
    precision = Path(arguments[arguments.index("--model") + 1]).read_text()
    assert precision != "half"
    port = int(arguments[arguments.index("--port") + 1])
    serve_for_ten_minutes(lambda request, _: "wrong" if precision.startswith("Q4") else question(request), port)


if __name__ == "__main__":
    serve(sys.argv[1:])
