"""PACT, promptfoo, Inspect AI and a bare client on one task, against an endpoint that answers at once."""

import json
import subprocess
from argparse import ArgumentParser
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from statistics import median

from benchmarks.endpoint import Endpoint, echo_endpoint
from benchmarks.measuring import BARE_CLIENT, PACT, Targets, Timed, print_table, require, timed
from benchmarks.task import AT_ONCE, INSTRUCTIONS, SETTINGS, echo_cases, scratch, write_cases, write_workspace

HERE = Path(__file__).parent
FEW = 10
ON_RAY = "PACT, `--ray local`"

Runner = Callable[[Path, str, int], tuple[Timed, int]]
"""Given a folder, the endpoint and a number of trials, it gives its time and how many it found to pass."""


def bare_client(folder: Path, url: str, trials: int) -> tuple[Timed, int]:
    with (requests := folder / "requests.jsonl").open("w") as file:
        for text, expected in echo_cases(trials):
            print(json.dumps([{"model": "echo", "messages": _messages(text), **SETTINGS}, expected]), file=file)
    run = timed(*BARE_CLIENT, url, AT_ONCE, requests)
    return run, run.json["passed"]


def pact(flags: tuple[str, ...], folder: Path, url: str, trials: int) -> tuple[Timed, int]:
    run = timed(PACT, "grid", "run", write_workspace(folder, url, echo_cases(trials)), *flags, "--json")
    return run, run.json["cells"][0]["passed"]


def promptfoo(folder: Path, url: str, trials: int) -> tuple[Timed, int]:
    write_cases(folder / "cases.csv", echo_cases(trials))
    (folder / "prompt.json").write_text(json.dumps(_messages("{{input}}")))
    config = {
        "prompts": ["file://prompt.json"],
        "providers": [{"id": "openai:chat:echo", "config": {"apiBaseUrl": url, "apiKey": "none", **SETTINGS}}],
        "defaultTest": {"assert": [{"type": "equals", "value": "{{expected}}"}]},
        "tests": "file://cases.csv",
    }
    # It exits with 100 if a test fails, which `timed` refuses. Its printed summary is sometimes missing.
    return promptfoo_eval(folder, config, "--max-concurrency", AT_ONCE), trials


def promptfoo_eval(folder: Path, config: Mapping[str, object], *flags: object, **env: str) -> Timed:
    (folder / "promptfooconfig.json").write_text(json.dumps(config))
    off = ("TELEMETRY", "UPDATE", "SHARING", "REMOTE_GENERATION")
    env |= {f"PROMPTFOO_DISABLE_{what}": "1" for what in off} | {"HOME": str(folder)}
    flags += ("--no-cache", "--no-table", "--no-progress-bar")
    return timed(installed_peers() / "promptfoo/promptfoo", "eval", *flags, cwd=folder, env=env)


def inspect_ai(folder: Path, url: str, trials: int) -> tuple[Timed, int]:
    write_cases(cases := folder / "cases.csv", echo_cases(trials))
    flags: list[object] = ["-T", f"cases={cases}", "-T", f"instructions={INSTRUCTIONS}"]
    flags += ["--model", "openai-api/local/echo", "--model-base-url", url, "--max-connections", AT_ONCE]
    flags += [f"--{name.replace('_', '-')}={value}" for name, value in SETTINGS.items()]
    return inspect_eval(folder, "echo", *flags, LOCAL_API_KEY="none")


def inspect_eval(folder: Path, task: str, *flags: object, **env: str) -> tuple[Timed, int]:
    inspect, env = installed_peers() / "inspect/bin/inspect", env | {"HOME": str(folder)}
    # Its live view and its buffer of running samples are for a person who watches.
    flags += ("--log-dir", folder / "logs", "--display", "none", "--no-log-realtime")
    run = timed(inspect, "eval", f"inspect_task.py@{task}", *flags, cwd=HERE, env=env)
    (log,) = (folder / "logs").glob("*.eval")
    results = timed(inspect, "log", "dump", "--header-only", log, env=env).json["results"]
    return run, round(results["completed_samples"] * results["scores"][0]["metrics"]["accuracy"]["value"])


RUNNERS: dict[str, Runner] = {
    "bare client": bare_client,
    "PACT": partial(pact, ()),
    "PACT, `--ray off`": partial(pact, ("--ray", "off")),
    ON_RAY: partial(pact, ("--ray", "local")),
    "promptfoo": promptfoo,
    "Inspect AI": inspect_ai,
}


def _messages(text: str) -> list[dict[str, str]]:
    return [{"role": "system", "content": INSTRUCTIONS}, {"role": "user", "content": text}]


@cache
def installed_peers(*flags: str) -> Path:
    return Path(subprocess.check_output([HERE / "install-peers", *flags], text=True).strip())


def measure(name: str, endpoint: Endpoint, trials: int, rounds: int) -> Timed:
    """The median round. Each is in a new folder, so that nothing is reused."""
    runs = []
    for _ in range(rounds):
        with scratch() as folder:
            run, passed = RUNNERS[name](folder, endpoint.url, trials)
        require(f"{name}'s calls and passes", (endpoint.seen().calls, passed), (trials, trials))
        runs.append(run)
    seconds, cpu_seconds = median(run.seconds for run in runs), median(run.cpu_seconds for run in runs)
    return Timed(seconds, cpu_seconds, median(run.peak_mib for run in runs), "")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=10_000)
    parser.add_argument("--rounds", type=int, default=3, help="the peers, which take minutes, run the full size once")
    parser.add_argument("--without", action="append", choices=("promptfoo", "Inspect AI"), default=[])
    options = parser.parse_args()
    peers = {"promptfoo": 0.07, "Inspect AI": 0.1}
    few, many, further = {}, {}, {}
    with echo_endpoint() as endpoint:
        for name in (name for name in RUNNERS if name not in options.without):
            few[name] = measure(name, endpoint, FEW, options.rounds)
            many[name] = measure(name, endpoint, options.trials, 1 if name in peers else options.rounds)
            further[name] = (many[name].seconds - few[name].seconds) / (options.trials - FEW)
    print_table(
        ("Runner", f"{FEW} trials", f"{options.trials:,} trials", "Each further trial", "Main process's peak"),
        (
            (
                name,
                f"{few[name].seconds:.2f} s",
                f"{run.seconds:.2f} s",
                f"{further[name] * 1e3:.2f} ms",
                f"{run.peak_mib:.0f} MiB",
            )
            for name, run in many.items()
        ),
    )
    targets = Targets()
    for name in (name for name in peers if name in many):
        targets.at_most(f"Time, against {name}", many["PACT"].seconds / many[name].seconds, peers[name], "{:.3f}×")
    if "promptfoo" in few:
        targets.at_most(
            f"{FEW} trials, against promptfoo", few["PACT"].seconds / few["promptfoo"].seconds, 0.5, "{:.2f}×"
        )
    targets.at_most("Time, against the bare client", many["PACT"].seconds / many["bare client"].seconds, 2.5, "{:.1f}×")
    for name in ("PACT", ON_RAY):
        targets.at_most(
            f"{name}: each further trial, against the bare client", further[name] / further["bare client"], 2, "{:.1f}×"
        )
    targets.conclude()


if __name__ == "__main__":
    main()
