"""The folder of runs."""

import json
import os
import secrets
import shutil
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from filelock import FileLock
from pydantic import ValidationError

from pact import __version__
from pact.digests import hex_of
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
_INDEX = "reuse.sqlite"
_DELETED = ".deleted-"
_LAYOUT = 2
"""Of the tables and the index, which are rebuilt when it is raised."""


def new_run_id(purpose: str = "") -> str:
    """A new id. Ids sort by time. A run with a `purpose` of its own, such as labelling, is never "the latest"."""
    moment = f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}"[:-3]
    return moment + secrets.token_hex(2) + (_PURPOSE + purpose if purpose else "")


def has_purpose(run: str) -> bool:
    return _PURPOSE in run


class Store:
    """A folder of runs, by default a workspace's `.pact`: their logs, and what is built from those."""

    def __init__(self, path: Path, is_of_searches: bool = False) -> None:
        self.path = path
        self.is_of_searches = is_of_searches
        self._runs = path / "runs"
        self._just_written: dict[str, Mapping[str, CaseSet]] = {}
        """The cases of the run that it created last, until that has its tables."""

    def log(self, run: str) -> Path:
        return self._runs / run / "run.jsonl"

    def history(self, run: str) -> History:
        """A run's log, ready to be folded."""
        return History(self.log(run), cases=self._just_written.get(run, {}))

    def derived(self, run: str) -> Path:
        """A run's tables. Where the store is read-only and lacks them, they lie in a folder that lasts as this does."""
        own = self._runs / run / "tables"
        return own if _is_writable(own.parent) or self._is_current(own, run) else Path(self._scratch.name, run)

    def searches(self) -> "Store":
        """The store of campaigns' searches. It lies apart, so that no result of a test is where a search reads."""
        return Store(self.path / "searches", is_of_searches=True)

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
        with self._building():
            # Logs hold every prompt and answer. A `--store` that the user has made keeps the rights that they gave it.
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            if self.path.name == ".pact" and self.path.stat().st_mode & 0o077:
                with suppress(PermissionError):
                    self.path.chmod(0o700)
            self._runs.mkdir(exist_ok=True)
            if not (ignore := self.path / ".gitignore").exists() and self.path.name == ".pact":
                ignore.write_text("*\n")
            yield

    @contextmanager
    def _building(self) -> Iterator[None]:
        """Turns a failure to write into an error that says so."""
        try:
            yield
        except (OSError, sqlite3.OperationalError) as error:
            cause = f"cannot write to the store: {getattr(error, 'strerror', None) or error}"
            fix = "free some space, or use another `--store`"
            raise refusal(str(self.path), cause, "store-unwritable", fix) from None

    def write_canonical(self, canonical: bytes) -> Path:
        with self.writing(), atomic_file(path := self.path / "canonical.json") as file:
            file.write(canonical)
        return path

    def control_passes(self, key: str) -> bytes | None:
        """What `keep_control_passes` was given for this digest, if it is still there."""
        with suppress(OSError):
            return (self.path / "controls" / hex_of(key)).read_bytes()
        return None

    def keep_control_passes(self, key: str, passes: bytes) -> None:
        """Keeps which cases a control passes, so that later runs need not grade it again."""
        with self.writing():
            (folder := self.path / "controls").mkdir(exist_ok=True)
            with atomic_file(folder / hex_of(key)) as file:
                file.write(passes)

    def controls_but(self, passes: Collection[bytes]) -> list[Path]:
        """The files of `keep_control_passes` that hold none of these."""
        return [path for path in self.path.glob("controls/[!.]*") if path.read_bytes() not in passes]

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
                self._just_written = {run: cases}
            finally:
                shutil.rmtree(scratch, ignore_errors=True)

    def size(self, run: str) -> int:
        return sum(file.lstat().st_size for file in self.log(run).parent.rglob("*") if file.is_file())

    def delete(self, runs: Sequence[str]) -> None:
        """Deletes runs in turn, each whole or not at all, and what an earlier call that was killed has left."""
        if not self._runs.is_dir():
            return
        with self.writing():
            for run in runs:
                (self._runs / run).rename(self._runs / f"{_DELETED}{run}")
            for folder in self._runs.glob(f"{_DELETED}*"):
                shutil.rmtree(folder)
        self.refresh()

    def local(self, run: str) -> dict[str, Any]:
        path = self.log(run).with_name("local.json")
        return dict(json.loads(path.read_bytes())) if path.exists() else {}

    def report(self, run: str) -> Report:
        """A run's report. Where the store cannot be written, as when its disk is full, the log alone gives it."""
        try:
            self._build_tables(run)
            return Report.model_validate_json((self.derived(run) / "report.json").read_bytes())
        except (OSError, sqlite3.OperationalError, ValidationError):
            return build_report(self.history(run).fold())

    def with_tables(self, runs: Sequence[str]) -> list[str]:
        """Brings these runs' tables up to date, and gives each once."""
        with self._building():
            for run in runs:
                self._build_tables(run)
        return list(dict.fromkeys(runs))

    def readable(self) -> list[str]:
        """Brings every run's tables up to date, and gives the runs whose logs can be read."""
        found = []
        with self._building():
            for run in self.runs():
                with suppress(PactError):
                    self._build_tables(run)
                    found.append(run)
        return found

    def attach(self, runs: Iterable[str | None], name: str, content: str) -> None:
        """Keeps the result of a command, such as a campaign, beside each run that it rests on."""
        with self.writing():
            for run in filter(None, runs):
                with atomic_file(self.log(run).with_name(f"{name}.json")) as file:
                    file.write(content.encode())

    def attached(self, run: str, name: str) -> bytes | None:
        return path.read_bytes() if (path := self.log(run).with_name(f"{name}.json")).exists() else None

    def refresh(self, but: str | None = None) -> bool:
        """Brings the reuse index up to date, but for that run. Says whether it knows of any other."""
        if not (runs := [run for run in self.runs() if run != but]) and not (self.path / _INDEX).exists():
            return False
        with self._building(), self._locked_index() as index:
            stamps = index.stamps()
            changed = (run for run, stamp in stamps.items() if stamp != self._stamp(run))
            if not all(index.has_only_grown(run) for run in changed) or not self._add_to(index, runs):
                # A log that was indexed has since been deleted, cut or damaged: none of its answers may be reused.
                index.clear()
                self._add_to(index, runs)
            return bool(index.stamps().keys() - {but})

    @contextmanager
    def reuse_index(self, but: str | None = None, is_current: bool = False) -> Iterator[ReuseIndex | None]:
        """Opens the index, or gives None if nothing can be reused. The run `but`, about to be written, is not read.

        A caller that has just used the index is spared a look at every run, since each indexes itself as it ends.
        """
        if not is_current and not self.refresh(but):
            yield None
            return
        with closing(self._open_index()) as index:
            yield index

    @cached_property
    def _scratch(self) -> "TemporaryDirectory[str]":
        return TemporaryDirectory(prefix="pact-tables-")

    @property
    def _index_folder(self) -> Path:
        return self.path if _is_writable(self.path) else Path(self._scratch.name)

    def _open_index(self) -> ReuseIndex:
        path = self._index_folder / _INDEX
        try:
            return ReuseIndex(path, self._runs)
        except sqlite3.OperationalError:
            raise
        except sqlite3.DatabaseError:
            path.unlink()
            return ReuseIndex(path, self._runs)

    @contextmanager
    def _locked_index(self) -> Iterator[ReuseIndex]:
        with FileLock(self._index_folder / "reuse.lock"), closing(self._open_index()) as index:
            yield index

    def _add_to(self, index: ReuseIndex, runs: Sequence[str]) -> bool:
        """Indexes those that are new or changed. Gives False if one that the index knows can no longer be read."""
        stamps, whole = index.stamps(), True
        for run in (run for run in runs if stamps.get(run) != self._stamp(run)):
            try:
                self._index(run, index)
            except PactError:
                whole = whole and run not in stamps
        return whole

    def _build_tables(self, run: str) -> None:
        if not self._is_current(self.derived(run), run):
            with self._locked_index() as index:
                if run in index.stamps() and not index.has_only_grown(run):
                    index.clear()
                self._index(run, index)

    def _index(self, run: str, index: ReuseIndex) -> None:
        from pact_grid.store.indexing import index_run

        folder = self._runs / run / "tables" if _is_writable(self._runs / run) else Path(self._scratch.name, run)
        stamp = self._stamp(run)
        index_run(run, self.history(run), folder, stamp, index)
        self._just_written.pop(run, None)

    def _stamp(self, run: str) -> str:
        """Names a log's state, by its last change's time, which unlike its last write's cannot be set back."""
        try:
            stat = self.log(run).stat()
        except FileNotFoundError:
            return "deleted"
        return f"{__version__} {RULES} {_LAYOUT} {stat.st_size} {stat.st_ctime_ns}"

    def _is_current(self, tables: Path, run: str) -> bool:
        names = ["stamp", "report.json", *(f"{table}.parquet" for table in TABLES)]
        whole = all((tables / name).exists() for name in names)
        return whole and (tables / "stamp").read_bytes() == self._stamp(run).encode()


def _is_writable(folder: Path) -> bool:
    return os.access(folder, os.W_OK)
