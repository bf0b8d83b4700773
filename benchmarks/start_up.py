"""How long the commands take that a person waits for."""

import json
from pathlib import Path
from statistics import median

from benchmarks.endpoint import echo_endpoint
from benchmarks.measuring import PACT, Targets, Timed, require, timed
from benchmarks.task import echo_cases, scratch, write_workspace

ROUNDS = 5
EXAMPLE = Path(__file__).parents[1] / "examples/helpdesk"


def rounds(*arguments: object) -> list[Timed]:
    """Less a first one, which compiles bytecode and fills the page cache."""
    return [timed(PACT, *arguments) for _ in range(ROUNDS + 1)][1:]


def with_nested_rows(root: Path, url: str, count: int) -> Path:
    """A workspace with the usual cases as JSON lines, whose input and answer each lie inside an object."""
    write_workspace(root, url, (), columns={"input": "question.stem", "expected": "answer.texts[0]"})
    (root / "evals/main/cases.csv").unlink()
    with (root / "evals/main/cases.jsonl").open("w") as file:
        for text, expected in echo_cases(count):
            row = {"question": {"stem": text, "topic": "cards"}, "answer": {"texts": [expected], "votes": 3}}
            print(json.dumps(row), file=file)
    return root


def seconds(runs: list[Timed]) -> float:
    return median(run.seconds for run in runs)


def main() -> None:
    with echo_endpoint() as endpoint, scratch() as folder:
        large = write_workspace(folder / "large", endpoint.url, echo_cases(100_000))
        reused = write_workspace(folder / "reused", endpoint.url, echo_cases(480))
        reruns = rounds("grid", "run", reused, "--json")
        require("calls: the first run makes them all, and a rerun one probe", endpoint.seen().calls, 480 + ROUNDS)
        require("reused trials", {run.json["cells"][0]["reused"] for run in reruns}, {480})
        in_csv = rounds("check", large)
        nested = rounds("check", with_nested_rows(folder / "nested", endpoint.url, 100_000))
        targets = Targets()
        for measure, runs, target in (
            ("`pact --help`", rounds("--help"), 0.4),
            ("`pact check`, the helpdesk example", rounds("check", EXAMPLE), 1),
            ("`pact check`, 100,000 cases in CSV", in_csv, 3),
            ("`pact grid run`, 480 trials, all reused", reruns, 3),
        ):
            targets.at_most(measure, seconds(runs), target, "{:.2f} s")
        ratio = seconds(nested) / seconds(in_csv)
        targets.at_most("`pact check`, 100,000 nested rows of JSONL against CSV", ratio, 1.5, "{:.2f}×")
    targets.conclude()


if __name__ == "__main__":
    main()
