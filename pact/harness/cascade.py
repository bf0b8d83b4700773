"""When a stage of a cascade hands its input on: where it is unsure of its reply, or that breaks the contract."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any

from pact.harness.replies import conform
from pact.harness.tool_results import call_fault


def asking_for_logprobs(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of a turn whose reply is weighed, and so is of no use until it is whole.

    llama.cpp gives no log probabilities without an alternative for each token, and none in a stream with tools.
    """
    further, whole = settings.get("extra_body", {}), {name: each for name, each in settings.items() if name != "stream"}
    return {**whole, "extra_body": further | {"logprobs": True, "top_logprobs": further.get("top_logprobs") or 1}}


def confidence_of(tokens: Sequence[tuple[str, float]], after_reasoning: str = "") -> float:
    """The probability of a reply, from each token and its log probability. Of one that reasoned, only the answer's."""
    start = "".join(text for text, _ in tokens).rfind(after_reasoning.strip()) if after_reasoning.strip() else -1
    ends = accumulate(len(text) for text, _ in tokens)
    total = math.fsum(logprob for (_, logprob), end in zip(tokens, ends, strict=True) if end > start)
    # Rounded, since the last digits of `exp` differ between machines, and a replay must decide alike.
    return float(f"{math.exp(min(total, 0)):.9g}")


def breaks_contract(
    text: str,
    finish: str,
    calls: Sequence[tuple[str, dict[str, Any] | None]],
    tools: Iterable[Mapping[str, Any]],
    output: dict[str, Any] | None,
) -> bool:
    """Whether a reply is unfinished or empty, makes a call that `tools` do not take, or answers outside `output`."""
    if finish in ("length", "content_filter"):
        return True
    if calls:
        offered = {tool["name"]: tool for tool in tools}
        return any(call_fault(offered, name, arguments) for name, arguments in calls)
    return not text.strip() or bool(output and conform(text, output)[1])


def is_unsure(confidence: float | None, below: float | None) -> bool:
    return confidence is not None and below is not None and confidence < below
