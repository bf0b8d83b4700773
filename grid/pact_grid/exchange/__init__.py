"""`pact import`, `pact export` and `pact discover`."""
