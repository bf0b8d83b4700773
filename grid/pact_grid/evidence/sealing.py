"""Seals a run, a lock or a campaign. It vouches for what is there, and leaves the checking to the reader."""

from contextlib import suppress
from importlib.resources.abc import Traversable
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import ValidationError

from pact import __version__
from pact.edits import replacing
from pact.errors import Diagnostic, PactError, refusal
from pact.evidence.keys import Signer
from pact.ir.learning import CampaignRecord
from pact.loader.files import open_text
from pact.loader.validation import validate
from pact.loader.yaml_nodes import read_yaml
from pact_grid.evidence.certificate import Artifact, Certificate, Retention, Seal, SealedLog, log_path, report_path
from pact_grid.evidence.code_digests import check_digests, reducer_digest
from pact_grid.evidence.integrity import check_integrity, read_seal
from pact_grid.evidence.sealed_files import CAMPAIGN_RESULT, CAMPAIGNS, Subject, opened_bundle, write_bundle
from pact_grid.evidence.withholding import write_withheld
from pact_grid.optimize.result import Campaign
from pact_grid.resolve.lock import FILE as LOCK
from pact_grid.resolve.lock import read_lock
from pact_grid.results.history import History
from pact_grid.results.report_builder import build_report
from pact_grid.runlog.chain import is_being_written


def seal(subject: Subject, signer: Signer, bundle: Path | None = None, retention: Retention = "complete") -> Seal:
    """Signs a run, a lock or a campaign, keeps the seal beside it, and writes `bundle` if that is given.

    Others' signatures on the same stay. A `hash-only` seal is for a bundle alone.
    """
    if retention == "hash-only" and (bundle is None or subject.kind != "run"):
        fix = "seal a run, with `-o FILE`; a lock or a campaign is shown by replaying its runs"
        raise refusal("--retention", "`hash-only` is for a run's bundle", "bad-flag", fix)
    runs, files = _contents(subject)
    artifacts = {path: subject.artifact(path) for path in files}
    logs, plans = {}, []
    with TemporaryDirectory() as scratch:
        for run in runs:
            log = _finished_log(subject, run)
            whole = _artifact(log)
            if retention == "hash-only":
                write_withheld(log, log := Path(scratch, "run.jsonl"))
            history = History(log, withheld=retention == "hash-only")
            plans.append(history.fold().plan)
            logs[run] = SealedLog(entries=history.length, chain=history.last.chain.decode(), sha3_256=whole.sha3_256)
            with replacing(report := log.with_name("report.json")) as file:
                file.write(build_report(history).to_json().encode())
            artifacts |= {log_path(run): log, report_path(run): report}
        certificate = Certificate(
            schema="pact.seal/v1",
            kind=subject.kind,
            subject=subject.name,
            pact=__version__,
            retention=retention,
            reducer=reducer_digest(),
            checks={family: found for family, found in check_digests(plans).items() if found},
            logs=logs,
            artifacts={path: _artifact(file) for path, file in sorted(artifacts.items())},
        )
        sealed = _seal_to_extend(subject.seal, certificate).signed(signer)
        if bundle:
            with replacing(bundle) as file:
                write_bundle(file, sealed, artifacts)
    if retention == "complete":
        with replacing(subject.seal) as file:
            file.write(sealed.to_json().encode())
    return sealed


def countersign(bundle: Path, signer: Signer, output: Path | None = None) -> Seal:
    """Adds a signature to a bundle that is whole."""
    with opened_bundle(bundle) as exhibit:
        before = read_seal(exhibit)
        if flaw := before if not isinstance(before, Seal) else next(check_integrity(exhibit, before), None):
            raise refusal(f"{bundle}: {flaw.place}", flaw.cause, "bad-bundle", "ask its sender for it again")
        assert isinstance(before, Seal)
        sealed = before.signed(signer)
        with replacing(output or bundle) as file:
            write_bundle(file, sealed, {path: exhibit.artifact(path) for path in sealed.certificate.artifacts})
    return sealed


def _finished_log(subject: Subject, run: str) -> Path:
    if not (log := subject.store.log(run)).is_file():
        fix = "seal it where it was made, or name that store with `--store`; `pact grid fetch` brings a cluster's run"
        raise refusal(f"run {run}", "it is not in the store", "unknown-run", fix)
    if is_being_written(log):
        raise refusal(f"run {run}", "it is still running", "run-locked", "wait for it to end")
    return log


def _artifact(path: Traversable) -> Artifact:
    try:
        with path.open("rb") as file:
            return Artifact.of(file)
    except OSError as error:
        fix = "run the campaign again" if path.name == CAMPAIGN_RESULT else "restore it"
        raise refusal(str(path), f"cannot read it: {error.strerror}", "unreadable", fix) from None


def _seal_to_extend(path: Path, certificate: Certificate) -> Seal:
    with suppress(OSError, ValidationError):
        if (before := Seal.model_validate_json(path.read_bytes())).certificate == certificate and before.signers():
            return before
    return Seal(certificate=certificate)


def _contents(subject: Subject) -> tuple[list[str], list[str]]:
    """What the seal must cover: the runs that its subject rests on, and its other artifacts."""
    if subject.kind == "run":
        return [subject.name], []
    if subject.kind == "lock":
        if (lock := read_lock(subject.root)) is None:
            raise refusal(LOCK, "there is none", "unreadable", "run `pact resolve`")
        named = (run for each in lock.bindings for run in (each.run, each.baseline.run if each.baseline else None))
        return sorted(set(filter(None, named))), [f"workspace/{LOCK}"]
    record = _campaign_record(subject.root / CAMPAIGNS / f"{subject.name}.yaml")
    runs = [search.test_run for search in record.searches if search.test_run]
    files = [f"workspace/{CAMPAIGNS}/{subject.name}.yaml"]
    if runs and (result := subject.store.attached(runs[0], "campaign")):
        files = [f"workspace/{name}" for name in Campaign.model_validate_json(result).files]
    return runs, files + [f"runs/{run}/{CAMPAIGN_RESULT}" for run in runs[:1]]


def _campaign_record(path: Path) -> CampaignRecord:
    faults: list[Diagnostic] = []
    with open_text(path, str(path)) as file:
        record = validate(read_yaml(file.read(), str(path)), CampaignRecord, faults)
    if record is None:
        raise PactError(*faults)
    return record
