"""The log of a `hash-only` bundle: what verdicts follow from, with no text and no digest that could confirm a guess."""

from collections.abc import Iterator
from hashlib import blake2b, file_digest
from pathlib import Path

from pact_grid.results.history import History, answer_digest
from pact_grid.runlog.chain import LogWriter, read_log, unchained
from pact_grid.runlog.records import (
    AttemptBody,
    AttemptRecord,
    BodySummary,
    CasesRecord,
    PlanRecord,
    SampleRecord,
    StepsRecord,
    encode,
    without_body,
)


def write_withheld(log: Path, to: Path) -> None:
    """The same bytes for the same log, so that whoever is later shown the whole can make them again."""
    with LogWriter(to) as writer:
        for entry in _entries(log):
            writer.append([entry])


def _entries(log: Path) -> Iterator[bytes]:
    with log.open("rb") as file:
        # The certificate has the log's SHA3-256, which tells nothing of this.
        salt = file_digest(file, "sha256").digest()
    samples = [cell.tally.settings.sample for cell in History(log).fold().cells]
    for record, line, *_ in read_log(log):
        if isinstance(record, AttemptRecord):
            yield without_body(unchained(line), _summary(record.body, salt))
        elif not isinstance(record, CasesRecord | StepsRecord):
            yield without_body(unchained(line))
        if isinstance(record, PlanRecord):
            yield from (encode(SampleRecord(n, s.spare.hex(), s.commonest.hex())) for n, s in enumerate(samples))


def _summary(body: AttemptBody, salt: bytes) -> BodySummary:
    """What a verdict needs of a body: which answers are equal, and which tools failed."""
    answer = blake2b(str(answer_digest(body)).encode(), digest_size=4, key=salt).digest()
    tools = {name: None if failure is None else "" for name, failure in body.tools.items()}
    return BodySummary(int.from_bytes(answer), tools)
