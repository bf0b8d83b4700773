"""`pact seal` and `pact verify` on a run of 100,000 trials, against one of 10,000: time, and whether memory is flat."""

from benchmarks.endpoint import Endpoint, echo_endpoint
from benchmarks.measuring import PACT, Targets, Timed, print_table, require, timed
from benchmarks.task import echo_cases, scratch, write_workspace


def measure(endpoint: Endpoint, trials: int) -> tuple[Timed, int, Timed]:
    """Sealing to a bundle, its size, and verifying it."""
    with scratch() as folder:
        write_workspace(folder, endpoint.url, echo_cases(trials))
        timed(PACT, "grid", "run", "--ray", "off", cwd=folder)
        timed(PACT, "keygen", "-o", "key", cwd=folder)
        require("calls of the run", endpoint.seen().calls, trials)
        sealed = timed(PACT, "seal", "--key", "key", "-o", "run.zip", cwd=folder)
        verified = timed(PACT, "verify", "run.zip", "--trust", "key.pub", "--json", cwd=folder)
        require("trials replayed, and calls", (verified.json["replayed"], endpoint.seen().calls), (trials, 0))
        return sealed, (folder / "run.zip").stat().st_size, verified


def main() -> None:
    with echo_endpoint() as endpoint:
        runs = {trials: measure(endpoint, trials) for trials in (10_000, 100_000)}
    rows = [
        (
            f"{trials:,}",
            f"{seal.seconds:.1f} s",
            f"{size / 1e6:.1f} MB",
            f"{it.seconds:.1f} s",
            f"{it.peak_mib:.0f} MiB",
        )
        for trials, (seal, size, it) in runs.items()
    ]
    print_table(("Trials", "`pact seal`", "Bundle", "`pact verify`", "Its peak"), rows)
    targets, (small, large) = Targets(), (verified for _, _, verified in runs.values())
    targets.at_most("Verifying 100,000 trials", large.seconds, 30, "{:.1f} s")
    targets.at_most("Its peak memory, for ten times the trials", large.peak_mib / small.peak_mib, 1.2, "{:.2f}×")
    targets.conclude()


if __name__ == "__main__":
    main()
