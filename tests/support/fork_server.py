"""Runs Python scripts in forks of one process that has already imported what they need.

The tests start hundreds of Ray workers and `pact` commands, and each would spend a second or two on the same imports.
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
        command = [python, "-P", __file__, str(number := listening.fileno()), *modules]
        return subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, pass_fds=[number])


def hand_over(address, arguments):
    """Has a fork run the script that `arguments` begin with. It never returns."""
    line = socket.socket(socket.AF_UNIX)
    line.connect(address)
    socket.send_fds(line, [b"."], [0, 1, 2])
    line.sendall(marshal.dumps((arguments, dict(os.environ), os.getcwd(), sys.path, sys.executable)))  # noqa: PTH109
    answers = line.makefile()
    fork = int(answers.readline())
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: os.kill(fork, number))
    code = int(answers.readline())
    os._exit(code if code >= 0 else 128 - code)


def preload(modules):
    """Imports modules, and builds the validators that our types would each build at their first use."""
    import gc
    from importlib import import_module

    from pydantic import BaseModel

    gc.disable()
    for name in modules:
        import_module(name)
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
    """Tells the caller how its fork ended, or kills the fork if the caller ends first."""
    from contextlib import suppress
    from threading import Thread

    def kill_when_the_caller_ends():
        with suppress(ConnectionError):
            line.recv(1)
        with suppress(ProcessLookupError):
            os.kill(fork, signal.SIGKILL)

    try:
        Thread(target=kill_when_the_caller_ends, daemon=True).start()
        line.sendall(b"%d\n" % fork)
        line.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(fork, 0)[1]))
    finally:
        os._exit(0)


def run(arguments, environment, folder, path, executable):
    import runpy
    import site
    from importlib.machinery import PathFinder
    from pathlib import Path

    # Ray ends a worker's whole group.
    os.setpgid(0, 0)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv, sys.path, sys.executable = arguments, [str(Path(arguments[0]).absolute().parent), *path], executable
    # A job brings its own PACT, which is the one that must run.
    if PathFinder.find_spec("pact").origin != sys.modules["pact"].__file__:
        for name in [name for name in sys.modules if name.startswith("pact")]:
            del sys.modules[name]
    site.execsitecustomize()
    runpy.run_path(arguments[0], run_name="__main__")


def serve(listening):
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
    run(*request)


if __name__ == "__main__":
    preload(sys.argv[2:])
    serve(socket.socket(fileno=int(sys.argv[1])))
