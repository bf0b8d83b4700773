"""`pact run AGENT` at a terminal: a conversation, turn by turn."""

import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from pact_grid import api
from pact_grid.cli.output import tell


def converse(
    chat: "api.Chat",
    earlier: "api.Conversation | None",
    attachments: Sequence[Path],
    variables: Mapping[str, str],
    show: Callable[["api.AskResult"], None],
) -> None:
    """Asks each line that is typed, until the input ends. The attachments go with the first that is answered."""
    tell("Ctrl-D ends the conversation.")
    while (text := _typed("> ")) is not None:
        if not text.strip():
            continue
        result = chat.ask(text, attachments, variables, earlier or ())
        while result.waiting and result.waiting.kind == "approval":
            tell(f"approve {result.waiting.question}?")
            if (reply := _typed("[y/N] ")) is None:
                show(result)
                return
            result = chat.resume(result, api.Decision("approve" if reply.strip().lower() in ("y", "yes") else "deny"))
        show(result)
        if result.conversation:
            earlier, attachments = result.conversation, ()


def _typed(prompt: str) -> str | None:
    """One line, or None at the end. The prompt goes to stderr, so that stdout has only answers."""
    print(prompt, end="", file=sys.stderr, flush=True)
    if line := sys.stdin.readline():
        return line.rstrip("\n").encode(errors="replace").decode()
    tell("")
    return None
