"""The HTTP connections of endpoints and remote agents, and what it means when one cannot be made."""

import ssl
from collections.abc import Iterator

import aiohttp

from pact_grid.isolation.network import proxy_for, tls_for
from pact_grid.tap.faults import UpstreamError

CONNECT_TIMEOUT = 5
_KEEP_ALIVE = 4
"""Seconds. vLLM and llama.cpp drop an idle connection after 5, and a request that met that would be lost."""


def http_session(url: str, key: str | None, timeout: float, reuses: bool = True) -> aiohttp.ClientSession:
    """A client that posts JSON to `url`. Unless it `reuses` connections, each request has its own."""
    keep_alive = _KEEP_ALIVE if reuses else None
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(
            limit=0, ssl=tls_for(url) or True, force_close=not reuses, keepalive_timeout=keep_alive
        ),
        headers={"Content-Type": "application/json", **({"Authorization": f"Bearer {key}"} if key else {})},
        timeout=aiohttp.ClientTimeout(timeout, sock_connect=CONNECT_TIMEOUT),
        cookie_jar=aiohttp.DummyCookieJar(),
        # Looked up once: aiohttp's `trust_env` does it on a thread for every request.
        proxy=proxy_for(url),
    )


def causes_of(error: BaseException | None) -> Iterator[BaseException]:
    """An error, and then each that led to it."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def unconnected(error: BaseException, server: str) -> UpstreamError | None:
    """The fault, if the request never reached the server."""
    for cause in causes_of(error):
        if isinstance(cause, ssl.SSLCertVerificationError):
            fix = "name the file of its authority's certificates in REQUESTS_CA_BUNDLE or SSL_CERT_FILE"
            return UpstreamError("access", f"the certificate of {server} is not trusted; {fix}: {cause}", False)
        if isinstance(cause, aiohttp.ClientHttpProxyError):
            # Its own text holds the proxy's URL, with any password.
            said = f"the proxy answers {cause.status} to a connection to {server}"
            return UpstreamError("access" if cause.status in (403, 407) else "network", said, False)
        if isinstance(cause, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
            return UpstreamError("network", f"cannot connect to {server}: {cause}", False)
    return None
