"""The proof of a captured program compares what it prints, as far as its steps' answers decide that."""

import json
import re
import sys

import pytest

from pact_grid import api
from tests.support.commands import write
from tests.support.model_server import question

PROGRAM = """
import json, os, socket, sys, time
_, _, host, path = os.environ["OPENAI_BASE_URL"].split("/", 3)

def ask(system, text):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": text}]
    body = json.dumps({"model": "big", "messages": messages})
    with socket.create_connection(host.split(":")) as server:
        head = f"POST /{path}/chat/completions HTTP/1.1\\r\\nHost: {host}\\r\\nConnection: close\\r\\n"
        server.sendall(f"{head}Content-Length: {len(body)}\\r\\n\\r\\n{body}".encode())
        return json.loads(server.makefile().read().partition("\\n\\n")[2])["choices"][0]["message"]["content"]

print(file=open("runs.txt", "a"))
for claim in open(sys.argv[1]).read().splitlines() if sys.argv[1:] else [input()]:
    review = ask("Review the claim.", claim)
    print(time.time(), os.urandom(4).hex(), claim, SHOWN, sep="\\t")
"""
DECISION = 'review.partition("DECISION:")[2].strip() or "hold"'
CLAIMS = [f"Claim {number} is from user{number}@example.com" for number in range(12)]


def review(number, opening="We have read"):
    return f"{opening} claim {number} with care.\nIts papers are in order.\nDECISION: {('pay', 'refuse')[number % 2]}"


def reworded(number):
    return review(number, "Our team has gone through")


def unmarked(number):
    return reworded(number).replace("DECISION:", "We should")


@pytest.fixture
def proof(tmp_path, serve, monkeypatch):
    """Captures the program, moves its step to a model that answers by `small`, and runs the proof."""

    def run(shown, small, batch=True):
        def answer(request):
            if request["messages"][0]["content"] != "Review the claim.":
                graded = question(request).partition("The answer to grade")[2]
                return json.dumps({"reason": "So.", "meets": "claim" in graded or "papers" in graded})
            number = int(question(request).split()[1])
            return review(number) if request["model"] == "big" else small(number)

        server, claims = serve(answer), CLAIMS if batch else CLAIMS[:6]
        monkeypatch.chdir(write(tmp_path, {"p.py": PROGRAM.replace("SHOWN", shown), "claims.txt": "\n".join(claims)}))
        command, given = [sys.executable, "-S", "p.py", *["claims.txt"] * batch], tmp_path / "claims.txt"
        (step,) = api.capture(tmp_path / "ws", command, upstream=server.url, inputs=None if batch else given).steps
        write(tmp_path, {"ws/models/catalog.yaml": {name: {"endpoint": server.url} for name in ("big", "small")}})
        path, project = tmp_path / "ws/agents/app/agent.yaml", api.Project(tmp_path / "ws")
        path.write_text(path.read_text().replace(f": {step.name}\n", f": {{agent: {step.name}, model: small}}\n"))
        (tmp_path / "runs.txt").unlink()
        report = api.run_grid(project.load(), project.store(), api.Selection(agents=["app"]), api.Options(ray="off"))
        tested = [int(case.input.split()[1]) for case in project.load().cases["app"].scored_cases()]
        return report.cells[0], tested, project.store().log(report.run).read_text()

    return run


@pytest.mark.parametrize("batch", [True, False])
def test_a_request_fails_where_an_answer_that_the_judge_passes_makes_the_program_print_its_default(proof, batch):
    cell, tested, log = proof(DECISION, lambda number: (reworded if number % 3 else unmarked)(number), batch)

    lost = [number for number in tested if number % 3 == 0]
    assert (cell.verdict, cell.failed, cell.errors) == ("FAIL", len(lost), 0) and len(lost) < len(tested)
    reasons = re.findall(r"the program printed .{0,40}Claim (\d+) is from \[email-1\]\Wthold.{4}and not", log)
    assert {*map(int, reasons)} == {*lost}


def test_prose_that_is_only_passed_on_fails_nothing(proof, tmp_path):
    cell, tested, _ = proof("json.dumps({'review': review})", unmarked)

    assert (cell.verdict, cell.passed) == ("PASS", len(tested))
    assert len((tmp_path / "runs.txt").read_text()) <= 4


def test_a_program_is_run_once_where_no_answer_is_new(proof, tmp_path):
    cell, _, _ = proof(DECISION, review)

    assert (cell.verdict, (tmp_path / "runs.txt").read_text()) == ("PASS", "\n")


@pytest.mark.parametrize(
    ("last", "verdict"), [("All the papers are fine.", "PASS"), ("I hope this helps you.", "FAIL")]
)
def test_the_judge_compares_the_part_of_an_answer_that_is_printed(proof, last, verdict):
    cell, _, _ = proof("review.splitlines()[1]", lambda n: reworded(n).replace("Its papers are in order.", last))

    assert (cell.verdict, cell.errors) == (verdict, 0)


def test_a_program_that_skips_what_it_has_done_gets_no_pass(proof):
    emptying = "(review, 'Our' in review and open('claims.txt', 'w').close())[0]"
    cell, tested, _ = proof(emptying, reworded)

    assert (cell.verdict, cell.errors) == ("UNDECIDED", len(tested))


def test_resolve_says_what_the_program_printed_otherwise_with_a_step_that_stays(proof, tmp_path):
    _, tested, _ = proof("'\\nDECIDED' * ('DECISION' in review)", unmarked)
    path, project = tmp_path / "ws/agents/app/agent.yaml", api.Project(tmp_path / "ws")
    path.write_text(path.read_text().replace(", model: small", ""))

    found, lock = api.resolve(
        project.load(), project.store(), api.ResolveRequest(allow_unproven=True), api.Selection(models=["small"])
    )

    why = f'the program fails with it; in {len(tested)} trials, the program did not print "DECIDED"'
    assert (lock, found.agents[0].program.steps[0].why) == (None, why)
