"""How a Python program that PACT starts hears from the process that started it, and answers."""

import os
import pickle
import struct
import sys
from typing import Any

LENGTH = struct.Struct("!Q")
"""Comes before each reply."""


class ParentPipes:
    """Takes standard input and output for pickles. Users' code then reads nothing, and prints to standard error."""

    def __init__(self) -> None:
        self._requests, self._replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)

    def request(self) -> Any:
        """Waits for the next request. Gives None once the parent has closed its end."""
        return pickle.load(self._requests) if self._requests.peek(1) else None

    def reply(self, value: Any) -> None:
        """Ends this process, without a word, if the parent has died."""
        sys.stdout.flush()
        try:
            self._replies.write(LENGTH.pack(len(data := pickle.dumps(value))) + data)
            self._replies.flush()
        except BrokenPipeError:
            os._exit(1)
