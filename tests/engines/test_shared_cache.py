"""The scheduling of requests onto slots that share one cache. The server is scripted, and a token is one character."""

import asyncio
import json
from os.path import commonprefix

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from pact_grid.tap.faults import UpstreamError
from pact_grid.tap.shared_cache import SharedCache
from pact_grid.tap.upstream import EngineAddress
from tests.support.model_server import completion

SLOTS, CONTEXT = 4, 3000


class Server:
    """Keeps, copies and empties slots as `llama-server` does. An answer to a `long` question takes 1,800 tokens."""

    def __init__(self, disk_is_full=False):
        self.slots, self.files, self.busy, self.disk_is_full = {}, {}, {}, disk_is_full
        self.seen, self.computed, self.most_at_once = [], 0, 0

    async def complete(self, http):
        self.seen.append(request := await http.json())
        slot, question = request["id_slot"], request["messages"][-1]["content"]
        prompt = "".join(map(json.dumps, request["messages"]))
        answer = min(request.get("max_tokens", CONTEXT), 1800 if "long" in question else 5)
        self.computed += len(prompt) - len(commonprefix([prompt, self.slots.get(slot, "")]))  # noqa: RUF071
        self.slots[slot], self.busy[slot] = prompt, (own := {"tokens": len(prompt) + answer})
        self.most_at_once = max(self.most_at_once, len(self.busy))
        if sum(each["tokens"] for each in self.busy.values()) > CONTEXT or "hopeless" in question:
            for each in self.busy.values():
                each["failed"] = True
        await asyncio.sleep(0.03)
        del self.busy[slot]
        if "failed" in own:
            del self.slots[slot]
            return web.json_response({"error": {"code": 500, "message": "Context size has been exceeded."}}, status=500)
        return web.json_response(completion(question, usage=(len(prompt), answer)))

    async def act(self, http):
        slot, action, file = int(http.match_info["slot"]), http.query["action"], (await http.json())["filename"]
        if action == "save" and not self.disk_is_full:
            self.files[file] = self.slots.get(slot, "")
        elif action != "save":
            self.slots.pop(slot, None)
            if file in self.files and sum(map(len, (*self.slots.values(), self.files[file]))) <= CONTEXT:
                self.slots[slot] = self.files[file]
        return web.json_response({})


def ask(server, *runs, at_once=SLOTS, **settings):
    """Each run has conversations of a system message and questions. It gives the last run's last answers."""

    async def converse(cache, gate, system, *questions):
        messages = [{"role": "system", "content": system}] if system else []
        for question in questions:
            messages.append({"role": "user", "content": question})
            async with gate:
                response = await cache.send(json.dumps({"messages": messages, **settings}).encode())
            messages.append({"role": "assistant", "content": "Yes."})
        return response["choices"][0]["message"]["content"]

    async def every():
        app = web.Application()
        app.add_routes([web.post("/v1/chat/completions", server.complete), web.post("/slots/{slot}", server.act)])
        async with TestServer(app) as listening, asyncio.timeout(30):
            address = EngineAddress(str(listening.make_url("/v1")), "m", str(id(server)))
            for run in runs:
                cache, gate = SharedCache(address, 30, SLOTS, CONTEXT), asyncio.Semaphore(at_once)
                try:
                    answers = await asyncio.gather(*(converse(cache, gate, *each) for each in run))
                finally:
                    await cache.close()
        return answers

    return asyncio.run(every())


def cells(*systems):
    return [(system, f"{number}?") for system in systems for number in range(8)]


def test_each_prefix_is_computed_once_for_all_slots_and_for_later_runs():
    first, second = cells("a" * 600, "b" * 600), cells("c" * 600, "a" * 600)

    answers = ask(server := Server(), first, second, temperature=0, max_tokens=8)

    assert answers == [question for _, question in second]
    assert server.computed < 4 * 600
    assert server.most_at_once == SLOTS


@pytest.mark.parametrize(("system", "at_once"), [("a" * 600, 1), ("", SLOTS)], ids=["alone", "short"])
def test_nothing_is_sent_ahead_or_saved_for_one_request_at_a_time_or_a_short_prefix(system, at_once):
    ask(server := Server(), [(system, letter) for letter in "abcdefgh"], at_once=at_once)

    assert (len(server.seen), server.files) == (8, {})


def test_prompts_that_do_not_fit_together_take_turns():
    ask(server := Server(), [("a", "?")], [(letter * 1100, "?") for letter in "abcdef"], max_tokens=8)

    assert (len(server.seen), server.most_at_once) == (7, 2)


def test_conversations_that_outnumber_the_slots_go_on_from_where_they_were():
    ask(server := Server(), [(letter * 500, *"12345") for letter in "abcdefgh"], max_tokens=8)

    assert server.computed < 0.6 * 8 * 5 * 500


def test_a_later_turn_goes_before_the_conversations_that_have_not_begun():
    conversations = [(f"{number:02}" * 600, "1", "2") for number in range(30)]

    ask(server := Server(), [("a", "?")], conversations, at_once=30, max_tokens=8)

    assert server.computed < 1.25 * 30 * 1250


def test_answers_that_overfill_the_cache_are_drawn_again_with_the_same_seed_until_they_fit():
    prompts = [("", f"long {number}") for number in range(6)]

    assert ask(server := Server(), prompts, temperature=1) == [question for _, question in prompts]
    assert len(server.seen) > 6
    assert len({(request["messages"][-1]["content"], request["seed"]) for request in server.seen}) == 6
    assert len({request["seed"] for request in server.seen}) == 6


def test_a_request_that_finds_no_room_alone_is_the_servers_fault():
    with pytest.raises(UpstreamError, match="Context size"):
        ask(Server(), [("", "hopeless")])


def test_a_server_that_cannot_save_a_prompt_still_answers_all():
    assert ask(Server(disk_is_full=True), prompts := cells("a" * 600)) == [question for _, question in prompts]
