"""The public Python API. Each command is one of these functions, printed. They raise `PactError` for bad input.

The imports below are the one list of public names. Type checkers and editors read them as they stand (`x as x` is how
a typed module exports a name). At run time each is imported on first use, so that a command loads only what it needs.
"""

import ast
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pact.errors import PactError as PactError
    from pact.evidence.keys import Signer as Signer
    from pact.evidence.keys import keygen as keygen
    from pact.evidence.keys import read_signer as read_signer
    from pact.evidence.trust import TrustPolicy as TrustPolicy
    from pact.evidence.trust import read_trust as read_trust
    from pact.exchange.loss import LossReport as LossReport
    from pact.ir.document import Document as Document
    from pact.ir.model import Model as Model
    from pact.ir.settings import Settings as Settings
    from pact.loader.hosts import Host as Host
    from pact.loader.loading import LoadedWorkspace as LoadedWorkspace
    from pact.loader.validation import validate_flags as validate_flags
    from pact.packs.archive import Pack as Pack
    from pact.packs.exporting import ExportedPack as ExportedPack
    from pact.packs.exporting import export_pack as export_pack
    from pact.packs.importing import ImportedPack as ImportedPack
    from pact.packs.importing import import_pack as import_pack
    from pact.packs.index import PackIndex as PackIndex
    from pact.packs.members import SizeLimits as SizeLimits
    from pact.packs.packer import PackOrder as PackOrder
    from pact.packs.review import ExternalAccess as ExternalAccess
    from pact.packs.verification import PackReader as PackReader
    from pact.packs.verification import VerifiedPack as VerifiedPack
    from pact.packs.verification import verify_pack as verify_pack
    from pact.verdicts.tally import Outcome as Outcome
    from pact.verdicts.tally import Tally as Tally
    from pact_catalog import built_in_models as built_in_models
    from pact_catalog.listing import CatalogRow as CatalogRow
    from pact_grid.asking import AskResult as AskResult
    from pact_grid.asking import Chat as Chat
    from pact_grid.asking import ask as ask
    from pact_grid.asking import open_chat as open_chat
    from pact_grid.asking import resume_ask as resume_ask
    from pact_grid.asking import resume_hints as resume_hints
    from pact_grid.asking.conversations import Conversation as Conversation
    from pact_grid.asking.conversations import read_conversation as read_conversation
    from pact_grid.asking.conversations import save_conversation as save_conversation
    from pact_grid.asking.pauses import Decision as Decision
    from pact_grid.authoring.calibration import Calibration as Calibration
    from pact_grid.authoring.calibration import check_judges as check_judges
    from pact_grid.authoring.checking import WorkspaceCheck as WorkspaceCheck
    from pact_grid.authoring.checking import check_workspace as check_workspace
    from pact_grid.authoring.diagnosis import Diagnosis as Diagnosis
    from pact_grid.authoring.doctor import diagnose as diagnose
    from pact_grid.authoring.engines import EngineStatus as EngineStatus
    from pact_grid.authoring.engines import install_engine as install_engine
    from pact_grid.authoring.engines import list_engines as list_engines
    from pact_grid.authoring.engines import show_engines as show_engines
    from pact_grid.authoring.explaining import Explanation as Explanation
    from pact_grid.authoring.explaining import explain as explain
    from pact_grid.authoring.figures import RecordedFigures as RecordedFigures
    from pact_grid.authoring.figures import record_figures as record_figures
    from pact_grid.authoring.labelling import Labelled as Labelled
    from pact_grid.authoring.labelling import label as label
    from pact_grid.authoring.loops import BuiltInLoop as BuiltInLoop
    from pact_grid.authoring.loops import built_in_loops as built_in_loops
    from pact_grid.authoring.otlp_export import export_spans as export_spans
    from pact_grid.authoring.otlp_export import spans_of as spans_of
    from pact_grid.authoring.promotion import Promoted as Promoted
    from pact_grid.authoring.promotion import promote_traces as promote_traces
    from pact_grid.authoring.promotion import promote_trials as promote_trials
    from pact_grid.authoring.recording import Recordings as Recordings
    from pact_grid.authoring.recording import record as record
    from pact_grid.authoring.reshaping import Reshaped as Reshaped
    from pact_grid.authoring.reshaping import collapse as collapse
    from pact_grid.authoring.reshaping import explode as explode
    from pact_grid.authoring.scaffolding import SCHEMAS as SCHEMAS
    from pact_grid.authoring.scaffolding import init as init
    from pact_grid.authoring.scaffolding import refresh_schemas as refresh_schemas
    from pact_grid.authoring.terminal import show_calibration as show_calibration
    from pact_grid.authoring.terminal import show_findings as show_findings
    from pact_grid.authoring.terminal import show_labelled as show_labelled
    from pact_grid.authoring.terminal import show_promoted as show_promoted
    from pact_grid.authoring.terminal import show_recordings as show_recordings
    from pact_grid.authoring.trace_text import show_trace as show_trace
    from pact_grid.authoring.tracing import Trace as Trace
    from pact_grid.authoring.tracing import trace as trace
    from pact_grid.capture.capturing import Captured as Captured
    from pact_grid.capture.capturing import capture as capture
    from pact_grid.capture.terminal import show_captured as show_captured
    from pact_grid.conformance.matrix import conformance_sections as conformance_sections
    from pact_grid.conformance.result import Conformance as Conformance
    from pact_grid.conformance.suite import ConformScope as ConformScope
    from pact_grid.conformance.suite import conform as conform
    from pact_grid.coordinator.execution import Options as Options
    from pact_grid.coordinator.limits import Budget as Budget
    from pact_grid.coordinator.progress import Progress as Progress
    from pact_grid.discovery import Discovery as Discovery
    from pact_grid.discovery import discover as discover
    from pact_grid.evidence.certificate import Seal as Seal
    from pact_grid.evidence.findings import Verification as Verification
    from pact_grid.evidence.sealed_files import SealedFiles as SealedFiles
    from pact_grid.evidence.sealed_files import Subject as Subject
    from pact_grid.evidence.sealed_files import opened_bundle as opened_bundle
    from pact_grid.evidence.sealing import seal as seal
    from pact_grid.evidence.terminal import show_verification as show_verification
    from pact_grid.evidence.verifying import verify as verify
    from pact_grid.exchange.exporting import ExportChoice as ExportChoice
    from pact_grid.exchange.exporting import ExportedAgent as ExportedAgent
    from pact_grid.exchange.exporting import export_agent as export_agent
    from pact_grid.exchange.exporting import save_export as save_export
    from pact_grid.exchange.importing import import_source as import_source
    from pact_grid.exchange.packs import InspectedPack as InspectedPack
    from pact_grid.exchange.packs import SignedPack as SignedPack
    from pact_grid.exchange.packs import check_index as check_index
    from pact_grid.exchange.packs import check_pack as check_pack
    from pact_grid.exchange.packs import inspect_pack as inspect_pack
    from pact_grid.exchange.packs import install_pack as install_pack
    from pact_grid.exchange.packs import pack_from_index as pack_from_index
    from pact_grid.exchange.packs import parse_size as parse_size
    from pact_grid.exchange.packs import save_index as save_index
    from pact_grid.exchange.packs import save_pack as save_pack
    from pact_grid.exchange.packs import sign_pack as sign_pack
    from pact_grid.exchange.packs import take_pack as take_pack
    from pact_grid.exchange.training import TrainingExport as TrainingExport
    from pact_grid.exchange.training import export_training as export_training
    from pact_grid.measure.measuring import measure as measure
    from pact_grid.measure.on_nodes import measure_on_nodes as measure_on_nodes
    from pact_grid.measure.planning import MeasureConditions as MeasureConditions
    from pact_grid.measure.records import Measurement as Measurement
    from pact_grid.measure.terminal import show_measurements as show_measurements
    from pact_grid.optimize.campaign import optimize as optimize
    from pact_grid.optimize.journal import JournalEntry as JournalEntry
    from pact_grid.optimize.result import Campaign as Campaign
    from pact_grid.optimize.result import OptimizeRequest as OptimizeRequest
    from pact_grid.optimize.terminal import show_campaign as show_campaign
    from pact_grid.page.formats import save_report as save_report
    from pact_grid.page.formats import write_report as write_report
    from pact_grid.plan.estimate import Estimate as Estimate
    from pact_grid.plan.matrix import Selection as Selection
    from pact_grid.project.agents import BoundAgent as BoundAgent
    from pact_grid.project.agents import ask_agent as ask_agent
    from pact_grid.project.agents import bind_agent as bind_agent
    from pact_grid.project.catalog import ModelDescription as ModelDescription
    from pact_grid.project.catalog import describe_model as describe_model
    from pact_grid.project.catalog import list_catalog as list_catalog
    from pact_grid.project.on_cluster import conform_on_cluster as conform_on_cluster
    from pact_grid.project.on_cluster import measure_on_cluster as measure_on_cluster
    from pact_grid.project.on_cluster import optimize_on_cluster as optimize_on_cluster
    from pact_grid.project.on_cluster import resolve_on_cluster as resolve_on_cluster
    from pact_grid.project.programs import exec_program as exec_program
    from pact_grid.project.project import Project as Project
    from pact_grid.project.pruning import Pruned as Pruned
    from pact_grid.project.pruning import prune as prune
    from pact_grid.project.resuming import find_resumable as find_resumable
    from pact_grid.project.resuming import resume_target as resume_target
    from pact_grid.project.seals import seal_target as seal_target
    from pact_grid.project.seals import verify_target as verify_target
    from pact_grid.protocol.plan import Plan as Plan
    from pact_grid.report.catalog import entry_json as entry_json
    from pact_grid.report.catalog import show_entries as show_entries
    from pact_grid.report.catalog import show_entry as show_entry
    from pact_grid.report.diff import Diff as Diff
    from pact_grid.report.diff import diff_runs as diff_runs
    from pact_grid.report.diff import run_before as run_before
    from pact_grid.report.diff_text import diff_sections as diff_sections
    from pact_grid.report.listings import show_rows as show_rows
    from pact_grid.report.listings import show_runs as show_runs
    from pact_grid.report.run_records import run_records as run_records
    from pact_grid.report.sections import Sections as Sections
    from pact_grid.report.slices import SliceCase as SliceCase
    from pact_grid.report.slices import slice_cases as slice_cases
    from pact_grid.report.slices import slice_columns as slice_columns
    from pact_grid.report.slices import sliced as sliced
    from pact_grid.report.terminal import estimate_line as estimate_line
    from pact_grid.report.terminal import show_estimate as show_estimate
    from pact_grid.report.terminal import show_report as show_report
    from pact_grid.resolve.lock import Lock as Lock
    from pact_grid.resolve.lock import read_lock as read_lock
    from pact_grid.resolve.resolver import resolve as resolve
    from pact_grid.resolve.result import Resolution as Resolution
    from pact_grid.resolve.result import ResolveRequest as ResolveRequest
    from pact_grid.resolve.staleness import stale_parts as stale_parts
    from pact_grid.resolve.terminal import show_resolution as show_resolution
    from pact_grid.results.report import Report as Report
    from pact_grid.runner.runs import plan_grid as plan_grid
    from pact_grid.runner.runs import resume_grid as resume_grid
    from pact_grid.runner.runs import run_grid as run_grid
    from pact_grid.store.listing import RunSummary as RunSummary
    from pact_grid.store.sql import query as query
    from pact_grid.store.store import Store as Store
    from pact_grid.submit.remote_runs import RemoteRun as RemoteRun
    from pact_grid.submit.remote_runs import RemoteStatus as RemoteStatus
    from pact_grid.submit.remote_runs import require_portable as require_portable
    from pact_grid.submit.remote_runs import submit_grid as submit_grid
    from pact_grid.submit.submissions import Submissions as Submissions
    from pact_grid.workspaces import open_workspace as open_workspace
else:

    def __getattr__(name: str) -> object:
        if name == "__all__":
            return sorted(_modules())
        if name not in _modules():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_modules()[name]), name)


def __dir__() -> list[str]:
    return sorted(_modules())


@cache
def _modules() -> dict[str, str]:
    """The module of each public name, read from this file's own imports."""
    source = ast.parse(Path(__file__).read_bytes())
    block = next(node for node in source.body if isinstance(node, ast.If))
    imports = (node for node in block.body if isinstance(node, ast.ImportFrom))
    return {alias.name: node.module for node in imports if node.module for alias in node.names}
