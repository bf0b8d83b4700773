"""The HTTP connections of endpoints and remote agents, and what it means when one cannot be made."""

import aiohttp

from pact_grid.isolation.http_clients import connection_fault, http_client
from pact_grid.tap.faults import UpstreamError

CONNECT_TIMEOUT = 5
KEEP_ALIVE = 4
"""Seconds. vLLM and llama.cpp drop an idle connection after 5, and a request that met that would be lost."""


def http_session(url: str, key: str | None, timeout: float, reuses: bool = True) -> aiohttp.ClientSession:
    """A client that posts JSON to `url`. Unless it `reuses` connections, each request has its own."""
    headers = {"Content-Type": "application/json", **({"Authorization": f"Bearer {key}"} if key else {})}
    limits, keep_alive = aiohttp.ClientTimeout(timeout, sock_connect=CONNECT_TIMEOUT), KEEP_ALIVE if reuses else None
    return http_client(url, headers, limits, limit=0, force_close=not reuses, keepalive_timeout=keep_alive)


def unconnected(error: BaseException, server: str) -> UpstreamError | None:
    """The fault, if the request never reached the server."""
    fault = connection_fault(error, server)
    return UpstreamError("access" if fault.lasts else "network", fault.cause, False) if fault else None
