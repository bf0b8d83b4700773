"""The proxy and the certificates that the environment names, read in one way for every client."""

import os
import ssl
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit
from urllib.request import getproxies, getproxies_environment, proxy_bypass

_BUNDLES = ("REQUESTS_CA_BUNDLE", "SSL_CERT_FILE")


def is_loopback(host: str) -> bool:
    """Whether a host is `localhost` or a loopback address. Another name could resolve elsewhere by the next request."""
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def proxy_for(url: str) -> str | None:
    """The proxy for requests to `url`, by `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY`."""
    parts, proxies = urlsplit(url), getproxies()
    if _is_this_machine(parts.hostname or "") or proxy_bypass(parts.netloc):
        return None
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy


def exempt_loopback() -> None:
    """Adds this machine to `NO_PROXY`, for a library that reads the environment itself."""
    proxies = getproxies_environment()
    if proxies.keys() - {"no"} and (exempt := proxies.get("no", "")) != "*":
        named = (value.partition("://")[2].partition("/")[0].partition(":")[0] for value in os.environ.values())
        hosts = [*exempt.split(","), "localhost", "127.0.0.1", "::1", *filter(_is_this_machine, named)]
        os.environ["no_proxy"] = os.environ["NO_PROXY"] = ",".join(dict.fromkeys(filter(None, hosts)))


def ca_bundle() -> str | None:
    """The file of certificates to trust in place of the usual ones."""
    return next(filter(os.path.isfile, (os.environ.get(name, "") for name in _BUNDLES)), None)


def tls_for(url: str) -> ssl.SSLContext | None:
    """What verifies the server at `url` against `ca_bundle`. None where the client's own default does."""
    if (bundle := ca_bundle()) is None or not url.startswith("https:"):
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # With a file that holds no certificate nothing is trusted, and that fault names the variables.
    with suppress(OSError):
        context.load_verify_locations(bundle)
    return context


def _is_this_machine(host: str) -> bool:
    # Servers print the address that they listen on, and people copy it.
    return is_loopback(host) or host == "0.0.0.0"
