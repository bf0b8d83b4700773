"""A model that books a flight and then a hotel, and a tool that hangs on the hotel while there is a file `hang`."""

from tests.support.scripts import calling, tool_results

TOOLS = """
import os, time

def book(what: str):
    print(what, file=open("calls", "a"), flush=True)
    while what == "hotel" and os.path.exists("hang"):
        time.sleep(0.02)
    return f"{what} booked"
"""
BOOKED = "flight booked, hotel booked"


def travel(request):
    results = tool_results(request)
    return ", ".join(results) if results[1:] else calling(("book", {"what": ("flight", "hotel")[len(results)]}))


def calls(root):
    """What the tool was asked to book, in order."""
    return (root / "calls").read_text().split() if (root / "calls").exists() else []
