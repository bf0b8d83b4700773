"""The manual's own optimiser, installed as a plug-in."""

import json
import re

from tests.support.campaigns import colours, learns_from_examples
from tests.support.commands import ROOT, pact, with_plugin


def test_one_file_and_an_entry_point_make_an_optimiser(tmp_path, serve):
    (code,) = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/optimize.md").read_text("utf-8"))
    env = with_plugin(tmp_path / "site", "optimizers", "growing", "growing:Growing", code)
    colours(root := tmp_path / "work", serve(learns_from_examples).url)

    done = pact(root, "optimize", "--optimizer", "growing", "--ray", "off", "--json", env=env)

    result = json.loads(done.out)
    assert (result["variant"], result["before"]["passed"], result["after"]["passed"]) == ("growing-m", 0, 30)
