"""Results as a summary and titled tables, for a terminal, as Markdown or on the page."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rich.text import Text

from pact_grid.protocol.text import escape_controls
from pact_grid.report.terminal import stacked, styled, table

Rows = list[list[str]]


# An underscore inside a word is no markup. `@`, `#` and `://` would mention, refer and link on GitHub.
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$!]|(?<![^\W_])_|_(?![^\W_])")
_LINKING = re.compile(r"@(?=\w)|#(?=\d)|:(?=//)|(?<=www)\.")


@dataclass(frozen=True)
class Sections:
    """A summary with titled tables. In every form, users' text stays text."""

    summary: str
    tables: Mapping[str, Rows]
    """By title, each with its header first. One with no other row is not shown."""

    def filled(self) -> list[tuple[str, Rows]]:
        return [(title, rows) for title, rows in self.tables.items() if len(rows) > 1]

    def text(self) -> Text:
        lines = [styled(self.summary, "bold")]
        for title, rows in self.filled():
            lines += [Text(), styled(title, "bold underline"), *table(rows)]
        return stacked(lines)

    def markdown(self) -> str:
        parts = [f"### {_escaped(title)}\n\n{_markdown_table(rows)}" for title, rows in self.filled()]
        return "\n\n".join([_escaped(self.summary), *parts])


def _escaped(text: str) -> str:
    return _LINKING.sub("\\g<0>&#8203;", _MARKUP.sub(r"\\\g<0>", escape_controls(text)))


def _markdown_table(rows: Sequence[Sequence[str]]) -> str:
    """A table whose header is the first row."""
    header, *body = (f"| {' | '.join(map(_escaped, row))} |" for row in rows)
    return "\n".join([header, "|---" * len(rows[0]) + "|", *body])
