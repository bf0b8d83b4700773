"""Goose's recipes, custom agents and skills."""

from pact_adapters.exporters.goose.markdown import GooseAgentExporter, GooseSkillExporter
from pact_adapters.exporters.goose.recipe import GooseRecipeExporter

__all__ = ["GooseAgentExporter", "GooseRecipeExporter", "GooseSkillExporter"]
