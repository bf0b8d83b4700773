"""The log of a `hash-only` bundle: what verdicts follow from, with no text and no digest that could confirm a guess."""

from collections.abc import Iterator
from hashlib import blake2b, file_digest
from pathlib import Path
from typing import Any

from pact_grid.results.history import History, answer_digest, sample_entry
from pact_grid.runlog.chain import LogWriter, encode, read_log

_DIGESTS = {"digest", "case", "grading", "request", "key", "strategy", "toolset"}
_DIGESTS |= {"workspace_digest", "checks_digest", "checks_key", "cases_digest"}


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
    for record, body, *_ in read_log(log):
        if record["type"] == "plan":
            suites = {name: _blanked(suite) for name, suite in record["suites"].items()}
            yield encode(_blanked(record) | {"cells": [*map(_blanked, record["cells"])], "suites": suites})
            yield from (sample_entry(*each) for each in enumerate(samples))
        elif record["type"] == "attempt":
            calls = [*map(_blanked, record["calls"])]
            yield encode(_blanked(record) | {"at": 0, "calls": calls, "summary": _summary(body, salt)})
        elif record["type"] not in ("cases", "steps"):
            yield encode(record)


def _blanked(data: dict[str, Any]) -> dict[str, Any]:
    return {name: "" if name in _DIGESTS else value for name, value in data.items()}


def _summary(body: dict[str, Any], salt: bytes) -> dict[str, Any]:
    """What a verdict needs of a body: which answers are equal, and which tools failed."""
    answer = blake2b(str(answer_digest(body)).encode(), digest_size=4, key=salt).digest()
    tools = {name: None if failure is None else "" for name, failure in body.get("tools", {}).items()}
    return {"answer": int.from_bytes(answer), "tools": tools}
