"""`python`: a check of the user's own, as a function `(case, answer)`."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pydantic import PrivateAttr

from pact.evals.cases import Case
from pact.evals.check import Check, ColumnKind, Mark
from pact.harness.events import Answer
from pact.ir.document import Names
from pact.ir.tool import Reference
from pact.references import load_reference, source_digest


class Python(Check):
    ref: Reference
    """It gives true or false, or a score from 0 to 1, alone or paired with a reason."""
    reads: Names = ()
    """Further columns, which it finds as text in `case.fields`."""

    _function: Callable[..., Any] = PrivateAttr()

    def columns(self) -> Mapping[str, ColumnKind]:
        return dict.fromkeys(self.reads, "text")

    def prepare(self, root: Path) -> Any:
        self._function = load_reference(root, self.ref)
        return source_digest(self._function, root)

    def mark(self, case: Case, answer: Answer) -> Mark:
        given = self._function(case, answer)
        score, reason = given if isinstance(given, tuple) and len(given) == 2 else (given, "")
        if not isinstance(score, int | float) or not 0 <= score <= 1:
            raise TypeError(f"`{self.ref}` gave {given!r}, which is neither true, false nor a score from 0 to 1")
        return Mark(float(score), str(reason))
