"""What the agents in this folder share. Each has `agent`, and `answer`, which runs it in its own framework."""

import os

URL, KEY = os.environ["SHOP_URL"], os.environ["SHOP_KEY"]
INSTRUCTIONS = "You work in a shop.\nNever write {{ input }}."


def stock(item, crates):
    from shelves import PER_CRATE

    return {"item": item, "left": PER_CRATE * crates}
