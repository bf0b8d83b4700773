"""Streams come in the pieces that real servers send, and give the message that would have come whole."""

import pytest

from pact_grid.tap.streaming import StreamAssembler
from pact_grid.tap.upstream import checked_completion


def choice_of(*choices):
    assembler = StreamAssembler()
    for choice in (*choices, {"finish_reason": "stop"}):
        assembler.add({"choices": [choice]})
    return assembler.response()["choices"][0]


def message_of(*deltas):
    return choice_of(*({"delta": delta} for delta in deltas))["message"]


def piece(index=None, id=None, name=None, arguments=None, **more):
    return {"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}, **more}]}


BREST, CORK = '{"port": "Brest"}', '{"port": "Cork"}'
TWO_CALLS = {
    "interleaved": [piece(0, "a", "tide"), piece(1, "b", "tide", CORK), piece(0, None, None, BREST)],
    "one index": [piece(0, "a", "tide", BREST), piece(0, "b", "tide", CORK[:5]), piece(0, None, None, CORK[5:])],
    "one index, interleaved": [piece(0, "a", "tide"), piece(0, "b", "tide", CORK), piece(0, "a", None, BREST)],
    "no index": [piece(None, "a", "tide"), piece(arguments=BREST), piece(None, "b", "tide"), piece(arguments=CORK)],
    "neither index nor id": [piece(name="tide", arguments=BREST), piece(name="tide", arguments=CORK)],
    "one id": [piece(0, "a", "tide", BREST), piece(1, "a", "tide", CORK)],
    "repeated labels": [
        piece(0, "a", "tide", BREST[:5]),
        piece(0, "a", "tide", BREST[5:]),
        piece(1, "b", "tide", CORK),
    ],
    "an id for each piece": [
        piece(0, "a", "tide", BREST[:5]),
        piece(0, "x", "", BREST[5:]),
        piece(1, "b", "tide", CORK),
    ],
    "a name in pieces": [piece(0, "a", "ti"), piece(0, None, "de", BREST), piece(1, "b", "tide", CORK)],
    "sent again": [piece(0, "a", "tide", BREST), piece(0, "a", "tide", BREST), piece(1, "b", "tide", CORK)],
    "objects": [piece(0, "a", "tide", {"port": "Brest"}), piece(1, "b", "tide", {"port": "Cork"})],
}


@pytest.mark.parametrize("pieces", TWO_CALLS.values(), ids=TWO_CALLS)
def test_two_calls_are_read_as_two(pieces):
    calls = [call["function"] for call in message_of(*pieces)["tool_calls"]]
    assert calls == [{"name": "tide", "arguments": BREST}, {"name": "tide", "arguments": CORK}]


def test_malformed_arguments_stay_as_the_model_wrote_them():
    [call] = message_of(piece(0, "a", "tide", BREST), piece(0, arguments=CORK))["tool_calls"]
    assert call["function"]["arguments"] == BREST + CORK


def test_a_call_keeps_its_signature():
    signed = {"google": {"thought_signature": "c2ln"}}
    [call] = message_of(piece(0, "a", "tide", extra_content=signed), piece(0, arguments=BREST))["tool_calls"]
    assert (call["id"], call["extra_content"]) == ("a", signed)


def test_blocks_of_reasoning_are_joined_up_to_their_signatures():
    blocks = [
        {"type": "thinking", "thinking": "Blue ", "signature": ""},
        {"type": "thinking", "thinking": "and yellow."},
        {"type": "thinking", "thinking": "", "signature": "one"},
        {"type": "thinking", "thinking": "So green.", "signature": "two"},
        {"type": "redacted_thinking", "data": "AA"},
        {"type": "redacted_thinking", "data": "BB"},
    ]
    deltas = [{"thinking_blocks": [each], "provider_specific_fields": {"thinking_blocks": [each]}} for each in blocks]
    message = message_of(*deltas)
    joined = [{"type": "thinking", "thinking": "Blue and yellow.", "signature": "one"}, *blocks[3:]]
    assert message["thinking_blocks"] == message["provider_specific_fields"]["thinking_blocks"] == joined


def test_text_grows_and_a_label_does_not():
    deltas = [
        {"reasoning": text, "channel": "analysis", "reasoning_details": [{"type": "t", "text": text, "format": "v1"}]}
        for text in ("Blue ", "and yellow.")
    ]
    assert message_of(*deltas, {"content": "green", "reasoning": None}) == {
        "role": "assistant",
        "content": "green",
        "reasoning": "Blue and yellow.",
        "channel": "analysis",
        "reasoning_details": [{"type": "t", "text": "Blue and yellow.", "format": "v1"}],
    }


def test_log_probabilities_are_kept_and_other_choices_are_not_mixed_in():
    tokens = [{"token": "gr", "logprob": -0.5}, {"token": "een", "logprob": -0.1}]
    first, second = ({"delta": {"content": each["token"]}, "logprobs": {"content": [each]}} for each in tokens)
    choice = choice_of(first, {"index": 1, "delta": {"content": "teal"}}, second)
    assert (choice["message"]["content"], choice["logprobs"]) == ("green", {"content": tokens})


def whole(message):
    return checked_completion({"choices": [{"message": dict(message)}]})["choices"][0]["message"]


@pytest.mark.parametrize("read", [message_of, whole])
def test_thinking_parts_are_reasoning_and_not_the_answer(read):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Blue and yellow."}]}
    message = read({"content": [thinking, {"type": "text", "text": "gr"}, {"type": "text", "text": "een"}]})
    assert (message["content"], message["reasoning_content"]) == ("green", "Blue and yellow.")


@pytest.mark.parametrize("read", [message_of, whole])
@pytest.mark.parametrize(
    "message",
    [
        {"content": None, "refusal": "I cannot."},
        {"content": [{"type": "refusal", "refusal": "I cannot."}]},
        {"content": "", "provider_specific_fields": {"refusal": "I cannot."}},
    ],
)
def test_a_refusal_in_place_of_content_is_the_answer(read, message):
    assert read(message)["content"] == "I cannot."
