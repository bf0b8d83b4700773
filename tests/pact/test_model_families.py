"""An answer apart from each family's reasoning and end tokens, and arguments that are encoded twice."""

import json

import pytest

from pact.harness.reasoning import answer_in, split_reply
from pact.harness.replies import arguments_in, encoded_once

REASONING = [
    ("<think>", "</think>"),
    ("[THINK]", "[/THINK]"),
    ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
    ("<|start|>assistant<|channel|>analysis<|message|>", "<|end|><|channel|>final <|constrain|>json<|message|>"),
    ("analysisWe ", "assistantfinal"),
    ("<|channel>thought\n", "<channel|>"),
    ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>"),
    ("<|begin_of_thought|>", "<|end_of_thought|>\n\n<|begin_of_solution|>"),
    ("<seed:think>", "</seed:think>"),
    ("◁think▷", "◁/think▷"),
    ("<thinking>", "</thinking>"),
    ("<thought>", "</thought>"),
    ("<reasoning>", "</reasoning>"),
]


@pytest.mark.parametrize(("opening", "closing"), REASONING)
def test_reasoning_is_no_part_of_the_answer_whether_it_closes_or_is_cut_off(opening, closing):
    reasoning = f"\n{opening}guess Lyon{closing}\n"

    assert split_reply(f"{reasoning}Paris") == (reasoning, "Paris")
    assert answer_in(f"{opening}guess Lyon") == ""


@pytest.mark.parametrize(
    "reply",
    [
        "Lyon?[/THINK]Paris",
        "Lyon?<|end|><|start|>assistant<|channel|>final<|message|>Paris<|return|>",
        "<|channel|>final<|message|>Paris",
        "<think>Lyon?</think>\n<think>Nice?</think>Paris",
        "analysisLyon?assistantfinalParis",
        "Here is my thought process: Lyon? Here is my response: Paris",
        "<|START_RESPONSE|>Paris<|END_RESPONSE|><|END_OF_TURN_TOKEN|>",
        "<think>Lyon?</think><|begin_of_box|>Paris<|end_of_box|>",
        "Paris</s>",
        "Paris </s>\n",
        "Paris</s></s>",
        "Paris<|im_end|>\n<|endoftext|>",
        "Paris<|endoftext|><|im_end|>",
        "Paris<|eot_id|>",
        "Paris<end_of_turn>\n<eos>",
        "Paris<|end|>",
        "Paris<\uff5cend▁of▁sentence\uff5c>",
        "<think>Lyon?</think>Paris<|im_end|>",
        "Paris<|im_end|>\n<|im_start|>user\nOr Lyon?<|im_end|>",
    ],
)
def test_only_the_answer_is_left(reply):
    assert answer_in(reply) == "Paris"


@pytest.mark.parametrize(
    "reply",
    [
        "<s>Lyon</s>",
        'Not <s class="wrong">Lyon</s>',
        "A turn ends with <|im_end|> in that format.",
        "<|im_start|>user\nHi<|im_end|>",
        "Mistral writes [THINK] and [/THINK].",
        "analysis of the data shows Paris",
        "Here is my thought process: it is Paris.",
        "Paris <thinking>surely</thinking>",
        " [1, 2]\n",
    ],
)
def test_an_answer_that_only_looks_like_marks_stays_whole(reply):
    assert answer_in(reply) == reply


def test_only_a_token_that_closes_nothing_ends_the_turn():
    assert answer_in("<s>Lyon</s></s>") == "<s>Lyon</s>"


@pytest.mark.parametrize(
    ("asked", "reply"),
    [("Begin with <reasoning> tags.", "<reasoning>Hm.</reasoning> Paris"), ("Add </s> to: Paris", "Paris</s>")],
)
def test_marks_that_the_prompt_asks_for_are_part_of_the_answer(asked, reply):
    assert answer_in(reply, [{"role": "user", "content": asked}]) == reply


def test_arguments_that_are_encoded_twice_are_their_object_and_no_other_string_is():
    once = '{"city": "Zürich"}'

    assert (arguments_in(json.dumps(once)), encoded_once(json.dumps(once))) == ({"city": "Zürich"}, once)
    for other in ('"Zürich"', '""', '"[1]"', json.dumps(f'{{"id": {2**70}}}')):
        assert (arguments_in(other), encoded_once(other)) == (None, other)
