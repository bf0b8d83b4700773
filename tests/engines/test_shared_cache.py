"""The scheduling of requests onto slots that share one cache. The server is scripted, and a token is 3 characters."""

import asyncio
import json

import pytest

from pact_grid.tap.faults import UpstreamError, fault_for
from pact_grid.tap.shared_cache import SharedCache
from pact_grid.tap.upstream import Upstream
from tests.support.model_server import completion

SLOTS, CONTEXT = 4, 1000
FULL = '{"error": {"code": 500, "message": "Context size has been exceeded."}}'


class Server(Upstream):
    """Like `llama-server`, it fails all requests when their answers fill its cache. `long` ones take 600 tokens."""

    name = "m"

    def __init__(self, takes_n=True):
        self.seen, self.busy, self.loads, self.takes_n = [], [], [], takes_n

    async def send(self, body):
        self.seen.append(request := json.loads(body))
        if "n" in request and (self.busy or not self.takes_n):
            raise UpstreamError("request", "no")
        question = request["messages"][-1]["content"]
        self.busy.append(own := {"tokens": min(request.get("max_tokens", 9999), 600 if "long" in question else 5)})
        self.loads.append(len(self.busy))
        if sum(each["tokens"] for each in self.busy) > CONTEXT or "hopeless" in question:
            for each in self.busy:
                each["failed"] = True
        for _ in range(5):
            await asyncio.sleep(0)
        self.busy = [each for each in self.busy if each is not own]
        if "failed" in own:
            raise fault_for(500, FULL, {})
        return completion(question, usage=(len(json.dumps(request["messages"])) // 3, own["tokens"]))

    async def close(self):
        pass

    def primed(self):
        return [(request["messages"][0]["content"], request["n"]) for request in self.seen if "n" in request]


def ask(server, prompts, at_once=SLOTS, **settings):
    """The answers to pairs of a system message and a question."""

    async def one(cache, gate, system, question):
        messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
        async with gate:
            response = await cache.send(json.dumps({"messages": messages, **settings}).encode())
        return response["choices"][0]["message"]["content"]

    async def every():
        cache, gate = SharedCache(server, SLOTS, CONTEXT), asyncio.Semaphore(at_once)
        return await asyncio.wait_for(asyncio.gather(*(one(cache, gate, *prompt) for prompt in prompts)), 10)

    return asyncio.run(every())


def cells(*systems):
    return [(system, f"{number}?") for system in systems for number in range(10)]


@pytest.mark.parametrize("at_once", [2, SLOTS])
def test_each_cells_prefix_is_computed_once_for_all_slots_which_then_work_together(at_once):
    systems = ["a" * 2400, "b" * 600, "b" * 600 + "c" * 1500]

    answers = ask(server := Server(), prompts := cells(*systems), at_once, temperature=0, max_tokens=8)

    assert answers == [question for _, question in prompts]
    assert server.primed() == [(system, SLOTS) for system in systems]
    assert max(server.loads) == at_once and server.loads.count(at_once) >= 6


@pytest.mark.parametrize(("system", "at_once"), [("a" * 2400, 1), ("short", SLOTS)])
def test_nothing_is_sent_ahead_for_one_request_at_a_time_or_a_short_prefix(system, at_once):
    ask(server := Server(), cells(system), at_once)

    assert (len(server.seen), max(server.loads)) == (10, at_once)


def test_prompts_that_do_not_fit_together_take_turns():
    ask(server := Server(), [(letter * 1100, "?") for letter in "abcdef"], max_tokens=8)

    assert (len(server.seen), max(server.loads)) == (6, 2)


def test_answers_that_overfill_the_cache_are_drawn_again_with_the_same_seed_until_they_fit():
    prompts = [("", f"long {number}") for number in range(6)]

    assert ask(server := Server(), prompts, temperature=1) == [question for _, question in prompts]
    assert len(server.seen) > 6
    assert len({(request["messages"][1]["content"], request["seed"]) for request in server.seen}) == 6
    assert len({request["seed"] for request in server.seen}) == 6


def test_a_request_that_finds_no_room_alone_is_the_servers_fault():
    with pytest.raises(UpstreamError, match="Context size"):
        ask(Server(), [("", "hopeless"), ("", "other")])


def test_a_server_that_cannot_copy_a_prompt_to_its_slots_still_answers_all():
    assert ask(Server(takes_n=False), prompts := cells("a" * 2400)) == [question for _, question in prompts]
