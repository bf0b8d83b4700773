"""Bud's manifests and registry records."""

from pact_adapters.exporters.bud.manifest import BudManifest
from pact_adapters.exporters.bud.record import BudRecord

__all__ = ["BudManifest", "BudRecord"]
