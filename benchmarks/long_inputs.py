"""The memory that it takes to run and export many long documents."""

from argparse import ArgumentParser

import pyarrow.parquet as pq

from benchmarks.endpoint import echo_endpoint
from benchmarks.measuring import PACT, Targets, print_table, require, timed
from benchmarks.task import scratch, write_workspace

_DOCUMENT = "The parcel left the depot on Monday, and was signed for. " * 3510


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=10_000, help="each of 200 KB, as is its answer")
    count, targets = parser.parse_args().cases, Targets()
    with echo_endpoint() as endpoint, scratch() as folder:
        cases = ((f"{number}. {_DOCUMENT}", "") for number in range(count))
        write_workspace(folder, endpoint.url, cases, checks=[{"metric": "regex", "pattern": "Monday"}])
        runs = {"`grid run`": timed(PACT, "grid", "run", "--json", cwd=folder)}
        require("passes", runs["`grid run`"].json["cells"][0]["passed"], count)
        flags = "--format", "parquet", "--table", "trials", "-o", "trials.parquet"
        runs["The trials as Parquet"] = timed(PACT, "report", *flags, cwd=folder)
        require("rows", pq.read_metadata(folder / "trials.parquet").num_rows, count)
    print_table(("Step", "Time"), ((step, f"{run.seconds:.0f} s") for step, run in runs.items()))
    for step, run in runs.items():
        targets.at_most(f"{step}: peak memory", run.peak_mib, 500, "{:.0f} MiB")
    targets.conclude()


if __name__ == "__main__":
    main()
