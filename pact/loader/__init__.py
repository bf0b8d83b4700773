"""Reads a workspace, written as one file or as a tree, into the canonical IR."""

from pact.loader.hosts import Host
from pact.loader.loading import LoadedWorkspace, find_workspace, load

__all__ = ["Host", "LoadedWorkspace", "find_workspace", "load"]
