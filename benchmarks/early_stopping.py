"""The calls that early stopping saves in real runs, and how often its rule is wrong in simulation."""

import random
from argparse import ArgumentParser
from collections.abc import Iterable
from statistics import mean

from benchmarks.endpoint import Endpoint, echo_endpoint
from benchmarks.measuring import Targets, print_table, require
from benchmarks.task import scratch, write_workspace
from pact.verdicts.tally import Outcome, Tally
from pact_grid.runner.runs import run_grid
from pact_grid.store.store import Store
from pact_grid.workspaces import open_workspace

CASES = 1000
CONFIDENCE = 0.95
BARS = (0.5, 0.8)
"""A score is noisiest at one half."""

draw = random.Random(0)


def sample(score: float) -> list[bool]:
    return [draw.random() < score for _ in range(CASES)]


def is_wrong(verdict: str | None, bar: float, score: float) -> bool:
    return verdict == ("FAIL" if score >= bar else "PASS")


def real_run(endpoint: Endpoint, bar: float, score: float) -> tuple[int, str]:
    """Its calls, as the endpoint counted them, and its verdict. Right answers come five times sooner."""
    cases = (
        (text := f"wait {0.002 if right else 0.01} for case {number}", text if right else "something else")
        for number, right in enumerate(sample(score))
    )
    with scratch() as folder:
        write_workspace(folder, endpoint.url, cases, min_score=bar, confidence=CONFIDENCE)
        report = run_grid(open_workspace(folder), Store(folder / ".pact"))
    require("calls", calls := endpoint.seen().calls, report.model_calls)
    return calls, report.cells[0].verdict


def simulated(bar: float, arrivals: Iterable[tuple[int, bool]]) -> str | None:
    tally = Tally(CASES, 1, bar, CONFIDENCE)
    for trial, right in arrivals:
        tally.record(trial, Outcome.PASSED if right else Outcome.FAILED)
        if tally.settled:
            break
    return tally.settled


def wrong_shares(bar: float, score: float, simulations: int) -> list[float]:
    """In order; with every right answer first; and, as a control, a rule that reads the latter as they arrive."""
    verdicts = []
    for _ in range(simulations):
        in_order = list(enumerate(sample(score)))
        right_first = sorted(in_order, key=lambda arrival: not arrival[1])
        as_arrived = enumerate(right for _, right in right_first)
        verdicts.append([simulated(bar, arrivals) for arrivals in (in_order, right_first, as_arrived)])
    return [mean(is_wrong(verdict, bar, score) for verdict in column) for column in zip(*verdicts, strict=True)]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=25, help="for each bar and score")
    parser.add_argument("--simulations", type=int, default=1000, help="for each bar and score")
    options = parser.parse_args()
    rows, savings = [], []
    with echo_endpoint() as endpoint:
        for bar, score in ((bar, bar + gap) for bar in BARS for gap in (-0.15, 0.15)):
            calls, verdicts = zip(*(real_run(endpoint, bar, score) for _ in range(options.runs)), strict=True)
            savings.append(1 - mean(calls) / CASES)
            right = verdicts.count("PASS" if score >= bar else "FAIL")
            rows.append(
                (
                    f"{bar:.0%}",
                    f"{score:.0%}",
                    f"{mean(calls):.0f}",
                    max(calls),
                    f"{savings[-1]:.1%}",
                    f"{right} of {options.runs}",
                )
            )
    print_table(("Bar", "True score", "Mean calls", "Most calls", "Saved", "Right verdicts"), rows)

    truths = [(bar, bar + gap) for bar in BARS for gap in (-0.15, -0.02, -0.001, 0, 0.02, 0.15)]
    wrong = {truth: wrong_shares(*truth, options.simulations) for truth in truths}
    print_table(
        ("Bar", "True score", "Wrong, in order", "Wrong, right answers first", "Control"),
        (
            (f"{bar:.0%}", f"{score:.1%}", *(f"{share:.1%}" for share in shares))
            for (bar, score), shares in wrong.items()
        ),
    )
    targets = Targets()
    targets.at_least("Calls saved, in the worst row", min(savings), 0.75, "{:.1%}")
    targets.at_most(
        "Wrong verdicts, in the worst row", max(max(shares[:2]) for shares in wrong.values()), 1 - CONFIDENCE, "{:.1%}"
    )
    targets.conclude()


if __name__ == "__main__":
    main()
