"""The wire diff says what a framework did to a request's tools, whatever their positions."""

import json

from pact_grid.tap.wire import wire_diff


def offering(**described):
    tools = [{"type": "function", "function": {"name": name, "description": text}} for name, text in described.items()]
    return {"messages": [], "tools": tools}


def changes(reference, sent):
    return {(each["change"], each["path"]): each for each in wire_diff(reference, sent, sent)}


def test_sorted_tools_are_one_change_and_hide_no_other():
    found = changes(offering(write="Save.", read="Read."), offering(read="Read.", write="Save it."))

    assert found.keys() == {("changed", "order of tools"), ("changed", "tools[].function.description")}
    assert json.loads(found["changed", "order of tools"]["sent"]) == ["read", "write"]
    assert json.loads(found["changed", "tools[].function.description"]["reference"]) == "Save."
    assert not any(each["harmless"] for each in found.values())


def test_a_dropped_tool_is_not_taken_for_a_change_to_the_next():
    found = changes(offering(write="Save.", read="Read."), offering(read="Read it."))

    assert found.keys() == {("dropped", "tools[]"), ("changed", "tools[].function.description")}
    assert json.loads(found["dropped", "tools[]"]["reference"])["function"]["name"] == "write"
