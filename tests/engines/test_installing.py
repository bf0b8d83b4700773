"""`pact engine`, with a plug-in whose install step is a shell script, and PACT's own up to their first download."""

import sys
from pathlib import Path

import pytest

from pact.errors import PactError
from pact_grid import api
from pact_grid.engines.engine import find_install
from pact_grid.engines.installers import llama_cpp, transformers, vllm
from pact_grid.engines.llama_cpp_tools import converter_command, quantizer_command
from pact_hardware.processor import instruction_sets
from tests.support.commands import finish, pact, start, wait_until, with_plugin, workspace, write

PLUGIN = """\
import os
from pact_grid.engines.engine import Engine, Install, find_command, install_once, user_cache

class Plain(Engine):
    install_hint = "ask your administrator"
    def find(self):
        command = find_command("toy", "toy-server", user_cache() / "toy-1")
        return Install(command, "1", ("cpu",)) if command else None
    def setup(self, demand): pass
    def command(self, install, launch, folder, port): pass

class Toy(Plain):
    def install(self, say):
        install_once("toy", user_cache() / "toy-1", say, self.fill)
    def fill(self, installation):
        installation.run("building", "sh", os.environ["BUILD"], installation.folder)
"""
BUILD = """\
mkdir "$1" "$1/bin" && cp /bin/true "$1/bin/toy-server" || exit 1
echo $$ >> "$0.builds"
echo '[1/2] one'
while [ -e "$0.hold" ]; do sleep 0.05; done
"""
LLAMA_SERVER = "#!/bin/sh\necho 'version: 1.0.0-dev (build 1, commit f5e6915)'\n"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """An empty cache, on a machine with no engine, no compiler and no index of packages."""
    for name in ("PACT_VLLM", "PACT_LLAMA_CPP", "PACT_TRANSFORMERS", "CC", "CXX"):
        monkeypatch.delenv(name, raising=False)
    (programs := tmp_path / "programs").mkdir()
    for name in ("sh", "mkdir", "cp", "sleep"):
        (programs / name).symlink_to(next(filter(Path.exists, (Path("/bin", name), Path("/usr/bin", name)))))
    monkeypatch.setenv("PATH", str(programs))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    for installer in (llama_cpp, vllm):
        monkeypatch.setattr(installer, "gpu_models", list)
    return tmp_path / "cache/pact"


@pytest.fixture
def toy(tmp_path):
    write(tmp_path, {"build": BUILD})
    return with_plugin(tmp_path / "site", "engines", "toy", "toy:Toy", PLUGIN) | {"BUILD": str(tmp_path / "build")}


def program(path, text="#!/bin/sh\n"):
    write(path.parent, {path.name: text})
    path.chmod(0o755)
    return str(path)


def installed(folder, command, text="#!/bin/sh\n", **packages):
    for name, version in packages.items():
        metadata = f"lib/python3.11/site-packages/{name}-{version}.dist-info/METADATA"
        write(folder, {metadata: f"Name: {name}\nVersion: {version}\n"})
    write(folder, {".built": ""})
    return program(folder / "bin" / command, text)


def builds(tmp_path):
    return (tmp_path / "build.builds").read_text().split() if (tmp_path / "build.builds").exists() else []


def test_a_killed_install_is_not_used_and_two_at_once_build_once(tmp_path, toy, cache):
    (hold := tmp_path / "build.hold").touch()
    killed = start(tmp_path, "engine", "install", "toy", env=toy)
    wait_until(lambda: builds(tmp_path))
    killed.kill()
    finish(killed)
    assert (cache / "toy-1/bin/toy-server").exists()

    first = start(tmp_path, "engine", "install", "toy", "--json", env=toy)
    wait_until(lambda: len(builds(tmp_path)) == 2)
    second = start(tmp_path, "engine", "install", "toy", "--json", env=toy)
    assert "waiting for another process" in second.stderr.readline()
    hold.unlink()
    done, waited = finish(first), finish(second)

    assert (done.code, waited.code, len(builds(tmp_path))) == (0, 0, 2)
    assert done.json == waited.json and done.json["command"] == str(cache / "toy-1/bin/toy-server")
    assert "toy: building, 50%" in done.err
    assert sorted(path.name for path in cache.iterdir()) == ["toy-1", "toy-1.log"]


def test_a_failed_step_is_named_with_its_error_and_leaves_only_its_log(tmp_path, toy, cache):
    write(tmp_path, {"build": 'mkdir "$1"; echo "a.c:1: error: no such type"; echo stopped; exit 3'})

    done = pact(tmp_path, "engine", "install", "toy", env=toy)

    assert done.code == 2 and "building failed: a.c:1: error: no such type [cannot-install]" in done.err
    assert list(cache.iterdir()) == [cache / "toy-1.log"] and "stopped" in (cache / "toy-1.log").read_text()


def test_a_plug_in_needs_no_install_step(tmp_path):
    env = with_plugin(tmp_path / "site", "engines", "toy", "toy:Plain", PLUGIN)

    done = pact(tmp_path, "engine", "install", "toy", env=env)

    assert done.code == 2 and "fix: ask your administrator" in done.err


def test_an_engine_on_the_path_is_used_before_ours_and_nothing_is_installed(tmp_path, cache):
    theirs = program(tmp_path / "programs/llama-server", LLAMA_SERVER)

    found = api.install_engine("llama.cpp")

    assert (found.command, found.source, cache.exists()) == (theirs, "PATH", False)
    installed(llama_cpp.folder(), "llama-server", LLAMA_SERVER)
    assert find_install("llama.cpp").command == theirs


def test_the_library_transformers_without_its_server_is_passed_over(tmp_path, monkeypatch):
    theirs = installed(tmp_path / "theirs", "transformers", transformers="5.20.0", torch="2.9")
    monkeypatch.setenv("PATH", str(Path(theirs).parent))
    assert find_install("transformers") is None

    ours = installed(transformers.folder(), "transformers", transformers="5.27.1", fastapi="1", uvicorn="1")
    assert find_install("transformers").command == ours
    monkeypatch.setenv("PACT_TRANSFORMERS", theirs)
    assert find_install("transformers").command == theirs


@pytest.mark.parametrize(
    ("name", "variables", "said"),
    [
        ("llama.cpp", {}, r"`cc` is not on PATH.*\n.*install a C and C\+\+ compiler"),
        ("vllm", {}, r"fix: .*pact engine install llama.cpp"),
        ("vllm", {"PACT_VLLM": "/nowhere"}, "fix: unset PACT_VLLM"),
        ("transformers", {"XDG_CACHE_HOME": "/dev/null"}, "set XDG_CACHE_HOME"),
        ("llamacpp", {}, "did you mean `llama.cpp`"),
    ],
)
def test_what_an_install_lacks_is_said(monkeypatch, name, variables, said):
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value)

    with pytest.raises(PactError, match=said):
        api.install_engine(name)


def test_a_run_that_lacks_an_engine_names_the_command(tmp_path, command, weights, monkeypatch):
    workspace(tmp_path, {"m": weights()}, 1)
    monkeypatch.delenv("PACT_VLLM")

    done = command("grid", "run", "--engine", "transformers", "--ray", "off")

    assert done.code == 2 and "fix: run `pact engine install transformers`" in done.err
    assert "llama.cpp: run `pact engine install llama.cpp`" in command("engine", "list").out


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc/cpuinfo")
def test_a_shared_cache_offers_no_build_to_a_machine_that_lacks_its_instructions(tmp_path, monkeypatch):
    def found_with(flags):
        write(tmp_path, {"cpuinfo": f"processor\t: 0\nflags\t\t: fpu {flags}\n"})
        return [each.name for each in api.list_engines() if each.status == "ok"]

    for installer in (llama_cpp, vllm):
        monkeypatch.setattr(installer, "instruction_sets", lambda: instruction_sets(tmp_path / "cpuinfo"))
        monkeypatch.setattr(installer, "platform_name", lambda: "linux-x86_64")
    assert found_with("sse2 f16c avx2 avx512f") == []
    installed(llama_cpp.folder(), "llama-server", LLAMA_SERVER)
    installed(vllm.folder(), "vllm", vllm="0.14.1+cpu")

    assert found_with("sse2 f16c avx2 avx512f hypervisor md_clear") == ["llama.cpp", "vllm"]
    assert found_with("sse2 f16c avx2") == ["vllm"]
    assert found_with("sse2") == []


def test_the_converter_runs_on_the_python_of_transformers():
    installed(llama_cpp.folder(), "llama-server", LLAMA_SERVER)
    write(llama_cpp.folder(), {llama_cpp.CONVERTER: ""})
    install = find_install("llama.cpp")
    assert (converter_command(install), quantizer_command(install)) == (None, None)

    quantizer = program(llama_cpp.folder() / "bin/llama-quantize")
    python = installed(transformers.folder(), "python", transformers="5", torch="2", sentencepiece="0.2")

    converter = converter_command(install)
    assert (converter[0], converter[-1]) == (python, str(llama_cpp.folder() / llama_cpp.CONVERTER))
    assert quantizer_command(install) == [quantizer]
