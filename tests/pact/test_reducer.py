import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pact.harness.drivers import replay, run_live
from pact.harness.events import Cancelled, Replied, Reply, Started, event_data, event_from
from pact.harness.reducer import Reducer, State
from pact.ir.strategy_builder import strategy_of, variant_of
from tests.support.loading import faults, loaded

REVIEWED = """
start: draft
output: "{{ draft.text }}"
nodes:
  draft:
    next: [{to: review}]
  review:
    prompt: Does "{{ draft.text }}" answer "{{ input }}"?
    next:
      - {to: end, when: review.text == "yes"}
      - {to: draft}
"""


def reducer_for(root, **agent):
    found = loaded(root, {"workspace.yaml": {"agents": {"bot": agent}}, "loops/reviewed.yaml": REVIEWED})
    return Reducer(strategy_of(found.workspace, "bot", variant_of(found.workspace, "bot", "base"), found.profile))


def play(reducer, replies, repeat=0):
    script, calls, events = iter(replies), [], []

    async def perform(call):
        calls.append(call)
        reply = next(script)
        return Replied(reply if isinstance(reply, Reply) else Reply(reply), id=call.id)

    past = replay(reducer, Started("2+2", repeat), ())
    return asyncio.run(run_live(reducer, past, perform, events.append, lambda: None)), calls, events


def test_examples_are_earlier_turns_and_each_repeat_has_its_own_seed(tmp_path):
    reducer = reducer_for(tmp_path, instructions="Add.", examples=[{"input": "1+1", "output": 2}], settings={"seed": 5})

    answer, (call,), _ = play(reducer, ["4"], repeat=2)

    said = [(message["role"], message["content"]) for message in call.turn.messages]
    assert said == [("system", "Add."), ("user", "1+1"), ("assistant", "2"), ("user", "2+2")]
    assert (answer.text, call.turn.settings["seed"]) == ("4", 7)


def test_an_authored_graph_goes_round_until_its_condition_holds(tmp_path):
    answer, calls, _ = play(reducer_for(tmp_path, loop="reviewed"), ["5", "no", "4", "<think>hm</think>yes"])

    assert (answer.text, answer.flags) == ("4", ())
    assert calls[3].turn.messages[-1] == {"role": "user", "content": 'Does "4" answer "2+2"?'}


def test_a_loop_that_never_ends_gives_no_answer(tmp_path):
    answer, calls, _ = play(reducer_for(tmp_path, loop="reviewed", max_steps=5), ["4", "no"] * 9)

    assert (answer.text, answer.ended, answer.flags, len(calls)) == ("", "max_steps", ("max-steps",), 5)


def test_replaying_the_record_gives_the_same_requests_and_answer(tmp_path):
    answer, calls, events = play(reducer_for(tmp_path, loop="reviewed"), ["5", "no", Reply("4", reasoning="r"), "yes"])

    recorded = [event_from(event_data(event)) for event in events]

    assert recorded == events
    again = replay(reducer_for(tmp_path, loop="reviewed"), Started("2+2"), recorded)
    assert (again.steps, again.answer) == (calls, answer)


def test_a_state_can_be_used_again_and_gives_the_same_effects(tmp_path):
    reducer = reducer_for(tmp_path, loop="reviewed")
    drafted, _ = reducer.reduce(reducer.reduce(State(), Started("2+2"))[0], Replied(Reply("4")))

    endings = [reducer.reduce(drafted, Replied(Reply(review), id=1))[1] for review in ("yes", "no", "yes")]

    assert endings[0] == endings[2] != endings[1]
    assert endings[0][0].answer.text == "4"


@given(order=st.permutations(range(5)))
def test_branches_give_the_same_answer_in_whatever_order_they_end(tmp_path_factory, order):
    reducer = reducer_for(tmp_path_factory.mktemp("bot"), loop="self-consistency", settings={"seed": 1})
    events = [Replied(Reply("ABBAC"[n]), id=n, seconds=n) for n in order]

    past = replay(reducer, Started("?"), events)

    assert (past.answer.text, past.answer.seconds) == ("A", 4)
    assert len({step.turn.settings["seed"] for step in past.steps}) == 5


def test_cancellation_is_an_event_and_later_events_change_nothing(tmp_path):
    events = [Replied(Reply("4")), event_from(event_data(Cancelled(id=-1))), Replied(Reply("4"), id=1)]

    answer = replay(reducer_for(tmp_path, loop="self-consistency"), Started("2+2"), events).answer

    assert (answer.text, answer.ended, answer.flags) == ("", "cancelled", ("cancelled",))


def test_a_loop_that_stands_still_is_a_cycle_and_one_that_moves_is_not(tmp_path):
    reducer = reducer_for(tmp_path, loop="reviewed", max_steps=99, budget={"repeats": 3})

    stuck, calls, _ = play(reducer, ["5", "no"] * 50)
    moving, *_ = play(reducer, [*(text for n in range(9) for text in (str(n), "no")), "4", "yes"])

    assert (stuck.ended, moving.ended) == ("cycle", "answered")
    assert len(calls) < 10


@pytest.mark.parametrize(
    ("reply", "text", "flags"),
    [
        (Reply("\n<think>5?</think>\n\n4"), "4", ()),
        (Reply("5?</think>4"), "4", ()),
        (Reply("4", reasoning="5?"), "4", ()),
        (Reply("Write <think> and </think>."), "Write <think> and </think>.", ()),
        (Reply("<think>maybe 4", "length"), "", ("cut-off",)),
        (Reply("<think>4</think>"), "", ("empty",)),
    ],
)
def test_reasoning_is_recorded_and_is_no_part_of_the_answer(tmp_path, reply, text, flags):
    answer, _, (event,) = play(reducer_for(tmp_path), [reply])

    assert (answer.text, answer.flags, event.reply) == (text, flags, reply)


@pytest.mark.parametrize(
    ("right", "wrong", "rule"),
    [
        ("to: review", "to: reveiw", "unknown-node"),
        ("review.", "reveiw.", "unknown-node"),
        ("==", "=", "bad-expression"),
        ("to: end", "to: draft", "endless-loop"),
        ("    prompt:", "    ref: tool\n    prompt:", "invalid-value"),
        ("    prompt:", "    set: {count: '1'}\n    prompt:", "unknown-node"),
    ],
)
def test_a_fault_in_a_graph_is_found_before_it_runs(tmp_path, right, wrong, rule):
    files = {"agents/bot.yaml": "loop: reviewed", "loops/reviewed.yaml": REVIEWED.replace(right, wrong)}

    assert [(fault.place.file, fault.rule) for fault in faults(tmp_path, files)] == [("loops/reviewed.yaml", rule)]
