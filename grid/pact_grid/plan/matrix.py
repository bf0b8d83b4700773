"""Which agents, variants, models, precisions, adapters and suites a run crosses."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

from pact.errors import Diagnostic, PactError, Place, refusal, suggestion
from pact.evals.retrieval_check import PassageSet, Retrieved
from pact.harness.events import Passage
from pact.ir.agent import BASE, BUILT_IN_VARIANTS, RAW, split_pin
from pact.ir.precision import BITS, precision_name
from pact.ir.resources import passages_in
from pact.ir.settings import Settings
from pact.ir.strategy import Strategy, below
from pact.ir.strategy_builder import StrategyBuilder, Toolset, strategy_of, variant_of
from pact.ir.target import Remote
from pact.ir.tool import Tool
from pact.loader import LoadedWorkspace
from pact.loader.references import variant_names
from pact.plugins import plugin_names
from pact_grid.plan.embedders import embedder_name
from pact_grid.protocol.plan import REFERENCE, CellKind, cell_kind


@dataclass(frozen=True)
class Selection:
    """What to run. An axis that is given replaces the workspace's `matrix` on that axis."""

    agents: Sequence[str] = ()
    variants: Sequence[str] = ()
    models: Sequence[str] = ()
    adapters: Sequence[str] = ()
    suites: Sequence[str] = ()
    engine: str = "auto"
    settings: Settings | None = None
    fresh: bool = False
    judge: str | None = None
    """Replaces every judge."""
    allowed_tools: Sequence[str] = ()
    """Tools that an eval may call live although they are not read-only, or have a recording."""
    live: bool = False
    """For real use, not an eval: every tool is called live."""
    dry: bool = False
    """To be estimated and not run, so that it needs no key."""
    precisions: Sequence[str] = ()
    """For the models that we serve."""
    cases: Sequence[str] = ()
    """Only the cases with these ids. This and the next two are for `plan_grid` and `run_grid`, and prove nothing."""
    limit: int | None = None
    """At most so many cases of each suite: a fair sample, and the same one each time."""
    failed: bool = False
    """Only the cases that failed or were in error when they were last run."""

    @property
    def narrows_cases(self) -> bool:
        return bool(self.cases or self.failed) or self.limit is not None

    def flags(self) -> list[str]:
        """The command line's flags for it, less those of the axes that a plan's cells show."""
        settings = self.settings.model_dump(mode="json", exclude_unset=True) if self.settings else {}
        settings |= {"stop": settings["stop"][0]} if settings.get("stop") else {}
        settings |= {"extra_body": json.dumps(settings["extra_body"])} if settings.get("extra_body") else {}
        words = [f"--set={name}={'null' if value is None else value}" for name, value in settings.items()]
        words += [f"--engine={self.engine}"] if self.engine != "auto" else []
        words += [f"--precision={precision_name(name)}" for name in self.precisions]
        words += [f"--judge={self.judge}"] if self.judge else []
        return words + [f"--allow-tool={name}" for name in self.allowed_tools]


@dataclass(frozen=True)
class Candidate:
    """A cell, less its suite and before its model is bound."""

    agent: str
    variant: str
    model: str
    adapter: str
    strategy: Strategy
    pinned: str | None = None
    """The model that the strategy allows alone."""
    toolsets: Mapping[str, Toolset] = field(default_factory=dict)
    """Its tools, and each member's by its path."""
    remote: Remote | None = None
    raw: bool = False
    """Whether it is the raw model, under whatever name."""
    default_temperatures: tuple[float, ...] = ()
    """Those in its strategy that the user did not write."""
    precision: str | None = None
    """The one asked for. Without one, the planner chooses."""

    @property
    def kind(self) -> CellKind:
        return cell_kind(model=self.model, adapter=self.adapter)

    @property
    def tools(self) -> dict[str, Tool]:
        """All that it can reach. A member's are named `PATH/NAME`."""
        toolsets = self.toolsets.items()
        return {
            below(path, name): tool
            for path, each in toolsets
            for name, tool in {**each.offered, **each.escapes}.items()
        }

    @property
    def other_models(self) -> list[str]:
        """Those that its members, and the stages of its cascades, name."""
        stages = (stage for _, each in self.strategy.walk() for stage in each.model_stages())
        return list(dict.fromkeys(stage.model for stage in stages if stage.model))

    @property
    def escalates_to(self) -> tuple[str, ...]:
        """The models that its cascades hand on to."""
        named = (stage.to or each.model or self.model for _, each in self.strategy.walk() for stage in each.escalate)
        return tuple(dict.fromkeys(named))


def check_names(loaded: LoadedWorkspace, selection: Selection) -> None:
    workspace = loaded.workspace
    axes: dict[str, tuple[Sequence[str], Collection[str]]] = {
        "agent": (selection.agents, workspace.agents),
        "variant": (selection.variants, variant_names(workspace)),
        "model": (selection.models, loaded.catalog),
        "judge": ([selection.judge] if selection.judge else [], loaded.catalog),
        "precision": ([*map(precision_name, selection.precisions)], BITS),
        "adapter": (selection.adapters, plugin_names("adapters")),
        "suite": (selection.suites, workspace.evals),
        "engine": ([selection.engine], ["auto", *plugin_names("engines")]),
    }
    unknown = [
        Diagnostic(Place(f"--{kind}"), f"unknown {kind} `{name}`", f"unknown-{kind}", suggestion(name, known))
        for kind, (names, known) in axes.items()
        for name in names
        if name not in known
    ]
    if unknown:
        raise PactError(*unknown)


def candidates(loaded: LoadedWorkspace, selection: Selection, agent: str) -> Iterator[Candidate]:
    workspace, matrix = loaded.workspace, loaded.workspace.matrix
    wanted = selection.variants or matrix.variants
    written = (BASE, *sorted(workspace.agents[agent].variants))
    raw = strategy_of(workspace, agent, variant_of(workspace, agent, RAW), loaded.profile, selection.settings)
    for name in dict.fromkeys((*written, *BUILT_IN_VARIANTS)):
        if name not in (wanted or written):
            continue
        variant = variant_of(workspace, agent, name)
        builder = StrategyBuilder(workspace, agent, variant, loaded.profile, selection.settings)
        strategy = builder.strategy
        if variant.remote:
            yield Candidate(agent, name, CellKind.REMOTE.value, CellKind.REMOTE.value, strategy, remote=variant.remote)
            continue
        own, pinned = split_pin(variant.model or "")
        if not strategy.needs_model:
            yield Candidate(agent, name, embedder_name(loaded), REFERENCE, strategy, toolsets=builder.toolsets)
            continue
        if not (models := selection.models or matrix.models or ([own] if own else [])):
            fix = "give it a `model`, list some under `matrix.models`, or pass `--model`"
            raise refusal(loaded.tree.place_of(("agents", agent)), f"`{agent}` has no model", "no-model", fix)
        adapters = [CellKind.APP.value] if variant.app else selection.adapters or matrix.adapters or [REFERENCE]
        adapters = adapters if name in written else [REFERENCE]
        only_model, ours = own if pinned else None, builder.default_temperatures
        for model, adapter in product(dict.fromkeys(models), dict.fromkeys(adapters)):
            is_raw = adapter == REFERENCE and strategy == raw and not variant.tools
            found = Candidate(agent, name, model, adapter, strategy, only_model, builder.toolsets, None, is_raw, ours)
            yield from at_precisions(loaded, found, selection.precisions or matrix.precisions)


def at_precisions(loaded: LoadedWorkspace, candidate: Candidate, precisions: Sequence[str]) -> list[Candidate]:
    """The candidate at each of these. It stays one, with none asked for, unless we serve its model."""
    model = None if candidate.remote else loaded.catalog.get(candidate.model)
    names = dict.fromkeys(map(precision_name, precisions)) if model and model.weights else {}
    return [replace(candidate, precision=name) for name in names] or [replace(candidate, precision=None)]


def crossings(loaded: LoadedWorkspace, selection: Selection) -> list[tuple[Candidate, str]]:
    """Each selected candidate with each suite of its agent's contract."""
    check_names(loaded, selection)
    workspace = loaded.workspace
    named = selection.agents or workspace.matrix.agents
    found = []
    for agent in dict.fromkeys(named or sorted(workspace.agents)):
        suites = workspace.agents[agent].contract.evals
        if not suites and (named or not any(other.contract.evals for other in workspace.agents.values())):
            fix = "write a suite in `evals/NAME/`, and name it in the agent under `contract: {evals: [NAME]}`"
            raise refusal(loaded.tree.place_of(("agents", agent)), f"`{agent}` has no evals", "no-evals", fix)
        for suite in dict.fromkeys(suites):
            if suite in selection.suites or not selection.suites:
                _require_passages(loaded, agent, suite)
                _require_findable(loaded, agent, suite)
                found += [(candidate, suite) for candidate in candidates(loaded, selection, agent)]
    if not found:
        cause = "no agent has both the chosen variants and the chosen suites"
        raise refusal("the matrix", cause, "no-cells", "choose less narrowly")
    return found


def strategies_of(loaded: LoadedWorkspace, agent: str) -> Iterator[Strategy]:
    """The strategy of each of an agent's variants, and of each of their members."""
    workspace = loaded.workspace
    for name in (BASE, *workspace.agents[agent].variants):
        strategy = strategy_of(workspace, agent, variant_of(workspace, agent, name), loaded.profile)
        yield from (each for _, each in strategy.walk())


def _require_findable(loaded: LoadedWorkspace, agent: str, suite: str) -> None:
    """Refuses a suite that expects a document or a passage which none of the agent's retrievers has."""
    if not any(isinstance(check, Retrieved) for check in loaded.checks(suite)):
        return
    place, cases = loaded.tree.place_of(("evals", suite)), loaded.cases[suite]
    retrievers = [each for strategy in strategies_of(loaded, agent) for each in strategy.retrievers.values()]
    if not retrievers:
        cause = f"`retrieved` grades what retrievers find, and `{agent}` has none"
        raise refusal(place, cause, "ungradable-case", "give the agent `retrievers`, or remove the check")
    paragraphs = dict.fromkeys(each for retriever in retrievers for each in passages_in(retriever.documents))
    findable = PassageSet(map(Passage._make, paragraphs))
    for objection in filter(None, map(findable.objection, cases.scored_cases())):
        raise refusal(place, objection.cause, "ungradable-case", objection.fix)


def _require_passages(loaded: LoadedWorkspace, agent: str, suite: str) -> None:
    """Refuses a suite that grades retrieved passages, unless a variant has a retriever or every case has its own."""
    checks = [check for check in loaded.checks(suite) if check.reads_passages()]
    if not checks or any(strategy.retrievers for strategy in strategies_of(loaded, agent)):
        return
    cases = loaded.cases[suite]
    if any(not case.fields.get("retrieval_context") for case in cases.scored_cases()):
        cause = f"`{checks[0].metric}` needs `retrieval_context`: a case has none, and `{agent}` has no retriever"
        fix = "add that column, give the agent `retrievers`, or name the tools that retrieve in `retrieved_by`"
        raise refusal(loaded.tree.place_of(("evals", suite)), cause, "ungradable-case", fix)
