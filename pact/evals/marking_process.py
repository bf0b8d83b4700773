"""The program that runs checks apart from a worker: it reads batches of answers, and writes each one's result."""

import os
import pickle
import struct
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from pact.evals.cases import Case
from pact.evals.check import Check, CheckResult, NoMark, build_check
from pact.evals.grading import result_of
from pact.harness.events import Answer, TrialError
from pact.references import BadReference

LENGTH = struct.Struct("!Q")
"""Comes before each reply. An empty one says that a check which was new to the process is ready."""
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


def serve(root: Path) -> None:
    """Answers requests until its input ends. What a check prints goes to standard error."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    def reply(value: Any) -> None:
        sys.stdout.flush()
        replies.write(LENGTH.pack(len(data := pickle.dumps(value))) + data)
        replies.flush()

    known = set()
    while requests.peek(1):
        for request in pickle.load(requests):
            if request.check not in known:
                known.add(request.check)
                with suppress(BadReference, TrialError):  # `_outcome` meets it again.
                    _built(request.check, root)
                reply(None)
            reply(_outcome(request, root))
