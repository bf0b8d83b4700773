"""A summary and titled tables, which can be shown in a terminal, as Markdown or on the page."""

from collections.abc import Mapping
from dataclasses import dataclass

from rich.text import Text

from pact_grid.protocol.text import escape_controls
from pact_grid.report.markdown import escape_markdown, markdown_table
from pact_grid.report.terminal import table

Rows = list[list[str]]


@dataclass(frozen=True)
class Sections:
    summary: str
    tables: Mapping[str, Rows]
    """By title, each with its header first. One with no other row is not shown."""

    def filled(self) -> list[tuple[str, Rows]]:
        return [(title, rows) for title, rows in self.tables.items() if len(rows) > 1]

    def text(self) -> Text:
        lines = [Text(escape_controls(self.summary), "bold")]
        for title, rows in self.filled():
            lines += [Text(), Text(escape_controls(title), "bold underline"), *table(rows)]
        return Text("\n").join(lines)

    def markdown(self) -> str:
        parts = [f"### {escape_markdown(title)}\n\n{markdown_table(rows)}" for title, rows in self.filled()]
        return "\n\n".join([escape_markdown(self.summary), *parts])
