"""The public Python API. Each command is one of these functions, printed. They raise `PactError` for bad input."""

from pact.errors import PactError
from pact.evidence.keys import keygen, read_signer
from pact.evidence.trust import TrustPolicy, read_trust
from pact.loader.hosts import Host
from pact.packs.exporting import export_pack
from pact.packs.importing import import_pack
from pact.packs.packer import PackOrder
from pact.packs.verification import PackReader, verify_pack
from pact_catalog import built_in_models
from pact_grid.asking import ask
from pact_grid.authoring.reshaping import collapse, explode
from pact_grid.conformance.suite import ConformScope, conform
from pact_grid.coordinator.execution import Options
from pact_grid.coordinator.limits import Budget
from pact_grid.discovery import discover
from pact_grid.evidence.sealed_files import Subject, opened_bundle
from pact_grid.evidence.sealing import seal
from pact_grid.evidence.verifying import verify
from pact_grid.exchange.exporting import ExportChoice, export_agent
from pact_grid.exchange.importing import import_source
from pact_grid.measure.measuring import measure
from pact_grid.optimize.campaign import optimize
from pact_grid.optimize.result import OptimizeRequest
from pact_grid.page.formats import write_report
from pact_grid.plan.matrix import Selection
from pact_grid.report.diff import diff_runs
from pact_grid.resolve.lock import read_lock
from pact_grid.resolve.resolver import resolve
from pact_grid.resolve.result import ResolveRequest
from pact_grid.resolve.staleness import stale_parts
from pact_grid.results.report import Report
from pact_grid.runner.runs import plan_grid, resume_grid, run_grid
from pact_grid.store.sql import query
from pact_grid.store.store import Store
from pact_grid.submit.remote_runs import RemoteRun, submit_grid
from pact_grid.workspaces import open_workspace

__all__ = [
    "Budget",
    "ConformScope",
    "ExportChoice",
    "Host",
    "OptimizeRequest",
    "Options",
    "PackOrder",
    "PackReader",
    "PactError",
    "RemoteRun",
    "Report",
    "ResolveRequest",
    "Selection",
    "Store",
    "Subject",
    "TrustPolicy",
    "ask",
    "built_in_models",
    "collapse",
    "conform",
    "diff_runs",
    "discover",
    "explode",
    "export_agent",
    "export_pack",
    "import_pack",
    "import_source",
    "keygen",
    "measure",
    "open_workspace",
    "opened_bundle",
    "optimize",
    "plan_grid",
    "query",
    "read_lock",
    "read_signer",
    "read_trust",
    "resolve",
    "resume_grid",
    "run_grid",
    "seal",
    "stale_parts",
    "submit_grid",
    "verify",
    "verify_pack",
    "write_report",
]
