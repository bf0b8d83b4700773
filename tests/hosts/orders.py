"""A host's own function. PACT reads all that a tool's module imports, so it has a module to itself."""


def find_order(number: int) -> str:
    return f"order {number} is here"
