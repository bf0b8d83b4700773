"""Runs Python programs in forks of one process that has already imported what they need.

The tests start pytest's workers, and hundreds of Ray workers and commands. Each would spend seconds on imports.
A `fork_caller` asks for a fork, and stands in for it.
"""

import atexit
import gc
import marshal
import os
import runpy
import signal
import site
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from select import select
from types import ModuleType

CALLER = Path(__file__).with_name("fork_caller.py")
ADDRESS = "FORK_SERVER_ADDRESS"
"""The variable in which the modules that a server imports find its address."""


def start(address, modules, python, environment):
    """Starts a server on the socket file `address`. It ends when its input closes, as it does when the tests die."""
    with socket.create_server(str(address), family=socket.AF_UNIX) as listening:
        command = [python, "-P", __file__, str(number := listening.fileno()), *modules]
        environment = {**environment, "OPENBLAS_NUM_THREADS": "1", ADDRESS: str(address)}
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
        return subprocess.Popen(command, env=environment, pass_fds=[number], process_group=0, **streams)


def python_at(address):
    """A command that takes Python's arguments, and has a fork of that server run them."""
    return [sys.executable, "-P", str(CALLER), str(address)]


def as_fork(address, command):
    """A command line of our Python, for a fork of that server."""
    return [*python_at(address), *command[1:]]


def import_all(name):
    """Imports a module. After `PACKAGE.*` it imports that package's too, and theirs."""
    module = import_module(name.removesuffix(".*"))
    for inner in iter_modules(module.__path__, f"{module.__name__}.") if name.endswith(".*") else ():
        import_all(f"{inner.name}.*" if inner.ispkg else inner.name)


def preload(modules):
    """Imports modules, and builds the validators that our types would each build at their first use."""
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


class Forks:
    """Forks for each caller, and tells it how its fork ended. Kills a fork whose caller ends first."""

    def __init__(self, listening):
        self._listening = listening
        self._lines = {}
        """To each fork's caller, by the fork's process id."""
        self._signals, self._signalling = socket.socketpair()
        self._signalling.setblocking(False)
        signal.set_wakeup_fd(self._signalling.fileno())
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def next_request(self):
        """Returns in a new process for each caller, with the caller's streams and request."""
        while sys.stdin not in (ready := self._ready()):
            for fork in [fork for fork, line in self._lines.items() if line in ready]:
                os.kill(fork, signal.SIGKILL)
                self._lines.pop(fork).close()
            if self._signals in ready:
                self._report_ends()
            if self._listening in ready and (request := self._fork()):
                return request
        for fork in self._lines:
            os.kill(fork, signal.SIGKILL)
        os._exit(0)

    def _ready(self):
        return select([sys.stdin, self._listening, self._signals, *self._lines.values()], [], [])[0]

    def _report_ends(self):
        self._signals.recv(1024)
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if line := self._lines.pop(ended[0], None):
                    with line, suppress(ConnectionError):
                        line.sendall(b"%d\n" % os.waitstatus_to_exitcode(ended[1]))

    def _fork(self):
        line, streams = self._listening.accept()[0], []
        # A caller may be killed at any moment.
        with suppress(EOFError, ConnectionError):
            streams = socket.recv_fds(line, 1, 3)[1]
            with line.makefile("rb") as sent:
                request = marshal.load(sent)
            if not (fork := os.fork()):
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                for each in (line, self._listening, self._signals, self._signalling, *self._lines.values()):
                    each.close()
                return streams, request
            self._lines[fork] = line
            line.sendall(b"%d\n" % fork)
        for stream in streams:
            os.close(stream)
        return None


def take_on(environment, folder, path, executable, forgetting):
    """Gives this fork its caller's surroundings."""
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
    streams, request = Forks(listening).next_request()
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
    serve(socket.socket(fileno=int(sys.argv[1])), sys.argv[2:])
