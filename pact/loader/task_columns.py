"""Whether a suite's `user` and `state` are parts of its cases. In many tables they are a name and a place."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pact.evals.cases import TURNS
from pact.evals.check import ColumnKind
from pact.ir.functions import as_text
from pact.ir.strategy_builder import has_environment
from pact.ir.workspace import Workspace

USER = "user"
STATE = "state"


class TaskColumns(NamedTuple):
    """Which of the two a suite reads."""

    state: bool = False
    user_alone: bool = False
    """Whether `user` is a script in a row that has no input."""
    user_with_input: bool = False

    def kinds(self) -> dict[str, ColumnKind]:
        kinds: dict[str, ColumnKind] = {STATE: "data"} if self.state else {}
        return kinds | {USER: "text"} if self.user_alone else kinds

    def script_in(self, cells: Mapping[str, Any]) -> str:
        """A row's script for a simulated user, or nothing."""
        has_input = any(as_text(cells.get(part)).strip() for part in ("input", TURNS))
        return as_text(cells.get(USER)).strip() if (self.user_with_input if has_input else self.user_alone) else ""


NO_TASKS = TaskColumns()


def task_columns(workspace: Workspace, suite: str, variables: list[str]) -> TaskColumns:
    """An environment makes both parts. A suite may also name `user` in `columns`, unless that is a variable."""
    columns, has_state = workspace.evals[suite].columns, has_environment(workspace, suite)
    written = (columns.model_extra or {}).get(USER, USER)
    if written is None or str(written).casefold() == columns.input.casefold() or USER in variables:
        return TaskColumns(has_state)
    has_player = workspace.models.user is not None
    is_named = has_player and USER in (columns.model_extra or {})
    return TaskColumns(has_state, has_state or has_player, has_state or is_named)
