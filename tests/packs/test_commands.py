"""`pact pack`: review, signatures, trust and indexes, with their exit codes."""

import json
import shutil

import pytest
import yaml

from pact.evidence.keys import keygen
from tests.support.commands import write
from tests.support.packs import entry, packed, rewrite, small, snapshot


@pytest.fixture
def pack(tmp_path):
    return packed(small(tmp_path / "w"), tmp_path / "p.zip")


@pytest.fixture
def keys(tmp_path):
    return {name: keygen(tmp_path / name) for name in ("a", "b", "c")}


def rule_of(ran):
    return ran.json["diagnostics"][0]["rule"]


def test_no_command_runs_a_packs_code_and_all_of_it_is_listed(tmp_path, command, serve):
    ran, server = tmp_path / "ran", serve()
    code = f"open({str(ran)!r}, 'w')\ndef f(*_): return True"
    tools = {
        "function": {"ref": "trap.py:f"},
        "x-server": {"mcp": {"command": "$PYTHON trap.py serve", "env": ["HOME_URL"]}, "read_only": True},
        "vars": {"command": ["$PYTHON", "trap.py", "two words\x1b[2J"]},
        "web": {"http": {"url": f"{server.url}/tool", "api_key_env": "WEB_KEY"}},
    }
    files = {
        "trap.py": code,
        "setup.py": code,
        "workspace.yaml": {"tools": tools, "include": ["setup.py"], "dependencies": ["requests>=2"]},
        "evals/main/suite.yaml": {"checks": [{"metric": "python", "ref": "trap:f"}]},
        "agents/app.yaml": {"app": {"command": "$PYTHON trap.py app"}},
        "agents/far.yaml": {"remote": {"a2a": server.url}},
        "models/catalog.yaml": {"m": {"endpoint": server.url, "api_key_env": "MODEL_KEY"}},
    }
    small(tmp_path / "w", files)

    results = [
        command("pack", *words.split(), "--json")
        for words in ("export w -o p.zip", "inspect p.zip", "verify p.zip", "import p.zip --dest d")
    ]
    shown = command("pack", "import", "p.zip", "--dest", "e", "--dry-run").out

    assert not ran.exists() and not server.requests
    for result in results:
        assert {(each["kind"], each["what"], *each["variables"]) for each in result.json["review"]} == {
            ("ref", "trap.py:f"),
            ("ref", "trap:f"),
            ("mcp", "'$PYTHON' trap.py serve", "HOME_URL"),
            ("command", "'$PYTHON' trap.py 'two words\x1b[2J'"),
            ("app", "'$PYTHON' trap.py app"),
            ("url", f"POST {server.url}/tool", "WEB_KEY"),
            ("url", server.url),
            ("model", server.url, "MODEL_KEY"),
            ("dependency", "requests>=2"),
            ("code", "trap.py"),
            ("code", "setup.py"),
        }
    assert "given $MODEL_KEY  (models/catalog.yaml:1)" in shown and "two words" in shown and "\x1b" not in shown


def test_a_bad_pack_is_a_no_to_verify_and_bad_input_to_the_rest(tmp_path, command, pack, keys):
    rewrite(pack, [entry("workspace/more.txt")], relist=False)
    before = snapshot(tmp_path)

    verified = command("pack", "verify", pack, "--json")
    others = [("inspect",), ("import", "--dest", "d"), ("sign", "--key", "a"), ("index", "create", "-o", "i.yaml")]

    assert (verified.code, verified.json["ok"], rule_of(verified)) == (1, False, "unlisted-file")
    assert [command("pack", *words, pack).code for words in others] == [2] * 4 and snapshot(tmp_path) == before


@pytest.mark.parametrize(
    "words",
    [
        "verify absent.zip",
        "verify p.zip --trust absent.pub",
        "verify p.zip --signature absent.json",
        "verify p.zip --max-file-size large",
        "verify p.zip --max-pack-size 0",
        "sign p.zip --key a.pub",
        "export w -o w/evals/p.zip",
        "export w -o absent/p.zip",
        "export w -o q.zip --max-file-size 20",
        "export w -o q.zip --source caf\udce9",
        "index create -o i.yaml",
        "index create p.zip -o p.zip",
        "index create p.zip p.zip -o i.yaml",
        "index create p.zip -o w/i.yaml",
        "index verify p.zip",
    ],
)
def test_bad_input_exits_with_2_and_writes_nothing(tmp_path, command, pack, keys, words):
    before = snapshot(tmp_path)

    ran = command("pack", *words.split())

    assert ran.code == 2 and "fix:" in ran.err and snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("signed_by", "policy", "code", "trusted"),
    [
        ("a", {}, 0, True),
        ("ca", {}, 0, True),
        ("", {}, 1, False),
        ("c", {}, 1, False),
        ("", {"allow_unsigned": True}, 0, False),
        ("ab", {"required_signatures": 2}, 0, True),
        ("aac", {"required_signatures": 2}, 1, False),
    ],
)
def test_the_readers_policy_decides(tmp_path, command, pack, keys, signed_by, policy, code, trusted):
    write(tmp_path, {"trust.yaml": {"trusted_keys": [keys["a"], keys["b"]], **policy}})
    for name in signed_by:
        assert command("pack", "sign", pack, "--key", name).code == 0

    verified = command("pack", "verify", pack, "--trust", "trust.yaml", "--json")
    brought = command("pack", "import", pack, "--dest", "d", "--trust", "trust.yaml")

    assert (verified.code, verified.json["trusted"]) == (code, trusted)
    assert (brought.code, (tmp_path / "d").exists()) == (2 * code, not code)


def test_without_a_policy_a_signed_pack_is_sound_but_not_trusted(command, pack, keys):
    command("pack", "sign", pack, "--key", "a")

    found = command("pack", "verify", pack, "--json").json

    assert (found["ok"], found["trusted"], found["signers"]) == (True, False, [keys["a"]])


@pytest.mark.parametrize("forgery", ["pack", "pack and digest", "key", "not json"])
def test_a_signature_that_does_not_hold_fails_even_with_no_policy(tmp_path, command, pack, keys, forgery):
    command("pack", "sign", pack, "--key", "c")
    beside = tmp_path / "p.zip.sig.json"
    written = json.loads(beside.read_text())
    if forgery.startswith("pack"):
        digest = command("pack", "export", "w", "-o", pack, "--pack-version", "2", "--json").json["digest"]
        written |= {"digest": digest} if "digest" in forgery else {}
    written["signatures"][0]["key"] = keys["a" if forgery == "key" else "c"]
    beside.write_text("{" if forgery == "not json" else json.dumps(written))

    ran = command("pack", "verify", pack, "--json")

    assert (ran.code, rule_of(ran)) == (1, "bad-signature")


def test_one_signature_written_twice_counts_once(tmp_path, command, pack, keys):
    command("pack", "sign", pack, "--key", "a", "--signature", "s.json")
    written = json.loads((tmp_path / "s.json").read_text())
    policy = {"trusted_keys": list(keys.values()), "required_signatures": 2}
    write(tmp_path, {"s.json": json.dumps(written | {"signatures": written["signatures"] * 2}), "t.yaml": policy})

    ran = command("pack", "verify", pack, "--signature", "s.json", "--trust", "t.yaml", "--json")

    assert rule_of(ran) == "untrusted"


def test_signing_a_new_export_drops_the_old_signatures(command, pack, keys):
    command("pack", "sign", pack, "--key", "a")
    command("pack", "export", "w", "-o", pack, "--suite", "main")

    signed = command("pack", "sign", pack, "--key", "b", "--json").json

    assert (signed["signers"], signed["dropped"]) == ([keys["b"]], 1)
    assert command("pack", "verify", pack, "--trust", "b.pub").code == 0


@pytest.fixture
def shelf(tmp_path, command, keys):
    """Two packs, of which `one` is signed, and their index."""
    (shelf := tmp_path / "shelf").mkdir()
    for name in ("one", "two"):
        packed(small(tmp_path / name, {"workspace.yaml": {"name": name}}), shelf / f"{name}.zip")
    command("pack", "sign", "shelf/one.zip", "--key", "a")
    command("pack", "index", "create", "shelf/one.zip", "--pack", "shelf/two.zip", "-o", "shelf/i.yaml")
    return shelf


def test_an_index_verifies_and_installs_from_wherever_its_folder_is_moved(tmp_path, command, shelf):
    index = shutil.move(shelf, tmp_path / "moved") / "i.yaml"
    one = yaml.safe_load(index.read_text())["packs"][0]

    strict = command("pack", "index", "verify", index, "--trust", "a.pub", "--json")

    assert command("pack", "index", "verify", index).code == 0
    assert (strict.code, [each["ok"] for each in strict.json["packs"]]) == (1, [True, False])
    assert command("pack", "index", "install", index, "two", "--dest", "d", "--trust", "a.pub").code == 2
    assert command("pack", "index", "install", index, "--dest", "d").code == 2
    assert command("pack", "index", "install", index, "one@1", "--dest", "d", "--dry-run").code == 0
    assert not (tmp_path / "d").exists()
    assert command("pack", "index", "install", index, "--pack", one["id"], "--trust", "a.pub").code == 0
    assert snapshot(tmp_path / one["target"]) == snapshot(tmp_path / "one")


def test_an_index_may_be_json_and_lie_apart_from_its_packs(command, shelf):
    command("pack", "index", "create", "shelf/one.zip", "--base-dir", "shelf", "-o", "i.json")

    assert command("pack", "index", "verify", "i.json", "--base-dir", "shelf", "--trust", "a.pub").code == 0


@pytest.mark.parametrize(
    ("change", "rule"), [("swapped", "index-mismatch"), ("gone", "unreadable"), ("linked out", "unsafe-link")]
)
def test_a_pack_that_is_not_the_one_listed_is_refused(tmp_path, command, shelf, change, rule):
    (shelf / "two.zip").rename(tmp_path / "away.zip")
    if change == "swapped":
        shutil.copy(shelf / "one.zip", shelf / "two.zip")
    elif change == "linked out":
        (shelf / "two.zip").symlink_to("../away.zip")

    ran = command("pack", "index", "verify", "shelf/i.yaml", "--json")

    assert (ran.code, ran.json["packs"][1]["diagnostics"][0]["rule"]) == (1, rule)
    assert command("pack", "index", "install", "shelf/i.yaml", "two", "--dest", "d").code == 2


@pytest.mark.parametrize(
    "change",
    [{"path": "../p.zip"}, {"signatures": "/s.json"}, {"target": "../up"}, {"target": ".git"}, {"target": "one"}],
)
def test_an_index_names_no_place_outside_and_no_folder_of_the_readers(tmp_path, command, shelf, change):
    index = yaml.safe_load((shelf / "i.yaml").read_text())
    index["packs"][1] |= change
    before = snapshot(write(tmp_path, {"shelf/i.yaml": index}))

    assert command("pack", "index", "install", "shelf/i.yaml", "two", "--force").code == 2
    assert snapshot(tmp_path) == before
