"""The log of a `hash-only` bundle: what verdicts follow from, with no text and no digest that could confirm a guess."""

from collections.abc import Iterator
from hashlib import blake2b, file_digest
from pathlib import Path

from pact_grid.results.history import History, answer_digest
from pact_grid.runlog import records
from pact_grid.runlog.chain import LogWriter, read_log, unchained


def write_withheld(log: Path, to: Path) -> None:
    """Writes a log without its bodies, always as the same bytes, so that whoever is shown the whole can compare."""
    with LogWriter(to) as writer:
        for entry in _entries(log):
            writer.append([entry])


def _entries(log: Path) -> Iterator[bytes]:
    with log.open("rb") as file:
        # The certificate has the log's SHA3-256, which tells nothing of this.
        salt = file_digest(file, "sha256").digest()
    samples = [cell.tally.settings.sample for cell in History(log).fold().cells]
    for record, line, *_ in read_log(log):
        if isinstance(record, records.AttemptRecord):
            yield records.without_body(unchained(line), _summary(record.body, salt))
        elif not isinstance(record, records.CasesRecord | records.StepsRecord):
            yield records.without_body(unchained(line))
        if isinstance(record, records.PlanRecord):
            for number, sample in enumerate(samples):
                yield records.encode(records.SampleRecord(number, sample.spare.hex(), sample.commonest.hex()))


def _summary(body: records.AttemptBody, salt: bytes) -> records.BodySummary:
    """What a verdict needs of a body: which answers are equal, and which tools failed."""
    answer = blake2b(str(answer_digest(body)).encode(), digest_size=4, key=salt).digest()
    tools = {name: None if failure is None else "" for name, failure in body.tools.items()}
    return records.BodySummary(int.from_bytes(answer), tools)
