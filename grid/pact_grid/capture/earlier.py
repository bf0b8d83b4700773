"""What the last capture into a folder decided, and the next must keep."""

from collections.abc import Mapping
from pathlib import Path, PurePosixPath

import orjson
import yaml

from pact.ir.step import StepTemplate
from pact.steps.matching import most_specific_first, step_of
from pact.steps.prompts import Prompt
from pact.steps.requests import REQUEST, call_key


class EarlierCapture:
    """Its steps and its requests' splits. More calls may give other steps, and with them other ids."""

    def __init__(self, files: Mapping[str, Path]) -> None:
        """`files` says where each file that it wrote is now, by its name in the workspace."""
        templates: dict[str, StepTemplate] = {}
        self.splits: dict[str, str] = {}
        """By the id of each request, and of each call."""
        for name, path in files.items():
            if path.name == "step.yaml":
                templates[PurePosixPath(name).parent.name] = StepTemplate(**yaml.safe_load(path.read_bytes()))
            elif path.name == "cases.jsonl":
                with path.open("rb") as lines:
                    for row in map(orjson.loads, lines):
                        self.splits[row["id"]] = self.splits[row.get(REQUEST, row["id"])] = row["split"]
        self._templates = most_specific_first(templates)

    def key_of(self, prompt: Prompt) -> str:
        """The key that it gave a call, or would have given. Empty if the call fits none of its steps."""
        return call_key(*found) if (found := step_of(self._templates, prompt)) else ""
