"""Real small models on CPUs: PACT against its peers, against llama.cpp's own benchmark, and against another release."""

import json
import shutil
import signal
import subprocess
import time
from argparse import ArgumentParser
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from os.path import commonprefix
from pathlib import Path
from statistics import mean, median
from typing import Any

from benchmarks import local_peers
from benchmarks.loaded_engine import pact_figures, requests_of
from benchmarks.local_peers import LocalTask, Outcome
from benchmarks.measuring import PACT, Targets, print_table, require, timed
from benchmarks.peers import installed_peers
from benchmarks.task import scratch
from pact.ir.quantities import GIB
from pact_grid.engines.digests import digests_of
from pact_grid.engines.engine import Install, Launch, find_install
from pact_grid.engines.preparation import Preparation
from pact_grid.engines.weights import fetch_weights
from pact_grid.plan.bindings import wanted_models
from pact_grid.results.history import History
from pact_grid.tap.shared_cache import SHARED_SLOTS
from pact_grid.workspaces import open_workspace

PARTS = ("inspect", "lm-eval", "ollama", "engine", "release", "campaign")
_CAMPAIGN = ("optimize", "--model", "smollm2-360m", "--optimizer", "examples", "--budget", "450")
_TOKENIZE = """
import json, sys, transformers
tokenizer = transformers.AutoTokenizer.from_pretrained(sys.argv[1])
chats = json.load(open(sys.argv[2]))
print(json.dumps([tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"] for chat in chats]))
"""


@dataclass(frozen=True)
class CellChoice:
    """A cell of a workspace, with its model's chat format as Ollama wants it."""

    variant: str
    model: str
    ollama_template: str


CELLS = {
    "bank-router": CellChoice(
        "few-shot",
        "smollm2-360m",
        "{{ range .Messages }}<|im_start|>{{ .Role }}\n{{ .Content }}<|im_end|>\n{{ end }}<|im_start|>assistant\n",
    ),
    "bank-77": CellChoice(
        "base",
        "granite-350m",
        "{{ range .Messages }}<|start_of_role|>{{ .Role }}<|end_of_role|>{{ .Content }}<|end_of_text|>\n{{ end }}"
        "<|start_of_role|>assistant<|end_of_role|>",
    ),
}


@dataclass(frozen=True)
class PactRun(Outcome):
    """One `pact grid run` of a cell."""

    peak_bytes: int
    history: History
    figures: dict[str, Any]
    """Its tokens, and the seconds from its first request to its last graded answer."""


def pact_run(program: Path, workspace: Path, store: Path, *flags: str) -> PactRun:
    choice = CELLS[workspace.name]
    cell = "--variant", choice.variant, "--model", choice.model
    # In a checkout, the workers of another release's Ray would import this one's code.
    run = timed(program, "grid", "run", *cell, *flags, "--store", store, "--json", cwd=workspace)
    (found,), (log,) = run.json["cells"], store.glob("runs/*/run.jsonl")
    require("PACT's calls", run.json["model_calls"], found["trials"])
    history = History(log)
    return PactRun(run.seconds, found["passed"], found["peak_rss_bytes"], history, pact_figures(history))


def _served(history: History) -> tuple[Launch, Install]:
    (binding,), install = history.plan.bindings.values(), find_install("llama.cpp")
    assert binding.launch and install
    return binding.launch, install


def task_of(history: History, workspace: Path) -> LocalTask:
    """What that run sent, and the weights that it served."""
    choice, (launch, install) = CELLS[workspace.name], _served(history)
    weights = wanted_models(open_workspace(workspace), [choice.model])[choice.model].weights
    folder = fetch_weights(weights or "", launch.revision)
    gguf = Preparation(launch, install, folder, digests_of(folder, launch.engine, install)).result
    requests = [json.loads(line) for line in requests_of(history, "")]
    cases = [(request["messages"][-1]["content"], expected) for request, expected in requests]
    first = requests[0][0]
    return LocalTask(first["messages"][:-1], cases, first["max_tokens"], folder, gguf, choice.ollama_template)


def engine_seconds(task: LocalTask, run: PactRun, folder: Path) -> float:
    """The run's work at the rates of `llama-batched-bench`, with as many slots and a shared prompt of that length."""
    (chats := folder / "chats.json").write_text(json.dumps([task.messages(text) for text, _ in task.cases]))
    prompts = timed(installed_peers() / "inspect/bin/python", "-c", _TOKENIZE, task.folder, chats).json
    figures, (launch, install) = run.figures, _served(run.history)
    require("the tokens of the prompts", figures["input_tokens"], sum(map(len, prompts)))
    read = figures["input_tokens"] - (len(prompts) - 1) * len(commonprefix(prompts))  # noqa: RUF071
    written = figures["output_tokens"] - len(prompts)  # An answer's first token comes with its prompt.
    slots, length = launch.settings[SHARED_SLOTS], round(mean(map(len, prompts)))
    flags = ["-m", task.gguf, "-c", launch.settings["context"], "-t", launch.cpus, "-kvu", "-pps", "-npl", slots]
    flags += ["-npp", f"{length},{length},{length}", "-ntg", task.max_tokens, "--output-format", "jsonl"]
    printed = timed(Path(install.command).resolve().with_name("llama-batched-bench"), *flags).output
    rounds = [json.loads(line) for line in printed.splitlines() if line.startswith("{")]
    return float(median(read / each["speed_pp"] + written / each["speed_tg"] for each in rounds))


def trial_times(program: Path, workspace: Path, limit: float, *flags: str) -> list[float]:
    """The seconds after its start at which a campaign ended each trial. It is interrupted after `limit` seconds."""
    with scratch() as folder:
        root = shutil.copytree(workspace, folder / "workspace", copy_function=shutil.copyfile)
        started, quiet = time.time(), subprocess.DEVNULL
        with subprocess.Popen([program, *_CAMPAIGN, *flags], cwd=root, stdout=quiet, stderr=quiet) as campaign:
            with suppress(subprocess.TimeoutExpired):
                campaign.wait(limit)
            campaign.send_signal(signal.SIGINT)
        attempts = [each for log in root.glob(".pact/**/run.jsonl") for each in History(log).attempts()]
        require("the campaign's trials in error", sum(each.status == "error" for each in attempts), 0)
        return sorted(each.at - started for each in attempts if not any(call.reused for call in each.calls))


def _peers_for(precision: str) -> dict[str, tuple[str, Callable[[LocalTask, Path], Outcome]]]:
    """Each peer that can serve at that precision, with the part of the benchmark that it belongs to."""
    peers: dict[str, tuple[str, Callable[[LocalTask, Path], Outcome]]] = {
        "promptfoo, Ollama": ("ollama", local_peers.promptfoo_with_ollama),
    }
    if precision == "bf16":
        peers["Inspect AI"] = "inspect", local_peers.inspect_ai
        peers["lm-evaluation-harness"] = "lm-eval", local_peers.lm_eval
    return peers


def compare_cell(
    workspace: Path, precision: str, parts: list[str], rounds: int, former: Path | None, targets: Targets
) -> None:
    title, flags = f"{workspace.name} at {precision}", ("--engine", "llama.cpp", "--precision", precision)
    with scratch() as folder:
        # A first run that has to convert the weights is the slowest, and so not the median.
        runs = [pact_run(PACT, workspace, folder / "0", *flags)]
        task, others = task_of(runs[0].history, workspace), {}
        for name, (part, peer) in _peers_for(precision).items():
            if part in parts:
                with scratch() as own:
                    others[name] = peer(task, own)
        runs += [pact_run(PACT, workspace, folder / str(number), *flags) for number in range(1, rounds)]
        ours = sorted(runs, key=lambda run: run.seconds)[(rounds - 1) // 2]
        print(f"{title}: PACT took", ", ".join(f"{run.seconds:.1f} s" for run in runs))
        if "engine" in parts:
            ideal = engine_seconds(task, ours, folder)
            serving = ours.figures["seconds"]
            print(f"{title}: {serving:.1f} s of requests, and {ideal:.1f} s at the engine's own rates\n")
            targets.at_least(f"{title}: speed, against `llama-batched-bench`", ideal / serving, 0.9, "{:.0%}")
        if others:
            fastest = min(each.seconds for each in others.values())
            apart = max(abs(each.passed - ours.passed) for each in others.values()) / len(task.cases)
            targets.at_most(f"{title}: time, against the fastest peer", ours.seconds / fastest, 0.5, "{:.2f}×")
            targets.at_most(f"{title}: the furthest peer's score", 100 * apart, 3, "{:.1f} points")
        if former and "release" in parts and (workspace.name, precision) == ("bank-router", "q8_0"):
            others["the other release, by default"] = before = pact_run(former, workspace, folder / "former")
            targets.at_most(f"{title}: time, against that release", ours.seconds / before.seconds, 0.33, "{:.2f}×")
            targets.at_most(f"{title}: memory", ours.peak_bytes / GIB, 1, "{:.2f} GiB")
    print_table(
        (title, "Time", f"Right of {len(task.cases)}"),
        ((name, f"{each.seconds:.1f} s", each.passed) for name, each in ({"PACT": ours} | others).items()),
    )


def compare_campaign(workspace: Path, former: Path, limit: float, targets: Targets) -> None:
    """Early trials have short prompts, so both are timed up to the same trial."""
    before = trial_times(former, workspace, limit)
    ways = {"with the same command": (), "at q8_0": ("--precision", "q8_0")}
    ours = {way: trial_times(PACT, workspace, limit / 2, *flags) for way, flags in ways.items()}
    count = min(map(len, (before, *ours.values())))
    rows = {f"PACT, {way}": times for way, times in ours.items()} | {"the other release": before}
    print_table(
        ("A campaign", f"To trial {count}", "Trials in all", "To its last"),
        ((name, f"{times[count - 1]:.1f} s", len(times), f"{times[-1]:.1f} s") for name, times in rows.items()),
    )
    for way, times in ours.items():
        speed = before[count - 1] / times[count - 1]
        targets.at_least(f"A campaign's speed {way}, against that release", speed, 5, "{:.1f}×")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("workspaces", type=Path, help="the folder that holds `bank-router` and `bank-77`")
    parser.add_argument("--cells", nargs="*", choices=list(CELLS), default=list(CELLS))
    parser.add_argument("--precisions", nargs="+", default=["bf16", "q8_0"])
    parser.add_argument("--parts", nargs="*", choices=PARTS, default=PARTS)
    parser.add_argument("--rounds", type=int, default=3, help="of PACT; the others run once")
    parser.add_argument("--release", type=Path, help="the `pact` command of the release to compare with")
    parser.add_argument("--campaign-seconds", type=float, default=300)
    options, targets = parser.parse_args(), Targets()
    workspaces = options.workspaces.resolve()
    installed_peers("--local")
    for name in options.cells:
        for precision in options.precisions:
            compare_cell(workspaces / name, precision, options.parts, options.rounds, options.release, targets)
    if options.release and "campaign" in options.parts:
        compare_campaign(workspaces / "bank-router", options.release, options.campaign_seconds, targets)
    targets.conclude()


if __name__ == "__main__":
    main()
