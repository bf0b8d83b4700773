import json

import pytest
import yaml

from pact_grid.plan.matrix import Selection
from pact_grid.resolve.staleness import under_lock
from pact_grid.workspaces import open_workspace
from tests.support.commands import write

BOT, SUITE, CATALOG = "agents/bot/agent.yaml", "evals/main/suite.yaml", "models/catalog.yaml"
TOOL = 'def look(word: str) -> str:\n    """Looks a word up."""\n    return word\n'


def edit(root, name, change):
    write(root, {name: change((root / name).read_text())})


def merged(**fields):
    return lambda text: yaml.safe_load(text) | fields


@pytest.fixture
def locked(tmp_path, market, command):
    tools = {"look": {"ref": "words.py:look", "read_only": True}}
    variants = {"brief": {"instructions": "Echo."}}
    server = market({"poor": 10, "good": 100}, 30, agent={"model": "poor", "variants": variants, "tools": tools})
    write(tmp_path, {"words.py": TOOL})
    assert command("resolve").code == 0
    server.requests.clear()
    return server


def test_run_uses_the_lock_unless_told_otherwise(locked, command):
    def asked(*flags):
        result = command("run", "bot", "case 0", "--json", *flags)
        return result.json["variant"], result.json["model"], result.err

    assert asked() == asked("--model", "good") == ("brief", "good", "")
    assert locked.requests[0]["model"] == "good" and locked.requests[0]["messages"][0]["content"] == "Echo."
    assert asked("--no-lock") == ("base", "poor", "")
    assert asked("--model", "poor")[:2] == ("base", "poor") and "no verdict" in asked("--model", "poor")[2]
    assert command("build").code == 0
    assert command("-C", ".pact/canonical.json", "run", "bot", "case 0", "--json").json["model"] == "good"


def test_check_fails_for_each_edit_that_the_verdict_rests_on(tmp_path, locked, command):
    edits = [
        (BOT, merged(variants={"brief": {"instructions": "Shout."}}), "strategy"),
        (BOT, merged(variants={}), "brief"),
        (BOT, merged(model="exactly poor"), "pinned"),
        (BOT, merged(model="exactly good"), "pin"),
        (BOT, merged(contract={"evals": ["main"], "hardware": "1GiB"}), "contract"),
        ("words.py", lambda text: text.replace("return word", "return ''"), "tools"),
        (SUITE, merged(min_score=0.9), "contract"),
        (SUITE, merged(checks=["contains"]), "checks"),
        ("evals/main/cases.csv", lambda text: text + "case 99,case 99\n", "cases"),
        (CATALOG, lambda text: text.replace("good:\n", "good:\n  revision: new\n"), "model"),
        ("pact.lock", lambda text: text.replace('"harness_version": "', '"harness_version": "0.'), "harness"),
    ]
    for name, change, words in edits:
        before = (tmp_path / name).read_bytes()
        edit(tmp_path, name, change)
        result = command("resolve", "--check")
        assert result.code == 1 and words in result.out, (name, result.out, result.err)
        (tmp_path / name).write_bytes(before)

    edit(tmp_path, BOT, merged(description="Says it again.", instructions="Only `base` reads this."))
    edit(tmp_path, CATALOG, lambda text: text.replace("good:\n", "good:\n  context: 8k\n"))
    assert command("resolve", "--check", "--json").json == {"stale": False, "agents": {"bot": []}}
    (tmp_path / "pact.lock").unlink()
    assert command("resolve", "--check").code == 1 and not locked.requests


@pytest.mark.parametrize("name", ["shop/find.py", "shop/db.py", "rules.ini", "data/stock.json"])
def test_check_fails_for_an_edit_to_a_file_that_a_tool_runs_or_reads(tmp_path, market, command, name):
    tools = {"find": {"command": "python -m shop.find --rules=rules.ini", "canned": "None."}}
    market({"good": 100}, 30, agent={"tools": tools})
    write(tmp_path, dict.fromkeys(("shop/db.py", "rules.ini", "data/stock.json", "notes.txt"), "1"))
    write(tmp_path, {"shop/find.py": "from . import db"})
    edit(tmp_path, "workspace.yaml", merged(include=["data"]))
    assert command("resolve").code == 0

    write(tmp_path, {"notes.txt": "2"})
    assert command("resolve", "--check").code == 0
    write(tmp_path, {name: "2"})
    result = command("resolve", "--check")
    assert result.code == 1 and "tools" in result.out


def test_run_warns_of_a_stale_lock_and_never_overrides_a_pin(tmp_path, locked, command):
    edit(tmp_path, BOT, merged(variants={"brief": {"instructions": "Shout."}}))
    stale = command("run", "bot", "case 0")
    edit(tmp_path, BOT, merged(model="exactly poor"))
    pinned = command("run", "bot", "case 0")

    assert stale.code == 0 and "pact.lock is stale" in stale.err
    assert pinned.code == 2 and "[stale-lock]" in pinned.err and len(locked.requests) == 1


def test_a_lock_is_read_as_windows_saves_it_and_a_damaged_one_is_refused(tmp_path, locked, command):
    text = (tmp_path / "pact.lock").read_text()
    for encoding in ("utf-8-sig", "utf-16"):
        write(tmp_path, {"pact.lock": text.replace("\n", "\r\n").encode(encoding)})
        assert command("resolve", "--check").code == 0

    for damaged in ("", "<<<<<<< ours\n" + text, "[]", text.replace('"PASS"', "null", 1), text.replace("/v1", "/v2")):
        write(tmp_path, {"pact.lock": damaged})
        for arguments in (["resolve"], ["resolve", "--check"], ["run", "bot", "case 0"]):
            result = command(*arguments)
            assert result.code == 2 and "[bad-lock]" in result.err


@pytest.mark.parametrize("unlisted", ["all-minilm-l6-v2", "openai/gpt-4o"])
def test_under_a_lock_the_catalogue_still_knows_the_models_that_it_does_not_list(tmp_path, locked, unlisted):
    loaded = open_workspace(tmp_path)

    assert under_lock(loaded, "bot", Selection()).loaded.catalog[unlisted] == loaded.catalog[unlisted]


def test_a_failure_leaves_the_old_lock_alone(tmp_path, locked, command):
    before = (tmp_path / "pact.lock").read_text()
    edit(tmp_path, SUITE, merged(checks=[{"metric": "contains", "value": "never"}]))

    result = command("resolve")

    assert result.code == 1 and "left as it was" in result.out and (tmp_path / "pact.lock").read_text() == before
    assert list(json.loads(before)["bindings"][0]["tools"]) == ["look"]
