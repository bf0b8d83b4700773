"""Gives each argument of each command bad, empty and oversized values, and prints what went wrong.

Usage: python -m tests.hostile.sweep FOLDER EVERY, where one try in EVERY is made. Each is a forked process under a cap.
"""

import os
import random
import resource
import shutil
import signal
import sys
import tempfile
from pathlib import Path

from pact_grid import api, cli
from tests.support.commands import COMMAND_MODULES, every_command, pact, workspace, write
from tests.support.fork_server import preload
from tests.support.model_server import ModelServer

SECONDS, MEMORY = 60, 4 * 2**30
ODD = "\x1b[2J ../'\"{{ \n"
TEXTS = ["", ODD, "é " * 30_000, "-1", "nan", "9" * 400, "\udcff"]
FILES = ["absent/file.yaml", "bad/empty.yaml", "bad/noise.zip", "bad/huge.json", "bad/deep.json", "bad/loop", "bad", ""]
ADDRESSES = ("address", "ray", "endpoint", "otlp")
"""They are given only what can name no host."""
SOUND = {
    "key": "key",
    "dest": "new",
    "output": "out.zip",
    "format": "a2a",
    "address": "http://127.0.0.1:9",
    "agent": "bot",
    "source": "SKILL.md",
}
QUICK = {("conform",): ["--adapter", "reference", "--level", "L0"]}


def prepare(folder, url):
    """A workspace with a run, a key and a pack, and beside them the bad files."""
    workspace(folder, url, 4)
    write(folder, {"SKILL.md": "---\nname: a\ndescription: b\n---\nc\n"})
    for arguments in (["grid", "run"], ["keygen", "-o", "key"], ["pack", "export", "-o", "pack.zip"]):
        assert pact(folder, *arguments).code == 0
    bad = {
        "empty.yaml": b"",
        "noise.zip": random.Random(0).randbytes(5000),
        "deep.json": b"[" * 200_000,
        "huge.json": b"",
    }
    write(folder.parent / "bad", bad)
    os.truncate(folder.parent / "bad/huge.json", 20 * 2**30)
    (folder.parent / "bad/loop").symlink_to("loop")


def warm_up(folder):
    """Imports and builds, once, what each try would otherwise import and build anew."""
    for name in api.__all__:
        getattr(api, name)
    api.open_workspace(folder)
    preload(COMMAND_MODULES)


def tries():
    for words, command in every_command().items():
        takes = [each for each in command.params if not getattr(each, "is_flag", False)]
        for target in takes:
            is_path = target.type.name == "path" or "FILE" in (target.metavar or "")
            values = [f"../{name}" * bool(name) for name in FILES] if is_path else TEXTS
            for value in TEXTS[:2] if target.name in ADDRESSES else values:
                given = {each: SOUND.get(each.name, "pack.zip") for each in takes if each.required} | {target: value}
                flags = [[each.opts[-1], given[each]] for each in given if each.opts[-1][0] == "-"]
                positional = [given[each] for each in takes if each in given and each.opts[-1][0] != "-"]
                yield [*words, *QUICK.get(words, ()), *(word for flag in flags for word in flag), "--", *positional]


def listing(folder):
    files = (path for path in folder.rglob("*") if ".pact" not in path.parts and "__pycache__" not in path.parts)
    return {path: path.is_file() and path.lstat().st_size for path in files}


def fault_of(arguments, folder):
    before = listing(folder.parent)
    with tempfile.TemporaryFile() as said:
        if not (child := os.fork()):
            os.chdir(folder)
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(said.fileno(), 1)
            os.dup2(said.fileno(), 2)
            resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY))
            signal.alarm(SECONDS)
            sys.argv = ["pact", *arguments]
            code = 99
            try:
                cli.main()
            except SystemExit as ending:
                code = ending.code or 0
            except BaseException:
                sys.excepthook(*sys.exc_info())
            sys.stdout.flush()
            os._exit(code)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        said.seek(0)
        text = said.read().decode(errors="replace")
    if code not in (0, 1, 2, 3) or "Traceback" in text:
        return f"it ended with {code}: {text[-400:]}"
    if "\x1b[2J" in text:
        return "it printed a control sequence"
    return "it refused, and left files changed" if code == 2 and listing(folder.parent) != before else None


def main(root, every):
    server = ModelServer()
    prepare(clean := root / "clean/shop", server.url)
    warm_up(clean)
    chance, made = random.Random(12), 0
    for arguments in (each for each in tries() if chance.randrange(every) == 0):
        shutil.rmtree(root / "try", ignore_errors=True)
        shutil.copytree(clean, root / "try/shop")
        shutil.copytree(clean.parent / "bad", root / "try/bad", symlinks=True, copy_function=_with_holes)
        if fault := fault_of(arguments, root / "try/shop"):
            print("FAULT", ascii([word[:40] for word in arguments]), ascii(fault), flush=True)
        made += 1
    print(made, "tries")


def _with_holes(source, target):
    with Path(source).open("rb") as file:
        Path(target).write_bytes(file.read(2**18))
    os.truncate(target, Path(source).stat().st_size)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), int(sys.argv[2]))
