"""The folder of runs."""

import json
import secrets
import shutil
import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import ValidationError

from pact import __version__
from pact.edits import atomic_file
from pact.errors import PactError, refusal, suggestion
from pact.evals.cases import CaseSet
from pact.rules import RULES
from pact_grid.protocol.plan import Plan
from pact_grid.results.history import History
from pact_grid.results.report import Report
from pact_grid.results.report_builder import build_report
from pact_grid.runlog.chain import LogWriter
from pact_grid.runlog.records import opening_entries
from pact_grid.store.reuse import ReuseIndex

TABLES = ("runs", "cells", "cases", "attempts", "calls", "checks")
_PURPOSE = "-for-"


def new_run_id(purpose: str = "") -> str:
    """A new id. Ids sort by time. A run with a `purpose` of its own, such as labelling, is never "the latest"."""
    moment = f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"[:-3]
    return moment + secrets.token_hex(2) + (_PURPOSE + purpose if purpose else "")


def has_purpose(run: str) -> bool:
    return _PURPOSE in run


class Store:
    """A folder of runs, by default a workspace's `.pact`: their logs, and what is built from those."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._runs = path / "runs"

    def log(self, run: str) -> Path:
        return self._runs / run / "run.jsonl"

    def derived(self, run: str) -> Path:
        return self._runs / run / "tables"

    def runs(self) -> list[str]:
        """The runs' ids, the oldest first."""
        return sorted(log.parent.name for log in self._runs.glob("[!.]*/run.jsonl"))

    def find(self, run: str | None, among: list[str] | None = None) -> str:
        """A run by its id or the start of it; by default, the latest."""
        runs = self.runs() if among is None else among
        if not runs:
            raise refusal(str(self.path), "there are no runs yet", "no-runs", "start one with `pact grid run`")
        if run is None or run in runs:
            return run or ([each for each in runs if not has_purpose(each)] or runs)[-1]
        if len(matches := [each for each in runs if each.startswith(run)]) == 1:
            return matches[0]
        raise refusal("RUN", f"no single run is called `{run}`", "unknown-run", suggestion(run, matches or runs))

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Makes the folder, and turns a failure to write there into an error that says so."""
        try:
            # Logs hold every prompt and answer. A `--store` that the user has made keeps the rights that they gave it.
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            if self.path.name == ".pact" and self.path.stat().st_mode & 0o077:
                with suppress(PermissionError):
                    self.path.chmod(0o700)
            self._runs.mkdir(exist_ok=True)
            if not (ignore := self.path / ".gitignore").exists() and self.path.name == ".pact":
                ignore.write_text("*\n")
            yield
        except (OSError, sqlite3.OperationalError) as error:
            cause = f"cannot write to the store: {getattr(error, 'strerror', None) or error}"
            fix = "free some space, or use another `--store`"
            raise refusal(str(self.path), cause, "store-unwritable", fix) from None

    def write_canonical(self, canonical: bytes) -> Path:
        with self.writing(), atomic_file(path := self.path / "canonical.json") as file:
            file.write(canonical)
        return path

    def create(self, run: str, plan: Plan, cases: Mapping[str, CaseSet], local: dict[str, Any]) -> None:
        """Starts a run's log, whole or not at all. `local` is for this machine only, and is no part of the evidence."""
        scratch = self._runs / f".{run}"
        with self.writing():
            scratch.mkdir()
            try:
                (scratch / "local.json").write_text(json.dumps(local))
                with LogWriter(scratch / "run.jsonl") as log:
                    for entry in opening_entries(run, plan, cases):
                        log.append([entry])
                scratch.rename(self._runs / run)
            finally:
                shutil.rmtree(scratch, ignore_errors=True)

    def local(self, run: str) -> dict[str, Any]:
        path = self.log(run).with_name("local.json")
        return dict(json.loads(path.read_bytes())) if path.exists() else {}

    def report(self, run: str) -> Report:
        """A run's report. Where the store cannot be written, as when its disk is full, the log alone gives it."""
        try:
            if not self._is_current(run):
                with self._locked_index() as index:
                    self._index(run, index)
            return Report.model_validate_json((self.derived(run) / "report.json").read_bytes())
        except (OSError, sqlite3.OperationalError, ValidationError):
            return build_report(History(self.log(run)).fold())

    def with_tables(self, runs: Sequence[str]) -> list[str]:
        """Brings these runs' tables up to date, and gives each once."""
        for run in (each for each in runs if not self._is_current(each)):
            with self.writing(), self._locked_index() as index:
                self._index(run, index)
        return list(dict.fromkeys(runs))

    def attach(self, runs: Iterable[str | None], name: str, content: str) -> None:
        """Keeps the result of a command, such as a campaign, beside each run that it rests on."""
        with self.writing():
            for run in filter(None, runs):
                with atomic_file(self.log(run).with_name(f"{name}.json")) as file:
                    file.write(content.encode())

    def attached(self, run: str, name: str) -> bytes | None:
        return path.read_bytes() if (path := self.log(run).with_name(f"{name}.json")).exists() else None

    def refresh(self, but: str | None = None) -> list[str]:
        """Brings the runs' tables and the reuse index up to date. Gives the runs whose logs can be read."""
        readable, kept = [], set(self.runs())
        if runs := sorted(kept - {but}):
            with self.writing(), self._locked_index() as index:
                if not index.stamps().keys() <= kept:
                    index.clear()
                for run in runs:
                    with suppress(PactError):
                        self._index(run, index)
                        readable.append(run)
                if not index.stamps().keys() <= {but, *readable}:
                    # A log that was indexed has since been damaged: none of its answers may be reused.
                    index.clear()
                    for run in readable:
                        self._index(run, index)
        return readable

    @contextmanager
    def reuse_index(self, but: str | None = None) -> Iterator[ReuseIndex | None]:
        """Opens the index, or gives None if nothing can be reused. The run `but`, about to be written, is not read."""
        if not self.refresh(but):
            yield None
            return
        with closing(self._open_index()) as index:
            yield index

    def _open_index(self) -> ReuseIndex:
        path = self.path / "reuse.sqlite"
        try:
            return ReuseIndex(path, self._runs)
        except sqlite3.OperationalError:
            raise
        except sqlite3.DatabaseError:
            path.unlink()
            return ReuseIndex(path, self._runs)

    @contextmanager
    def _locked_index(self) -> Iterator[ReuseIndex]:
        with FileLock(self.path / "reuse.lock"), closing(self._open_index()) as index:
            yield index

    def _index(self, run: str, index: ReuseIndex) -> None:
        if index.stamps().get(run) != (stamp := self._stamp(run)) or not self._is_current(run):
            from pact_grid.store.indexing import index_run

            index_run(self.log(run), self.derived(run), stamp, index)

    def _stamp(self, run: str) -> str:
        """Names a log's state, by its last change's time, which unlike its last write's cannot be set back."""
        stat = self.log(run).stat()
        return f"{__version__} {RULES} {stat.st_size} {stat.st_ctime_ns}"

    def _is_current(self, run: str) -> bool:
        stamp, names = self.derived(run) / "stamp", ["report.json", *(f"{table}.parquet" for table in TABLES)]
        whole = all(stamp.with_name(name).exists() for name in ("stamp", *names))
        return whole and stamp.read_bytes() == self._stamp(run).encode()
