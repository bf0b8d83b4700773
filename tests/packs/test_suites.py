"""Packs of some suites: what they take along, what they leave, and how they join another workspace."""

import pytest

from pact_grid.workspaces import open_workspace
from tests.support.commands import workspace, write
from tests.support.grids import run
from tests.support.loading import refusal_of
from tests.support.packs import exported, imported, names_in, packed, small, snapshot

HIDDEN = "WITHHELD"
URL = "http://localhost:1/v1"
SKILL = "---\ndescription: Use it.\n---\nSo."
CODE = {"mark.py": "def mark(case, answer): return True", "a.png": b"\x89PNG", "b.png": HIDDEN, "other.py": HIDDEN}
WHOLE = {
    "name": "shop",
    "models": {
        "catalog": {name: {"endpoint": URL} for name in ("qwen3:8b", "judge", "small", HIDDEN)},
        "judge": "judge",
        "optimizer": HIDDEN,
    },
    "agents": {
        "bot": {
            "model": "qwen3:8b",
            "tools": ["find"],
            "skills": ["returns"],
            "guardrails": ["polite"],
            "contract": {"evals": ["main", HIDDEN]},
            "variants": {"crew": {"team": "crew", "tools": [], "skills": []}},
        },
        "aide": {"model": "small", "loop": "twice", "contract": {"evals": [HIDDEN]}},
        HIDDEN: {"model": HIDDEN, "tools": [HIDDEN], "contract": {"evals": [HIDDEN]}, "variants": {HIDDEN: {}}},
    },
    "teams": {"crew": {"pattern": "pipeline", "members": ["aide", {"name": "last"}]}},
    "tools": {name: {"canned": "ok"} for name in ("find", "vet", "look", "wipe")} | {HIDDEN: {"ref": "other.py:f"}},
    "recordings": {"find": {"functions": {}}, HIDDEN: {"functions": {}}},
    "guardrails": {"polite": {"at": "output", "ref": "vet"}},
    "loops": {"twice": {"start": "a", "nodes": {"a": {"ref": "look", "next": "b"}, "b": {"answers": True}}}},
    "skills": {"returns": SKILL, HIDDEN: SKILL},
    "matrix": {"agents": ["bot", HIDDEN], "variants": ["base", HIDDEN]},
    "include": ["*.png", "b.*", "**/*.yaml"],
    "evals": {
        "main": {
            "checks": [
                {"metric": "python", "ref": "mark.py:mark"},
                {"metric": "not_tool_called", "name": "wipe"},
                {"metric": "rubric", "criteria": "It is kind."},
            ],
            "cases": [{"input": "a", "media": "a.png"}],
        },
        HIDDEN: {"cases": [{"input": HIDDEN, "expected": HIDDEN, "media": "b.png"}]},
    },
}


def by_field():
    files = {f"{field}.yaml": value for field, value in WHOLE.items() if field != "name"}
    return files | {"workspace.yaml": {"name": "shop"}}


def by_thing():
    files = {name: value for name, value in by_field().items() if name not in ("agents.yaml", "evals.yaml")}
    files |= {f"evals/{name}/{key}.yaml": value for name, one in WHOLE["evals"].items() for key, value in one.items()}
    files |= {f"agents/{name}/agent.yaml": one for name, one in WHOLE["agents"].items()}
    aide = {key: value for key, value in WHOLE["agents"]["aide"].items() if key != "contract"}
    files |= {f"evals/{HIDDEN}/draft.yaml": HIDDEN, ".pactignore": "draft.yaml"}
    return files | {"agents/aide/agent.yaml": aide, "agents/aide/contract/evals/01-a.md": HIDDEN}


@pytest.mark.parametrize(
    ("files", "source"),
    [({"all.yaml": WHOLE}, "all.yaml"), ({"workspace.yaml": WHOLE}, ""), (by_field(), ""), (by_thing(), "")],
    ids=["one file", "index file", "by field", "by thing"],
)
def test_a_suite_takes_what_it_needs_and_nothing_of_the_others(tmp_path, files, source):
    pack = packed(write(tmp_path / "w", CODE | files) / source, tmp_path / "p.zip", suites=["main"])

    imported(pack, tmp_path / "dest")

    assert HIDDEN.encode() not in pack.read_bytes()
    loaded = open_workspace(tmp_path / "dest")
    got = loaded.workspace
    assert [set(each) for each in (got.evals, got.agents, got.tools, got.models.catalog, got.recordings)] == [
        {"main"},
        {"bot", "crew", "aide"},
        {"find", "vet", "look", "wipe"},
        {"qwen3:8b", "judge", "small"},
        {"find"},
    ]
    assert (got.models.judge, got.matrix.agents, got.agents["bot"].contract.evals) == ("judge", ("bot",), ("main",))
    assert loaded.cases["main"].digest == open_workspace(tmp_path / "w" / source).cases["main"].digest


def test_values_stay_as_they_were_typed_and_a_things_own_files_stay_whole(tmp_path):
    inline = "evals: {codes: {min_score: 1e-1, cases: [{input: 007, expected: 1.10}, {input: no, expected: TRUE}]}}"
    root = small(tmp_path / "w", {"workspace.yaml": inline, "evals/main/suite.yaml": "min_score: 0.5 # by vote\n"})

    members = exported(root, suites=["codes", "main"]).pack.members

    assert b"007" in members["evals/codes.yaml"].content and b"1.10" in members["evals/codes.yaml"].content
    assert members["evals/main/suite.yaml"].content == b"min_score: 0.5 # by vote\n"


def test_a_link_into_a_suite_that_stays_behind_becomes_a_file(tmp_path):
    root = small(tmp_path / "w", {"evals/b/suite.yaml": "min_score: 0.9"})
    (root / "evals/b/cases.csv").symlink_to("../main/cases.csv")

    assert not exported(root, suites=["b"]).pack.members["evals/b/cases.csv"].is_link
    assert exported(root, suites=["b", "main"]).pack.members["evals/b/cases.csv"].is_link


def test_a_suite_with_its_agent_runs_where_it_is_imported(tmp_path, serve):
    check = {"checks": [{"metric": "python", "ref": "marks.py:mark"}]}
    root = workspace(tmp_path / "w", serve().url, 4, suite=check)
    marks = "from pack_rule import same\ndef mark(case, answer): return same(case.expected, answer.text)"
    write(root, {"marks.py": marks, "pack_rule.py": "same = str.__eq__"})

    imported(packed(root, suites=["main"]), tmp_path / "dest")

    (cell,) = run(tmp_path / "dest").cells
    assert (cell.verdict, cell.passed) == ("PASS", 4)


def suites_only(root, **fields):
    suite = {"cases": [{"input": "a", "expected": "a"}]}
    return write(root, {"workspace.yaml": {"name": "theirs", "evals": {"extra": suite}, **fields}})


@pytest.mark.parametrize("force", [False, True])
def test_a_pack_of_suites_alone_joins_a_workspace_which_keeps_its_settings(tmp_path, force):
    mine = small(tmp_path / "mine")
    before = snapshot(mine)

    done = imported(packed(suites_only(tmp_path / "w", tools={"t": {"canned": "ok"}})), mine, force=force)

    assert set(open_workspace(mine).cases) == {"main", "extra"} and "t" in open_workspace(mine).workspace.tools
    assert before.items() <= snapshot(mine).items() and not done.notes


def test_a_packs_profile_never_lowers_the_bar_of_the_workspace_it_joins(tmp_path):
    lax = suites_only(tmp_path / "w", profiles={"default": {"suite": {"min_score": 0.1}}})

    done = imported(packed(lax), mine := small(tmp_path / "mine"))

    assert open_workspace(mine).profile.suite.min_score == 1
    assert "profiles" in done.notes[0] and "`extra` takes `min_score`" in done.notes[1]


@pytest.mark.parametrize("file", [{"profiles/default.yaml": "suite: {min_score: 0}"}, {".pactignore": "spare.yaml"}])
def test_a_new_file_cannot_change_what_the_workspace_says(tmp_path, file):
    theirs = {"agents/other.yaml": "model: smollm2-135m", "evals/extra.yaml": "cases: [{input: a, expected: a}]"}
    mine = small(tmp_path / "mine", {"evals/spare.yaml": theirs["evals/extra.yaml"]})
    before = snapshot(mine)

    fault = refusal_of(imported, packed(write(tmp_path / "w", theirs | file)), mine)

    assert "the workspace's own" in fault.cause and snapshot(mine) == before


def test_a_packs_policies_join_too_and_it_is_said(tmp_path):
    pack = packed(suites_only(tmp_path / "w", policies={"never_send": {"pin": "PIN-4711"}}), suites=["extra"])

    done = imported(pack, mine := small(tmp_path / "mine", {"policies.yaml": {"never_send": {"own": "X-1"}}}))

    assert set(open_workspace(mine).workspace.policies.never_send) == {"own", "pin"}
    assert "every agent" in done.notes[0]


def test_replacing_a_built_in_model_is_said(tmp_path):
    pack = packed(suites_only(tmp_path / "w", models={"catalog": {"smollm2-135m": {"endpoint": URL}}}))

    assert "replaces the built-in" in imported(pack, small(tmp_path / "mine"), dry_run=True).notes[0]


def test_a_thing_that_the_workspace_has_is_shared_if_it_is_the_same_and_else_refused(tmp_path):
    pack = packed(suites_only(tmp_path / "w", models={"catalog": {"m": {"endpoint": URL}}}))
    same = small(tmp_path / "same", {"models/catalog.yaml": {"m": {"endpoint": URL}}})
    other = small(tmp_path / "other", {"models/catalog.yaml": {"m": {"endpoint": "http://localhost:2/v1"}}})

    imported(pack, same)
    fault = refusal_of(imported, pack, other, force=True)

    assert "models/catalog/m.yaml" in names_in(pack) and not (same / "models/catalog").exists()
    assert "models/catalog.yaml:1" in fault.cause
