"""Runs a long command on a cluster's head, follows it, and brings back its JSON and its runs."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from hashlib import sha256
from itertools import count
from pathlib import Path
from typing import Any

from pact.loader import LoadedWorkspace
from pact_grid.store.store import Store
from pact_grid.submit.bundle import host_flags, make_bundle, marked_for, root_in_bundle
from pact_grid.submit.launch import Head, launch, upload, why_refused
from pact_grid.submit.remote_runs import fetch_run, head_for


@dataclass(frozen=True)
class RemoteResult:
    """The JSON of a command that ran on a cluster's head."""

    head: Head
    result: dict[str, Any]

    def fetch(self, runs: Iterable[str], store: Store) -> None:
        for run in runs:
            fetch_run(self.head.dashboard, self.head.store, run, store)


def run_on_head(
    loaded: LoadedWorkspace,
    address: str,
    arguments: Sequence[str],
    store: Path | None,
    say: Callable[[str], None],
    writes_files: bool = False,
) -> RemoteResult:
    """Runs `pact` there, or follows the job that runs the same command on the same files, as after a disconnection.

    A command that `writes_files` in the workspace gets a copy that no other job has had.
    """
    bundle, root = make_bundle(loaded), root_in_bundle(loaded)
    head = head_for(loaded, address, store, say)
    command = ["-C", f"./{loaded.source.relative_to(loaded.root)}", *arguments, *host_flags(loaded), "--json"]
    stem = f"pact-{arguments[0]}-{sha256(bundle + json.dumps([head.store, command]).encode()).hexdigest()[:16]}"
    jobs = ((name, head.dashboard.job(name)) for name in (f"{stem}-{number}" for number in count(1)))
    job, found = next((name, found) for name, found in jobs if found.status == "LOST" or not found.ended)
    if found.status == "LOST":
        launch(head, job, upload(head, marked_for(job, bundle) if writes_files else bundle, say), root, command)
    say(f"following the job {job}; if you leave, it goes on, and the same command finds it again")
    shown = 0
    for found in head.dashboard.watch(job):  # noqa: B007
        lines = head.dashboard.lines(job)
        told = lines[: lines.index("{")] if "{" in lines else lines
        for line in told[shown:]:
            say(line)
        shown = len(told)
    try:
        result, _ = json.JSONDecoder().raw_decode("\n".join(lines[shown:]))
    except ValueError:
        raise why_refused(head, job, found, lines) from None
    return RemoteResult(head, result)
