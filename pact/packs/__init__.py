"""Packs: suites and what they need, as a deterministic zip that is safe to open. Nothing here runs a pack's code."""
