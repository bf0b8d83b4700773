"""`pact import` and `pact export`."""
