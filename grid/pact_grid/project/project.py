"""The workspace and the store that a command works on, and the runs that it can name."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pact.errors import PactError, refusal
from pact.loader import LoadedWorkspace
from pact_grid.workspaces import STORE, open_workspace, require_outside_workspace, store_path

# The store and the cluster's client are imported on first use, since `pact check` needs neither.
if TYPE_CHECKING:
    from pact_grid.store.listing import RunSummary
    from pact_grid.store.store import Store
    from pact_grid.submit.remote_runs import RemoteRun
    from pact_grid.submit.submissions import Submissions


@dataclass(frozen=True)
class Project:
    """A path in a workspace, and the folder of its runs if that is not `.pact/`: what `-C` and `--store` name."""

    folder: Path
    store_folder: Path | None = None

    def load(self, profile: str | None = None, gradable: bool = True) -> LoadedWorkspace:
        """Reads the workspace, as `open_workspace` does."""
        return open_workspace(self.folder, profile, self.store_folder, gradable)

    def load_if_any(self, gradable: bool = True) -> LoadedWorkspace | None:
        """Reads the workspace, or gives None if no folder was named and the current one lies in no workspace."""
        try:
            return self.load(gradable=gradable)
        except PactError as error:
            if self.folder != Path() or error.diagnostics[0].rule != "no-workspace":
                raise
            return None

    def require_outside(self, output: Path) -> None:
        """Refuses an `output` that the workspace would read as one of its files."""
        require_outside_workspace(self.folder, output)

    def store(self) -> "Store":
        """The store that was named, or else the workspace's own."""
        from pact_grid.store.store import Store

        return Store(store_path(self.folder, self.store_folder))

    def store_in(self, root: Path) -> "Store":
        """The store that was named, or else `.pact/` in `root`, which need not be a workspace."""
        from pact_grid.store.store import Store

        return Store(self.store_folder or root / STORE)

    def own_store(self) -> "Store":
        """The workspace's `.pact/`, for where `--store` may name a folder that only a cluster's head has."""
        return Project(self.folder).store()

    def submissions(self) -> "Submissions":
        """What this machine remembers of the runs that it sent to a cluster."""
        from pact_grid.submit.submissions import Submissions

        return Submissions(self.own_store())

    def submitted_runs(self) -> list[str]:
        """The ids of the runs that were sent to a cluster and belong with the store in use."""
        try:
            submissions = self.submissions()
        except PactError:
            return []
        if self.store_folder is None:
            return submissions.runs()
        return [run for run in submissions.runs() if Path(submissions.find(run).store) == self.store_folder]

    def find_run(self, run: str | None = None) -> str:
        """The id that `run` is the start of, by default the latest, among the runs here and those submitted."""
        store = self.store()
        return store.find(run, sorted({*store.runs(), *self.submitted_runs()}))

    def find_readable(self, run: str | None = None) -> str:
        """The id that `find_run` gives. Refuses a run that is still only on its cluster."""
        if not self.store().log(found := self.find_run(run)).exists():
            cause = "it was submitted to a cluster, and has not been fetched"
            raise refusal(f"run {found}", cause, "not-fetched", f"run `pact grid fetch {found}`")
        return found

    def all_runs(self) -> list["RunSummary"]:
        """Lists the runs, latest first. One that has not been fetched is `submitted`."""
        from pact_grid.store.listing import RunSummary, list_runs

        found = {run: RunSummary(run, "submitted") for run in self.submitted_runs()}
        found |= {each.run: each for each in list_runs(self.store())}
        return [found[run] for run in sorted(found, reverse=True)]

    def remote_run(self, run: str | None = None, address: str | None = None) -> "RemoteRun":
        """A submitted run, by default the latest. `address` is for a dashboard that has moved."""
        from pact_grid.submit.remote_runs import RemoteRun

        if run is None and (in_store := self.submitted_runs()):
            run = in_store[-1]
        return RemoteRun(self.submissions(), run, address)
