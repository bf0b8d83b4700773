"""The agents in each framework's own manual, read from the installed package, and cut off before they would run."""

import json
import sys
import textwrap
from importlib.metadata import distribution

import pytest

from pact_adapters.vercel import packages
from pact_grid.exchange.importing import import_source
from pact_grid.workspaces import open_workspace
from tests.support.commands import write

pytestmark = pytest.mark.filterwarnings("ignore:create_react_agent has been moved")

# The package, its file (or its README), the words that begin and that end an example, and the object's name.
MANUALS = {
    "pydantic-ai": (
        "pydantic-ai-slim",
        "pydantic_ai/.agents/skills/building-pydantic-ai-agents/SKILL.md",
        "```python",
        "result = agent.run_sync",
        "agent",
    ),
    "openai-agents": ("openai-agents", None, "```python", "result = Runner", "agent"),
    "langchain": ("langchain", "langchain/agents/factory.py", "```python", "inputs =", "graph"),
    "langgraph": ("langgraph-prebuilt", "langgraph/prebuilt/chat_agent_executor.py", "```python", "inputs =", "graph"),
    "autogen": ("autogen-agentchat", "autogen_agentchat/agents/_assistant_agent.py", ":: python", "await ", "agent"),
    "claude-agent-sdk": ("claude-agent-sdk", None, "```python", "async with", "options"),
}
# The object must lie at the top level, and the clients for Anthropic and Google are not installed.
EDITS = {"async def main() -> None:": "if True:", '\\"': '"', '"anthropic:': '"openai:', "'google:": "'openai:"}
# Words that find an example in its manual, words of it that the agent must hold, and all that cannot be mapped.
EXAMPLES = [
    (
        "pydantic-ai",
        "dice_game_agent",
        ["You're a dice game", "Roll a six-sided die", "get_player_name"],
        {"/deps_type", "/model/responses_api"},
    ),
    ("pydantic-ai", "city_location_agent", ["CityLocation", "country"], {"/output_mode", "/model/responses_api"}),
    (
        "openai-agents",
        'Agent(name="Assistant"',
        ["You are a helpful assistant"],
        {"/model/responses_api", "/model_settings/verbosity"},
    ),
    ("langchain", "def check_weather", ["You are a helpful assistant", "Return the weather forecast"], set()),
    ("langgraph", "def check_weather", ["You are a helpful assistant", "Return the weather forecast"], set()),
    ("autogen", "def increment_counter", ["Increment the counter", "get_counter", '"rounds": 5', "reflect"], set()),
    ("autogen", "(buffer_size=2)", ["You are a helpful assistant."], {"/model_context"}),
    ("claude-agent-sdk", "def greet_user", ["mcp__tools__greet", "Greet a user"], {"/tools"}),
    ("claude-agent-sdk", "def check_bash_command", ["Bash"], {"/tools", "/allowed_tools", "/hooks/PreToolUse/0"}),
]


def example_in(text, words, begins, ends):
    """Up to the start of the line that would run it."""
    before, _, after = text.partition(words)
    assert after, f"the manual no longer has {words}"
    lines = (before.rpartition(begins)[2] + words + after.partition(ends)[0]).split("\n")
    return textwrap.dedent("\n".join(lines[1:-1]))


def assert_imports(root, source, carried, unmapped):
    report = import_source(source, root / "workspace")

    (agent,) = open_workspace(root / "workspace", gradable=False).workspace.data()["agents"].values()
    assert [words for words in carried if words not in json.dumps(agent)] == []
    assert {fate.path for fate in (*report.preserved, *report.lost)} == unmapped


@pytest.mark.parametrize(("framework", "words", "carried", "unmapped"), EXAMPLES, ids=[each[0] for each in EXAMPLES])
def test_an_example_is_carried_or_reported(tmp_path, monkeypatch, framework, words, carried, unmapped):
    package, file, begins, ends, name = MANUALS[framework]
    installed = distribution(package)
    text = installed.locate_file(file).read_text("utf-8") if file else installed.read_text("METADATA")
    code = example_in(text, words, begins, ends)
    for old, new in EDITS.items():
        code = code.replace(old, new)
    monkeypatch.chdir(write(tmp_path, {"makers_example.py": code}))
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("OPENAI_API_KEY", "never-sent")

    try:
        assert_imports(tmp_path, f"makers_example.py:{name}", carried, unmapped)
    finally:
        sys.modules.pop("makers_example", None)


def test_so_is_the_ai_sdks(tmp_path, monkeypatch):
    if not (modules := packages.folder() / "node_modules").is_dir():
        pytest.skip("needs `python -m pact_adapters.vercel`")
    (tmp_path / "node_modules").symlink_to(modules)
    text = (modules / "ai/docs/03-agents/01-overview.mdx").read_text("utf-8")
    code = example_in(text, "const weatherAgent", "```ts", "const result")
    code = code.replace("__PROVIDER_IMPORT__;", "").replace("__MODEL__", "'openai/gpt-4o'")
    monkeypatch.chdir(write(tmp_path, {"example.mjs": code + "\nexport { weatherAgent };"}))

    carried = ["The location to get the weather for", "convertFahrenheitToCelsius", "gpt-4o"]
    assert_imports(tmp_path, "example.mjs:weatherAgent", carried, set())
