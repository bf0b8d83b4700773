"""What an agent acts on in a trial, and who it talks to."""

from pact.ir.document import Document, Names, shorthand
from pact.ir.settings import Settings
from pact.ir.tool import Reference


class Environment(Document):
    """A Python class that is made anew for each trial, and whose public methods are tools. A bare text is `ref`."""

    model_config = {"json_schema_extra": {"type": ["object", "string"], "additionalProperties": False}}

    ref: Reference
    """The class, as `FILE.py:NAME` or `MODULE:NAME`. Its constructor gets the case's `state`, or no argument if there
    is none. Its method or attribute `state` gives what it holds: JSON, dataclasses, Pydantic models, dates or sets."""
    read_only: Names = ()
    """Methods that change nothing, so that each of a loop's attempts at one answer may call them."""
    _bare_ref = shorthand("ref", str)


class SimulatedUser(Document):
    """How a model plays the user of the cases that have a script."""

    instructions: str
    """What it is told before the script."""
    settings: Settings
    turns: int
    """The most messages that it sends."""
