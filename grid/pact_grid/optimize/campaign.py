"""A campaign: for each target, a search, one winner, and one sitting of the test."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from itertools import count

from pact.edits import editing
from pact.errors import refusal
from pact.ir.agent import Variant, split_pin
from pact.ir.casting import variant_of
from pact.ir.learning import CampaignRecord, Edit, Learned, Search, Tried
from pact.loader import Loaded
from pact.loader.yaml_text import as_yaml
from pact.verdicts.paired import compare
from pact_grid.coordinator.execution import INTERRUPTED, Options, check_budget
from pact_grid.coordinator.limits import Budget
from pact_grid.coordinator.progress import Progress
from pact_grid.optimize import journal
from pact_grid.optimize.acceptance import objection
from pact_grid.optimize.edits import name_of, quotations, variant_for
from pact_grid.optimize.lab import Lab, Share, Subject, calls_per_trial, test_calls
from pact_grid.optimize.optimizer import OutOfBudget
from pact_grid.optimize.purse import Purse, Unfinished
from pact_grid.optimize.reflectors import default_reflector, named_models
from pact_grid.optimize.result import Campaign, Outcome, Request, Score
from pact_grid.optimize.setup import Setup, set_up
from pact_grid.plan.estimate import estimate
from pact_grid.plan.judges import judges_of
from pact_grid.plan.matrix import Selection
from pact_grid.plan.work import Need
from pact_grid.report.model import CellReport, Comparison
from pact_grid.report.text import dollars
from pact_grid.runs import Planned
from pact_grid.series import Series, open_series
from pact_grid.store.history import History
from pact_grid.store.store import Store
from pact_grid.workspaces import with_agent

__all__ = ["Campaign", "Request", "add_files", "optimize"]

_REJECTED_KEPT = 8


def optimize(
    loaded: Loaded,
    store: Store,
    request: Request,
    options: Options = Options(),
    progress: Progress | None = None,
    write: bool = True,
) -> Campaign:
    """Raises `PactError` before anything is spent or written. The same request goes on with an unfinished campaign."""
    progress = progress or Progress()
    with ExitStack() as stack:
        with editing() as files:
            setup = set_up(loaded, store, request, files)
            series, reflector = _open(setup, options, stack)
            baselines = {model: _baselines(setup, series, model) for model in setup.models}
            for line in _estimate(setup, series, baselines, reflector):
                progress.say(line)
            name = stack.enter_context(journal.opened(store, setup.loaded, request))
        budget = Budget(setup.budget, request.max_cost)
        purse = Purse(name, series, store, Store(store.path / "searches"), budget, _Rounds(progress))
        campaign = _Campaign(setup, purse, reflector)
        try:
            for number, model in enumerate(setup.models):
                campaign.search(model, baselines[model], _share(setup, number))
        except (Unfinished, KeyboardInterrupt) as stop:
            return campaign.result(str(stop) or INTERRUPTED)
        result = campaign.result(None)
        if write:
            add_files(loaded, result.files)
        result.keep_in(store)
        journal.close(store, name)
    return result


def add_files(loaded: Loaded, files: Mapping[str, str]) -> None:
    with editing() as edit:
        for name, text in files.items():
            if not (path := (loaded.root / name).resolve()).is_relative_to(loaded.root):
                raise refusal(name, "this lies outside the workspace", "bad-name", "run the campaign again")
            edit.create(path, text)


class _Rounds(Progress):
    """A campaign tells of itself, not of each of its runs."""

    def __init__(self, progress: Progress) -> None:
        self.say = progress.say  # type: ignore[method-assign]
        self.tick = progress.tick  # type: ignore[method-assign]


def _open(setup: Setup, options: Options, stack: ExitStack) -> tuple[Series, str | None]:
    loaded, request, reflects = setup.loaded, setup.request, setup.optimizer.reflects
    reflector = None if reflects is False else request.reflector or loaded.workspace.models.optimizer
    choosing = reflects is not False and not reflector
    models = [*setup.models, *judges_of(setup.bar), *(named_models(loaded) if choosing else filter(None, [reflector]))]
    selection = Selection(engine=request.engine, allowed_tools=request.allowed_tools)
    series = stack.enter_context(open_series(loaded, models, selection, options))
    if choosing:
        reflector = default_reflector(loaded, setup.models, series.venue.nodes, bool(reflects))
    if reflector:
        setup.require_other_judge(reflector)
    return series, reflector


def _sitting(setup: Setup, series: Series, model: str, edits: Mapping[str, tuple[str, Edit]]) -> Planned:
    """On every test case: a paired test needs a sample that was fixed beforehand."""
    subject = Subject(setup.loaded, setup.agent, model, setup.bar)
    cells = [(subject.candidate(baseline, edit, name), setup.suite) for name, (baseline, edit) in edits.items()]
    bar = setup.bar.model_copy(update={"confidence": None})
    return series.plan(setup.loaded, cells, {setup.suite: (bar, setup.loaded.cases[setup.suite])})


def _baselines(setup: Setup, series: Series, model: str) -> list[str]:
    plan = _sitting(setup, series, model, {name: (name, Edit()) for name in setup.baselines}).plan
    check_budget(plan, Budget(max_cost=setup.request.max_cost))
    if not (able := [cell.variant for cell in plan.cells if not cell.unsupported]):
        cause = f"`{setup.agent}` cannot run on `{model}`: {plan.cells[0].unsupported[0]}"
        raise refusal("--model", cause, "unsupported", "choose another target")
    each = max(calls_per_trial(strategy, setup.bar) for strategy in plan.strategies.values())
    least = 2 * test_calls(plan.suites[setup.suite].trials, each) + round(
        (len(able) + 1) * len(setup.split.validation) * each
    )
    if setup.budget < (least := least * len(setup.models)):
        cause = f"{setup.budget:,} calls cannot pay for the baseline, one candidate and the test"
        raise refusal("--budget", cause, "budget-too-small", f"allow at least {least:,}")
    return able


def _estimate(
    setup: Setup, series: Series, baselines: Mapping[str, Sequence[str]], reflector: str | None
) -> Iterator[str]:
    split, request = setup.split, setup.request
    cases = f"{len(split.train)} cases to train on, {len(split.validation)} to validate, {split.test_cases} to test"
    yield f"{setup.agent} × {setup.suite}: {cases}" + f"; `{reflector}` reflects" * bool(reflector)
    costs = []
    for model, names in baselines.items():
        planned = _sitting(setup, series, model, {names[0]: (names[0], Edit())})
        trials = [bytearray([Need.ANSWER]) * planned.plan.suites[setup.suite].trials]
        if (cost := estimate(planned.plan, planned.cases, trials).max_cost_usd) is not None:
            costs.append(cost / len(trials[0]) * setup.budget / len(baselines))
    line = f"at most {setup.budget:,} model calls, the test's included"
    line += f": {dollars(sum(costs))} if each cost what the baseline's may, and longer prompts cost more" * bool(costs)
    yield line + (f"; never more than {dollars(request.max_cost)}" if request.max_cost is not None else "")
    yield from (f"warning: {text}" for text in setup.warnings(reflector))


def _share(setup: Setup, number: int) -> Share:
    request, targets = setup.request, len(setup.models)
    calls, later = setup.budget // targets, targets - number - 1
    cost = None if request.max_cost is None else request.max_cost / targets
    return Share(calls, cost, calls * later, (cost or 0) * later)


@dataclass
class _Campaign:
    setup: Setup
    purse: Purse
    reflector: str | None
    outcomes: list[Outcome] = field(default_factory=list)
    searches: list[Search] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)

    def search(self, model: str, baselines: Sequence[str], share: Share) -> None:
        setup = self.setup
        earlier = [
            search
            for _, record in sorted(setup.loaded.workspace.campaigns.items())
            for search in record.searches
            if (record.agent, record.suite, search.model) == (setup.agent, setup.suite, model)
        ]
        subject, seed = Subject(setup.loaded, setup.agent, model, setup.bar), setup.request.seed + 1000 * len(earlier)
        lab = Lab(subject, setup.split, self.purse, share, self.reflector, seed)
        with suppress(OutOfBudget):
            lab.begin_from(baselines)
            tried = (each for search in earlier if search.baseline == lab.baseline for each in search.rejected)
            lab.rejected = sorted(tried, key=lambda each: (-each.score, name_of(each.edit)))
            setup.optimizer.search(lab, Edit())
        winner = lab.best()
        outcome = Outcome(
            model=model,
            baseline=lab.baseline,
            accepted=False,
            reason="no candidate beat the baseline on validation, so the test was not looked at",
            candidates=sum(bool(record.rollouts) for record in lab.records()[1:]),
            validation_before=lab.score(Edit()),
            validation_after=lab.score(winner),
            curve=tuple(lab.curve),
        )
        if winner != Edit():
            outcome = self._sit(lab, winner, outcome)
        self.outcomes.append(outcome)
        rejected = _rejected(lab, winner if outcome.accepted else None)
        self.searches.append(
            Search(
                model=model, baseline=lab.baseline, test_run=outcome.test_run, outcome=outcome.reason, rejected=rejected
            )
        )

    def _sit(self, lab: Lab, winner: Edit, outcome: Outcome) -> Outcome:
        setup, purse, name = self.setup, self.purse, self._name(outcome.model)
        purse.progress.say(f"{outcome.model}: the winner and `{lab.baseline}` sit the test")
        edits = {lab.baseline: (lab.baseline, Edit()), name: (lab.baseline, winner)}
        report = purse.run(_sitting(setup, purse.series, outcome.model, edits), purse.tests)
        before, after = report.cells
        if not report.finished:
            raise Unfinished(
                report.stopped or f"trials of the test are in error: {(before.error_causes + after.error_causes)[0]}"
            )
        pair = compare(*(cell.tally for cell in reversed(History(purse.tests.log(report.run)).fold().cells)))
        hardware = setup.loaded.workspace.agents[setup.agent].contract.hardware
        against = objection(pair, after, setup.margin, setup.alpha, hardware)
        prose = lab.strategy.instructions + "".join(skill.body for skill in lab.strategy.skills.values())
        flags = tuple(quotations(winner, prose, (*lab.train, *lab.validation)))
        outcome = outcome.model_copy(
            update={
                "reason": against
                or f"it gains {pair.difference * 100:.1f} points on the test (p = {pair.p_value:.2g})",
                "before": _score(before),
                "after": _score(after),
                "comparison": Comparison.of(lab.baseline, pair),
                "test_run": report.run,
                "test_looks": after.test_looks,
                "flags": flags,
            }
        )
        return outcome if against else self._adopt(winner, name, outcome)

    def _adopt(self, winner: Edit, name: str, outcome: Outcome) -> Outcome:
        setup, workspace = self.setup, self.setup.loaded.workspace
        assert outcome.before and outcome.after and outcome.comparison
        learned = Learned(
            campaign=self.purse.campaign,
            optimizer=setup.request.optimizer,
            model=outcome.model,
            reflector=self.reflector,
            baseline=outcome.baseline,
            suite=setup.suite,
            split=setup.split.digest,
            test_cases=outcome.comparison.cases,
            score_before=round(outcome.before.score or 0, 4),
            score_after=round(outcome.after.score or 0, 4),
            p_value=float(f"{outcome.comparison.p_value:.3g}"),
            flags=outcome.flags,
        )
        variant = variant_for(setup.loaded.written, setup.agent, outcome.baseline, winner)
        if split_pin(variant_of(workspace, setup.agent, outcome.baseline).model or "")[0] != outcome.model:
            variant = variant.model_copy(update={"model": outcome.model})
        path = f"agents/{setup.agent}/variants/{name}.yaml"
        self.files[path] = as_yaml({"learned": learned.data(), **variant.data()})
        with_it = with_agent(setup.loaded, setup.agent, variants={name: variant}).workspace
        texts = (
            _shown(variant_of(workspace, setup.agent, outcome.baseline)),
            _shown(variant_of(with_it, setup.agent, name)),
        )
        diff = "".join(difflib.unified_diff(*texts, outcome.baseline, path))
        return outcome.model_copy(update={"accepted": True, "variant": name, "diff": diff})

    def _name(self, model: str) -> str:
        request, plain = self.setup.request, re.sub(r"[^\w.-]+", "-", model)
        stem = f"{request.name}-{plain}" if request.name and len(self.setup.models) > 1 else request.name
        stem = stem or f"{request.optimizer}-{plain}"
        taken = {name.casefold() for name in self.setup.loaded.workspace.agents[self.setup.agent].variants}
        return next(name for n in count(1) if (name := stem if n == 1 else f"{stem}-{n}").casefold() not in taken)

    def result(self, stopped: str | None) -> Campaign:
        setup, purse, request = self.setup, self.purse, self.setup.request
        about = {
            "agent": setup.agent,
            "suite": setup.suite,
            "optimizer": request.optimizer,
            "split": setup.split.digest,
        }
        record = CampaignRecord(**about, searches=tuple(self.searches))
        first = max(self.outcomes, key=lambda outcome: outcome.accepted, default=None) if not stopped else None
        lost = [f"up to {purse.lost_calls} unrecorded calls of a command that was cut short count as spent"] * bool(
            purse.lost_calls
        )
        return Campaign(
            schema="pact.campaign/v1",
            campaign=purse.campaign,
            **about,
            reflector=self.reflector,
            finished=not stopped,
            stopped=stopped,
            accepted=bool(first and first.accepted),
            variant=first.variant if first else None,
            before=first.before if first else None,
            after=first.after if first else None,
            budget=setup.budget,
            model_calls=purse.calls,
            spent_usd=round(purse.cost, 9),
            warnings=(*setup.warnings(self.reflector), *lost),
            targets=() if stopped else tuple(self.outcomes),
            files={} if stopped else self.files | {f"campaigns/{purse.campaign}.yaml": as_yaml(record.data())},
        )


def _rejected(lab: Lab, adopted: Edit | None) -> tuple[Tried, ...]:
    """The most promising of those that were not adopted. A winner that failed the test looks like any other."""
    passes = ((record.edit, record.passes(lab.validation) or record.passes(lab.train)) for record in lab.records()[1:])
    known = [each.edit for each in lab.rejected]
    tried = [
        Tried(edit=edit, cases=len(marks), score=round(sum(marks) / len(marks), 4))
        for edit, marks in passes
        if marks and edit != adopted and edit not in known
    ]
    return tuple(sorted(tried, key=lambda each: (-each.cases, -each.score))[:_REJECTED_KEPT])


def _score(cell: CellReport) -> Score:
    return Score(**cell.model_dump(include=set(Score.model_fields)))


def _shown(variant: Variant) -> list[str]:
    return as_yaml({name: value for name, value in variant.data().items() if name != "learned"}).splitlines(True)
