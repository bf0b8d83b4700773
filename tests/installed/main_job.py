"""The main job, by an installed `pact` with no extras and no checkout. `scripts/try-wheel` runs it."""

import csv
import json
import subprocess
import sys
from pathlib import Path

from tests.support.model_server import ModelServer, question


def pact(*arguments, code=0):
    done = subprocess.run(["pact", *arguments], capture_output=True, text=True, timeout=300)
    if done.returncode != code:
        sys.exit(f"`pact {' '.join(arguments)}` exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    print("ok: pact", *arguments)
    return done.stdout


def answer(request):
    """Right only with examples."""
    return labels[question(request)] if len(request["messages"]) > 2 else "unsure"


server = ModelServer(answer)
pact("init", "shop", "--model", "mine", "--endpoint", server.url)
with Path("shop/evals/queues/cases.csv").open() as file:
    labels = {row["input"]: row["expected"] for row in csv.DictReader(file)}

report = json.loads(pact("grid", "run", "shop", "--ray", "local", "--json"))
assert {cell["variant"]: cell["verdict"] for cell in report["cells"]} == {"base": "FAIL", "few-shot": "PASS"}
pact("-C", "shop", "report", "-o", "report.html")
assert json.loads(pact("resolve", "shop", "--json"))["bindings"][0]["variant"] == "few-shot"
pact("keygen", "-o", "key")
pact("seal", "shop/pact.lock", "--key", "key", "-o", "lock.zip")
pact("verify", "lock.zip", "--trust", "key.pub")
pact("-C", "shop", "export", "--to", "python", "-o", "program.py")
pact("-C", "shop", "export", "--to", "goose-recipe", "-o", "recipe.yaml", "--allow-loss")
pact("import", "recipe.yaml", "--dest", "imported")
pact("-C", "shop", "pack", "export", "-o", "pack.zip")
pact("pack", "import", "pack.zip", "--dest", "unpacked")
pact("-C", "shop", "grid", "plan", "--adapter", "langchain", code=2)
server.close()
