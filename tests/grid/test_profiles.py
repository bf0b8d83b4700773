"""Tiers, the limits that a profile may lift, and `pact check --explain`."""

from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pact.errors import PactError
from pact.ir.profile import Profile, built_in_tiers, value_at
from pact.ir.settings import Settings
from pact.loader.shapes import fields_of
from pact_grid.asking import ask
from pact_grid.authoring.explaining import explain
from pact_grid.coordinator.execution import Options
from pact_grid.optimize.campaign import optimize
from pact_grid.optimize.result import OptimizeRequest
from pact_grid.plan.matrix import Selection, crossings
from pact_grid.runner.runs import planned_cells
from pact_grid.workspaces import open_workspace
from tests.support.commands import ROOT, workspace
from tests.support.grids import store_of
from tests.support.scripts import relaying

URL = "http://127.0.0.1:9/v1"  # Planned for, and never called.


def plan_of(loaded, selection=Selection()):
    suites = {"main": (loaded.suite_settings("main"), loaded.cases["main"])}
    with planned_cells(loaded, crossings(loaded, selection), suites, selection, Options("off")) as planned:
        return planned.plan


def some(**fields):
    return st.fixed_dictionaries({}, optional=fields)


number = st.integers(1, 20)
decoding = some(temperature=st.none() | st.sampled_from([0.2, 1]), max_tokens=number)
bar = some(min_score=st.sampled_from([0.1, 0.7]), repeats=number)
limits = some(concurrency=number, retries=number)
strategy = {"settings": decoding, "max_steps": st.none() | number, "budget": some(repeats=number)}
profile = some(**strategy, suite=bar, limits=limits)


@settings(max_examples=25)
@given(
    some(default=profile, hosted=profile, ours=profile),
    st.sampled_from([None, "hosted", "reasoning", "ours"]),
    some(**strategy, loop=st.just("tree-of-thought")),
    some(**strategy),
    bar,
    limits,
    decoding,
)
def test_what_is_explained_is_what_is_planned(tmp_path_factory, profiles, name, agent, variant, suite, own, flags):
    root = tmp_path_factory.mktemp("layers")
    models, agent = {"m": {"endpoint": URL, "limits": own}}, agent | {"variants": {"v": variant}}
    workspace(root, models, 2, agent, suite, profiles={"ours": {}} | profiles)
    loaded, selection = open_workspace(root, name), Selection(variants=["v"], settings=Settings(**flags))
    plan = plan_of(loaded, selection)
    (cell,) = plan.cells
    of_strategy = ("settings.temperature", "settings.max_tokens", "max_steps", "budget.repeats")
    planned = {field: value_at(plan.strategies[cell.strategy], field.split(".")) for field in of_strategy}
    planned |= {field: getattr(plan.suites["main"], field) for field in ("min_score", "repeats")}
    planned |= {
        f"limits.{field}": getattr(plan.bindings["m"], field) for field in ("concurrency", "retries", "timeout")
    }

    for field, value in planned.items():
        (found,) = explain(loaded, field, selection)
        if not found.layers:
            assert (field, value, found.value) == ("settings.max_tokens", None, None)
            continue
        (winner,) = (layer for layer in found.layers if layer.wins)
        assert found.value == winner.value == value
        assert field == "max_steps" or winner is found.layers[-1]
        for layer in (layer for layer in found.layers if layer.place.file != "--set"):
            file = (ROOT if layer.place.file.startswith("pact/") else root) / layer.place.file
            assert f"{field.rpartition('.')[2]}:" in file.read_text().splitlines()[layer.place.line - 1]


def test_the_command_shows_each_layer_in_order(tmp_path, command):
    agent = {"settings": {"max_tokens": 3}, "variants": {"v": {"settings": {"max_tokens": 4}}}}
    profiles = {"default": {"settings": {"max_tokens": 1}}, "hosted": {"settings": {"max_tokens": 2}}}
    workspace(tmp_path, URL, agent=agent, profiles=profiles)
    arguments = "check", "--explain", "settings.max_tokens", "--profile", "hosted", "--agent", "bot", "--variant", "v"

    (found,) = command(*arguments, "--set", "max_tokens=5", "--json").json

    assert [layer["value"] for layer in found["layers"]] == [1, 4096, 2, 3, 4, 5]
    first, *_, last = command(*arguments).out.splitlines()
    assert first == "settings.max_tokens = 4  for agent bot, variant v"
    assert last.split() == ["*", "4", "variant", "v", "agents/bot/agent.yaml:11"]
    assert "`settings.temperature`" in command("check", "--explain", "temperature").err
    assert command("check", "--explain", "loop", "--agent", "nobody").code == 2


def dotted_fields(document):
    for name, shape in fields_of(document).items():
        yield from (f"{name}.{below}" for below in dotted_fields(shape.document)) if shape.document else [name]


def test_every_field_of_a_profile_can_be_explained():
    for example in ("orders", "support-team", "existing-app"):
        loaded = open_workspace(ROOT / "examples" / example)
        for field in (*dotted_fields(Profile), "model", "instructions"):
            for found in explain(loaded, field):
                assert not found.value or found.note or any(layer.wins for layer in found.layers), found


@pytest.mark.parametrize(("tier", "context", "at_once"), [("embedded-s", 4096, 1), ("embedded-m", 9000, 2)])
def test_a_tier_sizes_a_served_model_and_a_workspace_may_override_it(tmp_path, weights, tier, context, at_once):
    model = weights()
    config = Path(model["weights"]) / "config.json"
    config.write_text('{"max_position_embeddings": 32768}')
    workspace(tmp_path, {"m": model}, profiles={"embedded-m": {"serving": {"context": 9000}}})
    loaded = open_workspace(tmp_path, tier)

    binding = plan_of(loaded).bindings["m"]

    assert (binding.launch.settings["context"], binding.concurrency) == (context, at_once)
    assert explain(loaded, "serving.context")[0].value == context
    assert [each.value for each in explain(loaded, "limits.concurrency")] == [at_once] * 2


def test_no_tier_moves_a_bar_and_an_unknown_one_is_refused(tmp_path):
    assert not any(tier.suite.written() for tier in built_in_tiers().values())
    with pytest.raises(PactError, match="did you mean `hosted`"):
        open_workspace(workspace(tmp_path, URL), "hostd")


def test_a_profile_moves_the_limits_on_results_and_retrieval(tmp_path, serve):
    model = serve(relaying(lambda _: [("long", {})]))
    agent = {"tools": {"long": {"ref": "tool.py:long"}}, "retrievers": {"r": {"documents": "A cat.\n\n" * 9}}}
    profiles = {"ours": {"tool_result_characters": 200_000, "retrieval": {"top": 5}}}
    (workspace(tmp_path, model.url, agent=agent, profiles=profiles) / "tool.py").write_text(
        "long = lambda: 'x' * 150_000"
    )

    for name, characters, passages in ((None, 150_000, 3), ("ours", 150_000, 5)):
        answer = ask(open_workspace(tmp_path, name), "bot", "cat").output
        assert answer.startswith("x" * characters) and not answer.startswith("x" * (characters + 1))
        assert model.requests[-1]["messages"][0]["content"].count("A cat.") == passages


def test_a_profile_says_how_much_of_its_codes_output_the_model_sees(tmp_path, serve):
    model = serve(lambda request: "Done." if len(request["messages"]) > 2 else "```python\nprint('z' * 50)\n```")
    workspace(tmp_path, model.url, agent={"loop": "codeact"}, profiles={"default": {"sandbox": {"characters": 7}}})

    ask(open_workspace(tmp_path), "bot", "Go.")

    seen = model.requests[-1]["messages"][-1]["content"]
    assert "z" * 7 + "… [cut off]" in seen and "z" * 8 not in seen


def test_a_profile_bounds_a_search(tmp_path, serve):
    model = serve(lambda _: "wrong")
    workspace(tmp_path, model.url, 40, profiles={"default": {"search": {"budget": 200, "examples": 2, "draws": 3}}})

    campaign = optimize(
        open_workspace(tmp_path), store_of(tmp_path), OptimizeRequest(optimizer="random"), Options("off")
    )

    shown = {str(request["messages"][1:-1]) for request in model.requests if len(request["messages"]) > 2}
    assert campaign.budget == 200 and 1 <= len(shown) <= 3
    assert max(len(request["messages"]) for request in model.requests) <= 2 + 2 * 2
