"""The levels of conformance that an adapter can reach."""

from typing import Literal

Level = Literal["L0", "L1", "L2", "L3", "L4"]
