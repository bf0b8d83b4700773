"""The agents in each framework's own manual, read from the installed package, and cut off before they would run."""

import ast
import json
import re
import shutil
import sys
import textwrap
from importlib.metadata import distribution

import pytest

from pact.errors import PactError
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
UNSEEN = {
    "def greet_user": ["version='1.0.0'"],  # It is the default.
    "def check_bash_command": ["matcher='Bash'", "hooks=[check_bash_command]", "check_bash_command"],  # In a lost hook.
}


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


def python_example(framework, words):
    package, file, begins, ends, _ = MANUALS[framework]
    installed = distribution(package)
    text = installed.locate_file(file).read_text("utf-8") if file else installed.read_text("METADATA")
    code = example_in(text, words, begins, ends)
    for old, new in EDITS.items():
        code = code.replace(old, new)
    return code


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """Saves code as a module that has not been imported before, and gives the name of its agent to import."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("OPENAI_API_KEY", "never-sent")

    def save(framework, code):
        sys.modules.pop("makers_example", None)
        write(tmp_path, {"makers_example.py": code})
        return f"makers_example.py:{MANUALS[framework][-1]}"

    yield save
    sys.modules.pop("makers_example", None)


@pytest.mark.parametrize(("framework", "words", "carried", "unmapped"), EXAMPLES, ids=[each[0] for each in EXAMPLES])
def test_an_example_is_carried_or_reported(tmp_path, saved, framework, words, carried, unmapped):
    assert_imports(tmp_path, saved(framework, python_example(framework, words)), carried, unmapped)


def arguments_in(tree):
    """Each argument of a call and each entry of a list, outside the functions' bodies, with the list that holds it."""
    for node in ast.iter_child_nodes(tree):
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            for field in ("args", "keywords", "elts"):
                yield from ((getattr(node, field), each) for each in list(getattr(node, field, ())))
            yield from arguments_in(node)


def outcome_of(source, root):
    """The workspace less the code that is copied into it, and what was not mapped. None if the import is refused."""
    shutil.rmtree(root, ignore_errors=True)
    try:
        report = import_source(source, root, allow_loss=True)
    except PactError:
        return None
    return open_workspace(root, gradable=False).workspace.data(), report.preserved, report.lost


@pytest.mark.parametrize(("framework", "words"), [each[:2] for each in EXAMPLES], ids=[each[0] for each in EXAMPLES])
def test_no_argument_can_be_left_out_without_a_change_to_the_agent_or_the_report(tmp_path, saved, framework, words):
    tree, root = ast.parse(python_example(framework, words)), tmp_path / "workspace"
    whole, outcomes = outcome_of(saved(framework, ast.unparse(tree)), root), {}

    for holder, argument in list(arguments_in(tree)):
        holder.pop(place := holder.index(argument))
        outcomes[ast.unparse(argument)] = outcome_of(saved(framework, ast.unparse(tree)), root)
        holder.insert(place, argument)

    assert whole and any(outcomes.values())
    assert [argument for argument, outcome in outcomes.items() if outcome == whole] == UNSEEN.get(words, [])


def test_so_is_the_ai_sdks(tmp_path, monkeypatch):
    if not (modules := packages.folder() / "node_modules").is_dir():
        pytest.skip("needs `python -m pact_adapters.vercel`")
    (tmp_path / "node_modules").symlink_to(modules)
    text = (modules / "ai/docs/03-agents/01-overview.mdx").read_text("utf-8")
    code = example_in(text, "const weatherAgent", "```ts", "const result")
    code = code.replace("__PROVIDER_IMPORT__;", "").replace("__MODEL__", "'openai/gpt-4o'")
    monkeypatch.chdir(write(tmp_path, {"example.mjs": code + "\nexport { weatherAgent };"}))

    agent = code.partition("const weatherAgent")[2]
    carried = [*re.findall(r"'(?:openai/)?(.+?)'", agent), *re.findall(r"(\w+): (?:tool|z\.[^o])", agent)]
    assert {"The location to get the weather for", "convertFahrenheitToCelsius", "location", "gpt-4o"} < {*carried}
    assert_imports(tmp_path, "example.mjs:weatherAgent", carried, set())
