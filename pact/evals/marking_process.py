"""The program that runs checks apart from a worker: it reads batches of answers, and writes each one's result."""

import pickle
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pact.evals.cases import Case
from pact.evals.check import Check, CheckResult, NoMark, build_check
from pact.evals.grading import result_of
from pact.harness.events import Answer, TrialError
from pact.parent_pipes import ParentPipes
from pact.references import BadReference

CHANGED = "a check's code changed since the run was planned; start a new run"


class MarkRequest(NamedTuple):
    """One answer for one check."""

    check: bytes
    """A pickle of its `CheckUse`, and of what its `prepare` gave in the worker."""
    case: Case
    answer: Answer


@cache
def _built(check: bytes, root: Path) -> Check:
    use, prepared = pickle.loads(check)
    if (built := build_check(use)).prepare(root) != prepared:
        raise TrialError("check", CHANGED)
    return built


def _outcome(request: MarkRequest, root: Path) -> CheckResult | NoMark | TrialError:
    try:
        return result_of(_built(request.check, root), request.case, request.answer)
    except NoMark as why:
        return NoMark(str(why))
    except TrialError as error:
        return error
    except BadReference as error:
        return TrialError("check", str(error)[:400])


def serve(folder: str) -> None:
    """Answers requests until its input ends. A reply of None says that a check which was new to it is ready."""
    parent, root, known = ParentPipes(), Path(folder), set()
    while batch := parent.request():
        for request in batch:
            if request.check not in known:
                known.add(request.check)
                with suppress(BadReference, TrialError):  # `_outcome` meets it again.
                    _built(request.check, root)
                parent.reply(None)
            parent.reply(_outcome(request, root))
