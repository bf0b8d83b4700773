"""Installers put PACT's own engines into the user's cache, from the registries that pip and micromamba are set to."""
