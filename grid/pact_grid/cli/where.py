"""The workspace and the store that a command works on, and the runs that it can name."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pact.errors import PactError, refusal

if TYPE_CHECKING:
    from pact.loader import LoadedWorkspace
    from pact_grid.store.listing import RunSummary
    from pact_grid.store.store import Store
    from pact_grid.submit.remote_runs import RemoteRun
    from pact_grid.submit.submissions import Submissions


@dataclass(frozen=True)
class Project:
    folder: Path
    store_folder: Path | None = None

    def load(self, profile: str | None = None, gradable: bool = True) -> "LoadedWorkspace":
        from pact_grid.workspaces import open_workspace

        return open_workspace(self.folder, profile, self.store_folder, gradable)

    def store(self) -> "Store":
        from pact_grid.store.store import Store
        from pact_grid.workspaces import store_path

        return Store(store_path(self.folder, self.store_folder))

    def own_store(self) -> "Store":
        """The workspace's `.pact/`, for where `--store` may name a folder that only a cluster's head has."""
        return Project(self.folder).store()

    def submissions(self) -> "Submissions":
        from pact_grid.submit.submissions import Submissions

        return Submissions(self.own_store())

    def submitted_runs(self) -> list[str]:
        """Those that belong with the store in use."""
        try:
            submissions = self.submissions()
        except PactError:
            return []
        if self.store_folder is None:
            return submissions.runs()
        return [run for run in submissions.runs() if Path(submissions.find(run).store) == self.store_folder]

    def find_run(self, run: str | None) -> str:
        """Among the runs that are here and those that were submitted."""
        store = self.store()
        return store.find(run, sorted({*store.runs(), *self.submitted_runs()}))

    def find_readable(self, run: str | None) -> str:
        if not self.store().log(found := self.find_run(run)).exists():
            cause = "it was submitted to a cluster, and has not been fetched"
            into = ", with the same `--store`" * bool(self.store_folder)
            raise refusal(f"run {found}", cause, "not-fetched", f"run `pact grid fetch {found}`{into}")
        return found

    def all_runs(self) -> list["RunSummary"]:
        """Latest first. One that has not been fetched is `submitted`."""
        from pact_grid.store.listing import RunSummary, list_runs

        found = {run: RunSummary(run, "submitted") for run in self.submitted_runs()}
        found |= {each.run: each for each in list_runs(self.store())}
        return [found[run] for run in sorted(found, reverse=True)]

    def remote_run(self, run: str | None, address: str | None) -> "RemoteRun":
        from pact_grid.submit.remote_runs import RemoteRun

        if run is None and (in_store := self.submitted_runs()):
            run = in_store[-1]
        return RemoteRun(self.submissions(), run, address)
