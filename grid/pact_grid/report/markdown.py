"""Markdown in which users' text stays text."""

import re
from collections.abc import Sequence

from pact_grid.protocol.text import escape_controls

# An underscore inside a word is no markup. `@`, `#` and `://` would mention, refer and link on GitHub.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$!]|(?<![^\W_])_|_(?![^\W_])")
_LINKING = re.compile(r"@(?=\w)|#(?=\d)|:(?=//)|(?<=www)\.")


def escape_markdown(text: str) -> str:
    return _LINKING.sub("\\g<0>&#8203;", _MARKUP.sub(r"\\\g<0>", escape_controls(text)))


def markdown_table(rows: Sequence[Sequence[str]]) -> str:
    """The first row is the header."""
    header, *body = (f"| {' | '.join(map(escape_markdown, row))} |" for row in rows)
    return "\n".join([header, "|---" * len(rows[0]) + "|", *body])
