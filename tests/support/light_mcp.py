"""A stand-in for the MCP SDK's server, which takes over a second to import. It has tools, over standard input."""

import inspect
import json
import sys
from pathlib import Path

MODULE = {"light_mcp.py": Path(__file__).read_text()}
"""To write beside a server's script that imports it by its own name."""


def files():
    """To write beside a server's script, which then imports this as `mcp.server`."""
    return {"mcp/__init__.py": "", "mcp/server.py": MODULE["light_mcp.py"]}


class MCPServer:
    def __init__(self, name="server"):
        self._name, self._tools, self._listed = name, {}, []

    def tool(self, name=None, description=None):
        def add(function):
            self._tools[own := name or function.__name__] = function
            taken = inspect.signature(function).parameters.values()
            arguments = {each.name: {"type": "integer" if each.annotation is int else "string"} for each in taken}
            schema = {"type": "object", "properties": arguments, "required": list(arguments)}
            self._listed.append({"name": own, "description": description or function.__doc__, "inputSchema": schema})
            return function

        return add

    def run(self):
        for request in map(json.loads, sys.stdin):
            if "id" in request:
                result = self._result(request["method"], request.get("params"))
                reply = {"result": result} if result else {"error": {"code": -32601, "message": "Method not found"}}
                print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)

    def _result(self, method, given):
        if method == "initialize":
            about = {"serverInfo": {"name": self._name, "version": "1"}, "capabilities": {"tools": {}}}
            return about | {"protocolVersion": given["protocolVersion"]}
        if method == "tools/call":
            return {"content": [{"type": "text", "text": str(self._tools[given["name"]](**given["arguments"]))}]}
        return {"tools": self._listed} if method == "tools/list" else None
