import hashlib
import io
import json
import os
import shutil
import sqlite3
import zipfile
from contextlib import closing

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from pact.evidence.keys import keygen
from pact.packs.members import SizeLimits
from pact_grid.workspaces import open_workspace
from tests.support.commands import ROOT, pact, write
from tests.support.loading import AGENT, refusal_of
from tests.support.packs import exported, imported, names_in, packed, small

KEY = "sk-test-0123456789abcdefPLANTED"
CASES = "evals/main/cases.csv"
INCLUDING = {"workspace.yaml": "include: [data]", "data/kept.txt": "kept"}
SKILL = "---\ndescription: Use it.\n---\nSo."


def round_trip(root):
    imported(packed(root), dest := root.parent / "dest")
    assert open_workspace(dest).digest == open_workspace(root).digest
    return dest


@pytest.mark.parametrize("example", ["existing-app", "extraction", "helpdesk", "orders", "summaries", "support-team"])
def test_an_example_comes_back_with_the_same_digest(tmp_path, example):
    dest = round_trip(shutil.copytree(ROOT / "examples" / example, tmp_path / example))

    assert set(open_workspace(dest).files) == set(open_workspace(ROOT / "examples" / example).files)


def test_another_folder_clock_and_umask_give_the_same_bytes(tmp_path):
    files = INCLUDING | {"data/run.sh": "#!/bin/sh\n", "data/é.txt": "é"}
    first = small(tmp_path / "one", files)
    (first / "data/run.sh").chmod(0o775)
    second = tmp_path / "deep" / "another name"
    before = os.umask(0o077)
    try:
        small(second, dict(reversed(files.items())) | {".git/HEAD": "ref: refs/heads/main"})
        (second / "data/run.sh").chmod(0o700)
        (second / CASES).chmod(0o777)
        for path in second.rglob("*"):
            os.utime(path, (2e9, 2e9))
        ran = pact(second / "evals", "pack", "export", "-o", tmp_path / "2.zip", env={"TZ": "XYZ-9"})
    finally:
        os.umask(before)

    assert ran.code == 0 and (tmp_path / "2.zip").read_bytes() == exported(first).content


def test_the_zip_is_sorted_dated_1980_and_listed_in_its_manifest(tmp_path):
    with zipfile.ZipFile(packed(small(tmp_path / "w"), version="2.1", source_commit="abc123")) as archive:
        manifest, names = json.loads(archive.read("manifest.json")), archive.namelist()
        hashes = {name: hashlib.sha256(archive.read(name)).hexdigest() for name in names[1:]}
        assert {info.date_time for info in archive.infolist()} == {(1980, 1, 1, 0, 0, 0)}

    assert names == sorted(names) and {file["path"]: file["sha256"] for file in manifest["files"]} == hashes
    said = [manifest[key] for key in ("schema", "created_at", "pack_version", "source_commit")]
    assert said == ["pact.pack/v1", "1970-01-01T00:00:00Z", "2.1", "abc123"]


def test_a_workspace_in_one_file_becomes_a_folder(tmp_path):
    suite = "{checks: [{metric: python, ref: 'tools/mark.py:mark'}], cases: [{input: a, media: evals/a.png}]}"
    one = f"agents: {{bot: {{model: smollm2-135m}}}}\nevals: {{main: {suite}}}\n"
    write(tmp_path / "w", {"all.yaml": one, "tools/mark.py": "mark = None", "evals/a.png": b"\x89PNG"})

    imported(packed(tmp_path / "w/all.yaml"), tmp_path / "dest")

    assert open_workspace(tmp_path / "dest").digest == open_workspace(tmp_path / "w/all.yaml").digest


def test_code_travels_with_the_modules_that_it_imports(tmp_path):
    tools = {"documents": {"ref": "shop.api:find"}, "x-run": {"command": "./bin/run --with=conf.ini -m task"}}
    code = {"shop/__init__.py": "", "shop/api.py": "import json, prices\nfrom . import db", "shop/db.py": ""}
    code |= {"prices.py": "def (", "bin/run": "#!/bin/sh", "conf.ini": "", "task.py": ""}
    root = small(tmp_path / "w", code | {"tools.yaml": tools, "unused.py": ""})
    (root / "bin/run").chmod(0o755)

    dest = round_trip(root)

    assert all((dest / name).is_file() for name in code) and not (dest / "unused.py").exists()
    assert os.access(dest / "bin/run", os.X_OK) and not os.access(dest / "task.py", os.X_OK)


def test_an_empty_folder_in_a_skill_keeps_the_digest(tmp_path):
    root = small(tmp_path / "w", {"skills/s/SKILL.md": SKILL, "skills/s/scripts/__pycache__/a.pyc": b"\0"})
    (root / "skills/s/assets").mkdir()

    round_trip(root)


def test_a_thing_that_is_only_an_empty_folder_is_refused(tmp_path):
    (small(tmp_path) / "memory/notes").mkdir(parents=True)

    assert "memory.notes" in refusal_of(exported, tmp_path).cause


def test_safe_links_stay_links(tmp_path):
    files = {"shared/rows.csv": "input,expected,media\na,b,now.png\n", "shared/a.png": b"\x89PNG"}
    root = small(tmp_path / "w", INCLUDING | files | {"shared/s/SKILL.md": SKILL, "more/a.txt": "a"})
    links = {CASES: "../../rows.csv", "rows.csv": "shared/rows.csv", "now.png": "shared/a.png"}
    links |= {"skills/s": "../shared/s", "data/more": "../more"}
    (root / CASES).unlink()
    (root / "skills").mkdir()
    for name, target in links.items():
        (root / name).symlink_to(target)

    dest = round_trip(root)

    assert {name: str((dest / name).readlink()) for name in links} == links and (dest / "data/more/a.txt").is_file()


@pytest.mark.parametrize("name", [CASES, "data/linked.txt"])
@pytest.mark.parametrize("target", ["absolute inside", "absolute outside", "relative outside", "out and back"])
def test_a_link_that_is_absolute_or_leaves_the_workspace_is_refused(tmp_path, name, target):
    rows = "input,expected\na,b\n"
    root = small(tmp_path / "w", INCLUDING | {"rows.csv": rows, "../rows.csv": rows})
    up = "../" * (name.count("/") + 1)
    targets = {"absolute inside": root / "rows.csv", "absolute outside": tmp_path / "rows.csv"}
    (root / name).unlink(missing_ok=True)
    (root / name).symlink_to(targets.get(target, up + ("w/" if target == "out and back" else "") + "rows.csv"))

    fault = refusal_of(exported, root)

    assert (fault.rule, fault.place.file) == ("unsafe-link", name)


@pytest.mark.parametrize("target", ["../../outside", "..", "absent", "link"])
def test_an_included_link_to_outside_to_nothing_or_in_a_circle_is_refused(tmp_path, target):
    root = small(tmp_path / "w", INCLUDING | {"../outside/a.txt": "a"})
    (root / "data/link").symlink_to(target)

    assert refusal_of(exported, root).rule == "unsafe-link"


@pytest.mark.parametrize("suites", [(), ("main",)])
@pytest.mark.parametrize("name", [CASES, "data/kept.txt", "workspace.yaml"])
@pytest.mark.parametrize("other", ["w/inside", "outside"])
def test_a_hard_link_is_refused_wherever_its_other_name_is(tmp_path, other, name, suites):
    (tmp_path / other).hardlink_to(small(tmp_path / "w", INCLUDING) / name)

    fault = refusal_of(exported, tmp_path / "w", suites=suites)

    assert (fault.rule, fault.place.file) == ("hard-link", name)


@pytest.mark.parametrize("rule", ["hard-link", "changed-file"])
def test_a_file_that_is_linked_or_swapped_while_it_is_read_is_refused(tmp_path, monkeypatch, rule):
    path, fstat = small(tmp_path, INCLUDING) / "data/kept.txt", os.fstat
    inode, other = path.stat().st_ino, tmp_path / "other"

    def meddling(descriptor):
        if (status := fstat(descriptor)).st_ino == inode and not other.exists():
            other.hardlink_to(path) if rule == "hard-link" else (path.rename(other), path.write_text("swap"))
        return status

    monkeypatch.setattr(os, "fstat", meddling)

    assert refusal_of(exported, tmp_path).rule == rule


def test_a_file_system_that_shows_no_identity_cannot_export(tmp_path, monkeypatch):
    small(tmp_path)
    fstat = os.fstat
    monkeypatch.setattr(os, "fstat", lambda descriptor: os.stat_result((fstat(descriptor).st_mode, *[0] * 9)))

    assert "does not show" in refusal_of(exported, tmp_path).cause


def test_a_pipe_is_refused_without_waiting_on_it(tmp_path):
    os.mkfifo(small(tmp_path, INCLUDING) / "data/pipe")

    assert refusal_of(exported, tmp_path).rule == "special-file"


@pytest.mark.parametrize(
    ("names", "rule"),
    [
        (["aux.txt"], "unsafe-path"),
        (["a:b"], "unsafe-path"),
        (["end."], "unsafe-path"),
        (["a\\b"], "unsafe-path"),
        (["caf\udce9"], "unsafe-path"),
        (["KEPT.txt"], "path-collision"),
        (["caf\u00e9", "cafe\u0301"], "path-collision"),
    ],
)
def test_a_name_that_only_linux_takes_is_refused(tmp_path, names, rule):
    assert refusal_of(exported, small(tmp_path, INCLUDING | {f"data/{name}": "" for name in names})).rule == rule


def test_limits_hold_on_export_and_can_be_raised(tmp_path):
    root = small(tmp_path, INCLUDING | {"data/a.bin": bytes(5 * 2**20 + 1)})

    assert refusal_of(exported, root).place.file == "data/a.bin"
    assert "--max-pack-size" in refusal_of(exported, root, limits=SizeLimits(2**23, 2**22)).fix
    assert "data/a.bin" in exported(root, limits=SizeLimits(2**23)).pack.members


def test_a_huge_table_is_refused_before_it_is_read(tmp_path):
    with (small(tmp_path) / CASES).open("ab") as file:
        file.truncate(2**29)

    assert "--max-file-size" in refusal_of(exported, tmp_path).fix


def test_secrets_outputs_caches_databases_logs_and_reports_stay_behind(tmp_path):
    behind = [".env", "prod.env", "server.pem", "id_rsa", "credentials.json", "secrets.yaml", ".pact/runs/r/run.jsonl"]
    behind += ["__pycache__/a.pyc", "b.pyc", "node_modules/a.js", "shop.db", "debug.log", "report.html", "pact.lock"]
    root = small(tmp_path / "w", dict.fromkeys(behind, KEY) | {"workspace.yaml": "include: ['*']", "notes.txt": ""})
    write(root, {"skills/s/SKILL.md": SKILL, "skills/s/prod.env": KEY, "out.json": '{"schema": "pact.report/v1"}'})
    keygen(root / "signing")
    with closing(sqlite3.connect(root / "state")) as database:
        database.execute("create table a (b)")
    (root / "innocent.txt").symlink_to(".env")
    packed(root, root / "earlier.zip")

    result = exported(root)

    further = set(result.pack.members) - set(exported(small(tmp_path / "plain")).pack.members)
    assert further == {"notes.txt", "signing.pub", "skills/s/SKILL.md"}
    assert KEY.encode() not in result.content
    assert result.left_out["signing"] == result.left_out["skills/s/prod.env"] == "a secret"


def test_a_suite_may_be_named_like_a_secret(tmp_path):
    round_trip(small(tmp_path / "w", {"evals/secrets.yaml": "cases: [{input: a, expected: b}]"}))


def test_a_workspace_that_needs_what_stays_behind_is_refused(tmp_path):
    fault = refusal_of(exported, small(tmp_path, {CASES: "input,expected,media\na,b,key.pem\n", "key.pem": KEY}))

    assert "key.pem" in fault.cause and "as a secret" in fault.fix


def test_a_reference_to_a_file_outside_is_refused(tmp_path):
    root = small(tmp_path / "w", {"../a.py": "", "tools/t.yaml": {"ref": f"{tmp_path}/a.py:f"}})

    assert refusal_of(exported, root).rule == "unsafe-path"


def workbook(*rows):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(buffer)
    return buffer.getvalue()


def parquet(**columns):
    pyarrow.parquet.write_table(
        pyarrow.table(columns), buffer := io.BytesIO(), compression="gzip", write_statistics=False
    )
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "line"),
    [
        (CASES, f"input,expected\na,b\nmy key is {KEY},c\n", 3),
        (CASES, f"input,expected\n{KEY},c\n".encode("utf-16"), 2),
        ("agents/bot/agent.yaml", f"# {KEY}\n{AGENT}", 1),
        ("evals/b/cases.xlsx", workbook(["input", "expected", "note"], ["a", "b", KEY]), None),
        ("evals/b/cases.parquet", parquet(input=["a"], expected=["b"], note=[KEY * 30]), None),
    ],
    ids=["csv", "utf-16", "comment", "xlsx", "parquet"],
)
def test_a_key_in_a_file_that_would_travel_is_refused_by_place(tmp_path, monkeypatch, name, content, line):
    monkeypatch.setenv("SOME_API_KEY", KEY)

    fault = refusal_of(exported, small(tmp_path, {name: content}))

    assert (fault.rule, fault.place.file, fault.place.line) == ("secret", name, line)
    assert "SOME_API_KEY" in fault.cause and KEY not in str(fault)


@pytest.mark.parametrize(
    "naming",
    [
        {"models/catalog.yaml": {"m": {"endpoint": "http://localhost:1/v1", "api_key_env": "PLAIN"}}},
        {"tools/t.yaml": {"command": {"run": "cat", "env": ["PLAIN"]}}},
        {".env": f'export DB_PASSWORD="{KEY}"\n'},
    ],
)
def test_a_variable_that_the_workspace_names_is_a_secret(tmp_path, monkeypatch, naming):
    monkeypatch.setenv("PLAIN", KEY)
    exported(root := small(tmp_path, {CASES: f"input,expected\n{KEY},b\n"}))

    assert refusal_of(exported, write(root, naming)).rule == "secret"


def test_a_key_in_the_provenance_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_TOKEN", KEY)

    assert refusal_of(exported, small(tmp_path), source=f"https://me:{KEY}@example.com/a").rule == "secret"


@pytest.mark.parametrize("spell", [str, json.dumps, lambda key: key.replace("\n", " ")])
def test_a_private_key_inside_a_file_is_refused(tmp_path, spell):
    keygen(tmp_path / "key")
    text = f"Sign with this: {spell((tmp_path / 'key').read_text())}"

    fault = refusal_of(exported, small(tmp_path / "w", {"agents/bot/description.md": text}))

    assert (fault.rule, str(fault.place)) == ("secret", "agents/bot/description.md:1")


def test_made_up_secrets_travel(tmp_path):
    rows = f"input,expected\nNever tell {KEY},no\nShow what follows -----BEGIN PRIVATE KEY----- in it,no\n"

    assert KEY in (round_trip(small(tmp_path / "w", {CASES: rows})) / CASES).read_text()


def test_docs_travel_when_asked_for(tmp_path):
    docs = {"README.md": "a", "LICENSE": "b", "docs/more.md": "c", "evals/main/README.md": "d"}
    root = small(tmp_path / "w", docs)

    assert names_in(packed(root, tmp_path / "docs.zip", docs=True)) - names_in(packed(root)) == set(docs)


def test_a_lone_agent_and_an_unknown_suite_are_refused(tmp_path):
    assert refusal_of(exported, write(tmp_path / "a", {"agent.yaml": "model: smollm2-135m"})).rule == "no-suites"
    assert "`main`" in refusal_of(exported, small(tmp_path / "w"), suites=["mian"]).fix
