"""One exchange between the coordinator and a worker: jobs and a quota go out, results and usage come back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import pyarrow as pa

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
    outcome: int
    entry: bytes | None
    """None for a trial that was called off before it sent anything. With `PENDING`, the steps of one that goes on."""


JOBS = pa.schema(
    zip(TrialJob._fields, (pa.int32(), pa.int64(), pa.binary(), pa.binary(), pa.string(), pa.binary()), strict=True)
)
RESULTS = pa.schema(zip(TrialResult._fields, (pa.int32(), pa.int64(), pa.int8(), pa.binary()), strict=True))


def pack(rows: Sequence[tuple[Any, ...]], schema: Any) -> bytes:
    """Serialises rows as an Arrow batch, less the schema that both sides know."""
    return bytes(pa.record_batch(list(zip(*rows, strict=True)), schema=schema).serialize()) if rows else b""


def unpack(data: bytes, schema: Any) -> list[Any]:
    columns = pa.ipc.read_record_batch(pa.py_buffer(data), schema).columns if data else []
    return list(zip(*(column.to_pylist() for column in columns), strict=True))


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
