"""An agent's `variables`, which each case fills in."""

import pytest

from pact.ir.learning import Edit
from pact.plugins import plugin_names
from pact_grid import api
from pact_grid.optimize.edits import variant_for
from pact_grid.workspaces import open_workspace
from tests.support.commands import workspace, write
from tests.support.grids import run

DATED = {"instructions": "Today is {{ today }}.", "variables": ["today"]}
ROWS = [{"input": "Which day?", "today": day, "expected": f"Today is {day}."} for day in ("Monday", "Tuesday")]
NOWHERE = "http://127.0.0.1:1/v1"


def system(request):
    return request["messages"][0]["content"]


def test_rows_with_one_input_are_distinct_cases_and_reuse_never_mixes_them(tmp_path, serve):
    server = serve(system)
    first = run(workspace(tmp_path, server.url, ROWS, agent=DATED))

    friday = {"input": "Which day?", "today": "Friday", "expected": "Today is Friday."}
    second = run(workspace(tmp_path, server.url, [friday, ROWS[0]], agent=DATED))

    assert [(report.cells[0].passed, report.cells[0].independent_cases) for report in (first, second)] == [
        (2, None)
    ] * 2
    assert sorted(filter(lambda text: "Today" in text, map(system, server.requests))) == [
        "Today is Friday.",
        "Today is Monday.",
        "Today is Tuesday.",
    ]


def test_a_value_stays_text_and_is_not_expanded_again(tmp_path, serve):
    server = serve()
    agent = {"instructions": "{{a}}, {{ b }} and {{ 1 + 1 }}", "variables": ["a", "b"]}
    rows = [{"input": "Hi.", "expected": "Hi.", "a": r"{{ b }} \1 \g<0>", "Code": "007"}]

    run(workspace(tmp_path, server.url, rows, agent=agent, suite={"columns": {"b": "Code"}}))

    assert system(server.requests[0]) == r"{{ b }} \1 \g<0>, 007 and {{ 1 + 1 }}"


def test_for_a_variant_that_uses_no_variable_such_rows_are_copies(tmp_path, serve):
    agent = DATED | {"variants": {"undated": {"instructions": "Guess."}}}

    report = run(workspace(tmp_path, serve(system).url, ROWS, agent=agent))

    assert {cell.variant: cell.independent_cases for cell in report.cells} == {"base": None, "undated": 1}


def test_members_have_the_teams_variables_and_their_own(tmp_path, serve):
    server = serve()
    members = [{"name": "first", "instructions": "On {{ today }}."}, "second"]
    team = {"instructions": None, "variables": ["today"], "pattern": "pipeline", "members": members}
    second = {"agents/second.yaml": {"instructions": "In {{ town }} on {{ today }}.", "variables": ["town"]}}

    run(write(workspace(tmp_path, server.url, [ROWS[0] | {"town": "Oslo"}], agent=team), second))

    assert list(map(system, server.requests)) == ["On Monday.", "In Oslo on Monday."]


@pytest.mark.parametrize(
    ("rows", "agent", "said"),
    [
        ([{"input": "a", "expected": "b"}], DATED, "cases.csv:2: there is no column `today`"),
        ([ROWS[0], ROWS[1] | {"today": " "}], DATED, "cases.csv:3: `today` is empty"),
        (ROWS, {"variables": ["expected"]}, "`expected` is a part of every case"),
        (ROWS, {"variables": ["{{ today }}"]}, "cannot be a variable's name"),
    ],
)
def test_check_refuses_what_cannot_be_filled_in(tmp_path, command, rows, agent, said):
    workspace(tmp_path, NOWHERE, rows, agent=agent)

    done = command("check")

    assert done.code == 2 and said in done.err


@pytest.mark.parametrize(("variables", "warnings"), [({}, 1), ({"variables": []}, 0)])
def test_braces_that_are_not_declared_go_as_written_with_a_warning(tmp_path, serve, command, variables, warnings):
    server = serve()
    instructions = 'Greet {{ name }} as {{"greeting": 1}}.'

    report = run(workspace(tmp_path, server.url, 1, agent={"instructions": instructions} | variables))

    assert system(server.requests[0]) == instructions
    for said in (report.warnings, command("check", "--json").json["warnings"]):
        assert ["`{{ name }}` in the instructions of `bot`" in text for text in said] == [True] * warnings


def test_one_input_is_given_its_values_by_hand(tmp_path, serve, command):
    workspace(tmp_path, serve(system).url, ROWS, agent=DATED)

    assert command("run", "bot", "Hi.", "--var", "today=a=b, c").out == "Today is a=b, c.\n"
    assert api.ask(open_workspace(tmp_path), "bot", "Hi.", variables={"today": "Yule"}).output == "Today is Yule."
    assert "pass `--var today=VALUE`" in command("run", "bot", "Hi.").err
    assert "did you mean `today`" in command("run", "bot", "Hi.", "--var", "todya=1").err


def test_a_judge_is_shown_the_values(tmp_path, serve):
    judge = serve(lambda _: '{"meets": true}')
    suite = {"checks": [{"metric": "rubric", "criteria": "It is right.", "judge": "j"}]}
    models = {"m": serve().url, "j": judge.url}

    run(workspace(tmp_path, models, ROWS[:1], agent=DATED, suite=suite, matrix={"models": ["m"]}))

    assert "\ntoday: Monday\n" in judge.requests[0]["messages"][1]["content"]


@pytest.mark.parametrize(
    ("rewrite", "kept"),
    [("Be brief on {{today}}.", "Be brief on {{today}}."), ("Be brief.", "Be brief.\n\nToday is {{ today }}.")],
)
def test_an_optimisers_rewrite_keeps_the_placeholders(tmp_path, rewrite, kept):
    agent = DATED | {"instructions": "Be kind.\nToday is {{ today }}."}
    written = open_workspace(workspace(tmp_path, NOWHERE, ROWS, agent=agent)).written

    assert variant_for(written, "bot", "base", Edit(instructions=rewrite)).instructions == kept


def test_promoted_failures_keep_their_values(tmp_path, serve, command):
    server = serve(lambda _: "No idea.")
    run(workspace(tmp_path, server.url, ROWS, agent=DATED))

    assert command("promote").code == 0

    cases = open_workspace(tmp_path).cases
    assert sorted(map(len, cases.values())) == [2, 2]
    assert "4 trials: 4 reused" in command("grid", "run", "--ray", "off").err


@pytest.mark.parametrize("form", sorted({*plugin_names("exporters")} - {"python"}))
def test_every_export_but_a_program_reports_the_variables_as_lost(tmp_path, form):
    loaded = open_workspace(workspace(tmp_path, NOWHERE, ROWS, agent=DATED | {"description": "Tells the day."}))

    exported = api.export_agent(loaded, form)

    assert exported.text is None
    assert ["nothing fills them in" in fate.reason for fate in exported.report.lost if "variables" in fate.path] == [
        True
    ]


@pytest.mark.parametrize(
    ("agent", "said"),
    [
        ({"instructions": "Be brief.", "variables": ["today"]}, ["never sees"]),
        ({"instructions": "It is {today}.", "variables": ["today"]}, ["never sees", "write `{{ today }}`"]),
        ({"instructions": "It is {today}."}, ["write `{{ today }}`, and list it"]),
        ({"instructions": "It is {today}.", "variables": []}, []),
        ({"instructions": "Write {name} or {}."}, []),
        (DATED | {"instructions": "Hi.", "variants": {"dated": {"instructions": "{{today}}"}}}, []),
    ],
)
def test_a_value_that_would_not_reach_the_model_is_warned_of(tmp_path, command, agent, said):
    workspace(tmp_path, NOWHERE, ROWS, agent=agent)

    warnings = command("check", "--json").json["warnings"]

    assert all(part in warning for part, warning in zip(said, warnings, strict=True))
