"""Over two turns, an exported program sends the requests that the run sent."""

import json
import re
import shutil

import pytest
import yaml

from pact.errors import PactError
from pact.plugins import plugin_names
from pact_grid.asking import open_chat
from pact_grid.exchange.exporting import ExportChoice, export_agent
from pact_grid.plan.embedders import embedder_name
from pact_grid.plan.matrix import Selection
from pact_grid.workspaces import open_workspace
from tests.support import light_mcp
from tests.support.cascades import sure
from tests.support.commands import workspace, write
from tests.support.embedder import WordEmbedder
from tests.support.files import ROOT
from tests.support.grids import run
from tests.support.model_server import question
from tests.support.programs import answered, answers_of, drained, exported
from tests.support.scripts import answers, calling, streamed

EXAMPLES = [folder for folder in sorted((ROOT / "examples").iterdir()) if any(folder.rglob("*.yaml"))]
TURNS = ("Where is my parcel A17?", "Is breakfast at eight?")


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("AGENT_FOLDER", str(tmp_path))


def instance(schema):
    if "enum" in schema:
        return schema["enum"][0]
    if schema.get("type") == "object":
        return {name: instance(each) for name, each in schema.get("properties", {}).items()}
    return {"string": "A17", "array": [], "boolean": True}.get(schema.get("type"), 1)


def obliging(request):
    """A model for any agent: it calls a tool, keeps to a schema or a list, and is unsure of breakfast."""
    said, last = json.dumps(request["messages"]), request["messages"][-1]
    if "tools" in request and last["role"] == "user":
        tools = [each["function"] for each in request["tools"]]
        tool = next((each for each in tools if each["name"].startswith("find")), tools[0])
        reply = calling((tool["name"], instance(tool["parameters"])))
    elif "response_format" in request:
        reply = json.dumps(instance(request["response_format"]["json_schema"]["schema"]))
    elif listed := re.findall(r"exactly one of: (.*?)(?:\\n|\")", said):
        reply = listed[-1].split(", ")[-1 if "Reply " in last["content"] and "Said " in last["content"] else 0]
    elif "```" in said and "Said " not in last["content"]:
        reply = "```python\nprint('Said', look())\n```"
    else:
        reply = f"Said {len(said)}."
    return streamed(reply) if request.get("stream") else sure(reply, 0.5 if "breakfast" in question(request) else 0.9)


def same(requests):
    """Branches that run at once may arrive in any order."""
    return sorted(map(json.dumps, requests))


def on_scripted_models(example, root, server):
    shutil.copytree(example, root, ignore=shutil.ignore_patterns(".pact"), dirs_exist_ok=True)
    loaded, written = open_workspace(root), " ".join(file.read_text() for file in root.rglob("*.yaml"))
    entry = {"endpoint": server.url, "capabilities": {"structured_output": True}}
    catalog = {name: entry for name in loaded.catalog if name in written} | {
        embedder_name(loaded): WordEmbedder(server).entry
    }
    shutil.rmtree(root / "models/catalog", ignore_errors=True)
    write(root, {"models/catalog.yaml": catalog} | light_mcp.files())
    return [open_workspace(root, profile) for profile in {None, *loaded.workspace.profiles} - {"default"}]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda folder: folder.name)
def test_every_example_is_exported_whole(tmp_path, serve, example):
    for loaded in on_scripted_models(example, tmp_path, server := serve(obliging)):
        for name, agent in loaded.workspace.agents.items():
            if agent.app:
                with pytest.raises(PactError, match="is an app, whose prompts and loop are in its own code"):
                    export_agent(loaded, "python", ExportChoice(name))
                continue
            for variant in ("base", *agent.variants):
                with open_chat(loaded, name, Selection(variants=[variant])) as chat:
                    first = chat.ask(TURNS[0])
                    said = [first.output, chat.ask(TURNS[1], earlier=first).output]
                sent, export = drained(server), export_agent(loaded, "python", ExportChoice(name, variant))

                assert export.report.lost == () and answers_of(export.text, *TURNS) == said
                assert same(drained(server)) == same(sent) and len(sent) >= 2


LOOK = {"look": {"canned": "Seen."}}
NEAREST = {"from": "train", "nearest": 2}
MEMBERS = [
    {"name": "near", "tools": LOOK},
    {"name": "far", "model": "big", "retrievers": {"r": {"documents": "Eight."}}},
]
FEATURES = {
    "retriever": ({"retrievers": {"r": {"documents": "Breakfast is at 8.\n\nDogs stay out."}}}, "Breakfast is at 8."),
    "by meaning": ({"retrievers": {"r": {"documents": "Breakfast.\n\nDogs.", "rank_by": "embedder", "top": 1}}}, "st."),
    "hook": ({"hooks": {"h": {"at": "input", "ref": "look", "replace": "{{ result }}!"}}, "tools": LOOK}, "Seen.!"),
    "guardrail": ({"guardrails": {"g": {"at": "tool_call", "when": "true", "say": "Shut."}}, "tools": LOOK}, "Shut."),
    "memory": ({"memory": {"guest": {}}}, "saved"),
    "loop": ({"loop": "self-consistency", "settings": {"seed": 1}}, '"seed": 1010'),
    "code": ({"loop": "codeact", "tools": LOOK}, "Said Seen."),
    "team": ({"pattern": "pipeline", "members": MEMBERS}, '"model": "big"'),
    "variables": ({"instructions": "It is {{ day }}.", "variables": ["day"]}, "It is Monday."),
    "stream": ({"settings": {"stream": True}}, "include_usage"),
    "example with a call": ({"tools": LOOK, "examples": [{"input": "Peek", "tool_calls": [{"name": "look"}]}]}, "Peek"),
    "nearest": ({"examples": NEAREST}, "my parcel is late"),
    "shortlist": ({"examples": NEAREST, "shortlist": True, "choices": ["post", "food", "pets"]}, 'of: post, food"'),
    "cascade": ({"escalate": {"to": "big", "below": 0.8}}, '"model": "big"'),
    "cascade from examples": (
        {"examples": NEAREST | {"answer": "nearest"}, "escalate": [{"below": 1}, {"to": "big", "below": 0.8}]},
        '"model": "big"',
    ),
}
TRAIN = {"my parcel is late": "post", "is breakfast free": "food", "dogs allowed": "pets"}


def with_features(root, server, agent):
    models = {"m": server.url, "big": server.url, "e": WordEmbedder(server).entry}
    workspace(root, models, agent=agent, matrix={"models": ["m"]})
    (root / "evals/main/cases.csv").unlink()
    cases = [{"input": text, "expected": label, "split": "train"} for text, label in TRAIN.items()]
    cases += [{"turns": list(TURNS), "expected": "food", "split": "test"}]
    cases = [case | {"day": "Monday"} for case in cases]
    return write(root, {"models/embedder.txt": "e", "evals/main/cases.yaml": yaml.safe_dump(cases)})


@pytest.mark.parametrize("feature", FEATURES)
def test_a_program_sends_what_the_eval_of_a_conversation_sent(tmp_path, serve, feature):
    agent, sign = FEATURES[feature]
    run(with_features(tmp_path, server := serve(obliging), agent))
    sent, export = drained(server), exported(tmp_path)

    said = answers_of(export.text, *TURNS, variables={"day": "Monday"} if "variables" in agent else {})

    assert said[1:] == answers(tmp_path) and same(server.requests) == same(sent) and sign in json.dumps(sent)


def test_an_answer_by_example_needs_no_language_model_and_no_input_is_cached(tmp_path, serve):
    with_features(tmp_path, server := serve(), {"examples": NEAREST | {"answer": "vote"}})
    export, embedder = exported(tmp_path), server.pages["/v1/embeddings"]

    assert [answered(export.text, TURNS[1]) for _ in range(2)] == ["food"] * 2 and not server.requests
    assert sorted(embedder.texts) == sorted([*TRAIN, TURNS[1], TURNS[1]])
    assert "holds the 3 examples" in str(export.report.notes)


def test_each_model_of_a_cascade_can_be_moved_to_another_server(tmp_path, serve, monkeypatch):
    with_features(tmp_path, small := serve(obliging), FEATURES["cascade"][0])
    monkeypatch.setenv("AGENT_BASE_URL_BIG", (big := serve(lambda _: "Yes.")).url)
    monkeypatch.setenv("AGENT_MODEL_BIG", "bigger")

    assert answered(exported(tmp_path).text, TURNS[1]) == "Yes."
    assert [each["model"] for each in small.requests + big.requests] == ["m", "bigger"]


@pytest.mark.parametrize("format", sorted(set(plugin_names("exporters")) - {"python"}))
def test_other_formats_lose_picked_examples_shortlists_and_cascades(tmp_path, serve, format):
    agent = FEATURES["shortlist"][0] | FEATURES["cascade"][0] | {"description": "Sorts."}
    with_features(tmp_path, serve(), agent | {"skills": {"s": {"SKILL.md": "---\ndescription: d\n---\nGo."}}})

    export = export_agent(open_workspace(tmp_path), format, ExportChoice(url="http://127.0.0.1:9"))

    lost = {fate.path for fate in export.report.lost}
    assert {f"/agents/bot/{field}" for field in ("examples", "shortlist", "escalate")} <= lost and export.text is None
