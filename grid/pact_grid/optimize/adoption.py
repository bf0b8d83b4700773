"""An accepted winner as a variant of the workspace: its name, its file, and the writing of a campaign's files."""

import difflib
import re
from collections.abc import Iterable

from pact.edits import editing
from pact.errors import refusal
from pact.ir.agent import Variant, split_pin
from pact.ir.learning import Edit, Learned
from pact.ir.strategy_builder import variant_of
from pact.loader import LoadedWorkspace
from pact.loader.yaml_text import as_yaml
from pact.portable import unused
from pact_grid.optimize import journal
from pact_grid.optimize.edits import variant_for
from pact_grid.optimize.result import Campaign, OptimizeRequest, TargetOutcome, variant_file
from pact_grid.optimize.setup import CampaignSetup
from pact_grid.store.store import Store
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
    path = variant_file(setup.agent, name)
    diff = "".join(difflib.unified_diff(_shown(baseline), _shown(whole), outcome.baseline, path))
    text = as_yaml({"learned": learned.data(), **variant.data()})
    return outcome.model_copy(update={"variant": name, "diff": diff}), {path: text}


def _shown(variant: Variant) -> list[str]:
    return as_yaml({name: value for name, value in variant.data().items() if name != "learned"}).splitlines(True)


def add_files(loaded: LoadedWorkspace, store: Store, request: OptimizeRequest, result: Campaign) -> None:
    """Writes a finished campaign's files into the workspace, and marks it finished. An error undoes them all.

    After a kill, `finish_adding` writes the rest. Until then, each variant is either missing, or whole and on record.
    """
    paths = {name: (loaded.root / name).resolve() for name in result.files}
    for name in (name for name, path in paths.items() if not path.is_relative_to(loaded.root)):
        raise refusal(name, "this lies outside the workspace", "bad-name", "run the campaign again")
    entry = journal.JournalEntry(campaign=result.campaign, workspace=loaded.digest, request=request)
    result.keep_in(store)
    journal.keep(store, entry.model_copy(update={"result": result}))
    with editing() as edit:
        # The record goes first, since it tells later campaigns that a winner has taken the test.
        for name in sorted(paths, key=lambda name: not name.startswith("campaigns/")):
            if not (paths[name].is_file() and paths[name].read_bytes() == result.files[name].encode()):
                edit.create(paths[name], result.files[name])
    journal.keep(store, entry.model_copy(update={"finished": True}))


def finish_adding(loaded: LoadedWorkspace, store: Store, request: OptimizeRequest) -> Campaign | None:
    """Ends the campaign for `request` that was killed in `add_files`, if there is one, and gives its result."""
    for entry in journal.entries(store):
        is_ours = entry.workspace == loaded.digest or entry.campaign in loaded.workspace.campaigns
        if entry.result and entry.request == request and is_ours:
            add_files(loaded, store, request, entry.result)
            return entry.result
    return None
