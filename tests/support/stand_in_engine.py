"""A stand-in for the `vllm` command, for tests of all that surrounds an engine. It echoes its input.

A `script.json` beside the weights steers it: `delay` for each answer, `hold_mib` in a child process,
`die_on` an input, `fail_to_start`, `says` in place of the echo. It notes each start and each request there.
With `meters`, it streams where it is asked to, counts a word as a token, and holds `kib_a_token` for each.
While a file `hold` is there it answers nothing, or only the first so many requests, if the file has a number.
With `rambles`, it fills a request's cap, or else that many tokens.
With `ignores_lora`, every model has the same log probabilities.
"""

import json
import os
import socket
import subprocess
import sys
import threading
import time
from itertools import count
from pathlib import Path

from tests.support.chat import completion, question
from tests.support.engine_server import Response, serve_for_ten_minutes
from tests.support.files import ROOT, write

CONFIG = {
    "hidden_size": 64,
    "num_attention_heads": 8,
    "num_hidden_layers": 2,
    "max_position_embeddings": 2048,
    "torch_dtype": "bfloat16",
}


def install(prefix, version="0.14.1+cpu"):
    """Gives the environment in which PACT finds it. A version without `+cpu` serves on GPUs."""
    command = prefix / "bin" / "vllm"
    metadata = f"Metadata-Version: 2.1\nName: vllm\nVersion: {version}\n"
    script = f'#!/bin/sh\nPYTHONPATH="{ROOT}" exec "{sys.executable}" -m tests.support.stand_in_engine "$@"\n'
    write(prefix, {"bin/vllm": script, f"lib/python3/site-packages/vllm-{version}.dist-info/METADATA": metadata})
    command.chmod(0o755)
    # Its weights are holes that may claim a terabyte.
    return {"PACT_VLLM": str(command), "PACT_HASH_WEIGHTS": "0"}


def weights(folder, size=1024, context=2048, **script):
    """A folder of empty weights that claim `size` bytes. Gives its catalogue entry."""
    config = CONFIG | {"max_position_embeddings": context}
    files = {"config.json": json.dumps(config), "tokenizer_config.json": "{}", "script.json": json.dumps(script)}
    write(folder, files | {"model.safetensors": b""})
    os.truncate(folder / "model.safetensors", size)
    return {"weights": str(folder)}


def starts(entry):
    return _noted(Path(entry["weights"]) / "starts.jsonl")


def requests_to(entry):
    return _noted(Path(entry["weights"]) / "requests.jsonl")


def _noted(log):
    return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []


def _note(log, entry):
    with log.open("a") as file:
        file.write(json.dumps(entry) + "\n")


def _is_held(folder, number):
    try:
        return number > int((folder / "hold").read_text() or 0)
    except FileNotFoundError:
        return False


def _stream(text, tokens):
    choice = {"delta": {"content": text}, "finish_reason": "stop"}
    chunk = {"choices": [choice], "usage": {"prompt_tokens": tokens, "completion_tokens": 2}}
    return Response(200, f"data: {json.dumps(chunk)}\n\n", "text/event-stream")


def serve(arguments):
    folder = Path(arguments[1])
    script = json.loads((folder / "script.json").read_text())
    noted = {"pid": os.getpid(), "at": time.time(), "arguments": arguments, "gpus": os.getenv("CUDA_VISIBLE_DEVICES")}
    noted |= {"interfaces": [name for _, name in socket.if_nameindex()], "parent": os.getppid()}
    noted["key"] = os.getenv("VLLM_API_KEY") or os.getenv("TINY_API_KEY")  # The manual's engine is `tiny`.
    _note(folder / "starts.jsonl", noted)
    if script.get("fail_to_start"):
        sys.exit("ValueError: these weights are not for this engine")
    hold = f"import time; held = b'x' * {script.get('hold_mib', 0)} * 2**20; print(flush=True); time.sleep(600)"
    subprocess.Popen([sys.executable, "-I", "-S", "-c", hold], stdout=subprocess.PIPE).stdout.readline()

    numbers = count(len(_noted(folder / "requests.jsonl")) + 1)
    noting = threading.Lock()

    def answer(request, headers):
        with noting:
            _note(folder / "requests.jsonl", request)
            number = next(numbers)
        if headers.get("Authorization") != f"Bearer {noted['key']}":
            return Response(401)
        if "prompt" in request:
            likeliest = [{"" if script.get("ignores_lora") else request["model"]: -0.5}]
            return {"choices": [{"logprobs": {"top_logprobs": likeliest}}]}
        if question(request) == script.get("die_on"):
            os._exit(1)
        tokens = sum(len(message["content"].split()) for message in request["messages"]) if "meters" in script else 0
        _cache = b"x" * tokens * script.get("kib_a_token", 0) * 1024
        time.sleep(script.get("delay", 0))
        while _is_held(folder, number):
            time.sleep(0.05)
        if own_cap := script.get("rambles"):
            return completion("and so on", "length", usage=(10, request.get("max_tokens") or own_cap))
        if tokens and request.get("stream"):
            return _stream(question(request), tokens)
        return script.get("says") or question(request)

    serve_for_ten_minutes(answer, int(arguments[arguments.index("--port") + 1]))


if __name__ == "__main__":
    serve(sys.argv[1:])
