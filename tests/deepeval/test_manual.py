import re

import yaml

from pact.evals.check import build_check
from pact.evals.deepeval.metrics import UNSUPPORTED, installed
from pact.ir.suite import CheckUse
from tests.support.commands import ROOT

PAGE = (ROOT / "docs/reference/metrics.md").read_text("utf-8")


def test_the_page_has_working_yaml_for_every_metric():
    entries = [
        entry for block in re.findall(r"(?s)```yaml\n(.*?)```", PAGE) for entry in yaml.safe_load(block)["checks"]
    ]
    names = {build_check(CheckUse.model_validate(entry)).metric.removeprefix("deepeval:") for entry in entries}
    assert names == installed().keys() - UNSUPPORTED.keys()
