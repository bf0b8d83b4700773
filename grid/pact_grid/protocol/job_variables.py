"""The environment variables that PACT sets for its own processes, and for the nodes of a submitted job."""

JOB_ROOT = "PACT_JOB_ROOT"
"""The workspace's place in a job's folder, which each node unpacks at a path of its own."""

USER_HOME = "PACT_USER_HOME"
"""While a Ray of ours runs, `HOME` is a private folder. This is the user's own, for caches and providers' files."""

NO_AUTO_START = {"RAY_ENABLE_AUTO_CONNECT": "0"}
"""Without this in its environment, a process that calls Ray while none runs starts one, with no confinement."""
