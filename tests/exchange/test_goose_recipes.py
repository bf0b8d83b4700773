import json
import sys

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st
from jinja2 import Environment, StrictUndefined, meta

from pact.errors import PactError
from pact_grid.exchange.importing import import_source
from tests.support import light_mcp
from tests.support.agent_files import SOURCES, agent_in, exported, graded, imported, paths
from tests.support.commands import write
from tests.support.model_server import question
from tests.support.scripts import answers, calling, relaying

RECIPES = SOURCES / "goose-recipe"
SERVER = """
import sys
from mcp.server import MCPServer

server = MCPServer("shop")
server.tool("stock")(lambda: f"3 in {sys.argv[1]}")
server.tool("refund")(lambda: "paid")
server.run()
"""


def recipe(**fields):
    return {"r.yaml": {"title": "r", "description": "d", **fields}}


def parameter(key, default=None, kind="string"):
    need = {"requirement": "required"} if default is None else {"requirement": "optional", "default": default}
    return {"key": key, "input_type": kind, "description": key, **need}


def as_goose_loads(text, **values):
    """By the rules of Goose's loader: YAML both before and after the whole file is filled in as a Jinja template."""
    written, jinja = yaml.safe_load(text), Environment(undefined=StrictUndefined)
    declared = {each["key"]: each for each in written.get("parameters", ())}
    assert meta.find_undeclared_variables(jinja.parse(text)) - {"recipe_dir"} == declared.keys()
    assert all(each.keys() >= {"input_type", "requirement", "description"} for each in declared.values())
    defaults = {key: each["default"] for key, each in declared.items() if each["requirement"] == "optional"}
    loaded = yaml.safe_load(jinja.from_string(text + "\n").render(defaults | values))
    assert isinstance(loaded["title"], str) and isinstance(loaded["description"], str)
    assert loaded.get("instructions") or loaded.get("prompt")
    needs = {"stdio": {"cmd", "args"}, "streamable_http": {"uri"}, "builtin": set()}
    assert all(each.keys() >= {"name", *needs[each["type"]]} for each in loaded.get("extensions", ()))
    return loaded


def said(request):
    return [message["content"] for message in request["messages"]]


def test_a_recipe_becomes_an_agent_and_the_rest_is_reported(tmp_path):
    report = import_source(str(RECIPES / "ticket-desk.yaml"), tmp_path)
    agent = agent_in(tmp_path, "ticket-desk")
    assert (report.format, report.lost) == ("goose-recipe", ())
    assert agent["instructions"].splitlines() == [
        "You answer tickets in a brisk voice.",
        "Come to the point.",
        "Leave {{signature}} at the end.",
    ]
    assert agent["settings"] == {"temperature": 0.3}
    assert agent["contract"]["io"]["output"]["required"] == ["reply"]
    assert agent["tools"]["stock"]["mcp"] == {
        "command": ["stock-server", "--shop", "north"],
        "env": ["STOCK_TOKEN"],
        "only": ["in_stock"],
    }
    assert "gemini/gemini-2.5-flash" in next((tmp_path / "models/catalog").iterdir()).read_text()
    assert "without `developer`" in paths(report.preserved)["/extensions/0"]
    assert "parts/quote.yaml/prompt" in paths(report.mapped)
    assert agent_in(tmp_path, "ticket-desk-quote_repair")["max_steps"] == 8


def test_an_export_says_all_that_the_imported_recipe_said(tmp_path):
    for name, file in (("ticket-desk", "ticket-desk.yaml"), ("route-planner", "route-planner.json")):
        import_source(str(RECIPES / file), tmp_path / name)
    result, original = exported(tmp_path / "ticket-desk", "goose-recipe", "ticket-desk"), RECIPES / "ticket-desk.yaml"
    expected = yaml.safe_load(original.read_text())
    expected["sub_recipes"][0]["path"] = path = next(iter(result.files))
    assert yaml.safe_load(result.text) == expected
    assert yaml.safe_load(result.files[path]) == yaml.safe_load((RECIPES / "parts/quote.yaml").read_text())
    assert as_goose_loads(result.text, ticket="a: 'b'\n#c")["prompt"] == "Answer this ticket:\na: 'b'\n#c\n"

    result = exported(tmp_path / "route-planner", "goose-recipe")
    expected = json.loads((RECIPES / "route-planner.json").read_text())
    expected |= expected.pop("recipe")
    assert (yaml.safe_load(result.text), result.report.lost) == (expected, ())


@pytest.mark.parametrize(
    ("fields", "case", "messages"),
    [
        ({"instructions": "Be brief."}, "hi", ["Be brief.", "hi"]),
        ({"prompt": "Tell a joke."}, "hi", ["Tell a joke.\n\nhi"]),
        (
            {"prompt": "Say {{ a }} {{ no such }}.", "parameters": [parameter("a")]},
            "{{ 1 }}",
            ["Say {{ 1 }} {{ no such }}."],
        ),
        (
            {
                "prompt": "{{ a }}, {{ b }}, {{ c|upper }}",
                "parameters": [parameter("a"), parameter("b", kind="number"), parameter("c", "x")],
            },
            '{"a": "one\\ntwo", "b": 2}',
            ["one\ntwo, 2, X"],
        ),
        ({"instructions": "Speak {{ a }}.", "parameters": [parameter("a")]}, "Dutch", ["Speak {{ a }}.", "a: Dutch"]),
        (
            {"prompt": "{% if a == b %}Go.{% endif %}", "parameters": [parameter("a"), parameter("b", "007")]},
            "x",
            ["{% if a == b %}Go.{% endif %}\n\nb: 007\na: x"],
        ),
    ],
)
def test_what_the_model_is_sent(tmp_path, serve, fields, case, messages):
    report = imported(tmp_path, recipe(**fields))
    graded(tmp_path / "dest", "r", server := serve(), [case])
    assert said(server.requests[0]) == messages
    # Only what the model gets as Goose would give it counts as mapped.
    assert bool(paths(report.preserved).keys() & {"/instructions", "/prompt"}) == ("a: " in messages[-1])


def test_a_case_that_lacks_a_parameter_is_refused(tmp_path):
    import_source(str(RECIPES / "route-planner.json"), tmp_path)
    agent = tmp_path / "agents/route-planner/agent.yaml"
    agent.write_text(agent.read_text().replace("contract:\n", "contract:\n  evals: [main]\n"))
    write(tmp_path, {"evals/main/suite.yaml": {"cases": [{"input": '{"town": "Lund"}', "expected": "x"}]}})
    with pytest.raises(PactError, match="'days' is a required property"):
        agent_in(tmp_path, "route-planner")


def test_a_stdio_extension_is_really_served(tmp_path, serve):
    extension = {"type": "stdio", "name": "shop", "cmd": sys.executable, "available_tools": ["stock"]}
    extension["args"] = ["{{ recipe_dir }}/shop.py", "{{ town }}"]
    files = recipe(instructions="Look.", extensions=[extension], parameters=[parameter("town", "Lund")])
    assert "not copied" in str(imported(tmp_path, files | {"shop.py": SERVER} | light_mcp.files()).notes)
    assert "`recipe_dir`" in str(exported(tmp_path / "dest", "goose-recipe").report.notes)
    graded(tmp_path / "dest", "r", server := serve(relaying(lambda _: [("stock", {})])), ["hi"], allowed=["shop"])
    assert [tool["function"]["name"] for tool in server.requests[0]["tools"]] == ["stock"]
    assert answers(tmp_path / "dest") == ["3 in Lund"]


def test_max_turns_is_the_number_of_model_calls(tmp_path, serve):
    imported(tmp_path, recipe(instructions="Go.", settings={"max_turns": 3}))
    write(tmp_path / "dest", {"agents/r/tools/poke.yaml": {"canned": "ok"}})
    graded(
        tmp_path / "dest", "r", server := serve(lambda request: calling(("poke", {"n": len(said(request))}))), ["hi"]
    )
    assert len(server.requests) == 3


# A check that fails on every call may be broken, so the trial that ends on it is an error.
@pytest.mark.parametrize(("retries", "calls", "verdict"), [(2, 3, "PASS"), (1, 2, "UNDECIDED")])
def test_retry_starts_afresh_until_its_checks_succeed(tmp_path, serve, retries, calls, verdict):
    checks = [{"type": "shell", "command": command} for command in ("true", 'test "$(cat tally 2>/dev/null)" = xx')]
    retry = {"max_retries": retries, "checks": checks, "on_failure": "printf x >> tally"}
    imported(tmp_path, recipe(instructions="Go.", retry=retry))
    server = serve(lambda _: "yes")
    report = graded(tmp_path / "dest", "r", server, ["hi"], allowed=["check-1", "check-2", "on-failure"])
    assert report.cells[0].verdict == verdict
    assert list(map(said, server.requests)) == [["Go.", "hi"]] * calls
    assert yaml.safe_load(exported(tmp_path / "dest", "goose-recipe").text)["retry"] == retry


def test_no_shell_command_runs_unasked(tmp_path, serve):
    retry = {"max_retries": 1, "checks": [{"type": "shell", "command": "touch ran"}]}
    imported(tmp_path, recipe(instructions="Go.", retry=retry))
    with pytest.raises(PactError, match="--allow-tool"):
        graded(tmp_path / "dest", "r", serve(), ["hi"])
    assert not (tmp_path / "dest/ran").exists()


def test_a_parent_passes_its_own_parameter_on_to_a_sub_recipe(tmp_path, serve):
    entries = [{"name": "sum", "path": "s.yaml", "values": {"a": "{{ n }}"}}, {"name": "gone", "path": "gone.yaml"}]
    sub = {"title": "s", "description": "Adds.", "prompt": "{{ a }} + {{ b }}", "sub_recipes": [{"path": "r.yaml"}]}
    sub["parameters"] = [parameter("a"), parameter("b")]
    report = imported(
        tmp_path, recipe(prompt="Add.", parameters=[parameter("n")], sub_recipes=entries) | {"s.yaml": sub}
    )

    def model(request):
        first = "tools" in request and len(request["messages"]) == 1
        return calling(*(("sum", {"input": {"a": "4", "b": b}}) for b in "12")) if first else question(request)

    graded(tmp_path / "dest", "r", server := serve(model), ["4"])
    assert said(server.requests[0]) == ["Add.\n\nn: 4"]
    assert answers(tmp_path / "dest") == ["sum reports: 4 + 1\nsum reports: 4 + 2"]
    assert "not there" in paths(report.preserved)["/sub_recipes/1"]
    assert "cannot call another" in paths(report.preserved)["s.yaml/sub_recipes/0"]


def test_secrets_are_not_copied(tmp_path):
    extensions = [
        {"type": "stdio", "name": "a", "cmd": "a", "args": [], "envs": {"GH_PAT": "hush1", "LEVEL": "debug"}},
        {"type": "streamable_http", "name": "b", "uri": "https://b.example.com", "headers": {"X-Auth": "hush2"}},
        {"type": "streamable_http", "name": "c", "uri": "https://c.example.com/mcp?key=hush3"},
    ]
    report = imported(tmp_path, recipe(prompt="Go.", extensions=extensions))
    assert paths(report.lost).keys() == {"/extensions/0/envs/GH_PAT", "/extensions/1/headers/X-Auth", "/extensions/2"}
    assert not [path for path in (tmp_path / "dest").rglob("*.*") if path.is_file() and "hush" in path.read_text()]
    first = yaml.safe_load(exported(tmp_path / "dest", "goose-recipe").text)["extensions"][0]
    assert (first["env_keys"], first["envs"]) == (["GH_PAT"], {"LEVEL": "debug"})


@pytest.mark.parametrize(
    "text", ["{% for a in range(9**9) %}x{% endfor %}", "{{ 9 ** (9 ** 9) }}", "{{ ''.__class__ }}"]
)
def test_a_template_that_is_a_program_is_not_run(tmp_path, text):
    assert "/instructions" in paths(imported(tmp_path, recipe(instructions=text)).preserved)
    assert agent_in(tmp_path / "dest", "r")["instructions"] == text


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ('# A child.\n{% extends "parent.yaml" %}\n', 2, "`extends`"),
        ("title: t\nprompt: p\nparameters:\n  - description: d\n", 4, "needs a `key`"),
        ("title: t\nprompt: p\nextensions: developer\n", 3, "must be a list"),
        ("title: t\nprompt: p\nsettings:\n  temperature: hot\n", 4, "temperature"),
        ("title: t\nprompt: p\nresponse:\n  json_schema: {type: thing}\n", 4, "no JSON Schema"),
        ("title: t\nprompt: '{{ a }}" + "x" * 100_000 + "'\n", 2, "100,000 characters"),
    ],
    ids=range(6),
)
def test_a_broken_recipe_is_refused_at_its_line(tmp_path, text, line, cause):
    with pytest.raises(PactError, match=cause) as refused:
        imported(tmp_path, {"r.yaml": text})
    assert str(refused.value.diagnostics[0].place).endswith(f"r.yaml:{line}")
    assert not (tmp_path / "dest").exists()


def test_a_variant_replaces_the_templates_that_it_no_longer_agrees_with(tmp_path):
    fields = {"instructions": "Be {{ tone }}.", "prompt": "On {{ topic }}."}
    imported(tmp_path, recipe(**fields, parameters=[parameter("tone", "kind"), parameter("topic")]))
    write(tmp_path / "dest", {"agents/r/variants/terse.yaml": {"instructions": "Be terse."}})
    result = exported(tmp_path / "dest", "goose-recipe", variant="terse")
    loaded = as_goose_loads(result.text, topic="tea")
    assert (loaded["instructions"], loaded["prompt"]) == ("Be terse.", "On tea.")
    assert paths(result.report.lost).keys() == {"/agents/r/x-goose-source/parameters/0"}


@settings(max_examples=25)
@given(st.lists(st.sampled_from([*"{}%#'\"\\:a \n\té", "{{", "}}", "{% raw %}", "{{ a }}"]), max_size=12).map("".join))
@example("{{{ a b }} {# c")
def test_an_agents_text_stays_text_in_a_recipe(tmp_path_factory, text):
    text, root = f"<{text}>", tmp_path_factory.mktemp("text")
    write(root, {"workspace.yaml": {"agents": {"r": {"instructions": text, "description": text}}}})
    written = exported(root, "goose-recipe").text
    loaded = as_goose_loads(written)
    assert (loaded["instructions"], loaded["description"], loaded["extensions"]) == (text, text, [])
    imported(root, {"r.yaml": written})
    assert agent_in(root / "dest", "r")["instructions"] == text


def test_what_a_recipe_cannot_hold_is_lost_by_name(tmp_path):
    agent = {
        "instructions": "Lead.",
        "model": "smollm2-135m",
        "settings": {"seed": 3},
        "examples": [{"input": "a", "output": "b"}],
        "tools": {"pay": {"canned": "ok"}, "shop": {"mcp": {"command": "$PYTHON shop.py"}, "approval": True}},
        "hooks": {"mask": {"at": "input", "replace": "{{ lower(text) }}"}},
        "pattern": "supervisor",
        "members": [{"name": "billing", "description": "Bills.", "instructions": "Bill.", "choices": ["a", "b"]}],
    }
    result = exported(write(tmp_path, {"workspace.yaml": {"agents": {"r": agent}}}), "goose-recipe")
    assert {path.removeprefix("/agents/r/") for path in paths(result.report.lost)} == {
        *("model", "settings/seed", "examples", "tools/pay", "tools/shop/approval", "hooks", "pattern"),
        *("members/0/choices", "/models/catalog/smollm2-135m"),
    }
    (entry,) = as_goose_loads(result.text)["sub_recipes"]
    assert as_goose_loads(result.files[entry["path"]].decode())["instructions"] == "Bill."
