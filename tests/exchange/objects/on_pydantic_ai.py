import shop
from pydantic_ai import Agent, RunContext
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

model = OpenAIChatModel("small", provider=OpenAIProvider(base_url=shop.URL, api_key=shop.KEY), settings={"seed": 3})
settings = {"temperature": 0.3, "stop_sequences": ["END"]}
agent = Agent(model, name="clerk", instructions=shop.INSTRUCTIONS, model_settings=settings)


@agent.tool
def count(ctx: RunContext, item: str, crates: int = 1) -> dict:
    """Counts an item.

    Args:
        item: Its name.
    """
    return shop.stock(item, crates) | {"by": ctx.tool_name}


def answer(text):
    return agent.run_sync(text).output
