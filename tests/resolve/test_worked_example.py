"""The example of docs/resolve.md gives the output, the levels and the lock that the page shows."""

import json
import re

from tests.support.commands import ROOT, echo_cases, write
from tests.support.model_server import question

PRICES = {"small": 0.1, "medium": 1, "large": 10}
RIGHT = {"small": (61, 84), "medium": (78, 93), "large": (97, 99)}
"""Of 100 cases, without examples and with them."""


def model(request):
    has_examples = any(message["role"] == "assistant" for message in request["messages"])
    return question(request) if int(question(request).split()[1]) < RIGHT[request["model"]][has_examples] else "no"


def test_the_worked_example_is_what_resolve_does(tmp_path, serve, command):
    url = serve(model).url
    catalog = {name: {"endpoint": url, "cost": {"input": price, "output": price}} for name, price in PRICES.items()}
    agent = {"instructions": "Repeat it.", "model": "large", "contract": {"evals": ["queues"]}}
    files = {
        "workspace.yaml": {"name": "desk", "matrix": {"models": list(PRICES)}},
        "models/catalog.yaml": catalog,
        "agents/triage/agent.yaml": agent | {"variants": {"few-shot": {"examples": [{"input": "a", "output": "a"}]}}},
        "evals/queues/suite.yaml": {"min_score": 0.8, "checks": ["equals"]},
        "evals/queues/cases.csv": echo_cases(100),
    }
    write(tmp_path, files)
    page = (ROOT / "docs/resolve.md").read_text("utf-8")
    blocks = dict(reversed(re.findall(r"(?s)```(\w*)\n(.*?)```", page)))

    printed = command("resolve").out

    assert all(line.removesuffix("…") in printed for line in blocks[""].splitlines()), printed
    (binding,) = json.loads((tmp_path / "pact.lock").read_text())["bindings"]
    assert json.loads(blocks["json"]).items() <= binding.items()
    assert f"{binding['level']:.2%}" in page and f"{binding['suites'][0]['p_value']:.2%}" in page
