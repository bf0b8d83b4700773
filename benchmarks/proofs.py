"""How often a candidate that is just under the bar is called proven, or is locked: in simulation, and in real runs."""

import json
from argparse import ArgumentParser
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from random import Random
from re import findall
from statistics import mean
from typing import Any

from benchmarks.measuring import Targets, print_table
from benchmarks.task import scratch
from benchmarks.threaded_server import served
from pact.verdicts.intervals import ALPHA
from pact.verdicts.judge_error import JudgeError
from pact.verdicts.levels import Levels, in_turn
from pact.verdicts.sample import COPY, ProofSettings, Sample
from pact.verdicts.tally import Outcome, Tally
from pact.verdicts.verdict import judge
from pact_grid import api
from pact_grid.authoring.calibration import check_judges
from pact_grid.workspaces import open_workspace

BAR = 0.8
JUST_UNDER = 0.799
LABELLED = 100
"""The good answers that a judge is measured on, and as many bad ones."""


@dataclass(frozen=True)
class Hazards:
    """What could make a candidate look better than it is."""

    inputs: int = 100
    copies: int = 1
    candidates: int = 1
    early: bool = False
    lenient: float = 0
    """The share of bad answers that the judge passes."""
    harsh: float = 0
    """The share of good ones that it fails."""

    def passes(self, draw: Random, is_good: bool) -> bool:
        return draw.random() >= self.harsh if is_good else draw.random() < self.lenient


ROWS = {
    "None": Hazards(),
    "Each input 5 times": Hazards(copies=5),
    "Ten candidates": Hazards(candidates=10),
    "Early stopping": Hazards(inputs=600, early=True),
    "A judge that errs on 10%": Hazards(inputs=600, lenient=0.1, harsh=0.1),
    "A judge that only passes 10% of bad answers": Hazards(inputs=600, lenient=0.1),
    "All together": Hazards(copies=3, candidates=10, early=True, lenient=0.1),
}


def levels_after(commands: Iterable[Sequence[float]]) -> list[float]:
    """The candidates' levels, after commands that each bring new ones with these weights."""
    levels = Levels()
    for weights in commands:
        levels.admit((str(place), weight) for place, weight in enumerate(weights, levels.candidates))
    return list(levels.given.values())


def is_any_proven(draw: Random, rate: float, hazards: Hazards, allotted: Sequence[float] | None) -> bool:
    """Whether some candidate, truly right at `rate`, is proven at its level; with no levels, on its plain marks."""
    rows = [(number, copy) for number in range(hazards.inputs) for copy in range(hazards.copies)]
    draw.shuffle(rows)
    sample = Sample(bytes(COPY if copy else 0 for _, copy in rows) if hazards.copies > 1 else b"")
    passed_good, passed_bad = (sum(hazards.passes(draw, good) for _ in range(LABELLED)) for good in (True, False))
    error = JudgeError(LABELLED, LABELLED - passed_good, LABELLED, passed_bad) if hazards.lenient else None
    for place in range(hazards.candidates):
        marks = [hazards.passes(draw, draw.random() < rate) for _ in range(hazards.inputs)]
        settings = ProofSettings(sample, allotted[place], error) if allotted else ProofSettings()
        tally = Tally(len(rows), 1, BAR, 0.95 if hazards.early else None, settings=settings)
        for trial, (number, _) in enumerate(rows):
            if not tally.settled:
                tally.record(trial, Outcome.PASSED if marks[number] else Outcome.FAILED)
        if (found := judge(tally)).verdict == "PASS" and found.proven:
            return True
    return False


def scripted_models(hazards: Hazards) -> AbstractContextManager[str]:
    """The URL of models that are right on `JUST_UNDER` of all inputs, and of a judge that errs as `hazards` say."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            model, asked = request["model"], request["messages"][-1]["content"]
            if model == "judge":
                answer = (findall(r"(?:Right|Wrong) by .*", asked) or [""])[-1]
                text = json.dumps({"meets": hazards.passes(Random(answer), answer.startswith("Right"))})
            else:
                text = f"{'Right' if Random(model + asked).random() < JUST_UNDER else 'Wrong'} by {model} on {asked}"
            body = json.dumps({"model": model, "choices": [{"message": {"content": text}}]}).encode()
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(body), body))

        def log_message(self, *_: object) -> None:
            pass

    return served(Handler)


def write_workspace(folder: Path, url: str, seed: int, hazards: Hazards) -> None:
    models = [f"model-{number}" for number in range(hazards.candidates)]
    cases: list[dict[str, Any]] = [{"input": f"task {seed}-{n}", "split": "test"} for n in range(hazards.inputs)]
    cases *= hazards.copies
    for word, label in (("Right", "pass"), ("Wrong", "fail")):
        given = {"label": label, "split": "train"}
        cases += [{"input": f"old {n}", "output": f"{word} by hand {seed}-{n}", **given} for n in range(LABELLED)]
    checks = [{"metric": "rubric", "criteria": "It is right.", "judge": "judge"}]
    workspace = {
        "matrix": {"models": models},
        "models": {"catalog": {name: {"endpoint": url} for name in (*models, "judge")}},
        "agents": {"bot": {"instructions": "Do it.", "model": models[0], "contract": {"evals": ["main"]}}},
        "evals": {"main": {"min_score": BAR, "confidence": 0.95, "checks": checks, "cases": cases}},
    }
    (folder / "workspace.yaml").write_text(json.dumps(workspace))


def real_run(url: str, seed: int, hazards: Hazards) -> tuple[bool, bool]:
    """Whether `resolve` writes a lock, also for the best model alone, and whether a report has a proven PASS."""
    with scratch() as folder:
        write_workspace(folder, url, seed, hazards)
        store, options = api.Store(folder / ".pact"), api.Options(ray="off")
        check_judges(open_workspace(folder, gradable=False), store, options=options)
        loaded = open_workspace(folder)
        lock = api.resolve(loaded, store, options=options)[1]
        cells = api.run_grid(loaded, store, options=options).cells
        best = api.Selection(models=[max(cells, key=lambda cell: cell.score or 0).model])
        lock = lock or api.resolve(loaded, store, selection=best, options=options)[1]
    return lock is not None, any(cell.verdict == "PASS" and cell.proven for cell in cells)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=2000, help="for each row and column")
    parser.add_argument("--runs", type=int, default=20, help="real ones, with all the hazards together")
    options, draw, wrong = parser.parse_args(), Random(0), {}
    for name, hazards in ROWS.items():
        count = hazards.candidates
        columns = levels_after([[1] * count]), levels_after([in_turn(count)]), levels_after([[1]] * count), None
        trials = range(options.simulations)
        wrong[name] = [mean(is_any_proven(draw, JUST_UNDER, hazards, each) for _ in trials) for each in columns]
    header = "Hazard", "Proven in a report", "Locked", "One per command", "Control: plain marks"
    print_table(header, ((name, *(f"{share:.1%}" for share in shares)) for name, shares in wrong.items()))
    targets = Targets()
    targets.at_most("Wrong proofs, in the worst row", max(max(each[:3]) for each in wrong.values()), ALPHA, "{:.1%}")
    targets.at_least("Wrong proofs with 5% for each command", wrong["Ten candidates"][3], ALPHA, "{:.1%}")
    with scripted_models(hazards := ROWS["All together"]) as url:
        runs = [real_run(url, seed, hazards) for seed in range(options.runs)]
    for name, column in zip(("locks", "proofs"), zip(*runs, strict=True), strict=False):
        targets.at_most(f"Wrong {name} in {len(runs)} real runs", mean(column), ALPHA, "{:.1%}")
    targets.conclude()


if __name__ == "__main__":
    main()
