"""Our marks of a model's answers to BFCL's questions, against those of BFCL's own checker.

It reads the last run of a workspace that `pact import --from bfcl` wrote, and calls no model.
"""

import json
import sys
from argparse import ArgumentParser
from collections import Counter, defaultdict
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from benchmarks.measuring import Targets, print_table, require
from pact_grid.protocol.text import span
from pact_grid.report.trials import PastRun, PastTrial
from pact_grid.results.history import History
from pact_grid.results.report_builder import build_report
from pact_grid.store.store import Store
from pact_grid.workspaces import STORE

Row = dict[str, Any]


def rows_by_id(folder: Path) -> dict[str, Row]:
    lines = (line for file in folder.glob("BFCL_*.json") for line in file.read_text("utf-8").splitlines())
    return {row["id"]: row for row in map(json.loads, filter(lambda line: line.startswith('{"id"'), lines))}


def their_checker(data: Path) -> Callable[[str, list[Row]], str | None]:
    """Gives, for a question's id and the calls that were made, BFCL's reason to fail them, or None."""
    # Its table of models imports every provider's client. The checker reads only whether a name's dots were replaced.
    models = SimpleNamespace(MODEL_CONFIG_MAPPING=defaultdict(lambda: SimpleNamespace(underscore_to_dot=False)))
    sys.modules["bfcl_eval.constants.model_config"] = models  # type: ignore[assignment]
    checker = import_module("bfcl_eval.eval_checker.ast_eval.ast_checker")
    questions, answers = rows_by_id(data), rows_by_id(data / "possible_answer")

    def fault(name: str, calls: list[Row]) -> str | None:
        if "irrelevance" in name:
            return "it made a call" if calls else None
        functions, right = questions[name]["function"], answers[name]["ground_truth"]
        found = checker.ast_checker(functions, calls, right, checker.Language.PYTHON, name.rpartition("_")[0], "model")
        return None if found["valid"] else str(found["error"][0])

    return fault


def calls_of(trial: PastTrial) -> list[Row]:
    """As BFCL decodes a reply: without the calls whose arguments cannot be read."""
    answer = trial.answer()
    assert answer
    return [{use.name: use.arguments} for use in answer.tool_uses if use.arguments is not None]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    parser.add_argument("data", type=Path, help="the folder of BFCL's files that were imported")
    arguments = parser.parse_args()
    store, their_fault = Store(arguments.workspace / STORE), their_checker(arguments.data)
    run = PastRun(store, None)
    report = build_report(History(store.log(run.run)).fold())
    require("trials without a mark", sum(cell.pending + cell.errors for cell in report.cells), 0)

    passed, differences = Counter[int](), []
    for trial in run.trials():
        fault = their_fault(trial.case.id, calls_of(trial))
        passed[trial.record.cell] += fault is None
        if (fault is None) != (trial.status == "passed"):
            differences.append((trial.case.id, trial.record.feedback() or "passed", fault or "passed"))

    rows = [
        (cell.suite, cell.model, cell.trials, cell.passed, passed[at], f"{cell.score:.1%}", span(cell.interval))
        for at, cell in enumerate(report.cells)
        if cell.score is not None and cell.interval
    ]
    print_table(("Suite", "Model", "Trials", "We pass", "BFCL passes", "Our score", "Interval"), rows)
    if differences:
        print_table(("Case", "We say", "BFCL says"), sorted(differences))
    targets, trials = Targets(), sum(cell.trials for cell in report.cells)
    targets.at_least("Marks that are equal", 1 - len(differences) / trials, 0.99, "{:.1%}")
    targets.conclude()


if __name__ == "__main__":
    main()
