"""An accepted winner as a variant of the workspace: its name, its file, and how it differs from the baseline."""

import difflib
import re
from collections.abc import Iterable

from pact.ir.agent import Variant, split_pin
from pact.ir.learning import Edit, Learned
from pact.ir.strategy_builder import variant_of
from pact.loader.yaml_text import as_yaml
from pact.portable import unused
from pact_grid.optimize.edits import variant_for
from pact_grid.optimize.result import TargetOutcome
from pact_grid.optimize.setup import CampaignSetup
from pact_grid.workspaces import with_agent


def variant_name(setup: CampaignSetup, model: str, adopted: Iterable[str]) -> str:
    """A name for the winner that is none of the agent's, nor of those `adopted` for the campaign's other targets."""
    request, plain = setup.request, _plain(model)
    stem = f"{request.name}-{plain}" if request.name and len(setup.models) > 1 else request.name
    stem = stem or f"{request.optimizer}-{_plain(request.escalate_to or model)}"
    return unused(stem, (*setup.loaded.workspace.agents[setup.agent].variants, *adopted))


def _plain(model: str) -> str:
    return re.sub(r"[^\w.-]+", "-", model)


def adopt(
    setup: CampaignSetup, winner: Edit, name: str, outcome: TargetOutcome, campaign: str, reflector: str | None
) -> tuple[TargetOutcome, dict[str, str]]:
    """`outcome` with the new variant, and that variant's file, which records how it was learned. It writes nothing."""
    assert outcome.before and outcome.after and outcome.comparison
    learned = Learned(
        campaign=campaign,
        optimizer=setup.request.optimizer,
        model=outcome.model,
        reflector=reflector,
        baseline=outcome.baseline,
        suite=setup.suite,
        split=setup.split.digest,
        test_cases=outcome.comparison.cases,
        score_before=round(outcome.before.score or 0, 4),
        score_after=round(outcome.after.score or 0, 4),
        p_value=float(f"{outcome.comparison.p_value:.3g}"),
        flags=outcome.flags,
        escalated=round(outcome.fit.escalated, 4) if outcome.fit else None,
    )
    baseline = variant_of(setup.loaded.workspace, setup.agent, outcome.baseline)
    variant = variant_for(setup.loaded.written, setup.agent, outcome.baseline, winner)
    if split_pin(baseline.model or "")[0] != outcome.model:
        variant = variant.model_copy(update={"model": outcome.model})
    whole = variant_of(with_agent(setup.loaded, setup.agent, variants={name: variant}).workspace, setup.agent, name)
    path = f"agents/{setup.agent}/variants/{name}.yaml"
    diff = "".join(difflib.unified_diff(_shown(baseline), _shown(whole), outcome.baseline, path))
    text = as_yaml({"learned": learned.data(), **variant.data()})
    return outcome.model_copy(update={"variant": name, "diff": diff}), {path: text}


def _shown(variant: Variant) -> list[str]:
    return as_yaml({name: value for name, value in variant.data().items() if name != "learned"}).splitlines(True)
