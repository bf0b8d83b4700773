"""What a reader refuses. Each pack here is a sound one with one thing changed."""

import io
import stat
import struct
import zipfile
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pact.errors import PactError
from pact.packs.archive import unzipped
from pact.packs.members import SizeLimits
from pact.packs.verification import verify_pack
from tests.support.loading import refusal_of
from tests.support.packs import LINK, READER, entry, exported, imported, rewrite, small, snapshot

MIB = 2**20
CASES = "workspace/evals/main/cases.csv"
DEFLATED = {"compress_type": zipfile.ZIP_DEFLATED}


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    return exported(small(tmp_path_factory.mktemp("sound"))).content


@pytest.fixture
def pack(tmp_path, sound):
    (tmp_path / "p.zip").write_bytes(sound)
    return tmp_path / "p.zip"


def refused(pack):
    before = snapshot(pack.parent)
    fault = refusal_of(imported, pack, pack.parent / "new" / "dest")
    assert snapshot(pack.parent) == before
    return fault


def link(name, target):
    return entry(f"workspace/{name}", target, LINK)


def test_a_pack_that_another_tool_zipped_again_is_sound(pack, tmp_path):
    rewrite(pack, [entry("workspace/data/a.txt", **DEFLATED), link("data/b", "./a.txt"), link("c", "data/")])

    imported(pack, tmp_path / "dest")

    assert (tmp_path / "dest/c/b").read_text() == "text" and (tmp_path / "dest/c").is_symlink()


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("/absolute.txt", "absolute"),
        ("../up.txt", "climbs"),
        ("workspace/a/../../../up.txt", "climbs"),
        ("C:/drive.txt", "drive"),
        ("c:drive.txt", "drive"),
        ("workspace/C:/drive.txt", "`:`"),
        ("workspace\\back.txt", "backslash"),
        ("workspace//double.txt", "empty name"),
        ("workspace/./dot.txt", "empty name"),
        ("workspace/CON", "device"),
        ("workspace/nul.tar.gz", "device"),
        ("workspace/Lpt1/a.txt", "device"),
        ("workspace/COM¹.txt", "device"),
        ("workspace/dot.", "dot or a space"),
        ("workspace/space /a.txt", "dot or a space"),
        *((f"workspace/a{sign}b", f"`{sign}`") for sign in '<>:"|?*'),
        ("workspace/a\x1bb", "U+001B"),
        ("workspace/a.txt\0.png", "U+0000"),
        ("workspace/" + "é" * 128, "255 bytes"),
        ("workspace/" + "a/" * 70 + "b", "64 names"),
        ("beside.txt", "outside"),
    ],
)
def test_a_path_that_is_unsafe_somewhere_is_refused(pack, name, said):
    fault = refused(rewrite(pack, [entry(name)]))

    assert fault.rule == "unsafe-path" and said in fault.cause


@pytest.mark.parametrize(
    "pair",
    [
        [entry("workspace/a"), entry("workspace/a")],
        [entry("workspace/a"), entry("workspace/A")],
        [entry("workspace/caf\u00e9"), entry("workspace/cafe\u0301")],
        [entry("workspace/straße"), entry("workspace/STRASSE")],
        [entry("workspace/d/a"), entry("workspace/D/b")],
        [entry("workspace/a"), entry("workspace/a/b")],
        [entry("workspace/a/b"), entry("workspace/A")],
        [link("a", "evals"), entry("workspace/a/b")],
        [entry("manifest.json", "{}")],
    ],
    ids=["exact", "case", "nfc", "folded", "folders", "prefix", "folded-prefix", "through-link", "manifest"],
)
def test_paths_that_collide_are_refused(pack, pair):
    assert refused(rewrite(pack, pair)).rule == "path-collision"


@pytest.mark.parametrize(
    "member",
    [
        entry("workspace/d/", b"", stat.S_IFDIR | 0o755),
        entry("workspace/d", b"", stat.S_IFDIR | 0o755),
        entry("workspace/d", b"", external_attr=0x10),
        *(entry("workspace/s", b"", kind) for kind in (stat.S_IFCHR, stat.S_IFBLK, stat.S_IFIFO, stat.S_IFSOCK)),
        entry("workspace/s", mode=stat.S_IFREG | 0o4755),
        entry("workspace/hard", b"", extra=struct.pack("<HH12x3s", 0x000D, 15, b"one")),
    ],
    ids=["folder", "folder-mode", "dos-folder", "character", "block", "pipe", "socket", "setuid", "hard-link"],
)
def test_special_files_are_refused(pack, member):
    assert refused(rewrite(pack, [member])).rule == "special-file"


@pytest.mark.parametrize(
    ("links", "said"),
    [
        ({"a": "/somewhere"}, "absolute"),
        ({"a": "../manifest.json"}, "climbs"),
        ({"d/a": "../../out"}, "climbs"),
        ({"d/e/up": "../../evals", "a": "d/e/up/../../out"}, "climbs"),
        ({"a": "..\\out"}, "no portable path"),
        ({"a": "C:/out"}, "no portable path"),
        ({"a": b"\xff"}, "no portable path"),
        ({"a": ""}, "holds it"),
        ({"d/a": ".."}, "holds it"),
        ({"a": ".env"}, "not in the pack"),
        ({"a": "b", "b": "a"}, "circle"),
        ({"d/a": "../e", "e/b": "../d"}, "circle"),
    ],
)
def test_a_link_must_lead_to_a_member(pack, links, said):
    fault = refused(rewrite(pack, [link(*each) for each in links.items()]))

    assert fault.rule == "unsafe-link" and said in fault.cause


def test_links_that_unfold_into_too_many_files_are_refused(pack):
    links = [link(f"skills/d{level}/{name}", f"../d{level + 1}") for level in range(40) for name in "ab"]

    assert refused(rewrite(pack, [*links, entry("workspace/skills/d40/SKILL.md")])).rule == "too-large"


@pytest.mark.parametrize(
    "name", [".git/hooks/pre-commit", ".env", ".pact/runs/r/run.jsonl", "__pycache__/a.pyc", "A.PYC", "pact.lock"]
)
def test_a_pack_cannot_plant_hooks_runs_or_bytecode(pack, name):
    assert refused(rewrite(pack, [entry(f"workspace/{name}")])).rule == "never-packed"


@pytest.mark.parametrize(
    ("change", "rule"),
    [
        ({"add": [entry("workspace/more.txt")]}, "unlisted-file"),
        ({"drop": [CASES]}, "missing-file"),
        ({"drop": [CASES], "add": [entry(CASES, "input,expected\nhello,ho\n")]}, "changed-file"),
        ({"drop": [CASES], "add": [entry(CASES, "input,expected\nhello,hi\n", 0o100755)]}, "changed-file"),
        ({"drop": ["manifest.json"]}, "bad-pack"),
        ({"edit": lambda m: m["files"][0].update(size=1)}, "changed-file"),
        ({"edit": lambda m: m["files"].append(m["files"][0])}, "manifest-mismatch"),
        ({"edit": lambda m: m.update(root_digest="sha256:" + "0" * 64)}, "manifest-mismatch"),
        ({"edit": lambda m: m.update(pack_id="famous")}, "manifest-mismatch"),
        ({"edit": lambda m: m.update(docs=["workspace/README.md"])}, "manifest-mismatch"),
        ({"edit": lambda m: m["workspace"]["suites"][0].update(cases=900)}, "manifest-mismatch"),
        ({"edit": lambda m: m["workspace"].update(agents=[])}, "manifest-mismatch"),
        ({"edit": lambda m: m.update(schema="pact.pack/v2")}, "bad-manifest"),
        ({"edit": lambda m: m.update(files="all")}, "bad-manifest"),
        ({"edit": lambda m: m.update(post_install="make")}, "bad-manifest"),
    ],
)
def test_the_manifest_is_recomputed(pack, change, rule):
    assert refused(rewrite(pack, relist=False, **change)).rule == rule


@pytest.mark.parametrize(
    ("path", "text", "rule"),
    [
        (CASES, "input,expected\nhello,ho\n", "manifest-mismatch"),
        ("workspace/evals/main/suite.yaml", "min_score: 0.1", "manifest-mismatch"),
        ("workspace/evals/main/suite.yaml", "min_score: [", "syntax"),
        ("workspace/agents/bot/agent.yaml", "contract: {evals: [absent]}", "unknown-suite"),
    ],
)
def test_files_that_hash_right_must_also_be_the_workspace_described(pack, path, text, rule):
    assert refused(rewrite(pack, [entry(path, text)], [path])).rule == rule


def test_a_pack_with_no_workspace_is_refused(pack):
    drop = ["workspace/workspace.yaml", "workspace/agents/bot/agent.yaml"]

    assert "no workspace" in refused(rewrite(pack, drop=drop)).cause


def test_a_file_may_hold_five_mebibytes_and_no_more(pack):
    verify_pack(rewrite(pack, [entry("workspace/a.bin", bytes(5 * MIB), **DEFLATED)]), READER)

    fault = refused(rewrite(pack, [entry("workspace/b.bin", bytes(5 * MIB + 1), **DEFLATED)]))

    assert (fault.rule, fault.place.file) == ("too-large", "workspace/b.bin")
    verify_pack(pack, replace(READER, limits=SizeLimits(file=6 * MIB)))


def test_a_pack_may_hold_fifty_mebibytes_unpacked(pack):
    rewrite(pack, [entry(f"workspace/{number}.bin", bytes(5 * MIB), **DEFLATED) for number in range(10)])

    assert pack.stat().st_size < MIB and "50 MiB" in refused(pack).cause


@pytest.mark.parametrize(("real", "rule"), [(6 * MIB, "too-large"), (200, "bad-pack")])
def test_a_header_that_understates_a_size_is_not_believed(pack, real, rule):
    content = rewrite(pack, [entry("workspace/a.bin", bytes(real), **DEFLATED)]).read_bytes()
    at = content.rindex(b"PK\1\2") + 24
    pack.write_bytes(content[:at] + struct.pack("<I", 100) + content[at + 4 :])

    assert refused(pack).rule == rule


def test_too_many_members_are_refused(pack):
    assert "10,000 files" in refused(rewrite(pack, [entry(f"w/{n}", b"") for n in range(10_001)], relist=False)).cause


def test_a_huge_file_is_refused_unread(pack):
    with pack.open("ab") as file:
        file.truncate(2**30)

    assert refusal_of(verify_pack, pack, READER).rule == "too-large"


def test_a_method_whose_output_cannot_be_bounded_is_refused(pack):
    assert "deflate" in refused(rewrite(pack, [entry("workspace/a", compress_type=zipfile.ZIP_BZIP2)])).cause


@pytest.mark.parametrize("content", [b"", b"name: a workspace\n", b"PK\3\4"])
def test_what_is_no_zip_file_is_refused(pack, content):
    pack.write_bytes(content)

    assert refused(pack).rule == "bad-pack"


@given(data=st.data())
def test_damage_anywhere_is_refused_or_changes_no_member(sound, data):
    original = unzipped(sound, "p", READER.limits)
    directory = zipfile.ZipFile(io.BytesIO(sound)).start_dir
    at = data.draw(st.integers(0, len(sound) - 1) | st.integers(directory, len(sound) - 1))
    damaged = sound[:at] + data.draw(st.binary(max_size=2)) + sound[at + 1 :] * data.draw(st.sampled_from([1, 1, 1, 0]))

    try:
        pack = unzipped(damaged, "p", READER.limits)
    except PactError:
        return
    assert (pack.members, pack.manifest) == (original.members, original.manifest)
