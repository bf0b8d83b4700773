"""The manual: its links, its commands, and its snippets, each saved as the file that its first line names."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import openpyxl
import pytest

from tests.support.commands import ROOT, every_command, pact, workspace, write
from tests.support.guides import classifier
from tests.support.loading import BASE, CASES, loaded

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
SNIPPET = re.compile(r"(?s)```(?:yaml|python|markdown)\n(?:(?:#|<!--) (\S+)(?: -->)?\n)?(.*?)```")


@pytest.mark.parametrize(
    "page",
    [
        "agents",
        "authoring",
        "cases",
        "models",
        "checks",
        "format",
        "loops",
        "cluster",
    ],
)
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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere_and_its_commands_parse(page):
    text, commands = page.read_text("utf-8"), every_command()
    for target, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        titles = re.findall(r"(?m)^#+ (.*)", linked.read_text("utf-8")) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
    for line in re.findall(r'(?m)^pact (?:"[^"]*"|.)*', "".join(re.findall(r"(?s)```sh\n(.*?)```", text))):
        words = shlex.split(line.rstrip("\\"), comments=True)[1:]
        words = words[2:] if words[0] == "-C" else words
        (command,) = (command for name, command in commands.items() if tuple(words[: len(name)]) == name)
        flags = {flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts)}
        assert {word.partition("=")[0] for word in words if re.match(r"--?[a-zA-Z]", word)} <= {*flags, "--host"}, line


def test_the_apis_example_runs(tmp_path, serve):
    desk = shutil.copytree(ROOT / "examples/helpdesk", tmp_path / "desk", ignore=shutil.ignore_patterns(".pact"))
    url = serve(classifier).url
    write(desk, {"models/catalog.yaml": {name: {"endpoint": url} for name in ("smollm2-135m", "smollm2-360m")}})
    agent = desk / "agents/triage/agent.yaml"
    agent.write_text(agent.read_text().replace("  hardware: embedded-s\n", ""))
    (example,) = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/api.md").read_text("utf-8"))
    done = subprocess.run([sys.executable, "-c", example], cwd=tmp_path, capture_output=True, text=True)
    assert "few-shot smollm2-360m PASS" in done.stdout, done.stderr


def test_the_manuals_own_check_grades(tmp_path, serve):
    (code,) = re.findall(r"(?s)```python\n(# brevity.py.*?)```", (ROOT / "docs/architecture.md").read_text("utf-8"))
    package = {"brevity.py": code, "brevity-1.dist-info/METADATA": "Name: brevity\nVersion: 1\n"}
    write(
        site := tmp_path / "site",
        package | {"brevity-1.dist-info/entry_points.txt": "[pact.checks]\nbrief = brevity:Brief\n"},
    )
    cases = [{"input": "one two"}, {"input": "one two three"}]
    workspace(tmp_path / "shop", serve().url, cases, suite={"checks": [{"metric": "brief", "words": 2}]})
    path = os.pathsep.join([str(site), *os.environ.get("PYTHONPATH", "").split(os.pathsep)])

    assert pact(tmp_path / "shop", "grid", "run", "--json", env={"PYTHONPATH": path}).cell["score"] == 0.5
