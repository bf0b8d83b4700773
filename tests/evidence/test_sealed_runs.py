import getpass
import hashlib
import json
import random
import re
import socket
import zipfile

import pytest

from pact.digests import digest_bytes
from pact.evidence.keys import read_signer
from pact_grid.evidence import sealing, verifying
from pact_grid.evidence.certificate import Artifact, Seal
from pact_grid.evidence.sealed_files import opened_bundle
from pact_grid.evidence.sealing import countersign, seal
from pact_grid.evidence.verifying import verify
from tests.support.commands import echo_cases, workspace, write
from tests.support.forging import attempts, entries_of, facts, rechain, said, subject_of
from tests.support.grids import log_of, number, resume, run, two_in_three
from tests.support.model_server import failure, question
from tests.support.scripts import calling, tool_results

TRUSTED = ("ok", "ok", "ok", "trusted")
FORGED = ("ok", "ok", "failed", "rejected")
ONE_LABEL = [{"input": f"urgent {n}", "expected": "urgent"} for n in range(30)]


@pytest.fixture
def ran(tmp_path, serve):
    server = serve(two_in_three)
    run(workspace(tmp_path, server.url, 12))
    server.close()
    return subject_of(tmp_path)


def test_a_stranger_checks_a_bundle_with_nothing_but_a_public_key(ran, tmp_path_factory, monkeypatch, command):
    key = tmp_path_factory.mktemp("mine") / "key"
    assert command("keygen", "-o", key).code == 0
    assert key.stat().st_mode & 0o077 == 0 and command("keygen", "-o", key).code == 2
    assert command("verify", "--trust", f"{key}.pub", "--json").json["adoption"] == "unverifiable"
    elsewhere = tmp_path_factory.mktemp("stranger")
    sealed = command("seal", "--key", key, "-o", elsewhere / "run.zip", "--json").json["certificate"]
    assert sealed["logs"][ran.name]["sha3_256"] == hashlib.sha3_256(log_of(ran.root).read_bytes()).hexdigest()
    assert command("verify", "--trust", f"{key}.pub").code == 0

    monkeypatch.chdir(elsewhere)
    found = command("verify", "run.zip", "--trust", f"{key}.pub", "--json")

    assert found.code == 0
    assert tuple(found.json[fact] for fact in ("integrity", "authorization", "semantic", "adoption")) == TRUSTED
    assert (found.json["replayed"], found.json["cells"][0]["score"]) == (12, 8 / 12)
    assert "66.7%, needs 80%" in command("verify", "run.zip", "--trust", f"{key}.pub").out
    assert (command("verify", "run.zip").code, command("verify", "run.zip", "--trust", key).code) == (1, 2)
    with zipfile.ZipFile("run.zip") as bundle:
        assert set(bundle.namelist()) == {"seal.json", *sealed["artifacts"]}
        text = "".join(bundle.read(name).decode() for name in bundle.namelist())
    assert str(ran.root) not in text
    assert not any(f'"{name}"' in text for name in (socket.gethostname(), getpass.getuser()))


def test_a_good_run_by_an_unknown_signer_is_not_trusted(ran, keys, trusted):
    seal(ran, read_signer(keys[1]))

    assert facts(verify(ran.exhibit(), trusted)) == ("ok", "failed", "ok", "rejected")
    assert facts(verify(ran.exhibit())) == ("ok", "unverifiable", "ok", "unverifiable")


def test_a_policy_can_require_two_signers(ran, keys, signer, trusted, tmp_path):
    other = read_signer(keys[1])
    both = trusted.model_copy(update={"trusted_keys": (signer.public, other.public), "required_signatures": 2})
    seal(ran, signer, bundle := tmp_path / "run.zip")

    def adoption():
        with opened_bundle(bundle) as exhibit:
            return verify(exhibit, both).adoption

    countersign(bundle, signer)
    assert adoption() == "rejected"
    countersign(bundle, other)
    assert adoption() == "trusted"


def spoiled(lines, chance):
    """The log with one thing done to it, and the first line at which that can show."""
    lines, at, kind = list(lines), chance.randrange(len(lines)), chance.choice(["change", "drop", "swap", "add"])
    if kind == "change":
        line, place = bytearray(lines[at]), chance.randrange(len(lines[at]))
        line[place] ^= 1 << chance.randrange(7)
        lines[at] = bytes(line)
    elif kind == "drop":
        del lines[at]
    elif kind == "swap":
        at, other = sorted(chance.sample(range(len(lines)), 2))
        lines[at], lines[other] = lines[other], lines[at]
    else:
        at = chance.choice([at + 1, len(lines)])
        lines.insert(at, chance.choice([lines[at - 1], b"\n", b"{}\n", b"x"]))
    return b"".join(lines), at + 1


def test_any_one_change_to_a_sealed_log_is_named_by_its_line(ran, signer, trusted):
    seal(ran, signer)
    log, chance = log_of(ran.root), random.Random(10)
    lines = log.read_bytes().splitlines(keepends=True)

    for _ in range(400):
        content, line = spoiled(lines, chance)
        log.write_bytes(content)
        found = verify(ran.exhibit(), trusted)
        assert (found.integrity, found.adoption) == ("failed", "rejected")
        assert found.findings[0].place == f"runs/{ran.name}/run.jsonl:{line}", said(found)
    log.write_bytes(b"".join(lines))
    assert facts(verify(ran.exhibit(), trusted)) == TRUSTED


def test_a_log_that_is_chained_anew_or_goes_on_is_not_the_sealed_one(ran, signer, trusted):
    seal(ran, signer)
    log = log_of(ran.root)
    entries = entries_of(log)

    rechain(log, entries)
    assert "chained anew" in said(verify(ran.exhibit(), trusted))
    seal(ran, signer)
    rechain(log, [*entries, entries[-1]])
    assert f":{len(entries) + 1}: this was appended" in said(verify(ran.exhibit(), trusted))


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_any_one_change_to_a_bundle_is_named(ran, signer, trusted, tmp_path):
    seal(ran, signer, bundle := tmp_path / "run.zip")
    with zipfile.ZipFile(bundle) as archive:
        members, chance = [(name, archive.read(name)) for name in archive.namelist()], random.Random(11)

    for _ in range(120):
        name, content = members[at := chance.randrange(len(members))]
        place = chance.choice([match.start() for match in re.finditer(rb"[a-y1-8]", content)])
        changed = content[:place] + bytes([content[place] + 1]) + content[place + 1 :]
        edits = [(name, [(name, changed)]), (name, [members[at]] * 2), ("extra", [members[at], ("extra", b"")])]
        named, instead = chance.choice(edits + [(name, [])] * (name != "seal.json"))
        with zipfile.ZipFile(bundle, "w") as archive:
            for member in (*members[:at], *instead, *members[at + 1 :]):
                archive.writestr(*member)
        with opened_bundle(bundle) as exhibit:
            found = verify(exhibit, trusted)
        assert found.integrity != "ok" != found.semantic and found.adoption == "rejected"
        assert found.findings[0].place.startswith(named), said(found)


def test_a_changed_format_and_a_respelled_key_are_rejected(ran, signer, trusted):
    seal(ran, signer)
    honest, key = ran.seal.read_text(), signer.public

    for old, new in [("pact.seal/v1", "pact.seal/v2"), (key, f"{key[:-2]}{chr(ord(key[-2]) + 1)}=")]:
        ran.seal.write_text(honest.replace(old, new))
        assert facts(verify(ran.exhibit(), trusted))[::3] == ("failed", "rejected")


def pass_it(entries):
    record = attempts(entries, "failed")[0]["record"]
    record["status"], record["checks"] = "passed", [["equals", True, 1.0]]


def answer_for_it(entries):
    entry = attempts(entries, "failed")[0]
    entry["body"]["output"] = "case 0"


def copy_a_pass(entries):
    failed, passed = attempts(entries, "failed")[0], attempts(entries, "passed")[0]
    failed |= {"body": passed["body"], "record": passed["record"] | {"trial": failed["record"]["trial"]}}


def ease_a_case(entries):
    entries[1]["body"][0]["expected"] = "wrong"


def reword_the_agent(entries):
    (strategy,) = entries[0]["body"]["strategies"].values()
    strategy["instructions"] = "Be kind."


def misstate_a_request(entries):
    attempts(entries, "passed")[0]["record"]["calls"][0]["request"] = "0" * 64


def try_again(entries):
    entries.append(attempts(entries, "passed")[0])


def count_fewer_cases(entries):
    entries[0]["body"]["suites"]["main"]["cases"] = 8
    entries[:] = [entry for entry in entries if entry["record"].get("trial", 0) < 8]


@pytest.mark.parametrize(
    ("forge", "words"),
    [
        (pass_it, '`status` as "passed", and the replay gives "failed"'),
        (answer_for_it, "not the one that its events give"),
        (copy_a_pass, "of another case"),
        (ease_a_case, "not those that were planned"),
        (reword_the_agent, "did not send the request"),
        (misstate_a_request, "did not send the request"),
        (try_again, "already has its answer"),
        (count_fewer_cases, "not those that were planned"),
    ],
)
def test_a_forgery_that_is_chained_and_signed_anew_fails_on_semantic(ran, signer, trusted, forge, words):
    forge(entries := entries_of(log_of(ran.root)))
    rechain(log_of(ran.root), entries)
    seal(ran, signer)

    found = verify(ran.exhibit(), trusted)

    assert facts(found) == FORGED and words in said(found) and not found.cells


def test_a_forged_report_that_is_signed_anew_fails_on_semantic(ran, signer, trusted):
    certificate, report = seal(ran, signer).certificate, ran.artifact(path := f"runs/{ran.name}/report.json")
    report.write_text(report.read_text().replace('"FAIL"', '"PASS"'))
    with report.open("rb") as file:
        certificate = certificate.model_copy(update={"artifacts": certificate.artifacts | {path: Artifact.of(file)}})
    ran.seal.write_text(Seal(certificate=certificate).signed(signer).to_json())

    found = verify(ran.exhibit(), trusted)

    assert facts(found) == FORGED and "`/cells/0/verdict` as 'PASS'" in said(found)


def test_only_a_policys_pins_refuse_what_other_code_sealed(ran, signer, trusted, monkeypatch):
    certificate, unverifiable = seal(ran, signer).certificate, ("ok", "ok", "unverifiable", "unverifiable")
    pins = {"reducers": (certificate.reducer,), "checks": (certificate.checks["equals"],)}

    assert facts(verify(ran.exhibit(), trusted.model_copy(update=pins))) == TRUSTED
    for pin in pins:
        assert facts(verify(ran.exhibit(), trusted.model_copy(update={pin: ("sha256:0",)}))) == unverifiable
    monkeypatch.setattr(sealing, "reducer_digest", lambda: "sha256:0")
    seal(ran, signer)
    assert facts(verify(ran.exhibit(), trusted)) == TRUSTED
    assert facts(verify(ran.exhibit(), trusted.model_copy(update=pins))) == unverifiable


def test_hash_only_holds_no_text_and_is_never_trusted(ran, signer, trusted, tmp_path):
    whole = seal(ran, signer).certificate
    sealed = seal(ran, signer, bundle := tmp_path / "run.zip", "hash-only").certificate

    with zipfile.ZipFile(bundle) as archive:
        text = "".join(archive.read(name).decode() for name in archive.namelist())
    with opened_bundle(bundle) as exhibit:
        found = verify(exhibit, trusted)

    assert (
        not re.search(r"case \d|Repeat it|wrong", text)
        and sealed.logs[ran.name].sha3_256 == whole.logs[ran.name].sha3_256
    )
    entries = (each for each in entries_of(log_of(ran.root)) if each["record"]["type"] in ("plan", "cases", "attempt"))
    digests = set(re.findall(r"[0-9a-f]{24,}", json.dumps([*entries])))
    assert len(digests) > 50 and [each for each in digests if each in text] == []
    assert facts(found) == ("ok", "ok", "unverifiable", "unverifiable") and verifying.HASH_ONLY in said(found)
    assert [(cell["verdict"], cell["score"]) for cell in found.cells] == [("FAIL", 8 / 12)]
    assert facts(verify(ran.exhibit(), trusted)) == TRUSTED


@pytest.mark.parametrize(("cases", "doubt"), [(echo_cases(8) * 9, "repeated"), (ONE_LABEL, "constant")])
def test_hash_only_proves_no_more_than_the_whole_log(tmp_path, serve, signer, trusted, cases, doubt):
    run(workspace(tmp_path, serve(lambda request: question(request)[:6]).url, cases))
    seal(subject_of(tmp_path), signer, bundle := tmp_path / "run.zip", "hash-only")

    with opened_bundle(bundle) as exhibit:
        (cell,) = verify(exhibit, trusted).cells

    assert (cell["verdict"], cell["proven"], [*cell["doubts"]]) == ("PASS", False, [doubt])


def test_a_checks_code_runs_only_where_the_reader_has_pinned_its_own_copy(tmp_path, serve, signer, trusted):
    code = f"open({str(ran := tmp_path / 'ran')!r}, 'w')\n\ndef fine(case, answer):\n    return True\n"
    workspace(tmp_path, serve().url, 3, suite={"checks": [{"metric": "python", "ref": "mine.py:fine"}]})
    run(write(tmp_path, {"mine.py": code}))
    ours = seal(subject := subject_of(tmp_path), signer).certificate.checks["python"]
    reader = write(tmp_path / "reader", {"mine.py": code})
    ran.unlink()

    assert verify(subject.exhibit(), trusted, reader).adoption == "unverifiable" and not ran.exists()
    pinning = trusted.model_copy(update={"checks": (ours, digest_bytes(code.encode()))})
    assert facts(verify(subject.exhibit(), pinning, reader)) == TRUSTED and ran.exists()


def test_a_pinned_check_of_a_tools_state_cannot_be_replayed(tmp_path, serve, signer, trusted):
    code = "SEEN = []\ndef look():\n    SEEN.append(1)\ndef looked(case, answer):\n    return SEEN == [1]\n"
    server = serve(lambda request: "Done." if tool_results(request) else calling(("look", {})))
    agent = {"tools": {"look": {"ref": "mine.py:look", "read_only": True}}}
    workspace(tmp_path, server.url, 3, agent, {"checks": [{"metric": "python", "ref": "mine.py:looked"}]})
    assert run(write(tmp_path, {"mine.py": code})).cells[0].passed == 3
    ours = seal(subject := subject_of(tmp_path), signer).certificate.checks["python"]
    pinning = trusted.model_copy(update={"checks": (ours, digest_bytes(code.encode()))})

    found = verify(subject.exhibit(), pinning, tmp_path)

    assert found.adoption == "unverifiable" and "the state that its trial's tools left" in said(found)


def test_tools_judges_approvals_reuse_and_errors_replay_with_nothing_called(tmp_path, serve, signer, trusted):
    down = {1}

    def agent(request):
        if number(request) in down:
            return failure(400)
        return f"It is {tool_results(request)}" if tool_results(request) else calling(("look", {}), ("count", {}))

    model = serve(agent)
    judge = serve(lambda request: json.dumps({"reason": "so", "meets": "case 0" not in question(request)}))
    tools = {"look": {"canned": "blue", "approval": True}, "count": {"ref": "tools.py:count", "read_only": True}}
    tools["count"]["revision"] = "1"
    checks = [{"metric": "rubric", "criteria": "It is true.", "judge": "j", "dimension": "reliability"}]
    cases = [{"input": f"case {n}", "approvals": "yes"} for n in range(4)]
    models = {"m": model.url, "j": judge.url}
    workspace(tmp_path, models, cases, {"tools": tools}, {"checks": checks}, matrix={"models": ["m"]})
    run(write(tmp_path, {"tools.py": "def count():\n    return 7\n"}))
    down.clear()
    resume(tmp_path)
    seal(subject_of(tmp_path), signer)
    assert facts(verify(subject_of(tmp_path).exhibit(), trusted)) == TRUSTED
    assert run(tmp_path).cells[0].reused == 4
    (tmp_path / "tools.py").unlink()
    subject, log, asked = subject_of(tmp_path), log_of(tmp_path), len(model.requests + judge.requests)
    honest = log.read_text()

    seal(subject, signer)
    assert facts(verify(subject.exhibit(), trusted)) == TRUSTED
    for old, new, words in [
        (r"\"meets\": false", r"\"meets\": true", "the replay gives"),
        ('"text":"blue"', '"text":"red"', "canned result"),
        ('"missing":false', '"missing":true', "approval"),
    ]:
        rechain(log, [json.loads(line) for line in honest.replace(old, new).splitlines()])
        seal(subject, signer)
        found = verify(subject.exhibit(), trusted)
        assert facts(found) == FORGED and words in said(found)
    assert len(model.requests + judge.requests) == asked


@pytest.mark.parametrize("check", [{"path": "n"}, {"path": "n", "value": 1}, {"path": "none", "value": None}])
def test_a_check_of_a_json_field_is_graded_again(tmp_path, serve, signer, trusted, check):
    server = serve(lambda request: '{"n": 1, "none": null}')
    cases, checks = [{"input": "case 0", "expected": "1"}], [{"metric": "json_field", **check}]
    assert run(workspace(tmp_path, server.url, cases, suite={"checks": checks})).cells[0].verdict == "PASS"

    seal(subject_of(tmp_path), signer)

    assert facts(verify(subject_of(tmp_path).exhibit(), trusted)) == TRUSTED


def test_the_reader_is_shown_what_a_score_leaves_out(tmp_path, serve, signer, keys, command):
    server = serve(lambda request: failure(400) if number(request) else question(request))
    run(workspace(tmp_path, server.url, 4, suite={"min_score": 0.25}))
    seal(subject_of(tmp_path), signer)

    shown = command("verify", "--trust", f"{keys[0]}.pub").out

    assert re.search(r"PASS +100.0%, needs 25% +21–100% +1 +3 in error; not proven", shown)
    assert "this is a folder" in command("verify", log_of(tmp_path).parent).err


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_key_is_read_as_windows_saves_it(keys, signer, encoding):
    keys[0].write_text(keys[0].read_text(), encoding, newline="\r\n")

    assert read_signer(keys[0]).public == signer.public


def test_an_event_after_the_answer_is_named(ran, signer, trusted):
    entries = entries_of(log_of(ran.root))
    events = next(entry for entry in entries if entry["record"]["type"] == "attempt")["body"]["events"]
    events.append(events[0] | {"id": 1})
    rechain(log_of(ran.root), entries)
    seal(ran, signer)

    assert "its events do not lead to one answer" in said(verify(ran.exhibit(), trusted))
