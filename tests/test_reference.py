"""The pages that are generated from the code, and the help that they share with the command line."""

import re

import pytest

from pact_grid import api
from scripts.reference import PAGES, generated
from tests.support.commands import ROOT, every_command, pact


def page(name):
    return (ROOT / "docs/reference" / f"{name}.md").read_text("utf-8")


@pytest.mark.parametrize("name", PAGES)
def test_a_page_is_what_the_code_gives(name):
    assert page(name) == generated(name), "run `make reference`"


def test_the_pages_have_every_command_and_every_name_once():
    commands = re.findall(r"(?m)^### `pact (.*)`$", page("commands"))
    names = re.findall(r"(?m)^### `api\.(.*)`$", page("python"))

    assert sorted(commands) == sorted(" ".join(words) for words in every_command())
    assert sorted(names) == api.__all__


def test_every_flag_and_argument_has_help():
    assert not [(words, each.name) for words, it in every_command().items() for each in it.params if not each.help]


def test_the_help_lists_the_main_path_first(tmp_path):
    _, main_path, rest = re.split(r"(?m)^(?:The main path|Write agents and cases):$", pact(tmp_path, "--help").out)

    listed = re.findall(r"(?m)^  ([a-z]+(?: [a-z]+)?)  ", main_path)
    assert listed == ["init", "capture", "grid run", "optimize", "resolve", "export", "exec"]
    assert "grid submit" in rest and "Exit codes:" in rest
