"""`pact grid prune`: deletes old runs, and keeps those that something still rests on."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pact.errors import PactError, refusal
from pact_grid.evidence.certificate import SEAL
from pact_grid.evidence.sealed_files import CAMPAIGNS
from pact_grid.measure.records import files_in
from pact_grid.optimize import journal
from pact_grid.project.project import Project
from pact_grid.protocol.text import counted
from pact_grid.resolve.lock import FILE as LOCK
from pact_grid.resolve.lock import read_lock
from pact_grid.resolve.staleness import later_verdicts
from pact_grid.results.history import History
from pact_grid.runlog.chain import is_being_written
from pact_grid.runlog.records import AttemptRecord, MemoryRecord
from pact_grid.store.levels import keep_levels
from pact_grid.store.looks import latest_on_tests
from pact_grid.store.store import Store, has_purpose

_SEARCHES = "searches/"


@dataclass(frozen=True)
class Pruned:
    """What was deleted, or with `dry_run` would be."""

    deleted: list[str]
    """The latest first. A run of a campaign's search is named `searches/RUN`."""
    kept: dict[str, str]
    """Why each other run stays."""
    freed_bytes: int
    dry_run: bool

    def lines(self) -> list[str]:
        verb = "would delete" if self.dry_run else "deleted"
        fates = {run: f"kept: {why}" for run, why in self.kept.items()} | dict.fromkeys(self.deleted, verb)
        listed = [f"{run}  {fates[run]}" for run in sorted(fates, reverse=True) if not run.startswith(_SEARCHES)]
        size = f"{self.freed_bytes / 2**20:,.1f} MiB"
        deleted, kept = _run_count(self.deleted, "finished"), _run_count(self.kept, "unfinished")
        return [*listed, f"{verb.capitalize()} {deleted} ({size}); {kept} kept."]


def _run_count(runs: Collection[str], state: str) -> str:
    """Counts apart the runs of searches, which `pact grid runs` does not list."""
    of_searches = sum(run.startswith(_SEARCHES) for run in runs)
    more = f" and {counted(of_searches, 'search run')} of {state} campaigns" if of_searches else ""
    return counted(len(runs) - of_searches, "run") + more


def prune(project: Project, keep: int = 10, dry_run: bool = False) -> Pruned:
    """Deletes all but the latest `keep` runs, and those that a lock, a seal, a campaign or a kept run rests on.

    A run goes whole or not at all, and before any that it rests on, so a prune that is killed can be run again.
    """
    if keep < 0:
        raise refusal("--keep", f"{keep} is no number of runs", "bad-flag", "give 0 or more")
    store = project.store()
    searches = store.searches()
    for each in (store, searches):
        if running := next((run for run in each.runs() if is_being_written(each.log(run))), None):
            cause = "it is still running, and may be reusing older runs' answers"
            raise refusal(f"run {running}", cause, "run-locked", "wait for it to end")
    resumable = tuple(entry.campaign for entry in journal.entries(store) if not entry.finished)
    roots = {Path(root) for run in store.runs() if (root := store.local(run).get("root"))}
    with suppress(PactError):
        roots.add(project.own_store().path.parent)
    kept = _with_origins(store, _wanted(store, sorted(roots), keep, resumable))
    kept_searches = _with_origins(searches, _of_campaigns(searches, resumable))
    deleted, freed = [], 0
    if not dry_run:
        keep_levels(store)
    for each, stays, prefix in ((store, kept, ""), (searches, kept_searches, _SEARCHES)):
        going = [run for run in reversed(each.runs()) if run not in stays]
        freed += sum(map(each.size, going))
        deleted += [prefix + run for run in going]
        controls = each.controls_but({passes for run in stays for passes in _control_passes(each, run)})
        freed += sum(path.stat().st_size for path in controls)
        if not dry_run:
            each.delete(going)
            for path in controls:
                path.unlink()
    for run in () if dry_run else set(deleted).intersection(project.submitted_runs()):
        project.submissions().forget(run)
    kept |= {_SEARCHES + run: why for run, why in kept_searches.items()}
    return Pruned(deleted, dict(sorted(kept.items(), reverse=True)), freed, dry_run)


def _wanted(store: Store, roots: list[Path], keep: int, resumable: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    """The runs to keep for their own sake, each with why. `roots` are the workspaces that have used the store."""
    runs = store.runs()
    latest = [run for run in reversed(runs) if not has_purpose(run)][:keep]
    yield from ((run, "one of the latest") for run in runs if latest and run >= latest[-1])
    yield from ((run, "it is sealed") for run in runs if store.log(run).with_name(SEAL).exists())
    yield from _of_campaigns(store, resumable)
    for root in roots:
        lock = read_lock(root)
        for binding in lock.bindings if lock else ():
            yield from ((run, f"`resolve --check` reads it for {LOCK}") for run, _ in later_verdicts(binding, store))
        for file in (*root.glob(f"*{LOCK}*"), *root.glob(f"{CAMPAIGNS}/*"), *files_in(root), *files_in(store.path)):
            # Wherever it stands: a file that a later PACT wrote may name runs in fields that this one does not know.
            words = re.findall(r"[\w-]+", file.read_text(errors="replace")) if file.is_file() else ()
            yield from ((run, f"{file.name} names it") for run in set(runs).intersection(words))
    for suite, run in latest_on_tests(store).items():
        yield run, f"it holds the count of looks at the test of `{suite}`"


def _of_campaigns(store: Store, resumable: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    return ((run, "its campaign is unfinished") for run in store.runs() if run.startswith(resumable))


def _with_origins(store: Store, wanted: Iterator[tuple[str, str]]) -> dict[str, str]:
    """Adds the runs whose answers or measured memory those have taken over."""
    kept: dict[str, str] = {}
    waiting, present = list(wanted), set(store.runs())
    for run, why in waiting:
        if run in present and run not in kept:
            kept[run] = why
            waiting += [(origin, f"{run} reuses it") for origin in _origins(store, run)]
    return kept


def _control_passes(store: Store, run: str) -> Iterator[bytes]:
    with suppress(PactError):
        for controls in History(store.log(run)).plan.controls.values():
            yield from map(bytes.fromhex, controls.passes.values())


def _origins(store: Store, run: str) -> set[str]:
    origins = set()
    with suppress(PactError):
        for record, *_ in History(store.log(run)).entries():
            if isinstance(record, AttemptRecord) and record.origin:
                origins.add(record.origin.run)
            elif isinstance(record, MemoryRecord) and record.origin:
                origins.add(record.origin)
    return origins
