"""Loads one suite from a file of cases, and grades answers to it in this process."""

import asyncio
import json

from pact.evals.grading import grade
from pact.harness.events import Answer, TrialError
from tests.support.loading import BASE


def suite_files(name, content, checks=("equals",), **columns):
    """A workspace whose cases are in `cases` + `name`. Rows for a `.jsonl` file may be given as a list."""
    if name.endswith(".jsonl") and isinstance(content, list):
        content = "".join(json.dumps(row) + "\n" for row in content)
    suite = {"checks": list(checks), "columns": columns}
    return BASE | {"evals/main/suite.yaml": suite, f"evals/main/cases{name}": content}


def status_of(checks, case, answer):
    try:
        results = asyncio.run(grade(checks, case, Answer(answer)))
    except TrialError:
        return "error"
    return "passed" if all(result.passed for result in results) else "failed"
