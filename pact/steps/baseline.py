"""The captured answers as a step's baseline."""

from collections.abc import Mapping

from pact.digests import digest, hex_of
from pact.evals.cases import LABELLED_BY, Case
from pact.evals.tool_checks import expected_tools
from pact.harness.events import Reply, ToolCall
from pact.harness.replies import respelled
from pact.ir.strategy import Strategy
from pact.ir.tool import Tool


def baseline_digest(strategy: Strategy, tools: Mapping[str, Tool]) -> str:
    """For `StepTemplate.baseline`. It changes with anything that changes a request."""
    return hex_of(digest([strategy.behaviour(), [[name, tool.data()] for name, tool in tools.items()]]), 12)


def captured_reply(case: Case, model: str) -> Reply | None:
    """What the model answered, unless the case has another's answer or a person has reviewed it."""
    if case.fields.get(LABELLED_BY) != model:
        return None
    calls = tuple(ToolCall(call.name, respelled(call.arguments)) for call in expected_tools(case))
    return Reply(case.expected, tool_calls=calls, finish="tool_calls" if calls else "stop")
