"""`pact explode` and `pact collapse` say the same in another form, or write nothing."""

import json
import os
from typing import Annotated, Any

import openpyxl
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import create_model

from pact.errors import PactError
from pact.ir.document import Document, Form, Prose
from pact.ir.workspace import Workspace
from pact.loader.expansion import Expander
from pact.loader.layout import Layout
from pact.loader.shapes import shape_of
from pact.loader.validation import validate
from pact_grid.authoring import reshaping
from pact_grid.authoring.reshaping import collapse, explode
from pact_grid.conformance.suite import GOLDEN
from pact_grid.workspaces import open_workspace
from tests.support.commands import write
from tests.support.files import EXAMPLES
from tests.support.loading import BASE, CASES, loaded

SKILL = "---\ndescription: Use it.\n---\n"
PNG = b"\x89PNG\r\n\x1a\n\x00"


def each_way(first, folder):
    """Exploded, that collapsed, and that exploded again; each as it loads."""
    forms = [first]
    for step, name in ((explode, "tree"), (collapse, "file/one.yaml"), (explode, "again")):
        step(forms[-1], folder / name)
        forms.append(open_workspace(folder / name, gradable=False))
    return forms[1:]


def one_file(folder, document):
    return open_workspace(write(folder, {"one.json": json.dumps(document)}) / "one.json")


pieces = [*"aZé😀 \n\r\t:#-,\"'{}\\\ufeff\x85", "007", "null", "1e3", "+/v8", " #1", "---\n"]
texts = st.lists(st.sampled_from(pieces), max_size=6).map("".join)
prose = texts.filter(str.strip)
names = st.sampled_from(["a", "3-shot", "v1.2", "x.yaml", "agent", "größe", "B c", "007"])
anything = st.recursive(
    st.none() | st.booleans() | st.integers(-99, 99) | st.floats(-9, 9) | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts | st.just("a/b"), inner, max_size=2),
    max_leaves=4,
)


def some(required=None, **optional):
    return st.fixed_dictionaries(required or {}, optional=optional | {"x-ours": anything})


def named(values, least=0):
    return st.dictionaries(names, values, min_size=least, max_size=2)


skill = texts.map(SKILL.__add__)
skills = skill | st.just({"host": True}) | st.builds(lambda text, more: {"SKILL.md": text, **more}, skill, named(texts))
strategy = {
    "instructions": texts | st.none(),
    "examples": st.lists(some({"input": prose, "output": prose}), max_size=2),
    "settings": some(max_tokens=st.none() | st.integers(1, 99), temperature=st.none() | st.floats(0, 2)),
    "tools": named(some(description=texts, canned=prose, parameters=st.just({"b": "string", "a": "integer"}))),
    "skills": named(skills),
    "retrievers": named(some({"documents": prose.map("text ".__add__) | named(st.just("Text.\r\n"), 1)})),
}
team = some({"pattern": st.just("supervisor"), "members": st.tuples(some({"name": st.just("m")}, **strategy))})
rows = st.lists(st.fixed_dictionaries({"input": prose, "expected": prose}, optional={"note": anything}), min_size=1)
workspaces = some(
    {"agents": named(some(variants=named(some(**strategy)), **strategy), 1)},
    name=prose,
    teams=st.fixed_dictionaries({"crew": team}),
    evals=named(some({"cases": rows}, min_score=st.just("60%"), description=texts)),
    profiles=named(some(settings=strategy["settings"])),
    models=some(catalog=named(some({"weights": st.just("org/mini")}))),
)


@settings(max_examples=40)
@given(workspaces)
def test_any_workspace_loads_the_same_when_exploded_or_collapsed(tmp_path_factory, workspace):
    first = one_file(folder := tmp_path_factory.mktemp("forms"), workspace)

    assert [form.canonical for form in each_way(first, folder)] == [first.canonical] * 3


class Part(Document):
    index_file = "part"

    notes: Prose = ""
    size: int = 0


part = {"notes": "Mine.", "size": 3}
NEW_FIELDS = [
    (Prose, "Some words.", ["{}.md"]),
    (Part | None, part, ["{}/notes.md", "{}/part.yaml"]),
    (dict[str, Part], {"a": part}, ["{}/a/notes.md", "{}/a/part.yaml"]),
    (tuple[Part, ...], [{"size": 1}, {"size": 2}], ["{}/01/part.yaml", "{}/02/part.yaml"]),
    (dict[str, dict[str, Part]], {"a": {"b": {"size": 1}}}, ["{}/a/b/part.yaml"]),
    (Annotated[Any, Form.PAYLOAD], {"run.sh": "ls\r\n", "in": {"a.yaml": "["}}, ["{}/in/a.yaml", "{}/run.sh"]),
    (Annotated[Prose, Form.NONE], "Inline.", []),
]


@settings(max_examples=25)
@given(st.from_regex(r"new_[a-z]{1,8}", fullmatch=True), st.sampled_from(NEW_FIELDS))
def test_a_field_added_to_the_schema_gets_its_folder_form(tmp_path_factory, name, field):
    annotation, value, files = field
    grown = create_model("Grown", __base__=Workspace, **{name: (annotation, None)})
    folder = write(tmp_path_factory.mktemp("grown"), {"one.yaml": {name: value}})

    layout = Layout(Expander(folder).expand(folder / "one.yaml", shape_of(grown)), shape_of(grown), folder)

    assert sorted(layout.files) == [*(file.format(name) for file in files), "workspace.yaml"]
    expander = Expander(write(folder / "tree", layout.files))
    read = validate(expander.expand(expander.root, shape_of(grown)), grown, expander.diagnostics)
    assert read == grown.model_validate({name: value}) and not expander.diagnostics


@pytest.mark.parametrize("source", [*EXAMPLES, GOLDEN], ids=lambda path: path.name)
def test_our_own_workspaces_come_back_the_same(tmp_path, source):
    first = open_workspace(source)

    assert [form.digest for form in each_way(first, tmp_path)] == [first.digest] * 3


def test_columns_code_media_and_binaries_are_kept(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Our cases"], [], ["Q", "expected", "media", "Owner"], ["what", "007", "evals/main/in/a.png", "QA"]):
        book.active.append(row)
    (tmp_path / "first/evals/main/cases").mkdir(parents=True)
    book.save(tmp_path / "first/evals/main/cases/5-book.xlsx")
    files = {
        ".pactignore": "in/\n",
        "evals/main/suite.yaml": "columns: {input: Q}\nchecks: [{metric: contains, value: 1.10}]",
        "evals/main/cases/7-more.jsonl": '{"Q": "why", "expected": 1.50, "tags": {"n": [1.5, null]}}',
        "evals/main/in/a.png": PNG,
        "skills/art/SKILL.md": SKILL,
        "skills/art/logo.png": PNG,
        "tools.yaml": "run: {command: ./bin/run}\nfind: {ref: tools.py:find}",
        "bin/run": "#!/bin/sh",
        "tools.py": "def find(): ...",
        "notes.txt": "",
    }
    write(tmp_path / "first", files).joinpath("bin/run").chmod(0o755)
    first = loaded(tmp_path / "first", BASE | files)

    tree, single, again = each_way(first, tmp_path)

    assert first.digest == tree.digest == single.digest == again.digest
    assert yaml.safe_load(single.source.read_text())["evals"]["main"]["cases"] == [
        {"Q": "what", "expected": "007", "media": "evals/main/in/a.png", "Owner": "QA"},
        {"Q": "why", "expected": "1.50", "tags": {"n": [1.5, None]}},
    ]
    assert (tree.root / "evals/main/cases/01-book.xlsx").is_file()
    assert (again.root / "skills/art/logo.png").read_bytes() == PNG and os.access(again.root / "bin/run", os.X_OK)
    assert explode(first, tmp_path / "more").left == ("notes.txt",)


def test_a_lone_agent_keeps_its_name_and_the_order_of_a_schemas_fields(tmp_path):
    agent = "instructions: Hi.\ncontract: {io: {output: {z: string, a: string}}}"
    write(tmp_path, {"bot/agent.yaml": agent, "bot/skills/s/SKILL.md": SKILL, "bot/skills/s/a.png": PNG})

    for form in each_way(open_workspace(tmp_path / "bot"), tmp_path):
        assert list(form.workspace.agents["bot"].contract.io.output["properties"]) == ["z", "a"]
    assert (tmp_path / "again/agents/bot/instructions.md").read_text() == "Hi.\n"
    assert (tmp_path / "again/agents/bot/skills/s/a.png").read_bytes() == PNG


@pytest.mark.parametrize("key", ["a/b", "..", "", "con", "a:b", "ends.", "x" * 256])
def test_a_key_that_cannot_be_a_file_fails_by_name_and_writes_nothing(tmp_path, key):
    first = one_file(tmp_path, {"agents": {"bot": {"variants": {"fine": {}, key: {"instructions": "Hi."}}}}})

    with pytest.raises(PactError) as caught:
        explode(first, tmp_path / "out/tree")

    (fault,) = caught.value.diagnostics
    assert fault.rule == "unportable-key" and f"`agents.bot.variants.{key}`" in fault.cause
    assert os.listdir(tmp_path) == ["one.json"]  # noqa: PTH208
    assert collapse(first, tmp_path / "all.yaml").digest == first.digest


def test_a_payloads_names_that_differ_only_in_case_are_refused(tmp_path):
    first = one_file(tmp_path, {"agents": {"bot": {"skills": {"s": {"SKILL.md": SKILL, "a": "", "A": ""}}}}})

    with pytest.raises(PactError, match="`A` is the same name as `a`"):
        explode(first, tmp_path / "tree")


def test_a_form_that_would_say_something_else_is_not_left_behind(tmp_path, monkeypatch):
    first = loaded(tmp_path / "first", BASE | CASES)
    monkeypatch.setattr(
        reshaping, "as_yaml", lambda value: yaml.dump(json.loads(json.dumps(value).replace("hi", "ho")))
    )

    with pytest.raises(PactError, match=r"evals\.main\.cases\.digest"):
        collapse(first, tmp_path / "out/one.yaml")

    assert not (tmp_path / "out").exists()


def test_the_commands_overwrite_nothing(tmp_path, command):
    digest = loaded(tmp_path, BASE | CASES).digest

    assert command("collapse", "-o", "all.yaml", "--json").json["digest"] == digest
    assert digest in command("explode", "all.yaml", "--dest", "tree").out
    for arguments in (
        ["collapse", "-o", "all.yaml"],
        ["collapse", "-o", "agents/b.yaml"],
        ["explode", "--dest", "tree"],
    ):
        assert command(*arguments).code == 2
    assert open_workspace(tmp_path).digest == digest
