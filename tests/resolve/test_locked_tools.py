"""A lock keeps the way of calling tools that its verdict was reached with."""

import json

from pact_grid.plan.matrix import Selection
from pact_grid.resolve.staleness import under_lock
from pact_grid.workspaces import open_workspace
from tests.support.commands import workspace


def test_a_lock_of_the_first_release_keeps_the_tools_of_weights_by_prompt(tmp_path, weights, command):
    workspace(tmp_path, {"m": weights()}, 20)
    assert command("resolve").code == 0
    lock, found = json.loads((tmp_path / "pact.lock").read_text()), []

    for rules in (2, 1):
        lock["bindings"][0]["rules"] = rules
        (tmp_path / "pact.lock").write_text(json.dumps(lock))
        loaded = under_lock(open_workspace(tmp_path), lock["bindings"][0]["agent"], Selection()).loaded
        found.append(loaded.catalog["m"].capabilities.get("tool_calling"))

    assert found == [None, "prompt"]
