"""The pages that are generated from the code, and the help that they share with the command line."""

import ast
import re

import pytest

from pact.plugins import plugin_names
from pact_grid import api
from pact_grid.engines.engine import variable_for
from scripts.reference import PAGES, generated
from tests.support.commands import ROOT, every_command, pact

NOT_FOR_USERS = re.compile(
    r"PACT_(USER_HOME|JOB_ROOT|GUARD_UVICORN)|(LLAMA|GGML|PIP)_.*|.*ENABLE_.*|LITELLM_MASTER_KEY|DO_NOT_TRACK"
    r"|CUDA_DEVICE_ORDER|OPENAI_AGENTS_DISABLE_TRACING|LC_ALL|NODE_PATH|VIRTUAL_ENV|KUBERNETES_SERVICE_HOST"
    r"|READ_ONLY|PCI_BUS_ID|STRICT_PACK|HF_API|HF_HUB"
)
"""What PACT sets for its own processes, hands on unread or only records, and words that name no variable."""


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


def source_files():
    packages = ("pact", "adapters/pact_adapters", "catalog", "hardware", "grid")
    return [path for package in packages for path in (ROOT / package).rglob("*.py")]


def variables_named_in(text):
    """The words in capitals that a module which looks at the environment has as strings, but for those it sets."""
    if not re.search(r"\benviron\b|getenv|secret_in\(|PACT_", text):
        return set()
    nodes = list(ast.walk(ast.parse(text)))
    written = [key for node in nodes if isinstance(node, ast.Dict) for key in node.keys]
    written += [node.slice for node in nodes if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)]
    strings = (node.value for node in nodes if isinstance(node, ast.Constant) and node not in written)
    return {each for each in strings if isinstance(each, str) and re.fullmatch(r"[A-Z]+(_[A-Z\d]+)+", each)}


def test_every_environment_variable_that_a_user_may_set_is_listed():
    listed = set(re.findall(r"`([A-Z_]+)`", (ROOT / "docs/environment-variables.md").read_text("utf-8")))
    # The page leaves the providers' own credentials to LiteLLM.
    files = (path for path in source_files() if path != ROOT / "grid/pact_grid/plan/keys.py")
    named = {name for path in files for name in variables_named_in(path.read_text("utf-8"))}
    named |= set(map(variable_for, plugin_names("engines")))

    assert "PACT_STORES" in named and {name for name in named - listed if not NOT_FOR_USERS.fullmatch(name)} == set()


def test_troubleshooting_quotes_what_the_product_says():
    source = "".join(path.read_text("utf-8") for path in source_files())
    symptoms = re.findall(r"(?m)^\| `(.*?)`", (ROOT / "docs/troubleshooting.md").read_text("utf-8"))
    quoted = [each.replace("[", '"').replace("]", '"').removesuffix("MODEL") for each in symptoms]

    assert len(quoted) > 10 and [each for each in quoted if each not in source] == []
