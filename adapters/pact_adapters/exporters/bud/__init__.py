"""Bud's manifests and registry records."""

from pact_adapters.exporters.bud.manifest import BudManifestExporter
from pact_adapters.exporters.bud.record import BudRecordExporter

__all__ = ["BudManifestExporter", "BudRecordExporter"]
