import json

import shop
from claude_agent_sdk import ClaudeAgentOptions, create_sdk_mcp_server, tool


@tool("count", "Counts an item.", {"item": str, "crates": int})
async def count(arguments):
    return {"content": [{"type": "text", "text": json.dumps(shop.stock(**arguments))}]}


@tool("discard", "Throws an item away.", {"item": str})
async def discard(arguments):
    return {"content": []}


agent = ClaudeAgentOptions(
    model="claude-haiku-4-5",
    system_prompt=shop.INSTRUCTIONS,
    tools=[],
    mcp_servers={"shop": create_sdk_mcp_server("shop", tools=[count, discard])},
    allowed_tools=["mcp__shop__count"],
    max_turns=3,
)
