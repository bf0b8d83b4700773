"""Checks what a user gives an agent: the text, the values of its variables, and files."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from pact.errors import refusal, suggestion
from pact.evals.cases import TURNS
from pact.ir.contract import Io
from pact.ir.functions import as_text
from pact.ir.media import content_type, data_url, text_in
from pact.loader.files import MAX_DOCUMENT_BYTES, require_size
from pact.steps.matching import pieces_of, values_between
from pact_grid.asking.conversations import Conversation, fields_after


def require_input(text: str) -> None:
    if not text.strip():
        raise refusal("INPUT", "the input is empty", "empty-input", "give the agent something to answer")


def in_form(agent: str, form: str, text: str, earlier: Conversation | Sequence[Any]) -> str:
    """A captured step's input. Raises `PactError` unless the conversation's first message fits the template `form`.

    A shell drops the white space around a text, so a first message gets the template's back.
    """
    turns = earlier.given if isinstance(earlier, Conversation) else fields_after(earlier, text, ()).get(TURNS, ())
    first = next((text_in(turn["content"]) for turn in turns if turn["role"] == "user"), text)
    fixed = pieces_of(form)[0]
    if values_between(fixed, first) is not None:
        return text
    if not earlier and values_between(fixed, spaced := form.replace(form.strip(), text.strip())) is not None:
        return spaced
    cause = f"`{agent}` was measured only on messages of the form {form!r}, and this one has another"
    fix = "give the whole message as the program builds it; if the program sends such a one, capture again with it"
    raise refusal("the conversation's first message" if earlier else "INPUT", cause, "unlike-the-step", fix)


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
