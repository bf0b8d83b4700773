"""Reads the tools that a case offers the model itself."""

from typing import Any

from pydantic import ValidationError

from pact.harness.prompt import READ_SKILL
from pact.ir.functions import as_text
from pact.ir.tool import TOOL_NAME, Function
from pact.loader.cells import CellFault, structure_in

_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema")
"""As OpenAI, Anthropic and MCP call a tool's schema."""
_FORM = (
    "list each as `{name, description, parameters}`, or in OpenAI's wrapping; "
    "or set `columns: {tools: null}` in the suite, if the column means something else"
)


def tools_in(cell: Any) -> list[dict[str, Any]]:
    """Each tool's `name`, `description` and `parameters`. A cell of plain words has none. Raises `CellFault`."""
    if isinstance(cell, str) and cell.lstrip().startswith(("[", "{")):
        cell = structure_in(cell, "tools")
    if not isinstance(cell, list | dict):
        return []
    tools = [_tool(entry) for entry in ([cell] if isinstance(cell, dict) else cell)]
    names = [tool["name"] for tool in tools]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise CellFault(f"`tools` has `{twice}` twice", "bad-tool-name", "rename one")
    return tools


def _tool(entry: Any) -> dict[str, Any]:
    written = entry.get("function", entry) if isinstance(entry, dict) else None
    if not isinstance(written, dict) or not isinstance(name := written.get("name"), str):
        raise CellFault(f"`tools` holds {as_text(entry)[:80]}, which is no tool", "invalid-value", _FORM)
    if name == READ_SKILL or not TOOL_NAME.fullmatch(name):
        cause = f"the tool's name `{name[:80]}` is taken, or is not 1 to 64 letters, digits, `_`, `.` or `-`"
        raise CellFault(cause, "bad-tool-name", "rename it")
    # A table's rows have every column of any row, so a null stands for what is absent.
    given = {key: value for key, value in written.items() if value is not None}
    if unknown := sorted(given.keys() - {"name", "description", "type", "strict", *_SCHEMA_KEYS}):
        raise CellFault(f"the tool `{name}` has the unknown field `{unknown[0]}`", "unknown-field", _FORM)
    schema = next((given[key] for key in _SCHEMA_KEYS if key in given), None)
    try:
        function = Function(description=given.get("description", ""), parameters=schema or None)
    except ValidationError as error:
        fault = error.errors()[0]
        context = fault.get("ctx", {})
        cause = f"the `{fault['loc'][0]}` of the tool `{name}`: {fault['msg']}"
        raise CellFault(cause, context.get("rule", "invalid-value"), context.get("fix", _FORM)) from None
    return {"name": name, **function.data()}
