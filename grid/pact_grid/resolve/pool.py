"""Which candidates an agent has, and which of them the catalogue alone rules out."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from pact.ir.agent import BASE, split_pin
from pact.ir.contract import Contract
from pact.ir.model import Model
from pact.ir.precision import DTYPES
from pact.ir.strategy_builder import variant_of
from pact.loader import LoadedWorkspace
from pact_catalog.hosted import described
from pact_catalog.listing import hosted_by, shortfalls
from pact_grid.engines.weights import WeightsError, size_on_disk
from pact_grid.optimize.reflectors import is_same_model, named_models
from pact_grid.plan.embedders import DEFAULT_EMBEDDER, embedder_name
from pact_grid.plan.matrix import Candidate, Selection, candidates
from pact_grid.resolve.estimates import slo_misses
from pact_grid.resolve.result import CandidateName, Exclusion, ResolveRequest

NOT_ON_DISK = "its weights are not on disk, and the workspace does not name it; `--allow-download` fetches them"


@dataclass
class CandidatePool:
    """One agent's candidates, sorted by what the catalogue says of them."""

    candidates: list[Candidate] = field(default_factory=list)
    excluded: list[Exclusion] = field(default_factory=list)
    spare: list[Candidate] = field(default_factory=list)
    """On other models than those that `--model` or a pin names. They can be recommended, never locked."""

    def models(self) -> Iterator[str]:
        """All that trying it may call."""
        pooled = (each for each in (*self.candidates, *self.spare) if not each.remote)
        return (model for each in pooled for model in (each.model, *each.other_models))


def pool_of(
    loaded: LoadedWorkspace, agent: str, selection: Selection, request: ResolveRequest, learned_now: Sequence[str] = ()
) -> CandidatePool:
    """An agent's pool. The variants that this command has `learned_now` are tried even if they may not be locked."""
    embedders = embedder_name(loaded), DEFAULT_EMBEDDER
    on_offer = [name for name in loaded.workspace.matrix.models or loaded.catalog if name not in embedders]
    on_offer += hosted_by(request.allow_providers, "--allow-provider")
    pool, wanted = CandidatePool(), selection.variants or loaded.workspace.matrix.variants
    selection = replace(selection, variants=[*wanted, *learned_now] if wanted else ())
    own = _pins(loaded, agent)
    for candidate in candidates(loaded, replace(selection, models=[*selection.models, *own, *on_offer]), agent):
        asked = selection.models or ([candidate.pinned] if candidate.pinned else on_offer)
        learned = variant_of(loaded.workspace, agent, candidate.variant).learned
        if not candidate.strategy.needs_model:
            # It runs on no model of the matrix, and so `--model` leaves it out only where it was not asked for.
            is_for_them = learned and learned.model in selection.models
            asked = [candidate.model] if selection.variants or is_for_them or not selection.models else asked
        elif learned and learned.model != candidate.model and not selection.models:
            continue
        reasons = list(_objections(loaded, candidate, selection, request))
        if learned and not request.accept_learned and candidate.variant not in learned_now:
            reasons.append("it is a learned variant; `--accept-learned` lets it be locked")
        if candidate.remote or candidate.model in asked:
            if candidate.pinned not in (None, candidate.model):
                reasons.insert(0, f"the strategy is pinned to exactly `{candidate.pinned}`")
            if reasons:
                pool.excluded.append(Exclusion(**CandidateName.names_of(candidate), reasons=tuple(reasons)))
            else:
                pool.candidates.append(candidate)
        elif request.recommend and candidate.model in on_offer and not reasons:
            pool.spare.append(replace(candidate, pinned=None))
    return pool


def may_download(loaded: LoadedWorkspace, model: str, selection: Selection, request: ResolveRequest) -> bool:
    return request.allow_download or model in selection.models or model in named_models(loaded)


def unnamed_on_disk(loaded: LoadedWorkspace, pooled: Iterable[str], selection: Selection) -> list[str]:
    """Those of a pool's models that neither the workspace nor the command names, and that PACT would serve."""
    named = {*named_models(loaded), *selection.models}
    unnamed = (name for name in dict.fromkeys(pooled) if name in loaded.catalog and name not in named)
    return [name for name in unnamed if loaded.catalog[name].weights]


def _pins(loaded: LoadedWorkspace, agent: str) -> list[str]:
    names = (BASE, *loaded.workspace.agents[agent].variants)
    written = (split_pin(variant_of(loaded.workspace, agent, name).model or "") for name in names)
    return [model for model, pinned in written if pinned]


def _unfit(contract: Contract, model: Model | None, request: ResolveRequest) -> Iterator[str]:
    for place, predicate in (("contract.capabilities", contract.capabilities), ("--where", request.where)):
        yield from (f"{place}: {reason}" for reason in shortfalls(model, predicate, request.strict))
    if contract.hardware and not (model and model.weights):
        yield "contract.hardware: we do not serve it, so its memory cannot be measured"


def _objections(
    loaded: LoadedWorkspace, candidate: Candidate, selection: Selection, request: ResolveRequest
) -> Iterator[str]:
    contract = loaded.workspace.agents[candidate.agent].contract
    model = None if candidate.remote else described(loaded.catalog[candidate.model])
    yield from _unfit(contract, model, request)
    if model is None:
        return
    for name in (each for each in candidate.escalates_to if each in candidate.other_models):
        later = described(loaded.catalog[name])
        yield from (f"it hands on to `{name}`; {reason}" for reason in _unfit(contract, later, request))
        if name == candidate.model:
            yield "it would hand on to the model that it runs on"
    if not candidate.strategy.needs_model:
        return
    if model.host:
        yield "it is a host's, and no host binds it"
    is_quantised = candidate.precision not in (None, *DTYPES)
    if request.baseline and not is_quantised and is_same_model(loaded, candidate.model, request.baseline):
        yield "it is the baseline"
    if not candidate.strategy.answers_by_example:  # There the model sees only some inputs.
        yield from slo_misses(loaded, candidate, model, request.strict)
    if model.weights and not may_download(loaded, candidate.model, selection, request):
        try:
            if size_on_disk(model.weights, model.revision) is None:
                yield NOT_ON_DISK
        except WeightsError as error:
            yield str(error)
