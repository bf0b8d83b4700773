"""A scripted model whose server refuses much, and demands back what came with each of its turns."""

import re

from tests.support.model_server import completion, failure
from tests.support.scripts import calling, tool_results

TOOLS = {"look": {"description": "Looks it up.", "parameters": {"text": "string"}, "canned": "Found."}}
DOTTED_SERVER = """
from mcp.server import MCPServer
server = MCPServer("shelf")
server.tool(name="shelf.look", description="Looks it up.")(lambda text: "Found.")
server.run()
"""


def parts(number):
    """What comes with the turn after so many results: fields of its message, and of its call."""
    details = [{"type": "reasoning.encrypted", "data": f"sealed {number}"}]
    of_call = {"extra_content": {"google": {"thought_signature": f"signed {number}"}}}
    return {"reasoning_content": f"musing {number}", "reasoning_details": details}, of_call


def signing(request):
    """Makes the same call twice, with the same id, and then answers. It refuses a turn that lacks its own parts."""
    results = 0
    for turn in request["messages"]:
        results += turn["role"] == "tool"
        if turn["role"] == "assistant":
            of_message, of_call = parts(results)
            calls = turn.get("tool_calls") or ()
            if turn | of_message != turn or any(call | of_call != call for call in calls):
                return failure(400, "A turn lacks its reasoning or its thought_signature.")
    of_message, of_call = parts(results)
    if len(tool_results(request)) >= 2:
        return completion("case 0", **of_message)
    reply = calling((request["tools"][0]["function"]["name"], {"text": "é"}))
    reply["choices"][0]["message"] |= of_message
    reply["choices"][0]["message"]["tool_calls"][0] |= of_call
    return reply


def refusal_of(request):
    """How the strictest server answers a request that it does not take, or None."""
    calls = [call for turn in request["messages"] for call in turn.get("tool_calls") or ()]
    names = [each["function"]["name"] for each in (*request.get("tools", ()), *calls)]
    ids = [call["id"] for call in calls] + [
        turn["tool_call_id"] for turn in request["messages"] if "tool_call_id" in turn
    ]
    if "max_tokens" in request:
        return failure(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    if request.get("temperature", 1) != 1:
        return failure(400, "invalid temperature: only 1 is allowed for this model")
    if any(turn["role"] == "system" for turn in request["messages"]):
        return failure(400, "System role not supported")
    if not all(re.fullmatch(r"[\w-]{1,64}", name, re.ASCII) for name in names):
        return failure(400, "Invalid 'tools[0].function.name': string does not match pattern.")
    if not all(re.fullmatch("[A-Za-z0-9]{9}", each) for each in ids):
        return failure(400, f"Tool call id was {ids[0]} but must be a-z, A-Z, 0-9, with a length of 9.")
    return None


def strict(script):
    return lambda request: refused if (refused := refusal_of(request)) is not None else script(request)
