"""Settles what a campaign will do, and refuses one that could show nothing, before anything is spent."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from pact.edits import FileTransaction as FileEdit
from pact.edits import require_file_name
from pact.errors import refusal, suggestion
from pact.evals.cases import Case, CaseSet
from pact.evals.check import JudgedCheck, build_check
from pact.harness.adapter import NotInstalled
from pact.ir.agent import BASE, BUILT_IN_VARIANTS, NEAREST_EXAMPLE, split_pin
from pact.ir.learning import Edit
from pact.ir.strategy_builder import variant_of
from pact.ir.suite import SuiteSettings
from pact.loader import LoadedWorkspace
from pact.plugins import build_plugin, plugin_names
from pact_grid.optimize.acceptance import alpha_for, fewest_gains
from pact_grid.optimize.cascade import CascadeFitter
from pact_grid.optimize.edits import variant_for
from pact_grid.optimize.optimizer import Optimizer
from pact_grid.optimize.reflectors import is_same_model
from pact_grid.optimize.result import OptimizeRequest
from pact_grid.optimize.splits import Split, lock_file, lock_for, split_of
from pact_grid.plan.judges import judges_of, with_judges
from pact_grid.plan.matrix import Candidate, Selection, at_precisions, candidates, check_names
from pact_grid.protocol.plan import REFERENCE
from pact_grid.protocol.text import first_few
from pact_grid.store.levels import next_level
from pact_grid.store.store import Store
from pact_grid.workspaces import open_workspace, require_folder, with_agent

_LEAST_VALIDATION = 3


@dataclass(frozen=True)
class CampaignSetup:
    """A campaign's request, with every default filled in and the split locked."""

    loaded: LoadedWorkspace
    request: OptimizeRequest
    agent: str
    suite: str
    models: Sequence[str]
    baselines: Sequence[str]
    optimizer: Optimizer
    settings: SuiteSettings
    split: Split
    alpha: float
    budget: int
    margin: float
    notice: str | None = None
    """What to tell the user, if the split's file was written."""

    def candidate(self, model: str, baseline: str, edit: Edit, name: str) -> Candidate:
        """The baseline with an edit over it, as the variant `name` on `model`."""
        written = self.loaded.written
        variants = written.agents[self.agent].variants | {name: variant_for(written, self.agent, baseline, edit)}
        loaded = with_agent(self.loaded, self.agent, variants=variants)
        found = next(candidates(loaded, Selection((), [name], [model], [REFERENCE]), self.agent))
        return at_precisions(loaded, found, _precisions(self.request))[0]

    def precision_of(self, model: str) -> str | None:
        """The one that was asked for, if we serve `model`."""
        return self.candidate(model, self.baselines[0], Edit(), f"{self.baselines[0]}+").precision

    def warnings(self, reflector: str | None) -> Iterator[str]:
        if self.loaded.cases[self.suite].model_labelled:
            yield f"the scores on `{self.suite}` are agreement with a model's labels, not accuracy"
        if ids := self.split.duplicates:
            yield f"duplicates across splits, kept from the search ({len(ids)}): {first_few(ids)}"
        least = fewest_gains(self.alpha) / self.split.test_cases
        if least > 2 * self.margin and not self.request.escalate_to:
            yield f"with {self.split.test_cases} test cases, a gain under {least:.0%} cannot be shown"
        if reflector and any(is_same_model(self.loaded, reflector, model) for model in self.models):
            yield f"the reflector `{reflector}` is the target itself, which seldom helps and often harms"

    def require_other_judge(self, reflector: str) -> None:
        judged = all(isinstance(build_check(use), JudgedCheck) for use in self.settings.checks or ())
        if judged and all(is_same_model(self.loaded, reflector, judge) for judge in judges_of(self.settings)):
            cause = f"`{reflector}` would both propose candidates and be their only judge"
            raise refusal("--reflector", cause, "own-judge", "take another reflector or judge, or add a plain check")


def set_up(loaded: LoadedWorkspace, store: Store, request: OptimizeRequest, files: FileEdit) -> CampaignSetup:
    """Checks a request and fills in its defaults. It locks the split, through `files`."""
    require_folder(loaded)
    agents = loaded.workspace.agents
    agent = _one("agent", request.agent, [name for name in agents if agents[name].contract.evals])
    suite = _one("suite", request.suite, agents[agent].contract.evals)
    models = list(dict.fromkeys(request.models or [split_pin(agents[agent].model or "")[0]]))
    if not all(models):
        raise refusal("--model", f"`{agent}` has no model", "no-model", "name the target with `--model`")
    called = [*models, *filter(None, [request.reflector, request.escalate_to])]
    check_names(loaded, Selection(models=called, engine=request.engine, precisions=_precisions(request)))
    if request.name is not None:
        require_file_name(request.name, "--name")
        if request.name.casefold() in {name.casefold() for name in (BASE, *BUILT_IN_VARIANTS, *agents[agent].variants)}:
            raise refusal("--name", f"`{agent}` has a variant `{request.name}`", "exists", "choose another name")
    own = [name for name in (BASE, *sorted(agents[agent].variants)) if _is_portable(loaded, agent, name)]
    if not own:
        cause = f"`{agent}` is a remote agent or an app, and has no strategy to change"
        raise refusal("--agent", cause, "not-portable", "give it a variant with `instructions`")
    baselines = [_one("variant", request.baseline, [*own, NEAREST_EXAMPLE])] if request.baseline else own
    optimizer = _optimizer(request.optimizer)
    before, loaded = loaded.cases[suite], with_split_locked(loaded, store, suite, request.profile, files)
    settings = with_judges(loaded, suite, loaded.suite_settings(suite), None)
    split = _gradable(split_of(loaded.cases[suite]), settings)
    records = [record for record in loaded.workspace.campaigns.values() if record.suite == suite]
    alpha = alpha_for(sum(bool(search.test_run) for record in records for search in record.searches) + len(models))
    if split.test_cases < fewest_gains(alpha) or len(split.validation) < _LEAST_VALIDATION or not split.train:
        has = f"{len(split.train)} to train on, {len(split.validation)} to validate and {split.test_cases} to test"
        fix = f"add cases: the least is 1, {_LEAST_VALIDATION} and {fewest_gains(alpha)}, and a useful test has 100"
        place = loaded.tree.place_of(("evals", suite))
        raise refusal(place, f"too few cases to show a gain: {has}", "too-few-cases", fix)
    if request.escalate_to:
        _require_a_fit(loaded, request, suite, models, settings.min_score)
        # The cascade sits the test beside its baseline.
        level = next_level(store, agent, loaded.cases[suite], candidates=2, agents=loaded.workspace.agents)
        sizes = split.test_cases, level, len(baselines)
        optimizer = CascadeFitter(request.escalate_to, settings.min_score or 0, *sizes, picks=not request.baseline)
        request = request.model_copy(update={"optimizer": "cascade"})
    notice = _notice(loaded, suite, before) if loaded.cases[suite].lock != before.lock else None
    budget = int(loaded.profile.default("search.budget")) if request.budget is None else request.budget
    margin = float(loaded.profile.default("search.margin")) if request.margin is None else request.margin
    if not margin >= 0:
        raise refusal("--margin", f"{margin:g} is no share", "bad-flag", "write it like `--margin 0.05`")
    return CampaignSetup(
        loaded, request, agent, suite, models, baselines, optimizer, settings, split, alpha, budget, margin, notice
    )


def _require_a_fit(
    loaded: LoadedWorkspace, request: OptimizeRequest, suite: str, models: Sequence[str], bar: float | None
) -> None:
    if request.optimizer != OptimizeRequest().optimizer or request.reflector or request.margin is not None:
        cause = "it fits a threshold, and takes no `--optimizer`, `--reflector` or `--margin`"
        raise refusal("--escalate-to", cause, "bad-flag", "optimise first, and then fit the cascade on the winner")
    if request.escalate_to in models and request.baseline != NEAREST_EXAMPLE:
        cause = f"`{request.escalate_to}` is the target itself"
        fix = f"name a smaller one with `--model`, or begin with `--variant {NEAREST_EXAMPLE}`"
        raise refusal("--escalate-to", cause, "bad-flag", fix)
    if not 0 < (bar or 0) < 1:
        cause, fix = f"no threshold can be fitted to a `min_score` of {bar or 0:.0%}", "set one, such as 90%"
        raise refusal(loaded.tree.place_of(("evals", suite, "min_score")), cause, "invalid-value", fix)


def _precisions(request: OptimizeRequest) -> list[str]:
    return [request.precision] if request.precision else []


def _one(kind: str, named: str | None, known: Collection[str]) -> str:
    if named in known or (named is None and len(known) == 1):
        return named or next(iter(known))
    if not known:
        raise refusal("the workspace", "no agent has evals", "no-evals", "name a suite under `contract: {evals: […]}`")
    cause = f"there are several; name the {kind}" if named is None else f"there is no {kind} `{named}` to optimise"
    raise refusal(f"--{kind}", cause, f"unknown-{kind}", suggestion(named or "", known))


def _is_portable(loaded: LoadedWorkspace, agent: str, name: str) -> bool:
    variant = variant_of(loaded.workspace, agent, name)
    return not (variant.app or variant.remote)


def _optimizer(name: str) -> Optimizer:
    if name not in (known := plugin_names("optimizers")):
        raise refusal("--optimizer", f"unknown optimiser `{name}`", "unknown-optimizer", suggestion(name, known))
    optimizer: Optimizer = build_plugin("optimizers", name, Optimizer, "search")
    try:
        optimizer.version()
    except NotInstalled as error:
        cause = f"`{name}` needs {error.args[0]}, which is not installed"
        raise refusal("--optimizer", cause, "missing-extra", f"in PACT's folder, run `{error.args[1]}`") from None
    return optimizer


def with_split_locked(
    loaded: LoadedWorkspace, store: Store, suite: str, profile: str | None, files: FileEdit
) -> LoadedWorkspace:
    """The workspace with every case of `suite` in its `splits.csv`, which is written through `files`."""
    cases, path = loaded.cases[suite], loaded.root / "evals" / suite / "splits.csv"
    if (lock := lock_for(cases)) == cases.lock:
        return loaded
    (files.replace if path.exists() else files.create)(path, lock_file(lock))
    return open_workspace(loaded.root, profile, store.path, host=loaded.host)


def _notice(loaded: LoadedWorkspace, suite: str, before: CaseSet) -> str:
    cases = loaded.cases[suite]
    part = f"{len(cases):,} of {cases.total:,} cases"
    notice = f"wrote evals/{suite}/splits.csv: commit it. Later runs of `{suite}` score only its test part, {part}."
    if cases.digest != before.digest and (loaded.root / "pact.lock").exists():
        notice += " What pact.lock holds for that suite is now stale, until `pact resolve` renews it."
    return notice


def _gradable(split: Split, settings: SuiteSettings) -> Split:
    """The split without the cases that the checks cannot grade. The loader vouches only for test cases."""
    checks = [build_check(use) for use in settings.checks or ()]

    def kept(cases: Sequence[Case]) -> tuple[Case, ...]:
        return tuple(case for case in cases if not any(check.objection(case) for check in checks))

    return replace(split, train=kept(split.train), validation=kept(split.validation))
