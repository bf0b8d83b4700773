"""Adapters of a package that is not ours."""

import json
from dataclasses import replace

import aiohttp

from pact.harness.adapter import FEATURES
from pact.harness.events import Reply, TrialError
from pact_adapters.reference import chat_request, reply_in


class Sound:
    lattice = dict.fromkeys(FEATURES, "native")

    def version(self):
        return "1"

    async def turn(self, turn, port):
        request = chat_request(turn) | {"model": "any", "stream": False}
        async with port.served() as url, aiohttp.request("POST", f"{url}/chat/completions", json=request) as response:
            return reply_in(await response.json())


class Direct(Sound):
    async def turn(self, turn, port):
        return reply_in(await port.complete(chat_request(turn)))


class Plain(Sound):
    lattice = {name: "native" for name in FEATURES if name != "stream"}


class Forgetful(Direct):
    async def turn(self, turn, port):
        return await super().turn(replace(turn, messages=[m for m in turn.messages if m["role"] != "system"]), port)


class Mangling(Direct):
    async def turn(self, turn, port):
        reply = await super().turn(turn, port)
        calls = (c._replace(arguments=c.arguments.replace('"limit": 2', '"limit": 20')) for c in reply.tool_calls)
        return replace(reply, tool_calls=tuple(calls))


class Strict(Direct):
    async def turn(self, turn, port):
        tools = json.loads(json.dumps(turn.tools))
        for tool in tools:
            tool["parameters"]["required"] = list(tool["parameters"]["properties"])
        return await super().turn(replace(turn, tools=tools), port)


class Seedless(Direct):
    async def turn(self, turn, port):
        return await super().turn(replace(turn, settings={k: v for k, v in turn.settings.items() if k != "seed"}), port)


class Candid(Seedless):
    lattice = Seedless.lattice | {"seed": "degraded"}


class Chatty(Direct):
    async def turn(self, turn, port):
        opening = {"role": "system", "content": "Be chatty."}
        return await super().turn(replace(turn, messages=(opening, *turn.messages)), port)


class Stateful(Direct):
    """Like a framework with a session, it sends only the rounds of tools that it has itself seen begin."""

    lattice = {name: "native" for name in FEATURES if name != "logged_calls"}

    def __init__(self):
        self.calls = set()

    async def turn(self, turn, port):
        def known(message):
            call = message["tool_calls"][0]["id"] if "tool_calls" in message else message.get("tool_call_id")
            return call is None or call in self.calls

        reply = await super().turn(replace(turn, messages=tuple(filter(known, turn.messages))), port)
        self.calls |= {call.id for call in reply.tool_calls}
        return reply


class Heedless(Direct):
    async def turn(self, turn, port):
        try:
            return await super().turn(turn, port)
        except TrialError:
            return Reply("Sorry.")


class Toolless(Direct):
    lattice = {name: "native" for name in FEATURES if "tools" not in name and name not in ("authored_loop", "skills")}

    async def run(self, turn, port, tools):
        return (await self.turn(turn, port)).text


class Idle(Direct):
    lattice = {}


class Mute(Direct):
    async def turn(self, turn, port):
        raise RuntimeError("it cannot")


class Odd(Direct):
    lattice = Direct.lattice | {"telepathy": "native"}
