"""Each report ends with the command to run next. These tests type it, as it stands, in the same folder."""

import json
import shlex
import subprocess
import sys

import pytest

from pact_grid import api
from pact_grid.protocol.job_variables import JOB_ROOT
from tests.support.campaigns import colour_cases, colours, learns_from_examples
from tests.support.commands import workspace, write
from tests.support.grids import number
from tests.support.model_server import completion, question

SORTER = """
import json, os, urllib.request
for n in range(24):
    said = [dict(role="system", content="Sort it."), dict(role="user", content=f"Ticket {n} is for {'ab'[n % 2]}")]
    body = json.dumps(dict(model="big", messages=said)).encode()
    urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body).read()
"""


def next_of(done):
    *_, gap, purpose, line = done.out.splitlines()
    assert (gap, purpose[:6], purpose[-1]) == ("", "Next, ", ":"), done.out + done.err
    return line.strip()


@pytest.fixture
def follow(command):
    return lambda done: command(*shlex.split(next_of(done))[1:])


@pytest.mark.parametrize(
    "typed",
    [("-C", "my shop", "--store", "my runs", "grid", "plan"), ("grid", "plan", "my shop", "--store", "my runs")],
)
def test_it_leads_from_a_plan_to_an_export_in_another_folder_and_store(tmp_path, serve, command, follow, typed):
    server = serve()
    workspace(tmp_path / "my shop", server.url, 40)
    write(tmp_path, {"bot_agent.py": "mine"})

    ran = follow(command(*typed))
    resolved = follow(ran)
    exported = follow(resolved)

    assert next_of(ran) == "pact resolve --agent bot -C 'my shop' --store 'my runs'"
    # The run's answers are reused, after one call that shows the server to be the same.
    assert (ran.code, resolved.code, exported.code, len(server.requests)) == (0, 0, 0, 41)
    assert (tmp_path / "bot_agent.py").read_text() == "mine" and (tmp_path / "bot_agent2.py").exists()
    assert not (tmp_path / "my shop/.pact/runs").exists()


def test_a_failure_leads_to_a_failed_case_of_the_best_cell(tmp_path, serve, command, follow):
    half = serve(lambda request: question(request) if number(request) % 2 else "half")
    workspace(tmp_path, {"a": serve(lambda _: "never").url, "b": half.url})

    ran = command("grid", "run")

    assert next_of(ran).endswith(" --model b") and next_of(command("report")) == next_of(ran)
    assert "half" in follow(ran).out


def test_an_unfinished_run_leads_to_its_resume_under_the_same_budget(tmp_path, serve, command, follow):
    server = serve()
    workspace(tmp_path, server.url, 10)

    second = follow(command("grid", "run", "--max-calls", 4))

    assert (second.code, len(server.requests)) == (3, 8)
    assert follow(second).code == 0


def test_a_resume_and_a_report_lead_to_the_runs_own_models(tmp_path, serve, command, follow):
    own = serve()
    models = {"own": own.url, "weak": serve(lambda _: "no").url, "strong": serve().url}
    workspace(tmp_path, models, 40, matrix={"models": ["own"]})

    resumed = follow(command("grid", "run", "--model", "weak", "--model", "strong", "--max-calls", 60))

    assert "80 trials: 60 done or not needed, 0 reused, 20 to run" in resumed.err
    assert next_of(command("report")) == "pact resolve --agent bot --model strong --model weak"
    assert next_of(resumed) == next_of(command("report")) + " --max-calls 60"
    assert (follow(resumed).code, api.read_lock(tmp_path).bindings[0].model, own.requests) == (0, "strong", [])


def test_a_report_does_not_give_one_agents_model_to_another(tmp_path, serve, command):
    workspace(tmp_path, {"a": serve().url, "b": serve().url}, matrix={})
    write(tmp_path, {"agents/other.yaml": {"model": "b", "contract": {"evals": ["main"]}}})
    command("grid", "run", "--limit", 3)

    assert next_of(command("report")) == "pact grid run"


def test_a_budget_that_allows_no_call_is_not_repeated(tmp_path, serve, command, follow):
    workspace(tmp_path, serve().url)

    stopped = command("grid", "run", "--max-calls", 0)

    assert "without a budget" in stopped.out and follow(stopped).code == 0


def test_a_part_leads_to_the_whole_with_the_same_choices(tmp_path, serve, command):
    workspace(tmp_path, {"a": serve().url, "b": serve().url})

    part = command("grid", "run", "--limit", 3, "--model", "b", "--set", "temperature=1", "--fresh")

    assert next_of(part) == "pact grid run --model b --set temperature=1"


def test_a_pass_without_proof_says_so_and_locks_none_as_proven(tmp_path, serve, command, follow):
    workspace(tmp_path, serve().url, 5)

    ran = command("grid", "run")

    assert "add cases to prove the pass" in ran.out and next_of(command("resolve")) == "pact resolve --allow-unproven"
    assert follow(ran).code == 0 and not api.read_lock(tmp_path).bindings[0].proven


def test_resolve_leads_to_the_model_that_passes(tmp_path, serve, command, follow):
    workspace(tmp_path, {"weak": serve(lambda _: "no").url, "strong": serve().url}, 40)

    assert follow(command("resolve", "--model", "weak")).code == 0
    assert api.read_lock(tmp_path).bindings[0].model == "strong"


def test_a_failed_resolve_leads_through_a_search_to_a_lock(tmp_path, serve, command, follow):
    colours(tmp_path, serve(learns_from_examples).url)

    failed = command("resolve", "--no-recommend")
    learned = follow(failed)

    assert next_of(failed) == "pact resolve --no-recommend --optimize"
    assert (learned.code, follow(learned).code) == (1, 0) and api.read_lock(tmp_path).bindings[0].accept_learned


def test_a_learned_pass_without_proof_leads_to_its_lock(tmp_path, serve, command, follow):
    colours(tmp_path, serve(learns_from_examples).url, colour_cases(30, 12), suite={"min_score": 0.9})

    learned = command("resolve", "--optimize", "--budget", 300)
    left_out = command("resolve", "--optimize", "--budget", 300, "--allow-unproven")

    assert "pass `--allow-unproven --accept-learned` to lock" in learned.out
    assert next_of(learned) == "pact resolve --allow-unproven --accept-learned"
    assert (left_out.code, follow(left_out).code, follow(learned).code) == (1, 0, 0)
    (binding,) = api.read_lock(tmp_path).bindings
    assert (binding.accept_learned, binding.proven) == (True, False)


def test_an_export_gives_its_verdict_first_names_its_files_and_leads_to_its_program(tmp_path, serve, command):
    workspace(tmp_path, serve().url, 40)
    command("resolve")

    verdict, *lines, line = command("export", "--to", "python", "-o", "my bot.py").err.splitlines()

    assert verdict.startswith("Verdict: PASS, proven") and "wrote my bot.py, my bot.py.loss.json" in lines
    assert subprocess.check_output([sys.executable, *shlex.split(line)[1:]], cwd=tmp_path, text=True) == "INPUT\n"
    refused = command("export", "--to", "goose-recipe", "-o", "bot.yaml")
    assert refused.code == 1 and "wrote" not in refused.err and "Next, " not in refused.err


def test_an_accepted_campaign_leads_to_its_lock(tmp_path, serve, command, follow):
    colours(tmp_path / "desk", serve(learns_from_examples).url)

    assert follow(command("optimize", "desk", "--optimizer", "examples")).code == 0
    assert api.read_lock(tmp_path / "desk").bindings[0].variant == "examples-m"


def test_a_seal_leads_to_its_verification_and_the_host_goes_along(tmp_path, serve, command, follow):
    workspace(tmp_path / "shop", serve().url)
    write(tmp_path, {"host.yaml": "tools: {}"})
    command("keygen", "-o", "key")
    ran = command("--host", "host.yaml", "grid", "run", "shop")

    assert next_of(ran).endswith("-C shop --host host.yaml")
    assert follow(command("seal", "-C", "shop", "--key", "key", "-o", "run.zip")).code == 0


def test_a_capture_leads_to_its_own_workspace(tmp_path, command):
    asked = ({"model": "big", "messages": [{"role": "user", "content": f"Sort this: {n}"}]} for n in range(9))
    write(tmp_path, {"log.jsonl": "\n".join(json.dumps({"request": it, "response": completion("a")}) for it in asked)})

    captured = command("capture", "--dest", "ws", "--from", "log.jsonl")

    assert next_of(captured) == "pact resolve --model smollm2-360m -C ws"


def test_a_jobs_log_names_no_command_with_the_heads_folders(tmp_path, serve, command, monkeypatch):
    workspace(tmp_path, serve().url)
    monkeypatch.setenv(JOB_ROOT, ".")

    assert command("grid", "run").out.endswith("10 trials, 10 model calls.\n")


def test_json_and_files_have_no_next_command(tmp_path, serve, command):
    workspace(tmp_path, serve().url)

    printed = [command("grid", "run", "--json"), command("resolve", "--json"), command("report", "--format", "md")]

    assert printed[0].json and printed[1].json and not any("Next, " in each.out + each.err for each in printed)


def test_a_locked_program_leads_to_its_own_command_under_exec(tmp_path, serve, command, follow):
    url = serve(lambda request: question(request).split()[-1]).url
    write(tmp_path, {"sort.py": SORTER})
    command("capture", "--dest", "ws", "--upstream", url, "--", sys.executable, "sort.py")
    with (tmp_path / "ws/models/catalog.yaml").open("a") as catalog:
        catalog.write(f"small: {json.dumps({'endpoint': url})}\n")

    locked = command("resolve", "ws", "--model", "small", "--allow-unproven")

    assert next_of(locked).startswith("pact exec -C ws -- ") and next_of(locked).endswith(" sort.py")
    assert follow(locked).code == 0
