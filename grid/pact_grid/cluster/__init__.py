"""Where engines and workers run: in this process, on an embedded Ray, or on a cluster."""

NO_AUTO_START = {"RAY_ENABLE_AUTO_CONNECT": "0"}
"""Without this in its environment, a process that calls Ray while none runs starts one, with no confinement."""
