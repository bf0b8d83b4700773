import json
import re
from hashlib import sha256

import pytest

from pact_grid.store.store import Store, new_run_id
from pact_grid.submit.submissions import Submission, Submissions
from tests.support.campaigns import colours
from tests.support.commands import pact, workspace, write
from tests.support.grids import two_in_three
from tests.support.model_server import failure

CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")


def submitted(root):
    """As if a run had been sent away just now. Its address is none, so nothing is called."""
    blank = dict.fromkeys(("address", "store", "job", "bundle", "root"), "")
    Submissions(Store(root / ".pact")).keep(Submission(run=new_run_id(), requirements=(), **blank))


def test_help_imports_no_heavy_library(tmp_path):
    result = pact(tmp_path, "--help", env={"PYTHONPROFILEIMPORTTIME": "1"})

    imported = {line.rpartition("|")[2].strip() for line in result.err.splitlines()}
    assert (result.code, "typer" in imported) == (0, True)
    assert not imported & {"ray", "pyarrow", "duckdb", "litellm", "aiohttp", "pydantic", "numpy", "huggingface_hub"}


def test_run_prints_one_answer_and_keeps_nothing(tmp_path, serve, command):
    server = serve()
    workspace(tmp_path, server.url)

    answered = command("run", "bot", "Hello, world: 1")
    server.script = lambda _: failure(401, "no such key")
    refused = command("run", "bot", "Hello")

    assert (answered.code, answered.out) == (0, "Hello, world: 1\n")
    assert (refused.code, refused.out, "no such key" in refused.err) == (3, "", True)
    assert not (tmp_path / ".pact").exists()


def test_build_writes_the_canonical_form_and_prints_its_digest(tmp_path, serve, command):
    workspace(tmp_path, serve().url)

    built = command("build", "--json")

    assert sha256((tmp_path / ".pact/canonical.json").read_bytes()).hexdigest() in built.json["digest"]


@pytest.mark.parametrize(
    ("script", "plain", "gated"), [(None, 0, 0), (two_in_three, 0, 1), (lambda _: failure(400), 3, 3)]
)
def test_exit_codes_with_and_without_the_gate(tmp_path, serve, command, script, plain, gated):
    workspace(tmp_path, (serve(script) if script else serve()).url)

    assert (command("grid", "run").code, command("grid", "resume").code) == (plain, plain)
    assert (command("grid", "run", "--gate").code, command("report", "--gate").code) == (gated, gated)
    assert command("report").code == 0


def test_the_gate_is_refused_where_a_resume_would_go_on_with_a_campaign(tmp_path, serve, command):
    server = serve(lambda _: failure(401))
    colours(tmp_path, server.url)
    assert command("optimize", "--optimizer", "examples", "--budget", 400).code == 3
    server.script = lambda _: "wrong"

    result = command("grid", "resume", "--gate")

    assert (result.code, "[bad-flag]" in result.err) == (2, True)
    submitted(tmp_path)
    assert "[bad-address]" in command("grid", "resume", "--gate").err


def test_no_command_takes_an_earlier_run_for_a_later_one_that_was_not_fetched(tmp_path, serve, command):
    workspace(tmp_path, serve().url)
    command("grid", "run")
    submitted(tmp_path)

    for words in ("report", "trace", "promote", "record", "grid records", "catalog record"):
        assert "[not-fetched]" in command(*words.split()).err, words


def test_a_run_that_was_not_fetched_is_listed_as_on_its_cluster(tmp_path, serve, command):
    submitted(workspace(tmp_path, serve().url))

    _, row, _, hint = command("grid", "runs").out.splitlines()

    run, said = row.split(maxsplit=1)
    assert " ".join(said.split()) == "on a cluster – – not fetched"
    assert f"`pact grid status {run}`" in hint and f"`pact grid fetch {run}`" in hint


def test_runs_are_listed_reported_and_queried(tmp_path, serve, command):
    workspace(tmp_path, serve(two_in_three).url)
    first, second = command("grid", "run", "--max-calls", 4, "--json").json, command("grid", "run", "--json").json

    listed = [(each["run"], each["state"], each["model_calls"]) for each in command("grid", "runs", "--json").json]
    assert listed == [(second["run"], "finished", 6 + 1), (first["run"], "unfinished", 4)]
    assert (command("report", "--json").json, command("report", first["run"], "--json").json) == (second, first)
    assert re.search(r"base +m +FAIL +60.0% +31–83%", command("report").out)
    command("report", "--format", "json", "-o", "out.json")
    assert json.loads((tmp_path / "out.json").read_text()) == second
    counts = ", ".join(f"(SELECT count(*) FROM {view}) AS {view}" for view in ("runs", "cells", "trials", "calls"))
    assert command("sql", f"SELECT {counts}", "--json").json == [{"runs": 2, "cells": 2, "trials": 10, "calls": 10}]
    assert command("sql", "SELECT sum(tries) AS n FROM calls WHERE NOT reused", "--json").json == [{"n": 10}]
    row = command("sql", f"FROM trials WHERE input = 'case 3' AND run = '{second['run']}'", "--json").json[0]
    assert (row["status"], row["expected"], row["output"], row["repeat_index"]) == ("failed", "case 3", "wrong", 0)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_query_can_export_its_rows(tmp_path, serve, command):
    workspace(tmp_path, serve().url)
    command("grid", "run")

    assert command("sql", "COPY (SELECT passed FROM cells) TO 'cells.csv'").code == 0
    assert (tmp_path / "cells.csv").read_text() == "passed\n10\n"
    assert command("sql", "SELECT passed FROM cells").out.split() == ["passed", "10"]


def test_figures_that_json_lacks_are_null_in_a_query(tmp_path, serve, command):
    workspace(tmp_path, serve().url)
    command("grid", "run")

    result = command("sql", "SELECT failed / errors AS a, [passed / errors] AS b FROM cells", "--json")

    assert result.json == [{"a": None, "b": [None]}]


@pytest.mark.parametrize("store", ["elsewhere", "work/kept", "a [b]*, c:d=e"])
def test_the_store_and_the_workspace_can_be_elsewhere(tmp_path, serve, command, store):
    workspace(tmp_path / "work", serve().url)

    assert command("-C", "work/agents", "--store", store, "grid", "run").code == 0
    assert command("grid", "plan", "work", "--store", store, "--json").json["reused"] == 10
    assert command("sql", "SELECT passed FROM cells", "--store", store, "--json").json == [{"passed": 10}]
    assert not (tmp_path / "work/.pact").exists()
    assert "no-runs" in command("report", "-C", "work").err


def test_a_flags_value_is_taken_as_typed(tmp_path, serve, command):
    server = serve()
    workspace(tmp_path, {"other": server.url, "llama3:8b,q4": server.url})

    result = command("grid", "run", "--model", "llama3:8b,q4", "--set", "stop=a,b:c", "--json")

    assert result.cell["model"] == server.requests[0]["model"] == "llama3:8b,q4"
    assert server.requests[0]["stop"] == ["a,b:c"]


def test_a_table_with_a_byte_order_mark_is_run_as_usual(tmp_path, serve, command):
    write(workspace(tmp_path, serve().url), {"evals/main/cases.csv": "\ufeffinput,expected\nyes,yes\n"})

    assert command("grid", "run", "--json").cell["passed"] == 1


@pytest.mark.parametrize(
    ("arguments", "rule"),
    [
        (["grid", "run", "--model", "n"], "unknown-model"),
        (["grid", "run", "--store", "workspace.yaml"], "store-unwritable"),
        (["grid", "resume", "nope"], "unknown-run"),
        (["report", "-o", "absent/report.txt"], "unwritable"),
        (["sql", "SELECT nothing FROM trials"], "bad-query"),
        (["sql", ""], "bad-query"),
        (["sql", "SELECT '\udcff'"], "encoding"),
        (["trace", "--otlp", "workspace.yaml"], "would-overwrite"),
        (["resolve", "--check", "--profile", "default"], "bad-flag"),
        (["export", "bot", "--agent", "other", "--to", "a2a"], "bad-flag"),
        (["run", "nobody", "hello"], "unknown-agent"),
    ],
)
def test_bad_input_exits_with_2_and_a_fix(tmp_path, serve, command, arguments, rule):
    workspace(tmp_path, serve().url)
    command("grid", "run")

    result = command(*arguments)

    assert (result.code, result.out) == (2, "")
    assert f"[{rule}]\n  fix: " in result.err and "\\n" not in result.err
    assert len(command("grid", "runs", "--json").json) == 1


def test_control_characters_in_users_text_never_reach_the_terminal(tmp_path, serve, command):
    text = "\x1b[2J\x07\r\x9b31m\u202e[bold]x"
    server = serve(lambda request: failure(400, text) if len(server.requests) == 1 else text)
    workspace(tmp_path, server.url, cases=[{"input": f"{n} {text}", "expected": text} for n in (1, 2)], name=text)

    shown = [command("grid", "run"), command("sql", "FROM trials"), command("grid", "run", "--agent", text)]
    as_json = command("sql", "SELECT output FROM trials WHERE status != 'error'", "--json")

    assert not [found for each in (*shown, as_json) for found in CONTROLS.findall(each.out + each.err)]
    assert all(r"\x1b[2J\x07\r\x9b31m\u202e[bold]x" in each.out + each.err for each in shown)
    assert as_json.json == [{"output": text}]


def test_a_plan_as_json_has_no_control_characters(tmp_path, serve, command):
    workspace(tmp_path, {(name := "m\x9b\u202e"): serve().url})

    planned = command("grid", "plan", "--json")

    assert (CONTROLS.findall(planned.out), planned.cell["model"]) == ([], name)
