"""What a trial with a tool loop, a judge, streaming or a Python check costs, against a bare client's same requests."""

import json
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from benchmarks.endpoint import Endpoint, echo_endpoint
from benchmarks.measuring import BARE_CLIENT, PACT, Targets, print_table, require, timed
from benchmarks.task import AT_ONCE, SETTINGS, echo_cases, scratch, write_workspace

FEW = 10
_TOOL = {"description": "Finds the order.", "parameters": {"type": "object"}, "canned": "It has been sent."}
_CHECK = "def holds(case, answer):\n    return answer.text == case.expected\n"

KINDS: dict[str, tuple[dict[str, Any], list[Any]]] = {
    "A tool loop": ({"tools": {"find_order": _TOOL}}, ["equals"]),
    "A judge": ({}, [{"metric": "rubric", "criteria": "It repeats the message.", "judge": "judge"}]),
    "Streaming": ({"settings": SETTINGS | {"stream": True}}, ["equals"]),
    "A Python check": ({}, [{"metric": "python", "ref": "checks.py:holds"}]),
}
"""What each adds to the agent, and its suite's checks."""


def write(folder: Path, url: str, kind: str, trials: int) -> Path:
    agent, checks = KINDS[kind]
    file = write_workspace(folder, url, echo_cases(trials), checks=checks) / "workspace.yaml"
    workspace = json.loads(file.read_text())
    workspace["agents"]["parrot"] |= agent
    workspace["models"]["catalog"]["judge"] = workspace["models"]["catalog"]["echo"]
    file.write_text(json.dumps(workspace))
    (folder / "checks.py").write_text(_CHECK)
    return folder


def run_pact(url: str, kind: str, trials: int) -> float:
    with scratch() as folder:
        run = timed(PACT, "grid", "run", write(folder, url, kind, trials), "--json")
    require(f"{kind}: passes", run.json["cells"][0]["passed"], trials)
    return run.seconds


def further_trial(endpoint: Endpoint, kind: str, trials: int, rounds: int) -> tuple[float, float]:
    """The seconds of each further trial, for PACT and for the bare client, from the best round of each."""
    ours, bare = [], []
    for count in (FEW, trials):
        endpoint.keep_requests()
        run_pact(endpoint.url, kind, count)
        with scratch() as folder:
            lines = [json.dumps([request, None]) + "\n" for request in endpoint.seen().requests or ()]
            (file := folder / "requests.jsonl").write_text("".join(lines))
            bare.append(min(timed(*BARE_CLIENT, endpoint.url, AT_ONCE, file).seconds for _ in range(rounds)))
        ours.append(min(run_pact(endpoint.url, kind, count) for _ in range(rounds)))
        require(f"{kind}: calls", endpoint.seen().calls, 2 * rounds * len(lines))
    return (ours[1] - ours[0]) / (trials - FEW), (bare[1] - bare[0]) / (trials - FEW)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=5000)
    parser.add_argument("--rounds", type=int, default=2)
    options, targets = parser.parse_args(), Targets()
    with echo_endpoint() as endpoint:
        found = {kind: further_trial(endpoint, kind, options.trials, options.rounds) for kind in KINDS}
    rows = ((kind, f"{ours * 1e3:.2f} ms", f"{bare * 1e3:.2f} ms") for kind, (ours, bare) in found.items())
    print_table(("Each further trial with", "PACT", "The bare client"), rows)
    for kind, (ours, bare) in found.items():
        targets.at_most(kind, ours / bare, 3, "{:.1f}×")
    targets.conclude()


if __name__ == "__main__":
    main()
