"""Inspect AI, lm-evaluation-harness and promptfoo with Ollama, each serving the same weights as its docs say."""

import json
import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.measuring import require, timed
from benchmarks.peers import inspect_eval, installed_peers, promptfoo_eval
from benchmarks.task import Case

_OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
_BATCH = 16


@dataclass(frozen=True)
class LocalTask:
    """One cell of PACT's, as its run sent it."""

    opening: list[dict[str, str]]
    """The system message, and the examples as turns."""
    cases: list[Case]
    max_tokens: int
    folder: Path
    """The weights as their makers give them, in bfloat16."""
    gguf: Path
    """The file that PACT served."""
    ollama_template: str

    def messages(self, text: str) -> list[dict[str, str]]:
        return [*self.opening, {"role": "user", "content": text}]


@dataclass(frozen=True)
class Outcome:
    """The time of a runner's whole process, and how many cases it found right."""

    seconds: float
    passed: int


def inspect_ai(task: LocalTask, folder: Path) -> Outcome:
    """Its `hf` provider, which batches 32 requests."""
    rows = ({"input": task.messages(text), "target": expected} for text, expected in task.cases)
    flags = ["-T", f"cases={_write_rows(folder, rows)}", "--model", "hf/local", "--max-tokens", task.max_tokens]
    flags += ["-M", f"model_path={task.folder}", "-M", "dtype=bfloat16", "-M", "do_sample=false"]
    run, passed = inspect_eval(folder, "chats", *flags, **_OFFLINE)
    return Outcome(run.seconds, passed)


def lm_eval(task: LocalTask, folder: Path) -> Outcome:
    """Its `hf` model, with the chat template and the examples as turns."""
    system, *turns = (message["content"] for message in task.opening)
    shots = [{"input": text, "expected": answer} for text, answer in zip(turns[::2], turns[1::2], strict=True)]
    rows = _write_rows(folder, ({"input": text, "expected": expected} for text, expected in task.cases))
    config = {
        "task": "cases",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(rows)}},
        "test_split": "test",
        "output_type": "generate_until",
        "doc_to_text": "{{input}}",
        "doc_to_target": "{{expected}}",
        "num_fewshot": len(shots),
        "fewshot_config": {"sampler": "first_n", "samples": shots},
        "generation_kwargs": {"until": [], "do_sample": False, "max_gen_toks": task.max_tokens},
        "metric_list": [
            {"metric": "exact_match", "aggregation": "mean", "higher_is_better": True, "ignore_case": True}
        ],
    }
    (folder / "cases.yaml").write_text(json.dumps(config))
    flags = ["--model", "hf", "--model_args", f"pretrained={task.folder},dtype=bfloat16", "--device", "cpu"]
    flags += ["--tasks", "cases", "--include_path", str(folder), "--batch_size", str(_BATCH)]
    flags += ["--apply_chat_template", "--fewshot_as_multiturn", "--system_instruction", system]
    command = installed_peers() / "inspect/bin/lm_eval"
    run = timed(command, *flags, "--output_path", folder / "out", cwd=folder, env=_OFFLINE | {"HOME": str(folder)})
    (results,) = (json.loads(file.read_text()) for file in folder.glob("out/*/results*.json"))
    require("lm-evaluation-harness's cases", results["n-samples"]["cases"]["effective"], len(task.cases))
    return Outcome(run.seconds, round(len(task.cases) * results["results"]["cases"]["exact_match,none"]))


def promptfoo_with_ollama(task: LocalTask, folder: Path) -> Outcome:
    """From the start of `ollama serve`. The model is created from PACT's own GGUF file before that."""
    (folder / "Modelfile").write_text(f'FROM {task.gguf}\nTEMPLATE """{task.ollama_template}"""\n')
    with _ollama(folder) as env:
        timed(_ollama_command(), "create", "local", cwd=folder, env=env)
    (folder / "prompt.json").write_text(json.dumps(task.messages("{{input}}")))
    check = {"type": "equals", "value": "{{expected}}", "transform": "output.trim().toLowerCase()"}
    # By default it penalises repeats, and so the labels that the examples show.
    settings = {"temperature": 0, "num_predict": task.max_tokens, "repeat_penalty": 1}
    config = {
        "prompts": ["file://prompt.json"],
        "providers": [{"id": "ollama:chat:local", "config": settings}],
        "defaultTest": {"assert": [check]},
        "tests": [{"vars": {"input": text, "expected": expected.lower()}} for text, expected in task.cases],
    }
    started = time.monotonic()
    with _ollama(folder) as env:
        env |= {"OLLAMA_BASE_URL": f"http://{env['OLLAMA_HOST']}", "PROMPTFOO_FAILED_TEST_EXIT_CODE": "0"}
        promptfoo_eval(folder, config, "--output", "out.json", **env)
        seconds = time.monotonic() - started
    stats = json.loads((folder / "out.json").read_text())["results"]["stats"]
    require("promptfoo's graded cases", stats["successes"] + stats["failures"], len(task.cases))
    return Outcome(seconds, stats["successes"])


def _write_rows(folder: Path, rows: Iterator[dict[str, Any]]) -> Path:
    (path := folder / "cases.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def _ollama_command() -> str:
    return shutil.which("ollama") or str(installed_peers() / "ollama/bin/ollama")


@contextmanager
def _ollama(folder: Path) -> Iterator[dict[str, str]]:
    """A server of its own on loopback, with its models in `folder`. It gives the environment for a client."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    env = {"OLLAMA_HOST": f"127.0.0.1:{address[1]}", "OLLAMA_MODELS": str(folder / "models"), "HOME": str(folder)}
    env["OLLAMA_NO_CLOUD"] = "1"
    with (
        (folder / "ollama.log").open("w") as log,
        subprocess.Popen([_ollama_command(), "serve"], env=os.environ | env, stdout=log, stderr=log) as server,
    ):
        try:
            while server.poll() is None:
                with suppress(OSError), socket.create_connection(address):
                    break
                time.sleep(0.02)
            require("Ollama's exit code as it starts", server.poll(), None)
            yield env
        finally:
            server.terminate()
