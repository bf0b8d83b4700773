"""`notebook.run` takes what `pact grid run` takes, and its result shows itself."""

import inspect
from xml.etree import ElementTree

import pytest

from pact_grid import api, notebook
from tests.support.commands import echo_cases, every_command, workspace, write


def test_run_has_a_parameter_for_every_flag_that_shapes_a_run():
    flags = {each.name for each in every_command()["grid", "run"].params if not each.hidden}
    only_for_a_shell = {"as_json", "gate"}
    renamed = {"path": "workspace", "folder": "workspace", "overrides": "settings"}

    assert {renamed.get(name, name) for name in flags - only_for_a_shell} == {
        *inspect.signature(notebook.run).parameters
    }


def test_arguments_mean_what_the_flags_of_their_names_mean(tmp_path, serve, command, monkeypatch):
    workspace(tmp_path, serve().url)
    report, asked = notebook.run(tmp_path).report, []
    monkeypatch.setattr(
        api, "run_grid", lambda _, __, selection, options, *rest: asked.append((selection, options)) or report
    )
    flags = "--agent a --variant v --model m --adapter d --suite s --engine e --set seed=7 --judge j --allow-tool t"
    flags += " --fresh --ray off --workers 2 --max-calls 3 --max-cost 4 --max-gpus 5"
    axes = {"agents": "a", "variants": "v", "models": "m", "adapters": "d", "suites": "s"}
    choices = {"engine": "e", "settings": {"seed": 7}, "judge": "j", "allowed_tools": "t", "fresh": True}

    command("grid", "run", *flags.split())
    notebook.run(tmp_path, **axes, **choices, ray="off", workers=2, max_calls=3, max_cost=4, max_gpus=5)

    by_flags, by_arguments = asked
    assert by_arguments == by_flags


def test_suites_settings_a_profile_and_a_host_reach_the_run(tmp_path, serve):
    server, shop = serve(), tmp_path / "shop"
    agent = {"contract": {"evals": ["main", "small"]}}
    workspace(shop, {"m": {"host": True}}, agent=agent, profiles={"brief": {"settings": {"max_tokens": 77}}})
    write(shop, {"evals/small/suite.yaml": {"checks": ["equals"]}, "evals/small/cases.csv": echo_cases(3)})
    write(tmp_path, {"host.yaml": {"models": {"m": {"endpoint": server.url}}}})
    settings = {"temperature": 0.5, "stop": ["END", "FIN"]}

    results = notebook.run(shop, suites="small", settings=settings, profile="brief", host=tmp_path / "host.yaml")

    assert [(cell.suite, cell.trials) for cell in results.report.cells] == [("small", 3)]
    sent = server.requests[-1]
    assert (sent["temperature"], sent["stop"], sent["max_tokens"]) == (0.5, ["END", "FIN"], 77)


@pytest.mark.parametrize(
    ("given", "place"),
    [
        ({"settings": {"temprature": 1}}, "settings"),
        ({"settings": {"temperature": 9}}, "settings"),
        ({"workers": 0}, "workers"),
        ({"max_gpus": -1}, "max_gpus"),
        ({"max_gpus": float("nan")}, "max_gpus"),
        ({"max_cost": float("nan")}, "max_cost"),
        ({"judge": "nobody"}, "--judge"),
    ],
)
def test_bad_arguments_are_refused_before_any_call(tmp_path, serve, given, place):
    server = serve()

    with pytest.raises(api.PactError) as refused:
        notebook.run(workspace(tmp_path, server.url), **given)

    assert (str(refused.value.diagnostics[0].place), server.requests) == (place, [])


def test_results_display_as_a_table_in_which_users_text_is_only_text(tmp_path, serve):
    name = "<b>m</b>&\x1b[2J"
    results = notebook.run(workspace(tmp_path, {name: serve().url}))

    page = ElementTree.fromstring(results._repr_html_())

    header, row = ([cell.text for cell in line if cell.text] for line in page.iter("tr"))
    assert page.findtext("table/caption") == "bot × main, needs 80%"
    assert header == ["variant", "model", "verdict", "score", "95% interval"]
    assert row[:4] == ["base", "<b>m</b>&\\x1b[2J", "PASS", "100.0%"]
    assert {element.tag for element in page.iter()} == {"div", "table", "caption", "tr", "th", "td", "p"}


def test_the_repr_is_the_report_as_the_command_prints_it(tmp_path, serve, command):
    results = notebook.run(workspace(tmp_path, serve().url), max_calls=4)

    assert repr(notebook.read(tmp_path)) == command("report").out.partition("\n\nNext, ")[0]
    assert "Not finished" in repr(results) and "Not finished" in results._repr_html_()
