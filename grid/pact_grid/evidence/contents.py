"""What a run, a lock or a campaign rests on, and so what its seal must cover."""

from pathlib import Path

from pact.errors import Diagnostic, PactError, refusal
from pact.ir.learning import CampaignRecord
from pact.loader.files import open_text
from pact.loader.validation import validate
from pact.loader.yaml_nodes import read_yaml
from pact_grid.evidence.sealed_files import CAMPAIGN_RESULT, CAMPAIGNS, Subject
from pact_grid.optimize.result import Campaign
from pact_grid.resolve.lock import FILE as LOCK
from pact_grid.resolve.lock import read_lock


def contents_of(subject: Subject) -> tuple[list[str], list[str]]:
    """Its runs, and its other artifacts."""
    if subject.kind == "run":
        return [subject.name], []
    if subject.kind == "lock":
        if (lock := read_lock(subject.root)) is None:
            raise refusal(LOCK, "there is none", "unreadable", "run `pact resolve`")
        named = (run for each in lock.bindings for run in (each.run, each.baseline.run if each.baseline else None))
        return sorted(set(filter(None, named))), [f"workspace/{LOCK}"]
    record = _record(subject.root / CAMPAIGNS / f"{subject.name}.yaml")
    runs = [search.test_run for search in record.searches if search.test_run]
    files = [f"workspace/{CAMPAIGNS}/{subject.name}.yaml"]
    if runs and (result := subject.store.attached(runs[0], "campaign")):
        files = [f"workspace/{name}" for name in Campaign.model_validate_json(result).files]
    return runs, files + [f"runs/{run}/{CAMPAIGN_RESULT}" for run in runs[:1]]


def _record(path: Path) -> CampaignRecord:
    faults: list[Diagnostic] = []
    with open_text(path, str(path)) as file:
        record = validate(read_yaml(file.read(), str(path)), CampaignRecord, faults)
    if record is None:
        raise PactError(*faults)
    return record
