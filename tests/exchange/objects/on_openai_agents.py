import asyncio

import shop
from agents import Agent, ModelSettings, OpenAIChatCompletionsModel, RunContextWrapper, Runner, function_tool
from openai import AsyncOpenAI


@function_tool
async def count(ctx: RunContextWrapper[None], item: str, crates: int) -> dict:
    """Counts an item."""
    return shop.stock(item, crates)


model = OpenAIChatCompletionsModel("small", AsyncOpenAI(base_url=shop.URL, api_key=shop.KEY))
settings = ModelSettings(top_p=0.5, max_tokens=40)
agent = Agent(name="Clerk", instructions=shop.INSTRUCTIONS, model=model, model_settings=settings, tools=[count])


def answer(text):
    return asyncio.run(Runner.run(agent, text)).final_output
