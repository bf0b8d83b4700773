"""An exported program whose model is a provider's. Planning it loads LiteLLM."""

import json

import pytest

from tests.support.commands import workspace
from tests.support.programs import answered, commands_in, exported


def test_a_program_reaches_a_provider_through_litellms_proxy(tmp_path, serve, monkeypatch):
    workspace(tmp_path, {"m": {"provider": "anthropic/claude-haiku-4-5", "api_key_env": "NO_SUCH_KEY"}})
    config, proxy = commands_in(program := exported(tmp_path).text)[:2]
    monkeypatch.setenv("AGENT_BASE_URL", (server := serve()).url)
    with pytest.raises(Exception, match="set LITELLM_MASTER_KEY"):
        answered(program, "Hi")
    monkeypatch.setenv("LITELLM_MASTER_KEY", "sk-of-the-proxy")
    assert answered(program, "Hi") == "Hi" and server.requests[0]["model"] == "anthropic/claude-haiku-4-5"
    assert server.headers[0]["Authorization"] == "Bearer sk-of-the-proxy"
    (model,) = json.loads(config[2])["model_list"]
    assert model["litellm_params"] == {"model": "anthropic/claude-haiku-4-5", "api_key": "os.environ/NO_SUCH_KEY"}
    assert proxy[proxy.index("--config") + 1] == config[-1] and "LITELLM_LOCAL_MODEL_COST_MAP=True" in proxy
