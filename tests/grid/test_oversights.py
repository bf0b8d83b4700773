"""Valid workspaces and servers that would make a verdict mean less than it seems to."""

from tests.support.commands import echo_cases, workspace, write
from tests.support.grids import run
from tests.support.model_server import completion, question


def test_what_is_left_untested_or_cannot_pass_is_said(tmp_path, serve, command):
    cases = [{"input": "billing", "expected": "billing"}] * 9 + [{"input": "other", "expected": "biling"}]
    workspace(tmp_path, serve().url, cases, {"contract": {"evals": ["main"], "io": {"output": ["billing", "other"]}}})
    write(tmp_path, {"agents/idle.yaml": "model: m", "evals/spare/suite.yaml": {"cases": echo_cases(1)}})

    said, checked = "\n".join(run(tmp_path).warnings), command("check").out

    for words in ("suite `spare`", "agent `idle`", "did you mean `billing`"):
        assert words in said and words in checked


def test_a_suites_caveat_goes_wherever_its_verdicts_do(tmp_path, serve, command):
    workspace(tmp_path, serve().url, suite={"caveat": "No <b>refund</b> is tested."})

    for words in (("grid", "plan"), ("grid", "run"), ("resolve",)):
        assert "warning: `main`: No <b>refund</b> is tested." in command(*words).out
    assert all("refund" in command("report", "--format", form).out for form in ("md", "junit"))
    assert (
        command("pack", "export", "-o", "all.zip").code == command("pack", "import", "all.zip", "--dest", "b").code == 0
    )
    assert "is tested" in command("grid", "plan", "b").out


def test_a_model_is_never_proven_on_its_own_labels(tmp_path, serve, command):
    cases = [case | {"labelled_by": "labeller"} for case in echo_cases(60)]
    workspace(tmp_path, {"labeller": serve().url}, cases)

    (cell,), (binding,) = run(tmp_path).cells, command("resolve", "--allow-unproven", "--json").json["bindings"]

    assert (cell.verdict, cell.proven, binding["proven"]) == ("PASS", False, False)
    assert "agreement, not accuracy (60 cases model-labelled); graded against its own labels" in binding["notes"][0]


def test_a_server_that_counts_no_tokens_has_an_unknown_cost(tmp_path, serve):
    server = serve(lambda request: completion(question(request), usage=(0, 0)))
    model = {"endpoint": server.url, "cost": {"input": 900, "output": 900}}
    workspace(tmp_path, {"m": model}, agent={"contract": {"evals": ["main"], "slo": {"cost": {"mean": 0.005}}}})

    (cell,) = run(tmp_path).cells

    assert (cell.verdict, cell.cost_usd) == ("UNDECIDED", None)


def test_two_columns_of_one_name_do_no_harm_unless_they_are_read(tmp_path, serve, command):
    workspace(tmp_path, serve().url, "Notes,input,expected,Notes\na,x,x,b\n")
    assert run(tmp_path).cells[0].passed == 1
    workspace(tmp_path, serve().url, "expected,input,expected\na,x,x\n")
    assert "duplicate-key" in command("check").err
