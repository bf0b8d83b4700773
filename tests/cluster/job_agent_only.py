"""Importing this leaves an agent with the part for jobs, and a minimal one with none. The others poll all the time."""

import sys

from ray._raylet import METRICS_EXPORT_PORT_NAME, persist_port
from ray.dashboard import utils
from ray.dashboard.modules.job.job_agent import JobAgent


class OnlyPart(JobAgent):
    def __init__(self, agent):
        super().__init__(agent)
        # The raylet waits to hear of this port, which the part for metrics would open.
        persist_port(agent.session_dir, agent.node_id, METRICS_EXPORT_PORT_NAME, -1)


utils.get_all_modules = lambda _: [] if "--minimal" in sys.argv else [OnlyPart]
