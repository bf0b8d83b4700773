"""Goose's recipes, custom agents and skills."""

from pact_adapters.exporters.goose.markdown import GooseAgent, GooseSkill
from pact_adapters.exporters.goose.recipe import GooseRecipe

__all__ = ["GooseAgent", "GooseRecipe", "GooseSkill"]
