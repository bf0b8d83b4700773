"""Each script answers from what it is shown, so that only the pattern's own behaviour gets to the right answer."""

import asyncio
import re

import pytest

from pact.ir.strategy import built_in_names
from pact_grid.coordinator.execution import Options
from pact_grid.plan.matrix import Selection
from pact_grid.runner.runs import run_grid
from pact_grid.workspaces import open_workspace
from tests.support.commands import workspace, write
from tests.support.grids import store_of
from tests.support.model_server import question
from tests.support.scripts import calling, tool_results
from tests.support.teams import heard, heard_by, member, speaker

ADAPTERS = ["reference", "pydantic-ai", "langchain", "autogen", "openai-agents"]
PRICE = {"price": {"parameters": {"item": "string"}, "canned": [{"arguments": {"item": "tea"}, "result": 7}]}}
PATTERNS = {}


def pattern(name, expected, text="Go.", **agent):
    def register(script):
        shape = {"loop" if name in built_in_names("loops") else "pattern": name}
        PATTERNS[name] = script, text, expected, {"instructions": "lead", **shape, **agent}
        return script

    return register


@pattern("react", "7", tools=PRICE)
def uses_the_tools_result(request):
    return tool_results(request)[0] if tool_results(request) else calling(("price", {"item": "tea"}))


@pattern("plan-and-execute", "14", tools=PRICE)
def each_step_builds_on_the_last(request):
    said = question(request)
    if "Write a plan" in said:
        return "look\ndouble"
    if said.endswith("step: look"):
        return uses_the_tools_result(request)
    last = int(re.findall(r"-> (\d+)", said)[-1])
    return str(last * 2 if said.endswith("step: double") else last)


@pattern("reflexion", "right")
def the_lesson_mends_the_next_attempt(request):
    said = question(request)
    if "Is it right?" in said:
        return "no" if "mistaken" in said else "yes"
    if "differently" in said:
        return "Carry the one."
    return "right" if "Carry the one." in said and "mistaken" not in heard(request) else "mistaken"


@pattern("tree-of-thought", "right, door", vars={"breadth": 2}, settings={"seed": 0})
def the_search_backtracks(request):
    said = question(request)
    path = re.findall(r"^(left|right|wall|pit|door|cliff)$", said, re.MULTILINE)
    if "next step" in said:
        options = {(): ("left", "right"), ("left",): ("wall", "pit"), ("right",): ("cliff", "door")}[tuple(path)]
        return options[request["seed"] // 1009 - 1]
    if "Can these" in said:
        return {"left": "sure", "right": "maybe", "door": "sure"}.get(path[-1], "impossible")
    return ", ".join(path)


@pattern("self-consistency", "4", settings={"seed": 0})
def the_vote_overrules_the_first_sample(request):
    return {1: "5", 2: "4", 3: "3", 4: "4", 5: "6"}[request["seed"] // 1009] if request["temperature"] else "5"


@pattern("codeact", "5047", tools=PRICE)
def the_code_runs_and_calls_a_tool(request):
    ran = re.search(r"The code gave:\n(\d+)", question(request))
    code = "import math\nprint(math.factorial(7) + price('tea'))"
    return ran[1] if ran else f"```python\n{code}\n```"


@pattern("supervisor", "from tech", members=[member("billing"), member("tech")])
def only_the_chosen_member_works(request):
    if speaker(request) == "lead":
        return "done" if "tech: from tech" in question(request) else "tech"
    return f"from {speaker(request)}"


@pattern("hierarchical", "b(a(for inner))+c(for c)", text="secret", members=["inner", member("c")])
def each_level_sees_only_its_brief(request):
    said = question(request)
    if speaker(request) != "lead":
        return f"{speaker(request)}({said})"
    brief = re.search(r"task for (\w+)", said)
    return f"for {brief[1]}" if brief else "+".join(re.findall(r"^\w+: (.*)$", said, re.MULTILINE))


@pattern("pipeline", "c(b(a(Go.)))", members=[member("a"), member("b"), member("c")])
def each_stage_sees_only_the_one_before(request):
    return f"{speaker(request)}({' '.join(message['content'] for message in request['messages'][1:])})"


@pattern("map-reduce", "1+2+3", text="a\n\nb b\n\nc c c", members=[member("count"), member("add")])
def each_part_is_mapped_alone(request):
    words = question(request).split()
    return str(len(words)) if speaker(request) == "count" else "+".join(words)


@pattern("swarm", "c has Go.", members=[member("a"), member("b"), member("c")])
def the_conversation_is_handed_on(request):
    own = f"{speaker(request)} has {question(request).split()[0]}"
    return {"a": "HANDOFF b", "b": "Handoff to `C`."}.get(speaker(request), own)


@pattern("debate", "4", members=[member("a"), member("b"), member("c")])
def the_minority_persuades_the_majority(request):
    return "4" if speaker(request) == "c" or "c: 4" in question(request) else "5"


@pattern("blackboard", "clue, proof", members=[member("a"), member("b")])
def one_builds_on_what_another_wrote(request):
    board = re.findall(r"^(clue|proof)$", question(request), re.MULTILINE)
    if speaker(request) == "lead":
        return ", ".join(board)
    return {("b", 0): "clue", ("a", 1): "proof"}.get((speaker(request), len(board)), "PASS")


@pattern("market", "b did it", members=[member("a"), member("b"), member("c"), member("d")])
def the_lowest_bid_wins(request):
    bids = {"a": "I bid 40.", "b": "9", "c": "100", "d": "no idea"}
    return bids[speaker(request)] if "your bid" in question(request) else f"{speaker(request)} did it"


def test_all_fourteen_are_tested():
    assert PATTERNS.keys() == {*built_in_names("loops"), *built_in_names("patterns")} - {"direct"}
    assert len(PATTERNS) == 14


@pytest.mark.parametrize("name", PATTERNS)
def test_a_pattern_passes_on_reference_and_four_frameworks(tmp_path, serve, name):
    script, text, expected, agent = PATTERNS[name]
    server = serve(script)
    inner = {"inner": {"pattern": "pipeline", "members": [member("a"), member("b")]}}
    workspace(tmp_path, server.url, [{"input": text, "expected": expected}], agent, teams=inner)

    report = run_grid(open_workspace(tmp_path), store_of(tmp_path), Selection(adapters=ADAPTERS), Options("off"))

    found = [(cell.adapter, cell.verdict, cell.error_causes) for cell in report.cells]
    assert found == [(adapter, "PASS", ()) for adapter in ADAPTERS]
    assert report.model_calls > 1


def test_bids_are_made_at_once_and_no_bidder_reads_another(asked):
    async def script(request):
        await asyncio.sleep(0.2)
        return the_lowest_bid_wins(request)

    answer, server = asked(script, "Go.", PATTERNS["market"][3])

    assert (answer["output"], server.most_in_flight) == ("b did it", 4)
    assert "40" not in heard_by(server, "b")


def test_a_copy_of_a_built_in_pattern_can_be_edited(tmp_path, asked, command):
    highest = command("loops", "market").out.replace("number(text) for", "0 - number(text) for")
    write(tmp_path, {"loops/auction.yaml": highest})

    answer, _ = asked(the_lowest_bid_wins, "Go.", PATTERNS["market"][3] | {"pattern": "auction"})

    assert answer["output"] == "c did it"
