"""Agents and evals in the formats of others, with an account of all that does not carry over."""
