"""`pact check --judge`: how often a suite's judges agree with the labels on answers that come with its cases."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from pact.digests import digest, hex_of
from pact.errors import Place, refusal
from pact.evals.cases import GIVEN_LABEL, GIVEN_OUTPUT, TURNS, CaseSet, CaseSetBuilder
from pact.evals.check import JudgedCheck
from pact.evals.overlap import plain_text
from pact.ir.agent import BASE
from pact.ir.functions import as_text
from pact.ir.settings import Settings
from pact.ir.strategy import Strategy, built_in_graph
from pact.ir.suite import SuiteSettings
from pact.loader import LoadedWorkspace
from pact.loader.headers import folded
from pact.verdicts.intervals import Interval, wilson
from pact.verdicts.judge_error import JudgeError
from pact_grid.asking import require_supported
from pact_grid.authoring.case_files import parts_of, written_rows
from pact_grid.coordinator.execution import Options
from pact_grid.coordinator.progress import Progress
from pact_grid.plan.judge_errors import save_judge_errors
from pact_grid.plan.judges import judges_of, with_judges
from pact_grid.plan.matrix import Candidate, Selection, check_names
from pact_grid.protocol.plan import CellKind
from pact_grid.report.trials import PastRun, PastTrial
from pact_grid.runner.runs import planned_cells, start_run
from pact_grid.store.store import Store, new_run_id

LEAST_AGREEMENT = 0.7

_LABELS = dict.fromkeys(("pass", "passed", "yes", "true", "1", "good", "ok"), True)
_LABELS |= dict.fromkeys(("fail", "failed", "no", "false", "0", "bad"), False)

_Labels = dict[str, tuple[Place, bool]]
"""By a case's key: its row, and whether its answer should pass."""


@dataclass(frozen=True)
class Disagreement:
    """An answer on which the judge and the label differ."""

    place: str
    case: str
    label: str
    reason: str


@dataclass(frozen=True)
class Agreement:
    """How well one judge, or panel, agrees with the labels of one suite."""

    suite: str
    judges: tuple[str, ...]
    cases: int
    """Those that got a ruling."""
    agreement: float | None
    interval: Interval | None
    wrong_passes: int
    """Answers labelled `fail` that the judge passed."""
    wrong_fails: int
    unjudged: int
    """In error, or not run. They count neither way."""
    warnings: list[str]
    disagreements: list[Disagreement]


@dataclass(frozen=True)
class Calibration:
    """The result of `pact check --judge`."""

    run: str
    model_calls: int
    finished: bool
    judges: list[Agreement]


def check_judges(
    loaded: LoadedWorkspace,
    store: Store,
    selection: Selection = Selection(),
    options: Options = Options(),
    progress: Progress | None = None,
) -> Calibration:
    """Tries each of the selection's models as the judge; by default, the suite's own. No agent is run.

    Their errors are saved beside the workspace, for later proofs to allow for. `loaded` must not be `gradable`.
    """
    check_names(loaded, selection)
    strategy = Strategy(loop=built_in_graph("direct"), max_steps=1, settings=Settings())
    agent = next(iter(loaded.workspace.agents))
    cells, suites, homes = [], {}, {}
    for suite, settings, cases, labels in _labelled_suites(loaded, selection.suites):
        for model in list(dict.fromkeys(selection.models)) or [""]:
            judged = with_judges(loaded, suite, settings, model or None)
            name = f"{suite} by {' + '.join(judges := judges_of(judged))}"
            suites[name], homes[name] = (judged, cases), (suite, labels)
            cells.append((Candidate(agent, BASE, judges[0], CellKind.GIVEN.value, strategy), name))
    with planned_cells(loaded, cells, suites, replace(selection, judge=None), options) as planned:
        require_supported(planned.plan)
        report = start_run(planned, store, options, progress or Progress(), new_run_id("judges"))
    trials = defaultdict(list)
    for trial in PastRun(store, report.run).trials():
        trials[trial.cell.suite].append(trial)
    found = [_agreement(*homes[name], judges_of(settings), trials[name]) for name, (settings, _) in suites.items()]
    errors = [
        (homes[name][0], settings, _error(homes[name][1], trials[name])) for name, (settings, _) in suites.items()
    ]
    if measured := [each for each in errors if each[2].good + each[2].bad]:
        save_judge_errors(loaded, measured)
    return Calibration(report.run, report.model_calls, report.finished, found)


def _labelled_suites(
    loaded: LoadedWorkspace, named: Sequence[str]
) -> Iterator[tuple[str, SuiteSettings, CaseSet, _Labels]]:
    """The suites to test a judge on, each with only its judged checks and its labelled cases."""
    judged = found = False
    for suite in dict.fromkeys(named or loaded.workspace.evals):
        uses = loaded.suite_settings(suite).checks or ()
        checks = {at: check for at, check in enumerate(loaded.checks(suite)) if isinstance(check, JudgedCheck)}
        judged |= bool(checks)
        if checks and (labelled := _labelled_cases(loaded, suite, list(checks.values())))[1]:
            found = True
            yield suite, SuiteSettings(checks=tuple(uses[at] for at in checks)), *labelled
    if not judged:
        raise refusal("--judge", "no chosen suite has a judged check", "no-judge", "add one, such as `rubric`")
    if not found:
        fix = f"give some cases an answer in `{GIVEN_OUTPUT}`, and `pass` or `fail` in `{GIVEN_LABEL}`"
        raise refusal("--judge", "no case of a judged suite has a labelled answer", "no-labels", fix)


def _labelled_cases(loaded: LoadedWorkspace, suite: str, checks: Sequence[JudgedCheck]) -> tuple[CaseSet, _Labels]:
    parts = parts_of(loaded, suite, GIVEN_OUTPUT, GIVEN_LABEL)
    taken = {folded(parts[part]) for part in ("input", "expected") if part in parts}
    output, label = (None if folded(parts.get(p, "")) in taken else parts.get(p) for p in (GIVEN_OUTPUT, GIVEN_LABEL))
    cases = CaseSetBuilder()
    labels: _Labels = {}
    for each in written_rows(loaded, suite):
        answer, word = as_text(each.cell(output)), as_text(each.cell(label)).strip().casefold()
        if not word or each.cell(output) is None:
            continue
        if word not in _LABELS:
            raise refusal(each.place, f"`{label}` is `{word[:40]}`", "invalid-value", "write `pass` or `fail`")
        if not answer.strip():
            raise refusal(each.place, f"`{output}` is empty, and has a label", "empty-value", "fill it in")
        turns = each.case.fields.get(TURNS, ())
        if any(a["role"] == b["role"] == "user" for a, b in pairwise(turns)):
            raise refusal(each.place, "an earlier turn has no answer", "bad-turns", "write the assistant's turns too")
        if objection := next(filter(None, (check.objection(each.case) for check in checks)), None):
            raise refusal(each.place, objection.cause, "ungradable-case", objection.fix)
        # An answer is reused by its case's key, so here the key covers the answer.
        fields = each.case.fields | {GIVEN_OUTPUT: answer}
        key = hex_of(digest([each.case.key, answer]), 24)
        cases.restore(each.case._replace(key=key, split="", fields=fields))
        labels[key] = each.place, _LABELS[word]
    return cases.finish(), labels


def _error(labels: _Labels, trials: Sequence[PastTrial]) -> JudgeError:
    """Counts the judge's wrong rulings. An answer that is written twice for one input counts once."""
    ruled = (trial for trial in trials if trial.status != "error")
    distinct = {(plain_text(each.case.input), plain_text(each.case.fields[GIVEN_OUTPUT])): each for each in ruled}
    rulings = Counter((labels[each.case.key][1], each.status == "passed") for each in distinct.values())
    wrong_fails, wrong_passes = rulings[True, False], rulings[False, True]
    good, bad = rulings[True, True] + wrong_fails, rulings[False, False] + wrong_passes
    return JudgeError(good, wrong_fails, bad, wrong_passes)


def _agreement(suite: str, labels: _Labels, judges: Sequence[str], trials: Sequence[PastTrial]) -> Agreement:
    """Compares rulings with labels. A case passes when all its judged checks do, as in a run."""
    ruled = {trial.case.key: trial for trial in trials if trial.status != "error"}
    differing = [
        Disagreement(str(place), trial.case.id, "pass" if good else "fail", "; ".join(trial.record.body.reasons))
        for key, (place, good) in labels.items()
        if (trial := ruled.get(key)) and (trial.status == "passed") != good
    ]
    count, wrong_passes = len(ruled), sum(each.label == "fail" for each in differing)
    share = (count - len(differing)) / count if count else None
    interval = None if share is None else wilson(share, count)
    warnings = []
    if share is not None and share < LEAST_AGREEMENT:
        warnings.append(f"agreement is under {LEAST_AGREEMENT:.0%}: reword the criteria, or take another judge")
    elif interval and interval[0] < LEAST_AGREEMENT:
        warnings.append(f"{count:,} labelled cases are too few to show that agreement is over {LEAST_AGREEMENT:.0%}")
    if len({labels[key][1] for key in ruled}) == 1:
        warnings.append("every label is the same, so a judge that always says so would agree; label both kinds")
    elif len({trial.status for trial in ruled.values()}) == 1:
        warnings.append("the judge gave every answer the same ruling, so it tells nothing apart")
    warnings += list(dict.fromkeys(trial.record.body.error or "" for trial in trials if trial.status == "error"))[:3]
    figures = wrong_passes, len(differing) - wrong_passes, len(labels) - count
    return Agreement(suite, tuple(judges), count, share, interval, *figures, warnings, differing)
