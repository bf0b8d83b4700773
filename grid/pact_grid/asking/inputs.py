"""Checks what a user gives an agent: the text, the values of its variables, and files."""

from collections.abc import Collection, Mapping
from pathlib import Path

from pact.errors import refusal, suggestion
from pact.ir.contract import Io
from pact.ir.functions import as_text
from pact.ir.media import content_type, data_url
from pact.loader.files import MAX_DOCUMENT_BYTES, require_size
from pact.steps.matching import pieces_of, values_between


def require_input(text: str) -> None:
    if not text.strip():
        raise refusal("INPUT", "the input is empty", "empty-input", "give the agent something to answer")


def form_warning(agent: str, form: str, text: str) -> str | None:
    """Says so if a first message lacks the fixed text of `form`, the `user` template of a captured step."""
    if values_between(pieces_of(form)[0], text) is not None:
        return None
    return f"`{agent}` was measured on inputs of the form {form!r}, and this one is not: put your text into that form"


def values_for(
    agent: str, declared: Collection[str], used: Collection[str], given: Mapping[str, str]
) -> dict[str, str]:
    """The values of the variables that are `used`. Raises `PactError` for a missing or an unknown one."""
    for name in given:
        if name not in declared:
            fix = suggestion(name, declared) if declared else "list it in the agent's `variables`"
            raise refusal("--var", f"`{agent}` has no variable `{name}`", "unknown-variable", fix)
    values = {name: as_text(given.get(name)) for name in used}
    for name, value in values.items():
        if not value.strip():
            raise refusal("--var", f"the variable `{name}` has no value", "empty-value", f"pass `--var {name}=VALUE`")
    return values


def attached(path: Path, io: Io) -> str:
    if not path.is_file():
        raise refusal("--attach", f"there is no file `{path}`", "unreadable", "check the path")
    if not path.stat().st_size:
        raise refusal("--attach", f"the file `{path}` is empty", "unreadable", "save it again")
    require_size(path.stat().st_size, str(path), MAX_DOCUMENT_BYTES)
    if not io.takes(kind := content_type(url := data_url(path))):
        raise refusal("--attach", f"`contract.io.media` does not allow `{kind}`", "bad-input", "attach another file")
    return url
