"""Where PACT keeps what it can make again. It needs only the standard library."""

import os
from pathlib import Path

from pact_grid.protocol.job_variables import USER_HOME


def user_cache() -> Path:
    """The folder of all that PACT keeps for a user and can make again."""
    home = Path(os.environ.get(USER_HOME) or Path.home())
    return Path(os.environ.get("XDG_CACHE_HOME") or home / ".cache", "pact").absolute()
