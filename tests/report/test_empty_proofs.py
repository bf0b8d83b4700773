"""Passes that say nothing of the model are not proven, and are not locked."""

import json

import pytest

from tests.support.commands import echo_cases, workspace, write
from tests.support.grids import number, run
from tests.support.model_server import completion, question
from tests.support.scripts import calling, tool_results


@pytest.mark.parametrize("spelled", [str, str.upper, lambda text: f"  {text}. ".replace(" ", "  ")])
@pytest.mark.parametrize("suite", [{}, {"confidence": 0.95}], ids=["whole", "early"])
def test_copies_of_an_input_add_nothing_to_a_proof(tmp_path, serve, spelled, suite):
    copies = [case | {"input": spelled(case["input"])} for case in echo_cases(8)] * 12
    server = serve(lambda request: f"case {question(request).strip(' .')[-1]}")

    (cell,) = run(workspace(tmp_path, server.url, echo_cases(8) + copies, suite=suite)).cells

    assert (cell.score, cell.proven, cell.independent_cases) == (1, False, 8) and cell.interval[0] < 0.7
    assert "96 of its 104 cases repeat an earlier input" in (*cell.doubts.values(), *cell.reasons)


def shots(count):
    return [{"input": case["input"].title(), "output": case["expected"]} for case in echo_cases(count)]


@pytest.mark.parametrize(
    "agent",
    [
        {"examples": shots(30)},
        {"instructions": "\n".join(f'- "{each["input"]}" -> {each["output"]}' for each in shots(30))},
        {"instructions": " ".join(f"Q: {each['input']}? A: so." for each in shots(30))},
        {"instructions": "\n".join(f"{each['input']},{each['output']}!" for each in shots(30))},
        {"examples": [each | {"input": f"Message: {each['input']}"} for each in shots(30)]},
        {"examples": [each | {"input": each["input"].replace("Case", "Ca’sé,")} for each in shots(30)]},
        {"pattern": "pipeline", "members": [{"name": "one", "examples": shots(30)}, {"name": "two"}]},
    ],
    ids=["examples", "listed", "inline", "csv", "prefixed", "retyped", "member"],
)
def test_cases_that_the_model_is_shown_earn_no_pass(tmp_path, serve, command, agent):
    server = serve(lambda request: question(request) if number(request) < 35 else "case 99")

    (cell,) = run(workspace(tmp_path, server.url, 40, agent)).cells

    assert (cell.verdict, cell.score, cell.independent_cases) == ("UNDECIDED", 35 / 40, 10)
    assert "hold 30 of the cases" in cell.reasons[0] and command("resolve", "--allow-unproven").code == 1


def test_a_few_shown_cases_leave_the_proof_to_the_others(tmp_path, serve, command):
    (cell,) = run(workspace(tmp_path, serve().url, 40, {"examples": shots(2)})).cells

    assert (cell.verdict, cell.proven) == ("PASS", True) and "38 independent cases" in command("report").out


def kind(position):
    return "spam" if position % 8 == 0 else "fine"


@pytest.mark.parametrize("suite", [{}, {"confidence": 0.95}], ids=["whole", "early"])
@pytest.mark.parametrize(
    ("answer", "proven"),
    [
        (kind, True),
        (lambda position: "fine", False),
        (lambda position: f"Number {position} is fine", False),
        (lambda position: kind(position) if position < 10 else "fine", False),
        (lambda position: "fine or spam", False),
    ],
    ids=["right", "constant", "reworded", "nearly", "both"],
)
def test_a_pass_must_beat_a_constant_answer(tmp_path, serve, command, suite, answer, proven):
    cases = [{"input": f"mail {each}", "expected": kind(each)} for each in range(96)]
    server = serve(lambda request: answer(number(request)))

    (cell,) = run(
        workspace(tmp_path, server.url, cases, suite={"min_score": 0.6, "checks": ["contains"]} | suite)
    ).cells

    assert (cell.verdict, cell.proven) == ("PASS", proven)
    assert ("a constant answer" in command("report").out) != proven


@pytest.mark.parametrize(
    ("check", "labelled"),
    [
        ({"metric": "json_field", "path": "kind"}, lambda n: {"expected": json.dumps({"kind": kind(n), "n": n})}),
        ("assertions", lambda n: {"assertions": [{"contains": kind(n)}]}),
    ],
    ids=["field", "column"],
)
@pytest.mark.parametrize(
    ("label", "proven"), [(kind, True), (lambda position: "fine", False)], ids=["right", "constant"]
)
def test_a_constant_label_is_found_wherever_the_checks_read_it(tmp_path, serve, check, labelled, label, proven):
    server = serve(lambda request: json.dumps({"kind": label(number(request)), "why": question(request)}))
    cases = [{"input": f"mail {each}"} | labelled(each) for each in range(96)]
    workspace(tmp_path, server.url)
    (tmp_path / "evals/main/cases.csv").unlink()

    (cell,) = run(
        write(tmp_path, {"evals/main/suite.yaml": {"min_score": 0.6, "checks": [check], "cases": cases}})
    ).cells

    assert (cell.verdict, cell.proven) == ("PASS", proven)


def test_more_cases_are_not_advised_for_a_score_below_a_constant_answer_s(tmp_path, serve):
    labels = ["red", "green", "blue"] * 4
    cases = [{"input": f"mail {each}", "expected": label} for each, label in enumerate(labels)]
    server = serve(lambda request: labels[number(request)] if number(request) < 2 else "none")

    (cell,) = run(workspace(tmp_path, server.url, cases, suite={"min_score": 0.1})).cells

    assert (cell.verdict, cell.proven, cell.cases_to_prove) == ("PASS", False, None)
    assert "a constant answer scores 33%" in cell.doubts["constant"]


def test_a_lock_is_stale_once_its_binding_has_failed_the_same_suite(tmp_path, serve, command):
    server = serve()
    workspace(tmp_path, server.url, 30)
    assert (command("resolve").code, command("grid", "run").code, command("resolve", "--check").code) == (0, 0, 0)

    server.script = lambda request: completion("wrong") | {"model": "another"}
    command("grid", "run")

    assert (stale := command("resolve", "--check")).code == 1 and "has since failed `main`" in stale.out


def test_a_new_suite_that_breaks_the_contract_stops_the_gate(tmp_path, serve, command):
    before = run(workspace(tmp_path, url := serve().url)).run
    workspace(tmp_path, url, agent={"contract": {"evals": ["main", "hard"]}})
    run(write(tmp_path, {"evals/hard/suite.yaml": {"cases": [{"input": "this", "expected": "that"}]}}))

    assert (gate := command("diff", before, "--gate")).code == 3 and "the new suite hard" in gate.out


def test_one_answer_throughout_is_proven_only_beside_a_suite_that_needs_another(tmp_path, serve):
    server = serve(lambda request: question(request).split()[0])
    spam, fine = ([{"input": f"{name} {each}", "expected": name} for each in range(30)] for name in ("spam", "fine"))
    assert [*run(workspace(tmp_path, server.url, spam)).cells[0].doubts] == ["constant"]

    workspace(tmp_path, server.url, spam, {"contract": {"evals": ["main", "other"]}})
    write(tmp_path, {"evals/other/suite.yaml": {"min_score": 0.8, "cases": fine}})

    assert [cell.proven for cell in run(tmp_path).cells] == [True, True]


def test_the_same_words_after_other_calls_are_no_constant_answer(tmp_path, serve):
    server = serve(lambda request: "Done." if tool_results(request) else calling(("note", {"n": number(request)})))
    tools = {"note": {"parameters": {"n": "integer"}, "canned": "Noted."}}
    cases = [{"input": f"note {each}"} for each in range(30)]
    checks = [{"metric": "tool_called", "name": "note"}]

    assert run(workspace(tmp_path, server.url, cases, {"tools": tools}, {"checks": checks})).cells[0].proven


def test_the_best_of_many_needs_more_than_one_alone(tmp_path, serve, command):
    url = serve().url

    assert run(workspace(tmp_path, url, 16)).cells[0].proven
    cells = run(workspace(tmp_path, dict.fromkeys("abcde", url), 16)).cells
    assert {(cell.verdict, cell.proven, *cell.doubts) for cell in cells} == {("PASS", False, "selection")}

    refused = command("resolve")
    assert refused.code == 1 and "Nothing is proven" in refused.out and not (tmp_path / "pact.lock").exists()
    (binding,) = command("resolve", "--allow-unproven", "--json").json["bindings"]
    assert (binding["proven"], binding["allow_unproven"]) == (False, True)


def test_the_default_bar_is_named_as_what_cannot_be_proven(tmp_path, serve, command):
    write(workspace(tmp_path, serve().url, 30), {"evals/main/suite.yaml": {"checks": ["equals"]}})

    refused = command("resolve")

    assert refused.code == 1 and "no number of cases proves a `min_score` of 100%" in refused.out


@pytest.mark.parametrize("reply", [completion("Well,", "length"), completion("")], ids=["cut-off", "empty"])
def test_a_baseline_without_answers_lowers_no_bar(tmp_path, serve, command, reply):
    big = serve(lambda request: reply if number(request) % 5 else question(request))
    small = serve(lambda request: question(request) if number(request) % 5 < 3 else "wrong")
    workspace(tmp_path, {"small": small.url, "big": big.url}, 100, {"settings": {"max_tokens": 8}})
    write(tmp_path, {"evals/main/suite.yaml": {"checks": ["equals"]}})

    refused = command("resolve", "--baseline", "big", "--allow-unproven")

    assert refused.code == 1 and "80 trials that were cut off or empty count as passes" in refused.out
    assert command("report", "--json").cell["verdict"] == "FAIL"


def test_a_judge_that_was_measured_as_blind_gives_no_pass_in_any_copy_of_the_workspace(tmp_path, serve, command):
    judge = serve(lambda request: json.dumps({"meets": True}))
    cases = [{"input": f"case {n}", "output": f"answer {n}", "label": ["pass", "fail"][n % 2]} for n in range(40)]
    checks = [{"metric": "rubric", "criteria": "It is kind.", "judge": "j"}]
    workspace(tmp_path, {"m": serve().url, "j": judge.url}, cases, suite={"checks": checks}, matrix={"models": ["m"]})
    assert "has not measured" in command("resolve").out and "has not measured" in command("report").out

    command("check", "--judge")
    (cell,) = command("grid", "run", "--store", tmp_path / ".elsewhere", "--json").json["cells"]

    assert (cell["verdict"], cell["interval"]) == ("UNDECIDED", [0, 1])
    assert cell["judge_error"] == {"good": 20, "wrong_fails": 0, "bad": 20, "wrong_passes": 20}
    assert (command("resolve", "--check").code, command("resolve").code) == (1, 1)
    write(
        tmp_path, {"evals/main/suite.yaml": {"min_score": 0.8, "checks": [*checks, checks[0] | {"criteria": "Short."}]}}
    )
    assert run(tmp_path).cells[0].verdict == "UNDECIDED"
    write(tmp_path, {".pact.judges.json": "{"})
    assert "`pact check --judge` again" in command("grid", "run").err


@pytest.mark.parametrize(
    ("agent", "profile", "verdict"),
    [
        ({}, {}, "UNDECIDED"),
        ({"max_steps": 25}, {}, "FAIL"),
        ({}, {"max_steps": 25}, "FAIL"),
        ({"max_steps": 40}, {}, "PASS"),
    ],
)
def test_only_a_max_steps_that_was_written_fails_a_cell(tmp_path, serve, agent, profile, verdict):
    def leafs_through(request):
        read = sum(message["role"] == "tool" for message in request["messages"])
        return calling(("page", {"n": read})) if read < 15 else question(request)

    tools = {"page": {"parameters": {"n": "integer"}, "canned": "Read on."}}
    workspace(tmp_path, serve(leafs_through).url, 3, {"tools": tools} | agent, profiles={"default": profile})

    assert run(tmp_path).cells[0].verdict == verdict
