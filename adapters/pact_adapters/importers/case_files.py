"""Imported cases as a table beside their suite."""

import json
from typing import Any

from pact.errors import refusal
from pact.exchange.importer import Draft


def write_cases(draft: Draft, name: str, suite: dict[str, Any], cases: list[dict[str, Any]]) -> None:
    """Adds a suite, with its cases as JSON lines, which keep every value as it is and stay quick at any size."""
    draft.workspace.setdefault("evals", {})[name] = suite
    try:
        lines = "".join(json.dumps(case, ensure_ascii=False) + "\n" for case in cases).encode()
    except UnicodeError:
        place = draft.sources[0].tree.place
        raise refusal(place, "a case holds half a character", "encoding", "mend its `\\u` escape") from None
    draft.files[f"evals/{name}/cases.jsonl"] = lines
