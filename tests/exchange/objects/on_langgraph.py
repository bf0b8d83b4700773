import shop
from langchain_openai import ChatOpenAI
from langgraph.prebuilt import create_react_agent


def count(item: str, crates: int) -> dict:
    """Counts an item."""
    return shop.stock(item, crates)


model = ChatOpenAI(model="small", base_url=shop.URL, api_key=shop.KEY, seed=3, presence_penalty=0.5)
agent = create_react_agent(model, [count], prompt=shop.INSTRUCTIONS, name="clerk")


def answer(text):
    return agent.invoke({"messages": [("user", text)]})["messages"][-1].content
