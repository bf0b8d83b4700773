"""A mark for each of 20 fields: what the report and a slice then take, and how often noise trips the gate."""

import csv
import json
import random
import shutil
from argparse import ArgumentParser
from http.server import BaseHTTPRequestHandler
from itertools import pairwise
from pathlib import Path

from benchmarks.endpoint import echo_endpoint
from benchmarks.measuring import PACT, Targets, print_table, require, timed
from benchmarks.task import scratch, write_workspace
from benchmarks.threaded_server import served
from pact_grid import api

FIELDS = [f"field_{number}" for number in range(20)]
TOPICS = 12
NOISE = 0.1
"""The chance that the noisy model gets any one field wrong."""


def record(number: int, wrong: str = "") -> str:
    return json.dumps({name: -1 if name == wrong else number for name in FIELDS})


def run_both(folder: Path, trials: int) -> None:
    """Runs the same cases under `equals` in `plain`, and under `json_fields` with a further column in `fields`."""
    cases = [(record(n), record(n, "" if n % 10 else FIELDS[n // 10 % 20])) for n in range(trials)]
    with echo_endpoint() as endpoint:
        write_workspace(folder / "plain", endpoint.url, cases, min_score=0.8)
        checks = [{"metric": "json_fields", "min_score": {FIELDS[0]: 0.9}}]
        write_workspace(folder / "fields", endpoint.url, [], min_score=0.8, checks=checks)
        with (folder / "fields/evals/main/cases.csv").open("w", newline="") as file:
            rows = ((*case, f"topic {number % TOPICS}") for number, case in enumerate(cases))
            csv.writer(file).writerows([("input", "expected", "topic"), *rows])
        for name, marks in (("plain", 1), ("fields", 21)):
            (cell,) = timed(PACT, "grid", "run", folder / name, "--ray", "off", "--json").json["cells"]
            require("passes and marks", (cell["passed"], len(cell["checks"])), (trials * 0.9, marks))


def report_seconds(root: Path, *flags: str, shows: str) -> tuple[float, float]:
    """`pact report` from the log alone, and then at its best of three with the tables that this has built."""
    shutil.rmtree(next(root.glob(".pact/runs/*/tables")))
    first, *later = (timed(PACT, "-C", root, "report", *flags) for _ in range(4))
    require(f"the report shows `{shows}`", shows in first.output, True)
    return first.seconds, min(each.seconds for each in later)


def time_reports(folder: Path, targets: Targets) -> None:
    times = {
        "Plain": report_seconds(folder / "plain", shows="PASS"),
        "20 fields": report_seconds(folder / "fields", shows=FIELDS[0]),
        "20 fields, `--by topic`": report_seconds(folder / "fields", "--by", "topic", shows="topic 11"),
    }
    rows = ((name, f"{built:.2f} s", f"{first:.1f} s") for name, (first, built) in times.items())
    print_table(("Report", "After a run", "From the log alone"), rows)
    plain = times.pop("Plain")
    for name, (first, built) in times.items():
        targets.at_most(f"{name}, after a run", built / plain[1], 2, "{:.2f}×")
        targets.at_most(f"{name}, from the log alone", first / plain[0], 2, "{:.2f}×")
    sizes = [next((folder / name).glob(".pact/runs/*/run.jsonl")).stat().st_size for name in ("plain", "fields")]
    targets.at_most("The log's size", sizes[1] / sizes[0], 1.1, "{:.2f}×")


class NoisyModel(BaseHTTPRequestHandler):
    """Gets each field wrong by chance, whatever it gave before."""

    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        number = int(request["messages"][-1]["content"])
        answer = json.dumps({name: -1 if random.random() < NOISE else number for name in FIELDS})
        choice = {"message": {"role": "assistant", "content": answer}, "finish_reason": "stop"}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body := json.dumps({"choices": [choice]}).encode())))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def false_alarms(diffs: int) -> int:
    """How many of so many diffs, each from one fresh run of 200 cases to the next, show a regression."""
    with scratch() as folder, served(NoisyModel) as url:
        write_workspace(folder, url, [(str(n), record(n)) for n in range(200)], 4, min_score=0, checks=["json_fields"])
        loaded, store, alarms = api.open_workspace(folder), api.Store(folder / ".pact"), 0
        runs = (api.run_grid(loaded, store, api.Selection(fresh=True), api.Options("off")) for _ in range(diffs + 1))
        for before, after in pairwise(runs):
            diff = api.diff_runs(store, before.run, after.run)
            require("marks that moved", (diff.finished, len(diff.cells[0].checks)), (True, 21))
            alarms += diff.regressions
        return alarms


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100_000)
    parser.add_argument("--diffs", type=int, default=200)
    given, targets = parser.parse_args(), Targets()
    with scratch() as folder:
        run_both(folder, given.trials)
        time_reports(folder, targets)
    targets.at_most("False alarms of the gate", false_alarms(given.diffs) / given.diffs, 0.05, "{:.1%}")
    targets.conclude()


if __name__ == "__main__":
    main()
