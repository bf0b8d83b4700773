"""The steps of an existing program: found in its calls of a model, and known again in later ones."""
