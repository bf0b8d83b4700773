"""The rows on which some run's model disagreed with a label that no person has reviewed."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass

from pact.errors import PactError
from pact.evals.cases import LABELLED_BY
from pact.evals.steps_check import CALLS
from pact.evals.tool_checks import EXPECTED_TOOLS
from pact.ir.functions import as_text
from pact.loader import LoadedWorkspace
from pact_grid.authoring.case_files import written_rows
from pact_grid.protocol.plan import CellKind
from pact_grid.report.trials import PastRun, PastTrial
from pact_grid.store.store import Store

DISAGREEMENT = "disagreement"
"""The column that shows a reviewer what the other models answered."""
_LATEST_RUNS = 30


@dataclass(frozen=True)
class Disagreement:
    """A row to review before others."""

    key: str
    """Its case's."""
    place: str
    input: str
    label: str
    answers: dict[str, str]
    """By the model that gave it."""


def disagreements_in(loaded: LoadedWorkspace, store: Store, suites: list[str]) -> dict[str, list[Disagreement]]:
    """For each suite, by each model's latest answer. Those on which the most models disagree come first."""
    labelled = {suite for suite in suites if loaded.cases[suite].model_labelled}
    latest: defaultdict[tuple[str, str, str], dict[str, str | None]] = defaultdict(dict)
    for run in store.runs()[-_LATEST_RUNS:] if labelled else ():
        with suppress(PactError):  # A damaged run says nothing.
            past = PastRun(store, run)
            for trial in past.trials() if labelled & past.plan.suites.keys() else ():
                cell, case = trial.cell, trial.case
                is_another = cell.kind == CellKind.MODEL and case.fields.get(LABELLED_BY, cell.model) != cell.model
                if is_another and cell.suite in labelled and trial.status != "error" and CALLS not in case.fields:
                    said = _said(trial) if trial.status == "failed" else None
                    latest[cell.suite, case.key, case.expected][cell.model] = said
    found = {}
    for suite in labelled & {suite for suite, *_ in latest}:
        rows = []
        for place, _, case in written_rows(loaded, suite):
            answers = {by: said for by, said in latest.get((suite, case.key, case.expected), {}).items() if said}
            if answers and LABELLED_BY in case.fields:
                label = case.expected or as_text(case.fields.get(EXPECTED_TOOLS))
                rows.append(Disagreement(case.key, str(place), case.input, label, answers))
        found[suite] = sorted(rows, key=lambda row: (-len(row.answers), len(set(row.answers.values()))))
    return found


def _said(trial: PastTrial) -> str:
    answer = trial.answer()
    calls = [f"{use.name}({as_text(use.arguments)})" for use in answer.tool_uses] if answer else []
    return (trial.record.body.output or "").strip() or ", ".join(calls) or "(no answer)"
