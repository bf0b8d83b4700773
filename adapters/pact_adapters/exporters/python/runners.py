"""What a program needs to know to call an agent's tools."""

from pathlib import Path
from typing import Any

from pact.exchange.exporter import Runnable
from pact.harness.prompt import READ_SKILL, skill_text
from pact.ir.functions import as_text
from pact.ir.strategy import Strategy
from pact.ir.tool import Tool
from pact.references import reference_file
from pact_adapters.exporters.python.literals import CallExpression, Code


def tool_fields(strategy: Strategy, run: Runnable, root: Path) -> dict[str, Any]:
    """The values that `tools.jinja` is filled in with."""
    tools = run.tools
    variables = [name for _, tool in tools.values() for name in tool.variables()]
    runners = {name: (_runner(name, entry, tool, root), tool.timeout) for name, (entry, tool) in tools.items()}
    skills = strategy.skills if strategy.runs_tools else {}
    return {
        "runners": runners | ({READ_SKILL: (Code(READ_SKILL), None)} if skills else {}),
        "skills": {name: (skill_text(strategy, {"name": name}), skill.files) for name, skill in skills.items()},
        "servers": {entry: tool.mcp for entry, tool in tools.values() if tool.mcp},
        "live": [name for name, (_, tool) in tools.items() if tool.is_live],
        "gated": list(strategy.gated),
        "keys": list(dict.fromkeys(filter(None, (*variables, run.server.api_key_env)))),
        "words": _words,
    }


def _runner(name: str, entry: str, tool: Tool, root: Path) -> CallExpression:
    if tool.mcp:
        return _partial("mcp", entry, name)
    if http := tool.http:
        key = {"key": http.api_key_env, "header": http.api_key_header} if http.api_key_env else {}
        return _partial("http", http.method, http.url, **key)
    if tool.command:
        env = {"env": list(tool.command.env)} if tool.command.env else {}
        return _partial("command", _words(tool.command.run), **env)
    if tool.ref:
        source, _, function = tool.ref.rpartition(":")
        if not source.endswith(".py") and reference_file(root, tool.ref):
            # The workspace's own file comes before an installed package of that name.
            source = source.replace(".", "/") + ".py"
        return _partial("function", source, function, **({"typed": False} if tool.parameters else {}))
    return _partial("canned", [(each.arguments, as_text(each.result), each.error) for each in tool.canned or ()])


def _partial(kind: str, *arguments: Any, **keywords: Any) -> CallExpression:
    """A runner in the program: `shared.call_KIND`, with these arguments bound."""
    return CallExpression("partial", (Code(f"call_{kind}"), *arguments), keywords)


def _words(command: tuple[str, ...]) -> list[str]:
    return [Code("sys.executable") if command[0] == "$PYTHON" else command[0], *command[1:]]
