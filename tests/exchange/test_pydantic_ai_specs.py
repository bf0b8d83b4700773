import asyncio
import json

import jsonschema
import pytest
import yaml
from pydantic_ai import Agent, AgentSpec

from pact.errors import PactError
from pact_grid.exchange.importing import import_source
from pact_grid.tap.wire import normalised
from pact_grid.workers.vector_faults import request_faults
from pact_grid.workspaces import open_workspace
from tests.support.agent_files import SOURCES, agent_in, exported, graded, imported, paths
from tests.support.commands import write

SPECS = SOURCES / "pydantic-ai-spec"


def checked(text):
    """By Pydantic AI's loader, and by its schema, which unlike that has no room for `x-` fields."""
    AgentSpec.from_text(text)
    spec = yaml.safe_load(text)
    own = {field: value for field, value in spec.items() if not field.startswith("x-")}
    jsonschema.validate(own, AgentSpec.model_json_schema_with_capabilities())
    return spec


def sent_by_pydantic_ai(text, server):
    asyncio.run(Agent.from_spec(AgentSpec.from_text(text)).run("hi"))
    return normalised(server.requests[-1], False)


def test_a_spec_becomes_an_agent_and_comes_back(tmp_path):
    report = import_source(str(SPECS / "forecaster.yaml"), tmp_path)
    agent, loaded = agent_in(tmp_path, "forecaster"), open_workspace(tmp_path, "forecaster")
    model = loaded.catalog[agent["model"]]
    assert (model.provider, model.limits.timeout, model.limits.retries) == ("anthropic/claude-haiku-4-5", 30, 4)
    assert agent["settings"] == {"temperature": 0.2, "max_tokens": 300, "stop": ["END"], "reasoning_effort": "low"}
    assert agent["tools"]["weather"]["mcp"] == {"url": "https://weather.example.com/mcp", "only": ["forecast"]}
    assert loaded.profile.output_retries == 4
    assert "without `WebSearch`" in paths(report.preserved)["/capabilities/0"]
    assert "not sent" in paths(report.preserved)["/model_settings/top_k"]

    result, original = exported(tmp_path, "pydantic-ai-spec"), yaml.safe_load((SPECS / "forecaster.yaml").read_text())
    spec = checked(result.text)
    assert result.report.lost == ()
    assert spec["model_settings"] == original["model_settings"] | {"thinking": "low", "max_retries": 4}
    assert spec["capabilities"] == original["capabilities"][::2]
    for field in original.keys() - {"instructions", "model_settings", "capabilities"}:
        assert spec[field] == original[field]


def test_pydantic_ai_and_pact_send_the_same_for_a_spec_and_for_its_export(tmp_path, serve, monkeypatch):
    monkeypatch.setenv("LAB_KEY", "a-key")
    server = serve()
    provider = {"OpenAICompatible": {"name": "lab", "base_url": server.url, "api_key": {"env": "LAB_KEY"}}}
    settings = {"temperature": 0.5, "max_tokens": 20, "top_p": 0.9, "seed": 4, "stop_sequences": ["no"]}
    spec = {"model": {"name": "openai-chat:tiny", "provider": provider}, "instructions": ["One.", "Two."]}
    text = json.dumps(spec | {"model_settings": settings})
    assert imported(tmp_path, {"a.json": text}).lost == ()
    theirs = sent_by_pydantic_ai(text, server)
    graded(tmp_path / "dest", "a", server, ["hi"])
    ours = server.requests[-1]
    assert list(request_faults([theirs], [ours], ())) == []
    assert ours["messages"] == theirs["messages"]
    again = exported(tmp_path / "dest", "pydantic-ai-spec").text
    checked(again)
    assert sent_by_pydantic_ai(again, server) == theirs
    assert server.headers[-1]["Authorization"] == "Bearer a-key"


def test_templates_are_reported_and_come_back_as_templates(tmp_path):
    report = import_source(str(SPECS / "local.json"), tmp_path)
    assert "unfilled" in paths(report.preserved)["/instructions"]
    assert (
        yaml.safe_load(exported(tmp_path, "pydantic-ai-spec").text)["instructions"] == "You are helping {{user_name}}."
    )
    write(tmp_path, {"agents/local/variants/plain.yaml": {"instructions": r"Write {{a}}, \{{b}}."}})
    result = exported(tmp_path, "pydantic-ai-spec", variant="plain")
    assert yaml.safe_load(result.text)["instructions"] == r"Write \{{a}}, \ {{~!}}\{{b}}."
    assert list(paths(result.report.lost)) == ["/agents/local/x-pydantic-ai-spec/instructions"]
    imported(tmp_path, {"b.yaml": result.text})
    assert agent_in(tmp_path / "dest", "b")["instructions"] == r"Write {{a}}, \{{b}}."


@pytest.mark.parametrize(
    ("model", "provider"),
    [
        ("openai-responses:gpt-5", "openai/gpt-5"),
        ("google-gla:gemini-2.5-pro", "gemini/gemini-2.5-pro"),
        ("ollama:qwen3:8b", "ollama_chat/qwen3:8b"),
        ({"name": "openai-chat:deepseek-chat", "provider": "DeepSeek"}, "deepseek/deepseek-chat"),
        ("gateway/openai:gpt-5", None),
        ({"name": "anthropic:claude", "provider": {"anthropic": {"base_url": "https://proxy.example.com"}}}, None),
    ],
)
def test_a_model_is_mapped_only_where_pact_would_call_the_same(tmp_path, model, provider):
    report = imported(tmp_path, {"a.yaml": {"model": model}})
    models = open_workspace(tmp_path / "dest").workspace.models.catalog.values()
    assert [each.provider for each in models] == [provider] * bool(provider)
    assert ("/model" in paths(report.preserved)) == (provider is None)


def test_each_way_to_write_a_capability(tmp_path):
    capabilities = [
        {"MCP": "https://a.example.com/mcp"},
        {"name": "MCP", "arguments": {"url": "https://a.example.com/two", "authorization_token": "hush"}},
        {"Thinking": {"effort": "high", "summary": True}},
    ]
    report = imported(tmp_path, {"a.yaml": {"capabilities": capabilities}})
    agent = agent_in(tmp_path / "dest", "a")
    assert (list(agent["tools"]), agent["settings"]) == (["a.example.com", "a.example.com-2"], {})
    assert list(paths(report.lost)) == ["/capabilities/1/arguments/authorization_token"]
    assert checked(exported(tmp_path / "dest", "pydantic-ai-spec").text)["capabilities"][2] == capabilities[2]


def test_an_agent_of_pacts_own_is_not_taken_for_a_spec(tmp_path):
    with pytest.raises(PactError, match="no format that is known"):
        imported(tmp_path, {"a.yaml": {"instructions": "Help.", "model": "smollm2-135m"}})


def test_an_export_has_the_profiles_defaults_and_names_what_is_lost(tmp_path):
    agent = {"model": "smollm2-135m", "tools": {"shop": {"mcp": {"command": "shop"}}}, "contract": {"io": ["a", "b"]}}
    remote = {"remote": {"http": "https://agent.example.com"}}
    fields = {"agents": {"a": agent, "far": remote}, "profiles": {"default": {"settings": {"max_tokens": 9}}}}
    result = exported(write(tmp_path, {"workspace.yaml": fields}), "pydantic-ai-spec", "a")
    assert checked(result.text) == {"name": "a", "model_settings": {"temperature": 0, "max_tokens": 9}}
    assert paths(result.report.lost).keys() == {
        *("/agents/a/model", "/agents/a/tools/shop", "/agents/a/contract/io/output", "/models/catalog/smollm2-135m")
    }
    with pytest.raises(PactError, match="no instructions to export"):
        exported(tmp_path, "pydantic-ai-spec", "far")
