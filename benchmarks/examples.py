"""What picking among 100,000 examples adds to a trial, and what a second run embeds."""

import asyncio
import json
import time
from argparse import ArgumentParser
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from benchmarks.endpoint import echo_endpoint
from benchmarks.measuring import PACT, Targets, print_table, require, timed
from benchmarks.task import scratch, write_cases, write_workspace
from benchmarks.word_embedder import write_embedder
from pact_grid.workers.vector_index import VectorIndex

WIDTH = 384
"""As the built-in embedder's."""
WORDS = [f"w{number}" for number in range(5000)]
LABELS, PICKED, FEW = 77, 8, 20
MOST_MS = 5


def write(root: Path, url: str, examples: int, trials: int) -> None:
    draw = np.random.default_rng(0)
    write_embedder(root / "words", WORDS, draw.standard_normal((len(WORDS), WIDTH)))
    texts = [" ".join(WORDS[each] for each in row) for row in draw.integers(len(WORDS), size=(examples + trials, 10))]
    write_workspace(root, url, ((text, text) for text in texts[:trials]))
    write_cases(root / "examples.csv", ((text, str(n % LABELS)) for n, text in enumerate(texts[trials:])))
    workspace = json.loads((root / "workspace.yaml").read_text())
    workspace["models"]["embedder"], workspace["models"]["catalog"]["words"] = "words", {"weights": "./words"}
    workspace["agents"]["parrot"]["variants"] = {
        "picked": {"examples": {"from": "examples.csv", "nearest": PICKED}},
        "fixed": {"examples": [{"input": text, "output": "0"} for text in texts[-PICKED:]]},
    }
    (root / "workspace.yaml").write_text(json.dumps(workspace))


def run(root: Path, variant: str, trials: int) -> tuple[float, int]:
    """The seconds of a fresh run, and the calls in which it had to embed."""
    flags = "--variant", variant, "--limit", trials, "--fresh", "--ray", "off", "--json"
    done = timed(PACT, "grid", "run", root, *flags, env={"XDG_CACHE_HOME": str(root / ".cache")})
    require("passed", done.json["cells"][0]["passed"], trials)
    with (root / ".pact/runs" / done.json["run"] / "run.jsonl").open() as log:
        records = (json.loads(line)["record"] for line in log)
        calls = (call for record in records if record["type"] == "attempt" for call in record["calls"])
        return done.seconds, sum(call.get("role") == "embedder" and not call.get("reused") for call in calls)


async def alone(examples: int) -> tuple[float, float]:
    """The median ms of a search with no other beside it, and of the bare product that it cannot do without."""
    vectors: Any = np.random.default_rng(0).standard_normal((examples, WIDTH), np.float32)
    index, times = VectorIndex(vectors, [str(n % LABELS) for n in range(examples)]), []
    for vector in vectors[:100]:
        started = time.perf_counter()
        await index.nearest(vector, PICKED)
        searched = time.perf_counter()
        vectors @ vector
        times.append((searched - started, time.perf_counter() - searched))
    search, product = (median(each) * 1000 for each in zip(*times, strict=True))
    return search, product


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--examples", type=int, default=100_000)
    parser.add_argument("--trials", type=int, default=4000)
    given, targets = parser.parse_args(), Targets()
    with scratch() as root, echo_endpoint() as endpoint:
        write(root, endpoint.url, given.examples, given.trials)
        runs = {
            "Picked, the first run": run(root, "picked", given.trials),
            "Picked, again": run(root, "picked", given.trials),
            f"Picked, {FEW} trials": run(root, "picked", FEW),
            "Fixed": run(root, "fixed", given.trials),
            f"Fixed, {FEW} trials": run(root, "fixed", FEW),
        }
    print_table(
        ("Examples", "Time", "Calls that embedded"), ((n, f"{s:.1f} s", f"{c:,}") for n, (s, c) in runs.items())
    )
    _, (picked, embedded), (picked_few, _), (fixed, _), (fixed_few, _) = runs.values()
    added = ((picked - picked_few) - (fixed - fixed_few)) / (given.trials - FEW)
    search, product = asyncio.run(alone(given.examples))
    targets.at_most("Added to each trial of a run", added * 1000, MOST_MS, "{:.2f} ms")
    targets.at_most(f"A search alone, {search / product:.2f}× the bare product", search, MOST_MS, "{:.2f} ms")
    targets.at_most("Calls that embedded in the second run", embedded, 0, "{:.0f}")
    targets.conclude()


if __name__ == "__main__":
    main()
