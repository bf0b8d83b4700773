"""A GEPA campaign's wall time on a slow endpoint, against `gepa.optimize` alone for as many rollouts.

The target knows a topic's queue once its instructions name it, and each reflection teaches it one more topic. So both
searches gain in every round, and neither ends before its budget does.
"""

import asyncio
import csv
import json
import re
import sys
from argparse import ArgumentParser
from collections import Counter
from pathlib import Path

from aiohttp import web

from benchmarks.measuring import PACT, Targets, print_table, require, timed
from benchmarks.task import AT_ONCE, SETTINGS, scratch

INSTRUCTIONS = "Name the queue for the message."
TOPICS = 50
CASES_PER_TOPIC = {"train": 2, "validation": 1, "test": 1}


def reply(model: str, messages: list[dict[str, str]]) -> str:
    first, last = messages[0]["content"], messages[-1]["content"]
    known = set(re.findall(r"rule-(\d+)", first))
    if model == "target":
        topic = re.findall(r"topic-(\d+)", last)[0]
        return f"queue-{topic}" if topic in known else "unknown"
    known |= set([topic for topic in re.findall(r"topic-(\d+)", last) if topic not in known][:1])
    return f"```\n{INSTRUCTIONS} {' '.join(f'rule-{topic}' for topic in sorted(known))}\n```"


def write_workspace(root: Path, url: str) -> Path:
    """Gives the file of cases."""
    models = {
        name: {"endpoint": url, "name": name, "context": 8192, "limits": {"concurrency": AT_ONCE}}
        for name in ("target", "reflector")
    }
    agent = {"instructions": INSTRUCTIONS, "model": "target", "settings": SETTINGS, "contract": {"evals": ["main"]}}
    files = {
        "workspace.yaml": {"name": "benchmark", "models": {"catalog": models, "optimizer": "reflector"}},
        "agents/router/agent.yaml": agent,
        "evals/main/suite.yaml": {"checks": ["contains"], "min_score": 0.9},
    }
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(json.dumps(content))
    with (cases := root / "evals/main/cases.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(("input", "expected", "split"))
        for split, count in CASES_PER_TOPIC.items():
            for number in range(count * TOPICS):
                topic = f"{number % TOPICS:02}"
                writer.writerow((f"Message {number} of {split}, on topic-{topic}.", f"queue-{topic}", split))
    return cases


async def measure(budget: int, latency: float) -> None:
    calls = Counter[str]()

    async def complete(http: web.Request) -> web.Response:
        request = await http.json()
        calls[request["model"]] += 1
        await asyncio.sleep(latency)
        message = {"role": "assistant", "content": reply(request["model"], request["messages"])}
        choices = [{"index": 0, "finish_reason": "stop", "message": message}]
        usage = {"prompt_tokens": 20, "completion_tokens": 10, "total_tokens": 30}
        return web.json_response({"id": "slow", "created": 0, "model": "slow", "choices": choices, "usage": usage})

    app = web.Application()
    app.router.add_post("/v1/chat/completions", complete)
    await (runner := web.AppRunner(app, access_log=None)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=1024).start()
    url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    with scratch() as folder:
        cases = write_workspace(folder, url)
        ours = await asyncio.to_thread(
            timed, PACT, "optimize", folder, "--optimizer", "gepa", "--budget", budget, "--json"
        )
        our_calls = calls.copy()
        require("accepted", ours.json["accepted"], True)
        calls.clear()
        command = (sys.executable, "-P", Path(__file__).with_name("gepa_alone.py"), cases, INSTRUCTIONS)
        env = {"OPENAI_API_BASE": url, "OPENAI_API_KEY": "none", "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
        theirs = await asyncio.to_thread(timed, *command, our_calls["target"], cwd=folder, env=env)
    await runner.cleanup()
    our_topics, their_topics = (
        round(score * TOPICS) for score in (ours.json["after"]["score"], float(theirs.output.split()[-1]))
    )
    print_table(
        ("", "Rollouts", "Reflections", "Seconds", "Topics learned"),
        (
            (name, seen["target"], seen["reflector"], f"{run.seconds:.1f}", topics)
            for name, seen, run, topics in (
                ("`pact optimize`", our_calls, ours, our_topics),
                ("`gepa.optimize`", calls, theirs, their_topics),
            )
        ),
    )
    targets = Targets()
    # GEPA's own budget is soft, so it makes a few more rollouts than it was asked to.
    ratio = ours.seconds / our_calls["target"] / (theirs.seconds / calls["target"])
    targets.at_most("Time per rollout, against `gepa.optimize`", ratio, 0.3, "{:.2f}×")
    targets.at_least("Topics learned, against `gepa.optimize`", our_topics / their_topics, 1, "{:.2f}×")
    targets.conclude()


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--budget", type=int, default=1500)
    parser.add_argument("--latency", type=float, default=0.3, help="in seconds, of every call")
    options = parser.parse_args()
    asyncio.run(measure(options.budget, options.latency))


if __name__ == "__main__":
    main()
