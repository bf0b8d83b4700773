"""Runs `conform`, `measure`, `optimize` or `resolve` on a cluster's head, and keeps here what it made.

Each function takes the `flags` of its command, such as `--model=small`. The project's `store_folder` is then a folder
on the head, and the runs are fetched into the workspace's own store.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from pact.edits import editing
from pact.loader import LoadedWorkspace
from pact_grid.conformance.result import Conformance
from pact_grid.measure.records import Measurement, files_in, keep
from pact_grid.optimize.adoption import add_files, finish_adding
from pact_grid.optimize.result import Campaign, OptimizeRequest
from pact_grid.optimize.setup import set_up, with_split_locked
from pact_grid.project.project import Project
from pact_grid.resolve.lock import Lock, read_lock, write_lock
from pact_grid.resolve.result import Resolution
from pact_grid.store.store import Store
from pact_grid.submit.commands import RemoteResult, run_on_head

_Say = Callable[[str], None]


def conform_on_cluster(
    loaded: LoadedWorkspace, project: Project, address: str, flags: Sequence[str] = (), say: _Say = print
) -> Conformance:
    """Runs `pact conform` on the cluster at `address`, and fetches its result and runs."""
    remote = run_on_head(loaded, address, ["conform", *flags, "--ray=auto"], project.store_folder, say)
    result, store = Conformance.model_validate(remote.result), project.own_store()
    remote.fetch(result.runs, store)
    result.keep_in(store)
    return result


def measure_on_cluster(
    loaded: LoadedWorkspace, project: Project, address: str, flags: Sequence[str] = (), say: _Say = print
) -> Iterator[Measurement]:
    """Measures each cell on a node that serves it, at `address`, and gives each measurement once it is fetched.

    If it was interrupted there, `KeyboardInterrupt` follows those that were made, as it would here.
    """
    remote = run_on_head(loaded, address, ["measure", *flags, "--on-head"], project.store_folder, say)
    store = project.own_store()
    for measurement in map(Measurement.model_validate, remote.result["measurements"]):
        remote.fetch([measurement.run], store)
        keep(measurement, store)
        yield measurement
    if not remote.result["finished"]:
        raise KeyboardInterrupt


def optimize_on_cluster(
    loaded: LoadedWorkspace,
    project: Project,
    request: OptimizeRequest,
    address: str,
    flags: Sequence[str] = (),
    say: _Say = print,
) -> Campaign:
    """Runs `pact optimize` on the cluster at `address`, and writes the variants that it learned here.

    The test split is first locked here, for `request`, so `flags` must ask for the same.
    """
    store = project.own_store()
    if result := finish_adding(loaded, store, request):
        return result
    with editing() as files:
        setup = set_up(loaded, store, request, files)
    if setup.notice:
        say(setup.notice)
    arguments = ["optimize", *flags, "--on-head", "--ray=auto"]
    remote = run_on_head(setup.loaded, address, arguments, project.store_folder, say)
    result = Campaign.model_validate(remote.result)
    _keep_campaign(result, request, remote, setup.loaded, store)
    return result


def _keep_campaign(
    campaign: Campaign, request: OptimizeRequest, remote: RemoteResult, loaded: LoadedWorkspace, store: Store
) -> None:
    remote.fetch((target.test_run for target in campaign.targets if target.test_run), store)
    if campaign.finished:
        add_files(loaded, store, request, campaign)


def resolve_on_cluster(
    loaded: LoadedWorkspace, project: Project, address: str, flags: Sequence[str] = (), say: _Say = print
) -> tuple[Resolution, Lock | None]:
    """Runs `pact resolve` on the cluster at `address`, and writes here what it learned, and `pact.lock`."""
    before = read_lock(loaded.root)
    measured = (file.relative_to(loaded.root).as_posix() for file in files_in(loaded.root))
    sent = replace(loaded, files=(*loaded.files, *measured))
    arguments = ["resolve", *flags, "--on-head", "--ray=auto"]
    remote = run_on_head(sent, address, arguments, project.store_folder, say, writes_files="--optimize" in flags)
    resolution, lock = Resolution.model_validate(remote.result["resolution"]), remote.result["lock"]
    remote.fetch(resolution.runs, store := project.own_store())
    for campaign in resolution.campaigns:
        with editing() as files:  # The same cases are dealt here as they were there.
            loaded = with_split_locked(loaded, store, campaign.suite, None, files)
        models = tuple(each.model for each in campaign.targets)
        request = OptimizeRequest(agent=campaign.agent, suite=campaign.suite, models=models)
        _keep_campaign(campaign, request, remote, loaded, store)
    return resolution, write_lock(loaded, before, Lock.model_validate(lock).bindings) if lock else None
