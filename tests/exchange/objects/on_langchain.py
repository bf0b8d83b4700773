import shop
from langchain.agents import create_agent
from langchain.tools import ToolRuntime, tool
from langchain_openai import ChatOpenAI


@tool
def count(item: str, crates: int, runtime: ToolRuntime) -> dict:
    """Counts an item."""
    return shop.stock(item, crates)


model = ChatOpenAI(model="small", base_url=shop.URL, api_key=shop.KEY, temperature=0.3, max_tokens=40, stop=["END"])
agent = create_agent(model, [count], system_prompt=shop.INSTRUCTIONS, name="clerk")


def answer(text):
    return agent.invoke({"messages": [("user", text)]})["messages"][-1].content
