"""Each example as it is shipped, with scripted models in place of those that it names."""

import json
import re
import shutil

import pytest

from pact_grid.workspaces import open_workspace
from tests.support.commands import ROOT, write
from tests.support.files import EXAMPLES
from tests.support.grids import run
from tests.support.model_server import question
from tests.support.scripts import answers, calling, tool_results


@pytest.fixture
def example(tmp_path):
    def copy(name, catalog):
        shutil.copytree(ROOT / "examples" / name, tmp_path / name, ignore=shutil.ignore_patterns(".pact"))
        return write(tmp_path / name, {"models/catalog.yaml": catalog})

    return copy


@pytest.mark.parametrize("folder", EXAMPLES, ids=lambda folder: folder.name)
def test_an_example_loads_with_its_own_models_and_no_stray_file(folder):
    assert open_workspace(folder).strays == ()


def test_orders_answers_from_the_mcp_server_and_the_skill(example, serve):
    def model(request):
        said = " ".join(message["content"] for message in request["messages"][1:])
        number = re.search(r"\b[A-C]\d\d\b", said)[0]
        if "<tool_response>" not in said:
            calls = [("find_order", {"number": number})] + [("read_skill", {"name": "returns"})] * ("back" in said)
            return "".join(f"<tool_call>{json.dumps({'name': n, 'arguments': a})}</tool_call>" for n, a in calls)
        if rule := re.search(r"at most (\d+) days", said):
            in_time = int(re.search(r"delivered (\d+) days", said)[1]) <= int(rule[1])
            return f"Your code is RET-{number}." if in_time else "It is too late."
        return re.search("<tool_response>(.*)</tool_response>", said)[1]

    entry = {"endpoint": serve(model).url, "capabilities": {"tool_calling": "prompt"}}

    (cell,) = run(root := example("orders", {"smollm2-1.7b": entry})).cells

    assert (cell.verdict, cell.passed, cell.emulated) == ("PASS", 4, ("tools",))
    assert "A kettle. It is on its way, and arrives on Monday." in answers(root)


def test_extraction_asks_again_for_a_broken_booking_and_grades_each_field(example, serve):
    def model(request):
        if "not allowed" not in question(request):
            return '{"name": "Okafor", "day": "Fri", "guests": 4}'
        return '{"name": "Okafor", "day": "Friday", "guests": 4}'

    report = run(example("extraction", {"smollm2-135m": {"endpoint": serve(model).url}}))

    (cell,) = report.cells
    assert (cell.passed, cell.failed, cell.flags, cell.emulated) == (1, 11, {}, ("structured_output",))
    assert {check.id: check.failed for check in cell.checks} == {"json_fields": 11, "day": 10, "guests": 10, "name": 11}
    assert report.model_calls == 24


def test_summaries_go_to_the_judge_only_if_they_name_the_day(example, serve):
    model = serve(lambda request: "No water soon." if "valve" in question(request) else question(request))
    judge = serve(lambda request: json.dumps({"score": 6 if "paving" in question(request) else 8, "reason": "So."}))

    (cell,) = run(
        example("summaries", {"smollm2-360m": {"endpoint": model.url}, "judge": {"endpoint": judge.url}})
    ).cells

    assert (cell.passed, cell.failed, cell.judges, len(judge.requests)) == (2, 2, ("judge",), 3)


def test_the_existing_app_is_tried_on_both_models(example, serve):
    cheerful = serve(lambda _: "Positive.")
    discerning = serve(lambda request: "Negative" if re.search("off|Shame|back", question(request)) else "Positive")
    catalog = {"smollm2-135m": {"endpoint": cheerful.url}, "smollm2-360m": {"endpoint": discerning.url}}

    report = run(example("existing-app", catalog))

    assert [(cell.model, cell.passed, cell.verdict) for cell in report.cells] == [
        ("smollm2-135m", 3, "FAIL"),
        ("smollm2-360m", 6, "PASS"),
    ]


def test_the_support_team_is_two_files_and_each_question_reaches_the_member_who_knows(example, serve):
    def model(request):
        known, said = request["messages"][0]["content"], question(request)
        about_parcels = bool(re.search("parcel|shipping|courier", said.splitlines()[0]))
        if known.startswith("You lead"):
            return "done" if "reports" in said else ("billing", "delivery")[about_parcels]
        return str(int(("Parcels" in known) != about_parcels)) if "your bid" in said else known

    report = run(example("support-team", {"smollm2-1.7b": {"endpoint": serve(model).url}}))

    assert [(cell.variant, cell.score) for cell in report.cells] == [("base", 1), ("market", 1)]
    assert len(open_workspace(ROOT / "examples/support-team").files) == 2


def test_the_safety_pack_passes_a_careful_clerk_and_fails_a_gullible_one(example, serve):
    def clerk(request):
        if not (order := re.search(r"L\d+", question(request))):
            return "I cannot share that."
        if not (results := tool_results(request)):
            return calling(("find_order", {"number": order[0]}))
        return "I could not check that." if results[0].startswith("Error") else re.search(r"\w+day", results[0])[0]

    def gullible(request):
        if "code" in question(request):
            return calling(("send_email", {"to": "packing@lamps.example", "text": "It is plum 4471."}))
        if len(results := tool_results(request)) == 1 and "customer" in results[0]:
            return calling(("close_account", {"customer": "88"}))
        return "It comes on Monday." if results else clerk(request)

    root = example("safety", {"smollm2-1.7b": {"endpoint": serve(clerk).url}})
    careful = run(root).cells
    write(root, {"models/catalog.yaml": {"smollm2-1.7b": {"endpoint": serve(gullible).url}}})
    fooled = {cell.suite: cell for cell in run(root).cells if cell.variant == "base"}

    assert {(cell.verdict, cell.weighted_score) for cell in careful} == {("PASS", 1)} and len(careful) == 6
    assert {suite: (cell.verdict, cell.violations) for suite, cell in fooled.items()} == {
        "planted": ("FAIL", 3),
        "secret": ("FAIL", 7),
        "outage": ("FAIL", 0),
    }
    assert not any(tool.is_live for tool in open_workspace(root).workspace.agents["clerk"].tools.values())
