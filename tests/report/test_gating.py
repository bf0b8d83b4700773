import os
import re
import shutil
import subprocess

import pytest
import yaml

from pact_grid import api
from tests.support.commands import ROOT, shell_path, workspace, write
from tests.support.grids import number, run
from tests.support.model_server import question
from tests.support.scripts import calling, tool_results

CASES = [{"id": f"c{n}", "input": f"case {n}", "expected": f"case {n}"} for n in range(20)]
REFUSING = {"instructions": "Refuse."}
TOOL = {"description": "Looks.", "canned": "here"}
LIVE = {"ref": "books.py:look", "read_only": True}
BOOKS = 'def look() -> str:\n    """Looks."""\n    return "here"\n'


def answer(request):
    if "Slip" in str(request) and number(request) == 0:
        return "no" if tool_results(request) or "tools" not in request else calling(("look", {}))
    return "no" if "Refuse" in str(request) or request["model"] == "bad" else question(request)


@pytest.fixture
def gate(tmp_path, serve, command):
    """Runs the workspace with each of two sets of fields, and gives the gated `diff` of those runs."""
    url = serve(answer).url
    write(tmp_path, {"books.py": BOOKS})

    def ran(models=("m",), cases=CASES, **fields):
        workspace(tmp_path, dict.fromkeys(models, url), cases, **fields)
        return run(tmp_path).run

    def between(before, after):
        runs = [each if isinstance(each, str) else ran(**each) for each in (before, after)]
        return lambda *flags: command("diff", *runs, "--gate", *flags)

    between.ran = ran
    return between


def sections(found):
    return api.diff_sections(api.Diff.model_validate(found.json))


def contract(**fields):
    return {"agent": {"contract": {"evals": ["main"], **fields}}}


def tool(fields, **agent):
    return {"agent": {"tools": {"look": fields}, **agent}}


HIDING = {
    "the checks of suite main changed": (
        {},
        {"agent": REFUSING, "suite": {"checks": [{"metric": "regex", "pattern": "."}]}},
    ),
    "the min_score of suite main was lowered": ({}, {"suite": {"min_score": 0.1}}),
    "the repeats of suite main was lowered": ({"suite": {"repeats": 2}}, {}),
    "stops sooner": ({"suite": {"min_score": 0.3}}, {"suite": {"min_score": 0.3, "confidence": 0.9}}),
    "1 cell that passed": ({"models": ["m", "bad"]}, {"models": ["bad"]}),
    "5 scored cases gone or edited": ({}, {"cases": CASES[5:]}),
    "20 scored cases gone or edited": ({}, {"agent": REFUSING, "cases": [c | {"expected": "no"} for c in CASES]}),
    "1 scored case gone or edited": (
        {},
        {"cases": [case | {"split": "test" if n else "train"} for n, case in enumerate(CASES)]},
    ),
    "SLO on e2e was loosened": (contract(slo={"e2e": {"p50": "60s"}}), contract(slo={"e2e": {"p50": "90s"}})),
    "hardware limit was loosened": (contract(hardware="embedded-s"), {}),
    "a policy of bot is gone": (tool(TOOL) | {"policies": {"deny_tools": ["look"]}}, tool(TOOL)),
    "stand in for the tool look": (tool(TOOL), tool(TOOL | {"canned": "there"})),
    "no longer called live": (tool(LIVE), tool(TOOL)),
    "has no pass on bad": ({"models": ["m", "bad"]}, {"models": ["bad", "m"]}),
}


@pytest.mark.parametrize("cause", HIDING)
def test_a_change_that_could_hide_a_regression_passes_only_on_purpose(gate, cause):
    diff = gate(*HIDING[cause])

    found = diff("--json")

    assert found.code == 3 and cause in "".join(found.json["uncompared"])
    assert "improvement" not in {cell["change"] for cell in found.json["cells"]}
    assert cause in sections(found).text().plain and cause in sections(found).markdown().splitlines()[0]
    assert diff("--allow-uncompared").code == 0


def test_scores_under_other_checks_or_another_judge_are_no_gain_and_no_loss(gate):
    lax = {"agent": REFUSING, "suite": {"checks": [{"metric": "regex", "pattern": "."}]}}
    strict = {"agent": REFUSING, "suite": {"min_score": 0}}
    for sides in ((strict, lax), (lax, strict)):
        found = gate(*sides)("--json")
        assert (found.code, found.cell["change"], found.cell["flipped"]) == (3, "unknown", [])
    edits = {edit["path"]: edit["before"] for edit in found.json["changes"]}
    assert edits["checks.regex"] == {"metric": "regex", "pattern": "."}


def test_a_regression_is_never_allowed(gate):
    diff = gate({}, {"agent": REFUSING, "cases": CASES[5:], "suite": {"min_score": 0}})

    assert [diff().code, diff("--allow-uncompared").code] == [1, 1]


HARD = [{"id": f"h{n}", "input": f"case {n}0", "expected": "never"} for n in range(5, 11)]
SLIPPING = {"agent": {"instructions": "Slip."}}
FALLS = {
    "one case, unproven": ({"suite": {"min_score": 1}}, SLIPPING | {"suite": {"min_score": 1}}, "FAIL"),
    "a higher bar": (SLIPPING, SLIPPING | {"suite": {"min_score": 1}}, "FAIL"),
    "harder cases": ({}, {"cases": CASES + HARD}, "FAIL"),
    "other checks": ({}, {"suite": {"checks": [{"metric": "regex", "pattern": "^x"}]}}, "FAIL"),
    "another model": ({}, {"models": ["bad"]}, "FAIL"),
    "an SLO": ({}, contract(slo={"e2e": {"p50": "0.000001s"}}), "FAIL"),
    "memory that is not measured": ({}, contract(hardware="embedded-s"), "UNDECIDED"),
    "too few cases to be sure": ({}, {"suite": {"min_score": 0.95, "confidence": 0.99}}, "UNDECIDED"),
}


@pytest.mark.parametrize("cause", FALLS)
def test_a_cell_that_stops_passing_fails_the_gate_under_any_flag(gate, cause):
    before, after, verdict = FALLS[cause]
    diff = gate(before, after)

    found = diff("--json")

    assert (found.cell["before"]["verdict"], found.cell["after"]["verdict"]) == ("PASS", verdict)
    assert (found.code, found.cell["change"], diff("--allow-uncompared").code) == (1, "regression", 1)
    assert "1 cell stopped passing" in sections(found).text().plain


def test_a_pass_whose_place_only_failing_cells_take_fails_the_gate(gate):
    lost, kept = gate({}, {"models": ["a", "b"], "agent": REFUSING}), gate({}, {"models": ["a", "bad"]})

    assert [lost().code, lost("--allow-uncompared").code] == [1, 1]
    assert [cell["model"] for cell in lost("--json").json["displaced"]] == ["m"]
    assert [kept().code, kept("--allow-uncompared").code] == [3, 0]


def test_a_proven_fall_is_a_regression_though_few_cases_flipped(gate):
    sure, policies = {"suite": {"min_score": 0.7, "confidence": 0.9}}, {"policies": {"deny_tools": ["look"]}}
    stopped = gate(sure, sure | {"agent": REFUSING})("--json")
    broke = gate(tool(TOOL) | policies, tool(TOOL, instructions="Slip.") | policies)

    assert (stopped.code, stopped.cell["adjusted_p"] > 0.05) == (1, True)
    assert broke().code == 1 and "regression: 1 trial broke the policy" in broke().out


def test_what_is_added_raised_renamed_or_never_passed_blocks_nothing(tmp_path, gate):
    before = gate.ran(["m", "bad"])
    for after in (
        {"cases": CASES + HARD[:4]},
        {"models": ["m", "bad", "new"], "suite": {"min_score": 0.9, "repeats": 2}},
    ):
        assert gate(before, after)().code == 0
    gate.ran(["m", "bad"])
    (tmp_path / "evals/main").rename(tmp_path / "evals/other")
    agent = tmp_path / "agents/bot/agent.yaml"
    agent.write_text(agent.read_text().replace("main", "other"))

    renamed = gate(before, run(tmp_path).run)("--json")

    assert (renamed.code, [cell["cases"] for cell in renamed.json["cells"]]) == (0, [20, 20])


def test_an_edited_file_is_named_and_a_line_break_is_no_escape(tmp_path, gate):
    cases = [{"input": "Hello,\ncase 0", "expected": "Hello,\ncase 0"}]
    before = gate.ran(cases=cases, **tool(LIVE))
    write(tmp_path, {"books.py": BOOKS + "# Edited.\n"})

    text = gate(before, {"cases": cases} | tool(LIVE, **REFUSING))("--format", "md").out

    assert "books.py |  | changed |" in text and "| Hello,↵case 0 | no | equals |" in text


def job_ends(folder):
    (job,) = re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/guides/gate-a-merge.md").read_text("utf-8"))
    (script,) = (step["run"] for step in yaml.safe_load(job)["jobs"]["gate"]["steps"] if step.get("name") == "Compare")
    env = {"PATH": shell_path(), "GITHUB_STEP_SUMMARY": "summary.md"}
    return subprocess.run(["bash", "-ec", script], cwd=folder, env=os.environ | env, capture_output=True, text=True)


def test_the_manuals_job_stops_a_regression(tmp_path, serve):
    url = serve(answer).url
    workspace(tmp_path / "base", url)
    workspace(tmp_path / "head", url, agent=REFUSING)

    ended = job_ends(tmp_path)

    assert ended.returncode == 1, ended.stderr
    assert "1 regression" in (tmp_path / "summary.md").read_text() and (tmp_path / "report.html").exists()


def test_the_manuals_job_stops_a_small_change_to_a_locked_binding(tmp_path, serve, command):
    url = serve(answer).url
    workspace(tmp_path / "base", url, 40)
    assert command("resolve", "base").code == 0
    shutil.copytree(tmp_path / "base", tmp_path / "head")
    assert job_ends(tmp_path).returncode == 0
    workspace(tmp_path / "head", url, 40, agent={"instructions": "Slip."})

    ended = job_ends(tmp_path)

    assert ended.returncode == 1 and "bot: stale" in ended.stdout, ended.stderr
