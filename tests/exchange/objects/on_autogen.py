import asyncio

import shop
from autogen_agentchat.agents import AssistantAgent
from autogen_core import CancellationToken
from autogen_ext.models.openai import OpenAIChatCompletionClient


async def count(item: str, crates: int, cancellation_token: CancellationToken) -> dict:
    """Counts an item."""
    return shop.stock(item, crates)


info = {"vision": False, "function_calling": True, "json_output": True, "family": "", "structured_output": True}
model = OpenAIChatCompletionClient(model="small", base_url=shop.URL, api_key=shop.KEY, model_info=info, top_p=0.5)
agent = AssistantAgent("clerk", model, tools=[count], system_message=shop.INSTRUCTIONS, reflect_on_tool_use=True)
brief = AssistantAgent("clerk", model, tools=[count])


def answer(text, agent=agent):
    return asyncio.run(agent.run(task=text)).messages[-1].content
