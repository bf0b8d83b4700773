"""The manual's own optimiser, installed as a plug-in."""

import json
import os
import re

from tests.support.campaigns import colours, learns_from_examples
from tests.support.commands import ROOT, pact, write


def test_one_file_and_an_entry_point_make_an_optimiser(tmp_path, serve):
    (code,) = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/optimize.md").read_text("utf-8"))
    package = {
        "growing.py": code,
        "growing-1.dist-info/METADATA": "Name: growing\nVersion: 1\n",
        "growing-1.dist-info/entry_points.txt": "[pact.optimizers]\ngrowing = growing:Growing\n",
    }
    write(site := tmp_path / "site", package)
    colours(root := tmp_path / "work", serve(learns_from_examples).url)
    path = os.pathsep.join([str(site), *os.environ.get("PYTHONPATH", "").split(os.pathsep)])

    done = pact(root, "optimize", "--optimizer", "growing", "--ray", "off", "--json", env={"PYTHONPATH": path})

    result = json.loads(done.out)
    assert (result["variant"], result["before"]["passed"], result["after"]["passed"]) == ("growing-m", 0, 30)
