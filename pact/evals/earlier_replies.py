"""Finds what an agent replied to the earlier turns of a conversation."""

from pact.evals.cases import TURNS, Case
from pact.harness.events import Answer
from pact.ir.media import text_in


def earlier_replies(case: Case, answer: Answer) -> dict[int, str]:
    """Each reply, by the index of the case's turn that follows it.

    The assistant turns that the case wrote are left out, and so are a loop's drafts.
    """
    turns, messages = case.fields.get(TURNS, ()), answer.conversation
    asked = [index for index, turn in enumerate(turns) if turn["role"] == "user"]
    places = [at for at, message in enumerate(messages) if message["role"] == "user"]
    replies = {}
    for done, index in enumerate(asked):
        # A loop may add messages as the user, or add to the user's. A guardrail may reword the turn, and then
        # every place that it could have counts.
        possible = places[: max(0, len(places) - len(asked) + done + 1)]
        opening = turns[index]["content"] + "\n\n"
        found = [at for at in possible if (text_in(messages[at]["content"]) + "\n\n").startswith(opening)][:1]
        if not (found := found or possible):
            break
        if index and turns[index - 1]["role"] == "user":
            before = (messages[at - 1] for at in found)
            replies[index] = "\n\n".join(text_in(each["content"]) for each in before if each["role"] == "assistant")
        places = [at for at in places if at > found[0]]
    return replies
