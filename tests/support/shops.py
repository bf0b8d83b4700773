"""A workspace whose agent has an environment, with scripts for its model and for a simulated user."""

from tests.support.commands import workspace, write
from tests.support.model_server import question
from tests.support.scripts import calling

STOP = "###STOP###"
BASKET = '''
class Basket:
    def __init__(self, state):
        self.items, self.owner = state["items"], state["owner"]

    def state(self):
        return {"items": self.items, "owner": self.owner}

    def add(self, item: str):
        """Put an item in."""
        if item == "tigers":
            raise ValueError("we sell no animals")
        self.items.append(item)
        return self._count()

    def _count(self):
        return len(self.items)
'''
EMPTY = {"items": [], "owner": "guest"}


def task(*items, **fields):
    """A case whose user wants these items, one after another."""
    calls = [{"name": "add", "arguments": {"item": item}} for item in items]
    return {"user": f"You want: {' '.join(items)}", "state": EMPTY, "reference_calls": calls} | fields


def shopper(request):
    """Names each item of a `task`'s script in turn."""
    wanted = request["messages"][0]["content"].rpartition("You want:")[2].split()
    said = sum(message["role"] == "assistant" for message in request["messages"])
    return wanted[said] if wanted[said:] else STOP


def clerk(request):
    """Adds what it is told, and passes on the result."""
    last = request["messages"][-1]
    return f"Done: {last['content']}" if last["role"] == "tool" else calling(("add", {"item": question(request)}))


def shop(root, agent_entry, user_entry, cases, code=BASKET, agent=None, suite=None, **fields):
    """Each entry is a model's URL, or its entry of the catalogue."""
    agent = {"environment": {"ref": "basket.py:Basket"}} | (agent or {})
    fields["matrix"] = {"models": ["m"]} | fields.get("matrix", {})
    workspace(
        root, {"m": agent_entry, "u": user_entry}, 1, agent, {"checks": ["final_state"]} | (suite or {}), **fields
    )
    (root / "evals/main/cases.csv").unlink()
    return write(root, {"basket.py": code, "evals/main/cases.yaml": cases, "models/user.md": "u"})
