"""The snippets of docs/optimize.md: its workspace, and its own optimiser as a plug-in."""

import json
import re

from tests.support.campaigns import colours, learns_from_examples
from tests.support.commands import ROOT, pact, with_plugin
from tests.support.loading import loaded


def test_one_file_and_an_entry_point_make_an_optimiser(tmp_path, serve):
    (code,) = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/optimize.md").read_text("utf-8"))
    env = with_plugin(tmp_path / "site", "optimizers", "growing", "growing:Growing", code)
    colours(root := tmp_path / "work", serve(learns_from_examples).url)

    done = pact(root, "optimize", "--optimizer", "growing", "--ray", "off", "--json", env=env)

    result = json.loads(done.out)
    assert (result["variant"], result["before"]["passed"], result["after"]["passed"]) == ("growing-m", 0, 30)


def test_the_pages_agents_suite_and_catalogue_load(tmp_path):
    files = dict(re.findall(r"(?s)```yaml\n# (\S+)\n(.*?)```", (ROOT / "docs/optimize.md").read_text("utf-8")))

    workspace = loaded(tmp_path, {"workspace.yaml": "name: test\n"} | files)

    assert len(files) == 4 and files.keys() <= set(workspace.files)
