"""Where in the logs the latest answer to each trial lies. It is an index: delete it, and it is rebuilt."""

import os
import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import orjson

from pact_grid.results.served import ServedFacts
from pact_grid.runlog.chain import LogEntry
from pact_hardware.meter import PeakMemory

# One transaction, since each waits for the disk.
_SCHEMA = """
BEGIN;
CREATE TABLE IF NOT EXISTS runs (run TEXT PRIMARY KEY, stamp TEXT);
CREATE TABLE IF NOT EXISTS ends (run TEXT PRIMARY KEY, offset INTEGER, size INTEGER, digest BLOB);
CREATE TABLE IF NOT EXISTS memory (cell TEXT PRIMARY KEY, run TEXT, rss INTEGER, gpu INTEGER);
CREATE TABLE IF NOT EXISTS engines (cell TEXT PRIMARY KEY, run TEXT, facts BLOB);
CREATE TABLE IF NOT EXISTS servers (run TEXT, server TEXT, facts BLOB, PRIMARY KEY (run, server));
CREATE TABLE IF NOT EXISTS left_out (run TEXT, cell TEXT, temperatures BLOB, PRIMARY KEY (run, cell));
CREATE TABLE IF NOT EXISTS answers (
    cell TEXT, "case" TEXT, repeat INTEGER, run TEXT, offset INTEGER, size INTEGER, grading TEXT, outcome INTEGER,
    PRIMARY KEY (cell, "case", repeat)
) WITHOUT ROWID;
COMMIT;
"""
_KEY_LENGTH = 31


class ReuseLost(Exception):
    """An earlier run was deleted or changed while its answers were being reused."""


class StoredAnswer(NamedTuple):
    """Where in a run's log an answer lies, and how it was graded."""

    run: str
    offset: int
    size: int
    grading: str
    outcome: int


class ReuseIndex:
    """The SQLite index of a store's answers, memory peaks and served models, by the keys that reuse goes by."""

    def __init__(self, path: Path, runs: Path) -> None:
        self._runs = runs
        self._logs: dict[str, int] = {}
        self.only: str | None = None
        """The one run whose answers and peaks may be found, if not all."""
        self.database = sqlite3.connect(path, timeout=600)
        self.database.executescript(_SCHEMA)

    def close(self) -> None:
        self.database.close()
        for descriptor in self._logs.values():
            os.close(descriptor)

    def stamps(self) -> dict[str, str]:
        return dict(self.database.execute("SELECT run, stamp FROM runs"))

    def clear(self) -> None:
        tables = ("runs", "ends", "memory", "engines", "servers", "left_out", "answers")
        self.database.executescript("".join(f"DELETE FROM {table};" for table in tables))

    def mark(self, run: str, stamp: str, last: LogEntry) -> None:
        """Notes that a run's log has been indexed, up to the entry `last`."""
        self.database.execute("REPLACE INTO runs VALUES (?, ?)", (run, stamp))
        end = last.offset, len(last.line), sha256(last.line).digest()
        self.database.execute("REPLACE INTO ends VALUES (?, ?, ?, ?)", (run, *end))

    def has_only_grown(self, run: str) -> bool:
        """Whether the last line that was indexed is where it was. Its chain vouches for those before it."""
        end = self.database.execute("SELECT size, offset, digest FROM ends WHERE run = ?", (run,)).fetchone()
        try:
            return bool(end) and sha256(os.pread(self._log(run), *end[:2])).digest() == end[2]
        except OSError:
            return False

    def add_answers(self, answers: Iterable[tuple[str, str, int, StoredAnswer]]) -> None:
        """Adds answers by cell key, case key and repeat. A later run's answer replaces an earlier run's."""
        self.database.executemany(
            """INSERT INTO answers VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET run = excluded.run,
               offset = excluded.offset, size = excluded.size, grading = excluded.grading, outcome = excluded.outcome
               WHERE excluded.run >= run""",
            ((cell[:_KEY_LENGTH], case, repeat, *known) for cell, case, repeat, known in answers),
        )

    def remove_answer(self, cell: str, case: str, repeat: int, run: str) -> None:
        query = 'DELETE FROM answers WHERE cell = ? AND "case" = ? AND repeat = ? AND run = ?'
        self.database.execute(query, (cell[:_KEY_LENGTH], case, repeat, run))

    def add_peak(self, cell: str, run: str, peak: PeakMemory) -> None:
        """Keeps a cell's highest peak, so that it covers whichever of its answers are reused."""
        if (known := self.peak(cell)) and peak.joined(known[0]) == known[0]:
            return
        peak = peak.joined(known[0] if known else None)
        self.database.execute("REPLACE INTO memory VALUES (?, ?, ?, ?)", (cell, run, peak.rss_bytes, peak.gpu_bytes))

    def peak(self, cell: str) -> tuple[PeakMemory, str] | None:
        """A cell's peak, with the run that measured it."""
        row = self.database.execute("SELECT rss, gpu, run FROM memory WHERE cell = ?", (cell,)).fetchone()
        return (PeakMemory(row[0], row[1]), row[2]) if row and self.only in (None, row[2]) else None

    def add_engine(self, cell: str, run: str, facts: dict[str, Any]) -> None:
        """Keeps what the engine of a cell's latest run told of itself."""
        self.database.execute(
            """INSERT INTO engines VALUES (?, ?, ?)
               ON CONFLICT DO UPDATE SET run = excluded.run, facts = excluded.facts WHERE excluded.run >= run""",
            (cell, run, orjson.dumps({"origin": run} | facts)),
        )

    def engine(self, cell: str) -> dict[str, Any] | None:
        row = self.database.execute("SELECT facts, run FROM engines WHERE cell = ?", (cell,)).fetchone()
        return orjson.loads(row[0]) if row and self.only in (None, row[1]) else None

    def add_served(self, run: str, server: str, facts: ServedFacts) -> None:
        self.database.execute("REPLACE INTO servers VALUES (?, ?, ?)", (run, server, msgspec.json.encode(facts)))

    def served(self, run: str, server: str) -> ServedFacts | None:
        """What a hosted server showed of its model in that run. None if it gave no reply."""
        row = self.database.execute("SELECT facts FROM servers WHERE run = ? AND server = ?", (run, server)).fetchone()
        return msgspec.json.decode(row[0], type=ServedFacts) if row else None

    def add_left_out(self, run: str, cell: str, temperatures: Sequence[float]) -> None:
        self.database.execute("REPLACE INTO left_out VALUES (?, ?, ?)", (run, cell, orjson.dumps(temperatures)))

    def left_out(self, run: str, cell: str) -> set[float]:
        """The default temperatures of a cell whose requests in that run went without one. A key does not show that."""
        query = "SELECT temperatures FROM left_out WHERE run = ? AND cell = ?"
        row = self.database.execute(query, (run, cell)).fetchone()
        return set(orjson.loads(row[0])) if row else set()

    def knows(self, cell: str) -> bool:
        return bool(self.database.execute("SELECT 1 FROM answers WHERE cell = ?", (cell[:_KEY_LENGTH],)).fetchone())

    def find(self, cell: str, case: str, repeat: int) -> StoredAnswer | None:
        row = self.database.execute(
            'SELECT run, offset, size, grading, outcome FROM answers WHERE cell = ? AND "case" = ? AND repeat = ?',
            (cell[:_KEY_LENGTH], case, repeat),
        ).fetchone()
        return StoredAnswer(*row) if row and self.only in (None, row[0]) else None

    def fetch(self, cell: str, case: str, repeat: int) -> tuple[str, bytes]:
        """The run and the log line of an answer that `find` found before. Raises `ReuseLost`."""
        with suppress(OSError):
            if known := self.find(cell, case, repeat):
                return known.run, os.pread(self._log(known.run), known.size, known.offset)
        raise ReuseLost("an earlier run was deleted or changed while its answers were being reused")

    def _log(self, run: str) -> int:
        if run not in self._logs:
            if len(self._logs) > 64:
                os.close(self._logs.pop(next(iter(self._logs))))
            self._logs[run] = os.open(self._runs / run / "run.jsonl", os.O_RDONLY)
        return self._logs[run]
