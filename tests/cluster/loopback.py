"""A real Ray cluster of several nodes on loopback, in a process of its own. Its GPUs are only Ray's bookkeeping."""

import json
import os
import secrets
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import venv
from contextlib import contextmanager
from pathlib import Path

from pact_grid.cluster.connection import confinement
from tests.cluster.nodes import free_port
from tests.support import fork_server
from tests.support.commands import COMMAND_MODULES, PACT, ROOT, finish, start

GIB = 2**30
NOT_NEEDED = {
    "enable_worker_prestart": False,
    "prestart_worker_first_driver": False,
    "enable_metrics_collection": False,
    "enable_timeline": False,
    "event_stats": False,
    "task_events_report_interval_ms": 0,
}
"""Spare workers, metrics and events, which cost every node seconds of CPU."""
SELDOM = {
    "debug_dump_period_milliseconds": 0,
    "free_objects_period_milliseconds": 10_000,
    "gcs_pull_resource_loads_period_milliseconds": 10_000,
    "io_context_event_loop_lag_collection_interval_ms": -1,
    "local_fs_monitor_interval_ms": 60_000,
    "object_manager_timer_freq_ms": 1000,
    "raylet_check_gc_period_milliseconds": 10_000,
    "raylet_report_resources_period_milliseconds": 250,
    "report_worker_backlog_interval_ms": 10_000,
}
"""Ray's housekeeping, which an idle node does ten times a second."""
SHARED_MACHINE = {"memory_monitor_refresh_ms": 0, "worker_niceness": 0}
"""Other tests run beside the cluster. Its workers must not wait for those, nor be killed for their memory."""
FORKED = ("/setup_worker.py", "/default_worker.py", "/dashboard/agent.py", "/agent/main.py", "on_head.py", "/pact")
"""Ray's workers and agents, our short jobs, and the laptop's command."""
ON_HEAD = ["-P", "-m", "pact_grid"]
NODE_MODULES = [
    "ray._private.workers.default_worker",
    "ray.dashboard.agent",
    "ray.dashboard.http_server_agent",
    "tests.cluster.job_agent_only",
    "ray._private.runtime_env.agent.runtime_env_agent",
    "pact_grid.cluster.*",
]


def thin_python(folder, forks, afresh):
    """To install anything, Ray first copies the nodes' environment. Ours is gigabytes; this one points to it.

    It hands `FORKED` and `ON_HEAD` over to the server at `forks`, which has imported this checkout's PACT. While the
    file `afresh` is there, the forks import PACT anew, and `ON_HEAD` is no fork.
    """
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    lines = [f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})"]
    steps = [
        "import fork_caller, os, sys",
        "words = [word for word in sys.orig_argv[1:] if word != '-u']",
        f"afresh = os.path.exists({str(afresh)!r})",
        f"is_forked = ''.join(words[:1]).endswith({FORKED}) or words[:3] == {ON_HEAD} and not afresh",
        f"is_forked and fork_caller.hand_over({str(forks)!r}, words, ('pact',) if afresh else ())",
    ]
    lines += ["; ".join(steps)]
    lines += ["import gc; gc.set_threshold(50_000)"]
    (packages / "ours.pth").write_text("\n".join(lines))
    shutil.copy(fork_server.CALLER, packages)
    return str(folder / "bin/python")


class LoopbackCluster:
    def __init__(self, head, env=None, python=None):
        """`head` and every later node are described as for `add`. `env` is for all of them.

        `python` is a folder in which to make a `thin_python` for the nodes. Without it, they run on ours.
        """
        # Ray's socket paths must stay short.
        self.home = Path(tempfile.mkdtemp(prefix="pact-", dir="/tmp"))
        self.token = secrets.token_hex(16)
        self.laptop = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": self.token}
        self.env = (
            confinement(self.home)
            | self.laptop
            | {"RAY_TMPDIR": str(self.home), "REPORTER_UPDATE_INTERVAL_MS": "3600000"}
            | {"METRICS_RECORD_INTERVAL_S": "3600"}
        )
        everywhere, forks = os.environ | self.env | (env or {}), self.home / "forks"
        # A forked agent is no child of its raylet, so it watches the raylet's pipe.
        everywhere["RAY_enable_pipe_based_agent_to_parent_health_check"] = "1"
        self._python = thin_python(python, forks, self.home / "afresh") if python else sys.executable
        self._forks = fork_server.start(forks, [*NODE_MODULES, *COMMAND_MODULES], self._python, everywhere)
        self._process = subprocess.Popen(
            [self._python, "-m", "tests.cluster.nodes"],
            cwd=ROOT,
            env=everywhere,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        port = free_port()
        self.url = f"http://127.0.0.1:{port}"
        quick_to_notice = {"health_check_period_ms": 500, "health_check_failure_threshold": 4}
        self.ids, self.living = {}, set()
        self.add(
            "head",
            dashboard_host="127.0.0.1",
            dashboard_port=port,
            include_log_monitor=False,
            no_monitor=True,
            _system_config=quick_to_notice | NOT_NEEDED | SELDOM | SHARED_MACHINE,
            **{"include_dashboard": True} | head,
        )

    def add(self, name, cpus=0, gpus=0, memory=GIB, env=None, **ray_params):
        """Its processes have its name in the variable NODE_NAME."""
        params = {"num_cpus": cpus, "num_gpus": gpus, "memory": memory, "resources": {"TPU": 0}} | ray_params
        own = {"NODE_NAME": name} | ({"TAKES_JOBS": "1"} if params.get("include_dashboard") else {})
        answer = self._tell(add=name, params=params, env=own | (env or {}))
        self.ids[name], self.address = answer["id"][:8], answer["address"]
        self.living.add(name)

    def kill(self, name):
        self._tell(kill=name)
        self.living.remove(name)

    @contextmanager
    def running_the_jobs_own_pact(self):
        """As on any real cluster. Each process then compiles and imports it, which takes seconds."""
        (self.home / "afresh").touch()
        try:
            yield
        finally:
            (self.home / "afresh").unlink()

    def submit(self, root, *flags):
        return self.pact(root, "grid", "submit", "--address", self.url, *flags)

    def pact(self, root, *arguments):
        """As on a laptop, which has nothing of the cluster but its token."""
        return finish(self.start(root, *arguments, env=self.laptop))

    def start(self, root, *arguments, env, **options):
        return start(root, *arguments, env=env, program=[self._python, PACT], **options)

    def close(self):
        self._process.communicate(timeout=120)
        self._forks.communicate(timeout=120)
        shutil.rmtree(self.home, ignore_errors=True)

    def _tell(self, **order):
        print(json.dumps(order), file=self._process.stdin, flush=True)
        answer = json.loads(self._process.stdout.readline())
        assert "error" not in answer, answer["error"]
        return answer
