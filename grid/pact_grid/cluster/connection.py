"""Starts an embedded Ray, confined to loopback, or joins a running cluster. Nothing else starts a Ray.

Ray reads some switches once, as it is imported, which a program that calls us may have done. So those are set on
its modules, for as long as we use Ray, and that program's own Ray is afterwards as it was.
"""

import os
import secrets
import signal
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from pact.errors import PactError, refusal
from pact_grid.cluster.executor import ExecutorNotStarted
from pact_grid.cluster.ray_cleanup import RayCleanup, interrupts_deferred
from pact_grid.isolation.privacy import NO_TELEMETRY, disable_telemetry, scrub
from pact_grid.plan.survey import NodeSurvey
from pact_grid.protocol.job_variables import NO_AUTO_START, USER_HOME

_OBJECT_STORE_BYTES = 128 * 2**20


def confinement(home: Path) -> dict[str, str]:
    """The environment in which a Ray head listens on loopback only, and probes no cloud's metadata address."""
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {
        **{name: value for name, value in NO_TELEMETRY.items() if name.startswith("RAY_")},
        **NO_AUTO_START,
        USER_HOME: os.environ.get(USER_HOME) or str(Path.home()),
        "HOME": str(home),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    }


@contextmanager
def embedded_ray(node: NodeSurvey) -> Iterator[None]:
    """Starts a Ray of this command's own. Raises `ExecutorNotStarted`, once all that Ray had started is ended."""
    with ExitStack() as stack:
        stack.enter_context(_switched_off(beyond_loopback=True))
        cleanup = stack.enter_context(closing(RayCleanup()))
        home = cleanup.folder
        own = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        # The machine is not Ray's alone: it must neither slow our engines down, nor kill them for others' memory.
        own |= {"RAY_worker_niceness": "0", "RAY_memory_monitor_refresh_ms": "0"}
        stack.enter_context(_environment(confinement(home) | own))
        driver = _driver(
            address="local",
            num_cpus=node.cpus,
            num_gpus=len(node.gpu_ids),
            resources={"TPU": 0},
            include_dashboard=False,
            object_store_memory=_OBJECT_STORE_BYTES,
            _memory=node.memory,
            _temp_dir=str(home / "ray"),
        )
        try:
            with cleanup.watching(), _without_monitors():
                stack.enter_context(driver)
        except PactError:
            raise
        except Exception as error:  # Ray raises several unrelated types, and a bare `Exception` at a timeout.
            said = _one_line(str(error) or type(error).__name__).rstrip(".")
            fix = "try again when the machine is less busy, or pass `--ray off`"
            raise ExecutorNotStarted(f"the embedded Ray did not start: {said}; fix: {fix}") from None
        yield


@contextmanager
def _without_monitors() -> Iterator[None]:
    """Leaves out the autoscaler, the log monitor and the dashboard, for which `ray.init` has no switch.

    One command on one machine uses none of them, and they take a third of the CPU time of Ray's start.
    """
    from ray._private.node import Node

    with ExitStack() as stack:
        for name in {"start_monitor", "start_log_monitor", "start_api_server"} & vars(Node).keys():
            stack.callback(setattr, Node, name, getattr(Node, name))
            setattr(Node, name, lambda *_, **__: None)
        yield


def _one_line(text: str) -> str:
    return " ".join(scrub(text).split())[:400]


@contextmanager
def joined_ray(address: str) -> Iterator[None]:
    """Joins the cluster at `HOST:PORT`, or with `auto` the one that RAY_ADDRESS names or that runs on this machine."""
    place = "--ray"
    if address == "auto" and os.environ.get("RAY_ADDRESS"):
        place, address = "RAY_ADDRESS", os.environ["RAY_ADDRESS"]
    if "://" in address:
        fix = "give the head's HOST:PORT from one of the cluster's nodes, or use `pact grid submit --address URL`"
        raise refusal(place, f"`{address}` is a URL", "bad-address", fix)
    if address == "local":
        fix = "give the head's HOST:PORT, or pass `--ray local` for a Ray of this command's own"
        raise refusal(place, "`local` names no cluster, and would start a new Ray", "bad-address", fix)
    with ExitStack() as stack:
        stack.enter_context(_switched_off(beyond_loopback=False))
        try:
            stack.enter_context(_driver(address=address))
        except Exception as error:  # Ray raises several unrelated types for a wrong address, token or version.
            fix = "check the address and RAY_AUTH_TOKEN, and that Ray and Python have the cluster's versions"
            raise refusal("--ray", _one_line(f"cannot join `{address}`: {error}"), "no-cluster", fix) from None
        yield


@contextmanager
def _switched_off(beyond_loopback: bool) -> Iterator[None]:
    """Turns off Ray's start of itself, its hook for `uv run`, and with `beyond_loopback` its other addresses."""
    disable_telemetry()
    from ray._private import auto_init_hook, ray_constants

    switches = [(auto_init_hook, "enable_auto_connect"), (ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV")]
    switches += [(ray_constants, "ENABLE_RAY_CLUSTER")] if beyond_loopback else []
    # From the moment that it connects, Ray tells of dead nodes on stdout, which is for results.
    with ExitStack() as stack, redirect_stdout(sys.stderr):
        for module, name in switches:
            stack.callback(setattr, module, name, getattr(module, name))
            setattr(module, name, False)
        yield


@contextmanager
def _driver(**options: Any) -> Iterator[None]:
    import ray

    if ray.is_initialized():
        fix = 'call `ray.shutdown()` first, or use "off"'
        raise refusal("--ray", "this process already uses Ray", "ray-in-use", fix)
    # Ray keeps the first token that a process reads, and each embedded Ray has its own.
    ray._raylet.AuthenticationTokenLoader.instance().reset_cache()
    on_term = signal.getsignal(signal.SIGTERM)
    try:
        try:
            ray.init(**options, log_to_driver=False, logging_level="ERROR")
        except SystemExit as exit:
            # Ray takes over SIGTERM as it starts, and turns it into an exit.
            raise KeyboardInterrupt if exit.code == signal.SIGTERM else exit from None
        finally:
            if threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, on_term)
        yield
    finally:
        with interrupts_deferred():
            ray.shutdown()
            # Or the next Ray of this process, which may not be ours, would take this one's token.
            ray._raylet.AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def _environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
