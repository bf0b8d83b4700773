"""Each guide, followed as it is written, on scripted models. The cluster's is in `cluster/test_submit.py`."""

import re
import runpy
import shutil
import subprocess
import sys

import openpyxl
import pytest

from pact_grid import api
from tests.cluster.loopback import free_port
from tests.support.commands import ROOT
from tests.support.embedder import WordEmbedder
from tests.support.guides import HELPDESK, classifier, follow, hosting, not_printed
from tests.support.model_server import question
from tests.support.scripts import calling, tool_results

MODELS = ("smollm2-135m", "smollm2-360m", "smollm2-1.7b", "granite-350m")


@pytest.fixture
def reader(tmp_path, tmp_path_factory, serve):
    """Follows a guide in `tmp_path`, where `script` answers for the built-in models."""

    def read(guide, script, replacing=None):
        server = serve(script)
        entries = {name: {"endpoint": server.url} for name in MODELS}
        entries["all-minilm-l6-v2"] = WordEmbedder(server).entry
        return follow(guide, tmp_path, hosting(tmp_path_factory.mktemp("host"), entries), replacing)

    return read


def answer_of(program, text, folder=None):
    done = subprocess.run([sys.executable, program, text], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_compare_models_locks_and_exports_a_classifier_from_a_spreadsheet(tmp_path, reader):
    book = openpyxl.Workbook()
    for row in [("Message", "Queue"), *HELPDESK.items()]:
        book.active.append(row)
    book.save(tmp_path / "tickets.xlsx")

    reader("compare-models", classifier)

    (binding,) = api.read_lock(tmp_path / "shop").bindings
    assert (binding.label, binding.proven, binding.suites[0].cases) == ("few-shot on smollm2-360m", True, 32)
    assert answer_of(tmp_path / "triage.py", "The wifi drops every few minutes.") == "network"


def test_make_a_small_model_pass_learns_a_variant_and_locks_the_small_model(tmp_path, reader):
    printed = reader("make-a-small-model-pass", classifier)

    (binding,) = api.read_lock(tmp_path / "shop").bindings
    assert (
        "granite-350m: ACCEPTED" in printed
        and (tmp_path / "shop/agents/triage/variants/auto-granite-350m.yaml").exists()
    )
    assert (binding.model, binding.verdict) == ("granite-350m", "PASS")
    assert answer_of(tmp_path / "triage.py", "Where is my package?") == "delivery"


def test_move_an_existing_app_moves_one_step_and_exports_it(tmp_path, reader):
    desk = shutil.copytree(ROOT / "examples/ticket-desk", tmp_path / "examples/ticket-desk")
    large, extracted = runpy.run_path(desk / "stand_in.py")["answer"], []

    def small(request):
        if not request["messages"][0]["content"].startswith("Extract"):
            return "It depends."
        extracted.append(question(request))
        return large(request["messages"])

    printed = reader("move-an-existing-app", small, {"8123": str(free_port())})

    (binding,) = api.read_lock(tmp_path / "desk/ws").bindings
    assert (binding.label, binding.proven) == ("extract: base on smollm2-360m", True)
    assert not_printed("move-an-existing-app", printed) == [] and "warning" not in printed
    assert re.findall(r"(?m)^\w+ +(moves|stays)", printed) == ["stays", "moves", "stays"]
    replies = re.findall(r"(?m)^\w+\t.*", printed)
    assert len(replies) == 2 * 144 and replies[:144] == replies[144:]
    assert extracted[-144:] == (desk / "tickets.txt").read_text().splitlines()
    assert answer_of(tmp_path / "extract.py", "Where is Z1234?") == '{"order": "Z1234"}'
    assert extracted[-1] == "Where is Z1234?"


def test_tool_agents_locks_and_exports_an_agent_that_calls_its_tool(tmp_path, reader):
    def model(request):
        if results := tool_results(request):
            return f"It is {results[0]}"
        if items := re.findall("rice|tea", question(request)):
            return calling(*(("add", {"item": item}) for item in items))
        thing = re.search("mouse|dock|headset|cable|webcam|monitor|keyboards", question(request))
        return calling(("count", {"thing": thing[0]})) if thing else "Good morning."

    printed = reader("tool-agents", model)

    (binding,) = api.read_lock(tmp_path).bindings
    assert (binding.agent, binding.score) == ("stock", 7 / 8)
    assert not_printed("tool-agents", printed) == [] and re.search(r"(?s)grocer × errands.*?PASS +100", printed)
    assert answer_of(tmp_path / "stock_agent.py", "Is there a dock?", tmp_path) == "It is 3"


def test_gate_a_merge_stops_a_variant_that_lost_its_examples(reader):
    assert not_printed("gate-a-merge", reader("gate-a-merge", classifier)) == []
