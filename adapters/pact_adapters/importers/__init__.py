"""One module for each format that `pact import` reads. None imports a framework at its top."""
