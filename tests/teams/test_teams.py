import asyncio

import pytest

from tests.support.commands import workspace, write
from tests.support.grids import run
from tests.support.loading import faults, loaded
from tests.support.model_server import completion, question
from tests.support.scripts import calling, relaying
from tests.support.teams import heard, member, speaker

PAIR = {"pattern": "pipeline", "members": [member("a"), member("b")]}


def test_the_matrix_replaces_the_teams_model_and_a_member_keeps_its_own(tmp_path, serve):
    servers = {name: serve() for name in ("large", "small", "own")}
    prices = {"large": 10, "small": 1, "own": 100}
    models = {name: {"endpoint": s.url, "cost": {"input": prices[name], "output": 0}} for name, s in servers.items()}
    members = [member("a"), member("b", model="own"), member("c", model="large")]
    agent = {
        "pattern": "pipeline",
        "members": members,
        "contract": {"evals": ["main"], "slo": {"cost": {"worst": 0.0011}}},
    }
    workspace(tmp_path, models, 2, agent, matrix={"models": ["large", "small"]})

    large, small = run(tmp_path).cells

    assert {name: {*map(speaker, s.requests)} for name, s in servers.items()} == {
        "large": {"a", "c"},
        "small": {"a", "c"},
        "own": {"b"},
    }
    assert (large.cost_per_trial_usd, small.cost_per_trial_usd) == (0.0012, 0.00102)
    assert (large.verdict, small.verdict, small.other_models) == ("FAIL", "PASS", ("own",))
    again = run(tmp_path)
    assert (again.model_calls, again.fewest_models) == (len(servers), {"small + own": ("bot",)})


def test_a_teams_memory_is_that_of_all_its_engines_and_unknown_if_one_is_hosted(tmp_path, serve, weights):
    def team(model):
        return {"pattern": "pipeline", "members": [member("a"), member("b", model=model)]}

    agent = {
        "variants": {"local": team("n"), "hosted": team("far")},
        "contract": {"evals": ["main"], "hardware": "16GiB"},
    }
    workspace(tmp_path, {"m": weights(), "n": weights(), "far": serve().url}, 2, agent, matrix={"models": ["m"]})

    base, hosted, local = run(tmp_path).cells

    assert (base.verdict, hosted.verdict, local.verdict) == ("PASS", "UNDECIDED", "PASS")
    assert local.peak_rss_bytes > 1.5 * base.peak_rss_bytes


def test_a_team_of_teams_in_files_is_a_variant_and_keeps_the_agents_contract(tmp_path, serve):
    server = serve(lambda request: "YES" if "exactly one of" in request["messages"][0]["content"] else "so so")
    agent = {"contract": {"evals": ["main"], "io": ["yes", "no"]}, "variants": {"crew": {"team": "level9"}}}
    workspace(tmp_path, server.url, [{"input": "Well?", "expected": "yes"}], agent)
    levels = {f"teams/level{n + 1}/team.yaml": {"pattern": "pipeline", "members": [f"level{n}"]} for n in range(9)}
    write(tmp_path, levels | {"teams/level0.yaml": PAIR})

    report = run(tmp_path)

    assert [(cell.variant, cell.verdict) for cell in report.cells] == [("base", "PASS"), ("crew", "PASS")]
    assert report.model_calls == 3


def test_a_members_tools_are_its_own_and_the_checks_see_its_calls(tmp_path, serve):
    def tools(result):
        return {"look": {"canned": result}}

    agent = {"pattern": "pipeline", "members": [member("a", tools=tools("one")), member("b", tools=tools("two"))]}
    server = serve(relaying(lambda request: [("look", {})]))
    checks = ["equals", {"metric": "tool_called", "name": "look"}]
    workspace(tmp_path, server.url, [{"input": "Go.", "expected": "two"}], agent, {"checks": checks})

    assert run(tmp_path).cells[0].verdict == "PASS"
    assert question(server.requests[-1]) == "one"


def test_a_member_is_given_the_whole_conversation_and_none_of_the_leads_work(tmp_path, serve):
    def script(request):
        if speaker(request) == "a":
            return "/".join(message["content"] for message in request["messages"][1:])
        return "done" if "reports" in question(request) else "a"

    workspace(tmp_path, serve(script).url, agent={"pattern": "supervisor", "members": [member("a")]})
    (tmp_path / "evals/main/cases.csv").unlink()
    write(tmp_path, {"evals/main/cases.yaml": [{"turns": ["one", "two"], "expected": "one/one/two"}]})

    assert run(tmp_path).cells[0].verdict == "PASS"


@pytest.mark.parametrize(
    ("budget", "ended"),
    [
        ({"tokens": 23}, "token_budget"),
        ({"tokens": 24, "cost": 0.02, "time": "1min"}, "answered"),
        ({"cost": 0.015}, "cost_budget"),
    ],
)
def test_a_teams_budget_counts_its_members(tmp_path, serve, command, budget, ended):
    model = {"endpoint": serve().url, "cost": {"input": 1000, "output": 0}}
    workspace(tmp_path, {"m": model}, 1, PAIR | {"budget": budget})

    assert command("run", "bot", "Go.", "--json").json["ended"] == ended
    assert run(tmp_path).cells[0].verdict == ("PASS" if ended == "answered" else "FAIL")


def test_a_call_that_hangs_is_ended_by_the_time_budget_and_is_never_reused(tmp_path, serve):
    async def script(request):
        await asyncio.sleep(60 * (speaker(request) == "b"))
        return question(request)

    workspace(tmp_path, serve(script).url, 1, PAIR | {"budget": {"time": "1s"}})

    for report in (run(tmp_path), run(tmp_path)):
        assert (report.cells[0].verdict, report.cells[0].flags, report.model_calls) == ("FAIL", {"time-budget": 1}, 2)


def test_a_budget_that_cannot_be_counted_gives_no_pass(tmp_path, serve):
    server = serve(lambda request: completion(question(request), usage=(0, 0)))
    variants = {"cost": {"budget": {"cost": 1}}}
    workspace(tmp_path, server.url, 1, {"budget": {"tokens": 99}, "variants": variants})

    assert [cell.verdict for cell in run(tmp_path).cells] == ["UNDECIDED", "UNSUPPORTED"]


def test_members_that_hand_over_for_ever_are_ended(asked):
    swarm = PAIR | {"pattern": "swarm"}

    to_and_fro, _ = asked(lambda request: f"HANDOFF {'ab'[speaker(request) == 'a']}", "Go.", swarm)
    stuck, _ = asked(lambda request: calling(("look", {})), "Go.", {"tools": {"look": {"canned": "no"}}})

    assert (to_and_fro["ended"], stuck["ended"]) == ("max_steps", "cycle")


def test_a_frameworks_own_loop_refuses_a_team(tmp_path, serve, command):
    workspace(tmp_path, serve().url, 1, PAIR)

    cell = command("grid", "run", "--adapter", "langchain:native", "--json").cell

    assert cell["verdict"] == "UNSUPPORTED"
    assert "the adapter `langchain:native` cannot carry `teams`" in cell["reasons"]


def test_a_trace_names_each_member_and_shows_what_it_was_sent(tmp_path, serve, command):
    server = serve(lambda request: f"{speaker(request)} read {len(heard(request))}")
    workspace(tmp_path, server.url, 1, PAIR)
    run(tmp_path)

    steps = command("trace", "--json").json["steps"]

    assert [(step["by"], step["exact"], len(step["calls"])) for step in steps] == [("a", True, 1), ("b", True, 1)]
    assert "2. model (b, answer)" in command("trace").out


@pytest.mark.parametrize(
    ("team", "rule", "words"),
    [
        (PAIR | {"pattern": "pipline"}, "unknown-pattern", "`pipeline`"),
        ({"members": PAIR["members"]}, "no-pattern", "add a `pattern`"),
        ({"pattern": "debate", "members": ["solo"]}, "missing-field", "at least 2"),
        (PAIR | {"members": ["sol"]}, "unknown-agent", "`solo`"),
        (PAIR | {"members": ["solo", "crew"]}, "team-cycle", "crew → crew"),
        (PAIR | {"members": [member("a"), member("a")]}, "reserved-name", "own name"),
        (PAIR | {"members": [member("a", tools=["look"])]}, "unknown-tool", "`look`"),
        (PAIR | {"members": [member("a", model="gone")]}, "unknown-model", "`gone`"),
        (PAIR | {"members": [{"instructions": "Hi."}]}, "missing-field", "`name`"),
        (PAIR | {"members": {"a": {}}}, "wrong-type", "a list"),
        (PAIR | {"loop": "react"}, "invalid-value", "keep one"),
        (PAIR | {"pattern": "debate", "vars": {"round": 2}}, "unknown-var", "`rounds`"),
        (PAIR | {"pattern": "debate", "vars": {"rounds": "two"}}, "wrong-type", "`1`"),
        (
            {"graph": {"start": "go", "nodes": {"go": {"agent": "sol"}}}, "members": ["solo"]},
            "unknown-member",
            "`solo`",
        ),
        ({"loop": {"start": "go", "nodes": {"go": {"ref": "code.py:go"}}}}, "unknown-tool", "declare it"),
        ({"guardrails": {"pin": {"at": "input", "when": "match(text, '(a')"}}}, "bad-expression", "regular expression"),
        ({"loop": "self-consistency", "vars": {"ballot": "[0"}}, "bad-expression", "regular expression"),
        ({"loop": {"start": "a", "nodes": {"a": {}}, "output": "a.text"}}, "invalid-value", "{{ a.text }}"),
        ({"loop": {"start": "a", "nodes": {"a": {}}, "output": "{{ a.txt }}"}}, "bad-expression", "`text`"),
        ({"loop": {"start": "a", "nodes": {"a": {"prompt": "{{ input }"}}}}, "bad-expression", "never closed"),
        ({"loop": {"start": "a", "nodes": {"a": {}, "b": {}}}}, "unreached-node", "`b`"),
        (PAIR | {"examples": [{"input": "a", "output": "b"}]}, "invalid-value", "no lead"),
        ({"retrievers": {"faq": {"documents": "docs/faq.md"}}}, "invalid-value", "`documents/`"),
        ({"guardrails": {"pin": {"at": "output", "when": "txt == 'a'"}}}, "bad-expression", "`text`"),
    ],
)
def test_a_fault_in_a_team_is_found_with_its_file(tmp_path, team, rule, words):
    (fault,) = faults(tmp_path, {"agents/solo.yaml": {"instructions": "Hi."}, "teams/crew.yaml": team})

    assert (fault.place.file, fault.rule) == ("teams/crew.yaml", rule)
    assert words in f"{fault.cause} {fault.fix}"


def test_a_team_that_doubles_at_every_level_is_refused_at_once(tmp_path):
    def level(n):
        return {"pattern": "debate", "members": [f"a{n}", f"b{n}"]} if n < 40 else {"instructions": "Hi."}

    teams = {f"{side}{n}": level(n + 1) for side in "ab" for n in range(40)}

    assert [fault.rule for fault in faults(tmp_path, {"workspace.yaml": {"teams": teams}})] == ["too-large"]


def test_variants_that_an_optimiser_wrote_for_a_team_are_the_teams(tmp_path):
    files = {"teams/crew.yaml": PAIR, "agents/crew/variants/learned.yaml": {"instructions": "Lead."}}

    assert list(loaded(tmp_path, files).workspace.agents["crew"].variants) == ["learned"]


def test_as_a_variant_a_team_has_its_own_model_replaced_and_not_the_agents(tmp_path, serve, command):
    servers = {name: serve() for name in ("big", "small", "tiny")}
    desk = {"pattern": "pipeline", "model": "small", "members": [member("a"), member("b", model="big")]}
    agent = {"variants": {"crew": {"team": "desk"}}}
    workspace(tmp_path, {name: each.url for name, each in servers.items()}, 1, agent, teams={"desk": desk})

    command("run", "bot", "Go.", "--variant", "crew")
    command("run", "bot", "Go.", "--variant", "crew", "--model", "tiny")

    assert [[*map(speaker, each.requests)] for each in servers.values()] == [["b", "b"], ["a"], ["a"]]
    assert "crew on tiny and big" in command("resolve", "--variant", "crew", "--model", "tiny").out


def test_a_members_live_calls_can_be_recorded(tmp_path, serve, command):
    agent = {"pattern": "pipeline", "members": [member("a", tools={"look": {"ref": "code.py:look"}})]}
    workspace(tmp_path, serve(relaying(lambda _: [("look", {})])).url, [{"input": "?", "expected": "seen"}], agent)
    write(tmp_path, {"code.py": "def look():\n    return 'seen'\n"})
    command("grid", "run", "--allow-tool", "look")

    assert command("record").code == 0
    assert command("grid", "run", "--json").cell["verdict"] == "PASS"
