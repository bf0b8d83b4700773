import hashlib
import json
from typing import Annotated, Any

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pact.ir.document import Document, Form
from pact.ir.settings import Settings
from pact.ir.strategy_builder import strategy_of, variant_of
from pact.loader.expansion import Expander
from pact.loader.shapes import shape_of
from pact.loader.validation import validate
from pact_grid.workspaces import open_workspace
from tests.support.commands import write
from tests.support.loading import AGENT, BASE, CASES, faults, loaded

VALID = BASE | CASES


def test_a_file_and_a_tree_that_say_the_same_give_the_same_bytes(tmp_path):
    one = """
name: desk
agents:
  bot:
    instructions: |
      Route it.
    model: mini-1.7b
    examples: [{input: a, output: 007}, {input: b, output: "no"}]
    contract: {evals: main}
    variants: {3-shot: {settings: {temperature: 1}}}
evals:
  main: {min_score: 60%, cases: [{input: x, expected: 1.10}]}
models: {catalog: {mini-1.7b: {weights: org/mini}}}
"""
    tree = {
        "workspace.yaml": "name: desk",
        "agents/bot/agent.yml": "model: mini-1.7b",
        "agents/bot/instructions.md": "Route it.\r\n\r\n",
        "agents/bot/examples.csv": "Input,Output\na,007\nb,no\n",
        "agents/bot/contract/evals.json": '["main"]',
        "agents/bot/variants/3-shot/settings/temperature.yaml": "1.0",
        "evals/main/suite.yaml": "min_score: 0.6",
        "evals/main/cases.jsonl": '{"expected": 1.10, "input": "x"}',
        "models/catalog/mini-1.7b/model.yaml": "weights: org/mini",
    }

    canonical = loaded(tmp_path / "tree", tree).canonical

    assert canonical == open_workspace(write(tmp_path, {"one.yaml": one}) / "one.yaml").canonical
    data = json.loads(canonical)
    assert data["agents"]["bot"]["examples"][0] == {"input": "a", "output": "007"}
    assert data["agents"]["bot"]["variants"] == {"3-shot": {"settings": {"temperature": 1}}}
    assert set(data["evals"]["main"]["cases"]) == {"digest", "count"}


prose = st.text(st.sampled_from("aZé😀 \n:#-,\"'{}07\\"), min_size=1, max_size=12).filter(str.strip)
names = st.sampled_from(["a", "3-shot", "v1.2", "größe", "B c"])
strategy = {
    "instructions": prose,
    "examples": st.lists(st.fixed_dictionaries({"input": prose, "output": prose}), min_size=1, max_size=11),
    "settings": st.fixed_dictionaries({"max_tokens": st.integers(1, 99)}, optional={"temperature": st.floats(0, 2)}),
}
variants = st.dictionaries(names, st.fixed_dictionaries({}, optional=strategy), min_size=1, max_size=2)
rows = st.lists(st.fixed_dictionaries({"input": prose, "expected": prose}), min_size=1, max_size=3)
agents = st.dictionaries(names, st.fixed_dictionaries({}, optional=strategy | {"variants": variants}), min_size=1)
workspaces = st.fixed_dictionaries(
    {"agents": agents, "evals": st.dictionaries(names, st.fixed_dictionaries({"cases": rows}), min_size=1, max_size=2)}
)
INDEXES = {"agents": "agent", "variants": "variant", "evals": "suite"}


def scatter(path, value, random, index=None):
    """One of the ways to write `value` at `path`."""
    field = path.rpartition("/")[2]
    if isinstance(value, str) and random.random() < 0.7:
        return {f"{path}.md": value + "\n"}
    if isinstance(value, list) and random.random() < 0.4:
        return {f"{path}.csv": value}
    if isinstance(value, list) and random.random() < 0.5:
        return {f"{path}/{number}-entry.yaml": entry for number, entry in enumerate(value, 1)}
    if isinstance(value, dict) and value and random.random() < 0.8:
        inline = {key: entry for key, entry in value.items() if index and random.random() < 0.4}
        files = {f"{path}/{index}.yaml": inline} if inline else {}
        for key in sorted(value.keys() - inline.keys()):
            files |= scatter(f"{path}/{key}", value[key], random, INDEXES.get(field))
        return files
    return {f"{path}.json": json.dumps(value, indent=random.choice([None, "\t"]))}


@given(workspaces, st.randoms(use_true_random=False))
def test_any_way_to_spread_a_workspace_over_files_gives_the_same_bytes(tmp_path_factory, workspace, random):
    files = {"workspace.yaml": ""}
    for field, value in workspace.items():
        files |= scatter(field, value, random)

    tree = loaded(tmp_path_factory.mktemp("tree"), files)

    assert tree.canonical == loaded(tmp_path_factory.mktemp("file"), {"workspace.yaml": workspace}).canonical


@pytest.mark.parametrize(
    ("files", "places"),
    [
        ({"agents/bot/instructions.md": "Hi"}, ["bot/agent.yaml:1", "bot/instructions.md"]),
        ({"agents/bot.yaml": AGENT}, ["agents/bot.yaml", "agents/bot/agent.yaml"]),
        ({"agents/bot/agent.yaml": AGENT + "model: smollm2-360m"}, ["agent.yaml:2", "agent.yaml:4"]),
        ({"evals/main/cases.jsonl": ""}, ["cases.csv", "cases.jsonl"]),
        ({"agents/bot/variants/a.yaml": "", "agents/bot/variants/A.yml": ""}, ["a.yaml", "A.yml"]),
        ({"agents/bot/variants/\xe9.yaml": "", "agents/bot/variants/e\u0301.yml": ""}, [".yaml", ".yml"]),
        ({"agents/bot/variants.yaml": "\xe9: {}\ne\u0301: {}"}, ["variants.yaml:1", "variants.yaml:2"]),
        ({"agents/bot/variants.yaml": "a: {}", "agents/bot/variants/a.yaml": ""}, ["variants.yaml:1", "a.yaml"]),
    ],
)
def test_a_key_given_twice_names_both_places(tmp_path, files, places):
    (fault,) = faults(tmp_path, VALID | files)

    assert fault.rule == "duplicate-key"
    assert all(place in str(fault) for place in places)


def test_a_folder_of_entries_is_a_list_in_the_order_of_their_numbers(tmp_path):
    files = {f"agents/bot/examples/{n}-x.yaml": {"input": str(n), "output": "o"} for n in (10, 9, 100)}

    examples = loaded(tmp_path, VALID | files).workspace.agents["bot"].examples

    assert [example.input for example in examples] == ["9", "10", "100"]


def test_entries_that_tie_or_have_no_number_are_refused(tmp_path):
    files = {f"agents/bot/examples/{name}.yaml": "{input: i, output: o}" for name in ("01-a", "1-b", "c")}

    tie, unnumbered = faults(tmp_path, VALID | files)

    assert (tie.rule, unnumbered.rule) == ("list-order", "list-order")
    assert "1-b.yaml" in str(tie.place) and "01-a.yaml" in tie.cause
    assert "`01-c.yaml`" in unnumbered.fix


class Kit(Document):
    index_file = "kit"

    label: Annotated[str, Form.NONE] = ""
    assets: Annotated[dict[str, Any], Form.PAYLOAD] = {}


def test_a_payload_is_kept_verbatim_and_a_binary_is_described(tmp_path):
    image = b"\x89PNG\r\n\x1a\n\x00"
    write(tmp_path, {"kit.yaml": "label: k", "assets/a.yaml": "not: [yaml\r\n\n", "assets/img/logo.png": image})
    expander = Expander(tmp_path)

    kit = validate(expander.expand(tmp_path, shape_of(Kit)), Kit, expander.diagnostics)

    digest = f"sha256:{hashlib.sha256(image).hexdigest()}"
    logo = {"$file": "assets/img/logo.png", "contentType": "image/png", "size": 9, "digest": digest}
    assert kit.assets == {"a.yaml": "not: [yaml\r\n\n", "img": {"logo.png": logo}}
    assert not expander.diagnostics


def test_a_field_whose_form_is_none_cannot_be_a_file(tmp_path):
    expander = Expander(write(tmp_path, {"label.md": "k"}))

    expander.expand(tmp_path, shape_of(Kit))

    assert [fault.rule for fault in expander.diagnostics] == ["inline-only"]


def test_x_fields_pass_through_untouched(tmp_path):
    files = {"agents/bot/agent.yaml": AGENT + "x-team: {A: [1, null], a: true}\nx-none:", "x-notes.md": "Mine.\n"}

    data = json.loads(loaded(tmp_path, VALID | files).canonical)

    assert data["agents"]["bot"]["x-team"] == {"A": [1, None], "a": True}
    assert data["agents"]["bot"]["x-none"] is None
    assert data["x-notes"] == "Mine."


def test_skipped_files_and_strays_change_nothing_and_strays_are_listed(tmp_path):
    skipped = ["agents/.DS_Store", "agents/bot/README.md", "pact.lock", "evals/main/~$cases.xlsx", "agents/bot/a.old"]
    strays = ["AGENTS.md", "Makefile", "eval.py", "model/weights.bin", "src/app.yaml"]
    files = dict.fromkeys([*skipped, *strays], "{") | {".pactignore": "*.old\n"}

    cluttered = loaded(tmp_path / "cluttered", VALID | files)

    assert cluttered.canonical == loaded(tmp_path / "clean", VALID).canonical
    assert cluttered.strays == ("AGENTS.md", "Makefile", "eval.py", "model", "src")


def test_our_store_is_skipped_wherever_it_is(tmp_path):
    write(tmp_path, VALID | {"agents/out/canonical.json": "{}"})

    assert list(open_workspace(tmp_path, store=tmp_path / "agents/out").workspace.agents) == ["bot"]


def test_a_folder_that_holds_itself_is_refused(tmp_path):
    (write(tmp_path, VALID) / "agents/again").symlink_to(tmp_path)

    assert [str(fault.place) for fault in faults(tmp_path, {})] == ["agents/again"]


def test_defaults_are_overridden_by_workspace_then_agent_then_variant_then_run(tmp_path):
    files = {
        "profiles/default.yaml": {"settings": {"top_p": 0.1, "seed": 1, "max_tokens": 1, "presence_penalty": 1}},
        "agents/bot/settings.yaml": {"seed": 2, "max_tokens": 2, "presence_penalty": 2},
        "agents/bot/variants/v.yaml": {"settings": {"max_tokens": 3, "presence_penalty": 0.3}},
    }
    found = loaded(tmp_path, VALID | files)

    variant = variant_of(found.workspace, "bot", "v")
    strategy = strategy_of(found.workspace, "bot", variant, found.profile, Settings(presence_penalty=0.4))

    assert strategy.decoding() == {"temperature": 0, "top_p": 0.1, "seed": 2, "max_tokens": 3, "presence_penalty": 0.4}
    assert strategy.instructions == "Route it."


def test_two_lines_are_an_agent(tmp_path):
    write(tmp_path, {"short.yaml": "\ufeffinstructions: Be short.\nmodel: smollm2-360m\n"})

    assert open_workspace(tmp_path / "short.yaml").workspace.agents["short"].instructions == "Be short."
