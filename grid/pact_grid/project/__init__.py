"""A workspace together with its store, and what commands do with one across several of the folders below."""
