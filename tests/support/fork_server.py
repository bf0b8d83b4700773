"""Runs Python programs in forks of one process that has already imported what they need.

The tests start pytest's workers, and hundreds of Ray workers and commands. Each would spend seconds on imports.
A process that calls `hand_over` only stands in for a fork: the fork has its arguments, environment, folder and streams,
gets its SIGINT and SIGTERM, gives it its exit code, and dies with it. The fork is no child of it, and has neither its
limits nor its namespaces. Each stand-in imports this file, so its top imports little.
"""

import marshal
import os
import signal
import socket
import sys


def start(address, modules, python, environment):
    """Starts a server on the socket file `address`. It ends when its input closes, as it does when the tests die."""
    import subprocess

    with socket.create_server(str(address), family=socket.AF_UNIX) as listening:
        command = [python, "-P", __file__, "serve", str(number := listening.fileno()), *modules]
        environment = {**environment, "OPENBLAS_NUM_THREADS": "1"}
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
        return subprocess.Popen(command, env=environment, pass_fds=[number], process_group=0, **streams)


def python_at(address):
    """A command that takes Python's arguments, and has a fork of that server run them."""
    return [sys.executable, "-P", __file__, "call", str(address)]


def hand_over(address, arguments, forgetting=()):
    """Has a fork run Python's `arguments`: a script, `-m` or `-c`. It never returns.

    The fork imports anew the modules whose names begin with one of `forgetting`.
    """
    line = socket.socket(socket.AF_UNIX)
    line.connect(address)
    socket.send_fds(line, [b"."], [0, 1, 2])
    folder = os.getcwd()  # noqa: PTH109
    line.sendall(marshal.dumps((arguments, dict(os.environ), folder, sys.path, sys.executable, forgetting)))
    answers = line.makefile()
    fork = int(answers.readline())
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: os.kill(fork, number))
    code = int(answers.readline() or -signal.SIGKILL)
    os._exit(code if code >= 0 else 128 - code)


def import_all(name):
    """Imports a module. After `PACKAGE.*` it imports that package's too, and theirs."""
    from importlib import import_module
    from pkgutil import iter_modules

    module = import_module(name.removesuffix(".*"))
    for inner in iter_modules(module.__path__, f"{module.__name__}.") if name.endswith(".*") else ():
        import_all(f"{inner.name}.*" if inner.ispkg else inner.name)


def preload(modules):
    """Imports modules, and builds the validators that our types would each build at their first use."""
    import gc

    from pydantic import BaseModel

    gc.disable()
    for name in modules:
        import_all(name)
    models = [BaseModel]
    for model in models:
        models += model.__subclasses__()
        if model.__module__.startswith("pact"):
            model.model_rebuild(raise_errors=False)
    gc.freeze()
    gc.enable()


def next_caller(listening):
    """Returns in a new process for each caller."""
    from select import select

    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while sys.stdin not in select([listening, sys.stdin], [], [])[0]:
        line, _ = listening.accept()
        if not os.fork():
            listening.close()
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            return line
        line.close()
    os._exit(0)


def watch(fork, line):
    """Tells the caller how its fork ended, or kills the fork if the caller or the server ends first."""
    from contextlib import suppress
    from select import select
    from threading import Thread

    def kill_when_either_ends():
        select([line, sys.stdin], [], [])
        with suppress(ProcessLookupError):
            os.kill(fork, signal.SIGKILL)

    try:
        Thread(target=kill_when_either_ends, daemon=True).start()
        line.sendall(b"%d\n" % fork)
        line.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(fork, 0)[1]))
    finally:
        os._exit(0)


def take_on(environment, folder, path, executable, forgetting):
    """Gives this fork its caller's surroundings."""
    import site

    # Ray ends a worker's whole group.
    os.setpgid(0, 0)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.path, sys.executable = path, executable
    for name in [name for name in sys.modules if name.startswith(forgetting)]:
        del sys.modules[name]
    site.execsitecustomize()


def run(arguments):
    """Runs a program as Python would with these arguments, and gives its exit code."""
    import runpy
    from pathlib import Path
    from types import ModuleType

    while arguments[0] in ("-u", "-P"):
        arguments = arguments[1:]
    try:
        if arguments[0] == "-c":
            sys.argv, sys.modules["__main__"] = ["-c", *arguments[2:]], ModuleType("__main__")
            exec(arguments[1], vars(sys.modules["__main__"]))
        elif arguments[0] == "-m":
            sys.argv = arguments[1:]
            runpy.run_module(arguments[1], run_name="__main__", alter_sys=True)
        else:
            sys.argv, sys.path = arguments, [str(Path(arguments[0]).absolute().parent), *sys.path]
            runpy.run_path(arguments[0], run_name="__main__")
    except SystemExit as exit:
        if not isinstance(exit.code, int | None):
            raise
        return exit.code or 0
    return 0


def end(code):
    """Ends as Python does, but does not take the modules apart: that would copy every page of the server's memory."""
    import atexit
    import threading
    from contextlib import suppress

    threading._shutdown()
    atexit._run_exitfuncs()
    for stream in (sys.stdout, sys.stderr):
        with suppress(ValueError):
            stream.flush()
    os._exit(code)


def serve(listening, modules):
    before = dict(os.environ)
    preload(modules)
    set_by_imports = dict(os.environ.items() - before.items())
    line = next_caller(listening)
    _, streams, _, _ = socket.recv_fds(line, 1, 3)
    with line.makefile("rb") as sent:
        request = marshal.load(sent)
    if fork := os.fork():
        watch(fork, line)
    line.close()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    # The server's own objects remember what kind of file they were opened on.
    sys.stdout, sys.stderr = (open(number, "w", buffering=1, closefd=False) for number in (1, 2))  # noqa: SIM115
    arguments, *surroundings = request
    take_on(*surroundings)
    os.environ.update(set_by_imports)
    end(run(arguments))


if __name__ == "__main__":
    if sys.argv[1] == "call":
        hand_over(sys.argv[2], sys.argv[3:])
    serve(socket.socket(fileno=int(sys.argv[2])), sys.argv[3:])
