"""The conformance suite's data: a workspace of golden agents, and test vectors for them."""

from functools import cache
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import TypeAdapter

from pact.ir.agent import BASE
from pact.ir.document import Document

GOLDEN = Path(__file__).with_name("golden")


class Vector(Document):
    """One exchange, with the model's side written down: no model can be made to write broken JSON on demand."""

    input: str
    turns: tuple[dict[str, Any], ...] = ()
    media: tuple[str, ...] = ()
    """Data URLs."""
    approvals: tuple[bool, ...] = ()
    replies: tuple[str | dict[str, Any], ...]
    """In the order in which they are asked for. Each is text, or has `text`, `finish`, `seconds`, and `calls`: pairs
    of a tool's name and its arguments as written."""
    answer: str
    ended: str = "answered"
    seconds: float | None = None
    """What the trial's clock must come to."""
    drill: Literal["kill", "trace"] | None = None
    """`kill` stops the trial inside each call of the model, and resumes it. `trace` checks its steps by the wire."""


class Probe(Document):
    """The test vectors for one golden agent."""

    agent: str
    variant: str = BASE
    feature: str | None = None
    """The lattice's entry that they test. Without one, every adapter must pass them."""
    level: Literal["L1", "L3", "L4"] = "L1"
    vectors: tuple[Vector, ...]


@cache
def probes() -> dict[str, Probe]:
    files = sorted(GOLDEN.with_name("vectors").glob("*.yaml"))
    written = {name: probe for file in files for name, probe in yaml.load(file.read_bytes(), yaml.CSafeLoader).items()}
    return TypeAdapter(dict[str, Probe]).validate_python(written)
