"""One exchange between the coordinator and a worker: jobs and a quota go out, results and usage come back."""

from dataclasses import dataclass
from typing import NamedTuple

import msgspec

from pact.verdicts.tally import Outcome
from pact_grid.protocol.quota import Quota, TapUsage


class TrialJob(NamedTuple):
    """One trial for a worker to answer, grade or copy."""

    cell: int
    trial: int
    case: bytes
    unfinished: bytes | None = None
    """How far an earlier attempt came, as JSON."""
    earlier_run: str | None = None
    earlier_line: bytes | None = None
    """The log line of an answer to reuse."""


class TrialResult(NamedTuple):
    """One trial's outcome, and its entry for the log."""

    cell: int
    trial: int
    outcome: Outcome
    entry: bytes | None
    """None for a trial that was called off before it sent anything. With `PENDING`, the steps of one that goes on."""


# A batch crosses between processes as MessagePack, which takes a fraction of the time of a pickle of its rows.
pack = msgspec.msgpack.Encoder().encode
unpack_jobs = msgspec.msgpack.Decoder(list[TrialJob]).decode
unpack_results = msgspec.msgpack.Decoder(list[TrialResult]).decode


@dataclass
class WorkerRequest:
    """What the coordinator sends a worker."""

    jobs: bytes
    quota: Quota
    settled_cells: frozenset[int]
    """Their trials that have not sent a request yet are called off."""
    wait: float
    """How long to hold the response back if there is nothing to tell."""


@dataclass
class WorkerResponse:
    """What a worker sends back."""

    results: bytes
    usage: TapUsage
    peak_bytes: int | None = None
    """The most memory that it has held in this run, if it runs an embedder's weights."""
    being_graded: int = 0
    """How many of its trials have their answer, and wait for an isolated check."""
    busy_seconds: float = 0
    """How long its thread has been on a core."""
