"""Stands in for a fork of a `fork_server`. Usage: python fork_caller.py ADDRESS PYTHON'S-ARGUMENTS

The fork has this process's arguments, environment, folder and streams, gets its SIGINT and SIGTERM, and each ends as
the other does. The fork is no child of it, and has neither its limits nor its namespaces.

A thousand of these start. The imports of `socket` and `signal` would double the time of each, so it uses their cores.
"""

import _signal
import _socket
import marshal
import os
import sys


def hand_over(address, arguments, forgetting=()):
    """Has a fork run Python's `arguments`: a script, `-m` or `-c`. It never returns.

    The fork imports anew the modules whose names begin with one of `forgetting`.
    """
    line = _socket.socket(_socket.AF_UNIX)
    line.connect(address)
    streams = b"".join(number.to_bytes(4, sys.byteorder) for number in range(3))
    line.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, streams)])
    folder = os.getcwd()  # noqa: PTH109
    line.sendall(marshal.dumps((arguments, dict(os.environ), folder, sys.path, sys.executable, forgetting)))
    answers = os.fdopen(line.detach(), "rb")
    fork = int(answers.readline())
    for number in (_signal.SIGINT, _signal.SIGTERM):
        _signal.signal(number, lambda number, _: os.kill(fork, number))
    if (code := int(answers.readline() or -_signal.SIGKILL)) < 0:
        for number in (_signal.SIGINT, _signal.SIGTERM, _signal.SIGPIPE):
            _signal.signal(number, _signal.SIG_DFL)
        _signal.raise_signal(-code)
    os._exit(code)


if __name__ == "__main__":
    hand_over(sys.argv[1], sys.argv[2:])
