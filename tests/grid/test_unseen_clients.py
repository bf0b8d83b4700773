"""Which clients in a program's source call a model past PACT."""

import pytest

from pact_grid.plan.unseen_clients import unseen_clients
from tests.support.files import write


def found(folder, files):
    return [*map(str, unseen_clients(["run", next(iter(files))], write(folder, files)))]


@pytest.mark.parametrize(
    ("source", "place"),
    [
        ('OpenAI(base_url="https://me:secret@llm.example/v1?key=secret")', "1 (llm.example)"),
        ('URL = "http://localhost:11434/v1"\nclient = openai.AsyncOpenAI(base_url=URL)', "2 (localhost:11434)"),
        ('OPENAI_BASE_URL = "https://api.groq.com/openai/v1"\nOpenAI(base_url=OPENAI_BASE_URL)', "1 (api.groq.com)"),
        ('AzureOpenAI(azure_endpoint="https://acme.openai.azure.com")', "1 (acme.openai.azure.com)"),
        ('os.environ["OPENAI_BASE_URL"] = "http://gateway/v1"', "1 (gateway)"),
        ('ChatOpenAI(base_url=config["url"])', "1"),
        ('OpenAI(base_url=os.getenv("DESK_URL"))', "1"),
        ('requests.post("https://llm.example/v1/chat/completions", json=body)', "1 (llm.example)"),
        ("import os\nfrom google import genai", "2 (google.genai)"),
        ('boto3.client("bedrock-runtime")', "1 (bedrock-runtime)"),
    ],
)
def test_a_client_with_a_server_of_its_own_is_named(tmp_path, monkeypatch, source, place):
    monkeypatch.setenv("DESK_URL", "http://gateway/v1")

    assert found(tmp_path, {"app.py": source}) == [f"app.py:{place}"]


@pytest.mark.parametrize(
    "source",
    [
        "OpenAI(base_url=None)",
        'USUAL = "https://api.openai.com/v1"\nOpenAI(base_url=os.getenv("OPENAI_BASE_URL", USUAL))',
        'AzureOpenAI(azure_endpoint=os.environ["AZURE_OPENAI_ENDPOINT"])',
        "OpenAI(base_url=settings.openai_base_url)",
        'def client(url): return OpenAI(base_url=url)\nclient(os.environ["OPENAI_BASE_URL"])',
        'OpenAI(base_url=os.getenv("A_VARIABLE_THAT_IS_NOT_SET"))',
        '"""https://api.openai.com/v1 is the default."""\n# OpenAI(base_url="http://gateway/v1")',
        'httpx.Client(base_url="https://shop.example/api/v1")',
        "from . import together",
    ],
)
def test_a_client_that_follows_the_environment_and_what_is_no_client_are_not(tmp_path, source):
    assert found(tmp_path, {"app.py": source}) == []


def test_imported_modules_other_languages_and_a_script_in_another_folder_are_read_and_data_is_not(tmp_path):
    script = "// baseURL: 'http://old/v1'\nnew OpenAI({baseURL: 'http://gateway/v1'})"
    assert found(tmp_path, {"app.mjs": script}) == ["app.mjs:2 (gateway)"]
    assert found(tmp_path, {"app.py": "import llm", "llm.py": "import cohere"}) == ["llm.py:1 (cohere)"]
    assert found(tmp_path, {"tickets.txt": "https://api.openai.com/v1 is down"}) == []
    assert [*map(str, unseen_clients(["run", str(tmp_path / "app.py")], tmp_path / "in"))] == ["../llm.py:1 (cohere)"]
