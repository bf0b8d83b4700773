"""One module for each format that `pact export` writes."""
