"""How often our own processes look for garbage."""

import gc
from functools import cache

_AT_START = 300_000
"""More objects than a command's imports make."""
_NEW_OBJECTS = 50_000


@cache
def collect_less_often() -> None:
    """Python's default has it walk all that is imported, again and again, which takes a fifth of a large run."""
    gc.set_threshold(_AT_START)


def end_start_up() -> None:
    """Spares what is loaded by now from every collection, those at exit included. A caller's process is left alone."""
    if gc.get_threshold()[0] == _AT_START:
        gc.freeze()
        gc.set_threshold(_NEW_OBJECTS)
