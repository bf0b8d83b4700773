"""Names of lower-case letters, digits, dots, hyphens and underscores survive as a tree on every system."""

import json
import re
import string

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pact_grid.authoring.reshaping import explode
from pact_grid.workspaces import open_workspace
from tests.support.commands import write

DEVICE = r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?"
SKIPPED = r"readme(\..*)?|pact\.lock|desktop\.ini|.*\.gguf"
KEYS = (
    st.text(string.ascii_lowercase + string.digits + "._-", max_size=64)
    .map(lambda key: key.strip("._-"))
    .filter(lambda key: key and not re.fullmatch(f"{DEVICE}|{SKIPPED}|base", key))
)


def assert_survives(folder, key, is_folder=True):
    words = {"instructions": "Hi."}
    skill = {"SKILL.md": "---\ndescription: Use it.\n---\n", key: "More."}
    agent = words | {"variants": {key: words}, "skills": {key: skill}, f"x-{key}": {key: [key]}}
    suite = {"cases": [{"input": "a", "expected": "b"}]}
    agents = {key: agent, "Other": words | {"variants": {key: words}, "skills": {"s": skill}}}
    document = {"agents": agents, "evals": {key: suite}, "models": {"catalog": {key: {"weights": "org/mini"}}}}
    first = open_workspace(write(folder, {"one.json": json.dumps(document)}) / "one.json")

    explode(first, folder / "tree")

    assert (folder / "tree/agents" / key / "variants" / key / "instructions.md").is_file() == is_folder
    assert (folder / "tree/agents/Other/instructions.md").read_text() == "Hi.\n"
    assert open_workspace(folder / "tree").canonical == first.canonical


@settings(max_examples=25)
@given(KEYS)
@example("a" * 64)
def test_any_such_key_names_a_folder_that_loads_the_same(tmp_path_factory, key):
    assert_survives(tmp_path_factory.mktemp("keys"), key)


@pytest.mark.parametrize("key", ["agent", "workspace", "agent.yaml", "a.md", "01-a", "1e3", "null", "no", "x-a"])
def test_so_does_one_that_looks_like_a_file_an_order_or_a_value(tmp_path, key):
    assert_survives(tmp_path, key)


@pytest.mark.parametrize("key", ["readme", "readme.md", "pact.lock", "desktop.ini", "m.gguf", ".hidden"])
def test_one_that_the_loader_would_skip_stays_in_the_index_file(tmp_path, key):
    assert_survives(tmp_path, key, is_folder=False)
