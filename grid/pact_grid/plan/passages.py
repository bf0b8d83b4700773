"""Refuses a suite that grades retrieved passages, where nothing would give it any."""

from pact.errors import refusal
from pact.evals.cases import case_from
from pact.evals.check import build_check
from pact.ir.agent import BASE
from pact.ir.strategy_builder import strategy_of, variant_of
from pact.loader import LoadedWorkspace


def require_passages(loaded: LoadedWorkspace, agent: str, suite: str) -> None:
    """Raises `PactError` unless a variant of the agent has a retriever, or every case has passages of its own."""
    workspace = loaded.workspace
    checks = [check for check in map(build_check, loaded.bar(suite).checks or ()) if check.reads_passages()]
    variants = (variant_of(workspace, agent, name) for name in (BASE, *workspace.agents[agent].variants))
    strategies = (strategy_of(workspace, agent, variant, loaded.profile) for variant in variants)
    if not checks or any(each.retrievers for strategy in strategies for _, each in strategy.cast()):
        return
    cases = loaded.cases[suite]
    if any(not case_from(cases[at]).fields.get("retrieval_context") for at in range(len(cases))):
        cause = f"`{checks[0].metric}` needs `retrieval_context`: a case has none, and `{agent}` has no retriever"
        fix = "add that column, give the agent `retrievers`, or name the tools that retrieve in `retrieved_by`"
        raise refusal(loaded.tree.place_of(("evals", suite)), cause, "ungradable-case", fix)
