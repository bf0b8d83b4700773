"""Lists that a manifest leaves empty, or writes as something else."""

import pytest

from pact.errors import PactError
from tests.support.manifests import imported, source


def test_a_remote_tool_with_an_empty_list_of_inputs_takes_those_of_its_request(tmp_path):
    document = source("agent-spec/agent.json")
    document["tools"][1]["inputs"] = []
    unlisted = source("agent-spec/agent.json")
    del unlisted["tools"][1]["inputs"]

    assert imported(tmp_path, document).agent["tools"] == imported(tmp_path, unlisted).agent["tools"]


def test_a_servers_tools_that_are_no_list_are_refused(tmp_path):
    server = {"name": "shop", "transport": "stdio", "command": "shop", "tools": False}
    document = {"apiVersion": "ossa/v0.5", "kind": "Agent", "metadata": {"name": "bot"}, "spec": {"role": "Help."}}
    document["protocols"] = {"mcp": {"version": "1.0.0", "role": "client", "servers": [server]}}

    with pytest.raises(PactError, match="`/protocols/mcp/servers/0/tools` must be a list"):
        imported(tmp_path, document)
