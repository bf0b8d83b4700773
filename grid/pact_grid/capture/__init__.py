"""`pact capture`: from the calls that an existing program makes of a model to a workspace."""
