"""Where engines and workers run: in this process, on an embedded Ray, or on a cluster."""
