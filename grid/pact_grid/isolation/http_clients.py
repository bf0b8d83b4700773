"""An aiohttp client that follows the environment's proxy and certificates, and why it could not connect."""

import errno
import ssl
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import aiohttp

from pact_grid.isolation.network import proxy_for, tls_for


class ConnectionFault(NamedTuple):
    """Why a request never reached its server."""

    cause: str
    lasts: bool
    """Whether another try would meet it too."""


def http_client(
    url: str, headers: Mapping[str, str], timeout: aiohttp.ClientTimeout, **of_connector: Any
) -> aiohttp.ClientSession:
    """A client for requests to the server of `url`. It keeps no cookies."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=tls_for(url) or True, **of_connector),
        headers=headers,
        timeout=timeout,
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


def connection_fault(error: BaseException, server: str) -> ConnectionFault | None:
    """None if the request may have reached the server."""
    for cause in causes_of(error):
        if isinstance(cause, ssl.SSLCertVerificationError):
            fix = "name the file of its authority's certificates in REQUESTS_CA_BUNDLE or SSL_CERT_FILE"
            return ConnectionFault(f"the certificate of {server} is not trusted; {fix}: {cause}", True)
        if isinstance(cause, OSError) and cause.errno == errno.EMFILE:
            fix = "raise `ulimit -Hn`, or lower `limits.concurrency`"
            return ConnectionFault(f"this process may open no more files, and each call takes one; {fix}", False)
        if isinstance(cause, aiohttp.ClientHttpProxyError):
            # Its own text holds the proxy's URL, with any password.
            said = f"the proxy answers {cause.status} to a connection to {server}"
            return ConnectionFault(said, cause.status in (403, 407))
        if isinstance(cause, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
            return ConnectionFault(f"cannot connect to {server}: {cause}", False)
    return None
