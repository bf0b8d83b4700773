"""The limit on open files. Each call in flight holds a connection, and macOS starts a shell with room for 256."""

import resource
from contextlib import suppress

_WANTED = 10_240
"""The most that macOS grants."""


def raise_open_files_limit() -> None:
    """Raises this process's soft limit, as far as its hard one allows."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _WANTED if hard == resource.RLIM_INFINITY else hard
    if soft != resource.RLIM_INFINITY and soft < min(wanted, _WANTED):
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
