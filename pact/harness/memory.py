"""Notes that the model writes and reads with tools. As the reducer's state, they end with the trial."""

from collections.abc import Mapping
from typing import Any

from pact.ir.functions import as_text
from pact.ir.resources import Memory
from pact.ir.strategy import ScopedMemory

_TEXT = {"type": "string"}


def memory_tools(memory: Mapping[str, Memory]) -> dict[str, dict[str, Any]]:
    tools = []
    for name, notebook in memory.items():
        writing = {"type": "object", "properties": {"key": _TEXT, "value": _TEXT}, "required": ["key", "value"]}
        tools += [
            (f"{name}_write", f"Save a note under a key. {notebook.description}", writing),
            (f"{name}_read", f"Read the saved notes. {notebook.description}", {"type": "object", "properties": {}}),
        ]
    return {name: {"name": name, "description": text.strip(), "parameters": takes} for name, text, takes in tools}


class NoteStore:
    """The notes that the agents of one trial have saved."""

    def __init__(self) -> None:
        self._notes: dict[tuple[str, str], dict[str, str]] = {}

    def use(self, memory: Mapping[str, ScopedMemory], tool: str, arguments: Mapping[str, Any]) -> str | None:
        """Runs a call that reads or writes notes. None where `tool` is not one of `memory_tools`."""
        name, _, verb = tool.rpartition("_")
        if name not in memory or verb not in ("read", "write"):
            return None
        notes = self._notes.setdefault((memory[name].owner, name), dict(sorted(memory[name].notes.items())))
        if verb == "read":
            return as_text(notes)
        notes[arguments["key"]] = arguments["value"]
        return "saved"
