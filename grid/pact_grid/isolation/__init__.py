"""Keeps secrets out of what we record, and child processes from outliving us."""
