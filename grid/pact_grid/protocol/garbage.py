"""How often our own processes look for garbage."""

import gc

_NEW_OBJECTS = 50_000


def collect_less_often() -> None:
    """Python's default has it walk all that is imported, again and again, which takes a fifth of a large run."""
    gc.set_threshold(_NEW_OBJECTS)
