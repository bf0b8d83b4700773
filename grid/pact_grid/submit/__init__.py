"""Runs `pact` on a cluster through Ray's Jobs API, from a machine that has only the dashboard's address and token."""
