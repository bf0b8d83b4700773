"""`pact check`: what a workspace that has loaded holds, and what looks like an oversight in it."""

from dataclasses import dataclass

from pact.ir.agent import BASE
from pact.loader import LoadedWorkspace
from pact_grid.plan.plan_warnings import unfilled_placeholders, unreachable_answers, untested


@dataclass(frozen=True)
class WorkspaceCheck:
    """The agents of a valid workspace, and warnings about it. Its suites and files are in `LoadedWorkspace`."""

    variants: dict[str, list[str]]
    """By agent."""
    warnings: list[str]


def check_workspace(loaded: LoadedWorkspace) -> WorkspaceCheck:
    """Looks for what is valid and probably not meant. Faults have been raised already, by `open_workspace`."""
    variants = {name: [BASE, *sorted(agent.variants)] for name, agent in loaded.workspace.agents.items()}
    unfilled = (
        text for name in variants for each in variants[name] for text in unfilled_placeholders(loaded, name, each)
    )
    return WorkspaceCheck(
        variants, [*unreachable_answers(loaded, variants), *untested(loaded), *dict.fromkeys(unfilled)]
    )
