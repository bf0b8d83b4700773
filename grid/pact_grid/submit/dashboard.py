"""Ray's Jobs API, over HTTP: this machine's Ray is never loaded, so its version does not matter."""

import json
import os
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from hashlib import sha256
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, Request, build_opener

from pact.errors import PactError, refusal
from pact.secrets import secret_in
from pact_grid.isolation.network import is_loopback
from pact_grid.isolation.privacy import scrub

_TIMEOUT = 120
_GREETING_TIMEOUT = 15
_POLL = (0.2, 2.0)
"""Seconds between two looks at a job: at first, and at most."""
_RAYS_OWN_LINES = ("Running entrypoint for job ", "Runtime env is setting up")
_GET_TOKEN = "run `ray get-auth-token` on the head, and put what it prints in RAY_AUTH_TOKEN or `~/.ray/auth_token`"
_IF_AUTH_IS_OFF = "if the cluster has authentication off, set RAY_AUTH_MODE=disabled"


@dataclass(frozen=True)
class JobState:
    """Where a Ray job stands."""

    status: str
    """Ray's word for it, or `LOST` where the cluster does not know the job."""
    exit_code: int | None = None
    message: str = ""

    @property
    def ended(self) -> bool:
        return self.status not in ("PENDING", "RUNNING")


class Dashboard:
    """A client of one cluster's Jobs API."""

    def __init__(self, address: str) -> None:
        """Raises `PactError` unless a Ray dashboard answers there, and lets us in."""
        self.address = _checked(address)
        self._token = _token()
        url = urlsplit(self.address)
        is_local = is_loopback(host := url.hostname or "")
        if self._token and url.scheme == "http" and not is_local:
            cause = f"plain HTTP would carry the token to {host} in the clear, and whoever reads it can run code"
            tunnel = f"`ssh -N -L 8265:127.0.0.1:{url.port or 80} {host}` or `kubectl port-forward`"
            fix = f"use `https://`, or open a tunnel with {tunnel} and pass `--address http://127.0.0.1:8265`"
            raise refusal("--address", cause, "token-in-clear", f"{fix}; {_IF_AUTH_IS_OFF}")
        # A proxy that the environment names would be handed a request to loopback too, with the token in it.
        self._opener = build_opener(ProxyHandler({} if is_local else None))
        greeting = self._call("GET", "/api/version", timeout=_GREETING_TIMEOUT)
        if not isinstance(greeting, dict) or "ray_version" not in greeting:
            raise self._no_dashboard()

    def upload(self, archive: bytes) -> str:
        """Uploads a zip file unless it is there already, and gives the URI by which a job names it as its folder."""
        name = f"_ray_pkg_{sha256(archive).hexdigest()[:32]}.zip"
        if self._call("GET", f"/api/packages/gcs/{name}") is None:
            self._call("PUT", f"/api/packages/gcs/{name}", archive)
        return f"gcs://{name}"

    def start(self, job: str, entrypoint: str, runtime_env: Mapping[str, Any]) -> None:
        """Starts a job. The dashboard shows all three arguments to whoever can open it, so none may hold a secret."""
        request = {"submission_id": job, "entrypoint": entrypoint, "runtime_env": runtime_env}
        self._call("POST", "/api/jobs/", json.dumps(request).encode())

    def job(self, job: str) -> JobState:
        found = self._call("GET", f"/api/jobs/{job}") or {"status": "LOST"}
        return JobState(found["status"], found.get("driver_exit_code"), found.get("message") or "")

    def lines(self, job: str) -> list[str]:
        """The whole lines that the job has printed so far."""
        text = (self._call("GET", f"/api/jobs/{job}/logs") or {}).get("logs", "")
        return [line for line in text.split("\n")[:-1] if not any(own in line for own in _RAYS_OWN_LINES)]

    def watch(self, job: str) -> Iterator[JobState]:
        """The job's state, again and again. The last is the one that it ended in."""
        pause = _POLL[0]
        while not (found := self.job(job)).ended:
            yield found
            time.sleep(pause)
            pause = min(pause * 1.05, _POLL[1])
        yield found

    def wait(self, job: str) -> JobState:
        return next(found for found in self.watch(job) if found.ended)

    def stop(self, job: str) -> None:
        self._call("POST", f"/api/jobs/{job}/stop")

    def _call(self, method: str, path: str, body: bytes | None = None, timeout: float = _TIMEOUT) -> Any:
        """Sends one request, and gives the JSON of its answer, or None for a 404."""
        request = Request(self.address + path, body, {"Content-Type": "application/json"}, method=method)
        if self._token:
            request.add_unredirected_header("Authorization", f"Bearer {self._token}")
        try:
            with self._opener.open(request, timeout=timeout) as response:
                return json.loads(response.read() or "{}")
        except HTTPError as error:
            with error:
                if error.code == 404:
                    return None
                raise self._refused(error) from None
        except OSError as error:
            cause = f"cannot reach the cluster at {self.address}: {getattr(error, 'reason', error)}"
            fix = "check the address, and any tunnel or port-forward to it; a run that has started goes on meanwhile"
            raise refusal("--address", cause, "no-cluster", fix) from None
        except (HTTPException, ValueError):
            raise self._no_dashboard() from None

    def _refused(self, error: HTTPError) -> PactError:
        if error.code == 401 and not self._token:
            fix = f"{_GET_TOKEN}, and unset RAY_AUTH_MODE" if _auth_is_off() else _GET_TOKEN
            return refusal(self.address, "the cluster asks for a token, and none was found", "missing-token", fix)
        if error.code == 401:
            cause = "the cluster has token authentication turned off, and refuses a request that carries a token"
            return refusal(self.address, cause, "unwanted-token", "set RAY_AUTH_MODE=disabled here too")
        if error.code == 403:
            return refusal(self.address, "the cluster does not accept this token", "wrong-token", _GET_TOKEN)
        said = error.read().decode(errors="replace").strip().rpartition("\n")[2]
        cause = f"the dashboard answered {error.code}: {scrub(said, self._token)[:300]}"
        return refusal(self.address, cause, "cluster-error", "try again, or read `dashboard.log` on the head")

    def _no_dashboard(self) -> PactError:
        cause = f"what answers at {self.address} is no Ray dashboard"
        return refusal("--address", cause, "no-cluster", "give the dashboard's URL; its port is usually 8265")


def _checked(address: str) -> str:
    try:
        url = urlsplit(address)
        plain = url.scheme in ("http", "https") and url.hostname and url.port != 0
        plain = plain and not (url.username or url.password or url.query or url.fragment)
    except ValueError:
        plain = False
    if not plain:
        fix = "write it like `https://HOST:8265` or `http://127.0.0.1:8265`; the token goes in RAY_AUTH_TOKEN"
        raise refusal("--address", "this is not the plain URL of a dashboard", "bad-address", fix)
    return address.rstrip("/")


def _auth_is_off() -> bool:
    return os.environ.get("RAY_AUTH_MODE", "").lower() == "disabled"


def _token() -> str:
    """Ray's token, from where Ray itself looks, in its order. Empty if there is none."""
    if _auth_is_off():
        return ""
    source, token = "RAY_AUTH_TOKEN", secret_in("RAY_AUTH_TOKEN")
    named = os.environ.get("RAY_AUTH_TOKEN_PATH")
    path = Path(named or "~/.ray/auth_token").expanduser()
    if not token and (named or path.exists()):
        try:
            source, token = str(path), path.read_text(errors="replace").strip()
        except OSError as error:
            raise refusal(str(path), f"cannot read the token: {error.strerror}", "missing-token", _GET_TOKEN) from None
    if not (token.isascii() and token.isprintable()):
        raise refusal(source, "this is no token: one is a single line of ASCII", "wrong-token", _GET_TOKEN)
    return token
