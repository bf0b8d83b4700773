"""The floor: aiohttp and nothing else. It sends each request, compares the answer, and records nothing.

Usage: bare_client.py URL AT_ONCE FILE, where each line of FILE is `[request, expected]`. With a null for
`expected`, the reply is only parsed.
"""

import asyncio
import sys
import time
from pathlib import Path

import aiohttp
import orjson


async def main(url: str, at_once: int, file: Path) -> None:
    totals = {"passed": 0, "input_tokens": 0, "output_tokens": 0}
    with file.open("rb") as lines:

        async def slot(client: aiohttp.ClientSession) -> None:
            for request, expected in map(orjson.loads, lines):
                async with client.post(f"{url}/chat/completions", data=orjson.dumps(request)) as response:
                    if request.get("stream"):
                        *_, reply = [orjson.loads(line[6:]) async for line in response.content if b"{" in line]
                    else:
                        reply = orjson.loads(await response.read())
                if expected is not None:
                    totals["passed"] += reply["choices"][0]["message"]["content"].strip().lower() == expected.lower()
                totals["input_tokens"] += reply["usage"]["prompt_tokens"]
                totals["output_tokens"] += reply["usage"]["completion_tokens"]

        connector, headers = aiohttp.TCPConnector(limit=0), {"Content-Type": "application/json"}
        async with aiohttp.ClientSession(connector=connector, headers=headers) as client:
            started = time.monotonic()
            await asyncio.gather(*(slot(client) for _ in range(at_once)))
            print(orjson.dumps(totals | {"seconds": time.monotonic() - started}).decode())


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3])))
