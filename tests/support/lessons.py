"""A task that a scripted target fails until it is taught, for the optimisers of other projects."""

import json

from pact_grid.workspaces import open_workspace
from tests.support.commands import workspace
from tests.support.grids import number

LESSON = "Say only whether the number is odd or even."


def parity(number):
    return "odd" if number % 2 else "even"


def parity_cases(train=24, validation=12):
    """Each input names its split."""
    sizes = {"train": train, "validation": validation, "test": 30}
    return [
        {"input": f"{split}-case {n}", "expected": parity(n), "split": split}
        for split, size in sizes.items()
        for n in range(size)
    ]


def taught(request):
    """Right wherever the request holds the lesson."""
    return parity(number(request)) if LESSON in json.dumps(request) else "no idea"


def school(root, target, reflector=None, cases=None, context=4096, **options):
    models = {"target": {"endpoint": target.url, "context": context}}
    if reflector:
        models["reflector"] = {"endpoint": reflector.url, "context": context}
    return workspace(root, models, cases or parity_cases(), **options)


def adopted(root, result):
    assert result.accepted, result.targets
    return open_workspace(root).workspace.agents["bot"].variants[result.variant]


def said(*servers):
    """Each request, as text."""
    return [json.dumps(request, sort_keys=True) for server in servers for request in server.requests]
