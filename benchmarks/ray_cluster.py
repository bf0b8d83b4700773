"""A real Ray cluster of several nodes on this machine, confined to loopback."""

import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pact_grid.cluster.connection import confinement

NODE_NAME = "BENCHMARK_NODE"
"""A variable that has another value on each node."""


@contextmanager
def ray_cluster(nodes: int, **options: Any) -> Iterator[str]:
    """Gives its address. Ray must not have been imported; this process keeps the cluster's environment."""
    # A dashboard's processes may still write there as they end.
    with TemporaryDirectory(prefix="pact-", dir="/tmp", ignore_cleanup_errors=True) as home:
        os.environ.update(confinement(Path(home)), RAY_TMPDIR=home)
        os.environ.update(RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32))
        from ray.cluster_utils import Cluster

        cluster = Cluster()
        try:
            for number in range(1, nodes + 1):
                os.environ[NODE_NAME] = f"node-{number}"
                cluster.add_node(resources={"TPU": 0}, **{"num_cpus": 1, "include_dashboard": False} | options)
            yield cluster.address
        finally:
            cluster.shutdown()


@contextmanager
def ray_dashboard(cpus: int) -> Iterator[str]:
    """A cluster of one node that takes jobs. Gives its dashboard's URL."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with ray_cluster(1, num_cpus=cpus, include_dashboard=True, dashboard_host="127.0.0.1", dashboard_port=port):
        yield f"http://127.0.0.1:{port}"
