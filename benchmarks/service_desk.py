"""A service desk's files, with messages of uneven length in five languages, for timing every command.

Each message names its queue, so an endpoint that repeats it passes `contains`. One case in ten expects another queue.
"""

import csv
import json
import random
from collections.abc import Iterable, Iterator
from itertools import cycle
from pathlib import Path

import numpy as np
import yaml

from benchmarks.task import write_workspace
from benchmarks.word_embedder import write_embedder

LOCAL_MODEL = "smollm2-135m"
QUEUES = ("Rechnung", "livraison", "возврат", "故障受付", "λογαριασμός")
SPLITS = ("test", "test", "test", "train", "validation")
PHRASES = {
    "de": "Grüße aus Köln,|die Lieferung fehlt|seit Dienstag|trotz „Zusage“|und das Gerät ist beschädigt.",
    "fr": "Bonjour,|le reçu est illisible|depuis août|malgré « deux » appels ;|où en êtes-vous ?\n",
    "ru": "Здравствуйте,|посылка не пришла|уже третью неделю|хотя деньги списаны|прошу разобраться.",
    "ja": "お世話になります。|先週届いた商品が|電源を入れても|動きません。|ご確認ください🙏",
    "el": "Καλημέρα,|δεν μπορώ να συνδεθώ|από χθες|παρότι άλλαξα κωδικό|ευχαριστώ πολύ.",
}
TOOL = '''def look_up(message: str) -> dict:
    """The order that a message is about."""
    return {"status": "unterwegs", "days": len(message) % 9}
'''
PROGRAM = """import json, os
from http.client import HTTPConnection
from urllib.parse import urlsplit

url = urlsplit(os.environ["OPENAI_BASE_URL"])
connection = HTTPConnection(url.netloc)
system = {"role": "system", "content": "Nenne die Abteilung und die Nummer aus dem Betreff, und sonst nichts."}
for subject in open("subjects.txt", encoding="utf-8").read().splitlines():
    body = {"model": "large", "messages": [system, {"role": "user", "content": subject}], "temperature": 0}
    connection.request("POST", url.path + "/chat/completions", json.dumps(body), {"Content-Type": "application/json"})
    print(json.load(connection.getresponse())["choices"][0]["message"]["content"])
"""

Row = dict[str, str]


def rows(count: int, seed: str) -> Iterator[Row]:
    """Cases of 1 to 100 phrases, with a median of 7. In each split, one in ten is answered wrongly."""
    draw = random.Random(seed)
    for number, split in zip(range(count), cycle(SPLITS)):
        language, (queue, other) = draw.choice(list(PHRASES)), draw.sample(QUEUES, 2)
        phrases = draw.choices(PHRASES[language].split("|"), k=min(100, 1 + int(draw.lognormvariate(1.9, 1))))
        subject = f"{queue} {number}"
        yield {
            "input": f"{subject}: {' '.join(phrases)}".strip(),
            "expected": other if number % 50 < len(SPLITS) else queue,
            "split": split,
            "language": language,
            "subject": subject,
            "customer": f"K-{draw.randrange(count // 4)}",
        }


def write_models(root: Path, url: str) -> None:
    """Two models at the endpoint, and an embedder that looks words up, so that no real model is timed."""
    prices = {"small": 0.1, "large": 2.5}
    catalog = {name: {"endpoint": url, "cost": {"input": price, "output": 4 * price}} for name, price in prices.items()}
    _write_yaml(root / "models/catalog.yaml", catalog | {"words": {"weights": "./words", "context": 8192}})
    (root / "models/embedder.txt").write_text("words")
    words = ["[unknown]", *(queue.lower() for queue in QUEUES)]
    write_embedder(root / "words", words, np.eye(len(words)))


def _write_yaml(path: Path, content: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump(content, allow_unicode=True), encoding="utf-8")


def _write_csv(path: Path, cases: Iterable[Row]) -> None:
    first, *others = cases
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, first)
        writer.writeheader()
        writer.writerows([first, *others])


def _write_triage(root: Path, url: str, cases: Iterable[Row]) -> None:
    examples = [{"input": f"Es geht um {queue}.", "output": queue} for queue in QUEUES]
    agent = {"instructions": "Nenne die Abteilung.", "model": "large", "contract": {"evals": ["tickets"]}}
    _write_yaml(root / "workspace.yaml", {"name": "desk", "matrix": {"models": ["small", "large"]}})
    write_models(root, url)
    _write_yaml(root / "agents/triage/agent.yaml", agent | {"variants": {"few-shot": {"examples": examples}}})
    _write_yaml(root / "evals/tickets/suite.yaml", {"checks": ["contains"], "min_score": 0.7})
    _write_csv(root / "evals/tickets/cases.csv", cases)


def _write_clerk(root: Path, cases: Iterable[Row]) -> None:
    tools = {"look_up": {"ref": "orders.py:look_up", "read_only": True, "revision": "1"}}
    agent = {"instructions": "Cherche la commande.", "model": "large", "contract": {"evals": ["orders"]}}
    _write_yaml(root / "agents/clerk/agent.yaml", agent | {"tools": tools})
    _write_yaml(root / "evals/orders/suite.yaml", {"checks": ["contains", "tool_called"], "min_score": 0.7})
    (root / "orders.py").write_text(TOOL)
    with (root / "evals/orders/cases.jsonl").open("w", encoding="utf-8") as file:
        for case in cases:
            call = {"name": "look_up", "arguments": {"message": case["input"]}}
            print(json.dumps(case | {"expected_tools": [call]}, ensure_ascii=False), file=file)


def _write_local(root: Path, cases: Iterable[Row]) -> None:
    agent = {"instructions": "Nenne die Abteilung.", "model": LOCAL_MODEL, "settings": {"max_tokens": 8}}
    _write_yaml(root / "workspace.yaml", {"name": "local"})
    _write_yaml(root / "agents/triage/agent.yaml", agent | {"contract": {"evals": ["tickets"]}})
    _write_yaml(root / "evals/tickets/suite.yaml", {"checks": ["contains"]})
    _write_csv(root / "evals/tickets/cases.csv", cases)


def write_service_desk(folder: Path, url: str, count: int) -> None:
    """Writes four workspaces, a promptfoo file and a program. Each suite has `count` cases.

    `desk` and `unlabelled` call the endpoint, and `local` a real model. `stalled` has one more case, of an hour.
    """
    tickets = list(rows(count, "tickets"))
    _write_triage(folder / "desk", url, tickets)
    _write_clerk(folder / "desk", rows(count, "orders"))
    _write_triage(folder / "unlabelled", url, (case | {"expected": ""} for case in tickets))
    _write_local(folder / "local", tickets)
    write_workspace(folder / "stalled", url, [*((case["input"],) * 2 for case in tickets), ("wait 3600",) * 2])
    tests = [
        {"vars": {"message": case["input"]}, "assert": [{"type": "contains", "value": case["expected"]}]}
        for case in tickets
    ]
    config = {"prompts": ["Nenne die Abteilung: {{message}}"], "providers": ["openai:gpt-4o-mini"], "tests": tests}
    _write_yaml(folder / "promptfooconfig.yaml", config)
    (folder / "program.py").write_text(PROGRAM)
    (folder / "subjects.txt").write_text("\n".join(case["subject"] for case in tickets), encoding="utf-8")
