"""An app's tool calls, read off what passes between it and the model."""

from collections.abc import Iterator, Sequence
from typing import Any

from pact.evals.cases import Case
from pact.evals.check import NEGATION, Check
from pact.evals.tool_checks import ToolCheck
from pact.harness.events import Answer, Delegated, Message, Reply, ToolUse, TrialError, Violation
from pact.harness.policy_checks import violation
from pact.harness.replies import arguments_in
from pact.ir.functions import as_text
from pact.ir.media import text_in
from pact.ir.strategy import Strategy
from pact_adapters.reference import reply_in


class AppCalls:
    """One turn's calls, each with the result that the app sends back in a later request."""

    def __init__(self, strategy: Strategy) -> None:
        self.violation: Violation | None = None
        self._policies = strategy.policies
        self._tools: dict[str, dict[str, Any]] = {}
        self._uses: list[ToolUse] = []

    def sent(self, request: dict[str, Any]) -> dict[str, Any]:
        """Takes a request of the app's, and gives it back."""
        for tool in request.get("tools") or ():
            if isinstance(tool, dict) and isinstance(own := tool.get("function"), dict) and own.get("name"):
                described = {"description": own.get("description") or "", "parameters": own.get("parameters") or {}}
                self._tools[own["name"]] = {"name": own["name"]} | described
        for use in _last_round(request["messages"]):
            if (waiting := use._replace(result=None)) in self._uses:
                self._uses[self._uses.index(waiting)] = use
        return request

    def received(self, response: dict[str, Any]) -> dict[str, Any]:
        """Takes a response of the model's, and gives it back. The app never gets one that breaks a policy."""
        for call in (call for choice in response["choices"] for call in reply_in({"choices": [choice]}).tool_calls):
            arguments = arguments_in(call.arguments)
            schema = self._tools.get(call.name, {}).get("parameters")
            earlier = [use[:2] for use in self._uses]
            self._uses.append(ToolUse(call.name, arguments))
            written = call.arguments if arguments is None else arguments
            self.violation = self.violation or violation(self._policies, call.name, written, schema, earlier)
        if self.violation:
            raise TrialError("policy_violation", "a tool call broke a policy")
        return response

    def reply(self, text: str) -> Reply:
        """The turn's reply. An app that offers its model no tools may still act on the model's text, unseen."""
        inner = Delegated(tuple(self._uses), (), (), tuple(self._tools.values()), self.violation)
        return Reply(text, delegated=inner if self._uses or self._tools else None, calls_seen=bool(self._tools))


def require_seen(answer: Answer, strategy: Strategy, checks: Sequence[Check], case: Case) -> None:
    """Raises `TrialError` where a tool check or a policy would hold an app to calls that cannot be seen."""
    of_calls = [check for check in checks if isinstance(check, ToolCheck)]
    if answer.violation or not (of_calls or strategy.policies):
        return
    if not answer.calls_seen:
        raise TrialError("app", "the app offered its model no `tools`, so no tool check or policy can see its calls")
    forbidden = [call for check in of_calls if check.metric.startswith(NEGATION) for call in check.wanted(case)]
    named = [(call.name, list(call.arguments)) for call in forbidden]
    for policy in strategy.policies:
        named += [(name, []) for name in policy.deny_tools] + [(name, [*of]) for name, of in policy.arguments.items()]
    offered = {tool["name"]: tool["parameters"].get("properties") for tool in answer.tools}
    # A misspelt tool or argument is never called, so the rule against it would hold whatever the model did.
    for name, arguments in named:
        if name not in offered:
            raise TrialError("app", f"a check or policy names the tool `{name}`, which the app did not offer")
        if unknown := [each for each in arguments if offered[name] and each not in offered[name]]:
            raise TrialError("app", f"a check or policy names `{unknown[0]}`, which the app's `{name}` does not take")


def _last_round(messages: Sequence[Message]) -> Iterator[ToolUse]:
    """The last calls in a conversation that have results. Some servers give calls no ids, or equal ones."""
    last = next((at for at in reversed(range(len(messages))) if messages[at].get("tool_calls")), None)
    results = [] if last is None else [message for message in messages[last:] if message["role"] == "tool"]
    for call in () if last is None else messages[last]["tool_calls"]:
        if found := next((each for each in results if each.get("tool_call_id") == call.get("id")), None):
            results.remove(found)
            function = call.get("function", {})
            arguments = arguments_in(as_text(function.get("arguments")))
            yield ToolUse(function.get("name"), arguments, text_in(found.get("content") or ""))
