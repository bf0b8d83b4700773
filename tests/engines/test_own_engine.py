"""The manual's own engine, installed as a plug-in."""

import os
import re

from tests.support.commands import ROOT, pact, with_plugin, workspace
from tests.support.stand_in_engine import requests_to


def test_one_file_and_an_entry_point_make_an_engine(tmp_path, weights):
    (code,) = re.findall(r"(?s)```python\n(# tiny.py.*?)```", (ROOT / "docs/architecture.md").read_text("utf-8"))
    env = with_plugin(tmp_path / "site", "engines", "tiny", "tiny:Tiny", code)
    root = workspace(tmp_path / "work", {"m": (model := weights())}, 4)
    env["PACT_TINY"] = os.environ["PACT_VLLM"]

    done = pact(root, "grid", "run", "--engine", "tiny", "--ray", "off", "--json", env=env)

    assert (done.code, done.cell["passed"], len(requests_to(model))) == (0, 4, 4)
    assert "starting tiny for m" in done.err
