"""A suite's `splits`: the lock that keeps test cases from every search, and searched cases from the test."""

from collections.abc import Mapping

from pact.errors import Place, refusal
from pact.evals.cases import SPLITS
from pact.ir.functions import as_text
from pact.loader.headers import TableHints, folded
from pact.loader.nodes import SourceNode
from pact.loader.tables import rows_of


def read_lock(tree: SourceNode | None) -> dict[str, str]:
    lock = {}
    for place, written in rows_of(tree, TableHints(frozenset({"case", "split"}))) if tree else ():
        row = {folded(name): as_text(value).strip() for name, value in written.items()}
        if row.get("split") not in SPLITS or not row.get("case", "").startswith("case-"):
            raise refusal(place, "this is no line of a split's lock", "bad-lock", "restore the file as it was written")
        lock[row["case"].removeprefix("case-")] = row["split"]
    return lock


def locked_split(lock: Mapping[str, str], content: str, own: str, place: Place) -> str:
    """A case's split under the lock. One that is newer has been seen by no search, so by default it is a test."""
    locked = lock.get(content)
    if own == "test" and locked in ("train", "validation"):
        cause = f"the case is locked as `{locked}`, so a search may have learned from it"
        raise refusal(place, cause, "locked-split", f"set its split back to `{locked}`, or drop the row")
    return "validation" if (own, locked) == ("train", "validation") else own or locked or "test"
