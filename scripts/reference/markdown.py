"""The pieces of Markdown that the pages share."""

from collections.abc import Iterable, Sequence


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A table whose cells may hold line breaks and `|`. Empty if there is no row."""
    lines = [_row(row) for row in rows]
    return "\n".join([_row(header), "|---" * len(header) + "|", *lines]) if lines else ""


def _row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in cells) + " |"


def link(heading: str) -> str:
    """A link to a heading of the same page."""
    return f"[`{heading}`](#{heading.lower().replace(' ', '-')})"


def blocks(parts: Iterable[str]) -> str:
    return "\n\n".join(filter(None, parts))
