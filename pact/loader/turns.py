"""Reads a case's `turns` as chat messages."""

from typing import Any

from pact.errors import Place, refusal
from pact.evals.cases import TURNS
from pact.ir.functions import as_text


def read_turns(written: Any, place: Place) -> list[dict[str, str]]:
    """Chat messages from turns: the user's text, `{user: …}`, `{assistant: …}`, or `{role: …, content: …}`."""
    turns = []
    for turn in written if isinstance(written, list) else [written]:
        if isinstance(turn, dict):
            pairs = [(turn["role"], turn["content"])] if turn.keys() == {"role", "content"} else list(turn.items())
        else:
            pairs = [("user", turn)]
        if not pairs or any(role not in ("user", "assistant") or not as_text(text).strip() for role, text in pairs):
            fix = "write each turn as text, or as `user: …` or `assistant: …`"
            raise refusal(place, f"cannot read the turn {as_text(turn)[:80]}", "bad-turns", fix)
        turns += [{"role": role, "content": as_text(text)} for role, text in pairs]
    return turns


def with_input(fields: dict[str, Any], text: str, place: Place) -> str:
    """Adds `input` to `turns` as the user's last. Gives the whole conversation, as tables show it."""
    turns = [*fields[TURNS], {"role": "user", "content": text}] if text.strip() else fields[TURNS]
    if not turns or turns[-1]["role"] != "user":
        raise refusal(place, "the last turn is not the user's", "bad-turns", "put the last answer in `expected`")
    fields[TURNS] = turns
    return "\n".join(f"{turn['role']}: {turn['content']}" for turn in turns)
