"""A fork server that imports this also serves its forks' children: the processes for Python tools and checks."""

import os

from pact_grid.isolation import processes, python_child
from tests.support import fork_server

_ADDRESS = os.environ[fork_server.ADDRESS]
python_child.watched = lambda words: processes.watched(fork_server.as_fork(_ADDRESS, words))
