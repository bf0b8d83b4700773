"""The environment variables by which a submitted job tells its nodes where things are."""

JOB_ROOT = "PACT_JOB_ROOT"
"""The workspace's place in a job's folder, which each node unpacks at a path of its own."""
