"""Workspaces to optimise, and models whose failings a campaign can mend."""

from pact_grid.coordinator.execution import Options
from pact_grid.optimize.campaign import optimize
from pact_grid.optimize.result import OptimizeRequest
from pact_grid.workspaces import open_workspace
from tests.support.commands import workspace
from tests.support.grids import store_of
from tests.support.model_server import question

LABELS = ("red", "green", "blue")


def label(text):
    return LABELS[int(last) % 3] if (last := text.split()[-1]).isdigit() else "unsure"


def colour_cases(train=30, test=30):
    """Each input names its split, so that a test case is known wherever it turns up."""
    inputs = [
        (f"{split} message {n}", split) for split, count in (("train", train), ("test", test)) for n in range(count)
    ]
    return [{"input": text, "expected": label(text), "split": split} for text, split in inputs]


def learns_from_examples(request):
    """Right only about a colour that an example has shown it."""
    shown = {message["content"] for message in request["messages"] if message["role"] == "assistant"}
    return label(question(request)) if label(question(request)) in shown else "unsure"


def colours(root, models, cases=None, agent=None, **fields):
    agent = {"instructions": "Name the colour."} | (agent or {})
    return workspace(root, models, cases or colour_cases(), agent=agent, **fields)


def campaign(root, progress=None, **request):
    return optimize(open_workspace(root), store_of(root), OptimizeRequest(**request), Options(ray="off"), progress)
