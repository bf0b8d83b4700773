"""How a framework's request differs from the one that `reference` sends."""

from typing import Literal

from typing_extensions import TypedDict


class WireChange(TypedDict):
    """One field that a framework added, dropped or changed."""

    change: Literal["added", "dropped", "changed"]
    path: str
    """With `[]` for a position in a list."""
    reference: str | None
    sent: str | None
    """Both as JSON, cut short."""
    harmless: bool
    """Whether the tap undoes it, so that the model never sees it."""
