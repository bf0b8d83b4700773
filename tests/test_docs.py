"""The manual's snippets, each saved as the file that its first line names."""

import re

import openpyxl
import pytest

from tests.support.commands import ROOT
from tests.support.loading import BASE, CASES, loaded

SNIPPET = re.compile(r"(?s)```(?:yaml|python|markdown)\n(?:(?:#|<!--) (\S+)(?: -->)?\n)?(.*?)```")


@pytest.mark.parametrize("page", ["agents", "cases", "catalog", "checks", "format", "loops", "safety"])
def test_a_pages_snippets_load(tmp_path, page):
    files = dict(SNIPPET.findall((ROOT / "docs" / f"{page}.md").read_text("utf-8")))
    assert files and "" not in files, "start each snippet with `# its/file.yaml`"
    if "evals/tickets/suite.yaml" in files:
        book = openpyxl.Workbook()
        book.active.title = "March"
        for row in (["Subject", "Ticket body", "Queue", "split"], ["Help", "It is off.", "laptop", "50/50"]):
            book.active.append(row)
        (tmp_path / "evals/tickets").mkdir(parents=True)
        book.save(tmp_path / "evals/tickets/cases.xlsx")

    assert files.keys() <= set(loaded(tmp_path, BASE | CASES | files).files)
