"""`pact verify`: checks a seal's integrity, its signers and its claims, each apart from the others."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from pact.errors import PactError
from pact.evidence.trust import TrustPolicy
from pact_grid.coordinator.progress import Progress
from pact_grid.evidence.certificate import SEAL, Certificate, Seal, log_path, report_path
from pact_grid.evidence.claims import ReplayedRun, check_claims, check_report
from pact_grid.evidence.code_digests import check_digests
from pact_grid.evidence.findings import ReportedFinding, SealFinding, Status, Verification
from pact_grid.evidence.integrity import check_integrity, read_seal
from pact_grid.evidence.replaying import MOST_FINDINGS, PinnedCode, audit
from pact_grid.evidence.sealed_files import SealedFiles
from pact_grid.protocol.axes import CELL_AXES
from pact_grid.protocol.pace import Countdown
from pact_grid.protocol.plan import Plan
from pact_grid.protocol.text import clipped
from pact_grid.resolve.lock import FILE as LOCK
from pact_grid.resolve.lock import Lock
from pact_grid.results.history import History
from pact_grid.results.report import Report
from pact_grid.results.report_builder import build_report

HASH_ONLY = (
    "prompts, cases and answers are withheld, so nothing shows what was asked, what was answered, or that any mark is "
    "right; only that the verdicts follow from the marks, and that the signer is bound to one whole log"
)
_SHOWN = {
    *(*CELL_AXES, "verdict", "score", "interval", "min_score", "proven"),
    *("reasons", "doubts", "cases", "errors", "pending", "violations", "weighted_score", "dimensions", "test_looks"),
}


def verify(
    exhibit: SealedFiles, policy: TrustPolicy | None = None, folder: Path = Path(), progress: Progress | None = None
) -> Verification:
    """Checks a seal, and replays the runs in it.

    It calls no model or tool, and runs no code but PACT's and the files below `folder` that `policy` pins.
    """
    seal, replays = read_seal(exhibit), _Replays(exhibit, policy, folder, progress or Progress())
    if isinstance(seal, Seal):
        integrity, authorization = [*check_integrity(exhibit, seal)], [*_objections(seal, policy)]
        semantic = [*replays.findings(seal.certificate)] if not integrity else [_not_examined("it is not whole")]
        about = seal.certificate.model_dump(include={"kind", "retention", "reducer", "checks"})
        about["signers"] = seal.signers() or ()
    else:
        integrity, about = [seal], {}
        authorization = semantic = [_not_examined("it has no seal to read")]
    facts = {"integrity": integrity, "authorization": authorization, "semantic": semantic}
    statuses = {fact: _status(findings) for fact, findings in facts.items()}
    worst = _status([*integrity, *authorization, *semantic])
    remarks = [
        ReportedFinding.model_validate({"fact": fact, **each._asdict()})
        for fact, findings in facts.items()
        for each in sorted(findings, key=lambda each: each.status != "failed")[:MOST_FINDINGS]
    ]
    reports = [run.report for run in replays.runs.values() if statuses["semantic"] != "failed"]
    return Verification.model_validate(
        {
            "schema": "pact.verification/v1",
            **statuses,
            "adoption": {"ok": "trusted", "unverifiable": "unverifiable", "failed": "rejected"}[worst],
            "findings": remarks,
            "subject": exhibit.label,
            **about,
            "replayed": replays.trials,
            "cells": [
                cell.model_dump(include=_SHOWN) | {"run": report.run, "proven_in_lock": replays.proofs.get(report.run)}
                for report in reports
                for cell in report.cells
            ],
            "warnings": [*dict.fromkeys(text for report in reports for text in report.warnings)],
        }
    )


def _status(findings: Sequence[SealFinding]) -> Status:
    return "failed" if any(each.status == "failed" for each in findings) else "unverifiable" if findings else "ok"


def _not_examined(why: str) -> SealFinding:
    return SealFinding("", f"not examined, as {why}", "unverifiable")


def _objections(seal: Seal, policy: TrustPolicy | None) -> Iterator[SealFinding]:
    if policy is None:
        yield SealFinding("", "you have named nobody whom you trust; pass `--trust KEY.pub`", "unverifiable")
    elif (keys := seal.signers()) is None:
        yield SealFinding(SEAL, "a signature does not hold")
    elif objection := policy.objection(keys):
        yield SealFinding(SEAL, objection)


@dataclass
class _Replays:
    """Replays a seal's runs, and keeps what they give."""

    exhibit: SealedFiles
    policy: TrustPolicy | None
    folder: Path
    progress: Progress
    trials: int = 0
    runs: dict[str, ReplayedRun] = field(default_factory=dict)
    proofs: dict[str | None, bool] = field(default_factory=dict)
    """Whether a lock calls each binding proven, by its run. Its proof is not the run's own."""

    def findings(self, certificate: Certificate) -> Iterator[SealFinding]:
        place = SEAL
        try:
            plans = [self._history(certificate, run).plan for run in certificate.logs]
            if obstacles := [*self._obstacles(certificate, plans)]:
                yield from (SealFinding(SEAL, cause, "unverifiable") for cause in obstacles)
                return
            for run in certificate.logs:
                place = log_path(run)
                yield from self._run(certificate, run)
            place = certificate.subject
            yield from check_claims(certificate, self.exhibit.artifact, self.runs)
            if certificate.kind == "lock":
                lock = Lock.model_validate_json(self.exhibit.artifact(f"workspace/{LOCK}").read_bytes())
                self.proofs = {each.run: each.proven for each in lock.bindings}
        except PactError as error:
            yield SealFinding(place, error.diagnostics[0].cause)
        except Exception as error:
            # The signer may have written anything, in any shape.
            yield SealFinding(place, f"it is not what PACT writes ({type(error).__name__}: {clipped(str(error), 200)})")

    def _history(self, certificate: Certificate, run: str) -> History:
        return History(self.exhibit.artifact(log_path(run)), withheld=certificate.retention == "hash-only")

    def _obstacles(self, certificate: Certificate, plans: Sequence[Plan]) -> Iterator[str]:
        """Why the runs are not replayed at all."""
        reducers, checks = (self.policy.reducers, self.policy.checks) if self.policy else (None, None)
        if reducers is not None and certificate.reducer not in reducers:
            yield f"your policy does not pin its reducer, {certificate.reducer}"
        for family, ours in check_digests(plans).items():
            if ours is None:
                yield f"the check `{family}` is not installed here"
            elif checks is not None and (theirs := certificate.checks.get(family)) not in checks:
                yield f"your policy does not pin the code of the check `{family}`, {theirs}"

    def _run(self, certificate: Certificate, run: str) -> Iterator[SealFinding]:
        path = log_path(run)
        if certificate.retention == "hash-only":
            history = self._history(certificate, run).fold()
            yield SealFinding(path, HASH_ONLY, "unverifiable")
        else:
            code = PinnedCode(self.folder, (self.policy and self.policy.checks) or ())
            countdown = Countdown(self.progress.say, f"replaying run {run}")
            reached = partial(countdown.reach, total=certificate.logs[run].entries)
            found = audit(self.exhibit.artifact(path), path, code, certificate.checks, reached)
            history, self.trials = found.history, self.trials + found.replayed
            yield from found.findings
        if (history.run, history.last.chain.decode()) != (run, certificate.logs[run].chain):
            yield SealFinding(path, "it is the log of another run than the certificate says")
        self.runs[run] = ReplayedRun(history, report := build_report(history))
        stated = Report.model_validate_json(self.exhibit.artifact(report_path(run)).read_bytes())
        yield from check_report(report_path(run), stated, Report.model_validate_json(report.to_json()))
