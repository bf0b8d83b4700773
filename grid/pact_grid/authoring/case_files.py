"""A suite's rows as they were written, and the files that hold them."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pact.edits import FileTransaction
from pact.errors import Place, refusal, suggestion
from pact.evals.cases import Case, case_from
from pact.loader import LoadedWorkspace
from pact.loader.cell_paths import located, path_picker
from pact.loader.cells import CellFault
from pact.loader.columns import hints_for
from pact.loader.expansion import key_of
from pact.loader.files import open_text
from pact.loader.headers import TableHints, folded
from pact.loader.tables import rows_of
from pact_grid.store.store import Store
from pact_grid.workspaces import open_workspace, require_folder


class CaseRow(NamedTuple):
    """One row of a suite as it was written, with the case that was read from it."""

    place: Place
    row: dict[str, Any]
    case: Case

    def column(self, wanted: str) -> str:
        """The row's own spelling of it, or else `wanted`."""
        return wanted if wanted in self.row else next((n for n in self.row if folded(n) == folded(wanted)), wanted)

    def cell(self, wanted: str | None) -> Any:
        """The value of a column or a path, if the row has one."""
        try:
            return pick(self.row) if wanted and (pick := path_picker(wanted, list(self.row))) else None
        except CellFault as fault:
            raise fault.at(self.place) from None

    def is_nested(self, wanted: str) -> bool:
        """Whether it is a path into one of the row's columns."""
        return bool((found := located(wanted, list(self.row))) and found[1])


def reread(loaded: LoadedWorkspace, store: Store) -> LoadedWorkspace:
    """The workspace as its files are now. It is not `gradable`."""
    return open_workspace(loaded.source, loaded.profile_name, store.path, gradable=False, host=loaded.host)


def parts_of(loaded: LoadedWorkspace, suite: str, *more: str) -> Mapping[str, str]:
    """The column or template of each part that the suite's cases may have."""
    return loaded.workspace.evals[suite].columns.parts(loaded.field_reader(suite, more).kinds)


def reading_of(loaded: LoadedWorkspace, suite: str) -> TableHints:
    """How the suite's tables are read."""
    return hints_for(loaded.workspace.evals[suite].columns, loaded.field_reader(suite).kinds)


def written_rows(loaded: LoadedWorkspace, suite: str) -> Iterator[CaseRow]:
    """A suite's rows, in order. `loaded` must not be `gradable`, so that each row has its case."""
    rows = rows_of(loaded.tree.at(("evals", suite, "cases")), reading_of(loaded, suite))
    for (place, row), line in zip(rows, loaded.cases[suite].as_written(), strict=True):
        yield CaseRow(place, row, case_from(line))


def agent_for(loaded: LoadedWorkspace, suite: str, agent: str | None = None) -> str:
    """`agent`, or the only one whose contract names the suite, or the only one of all."""
    agents = loaded.workspace.agents
    fitting = [agent] if agent else [name for name in agents if suite in agents[name].contract.evals] or list(agents)
    if len(fitting) > 1:
        raise refusal("--agent", f"`{suite}` could be for any of several agents", "no-agent", suggestion("", fitting))
    return fitting[0]


def cases_path(loaded: LoadedWorkspace, suite: str) -> Path | None:
    """The file or folder that is the suite's `cases`. None where they are written inside the suite's own file."""
    place = loaded.tree.place_of(("evals", suite, "cases"))
    return loaded.root / place.file if key_of(loaded.root / place.file).casefold() == "cases" else None


def require_own_file(loaded: LoadedWorkspace, suite: str, otherwise: str) -> None:
    """Refuses cases that `give_cases_a_file` could not move."""
    require_folder(loaded)
    if cases_path(loaded, suite) is None and _suite_folder(loaded, suite) is None:
        fix = f"move them to `evals/{suite}/cases.yaml`, with the rest in `suite.yaml` beside it; or {otherwise}"
        place = loaded.tree.place_of(("evals", suite, "cases"))
        raise refusal(place, f"the cases of `{suite}` have no file of their own", "inline-cases", fix)


def give_cases_a_file(loaded: LoadedWorkspace, suite: str, edit: FileTransaction) -> Path:
    """Moves cases that are written inside the suite's file to `cases.yaml`, as text, so that comments stay."""
    if path := cases_path(loaded, suite):
        return path
    fields, folder = loaded.tree.at(("evals", suite)).value, _suite_folder(loaded, suite)
    place = fields["cases"].place
    assert folder and place.line
    with open_text(loaded.root / place.file, place.file) as file:
        lines = file.readlines()
    others = (node.place.line - 1 for node in fields.values() if node.place.file == place.file)
    start, end = place.line - 1, min((line for line in others if line >= place.line), default=len(lines))
    while lines[end - 1].startswith(("#", "\n")):
        end -= 1
    edit.replace(loaded.root / place.file, "".join(lines[:start] + lines[end:]), folder / "suite.yaml")
    edit.create(folder / "cases.yaml", "".join(lines[start:end]).partition(":")[2].lstrip(" ").lstrip("\n"))
    return folder / "cases.yaml"


def _suite_folder(loaded: LoadedWorkspace, suite: str) -> Path | None:
    """The folder for a suite's files, if it is a YAML file of its own with each field on its own lines."""
    fields = loaded.tree.at(("evals", suite)).value
    place = loaded.tree.place_of(("evals", suite, "cases"))
    path = loaded.root / place.file
    if path.suffix.lower() == ".json" or sum(node.place == place for node in fields.values()) > 1:
        return None
    if path.parent.name == suite and key_of(path).casefold() == "suite":
        return path.parent
    return path.with_suffix("") if key_of(path) == suite and path.parent != loaded.root else None
