"""Seeded mutations of every format's sources, followed by a marker through import, resolve and export."""

import copy
import json
import os
import random
import re
import shutil
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest
import yaml

from pact.errors import PactError
from pact.exchange.importer import Given
from pact.exchange.loss import pointer
from pact.loader.yaml_text import as_yaml
from pact.plugins import plugin_names
from pact_adapters.conformance import GOLDEN
from pact_grid.exchange.exporting import ExportChoice, export_agent
from pact_grid.exchange.importing import import_source
from pact_grid.workspaces import open_workspace
from tests.support.commands import write

SOURCES = Path(__file__).with_name("sources")
FILES = sorted(path for path in SOURCES.glob("*/*") if path.suffix in (".yaml", ".json", ".md"))
MARK = "zq7marker"
ROUNDS = int(os.environ.get("PACT_MUTATIONS", 12))
STRUCTURAL = {"apiVersion", "agentspec_version", "component_type", "id", "$component_ref"}
"""They say how a source is put together, and leave no trace of their own."""


def walk(value, at=()):
    yield at, value
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield from walk(value[key], (*at, key))


def leaves(value):
    return [at for at, each in walk(value) if each is not None and not isinstance(each, dict | list)]


def mutated(source, chance):
    """With a field that no format has, a longer text, a value of another type, or a part less."""
    source = copy.deepcopy(source)
    kind, parts = chance.choice(["add", "add", "reword", "reword", "retype", "drop"]), list(walk(source))
    if kind == "add":
        chance.choice([each for _, each in parts if isinstance(each, dict)])[chance.choice(["zq", "x-zq"])] = MARK
        return source
    at, old = chance.choice([part for part in parts[1:] if kind != "reword" or isinstance(part[1], str)])
    holder = reduce(getitem, at[:-1], source)
    if kind == "drop":
        del holder[at[-1]]
    else:
        holder[at[-1]] = old + MARK if kind == "reword" else chance.choice([MARK, [MARK], {"zq": MARK}, 7, True, None])
    return source


def saved(source, path):
    if path.suffix == ".md":
        path.write_text(f"---\n{as_yaml(source.get('frontmatter'))}---\n{source.get('body', '')}\n")
    else:
        path.write_text(json.dumps(source) if path.suffix == ".json" else as_yaml(source))
    return path


def fate_of(report, at):
    """That of the entry nearest above a leaf."""
    listed = {
        fate.path: kind for kind in ("mapped", "preserved", "lost") for fate in getattr(report, kind) if not fate.file
    }
    return next(filter(None, (listed.get(pointer(at[:depth])) for depth in range(len(at), -1, -1))), None)


def text_of(root):
    files = (path for path in sorted(root.rglob("*")) if path.is_file() and ".imports" not in path.parts)
    return "".join(f"{path.relative_to(root)}\n{path.read_text(errors='replace')}" for path in files)


def exports(loaded, agent):
    """As a program only if it is locked, since that export starts the agent's tool servers."""
    for format in set(plugin_names("exporters")) - (set() if (loaded.root / "pact.lock").exists() else {"python"}):
        try:
            yield format, export_agent(loaded, format, ExportChoice(agent), allow_loss=True)
        except PactError:
            continue


def assert_accounted_for(loaded, agent):
    """Each marker in the agent is in every export, or is reported lost. Gives the formats that it could be put in."""
    formats, data = set(), loaded.workspace.data()
    written = data["agents"][agent]
    by_name = (field for field in ("tools", "skills") if isinstance(written.get(field), list))
    whole = written | {field: {name: data[field][name] for name in written[field]} for field in by_name}
    texts = ((("agents", agent, *at), each) for at, each in walk(whole) if isinstance(each, str))
    marked = [(at, marker) for at, text in texts for marker in re.findall(rf"{MARK}\d*", text)]
    for format, exported in exports(loaded, agent):
        for at in leaves({"agents": {agent: {key: value for key, value in written.items() if key != "variants"}}}):
            # A resource that the agent only names is accounted for as written in place.
            named = (*at[:3], reduce(getitem, at[2:], written))
            below = (
                fate.path.startswith(f"{pointer(named)}/") for fate in (*exported.report.mapped, *exported.report.lost)
            )
            assert fate_of(exported.report, at) or fate_of(exported.report, named) or any(below), (format, at)
        # What a program only preserves, it names without its text.
        carried = ("mapped",) if format == "python" else ("mapped", "preserved")
        kept = [(at, marker) for at, marker in marked if fate_of(exported.report, at) in carried]
        assert [at for at, marker in kept if marker not in exported.text + str(exported.files)] == [], format
        assert exported.report.allow_loss == bool(exported.report.lost)
        formats.add(format)
    return formats


@pytest.mark.parametrize("file", FILES, ids=lambda file: f"{file.parent.name}/{file.name}")
def test_every_leaf_of_a_mutated_source_is_mapped_preserved_or_reported(tmp_path, file):
    folder, chance = shutil.copytree(file.parent, tmp_path / "source"), random.Random(file.name)
    original, imported = Given(file).tree.plain(), 0
    import_source(str(saved(original, folder / file.name)), tmp_path / "original", file.parent.name, allow_loss=True)

    for number in range(ROUNDS):
        path, dest = saved(mutated(original, chance), folder / file.name), tmp_path / str(number)
        try:
            report = import_source(str(path), dest, file.parent.name, allow_loss=True)
        except PactError as error:
            assert all(each.place.file and each.cause and each.fix for each in error.diagnostics) and not dest.exists()
            continue
        imported, source, text = imported + 1, Given(path).tree.plain(), text_of(dest)
        for at in leaves(source):
            fate = fate_of(report, at)
            assert fate, at
            if MARK in str(reduce(getitem, at, source)) and fate != "lost" and at[-1] not in STRUCTURAL:
                shows = MARK in text or (fate == "mapped" and text != text_of(tmp_path / "original"))
                assert shows, (at, fate)
        agents = sorted(dest.glob("agents/*/agent.yaml"))
        for agent in [each for each in agents if MARK in each.read_text()][:1]:
            assert_accounted_for(open_workspace(dest, gradable=False), agent.parent.name)
    assert imported


@pytest.mark.parametrize("seed", range(6))
def test_what_resolve_locks_is_what_is_exported_and_accounted_for(tmp_path, serve, command, seed):
    """The source's own instructions fail, so the lock has a variant."""
    chance, server = random.Random(seed), serve(lambda request: "yes" if "Agree" in json.dumps(request) else "no")
    source = {"name": "bot", "model": "openai:gpt-4o", "instructions": "Deny.", "model_settings": {"top_k": 3}}
    chance.choice([source, source["model_settings"]])[chance.choice(["zq", "x-zq", "description"])] = MARK
    report = import_source(str(saved(source, tmp_path / "bot.yaml")), root := tmp_path / "shop", "pydantic-ai-spec")
    agent = yaml.safe_load((root / "agents/bot/agent.yaml").read_text()) | {"contract": {"evals": "main"}}
    files = {"agents/bot/agent.yaml": agent | {"model": "m"}, "models/catalog/m.yaml": {"endpoint": server.url}}
    files |= {"agents/bot/variants/kind.yaml": {"instructions": "Agree."}, "matrix.yaml": {"models": ["m"]}}
    write(root, files | {"evals/main.yaml": {"cases": [{"input": "Well?", "expected": "yes"}]}})

    assert command("resolve", root, "--allow-unproven").code == 0

    assert all(fate_of(report, at) for at in leaves(source)) and MARK in text_of(root)
    assert_accounted_for(open_workspace(root), "bot")
    for format, exported in exports(open_workspace(root), "bot"):
        carried = fate_of(exported.report, ("agents", "bot", "instructions")) == "mapped"
        assert exported.report.source == "bot/kind" and "Deny." not in exported.text
        assert "Agree." in exported.text or not carried, format


PROSE = {"instructions", "description", "prompt", "say", "canned", "result", "documents", "output", "SKILL.md"}
WITH_AGENTS = [file for file in FILES if file.parent.name != "deepeval"]


def marked_and_local(loaded, server):
    """The workspace with a marker of its own in each text, the scripted model for all, and canned tools."""
    data, chance = loaded.workspace.data(), random.Random(0)
    for at, each in list(walk(data)):
        if at[-2:-1] == ("tools",) and isinstance(each, dict) and "canned" not in each:
            for source in ("mcp", "http", "command", "ref", "host"):
                each.pop(source, None)
            each["canned"] = "done"
        elif at[-2:-1] == ("guardrails",) and str(at[-1]).startswith("deny-"):  # It names a tool of a server.
            del reduce(getitem, at[:-1], data)[at[-1]]
        elif at[-2:-1] == ("skills",) and each == {"host": True}:
            reduce(getitem, at[:-1], data)[at[-1]] = "---\ndescription: Use it.\n---\n"
    for at, each in list(walk(data)):
        # A recipe's templates are kept only for as long as the agent's text is unchanged.
        if at and at[-1] in PROSE and isinstance(each, str) and "x-goose-source" not in at:
            reduce(getitem, at[:-1], data)[at[-1]] = f"{each} {MARK}{chance.randrange(10**8, 10**9)}"
    for agent in data["agents"].values():
        agent.setdefault("model", "m")
        agent.setdefault("contract", {})["evals"] = ["any"]
        if isinstance(io := agent["contract"].get("io"), dict):
            io.pop("input", None)
    names = {"m", *(each for at, each in walk(data["agents"]) if at[-1:] == ("model",) and isinstance(each, str))}
    data["models"] = {"catalog": {name: {"endpoint": server.url, "cost": {"input": 1, "output": 1}} for name in names}}
    data["matrix"] = {"models": ["m"]}
    data["evals"] = {"any": {"min_score": 0, "cases": [{"input": "Well?", "expected": "yes"}]}}
    return data


@pytest.mark.parametrize("source", [*WITH_AGENTS, GOLDEN], ids=lambda path: f"{path.parent.name}/{path.name}")
def test_each_text_of_a_locked_agent_is_in_every_export_or_is_reported(tmp_path, serve, command, source):
    if source != GOLDEN:
        import_source(str(source), tmp_path / "imported", source.parent.name, allow_loss=True)
    first = open_workspace(GOLDEN if source == GOLDEN else tmp_path / "imported", gradable=False)
    root = write(tmp_path / "shop", {"workspace.yaml": marked_and_local(first, serve(lambda _: "yes"))})

    resolved = command("resolve", root, "--allow-unproven", "--allow-loss", "--json")

    assert resolved.code == 0, resolved.out + resolved.err
    loaded = open_workspace(root)
    assert MARK in str(loaded.workspace.data())
    assert {each["agent"] for each in resolved.json["bindings"]} == loaded.workspace.agents.keys()
    for agent in loaded.workspace.agents:
        assert {"python", "a2a", "goose-recipe"} <= assert_accounted_for(loaded, agent), agent


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.yaml", "colour: red\n", "a.yaml: the file is in no format that is known"),
        ("a.yaml", "name: a\n  b: [\n", "a.yaml:2: not valid YAML"),
        ("a.json", "", "no format that is known"),
        ("a.png", b"\x89PNG\r\n\xff", "a.png"),
        ("a.py", "raise SystemExit(9)\n", "code is imported only by an object's name"),
    ],
)
def test_a_file_of_no_known_format_or_a_broken_one_writes_nothing(tmp_path, command, name, content, words):
    result = command("import", write(tmp_path, {name: content}) / name, "--dest", "new")

    assert result.code == 2 and words in result.err and "fix: " in result.err and not (tmp_path / "new").exists()


def test_agents_on_one_model_join_one_workspace(tmp_path, command):
    spec = {"instructions": "Help.", "model": {"name": "openai:tiny", "provider": {"OpenAICompatible": {}}}}
    for name, port in (("a", 1), ("b", 1), ("c", 2)):
        spec["model"]["provider"]["OpenAICompatible"]["base_url"] = f"http://127.0.0.1:{port}/v1"
        done = command("import", saved(spec, tmp_path / f"{name}.yaml"), "--dest", "new", "--from", "pydantic-ai-spec")
        assert done.code == 0, done.err

    agents = open_workspace(tmp_path / "new").workspace.agents
    assert {name: agent.model for name, agent in agents.items()} == {"a": "tiny", "b": "tiny", "c": "tiny-2"}


def test_an_import_overwrites_nothing_and_a_lossy_export_needs_the_flag(tmp_path, command):
    source = SOURCES / "pydantic-ai-spec/forecaster.yaml"
    assert command("import", source, "--dest", "new", "--json").json["schema"] == "pact.loss/v1"
    before = text_of(tmp_path)

    assert (command("import", source, "--dest", "new").code, text_of(tmp_path)) == (2, before)
    refused = command("-C", "new", "export", "--to", "a2a", "-o", "card.json", "--json")
    assert (refused.code, refused.json["allow_loss"], text_of(tmp_path)) == (1, False, before) and refused.json["lost"]
    assert command("-C", "new", "export", "--to", "a2a", "-o", "card.json", "--allow-loss").code == 0
    assert json.loads((tmp_path / "card.json.loss.json").read_text())["allow_loss"] is True
