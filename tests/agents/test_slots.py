"""`answer: slots`: the examples choose the tool, and its arguments are found in the user's words."""

import json

import pytest

from pact.harness.neighbours import Neighbours
from pact.harness.slots import MOST_WORDS, is_copied
from pact.ir.learning import Example
from tests.support.commands import workspace, write
from tests.support.embedder import WordEmbedder
from tests.support.grids import run
from tests.support.scripts import answers

TRIPS = [("Oslo", "Bergen", 2), ("New York", "Lima", 4), ("Cork", "San Juan", 3), ("Graz", "Turin", 12)]
PAYMENTS = [("Bo", 20), ("Cy", 12.5), ("Di", 300), ("Ed", 45), ("Flo", 9.99)]


def call(text, name, output="", **arguments):
    return Example(input=text, output=output, tool_calls=[{"name": name, "arguments": arguments}])


BOOKINGS = [
    call(f"book {seats} seats from {start} to {end}", "book", f"Off to {end}!", start=start, end=end, seats=seats)
    for start, end, seats in TRIPS
]


def filled(examples, question, similarities=None):
    return Neighbours(tuple(examples), similarities or [0.5] * len(examples)).answer("slots", question)


@pytest.mark.parametrize(
    ("question", "arguments"),
    [
        ("book 7 seats from La Paz to Perth", {"start": "La Paz", "end": "Perth", "seats": 7}),
        ("book 2 seats from Bergen to Oslo", {"start": "Bergen", "end": "Oslo", "seats": 2}),
        ("book 1 seats to São  Paulo", {"end": "São  Paulo", "seats": 1}),
        ("book seats from Kiel to Ulm", {"start": "Kiel", "end": "Ulm"}),
        ("", {}),
    ],
)
def test_values_come_from_the_question_and_never_from_an_example(question, arguments):
    answer, _ = filled(BOOKINGS, question)

    assert [(each.name, each.arguments) for each in answer.tool_calls] == [("book", arguments)]
    assert answer.output == ""


@pytest.mark.parametrize("amount", ["1,200", "1,200.50", "1.200,50", "12,50", ".5", "1 200", "fifty", "2k"])
def test_a_number_that_json_would_not_read_is_left_out_whole_and_with_no_confidence(amount):
    paid = [call(f"pay {sum_} euros to {name}", "pay", amount=sum_, to=name) for name, sum_ in PAYMENTS]

    answer, margin = filled(paid, f"pay {amount} euros to Ada")

    assert (answer.tool_calls[0].arguments, margin) == ({"to": "Ada"}, 0)
    assert filled(paid, "pay 7.25 euros to Ada")[0].tool_calls[0].arguments == {"amount": 7.25, "to": "Ada"}


@pytest.mark.parametrize(("how", "proven"), [("slots", True), ("nearest", False)])
def test_the_tools_result_is_the_answer_and_only_equal_calls_are_a_constant_one(
    tmp_path, serve, monkeypatch, command, how, proven
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    called = json.dumps([{"name": "pay", "arguments": {"to": "Bo"}}])
    cases = [{"input": "pay Bo", "expected_tools": called, "split": "train"}]
    cases += [{"input": f"pay Cy{number}", "expected_tools": "pay", "split": "test"} for number in range(12)]
    tools = {"pay": {"canned": "Paid.", "parameters": {"to": "string"}}}
    agent, server = {"examples": {"nearest": 4, "answer": how}, "tools": tools}, serve()
    models, suite = {"m": server.url, "e": WordEmbedder(server).entry}, {"checks": ["tool_called"], "min_score": 0.5}
    workspace(tmp_path, models, cases, agent, suite, matrix={"models": ["m"]})
    write(tmp_path, {"models/embedder.txt": "e"})

    for reused in (0, 12):
        (cell,) = run(tmp_path).cells
        assert (cell.score, cell.flags, cell.proven, cell.reused) == (1, {}, proven, reused)
    assert set(answers(tmp_path)) == {"Paid."}
    assert command("keygen", "-o", key := tmp_path / "key").code == command("seal", "--key", key).code == 0
    assert command("verify", "--trust", f"{key}.pub").code == 0


def test_the_tool_and_what_is_not_copied_are_voted_on():
    weather = [call(f"how warm is {city}", "weather", city=city, unit="celsius") for city in ("Oslo", "Lima", "Cork")]

    answer, _ = filled([*weather, *BOOKINGS], "how warm is Perth", [0.9] * 3 + [0.5] * 4)

    assert [(each.name, each.arguments) for each in answer.tool_calls] == [
        ("weather", {"city": "Perth", "unit": "celsius"})
    ]


def test_each_of_several_calls_gets_its_own_values():
    both = [
        Example(input=f"rain in {a} and in {b}", tool_calls=[{"name": "rain", "arguments": {"at": c}} for c in (a, b)])
        for a, b, _ in TRIPS
    ]

    answer, _ = filled(both, "rain in Kiel and in Ulm")

    assert [each.arguments for each in answer.tool_calls] == [{"at": "Kiel"}, {"at": "Ulm"}]


def test_a_json_answer_says_that_a_field_has_no_value_as_the_examples_do():
    rows = [(f"order {n} for {name} is late", n, name) for name, _, n in TRIPS] + [("order 9 is late", 9, None)]
    examples = [Example(input=text, output=json.dumps({"order": n, "name": name})) for text, n, name in rows]

    assert json.loads(filled(examples, "order 31 for Ada is late")[0].output) == {"order": 31, "name": "Ada"}
    assert json.loads(filled(examples, "order 31 is late")[0].output) == {"order": 31, "name": None}


def test_a_script_without_spaces_is_read_by_characters():
    examples = [call(f"{city}的天气怎么样", "weather", city=city) for city in ("北京", "上海", "哈尔滨")]

    assert filled(examples, "广州的天气怎么样")[0].tool_calls[0].arguments == {"city": "广州"}


def test_a_word_keeps_the_marks_on_its_letters():
    assert is_copied("दिल्ली", "दिल्ली में मौसम") and not is_copied("दिल", "दिल्ली में मौसम")
    assert not is_copied("Sa", "rain in Sa\u0303o Paulo")


def test_a_message_that_can_be_read_in_two_ways_has_a_small_margin():
    either = [call(f"play {name}", "play", **{slot: name}) for slot, name in [("album", "Blue"), ("track", "Help")]]

    assert filled(either, "play Yesterday")[1] == 0
    assert filled(BOOKINGS, "book 7 seats from Kiel to Ulm")[1] > 0.9


def test_a_message_past_the_limit_gets_no_answer():
    assert filled(BOOKINGS, "seats " * MOST_WORDS)
    assert filled(BOOKINGS, "seats " * (MOST_WORDS + 1)) is None


def test_a_run_fills_slots_and_a_model_is_shown_only_a_few_examples(tmp_path, serve, command, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / ".cache"))
    asked = []
    server = serve(lambda request: asked.append(request) or '{"city": "none"}')
    rows = [(f"rain in {city}", city, "train") for _, city, _ in TRIPS]
    rows += [("rain in Kiel", "Kiel", "test"), ("rain " * (MOST_WORDS + 1), "none", "test")]
    cases = [{"input": text, "expected": json.dumps({"city": city}), "split": split} for text, city, split in rows]
    agent = {"examples": {"nearest": 4, "answer": "slots", "show": 1}, "escalate": {"below": 0.5}}
    workspace(tmp_path, {"m": server.url, "e": WordEmbedder(server).entry}, cases, agent, matrix={"models": ["m"]})
    write(tmp_path, {"models/embedder.txt": "e"})

    (cell,) = run(tmp_path).cells

    assert (cell.score, cell.escalated, answers(tmp_path)) == (1, 0.5, ['{"city": "Kiel"}', '{"city": "none"}'])
    assert [sum(each["role"] == "assistant" for each in request["messages"]) for request in asked] == [1]
    assert command("keygen", "-o", key := tmp_path / "key").code == command("seal", "--key", key).code == 0
    assert command("verify", "--trust", f"{key}.pub").code == 0
