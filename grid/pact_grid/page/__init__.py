"""The report as one HTML file. Users' text travels as JSON, and the page's script only ever sets it as text."""

from base64 import b64encode
from hashlib import sha256
from html import escape
from importlib.resources import files
from string import Template

from pact_grid.page.content import page_content
from pact_grid.protocol.text import escape_controls
from pact_grid.results.report import Report
from pact_grid.store.store import Store

_SCRIPTS = ("parts.js", "pairs.js", "plots.js", "cell.js", "matrix.js", "page.js")


def report_page(store: Store, report: Report) -> str:
    def read(name: str) -> str:
        return files(__name__).joinpath(name).read_text("utf-8")

    script, style = "\n".join(['"use strict";', *map(read, _SCRIPTS)]), read("page.css")
    return Template(read("page.html")).substitute(
        title=escape(escape_controls(report.workspace or "workspace")),
        policy=f"default-src 'none'; img-src data:; script-src {_pinned(script)}; style-src {_pinned(style)}",
        style=style,
        script=script,
        data=page_content(store, report).decode(),
    )


def _pinned(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"
