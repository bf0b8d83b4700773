"""What to tell a user whose `pact run` has no answer yet."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from pact_grid.asking import AskResult
from pact_grid.asking.pauses import CHOICES
from pact_grid.workspaces import STORE


def resume_hints(result: AskResult, store: Path) -> Iterator[str]:
    """Lines that say why there is no answer, and give the commands that go on with the run."""
    command, folder = f"pact run --resume {result.run}", os.path.relpath(store)
    if folder != STORE:
        command += f" --store {shlex.quote(folder)}"
    if (pause := result.waiting) is None:
        yield f"no answer from {result.model}: {result.error}" + (f"; `{command}` goes on" if result.run else "")
        return
    why = "waiting for approval" if pause.kind == "approval" else "this call may or may not have taken effect"
    yield f"{why}: {pause.question}"
    for choice in CHOICES[pause.kind]:
        yield f"  {command} --{choice}" + (" TEXT" if choice == "result" else "")
