"""A program that has imported Ray, runs the workspace in its folder, and is interrupted again and again.

It prints what it saw as JSON. No Ray but a confined one can start here: any other start is only counted.
"""

import gc
import json
import os
import signal
from contextlib import suppress
from pathlib import Path

import psutil
import ray
from ray._private import ray_constants

from pact_grid.coordinator.progress import Progress
from tests.support.grids import is_running, run

init, shutdown, own_starts, family, listening = ray.init, ray.shutdown, [], [], set()


def init_if_confined(**options):
    if options.get("address") != "local" or ray_constants.ENABLE_RAY_CLUSTER:
        own_starts.append(options)
        raise RuntimeError("this Ray would not be confined")
    return init(**options)


def interrupted_shutdown():
    signal.raise_signal(signal.SIGINT)
    shutdown()


class Interrupting(Progress):
    def tick(self, plan, tallies):
        if any(tallies[0].outcomes) and not family:
            family.extend(psutil.Process().children(recursive=True))
            sockets = (each for process in (psutil.Process(), *family) for each in process.net_connections())
            listening.update(each.laddr.ip.removeprefix("::ffff:") for each in sockets if each.status == "LISTEN")
            signal.raise_signal(signal.SIGINT)
            signal.raise_signal(signal.SIGINT)


signal.signal(signal.SIGINT, signal.default_int_handler)
ray.init, ray.shutdown, home = init_if_confined, interrupted_shutdown, os.environ["HOME"]
with suppress(KeyboardInterrupt):
    run(Path.cwd(), progress=Interrupting(), ray="local")
gc.collect()
seen = {"starts": len(own_starts), "connected": ray.is_initialized(), "listening": sorted(listening)}
seen |= {"left": sum(map(is_running, family)), "same_home": os.environ["HOME"] == home}
with suppress(RuntimeError):
    ray.put(0)
seen["its_own_ray_is_as_it_was"] = len(own_starts) == seen["starts"] + 1 and ray_constants.ENABLE_RAY_CLUSTER
print(json.dumps(seen))
