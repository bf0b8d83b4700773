"""Seeded kills, outages and full disks, after which a run, campaign or capture ends as an undisturbed one does.

PACT_SOAK_SEEDS is the number of seeds. They mostly wait, so `-n 3` suits them. One in eight starts a Ray.
"""

import json
import os
import random
import re
import sys
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from tests.cluster.loopback import LoopbackCluster
from tests.soak.saboteur import HARMS, MOST_GAP, SLACK, Saboteur
from tests.support.campaigns import colours, learns_from_examples
from tests.support.commands import pact, wait_until, workspace
from tests.support.files import write
from tests.support.grids import all_logs, results, times_graded, two_in_three
from tests.support.model_server import question

pytestmark = pytest.mark.soak
SEEDS = range(int(os.environ.get("PACT_SOAK_SEEDS", "12")))
CASES = HARMS * (MOST_GAP + SLACK) + 12
"""Enough that work is left at the last harm."""
LIMITS = {"concurrency": 2, "retries": 1}
PROGRAM = """
import http.client, json, os, sys

def ask(system, user):
    _, _, host, path = os.environ["OPENAI_BASE_URL"].split("/", 3)
    body = dict(model="big", messages=[dict(role="system", content=system), dict(role="user", content=user)])
    server = http.client.HTTPConnection(host)
    server.request("POST", f"/{path}/chat/completions", json.dumps(body))
    answer = json.load(server.getresponse())["choices"][0]["message"]["content"]
    with open("received.txt", "a") as received:
        print(answer, file=received)
    return answer

for ticket in sys.argv[1:]:
    team = ask("Route the ticket to a team.", ticket)
    ask("Extract the number of the order.", ticket)
    ask("Write a short, kind reply.", f"Team: {team}\\nTicket: {ticket}")
"""


def a_run(saboteur, url, weights, ray="off"):
    served = weights(delay=0.01) | {"limits": LIMITS}
    saboteur.script, saboteur.hold = two_in_three, Path(served["weights"], "hold")
    root = workspace(saboteur.root, {"served": served, "hosted": {"endpoint": url, "limits": LIMITS}}, CASES)
    report = saboteur.to_the_end(*(("grid", verb, "--ray", ray, "--json") for verb in ("run", "resume")))
    assert list(times_graded(root).values()) == [1] * 2 * CASES
    assert [cell["passed"] for cell in report["cells"]] == [CASES, CASES * 2 // 3]
    return results(report)


def a_run_on_a_cluster(saboteur, url, weights):
    with closing(LoopbackCluster({"include_dashboard": False}, saboteur.env, saboteur.root.parent / "python")) as nodes:
        saboteur.cluster = nodes
        saboteur.add_node()
        return a_run(saboteur, url, weights, nodes.address)


def a_campaign(saboteur, url, weights, ray="off"):
    saboteur.script = learns_from_examples
    root = colours(saboteur.root, {"m": {"endpoint": url, "limits": LIMITS | {"concurrency": 4}}})
    campaign = saboteur.to_the_end(("optimize", "--optimizer", "random", "--budget", 2000, "--ray", ray, "--json"))
    assert {times for log in all_logs(root) for times in times_graded(root, log).values()} == {1}
    assert campaign["accepted"]
    return {path.name: path.read_text().partition("learned")[0] for path in root.glob("agents/bot/variants/*")}


def a_capture(saboteur, url, weights, batch=False):
    """Of a program that makes three calls for each ticket: in one run for all tickets, or in one for each."""
    tickets = [f"Where is my parcel with order {1000 + number}" for number in range(CASES // 3)]
    root = write(saboteur.root, {"desk.py": PROGRAM, "tickets.txt": "\n".join(tickets), "received.txt": ""})

    def answers_kept():
        rows = (line for path in root.glob("ws/evals/*/cases.jsonl") for line in path.read_text().splitlines())
        return {json.loads(row)["expected"] for row in rows}

    def rebuild(harm):
        """No call is lost whose answer the program got. Only a full disk has no room for it, and says so."""
        if harm is Saboteur.fill_disk:
            write(root, {"received.txt": ""})
        rebuilt = pact(root, "capture", "--dest", "ws")
        assert rebuilt.code == 0, rebuilt
        assert set((root / "received.txt").read_text().splitlines()) <= answers_kept()

    saboteur.script = lambda request: f"{request['messages'][0]['content'].split()[0]}-{question(request)[-4:]}"
    saboteur.after_harm, saboteur.outages = rebuild, [1]
    # The program's own tracebacks are kept apart from any of ours.
    program = "sh", "-c", 'exec "$0" -IS desk.py "$@" 2>/dev/null', sys.executable
    rest = ("--", *program, *tickets) if batch else ("--inputs", "tickets.txt", "--", *program, "{{ input }}")
    captured = saboteur.to_the_end(("capture", "--dest", "ws", "--upstream", url, "--json", *rest))
    assert [sum(step["cases"].values()) for step in captured["steps"]] == [len(tickets)] * 3
    assert captured["requests"] == len(tickets)
    files = (path for path in (root / "ws").rglob("*") if path.is_file() and ".pact" not in path.parts)
    texts = {str(path.relative_to(root)): path.read_text().replace(url, "URL") for path in files}
    # A request keeps the split that it got first, when a rebuild from fewer calls may have found other templates.
    texts = {name: re.sub(r'"split":"\w+",', "", text) for name, text in texts.items()}
    # An input whose first call was refused is captured after the others.
    return {name: sorted(text.splitlines()) if name.endswith(".jsonl") else text for name, text in texts.items()}


a_batch_capture = partial(a_capture, batch=True)
ANYWHERE = [Saboteur.kill_client, Saboteur.interrupt, Saboteur.go_down, Saboteur.fill_disk]
ENGINE, WORKER, NODE, CAPTURED = Saboteur.kill_engine, Saboteur.kill_worker, Saboteur.kill_node, Saboteur.kill_program
JOBS = {
    "run": (a_run, a_run, [ENGINE]),
    "campaign": (a_campaign, a_campaign, []),
    "capture": (a_capture, a_capture, [CAPTURED]),
    "batch-capture": (a_batch_capture, a_batch_capture, [CAPTURED]),
    "run-on-a-cluster": (a_run_on_a_cluster, a_run, [NODE, WORKER, ENGINE]),
    "run-on-ray": (partial(a_run, ray="local"), a_run, [WORKER, ENGINE]),
    "campaign-on-ray": (partial(a_campaign, ray="local"), a_campaign, [WORKER]),
}
"""Each job, the undisturbed one that it must equal, and the harms that it alone can come to."""
ON_RAY = ["run-on-a-cluster", "run-on-ray", "run-on-a-cluster", "campaign-on-ray"]


def plan(seed):
    """A seed's job and harms. A job on Ray always comes to the first of its own, which it starts Ray for."""
    jobs = ["run", "campaign", "capture", ON_RAY[seed // 8 % len(ON_RAY)], "run", "campaign", "batch-capture", "run"]
    job, chance = jobs[seed % len(jobs)], random.Random(f"plan {seed}")
    own = JOBS[job][2]
    certain = own[:1] if job in ON_RAY else []
    harms = certain + chance.choices(ANYWHERE + own, k=HARMS - len(certain))
    chance.shuffle(harms)
    return pytest.param(seed, job, harms, id="-".join([str(seed), job, *(harm.__name__ for harm in harms)]))


@pytest.fixture(scope="module")
def undisturbed():
    return {}


@pytest.mark.parametrize(("seed", "job", "harms"), [*map(plan, SEEDS)])
def test_faults_change_no_result_and_leave_no_process(tmp_path, serve, weights, undisturbed, seed, job, harms):
    def outcome(job, folder, harms):
        with closing(Saboteur(tmp_path / folder, random.Random(seed), harms)) as saboteur:
            found = job(saboteur, serve(saboteur).url, weights)
            wait_until(lambda: not saboteur.processes(), seconds=60)
            return found

    disturbed, calm, _ = JOBS[job]
    if calm not in undisturbed:
        undisturbed[calm] = outcome(calm, "calm", [])

    assert outcome(disturbed, "disturbed", harms) == undisturbed[calm]
