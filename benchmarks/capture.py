"""What `pact capture` adds to a call and to a stream, and what it takes to make a workspace of a long log."""

import json
import random
import statistics
import sys
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any

import orjson

from benchmarks.endpoint import echo_endpoint
from benchmarks.measuring import PACT, Targets, print_table, require, timed
from benchmarks.task import scratch
from benchmarks.threaded_server import served

WORDS = """my card was charged twice for the parcel that never came and I would like a refund please because it is late
since Monday when your courier left it with a neighbour who has moved so can you tell me where it is now""".split()  # noqa: SIM905
RULES = "Keep to the shop's policy, be exact, and never make up a price, a date or a promise of any kind. " * 10
STEPS = ("Classify the message.", "Extract the order as JSON.", "Write a reply. Today is 2026-03-{:02}.")
PAUSE = 0.05
"""Seconds between the pieces of a stream."""

# The program takes turns between the endpoint and the tap, so that both meet the same machine.
CLIENT = """
import json, os, sys, time
from http.client import HTTPConnection
from urllib.parse import urlsplit

urls = [urlsplit(url) for url in (sys.argv[1], os.environ["OPENAI_BASE_URL"])]
ways = [(HTTPConnection(url.netloc), url.path + "/chat/completions", []) for url in urls]
for body in open(sys.argv[2], "rb"):
    for connection, path, times in ways:
        started = time.monotonic()
        connection.request("POST", path, body, {"Authorization": "Bearer benchmark-0123456789"})
        for line in (reply := connection.getresponse()):
            if line.startswith(b"data: {"):
                times.append(time.monotonic() - json.loads(line[6:])["sent"])
        reply.read()
        if b'"stream"' not in body:
            times.append(time.monotonic() - started)
print(json.dumps([times for _, _, times in ways]))
"""


def requests(count: int) -> Iterator[tuple[dict[str, Any], str]]:
    """Requests of three steps, with their answers. One message in ten has an address, and one in ten names a code."""
    draw = random.Random(0)
    for number in range(count):
        step, order = number % 3, 100_000 + number // 3
        if not step:
            extra = draw.choices(["", f" I am u{order}@example.org.", " The discount code failed."], [8, 1, 1])[0]
            message = f"{' '.join(draw.choices(WORDS, k=30))}, order {order}.{extra}"
            topic = draw.choice(["billing", "shipping", "account"])
        system = f"{STEPS[step].format(1 + number * 28 // count)}\n{RULES}"
        asked = f"Topic: {topic}\nMessage: {message}" if step == 2 else message
        answer = (topic, json.dumps({"order": order}), " ".join(draw.choices(WORDS, k=60)))[step]
        messages = [{"role": "system", "content": system}, {"role": "user", "content": asked}]
        yield {"model": "large", "messages": messages, "temperature": 0}, answer


def added(folder: Path, url: str, bodies: list[dict[str, Any]]) -> tuple[list[float], list[float]]:
    """The milliseconds of each call or piece, straight to the endpoint and through the tap."""
    folder.mkdir()
    (folder / "bodies").write_bytes(b"\n".join(map(orjson.dumps, bodies)))
    program = (sys.executable, "-c", CLIENT, url, "bodies")
    output = timed(PACT, "capture", "--dest", "out", "--upstream", url, "--json", "--", *program, cwd=folder).output
    times, _, result = output.partition("\n")
    require("captured calls", sum(step["calls"] for step in json.loads(result)["steps"]), len(bodies))
    direct, tapped = ([1000 * seconds for seconds in each] for each in json.loads(times))
    return direct, tapped


class SlowStream(BaseHTTPRequestHandler):
    """Sends ten pieces, each with the time at which it left."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n")
        for finish in [*[None] * 9, "stop"]:
            time.sleep(PAUSE)
            chunk = {"choices": [{"delta": {"content": "word "}, "finish_reason": finish}], "sent": time.monotonic()}
            self._send(b"data: %b\n\n" % orjson.dumps(chunk))
        self._send(b"data: [DONE]\n\n")
        self._send(b"")

    def _send(self, piece: bytes) -> None:
        self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))


def time_calls(folder: Path, targets: Targets) -> None:
    bodies = [request for request, _ in requests(1500)]
    with echo_endpoint() as endpoint, served(SlowStream) as url:
        times = {
            "A call": added(folder / "calls", endpoint.url, bodies),
            "A piece of a stream": added(folder / "streams", url, [body | {"stream": True} for body in bodies[:6]]),
        }
    rows = []
    for name, (direct, tapped) in times.items():
        more = [through - straight for straight, through in zip(direct, tapped, strict=True)]
        figures = (*map(statistics.median, (direct, tapped, more)), statistics.quantiles(more, n=20)[-1])
        rows.append((name, *(f"{figure:.2f} ms" for figure in figures)))
        targets.at_most(f"{name}: added, median", statistics.median(more), 2, "{:.2f} ms")
    print_table(("", "Direct", "Captured", "Added, median", "Added, p95"), rows)


def write_log(path: Path, count: int) -> None:
    with path.open("wb") as file:
        for request, answer in requests(count):
            choice = {"message": {"role": "assistant", "content": answer}, "finish_reason": "stop"}
            response = {"choices": [choice], "usage": {"prompt_tokens": 300, "completion_tokens": 30}}
            file.write(orjson.dumps({"request": request, "response": response}) + b"\n")


def time_log(folder: Path, count: int, targets: Targets) -> None:
    write_log(log := folder / "calls.jsonl", count)
    floor = timed(sys.executable, "-c", "import json, sys\nfor line in open(sys.argv[1]): json.loads(line)", log)
    made = timed(PACT, "capture", "--dest", folder / "logged", "--from", log, "--json")
    cases = [sum(step["cases"].values()) for step in made.json["steps"]]
    require("steps and cases", (len(cases), sum(cases)), (3, count))
    print(f"The log has {log.stat().st_size / 2**20:.0f} MiB; {made.seconds / floor.seconds:.0f} times a bare parse.\n")
    targets.at_most(f"{count:,} logged calls", made.seconds, 30 * count / 100_000, "{:.1f} s")
    targets.at_most("Their peak memory", made.peak_mib, 500, "{:.0f} MiB")


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000)
    given, targets = parser.parse_args(), Targets()
    with scratch() as folder:
        time_calls(folder, targets)
        time_log(folder, given.calls, targets)
    targets.conclude()


if __name__ == "__main__":
    main()
