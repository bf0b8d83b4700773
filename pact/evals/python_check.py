"""`python`: a check of the user's own, as a function `(case, answer)`."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn, Self

from pydantic import Field, PrivateAttr

from pact.evals.cases import Case
from pact.evals.check import Check, ColumnKind, Mark, NoMark
from pact.harness.events import Answer, ToolUse
from pact.ir.document import Names
from pact.ir.quantities import Seconds
from pact.ir.tool import Reference
from pact.references import function_in, load_reference, source_digest
from pact.workspace_modules import WorkspaceModules


class _Unseen(tuple[ToolUse, ...]):
    """Stands for tool calls that could not be seen, and raises when it is read, so that no check takes it for none."""

    def _refuse(self, *_: Any) -> NoReturn:
        raise NoMark("it reads `answer.tool_uses`, and the tool calls of this agent cannot be seen")

    __iter__ = __len__ = __getitem__ = __contains__ = __eq__ = __ne__ = __add__ = __radd__ = __repr__ = _refuse
    __hash__ = count = index = _refuse


class Python(Check):
    """A function of the user's own grades the answer."""

    ref: Reference
    """The function `(case, answer)`, as `FILE.py:NAME` or `MODULE:NAME`. It gives true or false, or a score from 0 to
    1, alone or paired with a reason."""
    reads: Names = ()
    """Further columns, which the function finds as text in `case.fields`."""
    timeout: Seconds = Field(60, exclude=True)
    """How many seconds the function may take. After that the trial is an error."""

    _function: Callable[..., Any] = PrivateAttr()

    def columns(self) -> Mapping[str, ColumnKind]:
        return dict.fromkeys(self.reads, "text")

    def prepare(self, root: Path) -> Any:
        self._function = load_reference(root, self.ref)
        return source_digest(self._function, root)

    @property
    def module(self) -> str:
        """The name of the module that defines the function."""
        return getattr(self._function, "__module__", None) or ""

    def needs_isolation(self, case: Case) -> bool:
        return True

    def time_limit(self) -> float:
        return self.timeout

    def within(self, modules: WorkspaceModules, root: Path) -> Self:
        """The same check, run in one trial's copy of the workspace's modules."""
        own = self.model_copy()
        own._function = function_in(modules, root, self.ref)
        return own

    def mark(self, case: Case, answer: Answer) -> Mark:
        given = self._function(case, answer if answer.calls_seen else replace(answer, tool_uses=_Unseen()))
        score, reason = given if isinstance(given, tuple) and len(given) == 2 else (given, "")
        if not isinstance(score, int | float) or not 0 <= score <= 1:
            raise TypeError(f"`{self.ref}` gave {given!r}, which is neither true, false nor a score from 0 to 1")
        return Mark(float(score), str(reason))
