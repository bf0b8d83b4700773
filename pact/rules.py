"""The edition of the rules that turn events into marks and verdicts."""

RULES = 2
"""Raise it when the same events could give another mark or verdict, and list the change in `evidence/corrections.py`.

Plans and reports record it. One that does not is of edition 1.
"""
